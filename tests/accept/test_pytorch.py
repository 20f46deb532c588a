"""The hunt in PyTorch's back ends on a GPU, and the runs that show that it has ended."""

import json
import re
import subprocess
import sys

import pytest
import torch
from program import ROOT, run, search_for_passes, search_until

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.__version__.startswith("2.11.0"), reason="it is not 2.11.0"),
]
KNOWN = ROOT / "known/pytorch-2.11-cuda.txt"
ROW = re.compile(r"^\| ([FEN]\d+) \| (\w+) \|.*\| `(.+)` \|$", re.MULTILINE)
LISTED = {
    name: ["-k", f"torch:{back_end.lower()}", re.sub(r"[\\']", "", case), "--compile-timeout", 20]
    for name, back_end, case in ROW.findall((ROOT / "docs/pytorch.md").read_text())
}
SCRIPT_SECONDS = 30


def assert_scripts_show_the_findings(folder):
    trials = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    scripted = [trial for trial in trials if "script" in trial]
    assert scripted
    for trial in scripted:
        script = [sys.executable, trial["script"]]
        try:
            done = subprocess.run(script, capture_output=True, text=True, timeout=SCRIPT_SECONDS)
        except subprocess.TimeoutExpired:
            assert trial["kind"] == "hang", trial
            continue
        raised = re.escape(trial["detail"].removeprefix("it raised ")[:30])
        shown = re.search(f"(AssertionError|CUDA error|mha_graph.execute|{raised}).*", done.stderr)
        assert shown, (trial, done.stdout, done.stderr)
        print(f"\n{trial['case']}\n{done.stdout}{shown[0]}")


@pytest.mark.parametrize("name", LISTED)
def test_a_listed_fault_has_a_script_that_shows_it_and_is_known(name, tmp_path):
    assert run("check", *LISTED[name], "-o", tmp_path / "new").returncode == 1
    assert_scripts_show_the_findings(tmp_path / "new")
    known = run("check", *LISTED[name], "--known", KNOWN, "-o", tmp_path / "known")
    assert known.returncode == 0 and f"{name}: " in known.stdout, known.stdout


def expanded_heads(keys, kind):
    expanded = all("h" in keys.get(f"{name}_broadcast", "") for name in "kv")
    return kind == "limit" and expanded and bool({"mask", "bias", "causal"} & set(keys))


def wide_bias(keys, kind):
    return kind == "nonfinite" and (keys["dtype"], keys.get("bias_dtype")) == ("f16", "f32")


def scale_of_hidden_keys(keys, kind):
    """The causal mask hides them, or the end of the last tile; a search avoids it once found."""
    return kind == "nonfinite" and float(keys.get("scale", 1)) <= 0


def unwritten_bias_gradient(keys, kind):
    return kind in ("unwritten", "limit") and {"causal", "bias", "grad"} <= set(keys)


def half_a_tile_of_keys(keys, kind):
    return (
        kind == "nonfinite"
        and "grad" in keys
        and keys["nk"].isdigit()
        and int(keys["nk"]) % 128 == 64
    )


def shows(fault, trial):
    """Only a finding's own case counts: one that is grouped with it may have any other feature."""
    if "finding" not in trial or "known" in trial:
        return False
    return fault(dict(word.split("=") for word in trial["case"].split()), trial["kind"])


@pytest.mark.parametrize(
    ("back_end", "keys", "faults"),
    [
        ("flash", "grad=0", [scale_of_hidden_keys]),
        ("efficient", "grad=0", [expanded_heads]),
        ("cudnn", "grad=0", [wide_bias, scale_of_hidden_keys]),
        ("efficient", "grad=1", [unwritten_bias_gradient]),
        ("cudnn", "grad=1 packed=0", [half_a_tile_of_keys]),
    ],
)
def test_a_hunt_finds_the_live_faults_and_its_scripts_show_them(back_end, keys, faults, tmp_path):
    def is_enough(trials):
        faults[:] = [fault for fault in faults if not any(shows(fault, t) for t in trials)]
        return not faults

    options = ["-k", f"torch:{back_end}", *keys.split(), "--time", 180, "--seed", 1]
    if "grad=1" in keys:
        forward = [line for line in KNOWN.read_text().splitlines() if "grad" not in line]
        (tmp_path / "known.txt").write_text("\n".join(forward))
        options += ["--known", tmp_path / "known.txt"]
    print(search_until(is_enough, tmp_path, *options).stdout)
    assert not faults
    assert_scripts_show_the_findings(tmp_path)


# Nested tensors take ten times as long as dense ones, so they have counts of their own. On cuDNN
# they soon hang, and are then left out.
COUNTS = [
    ("flash", "packed=0", 50_000),
    ("efficient", "packed=0", 50_000),
    ("cudnn", "packed=0", 3000),
    ("flash", "packed=1", 300),
    ("efficient", "packed=1", 300),
    ("flex", "packed=0", 200),
]


@pytest.mark.parametrize(("back_end", "keys", "count"), COUNTS)
def test_nothing_is_left_but_the_known_findings(back_end, keys, count, tmp_path):
    options = ["-k", f"torch:{back_end}", keys, "grad=0", "--known", KNOWN, "--seed", 7]
    options += ["--time", 3600, "--jobs", 4 if back_end in ("cudnn", "flex") else 1]
    assert len(search_for_passes(count, tmp_path, *options)) >= count


@pytest.mark.parametrize("back_end", ["flash", "efficient", "cudnn"])
def test_three_minutes_on_gradients_show_only_the_known_findings(back_end, tmp_path):
    options = ["-k", f"torch:{back_end}", "grad=q..|k..|v..|bias..", "--known", KNOWN, "--seed", 2]
    done = run("fuzz", *options, "--time", 180, "-o", tmp_path)
    print("\n" + done.stdout)
    assert done.returncode == 0
