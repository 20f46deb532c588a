"""Gradients: the exact values against autograd, the key `grad`, and the commands that take it."""

import pytest
import torch
from conftest import ROOT, keys_of
from saved_calls import attend, changed, each, inputs, normal
from textbook import FEATURES, PAIRS, attention, golden, lengths

KERNEL = ["-k", "cpu_flash_bwd"]
BROADCASTS = [f"bias=normal bias_broadcast={axes}" for axes in ("b", "h", "k", "hq", "bhqk")]
DOUTS = [f"dout={name}" for name in ("row", "channel", "needles", "ones")]


@pytest.mark.parametrize("words", ["", *FEATURES, *BROADCASTS, *DOUTS, *PAIRS[::3]])
def test_exact_agrees_with_autograd(run, tmp_path, words):
    keys, t = golden(run, tmp_path, f"{words} grad=1")
    for name in "qkv":
        t[name] = t[name] * t.pop(f"{name}_descale", torch.ones(1, 1))[..., None, None]
    names = [name for name in ("q", "k", "v", "bias", "sinks") if name in t]
    leaves = [t[name].requires_grad_() for name in names]
    out, _, used = attention(keys, t)
    found = torch.autograd.grad(out, leaves, t["dout"] * used[..., None])
    for name, gradient in zip(names, found, strict=True):
        exact = t[f"exact_d{name}"]
        if name in ("q", "k", "v"):
            rows = torch.arange(exact.shape[2])[:, None]
            exact = exact.where(rows < lengths(keys, "nq" if name == "q" else "nk"), 0)
        bounded = t[f"d{name}_limit"].isfinite()
        assert bounded.all() or "bias=least" in words  # whose rows of holes have no limit
        torch.testing.assert_close(exact[bounded], gradient[bounded], rtol=1e-10, atol=1e-10)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("grad=1", "1"),
        ("GRAD = V , dq,k", "1"),
        ("grad=q,k,v sinks=1", "q,k,v"),
        ("grad=sinks,v sinks=1", "v,sinks"),
        ("grad=k,bias", "k"),
        ("grad=0 dout=row", None),
    ],
)
def test_the_key_is_canonical_and_only_its_gradients_are_judged(run, trials, typed, written):
    assert run("check", *KERNEL, "nq=9 nk=20 d=8", typed, "-o", "run").returncode == 0
    (trial,) = trials("run")
    assert keys_of(trial).get("grad") == written and "dout" not in keys_of(trial)
    asked = {"1": "q,k,v", None: ""}.get(written, written)
    judged = {name for name in trial.get("gradients", {}) if name.startswith("d")}
    assert judged == {f"d{name}" for name in asked.split(",") if name}


@pytest.mark.parametrize(
    ("words", "cause"),
    [("grad=qq", "a list from q,k,v,bias,sinks"), ("grad=bias", "does not have")],
)
def test_a_bad_key_is_refused(refused, words, cause):
    assert cause in refused("check", *KERNEL, words)


@pytest.mark.parametrize(
    ("rule", "allowed"),
    [("grad=0", {None}), ("grad=1", {"1"}), ("grad=k..k,v", {"k", "k,v"})],
)
def test_a_search_keeps_to_a_rule(run, trials, rule, allowed):
    assert run("fuzz", *KERNEL, rule, "--seed", 1, "--runs", 100, "-o", "run").returncode == 0
    assert {keys_of(trial).get("grad") for trial in trials("run")} == allowed


def test_cpu_flash_bwd_passes_over_all_that_it_supports(run, trials):
    done = run("fuzz", *KERNEL, "--seed", 1, "--runs", 2500, "--jobs", 2, "-o", "run")
    assert done.returncode == 0, done.stdout
    passed = [keys_of(t) for t in trials("run") if t["verdict"] == "pass" and "gradients" in t]
    assert len(passed) > 1200
    features = "hkv dv kv_dtype out_dtype softcap window chunk mask bias alibi sinks packed page"
    assert {*features.split(), "spare", "qkv", "dout", "dout_layout"} <= set().union(*passed)


@pytest.mark.sanitize
@pytest.mark.parametrize("oracle", [[], ["--oracle", "mpfr"]])
def test_either_tier_passes_a_sound_kernel_and_fails_a_faulty_one(run, oracle):
    case = ["hq=2 hkv=1 nq=9 nk=20 d=8 softcap=1 grad=1", *oracle]
    assert run("check", *KERNEL, *case).returncode == 0
    assert run("check", "-k", "planted/bwd_cap_derivative", *case).returncode == 1


