"""check, fuzz and bench as functions, and as the pytest plugin calls them."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import attnfuzz

SCRIPT = """
import attnfuzz
from beside import attend

@attnfuzz.kernel(device="cpu", dtypes=["f32"])
def mine(q, k, v, case):
    return attend(q, k, v)

"""
TESTS = """
def test_sound(attnfuzz_test):
    assert attnfuzz_test("cpu_flash", runs=20).ok

def test_faulty(attnfuzz_test):
    attnfuzz_test("planted/tail_unmasked", runs=20)

def test_absent(attnfuzz_test):
    attnfuzz_test("./absent.so")
"""


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(attnfuzz.__file__).parents[1]), prepend=os.pathsep)


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_importing_the_package_leaves_pytorch_alone():
    code = "import sys, attnfuzz._pytest_plugin; print('torch' in sys.modules)"
    assert python("-c", code).stdout == "False\n"


def test_check_gives_each_trial():
    run = attnfuzz.check("cpu_flash", "nq=3 nk=5..7", output="-a run", oracle=None, shrink=False)
    assert run and run.folder == Path("-a run").absolute() and "no fault found" in run.report
    assert [(t.kernel, t.verdict, t.kind) for t in run.trials()] == [
        ("cpu_flash", "pass", None)
    ] * 3
    assert not run.findings()


def test_a_run_with_a_finding_is_false_and_replays_through_the_module():
    run = attnfuzz.fuzz("planted/tail_unmasked", "d=16", seed=1, stop_at_first=True)
    (finding,) = run.findings()
    assert not run and finding.verdict == "fail" and finding.worst > 1 and " d=16 " in finding.case
    assert python("-m", *shlex.split(finding.replay)).returncode == 1


def test_a_line_that_describes_the_run_is_no_trial():
    attnfuzz.fuzz("cpu_flash", runs=3, seed=1, output="run")
    run = attnfuzz.fuzz("cpu_flash", runs=6, seed=2, output="run", resume=True)
    assert [trial.kernel for trial in run.trials()] == ["cpu_flash"] * 6


def test_bench_gives_times():
    (trial,) = attnfuzz.bench("cpu_flash", "nq=64 nk=64 d=64").trials()
    flops = trial.timing.tflops * trial.timing.median_us * 1e6
    assert flops == pytest.approx(4 * 64**3, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (["cpu_flash", "nq=1"], {"shrnk": True}, "did you mean shrink"),
        (["cpu_flash", "nq=1"], {"min_judged": 2}, "only 1 got a pass or a fail"),
        (["cpu_flash", "nq=1 nk=0"], {"contract": "flash", "time": 1}, "check takes no --time"),
        ([python], {}, "python is not marked @attnfuzz.kernel"),
        (
            [attnfuzz.kernel()(lambda q, k, v, case: v)],
            {},
            "cannot import it: it is not at the top",
        ),
        ([attnfuzz.kernel()(eval("lambda: 0", {}))], {}, "it was not defined in a file"),
    ],
)
def test_what_the_program_would_refuse_raises(arguments, options, cause):
    with pytest.raises(attnfuzz.Error, match=cause):
        attnfuzz.check(*arguments, **options)


def test_a_script_checks_its_own_kernel_and_is_told_if_it_would_start_itself():
    Path("elsewhere").mkdir()
    Path("elsewhere/beside.py").write_text(
        "from torch.nn.functional import scaled_dot_product_attention as attend"
    )
    start = "import sys\nif __name__ == '__main__': sys.path.append('elsewhere')\n" + SCRIPT
    call = "print(attnfuzz.check(mine, 'nq=3 nk=9').ok)"
    Path("guarded.py").write_text(f"{start}if __name__ == '__main__': {call}")
    assert python("guarded.py").stdout == "True\n"
    Path("bare.py").write_text(start + call)
    assert "put that call under `if __name__" in python("bare.py").stderr


def test_the_fixture_makes_two_tests_that_show_a_finding():
    Path("test_kernels.py").write_text(TESTS)
    plugin = ["--disable-plugin-autoload", "-p", "attnfuzz._pytest_plugin"]
    said = python("-m", "pytest", *plugin, "-rA", "--attnfuzz-output=kept").stdout
    for stage in ("corpus", "fuzz"):
        assert f"PASSED test_kernels.py::test_sound[{stage}]" in said
        assert f"FAILED test_kernels.py::test_absent[{stage}]" in said
        failure = said.partition(f"test_faulty[{stage}] _")[2].partition("\n___")[0]
        assert " nq=1 nk=1 d=1 " in failure
        replay = next(line for line in failure.splitlines() if "attnfuzz check" in line)
        assert "/kept/" in replay and python("-m", *shlex.split(replay)[1:]).returncode == 1


@pytest.mark.parametrize("variants", [{"small": 16}, ["small"]])
def test_variants_without_dictionaries_are_refused(variants):
    with pytest.raises(ValueError, match="variants gives each name a dictionary"):
        attnfuzz.kernel(variants=variants)
