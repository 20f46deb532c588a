"""Runs Python kernels in this Python, and skips the `gpu` tests where there is no GPU."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

os.environ.setdefault("ATTNFUZZ_PYTHON", sys.executable)


@functools.cache
def has_gpu():
    program = os.environ.get("ATTNFUZZ", Path(__file__).parents[1] / "build" / "attnfuzz")
    with tempfile.TemporaryDirectory() as folder:
        probe = [program, "check", "-k", "naive", "nq=1", "-o", folder]
        refusal = subprocess.run(probe, capture_output=True, text=True).stderr
    return "needs a GPU" not in refusal and "no GPU kernels" not in refusal


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("there is no GPU")
