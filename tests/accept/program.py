"""Runs the program that ATTNFUZZ names, for the long checks."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = os.environ.get("ATTNFUZZ", str(ROOT / "build" / "attnfuzz"))


def command(*args: object) -> list[str]:
    return [PROGRAM, *map(str, args)]


def run(*args: object) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command(*args), capture_output=True, text=True)


def search_until(
    is_enough: Callable[[list[dict[str, Any]]], bool], folder: Path, *args: object
) -> "subprocess.CompletedProcess[str]":
    """Fuzzes until `is_enough`, which is given each trial once, or until the search ends."""
    fuzz, results, read = command("fuzz", *args, "-o", folder), folder / "results.jsonl", 0
    with subprocess.Popen(fuzz, stdout=subprocess.PIPE, text=True) as process:
        while True:
            ended = process.poll() is not None
            trials = []
            if results.exists():
                with results.open("rb") as file:
                    file.seek(read)
                    for line in file:
                        # A failure that is being shrunk is on record only until that has ended.
                        if not line.endswith(b"\n") or b"-unshrunk" in line:
                            break
                        read += len(line)
                        trials += [json.loads(line)] * (b'"verdict"' in line)
            if is_enough(trials) or ended:
                break
            time.sleep(0.05)
        process.terminate()
        report = process.communicate()[0]
    return subprocess.CompletedProcess(fuzz, process.returncode, report)


def search_for_passes(count: int, folder: Path, *args: object) -> set[str]:
    """Fuzzes until `count` distinct cases have passed, with no finding. Returns them."""
    passed: set[str] = set()

    def is_enough(trials: list[dict[str, Any]]) -> bool:
        passed.update(trial["case"] for trial in trials if trial["verdict"] == "pass")
        return len(passed) >= count

    done = search_until(is_enough, folder, *args)
    assert done.returncode == 0, done.stdout
    print(done.stdout)
    return passed


def passed_cases(folder: Path) -> set[str]:
    """The distinct pairs of a kernel and a case that passed."""
    with (folder / "results.jsonl").open() as lines:
        trials = (json.loads(line) for line in lines)
        return {f"{t['kernel']} {t['case']}" for t in trials if t.get("verdict") == "pass"}


def planted(device: str) -> list[str]:
    rows = (line.split() for line in run("list").stdout.splitlines())
    return [row[0] for row in rows if row[0].startswith("planted/") and row[1] == device]


def seconds_to_find(kernel: str, seed: int, folder: Path) -> float:
    """From an empty corpus to the end of the command, shrinking included. The finding replays."""
    folder = folder / f"{kernel}-{seed}"
    start = time.monotonic()
    done = run("fuzz", "-k", kernel, "--seed", seed, "--time", 60, "--stop-at-first", "-o", folder)
    seconds = time.monotonic() - start
    assert done.returncode == 1, f"{kernel}, seed {seed}: {done.stdout}{done.stderr}"
    (finding,) = folder.glob("findings/*.case")
    replay = run("check", "-k", kernel, finding, "-o", folder / "replay")
    assert replay.returncode == 1, f"{kernel}: {finding.read_text()} does not replay"
    return seconds


def print_times(times: dict[str, list[float]]) -> None:
    every = [seconds for each in times.values() for seconds in each]
    print(
        f"\n{len(every)} searches of {len(times)} faults: median {statistics.median(every):.2f} s"
    )
    for kernel in sorted(times, key=lambda name: -max(times[name]))[:9]:
        print(f"  {kernel:32}", " ".join(f"{seconds:5.1f}" for seconds in times[kernel]))
