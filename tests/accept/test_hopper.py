"""The probe and the model against a Hopper GPU, and a whole sign-off."""

import json
import math
import re
import subprocess
import time
from typing import NamedTuple

import pytest
from program import command, run

FAMILIES = (
    "normal|uniform|integers|outliers|flat|peaked|huge|negative|abyss|sink|tail|ramp|offset|"
    "constant|count|needles|pointer|bands|ternary|silent"
)
CONTEXTS = "|".join(str(4**power) for power in range(4, 10))
NO_ERROR = 2.0**-40  # relative; under it lies only the oracle's own rounding


class Errors(NamedTuple):
    rms: float  # relative
    bias: float  # in ulps, away from zero


def errors(folder, kernels, words):
    """For each case, each kernel's errors."""
    selectors = [word for kernel in kernels for word in ("-k", kernel)]
    done = run("check", *selectors, *words.split(), "-o", folder)
    assert done.returncode == 0, done.stdout + done.stderr
    cases = {}
    for line in (folder / "results.jsonl").read_text().splitlines()[1:]:
        trial = json.loads(line)
        _, squares, exact, outward, ulps = map(float, trial["sums"].split())
        rms = max(math.sqrt(squares / exact), NO_ERROR)
        cases.setdefault(trial["case"], []).append(Errors(rms, outward / ulps))
    return cases


@pytest.fixture(scope="module")
def hopper(tmp_path_factory):
    done = run("check", "-k", "naive", "nq=1", "-o", tmp_path_factory.mktemp("card"))
    if "(sm_90)" not in done.stdout:
        pytest.skip("the GPU is not a Hopper")


def needs_hopper(test):
    return pytest.mark.gpu(pytest.mark.usefixtures("hopper")(test))


@needs_hopper
def test_the_probe_arrives_at_hoppers_profile():
    done = run("probe")
    print("\n" + done.stdout + done.stderr)
    assert done.returncode == 0
    assert "agrees with the nearest known profile, hopper" in done.stdout
    counts = re.findall(r"(\d+) dot products, all the same bit for bit", done.stdout)
    assert len(counts) == 10 and min(map(int, counts)) > 1_250_000


@needs_hopper
def test_the_probe_runs_from_embedded_ptx(monkeypatch):
    """As on a card newer than the build, which has no wgmma."""
    monkeypatch.setenv("CUDA_FORCE_PTX_JIT", "1")
    done = run("probe", "--arch", "hopper")
    print("\n" + done.stdout + done.stderr)
    assert done.returncode == 0
    assert re.findall(r"/(\S+) +\d+ dot products, all the same", done.stdout) == ["mma.sync"] * 5


@needs_hopper
def test_the_model_predicts_flash_mmas_error_on_every_family(tmp_path):
    words = "hq=2 nq=128 nk=1000 d=64|128 dtype=f16|bf16 values=" + FAMILIES
    cases = errors(tmp_path, ["flash_mma", "model/hopper"], words)
    misses = {case: abs(model.rms / gpu.rms - 1) for case, (gpu, model) in cases.items()}
    worst = max(misses, key=misses.get)
    print(f"\n{len(cases)} cases; the largest miss is {misses[worst]:.2%}, on {worst}")
    assert len(cases) == 80 and misses[worst] <= 0.1


@needs_hopper
def test_the_model_predicts_flash_mmas_drift_on_a_million_keys(tmp_path):
    words = "nq=64 nk=1048576 d=64 dtype=f16 values=constant"
    for case, (gpu, model) in errors(tmp_path, ["flash_mma", "model/hopper"], words).items():
        print(f"\n{case}: {gpu.bias:.3f} ulp on the GPU, {model.bias:.3f} in the model")
        assert gpu.bias < -0.5 and abs(model.bias - gpu.bias) <= 1


@needs_hopper
def test_8_bit_attention_as_the_context_grows(tmp_path):
    kernels = ["flash_wgmma/direct", "model/hopper", "model/blackwell", "flash_wgmma/promote"]
    words = f"nq=64 nk={CONTEXTS} d=128 dtype=e4m3 values=normal|offset"
    cases = errors(tmp_path, kernels, words)
    print("\nrelative RMS error and bias:", *kernels)
    for case, row in cases.items():
        print(
            *re.findall(r"(?:nk|values)=\S+", case), *(f"{e.rms:.2e} {e.bias:+7.2f}" for e in row)
        )
    for gpu, model, *_ in cases.values():
        assert model.rms == pytest.approx(gpu.rms, rel=0.1)
    _, of_hopper, of_blackwell, _ = list(cases.values())[-1]
    assert of_hopper.rms > 10 * of_blackwell.rms
    assert 'id="sweeps"' in (tmp_path / "report.html").read_text()


@needs_hopper
def test_signoff_takes_under_five_minutes(tmp_path):
    start = time.monotonic()
    done = subprocess.run(command("signoff", "--arch", "hopper", "-o", tmp_path))
    seconds = time.monotonic() - start
    print(f"{seconds:.0f} s")
    assert done.returncode == 0 and seconds < 300


@pytest.mark.parametrize(("bits", "cases"), [(13, []), (16, ["nq=16", "nk=512..8192:512"])])
def test_a_narrower_accumulator_is_a_regression(tmp_path, bits, cases):
    narrow = tmp_path / "narrow.profile"
    profile = run("probe", "--model", "hopper").stdout
    narrow.write_text(
        re.sub(r"(?m)^(f16 .*)aligned=25 kept=23", rf"\1aligned={bits} kept={bits}", profile)
    )
    kernels = ["model/hopper", f"model/{narrow}", "model"]
    done = run(
        "check", *(f"--kernel={kernel}" for kernel in kernels), *cases, "-o", tmp_path / "run"
    )
    assert done.returncode == 0
    same = run("compare", tmp_path / "run", "--pair", "model/hopper=model")
    worse = run("compare", tmp_path / "run", "--pair", f"model/hopper=model/{narrow}")
    print("\n" + worse.stdout)
    assert (same.returncode, worse.returncode) == (0, 1)
