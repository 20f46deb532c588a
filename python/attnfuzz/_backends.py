"""PyTorch's own attention back ends, as the kernels torch:flash and the like.

A back end's call is put together as source text, so that a finding's script holds the very lines
that ran. Nothing is copied or made contiguous on the way.
"""

import contextlib
import functools
import logging
import re
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch._dynamo.config  # once it is imported, the host lifts its limit on recompiling
import torch._inductor.config

from attnfuzz._case import Case
from attnfuzz._kernel import Declaration, Decline, declaration_of, kernel
from attnfuzz._phrases import fields_in, position, score_steps, visibility

_SDPA = "gqa scale causal lengths strides channel_strides grad"
_SCORES = f"{_SDPA} dv mask bias"
_FLEX = f"{_SCORES} window first_keys chunk softcap alibi"
_HALVES, _ALL = "f16 bf16", "f32 f16 bf16"


class _Row(NamedTuple):
    backend: str  # a member of SDPBackend, or empty for flex_attention
    formats: str
    features: str
    contract: str
    domain: str = ""


# A row leaves out only what PyTorch refuses in every case. It refuses the rest for itself.
_ROWS = {
    "cuda": {
        "flash": _Row(
            "FLASH_ATTENTION", _HALVES, f"{_SDPA} packed", "flash grad_partials", "d=1..256"
        ),
        "efficient": _Row(
            "EFFICIENT_ATTENTION",
            _ALL,
            f"{_SCORES} packed",
            "flash tf32x3 grad_rounded_p grad_partials",
        ),
        "cudnn": _Row("CUDNN_ATTENTION", _HALVES, f"{_SCORES} packed", "flash grad_partials"),
        "math": _Row("MATH", _ALL, f"{_SCORES} packed", "f32 normalised_p"),
        "flex": _Row("", _ALL, f"{_FLEX} lse", "flash"),
    },
    "cpu": {
        "flash": _Row(
            "FLASH_ATTENTION", _ALL, _SCORES.replace("dv", ""), "flash grad_accumulator=32"
        ),
        "math": _Row("MATH", _ALL, f"{_SCORES} packed", "f32 normalised_p"),
        "flex": _Row("", _ALL, _FLEX.replace("grad", ""), "flash"),
    },
}

# Any other RuntimeError or ValueError is PyTorch saying that it does not take the inputs.
_FAULT = re.compile(
    r"CUDA error|\[CUDA\]|INTERNAL ASSERT|AssertionError|Compil\w+Error|Expected .*execute"
    r"|_STATUS_(EXECUTION|INTERNAL)"
)
_NOT_A_REASON = re.compile(r"not used because|runtime disabled")

IMPORTS = {
    "sdpa(": "from torch.nn.functional import scaled_dot_product_attention as sdpa",
    "sdpa_kernel": "from torch.nn.attention import SDPBackend, sdpa_kernel",
    "causal_lower_right": "from torch.nn.attention.bias import causal_lower_right",
    "jagged": "from torch.nested import nested_tensor_from_jagged as jagged",
    "flex_attention": "from torch.nn.attention.flex_attention import flex_attention",
    "create_block_mask": "from torch.nn.attention.flex_attention import create_block_mask",
    "AuxRequest": "from torch.nn.attention.flex_attention import AuxRequest",
}
exec("\n".join(IMPORTS.values()))  # the source runs with this module's globals


class Source(NamedTuple):
    """Statements that are not timed, and those that set `out`, and `lse` if it is declared."""

    setup: str
    call: str
    backend: str = ""

    def text(self) -> str:
        if not self.backend:
            return f"{self.setup}\n{self.call}"
        return f"{self.setup}\nwith sdpa_kernel(SDPBackend.{self.backend}):\n    {self.call}"


