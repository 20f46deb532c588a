"""Profiles, the model, the probe and sign-off, with a model in the GPU's place."""

import json
from xml.etree import ElementTree

import pytest
from conftest import ROOT, replay

HOPPER = (ROOT / "profiles" / "hopper.profile").read_text()
NARROW = HOPPER.replace(
    "f16   products=16 aligned=25 kept=23", "f16 products=16 aligned=14 kept=14"
)
TIMED = list((ROOT / "corpus" / "timing").glob("*.case"))
LONG_ROW = ["nq=2", "nk=4096", "d=16", "values=uniform", "out_dtype=f32"]


@pytest.fixture
def narrow(tmp_path):
    (tmp_path / "my design.profile").write_text(NARROW)
    return "my design.profile"


def bias(trial):
    *_, outward, ulps = map(float, trial["sums"].split())
    return outward / ulps


def test_a_file_gives_the_limits_of_the_name(run, trials):
    for folder, arch in enumerate(["ampere", ROOT / "profiles/ampere.profile", "hopper"]):
        run("check", "-k", "sound/forward", *LONG_ROW, "--arch", arch, "-o", folder)
    by_name, by_file, other = (trials(folder)[0]["worst"] for folder in "012")
    assert by_name == by_file < other


@pytest.mark.parametrize(
    "command",
    [
        "check nq=1 --arch bad",
        "verify x.safetensors --arch bad",
        "fuzz -k model/bad",
        "probe --model bad",
        "signoff --arch bad",
        "signoff --arch ada --model bad",
    ],
)
def test_a_bad_profile_is_refused_with_its_line(refused, tmp_path, command):
    (tmp_path / "bad").write_text("# mine\n\nf16 products=4 aligned=23 kept=23 guard=1\n")
    assert "bad, line 3: unknown key 'guard'" in refused(*command.split())


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("check -k model/hoper", "did you mean model/hopper?"),
        ("check -k model/gone.profile", "gone.profile: No such file"),
        ("probe --model /dev/null", "has no line for a format"),
        ("probe hopper", "takes no operands"),
        ("signoff --model hopper", "needs the expected profile"),
        ("signoff --arch hopper --model hopper --baseline gone", "gone"),
        ("signoff --arch hopper --model hopper --only time", "need --baseline"),
        ("signoff --arch hopper --model hopper --baseline gone --margin eror=1", "mean error?"),
        ("check --arch H100", "unknown architecture 'H100' (ada, ampere,"),
    ],
)
def test_bad_use_is_refused(refused, command, cause):
    assert cause in refused(*command.split())


def test_a_model_is_judged_by_its_own_profile_unless_told_otherwise(run, trials, narrow, tmp_path):
    assert run("check", "-k", f"model/{narrow}", *LONG_ROW, "-o", "own").returncode == 0
    done = run("check", "-k", f"model/{narrow}", *LONG_ROW, "--arch", "hopper", "-o", "other")
    assert done.returncode == 1
    assert replay(trials("other")[0]["replay"], tmp_path).returncode == 1


@pytest.mark.parametrize("word", ["tf32", "tf32x3"])
def test_a_word_for_float32_leaves_16_bit_products_their_own_adder(run, narrow, word):
    case = ["nq=2 nk=1024 d=16 values=uniform out_dtype=f32", "--contract", f"flash {word}"]
    done = run("check", "-k", f"model/{narrow}", *case)
    assert done.returncode == 0, done.stdout


def test_widened_8_bit_products_may_go_to_a_16_bit_adder_that_flushes(run, trials, tmp_path):
    (tmp_path / "flush.profile").write_text(HOPPER.replace("floor=-133", "subnormals=flushed", 1))
    case = ["check", "-k", "cpu_flash", "nq=4 nk=64 dtype=e4m3", "--contract", "flash"]
    for folder, arch in enumerate(["hopper", "flush.profile"]):
        run(*case, "--arch", arch, "-o", folder)
    assert trials("1")[0]["worst"] < trials("0")[0]["worst"]


def test_a_narrower_accumulator_is_a_regression(run, narrow):
    run(
        "check",
        "-k",
        "model/hopper",
        "-k",
        f"model/{narrow}",
        "nq=8",
        "nk=256..2048:128",
        "-o",
        "r",
    )
    done = run("compare", "r", "--pair", f"model/hopper=model/{narrow}")
    assert (done.returncode, "REGRESSION: RMS error" in done.stdout) == (1, True)


def test_a_model_declines_a_format_that_its_profile_lacks(run, trials):
    run("check", "-k", "model/volta", "nq=1", "dtype=f16|bf16", "-o", "run")
    assert [trial["verdict"] for trial in trials("run")] == ["pass", "declined"]


