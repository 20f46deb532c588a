"""The project builds for every kind of card, and its code for older and newer ones is sound."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from checkout import clone, needs_checkout, run_timed
from program import PROGRAM, ROOT

NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
needs_nvcc = pytest.mark.skipif(not NVCC, reason="needs nvcc")

TARGETS = "75-real;80-real;90a-real;100-real;103-real;120-real"
FOR_SM_75 = ["naive", "split_window"]
NEWER_THAN_SM_75 = {"flash_mma", "flash_wgmma", "lean", "gqa_decode", "masked_split", "flash_bwd"}
CASE = "hq=4 hkv=2 nq=8 nk=700 d=64 causal=1"


def check(program, kernels, case, folder):
    """Each kernel's trial on the case."""
    selectors = [word for name in kernels for word in ("-k", name)]
    subprocess.run([program, "check", *selectors, case, "-o", folder])
    lines = (folder / "results.jsonl").read_text().splitlines()
    return {trial["kernel"]: trial for trial in map(json.loads, lines) if "verdict" in trial}


@needs_checkout
@needs_nvcc
def test_one_build_holds_six_architectures(tmp_path):
    checkout = clone(tmp_path / "attnfuzz")
    build = ["env", "AFZ_SM=75 80 90 100 103 120", "./dev", "build"]
    assert f"building with CUDA, for {TARGETS}" in run_timed(build[1], build, checkout)
    listing = subprocess.check_output([checkout / "build/attnfuzz", "list"], text=True)
    assert {line.split()[0] for line in listing.splitlines()} >= NEWER_THAN_SM_75


@pytest.fixture
def programs_for_sm_75(tmp_path):
    if given := os.environ.get("AFZ_SM75_BUNDLE"):
        return Path(given, "bin").resolve()
    if not (NVCC and (ROOT / ".git").exists()):
        pytest.skip("needs a checkout and nvcc, or AFZ_SM75_BUNDLE from `AFZ_SM=75 ./dev bundle`")
    checkout = clone(tmp_path / "attnfuzz")
    run_timed("building for sm_75", ["env", "AFZ_SM=75", "./dev", "bundle"], checkout)
    return checkout / "build/bundle/bin"


@pytest.mark.gpu
def test_code_for_sm_75_judges_rightly_and_declines_what_it_lacks(programs_for_sm_75, tmp_path):
    """The driver translates that code for whichever card is here."""
    oracle, program = programs_for_sm_75 / "test_oracle", programs_for_sm_75 / "attnfuzz"
    run_timed("the oracle's tiers", [oracle, "-j1", "--filter", "gpu/*"], ROOT)

    trials = check(program, [*FOR_SM_75, *NEWER_THAN_SM_75], CASE, tmp_path / "run")
    assert all(trials.pop(name)["verdict"] == "pass" for name in FOR_SM_75)
    assert trials.keys() == NEWER_THAN_SM_75
    assert all(t["verdict"] == "declined" and "sm_" in t["detail"] for t in trials.values())


@pytest.mark.gpu
def test_kernels_run_through_embedded_ptx(monkeypatch, tmp_path):
    """As on a card newer than the build. The variants on wgmma decline only if the PTX is run."""
    monkeypatch.setenv("CUDA_FORCE_PTX_JIT", "1")
    families = ["naive", "flash_mma", "lean", "gqa_decode", "split_window", "masked_split"]
    on_wgmma = ["flash_wgmma", "masked_split/wgmma_128x128", "flash_bwd/wgmma_128"]
    trials = check(PROGRAM, families + on_wgmma, CASE, tmp_path / "forward")
    trials |= check(PROGRAM, ["flash_bwd"], f"{CASE} grad=1", tmp_path / "backward")
    verdicts = {name: trial["verdict"] for name, trial in trials.items()}
    passes = dict.fromkeys([*families, "flash_bwd"], "pass")
    assert verdicts == passes | dict.fromkeys(on_wgmma, "declined"), trials
    assert all("sm_90" in trials[name]["detail"] for name in on_wgmma)
