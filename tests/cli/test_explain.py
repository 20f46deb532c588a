"""explain, and the explanations that findings carry. tests/accept has every planted fault."""

import re

import pytest
from conftest import ROOT, findings, rows_of

NOTHING = "no explanation fits"

# For each kernel of plugins/mistakes.c: what a case needs, and how its explanation starts.
MISTAKES = {
    "scale_high": ("", "the scale is multiplied by 1.03"),
    "scale_of_d": ("", "the scale is multiplied by 0.7071 here, and by other factors"),
    "exp2": ("", "the scale is multiplied by ln(2)"),
    "window_long": ("window=3,1", "the window is 5 keys too long on the right"),
    "strict": ("causal=1", "the diagonal lies 1 key too far to the left"),
    "next_head": ("hq=4 hkv=2", "K and V are read from another head"),
    "doubled": ("", "keys 32 to 47 count twice"),
    "gap": ("", "keys 5 to 9 are missing"),
    "padding_48": ("", "the padding that fills the last tile of 48 keys takes part"),
    "no_cap": ("softcap=2", "the soft cap is ignored"),
    "no_bias": ("bias=normal", "the bias is ignored"),
    "no_sink": ("sinks=1", "the sink is ignored"),
    "lse_base2": ("", "the LSE is in base 2"),
    "mask_value": ("mask=random mask_empty=rows", "a finite mask value, -50000, replaces"),
    "odd_mask_value": ("mask=random mask_empty=rows", "a finite mask value replaces"),
    "stale_page": ("page=16", "one of a row's pages is stale"),
    "table_ignored": ("page=16", "the page table is ignored"),
    "epsilon": ("", "the denominator is wrong"),
    "values_shifted": ("", NOTHING),
    "clipped": ("softcap=2", NOTHING),
    "reversed": ("", NOTHING),
    "rectified": ("", NOTHING),
    "output_offset": ("", NOTHING),
    "every_16th": ("", f"{NOTHING}; by a probe with nq=6 nk=39, query 0 lacks key 15, and lacks"),
    "bias_of_next_row": ("bias=normal", NOTHING),
    "cap_unscaled": ("softcap=2", NOTHING),
    "rotated": ("", NOTHING),
    "lse_offset": ("", NOTHING),
}


@pytest.fixture(scope="module")
def mistakes(cc, tmp_path_factory):
    source = ROOT / "tests" / "cli" / "plugins" / "mistakes.c"
    return cc(tmp_path_factory.mktemp("mistakes") / "mistakes.so", source)


def test_without_a_mistake_it_passes(run, mistakes):
    assert run("fuzz", "-k", f"{mistakes}:none", "--seed", 1, "--runs", 200).returncode == 0


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_gets_its_cause_or_none(run, mistakes, mistake):
    words, cause = MISTAKES[mistake]
    done = run("explain", "-k", f"{mistakes}:{mistake}", f"nq=9 nk=60 d=16 {words}")
    assert done.returncode == 1, done.stdout + done.stderr
    assert rows_of(done.stdout)["cause"].startswith(cause)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("fault", "case", "conditions"),
    [
        ("tail_unmasked", "nq=77 nk=333", "only when nk % 64 != 0 and causal=0"),
        ("diagonal_top_left", "nq=7 nk=33 causal=1", "only when nq != nk and causal=1"),
        ("tail_dropped", "nq=7 nk=257", "only when nk > 1 and nk % 128 == 1"),
        ("page_straddled", "nq=4 nk=4 d=2 page=1 seed=2", "page % 16 != 0"),
        ("launch_error", "d=200 bias=normal", "only when d > 128 and the case has a bias"),
        ("bwd_cap_derivative", "nq=9 nk=9 softcap=2 grad=1", "softcap > 0 and gradients"),
    ],
)
def test_conditions_are_stated(run, fault, case, conditions):
    done = run("explain", "-k", f"planted/{fault}", case)
    assert done.returncode == 1, done.stderr
    assert conditions in rows_of(done.stdout)["when"]


@pytest.mark.parametrize("mistake", ["thirds", "two_roads"])
def test_no_remainder_is_stated_that_a_failing_case_lacks(run, mistakes, mistake):
    """One fails at every third length, and the other at every length if it is causal."""
    done = run("explain", "-k", f"{mistakes}:{mistake}", "nq=3 nk=30 d=16")
    assert not re.search(r"nk % \d+ != 0", rows_of(done.stdout).get("when", ""))
    assert rows_of(done.stdout)["cause"].startswith("the scale is multiplied by")


@pytest.mark.parametrize(
    ("fault", "case", "cause"),
    [
        ("empty_parts", "nq=66 nk=65 d=1 window=-1,0", "a row whose first 128 keys"),
        ("empty_parts", "nq=66 nk=65 d=1 causal=1", "a row whose first 128 keys"),
        ("empty_row_nan", "nq=66 nk=65 d=1 causal=1", "a row with no key gives NaN"),
        ("lengths_cached", "nq=1 nk=1 d=1\nthen\nnq=1 nk=0 d=1", "the key lengths are those of an"),
    ],
)
def test_causes_that_look_alike_in_the_smallest_case(run, tmp_path, fault, case, cause):
    (tmp_path / "given.case").write_text(case)
    done = run("explain", "-k", f"planted/{fault}", "given.case")
    assert rows_of(done.stdout)["cause"].startswith(cause)


