"""The lines of a finding's script that tell whether the fault is still there."""

import math
import re

import torch

from attnfuzz import _abi
from attnfuzz._call import SMALL_BYTES, Call
from attnfuzz._case import Case
from attnfuzz._phrases import position, score_steps, visibility

_MOST_PAIRS = 1 << 22
_MARGIN_CHECK = 'assert all((x == 255).all() for x in margins), "it wrote beside a workspace"'


def _has_phrases(call: Call) -> bool:
    unusual = (call.case.page_table, call.case.page_indices, call.case.k_descale, call.case.sinks)
    return "exclusive" not in call.declared.conventions and all(x is None for x in unusual)


def _changes_to_scores(case: Case) -> list[str]:
    visible = visibility(case)
    return score_steps(case) + [f"s = s.masked_fill(~({visible}), -inf)"] * bool(visible)


def _whole_output(call: Call) -> list[str]:
    """Return the lines that set `exact` to the whole output in float64, if any can."""
    case = call.case
    (nq, *other_nq), (nk, *other_nk) = set(case.host_q_lengths), set(case.host_lengths)
    ragged = other_nq or other_nk or case.cu_seqlens_q is not None or nq != call.q.shape[2]
    if ragged or not nk or call.pairs > _MOST_PAIRS or not _has_phrases(call):
        return []
    group = call.q.shape[1] // call.k.shape[1]
    steps = _changes_to_scores(case)
    if steps:
        steps[:0] = [
            "axes = [torch.arange(n, device=device) for n in s.shape]",
            'b, h, i, j = torch.meshgrid(axes, indexing="ij")',
            position(case, nq, nk),
        ]
    return [
        f"kk, vv = (x[:, :, :{nk}].double().repeat_interleave({group}, 1) for x in (k, v))",
        "s = scale * q.double() @ kk.mT",
        *steps,
        "empty = s.isneginf().all(-1, keepdim=True)",
        "exact = (s.masked_fill(empty, 0).softmax(-1) * ~empty) @ vv",
    ]


def _spares_empty_rows(call: Call) -> bool:
    return "empty_rows=any" in call.declared.conventions


def _finite_check(call: Call) -> list[str]:
    """The memory around a script's tensors is NaN. So is their padding, which may be copied."""
    case, leaves = call.case, call.gradients.leaves if call.gradients else {}
    lengths = ((call.q, case.host_q_lengths), (call.k, case.host_lengths))
    padded = case.cu_seqlens_q is None and any({x.shape[2]} != set(n) for x, n in lengths)
    if padded or _spares_empty_rows(call) or not _has_phrases(call):
        return []
    out = "out.float()" if call.out.dtype.itemsize == 1 else "out"  # e4m3 has no isfinite
    return [f"assert {name}.isfinite().all()" for name in (out, *(f"d{x}" for x in leaves))]


def _whole_check(call: Call) -> list[str]:
    lines = _whole_output(call)
    out = "out.double().masked_fill(empty, 0)" if _spares_empty_rows(call) else "out.double()"
    return lines and [
        *lines,
        f"error = ({out} - exact).abs().max().item()",
        'print("the largest error is", error)',
        "assert error <= torch.finfo(out.dtype).eps ** 0.5 * vv.abs().max()  # half its digits",
    ]


def _exact_gradient(call: Call, tensor: str, index: list[int]) -> list[str]:
    lines, name = _whole_output(call), tensor.removeprefix("d")
    leaf = "bias_once" if name == "bias" else name
    scores = (*call.q.shape[:3], call.k.shape[2])  # a back end's call cuts spare keys off `bias`
    return lines and [
        f"{leaf} = {leaf}.detach().double().requires_grad_()",
        *[f"bias = bias_once.expand{scores}"] * (name == "bias"),
        *lines,
        f"expected = torch.autograd.grad(exact, {leaf}, dout.double())[0]{index}.item()",
    ]


