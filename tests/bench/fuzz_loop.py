"""Cases a second of `attnfuzz fuzz`, beside the PyTorch loop that people use as a checker today.

usage: python tests/bench/fuzz_loop.py build/attnfuzz [flash_mma | torch:flash]
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

CASES = 10_000
SHAPES = "b=2 hq=4 hkv=4 nq=1..256 nk=1..256 d=64|128 dv=d dtype=bf16"
PLAIN = (
    "out_dtype=bf16 window=-1,-1 chunk=0 softcap=0 mask=none bias=none alibi=none sinks=0 "
    "packed=0 page=0 spare=0 busy_stream=0 repeats=0 q_gap=0,0,0,0 k_gap=0,0,0,0 v_gap=0,0,0,0 "
    "out_gap=0,0,0,0 grad=0"
)
# A kernel's target, and the keys that keep its own faults and refusals out of the run.
KERNELS = {
    "flash_mma": (2.0, ""),
    "torch:flash": (
        1.0,
        "causal=0 scale=default q_offset=0 k_offset=0 v_offset=0 q_broadcast=none|b",
    ),
}

Shape = tuple[int, int, int]


def naive(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    scores: torch.Tensor = q @ k.transpose(-1, -2) * q.shape[-1] ** -0.5
    return torch.softmax(scores, dim=-1) @ v


def pytorch_case(nq: int, nk: int, d: int) -> bool:
    q, k, v = (torch.randn(2, 4, n, d, device="cuda", dtype=torch.bfloat16) for n in (nq, nk, nk))
    out = scaled_dot_product_attention(q, k, v)
    reference = naive(q.float(), k.float(), v.float())
    error = (out - reference).abs().max().item()
    return error <= 2 * (naive(q, k, v) - reference).abs().max().item()


def pytorch_rate(shapes: list[Shape]) -> float:
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        for shape in shapes[:500]:
            pytorch_case(*shape)
        start = time.perf_counter()
        for shape in shapes:
            pytorch_case(*shape)
    return len(shapes) / (time.perf_counter() - start)


def attnfuzz_rate(*command: str) -> tuple[float, list[Shape]]:
    """Cases judged a second, from the first trial's record to the end, reports included."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.jsonl"
        with subprocess.Popen([*command, "-o", folder], stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not (
                results.exists() and results.read_bytes().count(b"\n") > 1
            ):
                time.sleep(0.002)
            start, early = time.perf_counter(), results.read_bytes().count(b"\n")
        seconds = time.perf_counter() - start
        if process.returncode:
            sys.exit(f"attnfuzz ended with status {process.returncode}")
        trials = [json.loads(line) for line in results.read_text().splitlines()[early:]]
    shapes = []
    for case in (trial["case"] for trial in trials if trial["verdict"] != "declined"):
        keys = dict(word.split("=") for word in case.split())
        nq, nk, d = (max(map(int, keys[key].split(","))) for key in ("nq", "nk", "d"))
        shapes.append((nq, nk, d))
    return len(shapes) / seconds, shapes


def main() -> int:
    program, kernel = [*sys.argv[1:], "flash_mma"][:2]
    target, sound = KERNELS[kernel]
    keys = f"{SHAPES} {PLAIN} {sound}"
    fuzzed = attnfuzz_rate(program, "fuzz", "-k", kernel, "--seed=1", f"--runs={CASES}", keys)
    # The fuzzer favours small cases, so the same trial is also timed on evenly drawn lengths.
    draw = random.Random(1)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(CASES):
            nq, nk, d = draw.randint(1, 256), draw.randint(1, 256), draw.choice([64, 128])
            text = f"b=2 hq=4 nq={nq} nk={nk} d={d} dtype=bf16 seed={seed}"
            (Path(folder) / f"{seed}.case").write_text(text)
        even = attnfuzz_rate(program, "check", "-k", kernel, folder)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; cases a second")
    print(f"{'shapes':28}{kernel:>12}{'PyTorch':>10}{'ratio':>8}")
    ratios = []
    for name, (rate, shapes) in (("the fuzzer's own", fuzzed), ("even lengths (check)", even)):
        peer = pytorch_rate(shapes[-3000:])
        ratios.append(rate / peer)
        print(f"{name:28}{rate:12.0f}{peer:10.0f}{rate / peer:8.2f}")
    return 0 if min(ratios) >= target else 1


if __name__ == "__main__":
    sys.exit(main())
