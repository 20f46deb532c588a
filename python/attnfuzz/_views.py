"""The library's buffers as PyTorch tensors, through DLPack and with no copy."""

import ctypes
from collections.abc import Sequence
from ctypes import c_int32, c_uint8, c_uint16, c_uint64, c_void_p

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


def _template(dtype: torch.dtype, device: str) -> _Managed:
    code = _TYPE_CODES.get(dtype, _UNSIGNED)
    return _Managed(device_type=_DEVICE_TYPES[device], code=code, bits=8 * dtype.itemsize, lanes=1)


# PyTorch copies the shape, and later reads only the deleter. So one struct serves many tensors.
_MANAGED = {
    (dtype, device): _template(dtype, device)
    for dtype in (*DTYPES, torch.int32, torch.uint8)
    for device in _DEVICE_TYPES
}
_SHAPE, _STRIDE = _abi.Tensor.shape.offset, _abi.Tensor.stride.offset
_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def _wrap(t: _abi.Tensor, axes: int, dtype: torch.dtype, device: str) -> torch.Tensor:
    managed, at = _MANAGED[dtype, device], ctypes.addressof(t)
    managed.data = t.data
    managed.ndim = axes
    managed.shape = at + _SHAPE
    managed.strides = at + _STRIDE
    tensor = from_dlpack(_capsule(ctypes.addressof(managed), b"dltensor", None))
    return tensor if dtype in _TYPE_CODES else tensor.view(dtype)


def view(
    address: int, dtype: torch.dtype, shape: Sequence[int], strides: Sequence[int], device: str
) -> torch.Tensor:
    return _wrap(_abi.Tensor(address, 0, tuple(shape), tuple(strides)), len(shape), dtype, device)


def tensor_view(t: _abi.Tensor, device: str, axes: Sequence[int] | None = None) -> torch.Tensor:
    """View some of a tensor's four axes, or all."""
    if not axes:
        return _wrap(t, 4, DTYPES[t.dtype], device)
    shape, strides = [t.shape[a] for a in axes], [t.stride[a] for a in axes]
    return view(t.data, DTYPES[t.dtype], shape, strides, device)
