"""Time the prefill kernels beside PyTorch's back ends, and e4m3 beside bf16, in one run.

    python3 tests/bench/prefill.py build/attnfuzz [FAMILY]...

Exits with 1 if a kernel fails or declines a case, or misses a target.
"""

import math
import sys
from pathlib import Path

from serving import Row, bench, beside_pytorch, read_arguments

SHAPES = [
    "hq=12 nq=4096 nk=4096 d=64",
    "b=4 hq=16 nq=4096 nk=4096 d=128",
    "b=4 hq=16 nq=4096 nk=4096 d=128 causal=1",
    "hq=16 nq=16384 nk=16384 d=128",
]
E4M3_TARGET = 1.3


def prefill_rows(peer: str, target: float, words: str = "") -> list[Row]:
    cases = (f"{shape} dtype=bf16 {words}".strip() for shape in SHAPES)
    return [Row(case, (peer,), target, in_teraflops=True) for case in cases]


ROWS = {"flash_mma": prefill_rows("flash", 0.9), "flash_wgmma": prefill_rows("cudnn", 0.85)}


def in_both_formats(attnfuzz: Path, kernel: str) -> list[float]:
    """Print and return its TFLOP/s on the longest shape in bf16 and e4m3; NaN if it has none."""
    rows = [Row(f"{SHAPES[-1]} dtype={dtype}", ()) for dtype in ("bf16", "e4m3")]
    print(f"\n{kernel}")
    speeds = []
    for row, trial in zip(rows, bench(attnfuzz, kernel, rows), strict=True):
        speeds.append(trial.get("timing", {}).get("tflops", math.nan))
        print(f"  {row.case}: {speeds[-1]:.0f} TFLOP/s, {trial['verdict']}")
    print(f"  e4m3 is {speeds[1] / speeds[0]:.2f} times as fast")
    return speeds


def beside_itself(attnfuzz: Path) -> bool:
    """flash_wgmma's gain from 8 bits, and what it pays to promote its accumulator."""
    direct = in_both_formats(attnfuzz, "flash_wgmma/direct")
    gains = direct[1] >= E4M3_TARGET * direct[0]
    print(f"  (target {E4M3_TARGET})" + ("" if gains else ": MISSED"))
    promoted = in_both_formats(attnfuzz, "flash_wgmma/promote")
    costs = [1 - ours / theirs for ours, theirs in zip(promoted, direct, strict=True)]
    print(f"  promoting costs {costs[0]:.0%} in bf16 and {costs[1]:.0%} in e4m3")
    return gains and not any(map(math.isnan, costs))


def main() -> int:
    attnfuzz, rows = read_arguments(ROWS, __doc__)
    met = beside_pytorch(attnfuzz, rows)
    if "flash_wgmma" in rows:
        met &= beside_itself(attnfuzz)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
