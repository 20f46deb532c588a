"""Where the program and its library are."""

import ctypes
import functools
import os
from pathlib import Path


def program() -> Path:
    """Return the attnfuzz program: the one that ATTNFUZZ names, or else this package's own."""
    return Path(os.environ.get("ATTNFUZZ") or Path(__file__).parent / "bin/attnfuzz").resolve()


@functools.cache
def library() -> ctypes.CDLL:
    """Load the library that lies beside the program."""
    return ctypes.CDLL(str(program().with_name("libattnfuzz.so")))
