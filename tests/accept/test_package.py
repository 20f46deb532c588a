"""The last commit, installed away from any checkout: by pip, by CMake, and as a bundle."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest
from checkout import clone, needs_checkout, run_timed
from program import ROOT

pytestmark = needs_checkout

CPU_BUILD = ["env", "AFZ_CUDA=0"]
PLUGIN_PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(mine C)
find_package(attnfuzz 0.1 REQUIRED)
add_library(mine MODULE cpu_plugin.c)
target_link_libraries(mine attnfuzz::plugin m)
"""
USERS_TEST = """
import attnfuzz, torch

def test_in_process():
    q = torch.randn(1, 2, 9, 64).half()
    attnfuzz.assert_attention(torch.nn.functional.scaled_dot_product_attention(q, q, q), q, q, q)

def test_kernel(attnfuzz_test):
    attnfuzz_test("cpu_flash", runs=20)
"""


@pytest.fixture(autouse=True)
def no_checkout_in_sight(monkeypatch):
    for name in ("ATTNFUZZ", "ATTNFUZZ_PYTHON", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TRITON_INTERPRET", "1")


def new_environment(folder):
    """It borrows this one's PyTorch, Triton and pytest, which are gigabytes."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert subprocess.run([folder / "bin/python", "-c", "import attnfuzz"], cwd="/").returncode
    return folder / "bin"


def make_wheel(checkout):
    run_timed("./dev wheel", [*CPU_BUILD, f"AFZ_VENV={sys.prefix}", "./dev", "wheel"], checkout)
    (wheel,) = checkout.glob("dist/attnfuzz-*-py3-none-manylinux*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    bundled = {Path(name).name.partition("-")[0] for name in names if ".libs/lib" in name}
    assert bundled == {"libgmp", "libjansson", "libmpfr", "libsleef"}
    return wheel


def fuzz(program, kernel, *options, cwd):
    """Gives the exit status and the trials."""
    run = cwd / f"run-{Path(kernel).stem}"
    command = [program, "fuzz", "-k", kernel, "--seed=1", "-o", run, *options]
    status = subprocess.run(command, cwd=cwd).returncode
    return status, list(map(json.loads, (run / "results.jsonl").read_text().splitlines()[1:]))


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_what_fuzzes_the_triton_example(source, tmp_path):
    checkout = clone(tmp_path / "checkout")
    programs = new_environment(tmp_path / "an environment")
    what = make_wheel(checkout) if source == "wheel" else f"git+{checkout.as_uri()}"
    run_timed(f"pip install from {source}", [*CPU_BUILD, programs / "pip", "install", what], "/")
    shutil.rmtree(checkout)

    example = (ROOT / "examples/triton_flash.py").read_text()
    (tmp_path / "triton_flash.py").write_text(example)
    (tmp_path / "faulty.py").write_text(example.replace("[None, :] < nk", "[None, :] <= nk"))
    program = programs / "attnfuzz"
    status, trials = fuzz(program, "triton_flash.py", "--runs=30", cwd=tmp_path)
    assert status == 0 and sum(trial["verdict"] == "pass" for trial in trials) > 20
    status, trials = fuzz(program, "faulty.py:flash/64x64", "--stop-at-first", cwd=tmp_path)
    (finding,) = (trial for trial in trials if "finding" in trial)
    assert status == 1 and " nq=1 nk=1 " in finding["case"]
    path = {"PATH": f"{programs}:{os.environ['PATH']}"}
    replay = subprocess.run(finding["replay"], shell=True, cwd=tmp_path, env=os.environ | path)
    assert replay.returncode == 1

    (tmp_path / "test_mine.py").write_text(USERS_TEST)
    assert "3 passed" in run_timed("pytest", [programs / "python", "-m", "pytest"], tmp_path)


def test_cmake_installs_what_fuzzes_a_plugin_built_with_find_package(tmp_path):
    checkout, prefix, mine = clone(tmp_path / "checkout"), tmp_path / "prefix", tmp_path / "mine"
    run_timed("./dev build", [*CPU_BUILD, "./dev", "build"], checkout)
    run_timed("cmake --install", ["cmake", "--install", "build", "--prefix", prefix], checkout)
    shutil.rmtree(checkout)

    mine.mkdir()
    shutil.copy(prefix / "share/attnfuzz/examples/cpu_plugin.c", mine)
    (mine / "CMakeLists.txt").write_text(PLUGIN_PROJECT)
    run_timed(
        "configuring a plugin", ["cmake", f"-DCMAKE_PREFIX_PATH={prefix}", "-GNinja", "."], mine
    )
    run_timed("building it", ["ninja"], mine)
    program = prefix / "bin/attnfuzz"
    status, trials = fuzz(program, "./libmine.so", "--runs=100", cwd=mine)
    assert status == 0 and sum(trial["verdict"] == "pass" for trial in trials) > 50
    run_timed("the corpus", [program, "check", "-k", "cpu_flash"], mine)

    decode = prefix / "share/attnfuzz/examples/triton_paged_decode.py"
    python = ["env", f"ATTNFUZZ_PYTHON={sys.executable}"]
    run_timed("a Python kernel", [*python, program, "check", "-k", decode, "nk=40"], mine)
    found = ["pkg-config", "--variable=prefix", prefix / "share/pkgconfig/attnfuzz.pc"]
    assert Path(run_timed("pkg-config", found, "/").strip()).samefile(prefix)
    assert (prefix / "share/man/man1/attnfuzz.1").is_file()


def test_a_bundle_has_what_its_tests_read(tmp_path):
    checkout, bundle = clone(tmp_path / "checkout"), tmp_path / "bundle"
    run_timed("./dev bundle", [*CPU_BUILD, f"AFZ_BUNDLE={bundle}", "./dev", "bundle"], checkout)
    shutil.rmtree(checkout)

    for layer, tests in ("core", "*"), ("runner", "vectors/*"), ("reports", "*"):
        run_timed(layer, [f"bin/test_{layer}", f"--filter={tests}"], bundle)
    pytest_there = ["env", f"ATTNFUZZ={bundle}/bin/attnfuzz", sys.executable, "-m", "pytest"]
    tests = [
        "tests/cli/test_formats.py",
        "tests/cli/test_manual.py",
        "tests/python/test_assertion.py",
    ]
    run_timed("pytest", [*pytest_there, *tests], bundle)
