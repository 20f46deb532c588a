"""Writes a finding as a PyTorch script that needs nothing of attnfuzz."""

import dataclasses
import importlib
import itertools
import math
import os
import re
import textwrap
from pathlib import Path

import torch

from attnfuzz import _abi
from attnfuzz._call import Call
from attnfuzz._case import Case
from attnfuzz._loading import module_of
from attnfuzz._phrases import fields_in, position, score_steps, visibility
from attnfuzz._script_tensors import LAID_OUT, Tensors

_MOST_PAIRS = 1 << 22
_STAND_IN = """\
# A stand-in for the decorator, so that the kernel's file imports without attnfuzz.
sys.modules["attnfuzz"] = Mock(
    unsafe=True,
    kernel=lambda prepare=None, **_: lambda f: setattr(f, "prepare", prepare) or f,
    Decline=NotImplementedError,
    Case=SimpleNamespace,
)
sys.path[:0] = {folders!r}
kernel = getattr(importlib.import_module({module!r}), {name!r})
margins = []


def workspace(shape, dtype, zero=False):
    wanted = torch.empty(shape, dtype=dtype, device="meta")
    memory = torch.full((wanted.nbytes + 8192,), 255, dtype=torch.uint8, device=device)
    margins.extend([memory[:4096], memory[-4096:]])
    return memory[4096:-4096].fill_(0 if zero else 255).view(dtype).view(wanted.shape)

"""
_OWN_CALL = """\
case.state = kernel.prepare and kernel.prepare(q, k, v, case)
result = kernel(q, k, v, case)
if result is not None:
    out, lse = result if isinstance(result, (tuple, list)) else (result, None)"""
_IMPORTS = {
    "importlib.": "import importlib",
    "sys.": "import sys",
    "inf": "from math import inf",
    "nan": "from math import nan",
    "Path(": "from pathlib import Path",
    "SimpleNamespace": "from types import SimpleNamespace",
    "Mock(": "from unittest.mock import Mock",
}
_STRAY_READ = (
    "# attnfuzz ends each tensor at unmapped memory, and PyTorch does not. To see a stray access:\n"
    "#   PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer python SCRIPT"
)


def _has_phrases(call: Call) -> bool:
    unusual = (call.case.page_table, call.case.page_indices, call.case.k_descale, call.case.sinks)
    return "exclusive" not in call.declared.conventions and all(x is None for x in unusual)


def _changes_to_scores(case: Case) -> list[str]:
    visible = visibility(case)
    return score_steps(case) + [f"s = s.masked_fill(~({visible}), -inf)"] * bool(visible)


def _whole_check(call: Call) -> list[str]:
    """A stray read that faults under attnfuzz's guards may only fetch wrong values in a script."""
    case = call.case
    (nq, *other_nq), (nk, *other_nk) = set(case.host_q_lengths), set(case.host_lengths)
    ragged = other_nq or other_nk or case.cu_seqlens_q is not None or nq != call.q.shape[2]
    if ragged or not nk or call.pairs > _MOST_PAIRS or not _has_phrases(call):
        return []
    group = call.q.shape[1] // call.k.shape[1]
    return [
        f"kk, vv = (x[:, :, :{nk}].double().repeat_interleave({group}, 1) for x in (k, v))",
        "s = scale * q.double() @ kk.mT",
        "axes = [torch.arange(n, device=device) for n in s.shape]",
        'b, h, i, j = torch.meshgrid(axes, indexing="ij")',
        position(case, nq, nk),
        *_changes_to_scores(case),
        "error = (out.double() - s.softmax(-1).nan_to_num() @ vv).abs().max().item()",
        'print("the largest error is", error)',
        "assert error <= torch.finfo(out.dtype).eps ** 0.5 * vv.abs().max()  # half its digits",
    ]


def _reference(call: Call, tensor: str, index: list[int]) -> tuple[list[str], str]:
    """Return the lines that set `expected` in float64, if any can, and the element as given."""
    if call.gradients and tensor.startswith("d"):
        return [], call.gradients.element(tensor, index, call.case)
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
    if own:
        after.append('assert all((x == 255).all() for x in margins), "it wrote beside a workspace"')
    return [*clear, f"before = {storage}"], after