def _reference(call: Call, tensor: str, index: list[int]) -> tuple[list[str], str]:
    """Return the lines that set `expected` in float64, if any can, and the element as given."""
    if call.gradients and tensor.startswith("d"):
        return _exact_gradient(call, tensor, index), call.gradients.element(
            tensor, index, call.case
        )
    case, b = call.case, index[0]
    nq, nk = case.host_q_lengths[b], case.host_lengths[b]
    row, keys = "b, h, i", f"b, h // {call.q.shape[1] // call.k.shape[1]}, :{nk}"
    if case.cu_seqlens_q is not None:
        first_q, first_k = sum(case.host_q_lengths[:b]), sum(case.host_lengths[:b])
        row = f"{first_q} + i, h" if tensor == "out" else f"h, {first_q} + i"
        keys = f"{first_k}:{first_k + nk}, h // {call.q.shape[1] // call.k.shape[1]}"
    element = f"out[{row}, {index[3]}]" if tensor == "out" else f"lse[{row}]"
    if tensor != "out" or not _has_phrases(call):
        return [], element
    steps = _changes_to_scores(case)
    if steps:
        steps[:0] = [position(case, nq, nk), f"j = torch.arange({nk}, device=device)"]
    return [
        f"s = scale * (k[{keys}].double() @ q[{row}].double())",
        *steps,
        f"expected = (s.softmax(0).nan_to_num() @ v[{keys}].double())[{index[3]}].item()",
    ], element


def _value_check(call: Call, order: _abi.Script) -> list[str]:
    tensor, *numbers = re.findall(r"\w+", order.element.decode())
    index = [int(number) for number in numbers]
    lines, element = _reference(call, tensor, index)
    error = abs(order.got - order.exact)
    # Where only the spread is too large, no one element is past its limit.
    allowed = error / 2 if error <= order.limit else order.limit
    return [
        *([] if tensor.startswith("d") else [f"b, h, i = {index[0]}, {index[1]}, {index[2]}"]),
        *(lines or [f"expected = {order.exact}  # by MPFR"]),
        f"got = {element}.item()",
        f'print("{order.element.decode()} is", got, "and should be", expected)',
        f"assert got == expected or abs(got - expected) <= {allowed:.3g}"
        if math.isfinite(allowed)
        else "assert got == expected",
    ]


def _overwrite_check(call: Call, own: bool) -> tuple[list[str], list[str]]:
    """Compare all memory but the results'. Only a user's `own` kernel is given places for them."""
    fields = [name for name, it in vars(call.case).items() if own and torch.is_tensor(it)]
    names = ["q", "k", "v", *(f"case.{name}" for name in fields)]
    clear = [f"case.{name}.zero_()" for name in call.places if own]
    storage = f"[bytes(x.untyped_storage().cpu()) for x in ({', '.join(names)})]"
    after = [*clear, f'assert before == {storage}, "it wrote outside its results"']
    return [*clear, f"before = {storage}"], after + [_MARGIN_CHECK] * own


def _spoiling(call: Call) -> list[str]:
    """Return the lines that leave NaN in the memory that PyTorch hands out next."""
    sizes = sorted({call.out.nbytes, *[SMALL_BYTES] * call.out.is_cuda})
    return [
        f"torch.full(({size},), 255, dtype=torch.uint8, device=device)  # NaN, in free memory"
        for size in sizes
    ]


def check_lines(call: Call, order: _abi.Script, own: bool) -> tuple[list[str], list[str]]:
    """Return the lines that go before the failing call, and those after it."""
    out, kind = call.out, order.kind.decode()
    if kind == "overwrite":
        return _overwrite_check(call, own)
    if not order.element:
        wanted = {x: f"{tuple(it.shape)}, {it.dtype}, device" for x, it in call.places.items()}
        checks = [
            f"assert ({x}.shape, {x}.dtype, {x}.device.type) == ({wanted[x]})" for x in wanted
        ]
        checks[:0] = ["torch.cuda.synchronize()"] * out.is_cuda
        if kind != "crash":
            return [], checks
        # A stray read that faulted under attnfuzz may only fetch wrong values in a script.
        checks += [_MARGIN_CHECK] * (own and not out.is_cuda)
        return _spoiling(call), checks + _finite_check(call) + _whole_check(call)
    stale = kind in ("unwritten", "stale", "unstable") or order.exact == 0
    return _spoiling(call) * stale, _value_check(call, order)
