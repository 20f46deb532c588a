"""Every planted CPU fault is found from an empty corpus, comes back small, and replays."""

import json
import re
import subprocess

import pytest
from conftest import PROGRAM, ROOT, findings, keys_of

LISTED = subprocess.run([PROGRAM, "list"], capture_output=True, text=True, check=True).stdout
ROWS = [line.split(maxsplit=2) for line in LISTED.splitlines() if line.startswith("planted/")]
FAULTS = {
    name.removeprefix("planted/"): summary for name, device, summary in ROWS if device == "cpu"
}

# The start of each fault's right explanation.
CAUSES = json.loads((ROOT / "tests" / "causes.json").read_text())

SIZES = ("b", "hq", "nq", "nk", "d")
PLAIN = {"format", *SIZES, "dtype", "values", "seed"}

# Faults that cannot show in a small case, and the least product of the sizes at which they do.
LARGE = {
    "heads_16": 65536,
    "length_16": 65536,
    "dropped_tile": 262144,
    "decode_first_max": 8 * 2048 * 128,
}

# The one simplest case of these faults, family and seed apart.
SIMPLEST = {
    "tail_unmasked": "b=1 hq=1 nq=1 nk=1 d=1 dtype=f16",
    "zero_output": "b=1 hq=1 nq=1 nk=1 d=1 dtype=f16",
    "diagonal_top_left": "b=1 hq=1 nq=1 nk=2 d=1 dtype=f16 causal=1",
    "head_modulo": "b=1 hq=4 hkv=2 nq=1 nk=1 d=1 dtype=f16",
    "merge_base2": "b=1 hq=1 nq=1 nk=65 d=1 dtype=f16",
    "sink_in_each_part": "b=1 hq=1 nq=1 nk=65 d=1 dtype=f16 sinks=1",
    "k_misaligned": "b=1 hq=1 nq=1 nk=1 d=1 dtype=f16 k_offset=1",
    "odd_head": "b=1 hq=1 nq=1 nk=1 d=9 dtype=f16",
}

KINDS = {
    "tail_unmasked": "limit",
    "empty_row_nan": "nonfinite",
    "row_unwritten": "unwritten",
    "q_overwritten": "overwrite",
    "cache_tail": "stale",
    "dirty_workspace": "stale",
    "splits_by_batch": "unstable",
    "merge_order": "unstable",
    "launch_error": "error",
    "null_slopes": "crash",
    "hang": "hang",
}


def volume(keys):
    product = 1
    for key in SIZES:
        product *= max(map(int, keys[key].split(",")))
    return product


def test_the_faults_cover_every_kind():
    assert len(FAULTS) >= 40
    assert {summary.split(":")[0] for summary in FAULTS.values()} == {
        *("index width", "mask geometry", "emptiness", "layout", "low precision"),
        *("merging splits", "stale memory", "last tile", "large scores", "state", "races", "other"),
    }
    assert {*LARGE, *SIMPLEST, *KINDS} <= set(FAULTS)


@pytest.mark.parametrize(
    "fault",
    [pytest.param(f, marks=[pytest.mark.sanitize] * (f in SIMPLEST)) for f in FAULTS],
)
def test_a_fault_is_found_shrunk_and_replayed(run, trials, fault):
    kernel = ["-k", f"planted/{fault}", *["--timeout", 2] * (fault == "hang")]
    done = run("fuzz", *kernel, "--seed", 1, "--runs", 30000, "--stop-at-first", "-o", "run")
    assert done.returncode == 1, done.stdout + done.stderr
    (finding,) = findings(trials("run"))
    keys = keys_of(finding)
    assert volume(keys) <= (LARGE[fault] * 256 if fault in LARGE else 8192), finding["case"]
    assert len(set(keys) - PLAIN) <= 5, finding["case"]
    if fault in SIMPLEST:
        assert finding["case"].startswith(f"format=1 {SIMPLEST[fault]} values=")
    assert finding["kind"] == KINDS.get(fault, finding["kind"])
    if "explanation" in finding:
        assert re.match(f"no explanation fits|{CAUSES[fault]}", finding["explanation"])

    assert run("check", *kernel, f"run/{finding['finding']}", "-o", "again").returncode == 1
    replayed = trials("again")[-1]
    assert (replayed["case"], replayed["kind"]) == (finding["case"], finding["kind"])


@pytest.mark.sanitize
def test_a_finding_that_needs_earlier_calls_stores_them(run, trials, tmp_path):
    kernel = ["-k", "planted/scale_cached"]
    assert run("fuzz", *kernel, "--seed", 1, "--runs", 600, "-o", "run").returncode == 1
    (finding,) = findings(trials("run"))
    assert finding["earlier_calls"] == 1
    assert (tmp_path / "run" / finding["finding"]).read_text().count("\nthen\n") == 1
    assert run("check", *kernel, finding["case"], "-o", "alone").returncode == 0


@pytest.mark.parametrize("seed", range(1, 6))
def test_three_faults_give_three_findings(run, trials, seed):
    done = run("fuzz", "-k", "planted/three_faults", "--seed", seed, "--runs", 2000, "-o", "run")
    assert done.returncode == 1
    features = [set(keys_of(finding)) - PLAIN for finding in findings(trials("run"))]
    assert sorted(map(sorted, features)) == [["hkv"], ["sinks"], ["window"]]
    assert len({trial["signature"] for trial in trials("run") if trial["verdict"] == "fail"}) == 3


@pytest.mark.parametrize("fault", ["tail_unmasked", "null_slopes"])
def test_the_search_steers_away_from_a_cause_and_goes_on(run, trials, fault):
    run("fuzz", "-k", f"planted/{fault}", "--seed", 1, "--runs", 1000, "-o", "run")
    verdicts = [trial["verdict"] for trial in trials("run")]
    assert len(findings(trials("run"))) == 1
    assert verdicts.count("fail") < 60
    assert verdicts.count("pass") > 850


@pytest.mark.sanitize
def test_zeros_fail_on_a_long_row(run, trials):
    done = run("check", "-k", "planted/zero_output", "hq=1 nq=16 nk=524288 d=64", "-o", "run")
    assert done.returncode == 1
    (trial,) = trials("run")
    assert trial["kind"] == "limit"
    largest_error = float(trial["sums"].split()[0])
    assert largest_error < 1e-2  # so allclose at 1e-2 passes it


def test_a_resumed_run_keeps_its_earlier_finding_and_does_not_repeat_it(run, trials, tmp_path):
    fuzz = ["fuzz", "-k", "planted/tail_unmasked", "--seed", 1, "-o", "run"]
    run(*fuzz, "--runs", 20)
    (first,) = findings(trials("run"))
    failures = sum(trial["verdict"] == "fail" for trial in trials("run"))
    assert run(*fuzz, "--runs", 200, "--resume").returncode == 1
    assert sum(trial["verdict"] == "fail" for trial in trials("run")) > failures
    assert findings(trials("run")) == [first]
    assert first["case"] in (tmp_path / "run" / first["finding"]).read_text()
