"""The library's buffers as PyTorch tensors, through DLPack and with no copy."""

import ctypes
from collections.abc import Sequence
from ctypes import c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p

import torch
from torch.utils.dlpack import from_dlpack

from attnfuzz import _abi

# In the order of afz_dtype.
DTYPES = (
    torch.float32,
    torch.float16,
    torch.bfloat16,
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.bool,
)
_DEVICE_TYPES = {"cpu": 1, "cuda": 2}
_TYPE_CODES = {torch.int32: 0, torch.float32: 2, torch.float16: 2, torch.bfloat16: 4}
_UNSIGNED = 1  # any other format crosses as bytes


class _Managed(ctypes.Structure):
    """DLManagedTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
        ("manager", c_void_p),
        ("deleter", c_void_p),
    )


# PyTorch copies the shape, and later reads only the deleter. So one struct serves every tensor.
_shape = (c_int64 * 4)()
_strides = (c_int64 * 4)()
_managed = _Managed(lanes=1, shape=ctypes.addressof(_shape), strides=ctypes.addressof(_strides))
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def view(
    address: int, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int], device: str
) -> torch.Tensor:
    axes = len(shape)
    _shape[:axes] = [*shape]
    _strides[:axes] = [*strides]
    _managed.data = address
    _managed.device_type = _DEVICE_TYPES[device]
    _managed.ndim = axes
    _managed.code = code = _TYPE_CODES.get(dtype, _UNSIGNED)
    _managed.bits = 8 * dtype.itemsize
    tensor = from_dlpack(_capsule(ctypes.addressof(_managed), b"dltensor", None))
    return tensor.view(dtype) if code == _UNSIGNED else tensor


def tensor_view(t: _abi.Tensor, device: str, axes: Sequence[int] | None = None) -> torch.Tensor:
    """View some of a tensor's four axes, or all."""
    shape, strides = t.shape[:], t.stride[:]
    if axes:
        shape, strides = [shape[a] for a in axes], [strides[a] for a in axes]
    return view(t.data, DTYPES[t.dtype], shape, strides, device)
