"""attnfuzz compare, and the script for git bisect."""

import os
import re
import shutil
import subprocess

import pytest
from conftest import PROGRAM, ROOT, around_the_example
from made_runs import failure, jitter, trial, write_run

sanitize = pytest.mark.sanitize
FAMILIES = "normal|uniform|integers|outliers|flat|negative|sink|ramp|offset|silent"
CASES = ["nq=8", "nk=5|20|50|130|300", "d=16", "dtype=f16|bf16", f"values={FAMILIES}", "seed=1..5"]


def row(output, label):
    """The change, the ends of its interval, and the verdict; percentages as numbers."""
    number = r"x?([-+]?\d+(?:\.\d+)?(?:e\+\d+)?)%?"
    found = re.search(rf"^ +{label}\s+\d+ .* {number} +{number}\.\.{number} *(\w*)$", output, re.M)
    assert found, output
    return *map(float, found.groups()[:3]), found[4]


@pytest.fixture(scope="module")
def slight(cc, tmp_path_factory):
    """A folder with 500 cases of the plain variant, and the same of every variant."""
    folder = tmp_path_factory.mktemp("slight")
    cc(folder / "s.so", *around_the_example("slight"))
    for command in (
        ["check", "-k", "s.so:slight/plain", *CASES, "-o", "old"],
        ["check", "-k", "s.so:slight/*", "--cases-from", "old", "-o", "new"],
    ):
        subprocess.run([PROGRAM, *command], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def against(run, slight):
    def compare(variant, *options):
        pair = f"slight/plain=slight/{variant}"
        return run("compare", slight / "old", slight / "new", "--pair", pair, *options)

    return compare


@pytest.fixture
def compare(run, tmp_path):
    def compare_made(old, new, *options, **new_run):
        for name in "old", "new":
            shutil.rmtree(tmp_path / name, ignore_errors=True)
        write_run(tmp_path / "old", old)
        write_run(tmp_path / "new", new, **new_run)
        return run("compare", "old", "new", *options)

    return compare_made


def test_a_tenth_more_error_is_a_regression_though_every_case_passes(against):
    done = against("noisy")
    change, low, high, verdict = row(done.stdout, "RMS error")
    assert (done.returncode, verdict) == (1, "WORSE") and 8 < low < change < high < 12
    assert done.stdout.endswith("REGRESSION: RMS error\n")
    assert against("noisy", "--margin", "error=15%").returncode == 0


def test_a_bias_of_a_tenth_of_an_ulp_is_a_regression(against):
    done = against("biased")
    _, low, high, verdict = row(done.stdout, "bias")
    assert (done.returncode, verdict) == (1, "WORSE") and -0.12 < low < -0.1 < high < -0.08
    assert max(len(line) for line in done.stdout.splitlines()[4:]) <= 80


def test_a_regression_in_a_few_cases_is_found_and_placed(against):
    done = against("noisy_if_long")
    assert done.returncode == 1 and row(done.stdout, r"nk=257\.\.4096")[3] == "WORSE"
    assert int(re.search(r"most of all.*\n.* nk=(\d+)", done.stdout)[1]) > 256


def test_the_same_kernel_or_a_better_one_is_no_regression(run, slight):
    same = run("compare", slight / "old", slight / "new")
    assert same.returncode == 0 and row(same.stdout, "RMS error") == (0, 0, 0, "same")
    assert "only in the new run: s.so:slight/noisy\n" in same.stdout
    for variant, measure in ("noisy", "RMS error"), ("biased", "bias"):
        done = run("compare", slight / "new", "--pair", f"slight/{variant}=slight/plain")
        assert (done.returncode, row(done.stdout, measure)[3]) == (0, "better")


def test_twins_of_another_tile_order_raise_no_alarm(run):
    twins = ["sound/forward/16", "sound/forward/128", "sound/split_cleared"]
    run("check", "-k", "sound/backward", *CASES, "layout=bshd", "-o", "old")
    run("check", *(f"--kernel={twin}" for twin in twins), "--cases-from", "old", "-o", "new")
    for twin in twins:
        for words in (
            f"old new --pair sound/backward={twin}",
            f"new old --pair {twin}=sound/backward",
        ):
            done = run("compare", *words.split())
            assert done.returncode == 0 and row(done.stdout, "bias")[3] == "same", done.stdout


@sanitize
def test_a_slower_kernel_is_a_regression_on_the_same_card_alone(compare):
    old = [trial(i, us=100) for i in range(4)]
    new = [trial(i, us=115) for i in range(4)]
    done = compare(old, new)
    assert done.returncode == 1 and row(done.stdout, "time")[::3] == (15, "WORSE")
    assert compare(old, new, "--only", "precision").returncode == 0
    assert compare(new, old).returncode == 0
    done = compare(old, new, gpu="Another card")
    assert done.returncode == 0 and row(done.stdout, "time")[::3] == (15, "slower")


@sanitize
def test_one_slow_case_counts_unless_its_times_are_noisy(compare):
    for noise, status in (0.005, 1), (0.3, 0):
        old = [trial(i, us=100, noise=noise) for i in range(30)]
        done = compare(old, [*old[:-1], trial(29, us=150, noise=noise)], "--only=time")
        assert done.returncode == status and ("seed=29" in done.stdout) == status
        assert "RMS" not in done.stdout


@sanitize
def test_one_format_counts_by_itself(compare):
    def made(seed, factor):
        noise = jitter(seed, 0.02)
        worse = [trial(i, error=factor * next(noise), DTYPE="bf16") for i in range(50)]
        return worse + [trial(i, error=next(noise)) for i in range(450)]

    done = compare(made(1, 1), made(2, 1.1))
    assert done.returncode == 1 and row(done.stdout, "dtype=bf16")[3] == "WORSE"
    assert row(done.stdout, "RMS error")[3] == "same"


@sanitize
def test_gradients_and_the_backward_pass_are_compared(compare):
    def made(factor):
        lines = [trial(i, us=100) for i in range(20)]
        more = trial(error=1e-3 * factor, us=300 * factor)
        gradients = {key: more[key] for key in ("ulps", "ratios", "sums")}
        return [x | {"gradients": gradients, "backward_timing": more["timing"]} for x in lines]

    done = compare(made(1), made(1.5))
    assert done.stdout.endswith("REGRESSION: gradient error, backward time\n")


@sanitize
def test_a_new_failure_is_a_regression_and_an_old_or_known_one_is_not(compare):
    old = [trial(0), trial(1), failure(2), failure(3)]
    done = compare(old, [trial(0), failure(1), failure(2), trial(3)])
    assert done.returncode == 1 and "FAILS 1 case " in done.stdout and "seed=1\n" in done.stdout
    assert "passes 1 case that failed before" in done.stdout
    assert compare(old, [trial(0), failure(1, known="why"), failure(2)]).returncode == 0


@sanitize
def test_a_few_cases_settle_only_a_large_change(compare):
    old = [trial(i) for i in range(3)]
    done = compare(old, [trial(i, error=error) for i, error in enumerate([1e-4, 1e-3, 1e-1])])
    assert done.returncode == 1 and row(done.stdout, "RMS error")[3] == "WORSE"
    assert compare([trial(error=0)], [trial(error=0.01, bias=-9)]).stdout.endswith(
        "REGRESSION: bias\n"
    )
    done = compare([trial()], [trial(error=1.15e-4)])
    assert done.returncode == 0 and "more cases would settle" in done.stdout


@sanitize
def test_a_torn_line_is_a_warning(compare):
    done = compare([trial()], [trial()], tail='{"kernel":"k","ca')
    assert done.returncode == 0 and re.fullmatch(
        "attnfuzz: warning: .*cut short.* new\n", done.stderr
    )


@sanitize
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a", "takes two runs"),
        ("a a a", "takes two runs"),
        ("a absent", "absent: No such file"),
        ("a later", "format 2 need a later attnfuzz"),
        ("a apart", "no case in common; make the second with `attnfuzz check --cases-from a`"),
        ("a declined", "no case in common"),
        ("a a --only time", "no timed case in common"),
        ("a a --only tim", "did you mean time?"),
        ("a others", "no kernel in common"),
        ("a others --pair k", "--pair takes OLD=NEW"),
        ("a others --pair k=z", "others has no one kernel called 'z'; it has x, y"),
        ("a a --margin eror=1", "did you mean error?"),
        ("a a --margin bias=5%", "a number of ulps"),
        ("a a --margin time=-1", "a number of per cent"),
    ],
)
def test_what_cannot_be_compared_is_refused(refused, tmp_path, words, message):
    write_run(tmp_path / "a", [trial(1)])
    write_run(tmp_path / "later", [trial(1)], format=2)
    write_run(tmp_path / "apart", [trial(2)])
    write_run(tmp_path / "declined", [trial(1, verdict="declined")])
    write_run(tmp_path / "others", [trial(1, "x"), trial(1, "y")])
    assert message in refused("compare", *words.split())