def _used_keys(k: torch.Tensor, case: Case) -> list[str]:
    """PyTorch has no padded batch with lengths. One length for all is a slice of the cache."""
    keys = case.host_lengths[0]
    if min(case.host_lengths) != max(case.host_lengths):
        raise Decline("PyTorch takes entries of different lengths only if they are packed")
    if keys == k.shape[2]:
        return []
    scores = [name for name in ("mask", "bias") if getattr(case, name) is not None]
    return [f"kk, vv = k[:, :, :{keys}], v[:, :, :{keys}]"] + [
        f"{name} = {name}[..., :{keys}]" for name in scores
    ]


def _attn_mask(case: Case) -> list[str]:
    """Return the argument, if any. An axis that is broadcast has size 1, as callers give it."""
    masks = []
    for name in ("mask", "bias"):
        if (tensor := getattr(case, name)) is not None:
            axes = ", ".join(":" if stride else ":1" for stride in tensor.stride())
            masks.append(name if all(tensor.stride()) else f"{name}[{axes}]")
    return masks


def _extremes(lengths: Sequence[int]) -> str:
    return f"min_seqlen={min(lengths)}, max_seqlen={max(lengths)}"


def _sdpa_source(backend: str, q: torch.Tensor, k: torch.Tensor, case: Case) -> Source:
    masks, options = _attn_mask(case), ["scale=scale"]
    packed = case.cu_seqlens_q is not None
    if packed and backend == "MATH" and q.dtype != torch.float32:
        raise Decline("if nested, it scales K and rounds it to 16 bits, which no contract allows")
    setup = [] if packed else _used_keys(k, case)
    inputs, result = "q, kk, vv" if setup else "q, k, v", ""
    if case.causal and (case.align == "top-left" or case.host_q_lengths == case.host_lengths):
        options.append("is_causal=True")
    elif case.causal and packed:
        raise Decline("PyTorch has no bottom-right causal mask for nested tensors")
    elif case.causal:
        masks.append(f"causal_lower_right({q.shape[2]}, {case.host_lengths[0]})")
    if len(masks) > 1:
        raise Decline("scaled_dot_product_attention takes one attn_mask")
    if q.shape[1] != k.shape[1]:
        options.append("enable_gqa=True")
    if packed:
        same = case.host_q_lengths == case.host_lengths
        setup = [
            "rows = cu_seqlens_q.long()",
            f"keys = {'rows' if same else 'cu_seqlens_k.long()'}",
            f"qq = jagged(q, rows, {_extremes(case.host_q_lengths)}).transpose(1, 2)",
            *(
                f"{x * 2} = jagged({x}, keys, {_extremes(case.host_lengths)}).transpose(1, 2)"
                for x in "kv"
            ),
        ]
        inputs, result = "qq, kk, vv", ".transpose(1, 2).values()"
    call = f"out = sdpa({', '.join([inputs, *masks, *options])}){result}"
    return Source("\n".join(setup), call, backend)


def _mod(signature: str, place: str, body: list[str]) -> str:
    uses_place = any(re.search(r"\bp\b", line) for line in body)
    return "\n    ".join([f"def {signature}:", *[place] * uses_place, *body])


def _flex_source(q: torch.Tensor, k: torch.Tensor, case: Case) -> Source:
    setup = _used_keys(k, case)
    arguments = ["q, kk, vv" if setup else "q, k, v", "scale=scale"]
    (b, hq, nq, _), nk = q.shape, case.host_lengths[0]
    place = position(case, nq, nk)
    if steps := score_steps(case):
        setup.append(_mod("score_mod(s, b, h, i, j)", place, [*steps, "return s"]))
        arguments.append("score_mod=score_mod")
    if visible := visibility(case):
        axes = "None, None" if case.mask is None else f"{b}, {hq}"
        setup.append(_mod("mask_mod(b, h, i, j)", place, [f"return {visible}"]))
        setup.append(f"blocks = create_block_mask(mask_mod, {axes}, {nq}, {nk}, q.device)")
        arguments.append("block_mask=blocks")
    if hq != k.shape[1]:
        arguments.append("enable_gqa=True")
    setup.append("flex = torch.compile(flex_attention, dynamic=False, fullgraph=True)")
    if case.lse is None:
        return Source("\n".join(setup), f"out = flex({', '.join(arguments)})")
    call = f"out, aux = flex({', '.join(arguments)}, return_aux=AuxRequest(lse=True))"
    return Source("\n".join(setup), f"{call}\nlse = aux.lse")


