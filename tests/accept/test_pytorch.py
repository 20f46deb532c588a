"""The hunt in PyTorch's back ends on a GPU, and the runs that show that it has ended."""

import subprocess
import sys

import pytest
import torch
from program import ROOT, search_for_passes, search_until

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.__version__.startswith("2.11.0"), reason="it is not 2.11.0"),
]
KNOWN = ROOT / "known/pytorch-2.11-cuda.txt"


def expanded_heads(keys, kind):
    expanded = all("h" in keys.get(f"{name}_broadcast", "") for name in "kv")
    return kind == "limit" and expanded and ("mask" in keys or "bias" in keys)


def wide_bias(keys, kind):
    return kind == "nonfinite" and (keys["dtype"], keys.get("bias_dtype")) == ("f16", "f32")


def causal_scale(keys, kind):
    return kind == "nonfinite" and "causal" in keys and float(keys.get("scale", 1)) <= 0


def shows(fault, trial):
    return fault(dict(word.split("=") for word in trial["case"].split()), trial.get("kind"))


@pytest.mark.parametrize(
    ("back_end", "faults"),
    [
        ("flash", [causal_scale]),
        ("efficient", [expanded_heads]),
        ("cudnn", [wide_bias, causal_scale]),
    ],
)
def test_a_hunt_finds_the_live_faults_and_its_scripts_show_them(back_end, faults, tmp_path):
    def is_enough(trials):
        faults[:] = [fault for fault in faults if not any(shows(fault, t) for t in trials)]
        return not faults

    options = ["-k", f"torch:{back_end}", "grad=0", "--time", 180, "--seed", 1]
    print(search_until(is_enough, tmp_path, *options).stdout)
    assert not faults
    for script in tmp_path.glob("findings/*.py"):
        failed = subprocess.run([sys.executable, script], capture_output=True, text=True)
        assert "AssertionError" in failed.stderr or "CUDA error" in failed.stderr, script


# Nested tensors take ten times as long as dense ones, so they have counts of their own.
COUNTS = [
    ("flash", "packed=0", 50_000),
    ("efficient", "packed=0", 50_000),
    ("cudnn", "packed=0", 3000),
    ("flash", "packed=1", 300),
    ("efficient", "packed=1", 300),
    ("cudnn", "packed=1", 300),
    ("flex", "packed=0", 200),
]


@pytest.mark.parametrize(("back_end", "keys", "count"), COUNTS)
def test_nothing_is_left_but_the_known_findings(back_end, keys, count, tmp_path):
    options = ["-k", f"torch:{back_end}", keys, "grad=0", "--known", KNOWN, "--seed", 7]
    limits = ["--time", 3600, "--compile-timeout", 60 if back_end == "flex" else 10]
    assert len(search_for_passes(count, tmp_path, *options, *limits)) >= count
