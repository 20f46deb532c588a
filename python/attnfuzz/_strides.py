"""Tensors with strides of 0."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def unexpanded(tensor: "Tensor") -> "Tensor":
    """Give each axis that is broadcast the size 1."""
    return tensor[tuple(slice(None) if stride else slice(1) for stride in tensor.stride())]
