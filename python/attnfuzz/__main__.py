"""The `attnfuzz` command of a wheel: the C program, with this Python for Python kernels."""

import os
import signal
import sys

from attnfuzz._native import program


def main() -> None:
    """Become the program."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.environ.setdefault("ATTNFUZZ_PYTHON", sys.executable)
    os.execv(program(), ["attnfuzz", *sys.argv[1:]])


if __name__ == "__main__":
    main()
