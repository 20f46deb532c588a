"""Time flash_bwd beside PyTorch's flash backward on the four prefill shapes, in one run.

    python3 tests/bench/backward.py build/attnfuzz

Exits with 1 if flash_bwd does not pass a case, or is under 0.7 times PyTorch's speed on one.
"""

import sys

from prefill import prefill_rows
from serving import beside_pytorch, read_arguments

ROWS = {"flash_bwd": prefill_rows("flash", 0.7, "grad=1")}

if __name__ == "__main__":
    sys.exit(0 if beside_pytorch(*read_arguments(ROWS, __doc__)) else 1)
