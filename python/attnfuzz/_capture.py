"""Saves the calls of scaled_dot_product_attention that a model makes."""

import contextlib
import itertools
import math
import os
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attnfuzz import _lent
from attnfuzz._commands import new_folder
from attnfuzz._results import Error
from attnfuzz._strides import unexpanded

if TYPE_CHECKING:
    from torch import Tensor

# In the dispatcher a call is seen whoever makes it, after autocast and before a back end is chosen.
_DISPATCH_KEYS = ("AutogradCPU", "AutogradCUDA", "CPU", "CUDA")
_capturing = threading.Lock()


def _four_axes(tensor: "Tensor", batch: tuple[int, ...]) -> "Tensor":
    """Make one batch axis of all those before the head."""
    last = (1, 1, 1, *tensor.shape)[-3:]
    return tensor.expand(*batch, *last).reshape(-1, *last)


def _tensors_of(
    out: "Tensor", q: "Tensor", k: "Tensor", v: "Tensor", mask: "Tensor | None"
) -> dict[str, "Tensor"]:
    """Spell out PyTorch's broadcasting, but for the mask's."""
    batch = out.shape[:-3]
    out, q, k, v = (_four_axes(tensor, batch) for tensor in (out, q, k, v))
    if k.shape[1] != v.shape[1]:
        heads = math.lcm(k.shape[1], v.shape[1])
        k, v = (tensor.repeat_interleave(heads // tensor.shape[1], 1) for tensor in (k, v))
    tensors = {"q": q.expand(-1, out.shape[1], -1, -1), "k": k, "v": v, "out": out}
    if mask is not None:
        tensors["attn_mask"] = unexpanded(_four_axes(mask, batch))
    return tensors


def _layout_of(tensor: "Tensor") -> str:
    """Name the order of the axes in memory. One that does not move keeps its usual place."""
    moving = [axis for axis in range(4) if tensor.shape[axis] > 1 and tensor.stride(axis)]
    outermost_first = iter(sorted(moving, key=tensor.stride, reverse=True))
    return "".join("bhsd"[next(outermost_first) if axis in moving else axis] for axis in range(4))


class _Recorder:
    def __init__(self, folder: Path, limit: int | None) -> None:
        self.files: list[Path] = []
        self._limit = math.inf if limit is None else limit
        self._lock = threading.Lock()
        names = (folder / f"call-{number:05}.safetensors" for number in itertools.count())
        self._new_paths = (path for path in names if not path.exists())

    def record(
        self,
        out: "Tensor",
        query: "Tensor",
        key: "Tensor",
        value: "Tensor",
        attn_mask: "Tensor | None" = None,
        dropout_p: float = 0,
        is_causal: bool = False,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> None:
        with self._lock:
            if len(self.files) >= self._limit or not (query.numel() and value.numel()):
                return
            tensors = _tensors_of(out, query, key, value, attn_mask)
            if dropout_p:
                warnings.warn("a call with dropout is saved without its output", stacklevel=1)
                del tensors["out"]
            keys: dict[str, Any] = {f"{name}_layout": _layout_of(tensors[name]) for name in "qkv"}
            keys |= {"causal": is_causal, "align": "top-left"}
            keys["scale"] = "default" if scale is None else scale
            path = next(self._new_paths)
            _lent.save(path, {name: t.contiguous() for name, t in tensors.items()}, keys)
            self.files.append(path)


@contextlib.contextmanager
def _watching(recorder: _Recorder) -> Iterator[None]:
    import torch

    operator = torch.ops.aten.scaled_dot_product_attention.default

    def attention(*arguments: Any, **keywords: Any) -> Any:
        out = operator.decompose(*arguments, **keywords)
        wrapped = torch._C._functorch.is_functorch_wrapped_tensor(out)
        real = type(out) is torch.Tensor and not wrapped
        if real and not (out.is_cuda and torch.cuda.is_current_stream_capturing()):
            with torch.no_grad():
                recorder.record(out, *arguments, **keywords)
        return out

    # torch.nn's fused transformer layers would go round the operator.
    fused = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    overrides = torch.library.Library("aten", "IMPL")
    try:
        for key in _DISPATCH_KEYS:
            overrides.impl(operator, attention, key)
        yield
    finally:
        del overrides
        torch.backends.mha.set_fastpath_enabled(fused)


@contextlib.contextmanager
def capture(
    folder: str | os.PathLike[str] | None = None, *, limit: int | None = None
) -> Iterator[list[Path]]:
    """Save each call of scaled_dot_product_attention, or the first `limit`, as a file in `folder`.

    Yields the list of the files, which grows with the calls. `attnfuzz verify FILE` judges a call's
    output, and `attnfuzz check -k KERNEL FILE` runs any kernel on its inputs.
    """
    if not _capturing.acquire(blocking=False):
        raise Error("attnfuzz.capture is already active")
    try:
        where = Path(new_folder("capture") if folder is None else folder).absolute()
        where.mkdir(parents=True, exist_ok=True)
        recorder = _Recorder(where, limit)
        with _watching(recorder):
            yield recorder.files
    finally:
        _capturing.release()
    if not recorder.files:
        warnings.warn("attnfuzz.capture saw no call of scaled_dot_product_attention", stacklevel=3)