def test_a_probe_shows_the_keys_that_a_row_attends_to(run):
    done = run("explain", "-k", "planted/right_window_lost", "nq=9 nk=9 window=-1,0 softcap=9")
    found = re.search(
        r"nq=(\d+) nk=(\d+), query 0 has keys (\d+)\.\.(\d+)",
        done.stdout.replace("\n" + " " * 12, " "),
    )
    nq, nk, first, last = map(int, found.groups())
    assert first > nk - nq and last == nk - 1


def test_a_case_with_a_second_fault_says_so(run):
    one = run("explain", "-k", "planted/three_faults", "nq=9 nk=40 sinks=1")
    two = run("explain", "-k", "planted/three_faults", "nq=9 nk=40 sinks=1 window=5,0")
    assert "also" not in rows_of(one.stdout)
    assert "not all that is wrong" in rows_of(two.stdout)["also"]


@pytest.mark.sanitize
def test_a_finding_carries_its_explanation_and_a_seed_repeats_it(run, trials):
    for folder in "one", "two":
        done = run("fuzz", "-k", "planted/window_short", "--seed", 1, "--runs", 100, "-o", folder)
    (finding,) = findings(trials("one"))
    assert finding["explanation"].startswith("the window is 1 key short on the left")
    assert finding["conditions"] == "only when nk > the left window"
    assert rows_of(done.stdout)["when"] == finding["conditions"]
    fields = [
        [(t["case"], t.get("explanation"), t.get("conditions")) for t in trials(folder)]
        for folder in ("one", "two")
    ]
    assert fields[0] == fields[1]


@pytest.mark.sanitize
@pytest.mark.parametrize("word", ["scaled_q", "p=bf16", "partials=bf16"])
def test_a_finding_that_one_allowance_would_clear_says_so(run, trials, word):
    check = ["check", "-k", f"allowance/{word.split('=')[0]}", "nq=16 nk=200 d=24"]
    assert run(*check, "--contract", "f32", "-o", "run").returncode == 1
    (finding,) = findings(trials("run"))
    assert finding["explanation"].endswith(f"{word} would clear it: --contract 'f32 {word}'")
    assert run(*check, "--contract", f"f32 {word}").returncode == 0


@pytest.mark.sanitize
def test_check_tells_faults_apart_by_their_explanations(run, trials):
    assert run("check", "-k", "planted/three_faults", "-o", "run").returncode == 1
    assert sorted(finding["signature"] for finding in findings(trials("run"))) == [
        "limit-factor",
        "limit-window_short",
        "limit-wrong_index",
    ]


@pytest.mark.parametrize(
    ("kernel", "conventions", "contract"),
    [
        ("allowance/v", "deterministic batch_invariant", "f32 v=bf16"),
        ("sound/backward", "empty_lse=+inf", "flash"),
        ("sound/whole_tiles", "tail=finite", "flash"),
        ("sound/split_lse", "lse=base2", "flash"),
    ],
)
def test_a_kernel_gets_its_declaration(run, kernel, conventions, contract):
    done = run("explain", "-k", kernel, "--contract", "flash8")
    assert done.returncode == 0, done.stdout + done.stderr
    assert conventions in re.search(r'\.conventions = "(.*)",', done.stdout)[1]
    assert f'.contract = "{contract}",' in done.stdout


@pytest.mark.sanitize
def test_conventions_that_were_not_declared_are_found(run, mistakes):
    done = run("explain", "-k", f"{mistakes}:top_left_exclusive")
    assert done.returncode == 0, done.stdout + done.stderr
    assert '"align=top-left window=exclusive deterministic batch_invariant",' in done.stdout
    assert '.contract = "f32",' in done.stdout


@pytest.mark.parametrize("fault", ["strides_cached", "q_rows_dense"])
def test_a_fault_that_only_the_confirmation_shows_is_not_fitted_away(run, fault):
    done = run("explain", "-k", f"planted/{fault}")
    assert done.returncode == 1 and "fails on" in done.stdout, done.stdout


def test_a_fault_that_needs_large_scores_is_fitted_by_a_bound_on_them(run):
    done = run("explain", "-k", "planted/finite_mask")
    assert done.returncode == 0 and '.contract = "flash max_score=1e' in done.stdout, done.stdout


def test_a_rounding_that_only_the_confirmation_shows_is_found(run):
    done = run("explain", "-k", ROOT / "tests/cli/plugins/python_eager.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert 'contract="flash normalised_p rounded_scores",' in done.stdout


def test_no_declaration_excuses_a_fault(run):
    done = run("explain", "-k", "planted/tail_unmasked")
    assert done.returncode == 1 and ".contract" not in done.stdout
    failing = rows_of(done.stdout)["fails on"]
    assert run("check", "-k", "planted/tail_unmasked", failing).returncode == 1


def test_a_case_that_passes_has_nothing_to_explain(run):
    done = run("explain", "-k", "planted/tail_unmasked", "nk=64")
    assert done.returncode == 0 and done.stdout.startswith("PASS")


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nk=3"], "explain needs a kernel"),
        (["-k", "cpu_flash", "nk=1..9"], "explain takes one case, not 9"),
        (["-k", "cpu_flash", "kn=3"], "unknown key"),
        (["-k", "planted/tail_unmasked", "sinks=1"], "does not declare the feature sinks"),
        (["-k", "cpu_flash", "b=1000 hq=1000 nq=1000 d=1000"], "overflow the limit"),
    ],
)
def test_bad_input_is_refused(refused, arguments, cause):
    assert cause in refused("explain", *arguments)
