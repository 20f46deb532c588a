"""Time the prefill kernels beside PyTorch's back ends, and e4m3 beside bf16, in one run.

    python3 tests/bench/prefill.py build/attnfuzz [KERNEL]...

Exits with 1 if a kernel fails or declines a case, or misses a target.
"""

import argparse
import itertools
import json
import math
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

# A kernel's peer, and the least ratio of their speeds in bf16.
PEERS = {
    "flash_mma": (SDPBackend.FLASH_ATTENTION, 0.9),
    "flash_wgmma": (SDPBackend.CUDNN_ATTENTION, 0.85),
}
E4M3_TARGET = 1.3
# As attnfuzz bench does it, since a card that has worked longer runs slower.
WARM_UP_SECONDS = 0.05
SAMPLE_SECONDS = 0.25
MOST_SAMPLES = 200


class Shape(NamedTuple):
    b: int
    hq: int
    n: int
    d: int
    causal: bool = False
    dtype: str = "bf16"

    def words(self) -> str:
        sizes = f"b={self.b} hq={self.hq} nq={self.n} nk={self.n} d={self.d}"
        return f"{sizes} causal={self.causal:d} dtype={self.dtype}"

    def teraflops(self, microseconds: float) -> float:
        operations = 4 * self.b * self.hq * self.n**2 * self.d / (2 if self.causal else 1)
        return operations / microseconds / 1e6


SHAPES = [
    Shape(b=1, hq=12, n=4096, d=64),
    Shape(b=4, hq=16, n=4096, d=128),
    Shape(b=4, hq=16, n=4096, d=128, causal=True),
    Shape(b=1, hq=16, n=16384, d=128),
]


def bench(attnfuzz: Path, kernel: str, shapes: list[Shape]) -> list[float]:
    """Return the TFLOP/s on each shape, or NaN where the kernel has no time worth showing."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.case") for index in range(len(shapes))]
        for file, shape in zip(files, shapes, strict=True):
            file.write_text(shape.words())
        run = Path(folder, "run")
        command = [attnfuzz, "bench", "-k", kernel, *files, "-o", run]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if not (run / "results.jsonl").exists():
            sys.exit(f"attnfuzz bench ended with status {done.returncode}: {done.stderr.strip()}")
        trials = [json.loads(line) for line in (run / "results.jsonl").read_text().splitlines()[1:]]
    speeds = []
    for shape, trial in zip(shapes, trials, strict=True):
        if trial["verdict"] != "pass":
            print(f"{kernel}, {shape.words()}: {trial['verdict']} {trial.get('detail', '')}")
        speeds.append(shape.teraflops(trial.get("timing", {}).get("median_us", math.nan)))
    return speeds


def time_pytorch(shape: Shape, backend: SDPBackend) -> float:
    """Return the median TFLOP/s, over enough sets of inputs to keep the L2 cold."""
    size = (3, shape.b, shape.hq, shape.n, shape.d)
    cache = torch.cuda.get_device_properties(0).L2_cache_size
    count = 1 + math.ceil(2 * cache / (math.prod(size) * torch.bfloat16.itemsize))
    sets = [torch.randn(size, dtype=torch.bfloat16, device="cuda").unbind() for _ in range(count)]
    inputs = itertools.cycle(sets)

    def median_seconds(samples: int) -> float:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(samples + 1)]
        for event in events:
            q, k, v = next(inputs)
            scaled_dot_product_attention(q, k, v, is_causal=shape.causal)
            event.record()
        torch.cuda.synchronize()
        pairs = itertools.pairwise(events)
        return statistics.median(float(start.elapsed_time(end)) for start, end in pairs) / 1000

    with sdpa_kernel(backend):
        guess = median_seconds(3)
        median_seconds(math.ceil(WARM_UP_SECONDS / guess))
        seconds = median_seconds(min(math.ceil(SAMPLE_SECONDS / guess), MOST_SAMPLES))
    return shape.teraflops(1e6 * seconds)


def compare(title: str, rows: list[tuple[Shape, float, float]], target: float) -> bool:
    """Print each row's two speeds, and return whether every ratio reaches the target."""
    print(f"\n{title}" + (f" (target {target})" if target else ""))
    for shape, first, second in rows:
        print(f"  {shape.words():<56} {first:6.0f} {second:6.0f} {first / second:6.2f}")
    return all(first >= target * second for _, first, second in rows)


def beside_peer(attnfuzz: Path, kernel: str) -> bool:
    backend, target = PEERS[kernel]
    speeds = zip(SHAPES, bench(attnfuzz, kernel, SHAPES), strict=True)
    rows = [(shape, ours, time_pytorch(shape, backend)) for shape, ours in speeds]
    return compare(f"{kernel}, PyTorch's {backend.name}, ratio", rows, target)


def beside_itself(attnfuzz: Path) -> bool:
    """flash_wgmma's gain from 8 bits, and what it pays to promote its accumulator."""
    shapes = [SHAPES[-1], SHAPES[-1]._replace(dtype="e4m3")]
    direct = bench(attnfuzz, "flash_wgmma/direct", shapes)
    promoted = bench(attnfuzz, "flash_wgmma/promote", shapes)
    gains = [(shapes[1], speeds[1], speeds[0]) for speeds in (direct, promoted)]
    costs = list(zip(shapes, promoted, direct, strict=True))
    met = compare("flash_wgmma/direct in e4m3, in bf16, ratio", gains[:1], E4M3_TARGET)
    compare("flash_wgmma/promote in e4m3, in bf16, ratio", gains[1:], 0)
    return compare("flash_wgmma/promote, flash_wgmma/direct, ratio", costs, 0) and met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("attnfuzz", type=Path, help="the path of the attnfuzz program")
    parser.add_argument("kernels", nargs="*", help=f"of {', '.join(PEERS)}; by default both")
    arguments = parser.parse_args()
    attnfuzz, kernels = arguments.attnfuzz.resolve(), arguments.kernels or list(PEERS)
    if not attnfuzz.is_file():
        parser.error(f"{attnfuzz} is not a file")
    if not set(kernels) <= set(PEERS):
        parser.error(f"the kernels are {', '.join(PEERS)}")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")

    versions = f"PyTorch {torch.__version__}, cuDNN {torch.backends.cudnn.version()}"
    print(f"{torch.cuda.get_device_name()}, {versions}, TFLOP/s")
    met = [beside_peer(attnfuzz, kernel) for kernel in kernels]
    if "flash_wgmma" in kernels:
        met.append(beside_itself(attnfuzz))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
