"""Python kernels, and PyTorch's back ends on the CPU."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import pytest
from conftest import (
    ROOT,
    findings,
    keys_of,
    replay,
    run_script,
    survivors,
    wait_for_bytes,
    wait_until,
)

SMALL = ["b=1..3", "hq=1..4", "nq=0..70", "nk=0..70"]
WITHOUT_GPU = os.environ | {"CUDA_VISIBLE_DEVICES": "", "ATTNFUZZ_PYTHON": sys.executable}


@pytest.fixture(autouse=True)
def kernels(tmp_path):
    shutil.copy(ROOT / "tests/cli/plugins/python_kernels.py", tmp_path / "mine.py")


@pytest.fixture
def styles(tmp_path):
    """A module of a package, by a path that is not the shortest, and a folder of one case."""
    package = tmp_path / "Bob's kernels" / "package"
    (package / "cases").mkdir(parents=True)
    (package / "__init__.py").touch()
    shutil.copy(tmp_path / "mine.py", package)
    shutil.copy(ROOT / "tests/cli/plugins/python_styles.py", package / "styles.py")
    (package / "cases/one.case").write_text("hq=2 nq=5 nk=3 d=8")
    return package / "cases/../styles.py", package / "cases"


def findings_in(trials):
    return {t["kernel"].rpartition(":")[2]: t for t in findings(trials)}


def test_sound_kernels_pass_with_every_field_of_a_case(run, trials):
    done = run("fuzz", "-k", "mine.py:sound_*", *SMALL, "--runs", 400, "--seed", 1, "-o", "run")
    assert done.returncode == 0, done.stdout + done.stderr
    passed = Counter(t["kernel"] for t in trials("run") if t["verdict"] == "pass")
    assert len(passed) == 3
    assert min(passed.values()) > 300


def test_each_habit_gets_its_verdict(run, trials):
    assert run("check", "-k", "mine.py:habit_*", "nq=4 d=16", "-o", "run").returncode == 1
    got = {t["kernel"].removeprefix("mine.py:habit_"): t for t in trials("run")}
    expected = {
        "raises": ("error", "it raised KeyError: 'no such tile'"),
        "shape": ("error", "wrong shape: [1, 4, 16] float16 on cpu, not [1, 1, 4, 16]"),
        "format": ("error", "wrong format: [1, 1, 4, 16] float32"),
        "device": ("error", "wrong device"),
        "no_lse": ("error", "did not return (out, lse)"),
        "nothing": ("unwritten", "was never written"),
        "scales_q": ("overwrite", "the input q"),
        "dirty_workspace": ("nonfinite", ""),
        "before_workspace": ("overwrite", "outside a workspace"),
        "overread": ("crash", "signal 11"),
        "exits": ("crash", "exit(0)"),
        "declines": (None, "not on a Tuesday"),
    }
    assert got.keys() == expected.keys()
    for name, (kind, words) in expected.items():
        assert got[name].get("kind") in (kind, "stale" if name == "dirty_workspace" else kind), name
        assert words in got[name]["detail"]
    assert 'in habit_raises\n    raise KeyError("no such tile")' in got["raises"]["traceback"]
    assert "in habit_shape" in got["shape"]["traceback"]
    assert "_host.py" not in got["raises"]["traceback"]


@pytest.mark.parametrize(
    ("device", "name"),
    [
        ("cpu", "output_first"),
        pytest.param("cuda", "output_first", marks=pytest.mark.gpu),
        pytest.param("cuda", "scratch_first", marks=pytest.mark.gpu),
        pytest.param("cuda", "between_holes", marks=pytest.mark.gpu),
    ],
)
def test_an_earlier_answer_in_free_memory_does_not_pass(run, trials, monkeypatch, device, name):
    monkeypatch.setenv("DEVICE", device)
    kernel = f"{ROOT}/tests/cli/plugins/python_forgetful.py:{name}"
    assert run("check", "-k", kernel, "nq=64 d=16", "-o", "run").returncode == 1
    (trial,) = trials("run")
    assert trial["kind"] == "unwritten", trial


def test_findings_shrink_replay_and_have_scripts(run, trials, tmp_path):
    selectors = ["-k", "mine.py:first_tile_only", "-k", "mine.py:ignores_strides"]
    done = run("fuzz", *selectors, *SMALL, "--runs", 300, "--seed", 1, "--stop-at-first", "-o", "r")
    assert done.returncode == 1
    found = findings_in(trials("r"))
    assert [keys_of(found[f"first_tile_only/{tile}"])["nk"] for tile in (16, 32)] == ["17", "33"]
    assert replay(found["first_tile_only/32"]["replay"], tmp_path).returncode == 1
    scripts = [
        tmp_path / found[name]["script"] for name in ("first_tile_only/32", "ignores_strides")
    ]
    for script in scripts:
        failed = run_script(script)
        assert "and should be" in failed.stdout
        assert "AssertionError" in failed.stderr
    source = (tmp_path / "mine.py").read_text()
    (tmp_path / "mine.py").write_text(source.replace("if k.shape[0] == 1", "if False"))
    mended = run_script(scripts[1])
    assert mended.returncode == 0, mended.stderr


def test_a_kernel_is_tested_as_its_name_would_be_called(run, trials, styles):
    module, cases = styles
    done = run("bench", "-k", "torch:math", "-k", f"{module}:style_*", cases, "-o", "run")
    assert done.returncode == 1, done.stderr
    got = {
        t["kernel"].rpartition("_")[2]: (t["verdict"], keys_of(t)["dtype"]) for t in trials("run")
    }
    assert got == {
        "torch:math": ("pass", "f16"),
        "wrapped": ("fail", "f16"),
        "f16": ("pass", "f16"),
        "bf16": ("pass", "bf16"),
        "reordered": ("pass", "f16"),
        "consuming/only": ("pass", "f16"),
    }


def test_torch_compile_does_not_give_up_after_some_shapes(run, trials, styles):
    done = run("check", "-k", f"{styles[0]}:compiled", "nq=2..11 nk=3 d=8", "-o", "run")
    assert [t["verdict"] for t in trials("run")] == ["pass"] * 10, done.stdout


def test_scripts_show_faults_of_layout_and_stray_writes(run, trials, styles, tmp_path):
    module, cases = styles
    assert run("check", "-k", f"{module}:fault_*", cases, "-o", "run").returncode == 1
    scripts = [str(tmp_path / t["script"]) for t in trials("run")]
    (tmp_path / "all.py").write_text(
        f"import runpy, traceback\nfor script in {scripts}:\n"
        "    try: runpy.run_path(script)\n"
        "    except AssertionError: traceback.print_exc()"
    )
    said = run_script(tmp_path / "all.py").stderr
    failures = said.split("Traceback")[1:]
    expected = ["abs(got", "lse.dtype", "its results", "its results", "beside a workspace"]
    assert all(words in it for words, it in zip(expected, failures, strict=True)), said


def test_a_merged_script_keeps_its_tensors(run, trials, styles, tmp_path):
    kernel = f"{styles[0]}:style_wrapped"
    assert run("check", "-k", kernel, "nq=40 nk=40 values=peaked", "-o", "run").returncode == 1
    assert list(tmp_path.glob("run/findings/*.pt"))
    assert run("merge", "run", "-o", "all").returncode == 1
    shutil.rmtree(tmp_path / "run")
    assert "AssertionError" in run_script(tmp_path / trials("all")[0]["script"]).stderr


def test_what_a_kernel_started_ends_with_a_killed_run(start, styles, tmp_path):
    process = start("check", "-k", f"{styles[0]}:waits_for_a_compiler", styles[1])
    wait_for_bytes(tmp_path / "started", 1, process)
    assert process.poll() is None
    process.kill()
    wait_until(lambda: not survivors(process))


def test_compiling_is_no_hang_and_is_not_timed(run, trials):
    slow = os.environ | {"COMPILE_SECONDS": "3"}
    options = ["-k", "mine.py:compiles", "nq=4 d=16", "--timeout", 1.5]
    assert run("bench", *options, "-o", "timed", env=slow).returncode == 0
    assert trials("timed")[0]["timing"]["median_us"] < 1.5e6
    stuck = os.environ | {"COMPILE_SECONDS": "1000"}
    assert run("check", *options, "--compile-timeout", 4, "-o", "hung", env=stuck).returncode == 1
    assert trials("hung")[0]["kind"] == "hang"


def test_a_shape_that_was_slow_to_compile_gets_more_values(start, trials, tmp_path):
    slow = os.environ | {"COMPILE_SECONDS": "0.5"}
    search = ["fuzz", "-k", "mine.py:compiles", *SMALL, "values=normal|count", "--time", 600]
    process = start(*search, "-o", "r", env=slow)
    wait_for_bytes(tmp_path / "r/results.jsonl", 30_000, process)
    process.terminate()
    assert process.wait() == 0
    keys = [keys_of(trial) for trial in trials("r")]
    shapes = {(k["b"], k["hq"], k["nq"], k["nk"]) for k in keys}
    assert len({t["case"] for t in trials("r")}) >= 2 * len(shapes)
    assert sum(a["values"] != b["values"] for a, b in pairwise(keys)) > len(keys) / 2
    wait_until(lambda: not survivors(process))


def test_a_compiling_kernel_often_gets_whole_tiles_of_keys(start, trials, tmp_path):
    """By chance, an eighth of the shapes would have them."""
    results, sample = tmp_path / "r/results.jsonl", 60

    def shapes_of(finished):
        return {(k["nq"], int(k["nk"]), k["dtype"]) for k in map(keys_of, finished)}

    def has_enough():
        """Shapes are counted, not trials: a faster host gives each shape more of those."""
        whole_lines = results.read_text().split("\n")[1:-1]
        return len(shapes_of(map(json.loads, whole_lines))) >= sample

    slow = os.environ | {"COMPILE_SECONDS": "0.03"}
    search = ["fuzz", "-k", "mine.py:compiles", "b=1 hq=1 nq=1..16 nk=1..640 d=8", "--time", 600]
    process = start(*search, "--seed", 1, "-o", "r", env=slow)
    wait_for_bytes(results, 1, process)
    wait_until(lambda: process.poll() is not None or has_enough())
    process.terminate()
    assert process.wait() == 0
    shapes = shapes_of(trials("r"))
    assert len(shapes) >= sample
    assert sum(keys % 16 == 0 for _, keys, _ in shapes) > 0.3 * len(shapes)


@pytest.mark.parametrize(
    ("selector", "source", "cause"),
    [
        ("absent.py", None, "absent.py: there is no such file"),
        ("mine.py:sound_dens", None, "did you mean sound_dense?"),
        ("a.py", "x = 1\nimport not_there", "ModuleNotFoundError at line 2: No module named"),
        ("a.py", "def f(:", "SyntaxError"),
        ("a.py", "def f(q, k, v, case): pass", "marked @attnfuzz.kernel"),
        (
            "a.py",
            "import attnfuzz\n@attnfuzz.kernel(device='cpu', features=['casual'])\ndef f(): pass",
            "did you mean causal?",
        ),
    ],
)
def test_a_kernel_that_cannot_be_loaded(run, tmp_path, selector, source, cause):
    if source:
        (tmp_path / "a.py").write_text(source)
    done = run("check", "-k", selector)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_missing_python_or_pytorch(refused, tmp_path):
    absent = os.environ | {"ATTNFUZZ_PYTHON": "/absent/python"}
    assert "cannot run the Python '/absent/python'" in refused("list", "-k", "torch:*", env=absent)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    bare = os.environ | {"ATTNFUZZ_PYTHON": str(tmp_path / "bare/bin/python")}
    assert "it needs PyTorch" in refused("check", "-k", "torch:math", env=bare)


def test_pytorch_on_the_cpu_has_only_its_known_findings(run, trials, tmp_path):
    known = ["--known", ROOT / "known/pytorch-2.11-cpu.txt", "--runs", 2500, "--seed", 1]
    back_ends = ["-k", "torch:flash", "-k", "torch:math", *SMALL]
    done = run("fuzz", *back_ends, *known, "-o", "run", env=WITHOUT_GPU)
    assert done.returncode == 0, done.stdout + done.stderr
    assert Counter(t["verdict"] for t in trials("run"))["pass"] > 2500
    assert any(t.get("detail", "").startswith("PyTorch: ") for t in trials("run"))


def test_the_known_fault_covers_only_is_causal(run):
    known = ["--known", ROOT / "known/pytorch-2.11-cpu.txt"]
    check = ["check", "-k", "torch:flash", "nk=16 d=8 scale=-1 causal=1", *known]
    other = run(*check, "nq=10", env=WITHOUT_GPU)
    assert other.returncode == 0 and "FIXED" not in other.stdout
    for words in "nq=16", "nq=10 align=top-left":
        done = run(*check, words, env=WITHOUT_GPU)
        assert done.returncode == 0 and "KNOWN" in done.stdout, done.stdout


def test_math_is_judged_on_nested_tensors_in_float32(run, trials):
    case = "b=2 nq=3,4 nk=5,3 d=8 packed=1 dtype=f32|f16"
    assert run("check", "-k", "torch:math", case, "-o", "run", env=WITHOUT_GPU).returncode == 0
    wide, narrow = trials("run")
    assert wide["verdict"] == "pass" and "no contract allows" in narrow["detail"]


def test_a_fault_of_pytorch_has_a_script_that_shows_it(run, trials, tmp_path):
    case = "nq=1 nk=16 d=1 scale=-1 causal=1 align=top-left"
    assert run("check", "-k", "torch:flash", case, "-o", "run", env=WITHOUT_GPU).returncode == 1
    script = tmp_path / trials("run")[0]["script"]
    assert "attnfuzz" not in script.read_text()
    assert "AssertionError" in run_script(script).stderr


DOUBLED_DBIAS = """
import torch.nn.functional as F
def doubled(q, k, v, bias, right=F.scaled_dot_product_attention, **options):
    return right(q, k, v, 2 * bias - bias.detach(), **options)
