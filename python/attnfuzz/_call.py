"""One call of a Python kernel: its arguments, and what becomes of its result."""

import functools
from collections.abc import Mapping
from typing import Any

import torch

from attnfuzz import _abi
from attnfuzz._case import Case
from attnfuzz._gradients import Gradients
from attnfuzz._kernel import Declaration
from attnfuzz._views import tensor_view, view
from attnfuzz._workspace import Workspaces

# The axes that Python sees of a tensor's four. Packed tensors are shaped as FlashAttention's.
_PACKED, _PACKED_LSE, _LSE = (2, 1, 3), (1, 2), (0, 1, 2)
_OPTIONAL = {
    "mask": None,
    "bias": None,
    "sinks": (1,),
    "alibi_slopes": (1,),
    "q_descale": (0, 1),
    "k_descale": (0, 1),
    "v_descale": (0, 1),
}
SMALL_BYTES = 1 << 20  # PyTorch cuts GPU tensors up to this size from one pool, in order


class WrongResult(Exception):
    """The kernel returned something that is not the output."""


@functools.lru_cache(maxsize=256)
def _vector(address: int, count: int, device: str) -> torch.Tensor:
    """Tables come back to the same few places, and a new view costs more than an alias."""
    return view(address, torch.int32, (count,), (1,), device)


def _tables(p: _abi.Problem, device: str) -> dict[str, torch.Tensor]:
    if not p.k_lengths:
        return {}
    tables = {
        "lengths": _vector(p.k_lengths, p.b, device).detach(),
        "q_lengths": _vector(p.q_lengths, p.b, device).detach(),
    }
    for name in ("cu_seqlens_q", "cu_seqlens_k", "page_indptr"):
        if address := getattr(p, name):
            tables[name] = _vector(address, p.b + 1, device).detach()
    if p.page_indices:
        pages = sum(-(-keys // p.page_size) for keys in p.host_k_lengths[: p.b])
        tables["page_indices"] = _vector(p.page_indices, pages, device).detach()
    if p.page_table:
        row = p.page_table_stride
        tables["page_table"] = view(p.page_table, torch.int32, (p.b, row), (row, 1), device)
    return tables


def _describe(tensor: torch.Tensor) -> str:
    return f"{list(tensor.shape)} {str(tensor.dtype).removeprefix('torch.')} on {tensor.device}"


def _checked(place: torch.Tensor, result: object, name: str) -> torch.Tensor:
    if not isinstance(result, torch.Tensor):
        raise WrongResult(f"it returned {type(result).__name__} for {name}, not a tensor")
    for aspect, word in (("shape", "shape"), ("dtype", "format"), ("device", "device")):
        if getattr(result, aspect) != getattr(place, aspect):
            raise WrongResult(
                f"it returned {name} with the wrong {word}: {_describe(result)}, "
                f"not {_describe(place)}"
            )
    return result


def _deliver(place: torch.Tensor, given: object, name: str) -> None:
    result = _checked(place, given, name)
    if result.data_ptr() == place.data_ptr():
        if result.stride() == place.stride():
            return
        result = result.clone()  # it is the place's own memory, in another order
    place.copy_(result.detach() if result.requires_grad else result)


class Call:
    def __init__(
        self, declared: Declaration, p: _abi.Problem, params: Mapping[str, Any], poison: int
    ) -> None:
        device = declared.device
        rows = _PACKED if p.cu_seqlens_q else None
        keys = None if p.page_size else rows
        self.declared = declared
        self.poison = poison
        self.timed = poison == _abi.TIMED
        self.pairs = p.b * p.hq * p.nq * p.nk
        self.q = tensor_view(p.q, device, rows)
        self.k = tensor_view(p.k, device, keys)
        self.v = tensor_view(p.v, device, keys)
        self.out = tensor_view(p.out, device, rows)
        self.lse = tensor_view(p.lse, device, _PACKED_LSE if rows else _LSE) if p.lse.data else None
        self.places = {"out": self.out} | ({} if self.lse is None else {"lse": self.lse})
        self.workspaces = Workspaces(device, poison)
        self.decoys: list[torch.Tensor] = []
        self.result: Any = None
        tensors: dict[str, Any] = _tables(p, device)
        for name, axes in _OPTIONAL.items():
            if (tensor := getattr(p, name)).data:
                tensors[name] = tensor_view(tensor, device, axes)
        self.case = Case(
            scale=p.scale,
            causal=bool(p.causal),
            align="top-left" if p.top_left else "bottom-right",
            softcap=p.softcap,
            window=(p.window_left, p.window_right),
            first_keys=p.first_keys,
            chunk=p.chunk,
            alibi_signed=bool(p.alibi_signed),
            host_lengths=p.host_k_lengths[: p.b],
            host_q_lengths=p.host_q_lengths[: p.b],
            out=self.out,
            lse=self.lse,
            params=dict(params),
            workspace=self.workspaces.lend,
            **tensors,
        )
        inputs = {"q": self.q, "k": self.k, "v": self.v}
        self.gradients = Gradients(p, inputs, self.case, rows, keys) if p.grad_out.data else None

    def prepare(self) -> None:
        if self.declared.prepare:
            self.case.state = self.declared.prepare(self.q, self.k, self.v, self.case)
        self.workspaces.end_planning()
        if self.timed:
            self.params = dict(self.case.params)
            self.views = [(x, x._version, x.shape, x.stride()) for x in (self.q, self.k, self.v)]

    def _restore_arguments(self) -> None:
        """A timed call is repeated, and the last may have popped a parameter or used transpose_."""
        self.case.params = self.params.copy()
        for tensor, version, shape, strides in self.views:
            if tensor._version != version:
                tensor.as_strided_(shape, strides, 0)
        if self.gradients:
            for place in self.places.values():
                place.detach_()  # if it was written in place, from the last call's graph

    def take_decoys(self) -> list[torch.Tensor]:
        """Hold until the launch the memory that a kernel's own outputs will most likely get.

        The library poisons it. Else an element that is never written could still hold the last
        launch's right answer. The block is for small outputs that come after other allocations.
        It is taken last, or what it left of a hole might suit an output better than its own does.
        """
        self.decoys += map(torch.empty_like, self.places.values())
        if self.gradients:
            self.decoys += map(torch.empty_like, self.gradients.places.values())
        if self.out.is_cuda:
            self.decoys.append(self.out.new_empty(SMALL_BYTES // self.out.itemsize))
        return self.decoys

    def launch(self) -> None:
        self.decoys.clear()
        if self.timed:
            self._restore_arguments()
        self.workspaces.begin_launch()
        self.result = self.declared.function(self.q, self.k, self.v, self.case)

    def backward(self) -> None:
        assert self.gradients
        result = self.out if self.result is None else self.result
        out = _checked(self.out, result[0] if isinstance(result, tuple | list) else result, "out")
        if not out.requires_grad and max(self.case.host_lengths) > 0:
            raise WrongResult("it declares the feature grad, and autograd cannot differentiate out")
        self.gradients.find(out)

    def gather(self) -> None:
        """Put the result where the library looks for it. None means that it is there."""
        self.workspaces.check()
        if self.gradients and self.gradients.found:
            self.gradients.gather()
        result = self.result
        if result is None:
            return
        pair = isinstance(result, tuple | list) and len(result) == 2
        out, lse = result if pair else (result, None)
        _deliver(self.out, out, "out")
        if self.lse is not None and not pair:
            raise WrongResult("it declares the feature lse, and did not return (out, lse)")
        if self.lse is not None:
            _deliver(self.lse, lse, "lse")