@pytest.mark.sanitize
def test_the_corpus_passes(run, trials):
    cases = sorted((ROOT / "corpus" / "quick").glob("with-grad-*"))
    assert run("check", *KERNEL, *cases, "-o", "run").returncode == 0
    assert [trial["verdict"] for trial in trials("run")].count("pass") >= 12


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("fault", "case", "kind", "detail"),
    [
        ("empty_entry", "nq=3,0 nk=5", "unwritten", "dk[1,0,0,0] was never written"),
        ("dout_overwritten", "nq=3", "overwrite", "the input dout"),
        ("dirty_sums", "nq=3 sinks=1", "stale", "dsinks[0]"),
        ("tail_unmasked", "nq=3 nk=5 values=negative", "nonfinite", "dq[0,0,0,0] is nan"),
    ],
)
def test_guards_cover_the_backward_pass(run, trials, fault, case, kind, detail):
    check = ["check", "-k", f"planted/bwd_{fault}", case]
    assert run(*check, "grad=1", "-o", "run").returncode == 1
    assert trials("run")[0]["kind"] == kind and detail in trials("run")[0]["detail"]
    assert run(*check).returncode == 0


def test_the_backward_pass_is_timed_apart(run, trials):
    done = run("bench", *KERNEL, "nq=64 nk=64 d=64 grad=0|1", "-o", "run")
    assert done.returncode == 0 and "backward" in done.stdout
    timed = {keys_of(t).get("grad"): ("timing" in t, "backward_timing" in t) for t in trials("run")}
    assert timed == {None: (True, False), "1": (True, True)}


def differentiated(t, **options):
    """Adds a right `out`, and gradients: computed in float64, and rounded once."""
    leaves = {name: x.double().requires_grad_() for name, x in t.items()}
    out = attend(leaves, attn_mask=leaves.get("bias"), **options)["out"]
    dout = normal(*out.shape).to(t["q"].dtype)
    out.backward(dout.double())
    gradients = {f"d{name}": leaves[name].grad.to(x.dtype) for name, x in t.items()}
    return t | gradients | {"out": out.detach().to(t["q"].dtype), "dout": dout}


@pytest.mark.sanitize
@pytest.mark.parametrize("name", ["dq", "dk", "dv", "dbias"])
def test_verify_names_a_wrong_element(verify, name):
    t = differentiated(inputs() | {"bias": normal(4, 1, 9).half()})
    assert keys_of(verify.passes(t))["grad"] == "1"
    index = (1, 0, 3) if name == "dbias" else (0, 1, 0, 3)
    wrong = changed(t, name, index, t[name][index] + 0.25)
    assert f"{name}[0,1,0,3]" in verify.fails(wrong)["report"]
    verify.passes(wrong, "grad=0")


def test_verify_names_the_contract_of_a_16_bit_running_sum(verify):
    t = {"q": torch.zeros(1, 1, 2048, 8), "k": normal(1, 1, 16, 8), "v": normal(1, 1, 16, 8)}
    t = attend(each(t, lambda x: x.bfloat16()))
    dout, dv = torch.full_like(t["out"], 1.2), torch.zeros_like(t["v"])
    for tile in dout.split(32, dim=2):
        dv += tile.mean() * 2  # every weight is 1/16
    report = " ".join(verify.fails(t | {"dout": dout, "dv": dv})["report"].split())
    assert "meets the contract 'flash grad_accumulator=32'" in report


@pytest.mark.sanitize
def test_verify_takes_gradients_as_they_are_saved(verify):
    t = differentiated(inputs())
    verify.passes(each(t, lambda x: x.transpose(1, 2)), "layout=bshd")
    verify.passes(each(t, lambda x: x.float().numpy()), "dtype=f16")
    some = {name: x for name, x in t.items() if name not in ("dq", "dv")}
    assert keys_of(verify.passes(some))["grad"] == "k"
    verify.refuses(some, "dq, which is missing", "grad=q")
    verify.refuses(t | {"dk": t["dq"]}, "dk is [2,4,5,16], and k is [2,2,9,16]")
    verify.refuses(t | {"dbias": t["dq"]}, "dbias needs the tensor bias")
    verify.refuses({name: x for name, x in t.items() if name != "dout"}, "needs the tensor dout")
    verify.refuses(changed(t, "dout", (0, 0, 0, 0), torch.nan), "inputs must be finite")


@pytest.mark.sanitize
def test_verify_takes_golden_vectors_with_their_gradients(run, tmp_path, verify):
    _, t = golden(run, tmp_path, "nq=19,7 nk=33,70 sinks=1 causal=1 dtype=f32 grad=1")
    given = {name: t[name] for name in ("q", "k", "v", "sinks", "dout")} | {"out": t["exact"]}
    given |= {f"d{name}": t[f"exact_d{name}"] for name in ("q", "k", "v", "sinks")}
    given, words = each(given, lambda x: x.float()), "nq=19,7 nk=33,70 causal=1"
    verify.passes(given, words)
    assert "dsinks[2]" in verify.fails(changed(given, "dsinks", 2, 9), words)["report"]
