"""Fuzz attention kernels against an MPFR oracle. docs/python.md is the manual."""

from attnfuzz._assertion import Inconclusive, assert_attention
from attnfuzz._capture import capture
from attnfuzz._case import Case
from attnfuzz._commands import bench, check, fuzz
from attnfuzz._kernel import Decline, kernel
from attnfuzz._results import Error, Run, Timing, Trial

__all__ = [
    "Case",
    "Decline",
    "Error",
    "Inconclusive",
    "Run",
    "Timing",
    "Trial",
    "assert_attention",
    "bench",
    "capture",
    "check",
    "fuzz",
    "kernel",
]
