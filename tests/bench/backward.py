"""Time flash_bwd beside PyTorch's flash backward on four prefill shapes, in one run.

    python3 tests/bench/backward.py build/attnfuzz

Exits with 1 if flash_bwd does not pass a case, or is under 0.7 times PyTorch's speed on one.
"""

import sys

from serving import Row, main

SHAPES = [
    "hq=12 nq=4096 d=64",
    "b=4 hq=16 nq=4096 d=128",
    "b=4 hq=16 nq=4096 d=128 causal=1",
    "hq=16 nq=16384 d=128",
]
ROWS = {"flash_bwd": [Row(f"{shape} dtype=bf16 grad=1", ("flash",), 0.7) for shape in SHAPES]}

if __name__ == "__main__":
    sys.exit(main(ROWS, __doc__))
