"""Skips the tests that are marked `gpu`, where the program finds no GPU."""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

import pytest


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