F.scaled_dot_product_attention = doubled
"""


def test_a_back_end_s_script_works_out_dbias_beside_spare_keys(run, trials, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(DOUBLED_DBIAS)
    case = "nq=2 nk=5 d=4 dtype=f32 spare=3 bias=normal grad=bias"
    run("check", "-k", "torch:math", case, "-o", "r", env=WITHOUT_GPU | {"PYTHONPATH": tmp_path})
    mended = run_script(tmp_path / trials("r")[0]["script"])
    assert mended.returncode == 0 and mended.stdout.startswith("dbias["), mended.stderr


def test_a_back_end_that_the_cpu_lacks(refused):
    assert "torch:cudnn needs a GPU" in refused("check", "-k", "torch:cudnn", env=WITHOUT_GPU)


def test_the_script_of_a_crash_shows_a_gradient_that_is_not_finite(run, trials, tmp_path):
    kernel = ROOT / "tests/cli/plugins/python_gradients.py"
    assert run("check", "-k", kernel, "nq=2,3 nk=4,1 packed=1 grad=q", "-o", "r").returncode == 1
    (crash,) = trials("r")
    assert crash["kind"] == "crash"
    assert "assert dq.isfinite().all()" in run_script(tmp_path / crash["script"]).stderr


@pytest.mark.parametrize(
    ("kernel", "key"), [("in_8_bits", "out_dtype=e4m3"), ("with_nan_rows", "causal=1")]
)
def test_the_script_of_a_crash_passes_a_right_output(run, trials, tmp_path, kernel, key):
    run("check", "-k", f"mine.py:harmless_{kernel}", "nq=5 nk=3 d=16", key, "-o", "r")
    (crash,) = trials("r")
    assert crash["kind"] == "crash"
    done = run_script(tmp_path / crash["script"])
    assert done.returncode == 0 and "the largest error is" in done.stdout, done.stderr


def test_the_script_of_a_crash_shows_a_write_past_a_workspace(run, trials, tmp_path):
    run("check", "-k", "mine.py:writes_past_workspace", "nq=4 d=8", "-o", "r")
    (crash,) = trials("r")
    assert crash["kind"] == "crash"
    assert "AssertionError: it wrote beside" in run_script(tmp_path / crash["script"]).stderr


def test_the_script_of_a_crash_also_checks_the_values(run, trials, tmp_path, monkeypatch):
    assert (
        run("check", "-k", "mine.py:wraps_past_v", "nq=4 d=16 causal=1", "-o", "r").returncode == 1
    )
    (crash,) = trials("r")
    assert crash["kind"] == "crash"
    assert "AssertionError" in run_script(tmp_path / crash["script"]).stderr
    monkeypatch.setenv("MENDED", "1")
    assert "the largest error is" in (mended := run_script(tmp_path / crash["script"])).stdout
    assert mended.returncode == 0
