"""Failures of the backward pass shrink, are grouped once, and state their conditions."""

import pytest
from conftest import ROOT, findings, rows_of

SMALL = "nq=3 d=8 grad=q,k,v"
LOW_SCORES = f"{SMALL} nk=50 values=abyss"
HIGH_SCORES = f"{SMALL} nk=128 values=huge"


@pytest.fixture(scope="module")
def faulty(cc, tmp_path_factory):
    source = ROOT / "tests" / "cli" / "plugins" / "nan_gradients.c"
    return cc(tmp_path_factory.mktemp("nan_gradients") / "nan_gradients.so", source)


@pytest.fixture
def signatures(run, trials, tmp_path, faulty):
    """Of the findings that some cases give, in that order."""

    def check(fault, *cases):
        for number, case in enumerate(cases):
            (tmp_path / f"{number}.case").write_text(case)
        files = [f"{number}.case" for number in range(len(cases))]
        run("check", "-k", f"{faulty}:{fault}", *files, "--shrink", "-o", "run")
        return [finding["signature"] for finding in findings(trials("run"))]

    return check


def test_without_a_fault_it_passes(run, faulty):
    assert run("fuzz", "-k", f"{faulty}:none", "--seed", 1, "--runs", 100).returncode == 0


@pytest.mark.parametrize(
    ("fault", "case", "smallest", "conditions"),
    [
        (
            "half_tile",
            "nk=320 bias=least density=2 seed=3",
            "nq=1 nk=64 d=1 dtype=f16 grad=q values=abyss",
            "nk % 128 == 64, scores pass +-88",
        ),
        ("empty", "nk=9 bias=inf density=2", "nq=1 nk=1 d=1", "a row has no visible key"),
        (
            "queries",
            "nq=129 nk=9 mask=random",
            "nq=65 nk=1 d=1",
            "nq > 1, nq % 64 == 1, the case has a mask",
        ),
    ],
)
def test_nan_is_shrunk_and_its_conditions_are_stated(
    run, faulty, fault, case, smallest, conditions
):
    rows = rows_of(run("explain", "-k", f"{faulty}:{fault}", "d=8 grad=q,k,v", case).stdout)
    assert smallest in rows["smallest"]
    assert rows["when"] == f"only when {conditions} and gradients are asked for"
    assert "--contract" not in rows["cause"]


def test_conditions_name_the_tensor_whose_gradient_is_wrong(run):
    done = run("explain", "-k", "planted/bwd_sink_sign", "nq=1 sinks=1 grad=sinks")
    assert "sinks" in rows_of(done.stdout)["when"]


@pytest.mark.sanitize
@pytest.mark.parametrize("cases", [(LOW_SCORES, HIGH_SCORES), (HIGH_SCORES, LOW_SCORES)])
def test_a_fault_of_one_pass_does_not_hide_one_of_the_other(signatures, cases):
    found = signatures("both_passes", *cases, f"{LOW_SCORES} seed=1", f"{HIGH_SCORES} seed=1")
    assert sorted(found) == ["nonfinite-large_scores", "nonfinite-large_scores-grad"]


@pytest.mark.parametrize("first", ["nk=5", "nk=5 values=huge"])
def test_two_faults_that_need_no_feature_but_gradients_stay_two(signatures, first):
    found = signatures("several", f"nq=3 d=150 grad=q,k,v {first}", LOW_SCORES)
    assert found == ["nonfinite-d_over_128-grad", "nonfinite-large_scores-grad"]


def test_the_passes_stay_apart_where_every_case_has_gradients_and_in_merge(run, trials, faulty):
    search = ["fuzz", "-k", f"{faulty}:both_passes", "nq=1..4 nk=1..9 d=1..8 grad=q,k,v"]
    for shard in range(2):
        run(*search, "--seed", 1, "--runs", 200, "--shard", f"{shard}/2", "-o", shard)
    run("merge", 0, 1, "-o", "all")
    found = sorted(finding["signature"] for finding in findings(trials("all")))
    assert found == ["nonfinite-large_scores", "nonfinite-large_scores-grad"]
