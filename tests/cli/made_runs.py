"""Writes results files by hand, for tests that need exact figures or odd contents."""

import json
import random


def trial(number=0, kernel="k", error=1e-4, bias=0.0, us=None, noise=0.005, **fields):
    """A passing trial of 1,000 elements. Keywords in capitals are keys of its case."""
    keys = {"nq": 8, "nk": 64, "d": 64, "dtype": "f16", "values": "normal", "seed": number}
    keys |= {key.lower(): fields.pop(key) for key in list(fields) if key.isupper()}
    line = {
        "kernel": kernel,
        "case": "format=1 b=1 hq=1 " + " ".join(f"{key}={value}" for key, value in keys.items()),
        "verdict": "pass",
        "worst": 0.5,
        "ulps": "2: 600 400",
        "ratios": "18: 700 300",
        "sums": f"{4 * error} {1000 * error**2} 1000 {bias} 1",
    }
    if us:
        line["timing"] = {"median_us": us, "noise": noise, "samples": 200, "tflops": 100 / us}
    return line | fields


def failure(number=0, **fields):
    return trial(number, **{"verdict": "fail", "kind": "limit", "worst": 3.0} | fields)


def write_run(folder, trials, tail="", **run):
    folder.mkdir()
    lines = [{"format": 1, "version": "0.1.0", "command": "check", "seed": 0} | run, *trials]
    (folder / "results.jsonl").write_text("".join(json.dumps(x) + "\n" for x in lines) + tail)
    return folder


def jitter(seed, size):
    """Factors around 1 that repeat."""
    generator = random.Random(seed)
    while True:
        yield generator.lognormvariate(0, size)
