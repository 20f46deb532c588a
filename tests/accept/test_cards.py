"""The project builds for every kind of card, and the oldest kind's code is sound."""

import json
import shutil
import subprocess

import pytest
from program import ROOT
from test_install import clone, needs_checkout, run_timed

NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
pytestmark = [needs_checkout, pytest.mark.skipif(not NVCC, reason="needs nvcc")]

TARGETS = "75-real;80-real;90a-real;100-real;103-real;120-real"
FOR_SM_75 = ["naive", "split_window"]
NEWER_THAN_SM_75 = {"flash_mma", "flash_wgmma", "lean", "gqa_decode", "masked_split", "flash_bwd"}


def test_one_build_holds_six_architectures(tmp_path):
    checkout = clone(tmp_path / "attnfuzz")
    build = ["env", "AFZ_SM=75 80 90 100 103 120", "./dev", "build"]
    assert f"building with CUDA, for {TARGETS}" in run_timed(build[1], build, checkout)
    listing = subprocess.check_output([checkout / "build/attnfuzz", "list"], text=True)
    assert {line.split()[0] for line in listing.splitlines()} >= NEWER_THAN_SM_75


@pytest.mark.gpu
def test_code_for_sm_75_judges_rightly_and_declines_what_it_lacks(tmp_path):
    """The driver translates that code for whichever card is here."""
    options = ["-DCMAKE_CUDA_ARCHITECTURES=75-virtual", f"-DCMAKE_CUDA_COMPILER={NVCC}"]
    run_timed("configuring", ["cmake", "-S", ROOT, "-B", ".", "-G", "Ninja", *options], tmp_path)
    run_timed("building for sm_75", ["ninja", "attnfuzz", "test_oracle"], tmp_path)
    run_timed("the oracle's tiers", [tmp_path / "test_oracle", "-j1", "--filter", "gpu/*"], ROOT)

    kernels = [word for name in [*FOR_SM_75, *NEWER_THAN_SM_75] for word in ("-k", name)]
    subprocess.run(["./attnfuzz", "check", *kernels, "nq=3 nk=99", "-o", "run"], cwd=tmp_path)
    lines = (tmp_path / "run/results.jsonl").read_text().splitlines()
    trials = {trial["kernel"]: trial for trial in map(json.loads, lines) if "verdict" in trial}
    assert all(trials.pop(name)["verdict"] == "pass" for name in FOR_SM_75)
    assert trials.keys() == NEWER_THAN_SM_75
    assert all(t["verdict"] == "declined" and "sm_" in t["detail"] for t in trials.values())
