"""Source text that makes a call's tensors again, with their values, strides and offsets."""

import torch

from attnfuzz._strides import unexpanded

_MOST_LITERALS = 64
_MOST_SAVED_BYTES = 1 << 26
_ALIGNMENT = 64  # of the library's buffers

_LAID_OUT = '''

def laid_out(values, shape, stride, offset=0, at=...):
    """Return a view that holds the values, in memory that is otherwise NaN."""
    size = offset + 1 + sum(max(n - 1, 0) * step for n, step in zip(shape, stride))
    memory = {memory}
    offset += memory.storage_offset()
    if size < 2**28:
        memory.view(torch.uint8).fill_(255 if values.is_floating_point() else 1)
    once = [n if step else min(n, 1) for n, step in zip(shape, stride)]
    memory.as_strided(once, stride, offset)[at] = values.to(device)
    return memory.as_strided(shape, stride, offset)
'''
_FENCED = f'''

def fenced(size, dtype):
    """Return memory that starts, or else ends, beside addresses that are not mapped."""
    page, wanted = 20 * 2**20, -(-size * dtype.itemsize // {_ALIGNMENT}) * {_ALIGNMENT}
    with torch.cuda.stream(torch.cuda.Stream()):  # each stream has a segment of its own
        pages = torch.empty(-(-wanted // page) * page, dtype=torch.uint8, device=device)
    return (pages[:wanted] if at_start else pages[-wanted:]).view(dtype)
'''


class Tensors:
    """Small ones are written out. Others are saved, or if huge and allowed, drawn at random.

    If `guarded`, each has memory on both sides, in which a stray write shows. If `fenced`, each
    lies at the edge of a mapping on the GPU, so that a stray access faults.
    """

    def __init__(self, guarded: bool = False, fenced: bool = False) -> None:
        self.margin = 256 * guarded
        self.fenced = fenced
        self.saved: dict[str, torch.Tensor] = {}

    def helpers(self) -> str:
        """Return the source of `laid_out`."""
        if self.fenced:
            return _FENCED + _LAID_OUT.format(memory="fenced(size, values.dtype)")
        return _LAID_OUT.format(memory="torch.empty(size + 256, dtype=values.dtype, device=device)")

    def _values(self, name: str, values: torch.Tensor, may_draw: bool) -> str:
        if 0 < values.numel() <= _MOST_LITERALS:
            return f"torch.tensor({values.tolist()}, dtype={values.dtype})"
        if may_draw and values.numel() * values.dtype.itemsize > _MOST_SAVED_BYTES:
            return f"torch.randn({tuple(values.shape)}, dtype={values.dtype}, device=device)"
        key = name if name not in self.saved else f"{name}{len(self.saved)}"
        self.saved[key] = values.clone(memory_format=torch.contiguous_format).cpu()
        return f'saved["{key}"]'

    def source(
        self, name: str, tensor: torch.Tensor, may_draw: bool, pages: list[int] | None
    ) -> str:
        """`pages` are the only indices of the first axis that may be read."""
        once = unexpanded(tensor)
        values = self._values(name, once if pages is None else once[pages], may_draw)
        return self._placed(values, tensor, pages)

    def unwritten(self, place: torch.Tensor) -> str:
        """Return a place for a result, which holds NaN."""
        return self._placed(f"torch.full({tuple(place.shape)}, nan).to({place.dtype})", place)

    def _placed(self, values: str, tensor: torch.Tensor, pages: list[int] | None = None) -> str:
        offset = self.margin + tensor.data_ptr() % _ALIGNMENT // tensor.dtype.itemsize
        dense = tensor.stride() == torch.empty(tensor.shape, device="meta").stride()
        if dense and not offset and pages is None and not self.fenced:
            return f"{values}.to(device)"
        more = (f", offset={offset}" if offset else "") + (f", at={pages}" if pages else "")
        return f"laid_out({values}, {tuple(tensor.shape)}, {tensor.stride()}{more})"
