"""How often compare raises a false alarm, and how surely it finds a small regression."""

import itertools
import subprocess

import pytest
from program import ROOT, run

# Each walks the keys in another order, or in other tiles.
TWINS = ["sound/backward", "sound/forward/16", "sound/forward/128", "sound/split_cleared"]
SEARCH = ["--runs", 500, "b=1", "hq=1..2", "nq=1..16", "nk=1..1000", "d=8..64"]


def search_and_repeat(folder, seed, first, others, *keys):
    """Returns a search on `first`, and a run of its 500 cases on `first` and all `others`."""
    found, repeated = folder / f"found{seed}", folder / f"repeated{seed}"
    assert run("fuzz", "-k", first, "--seed", seed, "-o", found, *SEARCH, *keys).returncode == 0
    kernels = [f"--kernel={name}" for name in (first, *others)]
    assert run("check", *kernels, "--cases-from", found, "-o", repeated).returncode == 0
    return found, repeated


def test_no_precision_alarm_between_twins(tmp_path):
    statuses = []
    for seed in range(8):
        found, repeated = search_and_repeat(tmp_path, seed, TWINS[0], TWINS[1:], "alibi=none")
        statuses.append(run("compare", found, repeated).returncode)
        for old, new in itertools.permutations(TWINS, 2):
            done = run("compare", repeated, "--pair", f"{old}={new}")
            statuses.append(done.returncode)
            print(done.stdout if done.returncode else "", end="")
    print(f"\n{sum(statuses)} alarms in {len(statuses)} comparisons")
    assert statuses == [0] * 104


def test_a_tenth_more_error_or_a_tenth_of_an_ulp_of_bias_is_always_found(tmp_path):
    sources = [ROOT / "tests/cli/plugins/slight.c", ROOT / "examples/cpu_plugin.c"]
    flags = ["-O2", "-shared", "-fPIC", "-Dafz_plugin_kernel=example_kernel", f"-I{ROOT}/include"]
    subprocess.run(["cc", *flags, *sources, "-o", tmp_path / "s.so", "-lm"], check=True)
    plain, *worse = (f"{tmp_path}/s.so:slight/{name}" for name in ("plain", "noisy", "biased"))
    for seed in range(5):
        _, repeated = search_and_repeat(tmp_path, seed, plain, worse)
        for kernel, measure in zip(worse, ("RMS error", "bias"), strict=True):
            done = run("compare", repeated, "--pair", f"{plain}={kernel}")
            print(
                next(line for line in done.stdout.splitlines() if line.startswith(f"  {measure}"))
            )
            assert done.returncode == 1 and measure in done.stdout.splitlines()[-1]


@pytest.mark.gpu
def test_no_timing_alarm_on_the_gpu(tmp_path):
    runs = [tmp_path / f"run{i}" for i in range(21)]
    for folder in runs:
        assert run("bench", "-k", "flash_mma", "-o", folder).returncode == 0
    for old, new in itertools.pairwise(runs):
        done = run("compare", old, new)
        print(next(line for line in done.stdout.splitlines() if line.startswith("  time")))
        assert done.returncode == 0, done.stdout
