"""Cases a second of `fuzz --jobs 2` on two cores, over those of `--jobs 1` pinned to one.

usage: python3 tests/bench/jobs.py build/attnfuzz [SECONDS]

The two cores must be idle. Beside each ratio stands that of two separate searches, one on each
core, which is all that the machine allows at that moment.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

TARGET = 1.7
SEEDS = 3


def start(program: str, cores: list[int], *options: str) -> subprocess.Popen[bytes]:
    """Starts a search with a job for each of the cores."""
    environment = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    command = ["taskset", "-c", ",".join(map(str, cores)), program, "fuzz", "-k", "cpu_flash"]
    command += [f"--jobs={len(cores)}", *options]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)


def cases(program: str, seconds: str, seed: int, *searches: list[int]) -> int:
    """Runs a search on each list of cores, all at once."""
    shared = f"--time={seconds}", f"--seed={seed}"
    with tempfile.TemporaryDirectory() as folder:
        processes = [
            start(program, cores, *shared, f"--shard={i}/{len(searches)}", f"--output={folder}/{i}")
            for i, cores in enumerate(searches)
        ]
        if any(process.wait() for process in processes):
            sys.exit("a search did not end with status 0")
        runs = Path(folder).glob("*/results.jsonl")
        return sum(path.read_bytes().count(b"\n") - 1 for path in runs)


def main() -> int:
    program, seconds = [*sys.argv[1:], "10"][:2]
    first, second = sorted(os.sched_getaffinity(0))[:2]
    print(f"load {os.getloadavg()[0]:.1f}; cases a second")
    print(f"{'seed':>4}{'--jobs 1':>10}{'--jobs 2':>10}{'ratio':>7}{'two searches':>14}")
    ratios = []
    for seed in range(1, SEEDS + 1):
        one, two, apart = (
            cases(program, seconds, seed, *searches) / float(seconds)
            for searches in ([[first]], [[first, second]], [[first], [second]])
        )
        ratios.append(two / one)
        print(f"{seed:4}{one:10.0f}{two:10.0f}{two / one:7.2f}{apart / one:14.2f}", flush=True)
    print(f"median {statistics.median(ratios):.2f}, target {TARGET}")
    return 0 if statistics.median(ratios) >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
