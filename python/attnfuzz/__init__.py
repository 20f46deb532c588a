"""Fuzz attention kernels against an MPFR oracle. docs/python.md is the manual."""

from attnfuzz._case import Case
from attnfuzz._kernel import Decline, kernel

__all__ = ["Case", "Decline", "kernel"]
