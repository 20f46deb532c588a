"""Lends tensors to the library through DLPack (runner/lent.h)."""

import ctypes
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from attnfuzz._native import library
from attnfuzz._results import Error, Trial, read_trial

_ERROR_BYTES = 400  # sizeof(afz_error)
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _capsule(name: str, tensor: Any) -> object:
    if not hasattr(tensor, "__dlpack__"):
        raise Error(f"{name} is a {type(tensor).__name__}, and not a tensor")
    if hasattr(tensor, "detach"):
        return tensor.detach().resolve_neg().cpu().__dlpack__()
    return tensor.__dlpack__(max_version=(1, 0), dl_device=(1, 0))


class _Lent(ctypes.Structure):
    """An afz_lent. It is good while its capsule lives."""

    _fields_ = (("name", ctypes.c_char_p), ("dl_tensor", ctypes.c_void_p))


def _call(function: str, returns: Any, tensors: Mapping[str, Any], *texts: bytes | None) -> Any:
    capsules = {name: _capsule(name, tensor) for name, tensor in tensors.items()}
    lent = (_Lent * (len(capsules) + 1))()
    for index, (name, capsule) in enumerate(capsules.items()):
        kind = _capsule_name(capsule)
        lent[index] = _Lent(name.encode(), _capsule_pointer(capsule, kind) + _TENSOR_OFFSETS[kind])
    error = ctypes.create_string_buffer(_ERROR_BYTES)
    entry = library()[function]
    entry.restype = returns
    if answer := entry(lent, *texts, error):
        return answer
    raise Error(error.value.decode(errors="replace"))


def _words(keys: Mapping[str, Any]) -> bytes:
    words = []
    for key, given in keys.items():
        value = given.tolist() if hasattr(given, "tolist") else given
        listed = isinstance(value, Iterable) and not isinstance(value, str)
        words.append(
            f"{key}={','.join(map(str, value)) if listed else value}".replace("=torch.", "=")
        )
    return " ".join(words).encode()


def verify(
    tensors: Mapping[str, Any], keys: Mapping[str, Any], *options: str | Path | None
) -> Trial:
    """Judge tensors, with the options contract, conventions and arch."""
    texts = [None if option is None else os.fsencode(option) for option in options]
    line = _call("afz_python_verify", ctypes.POINTER(ctypes.c_char), tensors, _words(keys), *texts)
    try:
        return read_trial(ctypes.string_at(line))
    finally:
        ctypes.CDLL(None).free(line)


def save(path: Path, tensors: Mapping[str, Any], keys: Mapping[str, Any]) -> None:
    """Write contiguous tensors as a safetensors file that carries the keys."""
    _call("afz_python_save", ctypes.c_bool, tensors, os.fsencode(path), _words(keys))
