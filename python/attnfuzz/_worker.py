"""Makes this process a worker. It needs no PyTorch, so that it can say when there is none."""

import ctypes
import importlib
import os
import sys
import traceback

from attnfuzz import _abi
from attnfuzz._loading import NotLoaded, load_kernels
from attnfuzz._native import library


def put(shared: _abi.Python, field: str, text: str, keep_end: bool = False) -> None:
    room = getattr(_abi.Python, field).size - 1
    raw = text.encode(errors="replace").replace(b"\0", b"?")
    setattr(shared, field, raw[-room:] if keep_end else raw[:room])


def _cause(error: BaseException, path: str) -> str:
    if isinstance(error, NotLoaded):
        return str(error)
    if isinstance(error, ModuleNotFoundError) and error.name == "torch":
        return f"it needs PyTorch, and {sys.executable} has none; ATTNFUZZ_PYTHON names another"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == os.path.abspath(path)]
    place = f" at line {lines[-1]}" if lines else ""
    return f"importing it raised {type(error).__name__}{place}: {error}"


def _see_own_gpu() -> None:
    """The library sets this worker's GPU in the C environment, of which Python has an old copy."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    if visible := getenv(b"CUDA_VISIBLE_DEVICES"):
        os.environb[b"CUDA_VISIBLE_DEVICES"] = visible


def serve() -> None:
    shared = _abi.Python()
    hosts = []

    def load(raw_path: bytes) -> int:
        path = os.fsdecode(raw_path)
        _see_own_gpu()
        try:
            kernels = load_kernels(path)
            hosts.append(importlib.import_module("attnfuzz._host").Host(shared, path, kernels))
        except BaseException as error:
            put(shared, "detail", f"{path}: {_cause(error, path)}")
            return 1
        return 0

    shared.load = _abi.Load(load)
    library().afz_python_serve(ctypes.byref(shared))
    sys.stdout.flush()