def test_hoppers_8_bit_sums_drift_and_blackwells_do_not(run, trials):
    case = ["nq=4", "nk=16384", "d=32", "dtype=e4m3", "values=constant"]
    run("check", "-k", "model/hopper", "-k", "model/blackwell", *case, "-o", "run")
    hopper, blackwell = map(bias, trials("run"))
    assert hopper < -1 and abs(blackwell) < 0.5


@pytest.mark.sanitize
def test_models_keep_within_the_limits_of_their_profiles(run, tmp_path):
    (tmp_path / "odd").write_text(
        "f16 products=2 aligned=12 kept=10 subnormals=flushed aligning=down\n"
        "bf16 products=64 aligned=18 kept=23 rounding=nearest aligning=nearest floor=-126\n"
        "tf32 products=1 aligned=14 kept=23\n"
        "e5m2/mma.sync products=4 aligned=15 kept=15 via=f16\n"
    )
    (tmp_path / "rough").write_text(
        "tf32 products=8 aligned=25 kept=23\n"
        + "".join(f"{function} error=2^-7\n" for function in ["ex2", "lg2", "rcp", "tanh"])
    )
    kernels = ["-k", "model/hopper", "-k", "model/odd", "-k", "model/rough"]
    done = run("fuzz", *kernels, "--runs", 150, "--seed", 1, "nk=0..600", "--min-judged", 200)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("function", ["ex2", "lg2", "rcp", "tanh"])
def test_each_functions_error_reaches_the_model_and_the_limit(run, tmp_path, function):
    (tmp_path / "p").write_text(f"f16 products=16 aligned=25 kept=23\n{function} error=2^-6\n")
    case = ["check", "-k", "model/p", "nq=16", "nk=9", "softcap=3", "values=needles"]
    assert run(*case).returncode == 0
    assert run(*case, "--arch", "hopper").returncode == 1


def test_the_probe_writes_a_profile_and_shows_how_it_differs(run, narrow, tmp_path):
    done = run("probe", "--model", narrow, "-o", "found.profile")
    assert done.returncode == 0
    assert done.stdout == (tmp_path / "found.profile").read_text()
    assert "DIFFERS from the nearest known profile, hopper" in done.stdout
    assert done.stdout.count("found    products=16 aligned=14 kept=14") == 2
    again = run("probe", "--model", narrow, "--arch", "found.profile")
    assert (again.returncode, "agrees with the expected profile" in again.stdout) == (0, True)


def test_settings_that_no_result_shows_are_no_difference(run, tmp_path):
    """f16 products never reach the floor, and a sum of 16 terms of 13 bits has under 20."""
    (tmp_path / "p").write_text(
        "f16/wgmma products=16 aligned=25 kept=23 floor=-133\n"
        "e4m3/wgmma products=16 aligned=13 kept=20 rounding=nearest\n"
    )
    done = run("probe", "--model", "p", "--arch", "p")
    assert (done.returncode, "agrees with the expected profile" in done.stdout) == (0, True)


def test_signoff_fails_if_only_the_probe_differs(run, trials, tmp_path):
    """Volta's adder with more bits keeps within every limit of Volta's."""
    (tmp_path / "wide").write_text("f16 products=4 aligned=30 kept=23\n")
    common = ["signoff", "--arch", "volta", "--runs", 20]
    before = run(*common, "--model", "Volta", "--seed", 5, "-o", "before")
    assert (before.returncode, before.stdout.splitlines()[-1]) == (0, "signed off as volta")
    assert sum("timing" in trial for trial in trials("before")) == len(TIMED)
    assert "1 of 1, model/Volta: corpus" in before.stderr

    pair = ["--baseline", "before", "--pair", "model/Volta=model/wide"]
    after = run(*common, "--model", "wide", *pair, "-o", "after")
    assert (after.returncode, after.stdout.splitlines()[-1]) == (1, "NOT SIGNED OFF as volta")
    assert [t["case"] for t in trials("after")] == [t["case"] for t in trials("before")]
    assert all(trial["verdict"] != "fail" for trial in trials("after"))

    measured = (tmp_path / "after/measured.profile").read_text()
    first_line = (tmp_path / "after/results.jsonl").read_text().splitlines()[0]
    assert json.loads(first_line)["probe"] == measured
    for kind in ["text", "md", "html"]:
        assert "DIFFERS from the expected" in run("report", "after", "--format", kind).stdout
    (failure,) = ElementTree.parse(tmp_path / "after/junit.xml").iter("failure")
    assert "aligned=30" in failure.text