def _check(call: Call, order: _abi.Script, own: bool) -> tuple[list[str], list[str]]:
    """Return the lines that go before the failing call, and those after it."""
    out, kind = call.out, order.kind.decode()
    if kind == "overwrite":
        return _overwrite_check(call, own)
    if not order.element:
        wanted = {x: f"{tuple(it.shape)}, {it.dtype}, device" for x, it in call.places.items()}
        checks = [
            f"assert ({x}.shape, {x}.dtype, {x}.device.type) == ({wanted[x]})" for x in wanted
        ]
        return [], ["torch.cuda.synchronize()"] * out.is_cuda + checks + _whole_check(call) * (
            kind == "crash"
        )
    spoil = f"torch.full({tuple(out.shape)}, nan, dtype={out.dtype}, device=device)  # and free it"
    return [spoil] * (kind in ("unwritten", "stale", "unstable")), _value_check(call, order)


def _used_pages(case: Case) -> list[int] | None:
    table = case.page_indices if case.page_table is None else case.page_table
    return None if table is None else sorted(set(table.flatten().tolist())) or [0]


class ScriptWriter:
    """`path` is the kernel's file, or `torch`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.tensors = Tensors()
        self.calls: list[str] = []
        self.imports: dict[str, str] = {}

    def add(self, order: _abi.Script, name: str, call: Call) -> None:
        if order.first:
            self.tensors, self.calls = Tensors(guarded=order.kind == b"overwrite"), []
        own = self.path.lower() != "torch"
        setup, launch = self._own_call(call) if own else self._back_end_call(name, call)
        before, after = _check(call, order, own) if order.last else ([], [])
        if call.gradients:
            leaves, backward = call.gradients.source()
            setup, after = [*leaves, *setup], [backward, "", *after]
        action = "\n".join([*setup, *before, launch, "", *after]).strip()
        may_draw = "by MPFR" not in action
        self.calls.append("\n".join([*self._inputs(call, action, may_draw), "", action]))
        if order.last:
            self._save(order, name, call.declared.device)

    def _back_end_call(self, name: str, call: Call) -> tuple[list[str], str]:
        backends = importlib.import_module("attnfuzz._backends")
        self.imports = backends.IMPORTS
        return [], backends.source_of(name, call.q, call.k, call.case).text().strip()

    def _own_call(self, call: Call) -> tuple[list[str], str]:
        names = [f.name for f in dataclasses.fields(Case) if f.name not in ("state", "workspace")]
        fields = [f"{n}={'None' if getattr(call.case, n) is None else n}" for n in names]
        case = f"case = SimpleNamespace({', '.join(fields)}, workspace=workspace)"
        places = [f"{name} = {self.tensors.unwritten(it)}" for name, it in call.places.items()]
        return [*places, textwrap.fill(case, 100, subsequent_indent="    ")], _OWN_CALL

    def _inputs(self, call: Call, action: str, may_draw: bool) -> list[str]:
        given = {"q": call.q, "k": call.k, "v": call.v}
        given |= {field: getattr(call.case, field) for field in fields_in(action)}
        if call.gradients:
            given["dout"] = call.gradients.dout
        lines = []
        for name, value in given.items():
            if isinstance(value, torch.Tensor):
                pages = _used_pages(call.case) if name in ("k", "v") else None
                source = self.tensors.source(
                    name, value.detach(), may_draw and name in "qkv", pages
                )
                lines.append(f"{name} = {source}")
            elif value is not None and name not in ("state", "workspace"):
                lines.append(f"{name} = {value!r}")
        return lines

    def _save(self, order: _abi.Script, name: str, device: str) -> None:
        script = Path(os.fsdecode(order.path))
        body = [f'device = "{device}"']
        if self.tensors.saved:
            torch.save(self.tensors.saved, script.with_suffix(".pt"))
            body.append('saved = torch.load(Path(__file__).with_suffix(".pt"))')
        if not self.imports:
            folders, module = module_of(Path(os.path.abspath(self.path)))
            body += ["", _STAND_IN.format(folders=folders, module=module, name=name)]
        if any("laid_out(" in call for call in self.calls):
            body += ["", LAID_OUT]
        text = "\n".join([*body, *itertools.chain(*(("", call) for call in self.calls))])
        imports = [
            [line for word, line in table.items() if re.search(rf"\b{re.escape(word)}", text)]
            for table in (_IMPORTS, self.imports)
        ]
        where = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
        detail = order.detail.decode(errors="replace")
        title = f"{Path(self.path).name}:{name}, PyTorch {torch.__version__} on {where}: {detail}"
        head = textwrap.wrap(title, 100, initial_indent="# ", subsequent_indent="# ")
        head += [_STRAY_READ] * (order.kind == b"crash" and device == "cuda")
        lines = [*head, *imports[0], "import torch", *imports[1], "", text, ""]
        script.write_text("\n".join(lines), encoding="utf-8")
