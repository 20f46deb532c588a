"""The size, time and memory of the report of a million cases.

usage: python3 tests/bench/large_report.py build/attnfuzz

The run is that of a short search on several kernels, some of them wrong, with its lines repeated
under other seeds and with other errors.
"""

import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CASES = 1_000_000
KERNELS = ["cpu_flash", "sound/*", "planted/p_bf16", "planted/window_short"]


def repeat(source: Path, target: Path) -> None:
    first, *lines = source.read_text().splitlines(keepends=True)
    trials = [(line, json.loads(line).get("sums", "")) for line in lines]
    with target.open("w") as file:
        file.write(first)
        for number, (line, sums) in zip(range(CASES), itertools.cycle(trials), strict=False):
            other = " ".join(f"{float(x) * (0.5 + random.random()):.4g}" for x in sums.split())
            file.write(line.replace(sums, other).replace(" seed=", f" seed={number}", 1))


def main(program: str, folder: Path) -> None:
    search = [program, "fuzz", *(f"--kernel={name}" for name in KERNELS), "--seed=1", "--runs=300"]
    subprocess.run([*search, "-o", str(folder / "short")], stdout=subprocess.DEVNULL)
    large, page = folder / "results.jsonl", folder / "report.html"
    repeat(folder / "short" / "results.jsonl", large)
    start = time.monotonic()
    with page.open("w") as file:
        report = subprocess.Popen([program, "report", large, "--format=html"], stdout=file)
        _, status, usage = os.wait4(report.pid, 0)
    if status:
        sys.exit("the report failed")
    print(f"{CASES:,} cases in {large.stat().st_size / 1e6:.0f} MB")
    print(f"page {page.stat().st_size / 1e6:.2f} MB, memory {usage.ru_maxrss / 1e3:.0f} MB")
    print(f"{time.monotonic() - start:.1f} s, and {usage.ru_utime + usage.ru_stime:.1f} s of CPU")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