@pytest.mark.skipif(not shutil.which("git"), reason="there is no git")
def test_git_bisect_finds_the_commit_and_skips_those_that_do_not_build(slight, tmp_path):
    identity = {
        f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    environment = os.environ | identity | {"ATTNFUZZ": PROGRAM, "GIT_CONFIG_GLOBAL": os.devnull}

    def git(*args):
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        return subprocess.run(["git", *map(str, args)], **options)

    git("init")
    plain, noisy, broken = "#define CHOSEN 0", "#define CHOSEN 1", "#error"
    for number, text in enumerate(
        [plain, plain, noisy, noisy, broken, broken, noisy, noisy, noisy]
    ):
        (tmp_path / "chosen.h").write_text(f"{text} /* {number} */\n")
        git("add", "chosen.h")
        git("commit", "-m", f"change {number}")
    sources = " ".join(f"'{source}'" for source in around_the_example("slight"))
    build = f"cc -O1 -shared -fPIC -include chosen.h -I '{ROOT}/include' {sources} -o k.so -lm"
    step = ["bisect", "run", ROOT / "scripts/bisect.sh", "--only", "precision"]

    git("bisect", "start", "HEAD", "HEAD~8")
    assert git(*step, "absent", build, "-k", "k.so:slight").returncode != 0
    assert git(*step, slight / "old", build, "-k", "k.so:slight", "--contrakt").returncode != 0
    assert not re.search("git bisect (bad|skip)", git("bisect", "log").stdout)
    done = git(*step, slight / "old", build, "-k", "k.so:slight")
    assert done.returncode == 0 and "does not build" in done.stderr, done.stdout + done.stderr
    assert git("log", "-1", "--format=%s", "refs/bisect/bad").stdout == "change 2\n"
