"""The Python examples pass, and a fault planted in a copy of one is found."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
import torch

import attnfuzz

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
SMALL = "b=1..3 hq=1..4 nq=0..70 nk=0..150"


@pytest.fixture(params=["interpreter", pytest.param("gpu", marks=pytest.mark.gpu)])
def runs(request, monkeypatch):
    """Chooses where Triton runs, and gives the number of cases that suits it."""
    if request.param == "gpu" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.setenv("TRITON_INTERPRET", "0" if request.param == "gpu" else "1")
    return 300 if request.param == "gpu" else 12


def edited(folder, example, changes):
    text = (EXAMPLES / example).read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    (folder / example).write_text(text)
    return folder / example


def passes(run):
    assert run, run.report
    return Counter(t.kernel.rpartition(":")[2] for t in run.trials() if t.verdict == "pass")


def test_each_variant_of_the_flash_kernel_passes(runs, tmp_path):
    run = attnfuzz.fuzz(f"{EXAMPLES}/triton_flash.py:flash/*", runs=runs, seed=1, output=tmp_path)
    counts = passes(run)
    assert set(counts) == {"flash/64x64", "flash/128x32", "flash/128x128"}
    assert min(counts.values()) > runs / 2


def test_a_wrong_diagonal_in_the_flash_kernel_is_found(runs, tmp_path):
    file = edited(tmp_path, "triton_flash.py", {"nk - nq if case.causal": "0 if case.causal"})
    run = attnfuzz.check(f"{file}:flash/64x64", "nq=5 nk=5|9 causal=1", output=tmp_path)
    assert [trial.verdict for trial in run.trials()] == ["pass", "fail"]


def test_the_decode_kernel_passes(runs, tmp_path):
    run = attnfuzz.fuzz(EXAMPLES / "triton_paged_decode.py", runs=runs, seed=1, output=tmp_path)
    assert passes(run)["decode"] > runs / 2


def test_a_part_of_the_workspace_that_is_not_written_is_found(runs, tmp_path):
    changes = {"part, total)": "part, total, total > 0)"}
    file = edited(tmp_path, "triton_paged_decode.py", changes)
    run = attnfuzz.check(file, "nk=64|16", output=tmp_path)
    assert [trial.kind for trial in run.trials()] == [None, "stale"]


@pytest.mark.parametrize("example", ["flash_attn_adapter.py", "flashinfer_adapter.py"])
def test_an_adapter_passes_on_a_stand_in_that_refuses_copies(example, tmp_path):
    shutil.copytree(HERE / "stand_ins", tmp_path, dirs_exist_ok=True)
    changes = {'"cuda"': '"cpu"'} | ({"128 << 20": "4096"} if "infer" in example else {})
    run = attnfuzz.fuzz(
        edited(tmp_path, example, changes), SMALL, runs=150, seed=1, output=tmp_path
    )
    assert passes(run).total() > 100
    cases = " ".join(trial.case for trial in run.trials() if trial.verdict == "pass")
    assert all(f" {key}=" in cases for key in ("hkv", "causal", "window", "softcap"))
