"""Time the serving kernels beside PyTorch and the card's copy rate, in one run.

    python3 tests/bench/serving.py build/attnfuzz [FAMILY]...

Exits with 1 if a kernel does not pass a case, or misses a target.
"""

import argparse
import importlib
import json
import math
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

Trial = dict[str, Any]


class Row(NamedTuple):
    case: str
    peers: tuple[str, ...]  # PyTorch's back ends
    speed_up: float = 0  # the target over the fastest of them
    copy_share: float = 0  # the target for bytes a second, over the copy rate
    in_teraflops: bool = False  # whether its times are also shown as TFLOP/s
    peer_case: str = ""  # if it is another; with b, hq, nq, nk, d and dtype


Rows = dict[str, list[Row]]

LIBRARY = "bench_inputs.so"
LEAN = "hq=64 nq=16 d=64 dtype=bf16"
WINDOWED = "b=1 hq=8 hkv=2 nq=8 d=128 dtype=f16"
MASKS = {
    "mask=random": 1,
    "mask=random mask_broadcast=h": 1,
    "mask=blocks block=128 density=10": 3,
    "mask=blocks block=128 density=10 mask_broadcast=h": 3,
}
ROWS = {
    "lean": [
        Row(f"{LEAN} nk=65536", ("flash", "cudnn"), 1, copy_share=0.9),
        Row(f"{LEAN} nk=524288", ("flash", "cudnn"), 1, copy_share=0.9),
        Row(f"{LEAN} nk=1024,65536,2048,32768,4096,16384,8191,1025", (), copy_share=0.9),
    ],
    "gqa_decode": [
        Row("hq=64 hkv=8 nq=1 nk=2048 d=64 dtype=bf16", ("cudnn",), 0.95),
        Row("hq=64 hkv=8 nq=1 nk=8192 d=64 dtype=bf16", ("cudnn",), 0.95),
        Row("b=32 hq=32 hkv=8 nq=1 nk=8192 d=128 dtype=bf16", ("cudnn",), 0.95),
    ],
    # The peer gets no window, only the 2,055 keys that it covers.
    "split_window": [
        Row(
            f"{WINDOWED} nk={nk} window=2047,2047 page=16",
            ("flash",),
            1.5,
            peer_case=f"{WINDOWED} nk=2055",
        )
        for nk in (2055, 65536)
    ],
    # PyTorch's flash back end takes no mask.
    "masked_split": [
        Row(
            f"hq=16 nq={nq} nk=16384 d=128 dtype=bf16 bias=normal {mask}", ("cudnn", "efficient"), x
        )
        for nq in (16, 4096)
        for mask, x in MASKS.items()
    ],
}


def bench(attnfuzz: Path, family: str, rows: list[Row]) -> list[Trial]:
    """Run one command on all the family's rows, and return their lines of results.jsonl."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.case") for index in range(len(rows))]
        for file, row in zip(files, rows, strict=True):
            file.write_text(row.case)
        run = Path(folder, "run")
        command = [str(attnfuzz), "bench", "-k", family, *map(str, files), "-o", str(run)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode not in (0, 1):
            sys.exit(f"attnfuzz bench ended with status {done.returncode}: {done.stderr.strip()}")
        lines = map(json.loads, (run / "results.jsonl").read_text().splitlines())
        return [line for line in lines if "verdict" in line]


def report(row: Row, trial: Trial, peers: dict[str, float], copy_rate: float) -> bool:
    """Print the row's figures, and return whether it meets its targets."""
    print(f"  {row.case}")
    if trial["verdict"] != "pass":
        print(f"    {trial['verdict']}: {trial.get('detail')}")
        return False
    timing: dict[str, float] = trial.get("backward_timing") or trial["timing"]
    share = timing["tbps"] / copy_rate
    speed_up = min(peers.values(), default=math.inf) / timing["median_us"]
    met = speed_up >= row.speed_up and share >= row.copy_share

    def shown(time: float) -> str:
        teraflops = timing["tflops"] * timing["median_us"] / time
        return f"{time:.2f} us" + (f" ({teraflops:.0f} TFLOP/s)" if row.in_teraflops else "")

    figures = [shown(timing["median_us"])]
    if row.copy_share:
        figures.append(f"{share:.0%} of the copy rate (target {row.copy_share:.0%})")
    if peers:
        figures += [f"{name} {shown(time)}" for name, time in peers.items()]
        figures.append(f"{speed_up:.2f} times the fastest (target {row.speed_up})")
    print("    " + ", ".join(figures) + ("" if met else ": MISSED"))
    return met


def read_arguments(rows: Rows, usage: str) -> tuple[Path, Rows]:
    """Return the program, and the rows of the families that were asked for."""
    parser = argparse.ArgumentParser(description=usage.splitlines()[0])
    parser.add_argument("attnfuzz", type=Path, help="the path of the attnfuzz program")
    parser.add_argument("families", nargs="*", default=rows, help=f"any of {', '.join(rows)}")
    options = parser.parse_args()
    attnfuzz = options.attnfuzz.resolve()
    for path in (attnfuzz, attnfuzz.with_name(LIBRARY)):
        if not path.is_file():
            parser.error(f"{path} is not a file: build every target, with CUDA")
    if unknown := set(options.families) - set(rows):
        parser.error(f"no family is called {min(unknown)}")
    return attnfuzz, {family: rows[family] for family in options.families}


def beside_pytorch(attnfuzz: Path, rows: Rows) -> bool:
    """Print every row's figures, and return whether all meet their targets."""
    # Importing PyTorch takes seconds and leaves the GPU alone, so the kernels are timed meanwhile.
    with ThreadPoolExecutor() as pool:
        importing = pool.submit(importlib.import_module, "serving_peers")
        trials = {family: bench(attnfuzz, family, rows[family]) for family in rows}
    pytorch = importing.result()

    copy_rate = pytorch.copy_rate()
    print(f"{pytorch.machine()}; a copy reads and writes {copy_rate:.2f} TB/s")
    library, met = attnfuzz.with_name(LIBRARY), True
    for family in trials:
        print(f"\n{family}")
        for row, trial in zip(rows[family], trials[family], strict=True):
            case = row.peer_case or trial["case"]
            peers = pytorch.time_back_ends(row.peers, case, library) if row.peers else {}
            met &= report(row, trial, peers, copy_rate)
    return met


if __name__ == "__main__":
    sys.exit(0 if beside_pytorch(*read_arguments(ROWS, __doc__)) else 1)
