"""Scratch memory for a Python kernel."""

import ctypes
import math
from collections.abc import Sequence
from typing import ClassVar

import torch

from attnfuzz import _abi
from attnfuzz._kernel import Decline
from attnfuzz._native import library
from attnfuzz._views import view

_MARGIN = 4096
_ALIGNMENT = 256


class Overwrite(Exception):
    """The kernel wrote beside a workspace."""


def _guarded(index: int, size: int, device: str) -> torch.Tensor:
    lend = library().afz_python_workspace
    lend.restype = ctypes.c_void_p
    address = lend(index, ctypes.c_int64(size))
    if not address:
        raise Decline(f"there is no room for its workspace number {index + 1}, of {size} bytes")
    return view(address, torch.uint8, (size,), (1,), device)


class Workspaces:
    """Those of one call.

    In a trial each lies between a margin of poison and the edge of a mapping. A timed call gets
    plain ones like the last trial's, which are made and cleared off the clock.
    """

    last_asked: ClassVar[list[tuple[int, bool]]] = []  # bytes, and whether they must be zero

    def __init__(self, device: str, poison: int) -> None:
        self.device = device
        self.poison = poison
        self.margins: list[torch.Tensor] = []
        self.ready: list[tuple[torch.Tensor, bool]] = []
        self.next = self.planned = 0
        if poison != _abi.TIMED:
            Workspaces.last_asked = []
        for size, zero in Workspaces.last_asked:
            self.ready.append((torch.zeros(size, dtype=torch.uint8, device=device), zero))

    def lend(
        self, shape: int | Sequence[int], dtype: torch.dtype, zero: bool = False
    ) -> torch.Tensor:
        shape = tuple(map(int, shape)) if isinstance(shape, Sequence) else (int(shape),)
        size = math.prod(shape) * dtype.itemsize
        index = self.next
        self.next += 1
        if self.poison != _abi.TIMED:
            raw = self._guard(index, size, zero)
        elif index < len(self.ready) and len(self.ready[index][0]) == size:
            raw = self.ready[index][0]
        else:
            raw = torch.zeros(size, dtype=torch.uint8, device=self.device)
        return raw.view(dtype).view(shape)

    def _guard(self, index: int, size: int, zero: bool) -> torch.Tensor:
        whole = _guarded(index, _MARGIN + size + -size % _ALIGNMENT, self.device).fill_(self.poison)
        before, raw, after = whole.tensor_split([_MARGIN, _MARGIN + size])
        self.margins += [before, after]
        Workspaces.last_asked.append((size, zero))
        return raw.zero_() if zero else raw

    def end_planning(self) -> None:
        """What `prepare` took stays its own."""
        self.planned = self.next

    def begin_launch(self) -> None:
        self.next = self.planned

    def clear(self) -> None:
        for raw, zero in self.ready[self.planned :]:
            if zero:
                raw.zero_()

    def check(self) -> None:
        if self.margins and (torch.cat(self.margins) != self.poison).any():
            raise Overwrite("it wrote outside a workspace")