def source_of(name: str, q: torch.Tensor, k: torch.Tensor, case: Case) -> Source:
    backend = _ROWS[q.device.type][name].backend
    return _sdpa_source(backend, q, k, case) if backend else _flex_source(q, k, case)


@functools.cache
def _choose(backend: str) -> contextlib.ExitStack:
    """A worker serves one kernel. So it picks the back end once, which takes as long as a call."""
    choice = contextlib.ExitStack()
    if backend:
        choice.enter_context(
            torch.nn.attention.sdpa_kernel(getattr(torch.nn.attention.SDPBackend, backend))
        )
    return choice


@functools.lru_cache(maxsize=4096)
def _planner(source: Source) -> tuple[Callable[..., Any], list[str]]:
    """Return a function that runs the setup and returns the call; and the fields it takes."""
    _choose(source.backend)
    fields = fields_in(source.text())
    result = "out, lse" if "lse =" in source.call else "out"
    call = textwrap.indent(f"{source.call}\nreturn {result}", " ")
    body = textwrap.indent(f"{source.setup}\ndef call():\n{call}\nreturn call", " ")
    made: dict[str, Any] = {}
    exec(f"def plan({', '.join(['q', 'k', 'v', *fields])}):\n{body}", globals(), made)
    return made["plan"], fields


_heard: list[str] = []  # PyTorch gives its reasons to refuse as warnings


def _unless_refused(step: Callable[..., Any], *arguments: object) -> Any:
    _heard.clear()
    try:
        return step(*arguments)
    except (RuntimeError, ValueError) as error:
        if _FAULT.search(str(error)) or isinstance(error, torch.cuda.OutOfMemoryError):
            raise
        said = [words for words in _heard if not _NOT_A_REASON.search(words)]
        reason = said[-1] if said and str(error).startswith("No ") else str(error)
        raise Decline(f"PyTorch: {reason.partition(' (Triggered')[0]}") from error


def _declare(name: str, device: str) -> Declaration | None:
    row = _ROWS[device][name]

    def prepare(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, case: Case) -> Any:
        plan, fields = _planner(source_of(name, q, k, case))
        return _unless_refused(plan, q, k, v, *[getattr(case, field) for field in fields])

    @kernel(
        device=device,
        dtypes=row.formats,
        features=row.features,
        domain=row.domain,
        contract=row.contract,
        align=("top-left", "bottom-right"),
        alibi=("absolute", "signed"),
        prepare=prepare,
    )
    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, case: Case) -> Any:
        return _unless_refused(case.state)

    attend.__doc__ = f"PyTorch {torch.__version__}: {row.backend or 'flex_attention, compiled'}"
    return declaration_of(attend)


def _hear_in_place_of_logging(record: logging.LogRecord) -> bool:
    _heard.append(record.getMessage())
    return False


def kernels() -> dict[str, Declaration]:
    """Return the GPU's back ends if PyTorch sees one. Else the CPU's, where it has them."""
    torch._inductor.config.compile_threads = 1  # a pool of compilers would outlive a crash
    warnings.simplefilter("always", UserWarning)
    warnings.showwarning = lambda message, *_, **__: _heard.append(str(message))
    nested = logging.getLogger("torch.nested._internal.sdpa")
    nested.addFilter(_hear_in_place_of_logging)
    logging.getLogger("torch.fx._symbolic_trace").setLevel(logging.ERROR)
    here = "cuda" if torch.cuda.is_available() else "cpu"
    devices = {name: here if name in _ROWS[here] else "cuda" for name in _ROWS["cuda"]}
    return {name: found for name, device in devices.items() if (found := _declare(name, device))}
