"""Sound kernels are never blamed, and each allowance is there because a kernel needs it."""

import itertools

import pytest
from conftest import keys_of

# Each allowance, and a case on which its kernel fails with the rest of its contract alone.
NEEDED = {
    "scaled_q": ("f32", "nq=16 nk=16 d=2"),
    "rounded_scores": ("f32", "nq=16 nk=16"),
    "tf32": ("f32", "nq=16 nk=16 dtype=f32"),
    "tf32x3": ("f32", "hq=100 nq=1000 nk=1 d=1 dtype=f32 scale=1000 seed=1"),
    "rounded_sum": ("flash", "nq=16 nk=2"),
    "normalised_p": ("flash", "hq=8 nq=64 nk=2000 out_dtype=f32 values=needles strength=2"),
    "p": ("f32", "nq=16 nk=16"),
    "v": ("f32", "nq=16 nk=16"),
    "alibi_by_key": ("f32", "hq=16 nq=4 nk=4000 d=8 dtype=f32 causal=1 window=3,-1 alibi=signed"),
    "fused_rescale": ("f32 max_score=1000", "nq=16 nk=4096 d=8 dtype=f32 values=abyss strength=2"),
    "partials": ("f32", "nq=16 nk=200"),
    "accumulator": ("f32", "nq=16 nk=200"),
    "poly_exp": ("f32", "nq=16 nk=16"),
    "tanh_approx": ("f32", "nq=16 nk=4 d=2 softcap=2"),
    "flush": ("flash", "nq=16 nk=200 values=tail"),
    "grad_rounded_p": ("flash", "hq=16 nq=1 nk=64 d=8 grad=k values=peaked strength=2"),
    "grad_partials": ("f32", "nq=100 nk=200 grad=1"),
    "grad_accumulator": ("f32 grad_partials", "nq=4000 nk=4 d=8 grad=v dout=ones"),
}

FEATURES = [
    *("hkv", "dv", "kv_dtype", "out_dtype", "scale", "softcap", "causal", "window", "first_keys"),
    *("chunk", "mask", "bias", "alibi", "sinks", "packed", "page", "k_layout", "q_gap", "v_offset"),
]


@pytest.mark.sanitize
@pytest.mark.parametrize("allowance", NEEDED)
def test_an_allowance_is_needed_and_is_enough(run, trials, allowance):
    without, case = NEEDED[allowance]
    check = ["check", "-k", f"allowance/{allowance}", case]
    assert run(*check, "--contract", without, "-o", "without").returncode == 1
    assert trials("without")[0]["kind"] == "limit"
    assert run(*check, "-o", "with").returncode == 0


def test_every_allowance_kernel_is_covered(run):
    listed = run("list").stdout.split()
    names = {word.removeprefix("allowance/") for word in listed if word.startswith("allowance/")}
    assert names == set(NEEDED)


def test_cpu_flash_passes_over_all_that_it_supports(run, trials):
    done = run("fuzz", "-k", "cpu_flash", "--seed", 1, "--runs", 20000, "--jobs", 2, "-o", "run")
    assert done.returncode == 0, done.stdout
    passed = [keys_of(trial) for trial in trials("run") if trial["verdict"] == "pass"]
    assert len(passed) > 19000
    seen = {pair for keys in passed for pair in itertools.combinations(sorted(keys), 2)}
    assert set(itertools.combinations(sorted(FEATURES), 2)) <= seen
    assert len({keys["values"] for keys in passed}) == 20
    assert {keys["dtype"] for keys in passed} == {"f32", "f16", "bf16", "e4m3", "e5m2"}
    assert {"pool", "qkv", "spare", "table", "pages", "descale"} <= set().union(*passed)


@pytest.mark.parametrize("family", ["sound", "allowance"])
def test_sound_kernels_give_no_finding(run, family):
    done = run("fuzz", "-k", f"{family}/*", "--seed", 1, "--runs", 1500, "--jobs", 2)
    assert done.returncode == 0, done.stdout


@pytest.mark.sanitize
def test_sound_kernels_pass_the_corpus_and_a_short_run(run):
    assert run("check", "-k", "cpu_flash", "-k", "sound/split_*").returncode == 0
    assert (
        run("fuzz", "-k", "cpu_flash", "-k", "sound/*", "--seed", 2, "--runs", 150).returncode == 0
    )
