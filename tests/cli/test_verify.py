"""`verify`, on files as NumPy, PyTorch and safetensors write them."""

import os
import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from saved_calls import attend, call, changed, each, inputs, normal

pytestmark = pytest.mark.sanitize


@pytest.mark.parametrize(
    ("dtype", "name"), [(torch.float16, "f16"), (torch.bfloat16, "bf16"), (torch.float32, "f32")]
)
def test_right_passes_and_one_wrong_element_is_named(verify, dtype, name):
    t = call(dtype)
    trial = verify.passes(t)
    assert f"b=2 hq=4 hkv=2 nq=5 nk=9 d=16 dv=8 dtype={name}" in trial["case"]
    assert "error in ulps" in trial["report"]
    wrong = changed(t, "out", (1, 2, 3, 4), t["out"][1, 2, 3, 4] + 0.125)
    assert "out[1,2,3,4]" in verify.fails(wrong)["report"]


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("out_dtype", [torch.float16, torch.float32, torch.float8_e5m2])
def test_an_output_that_is_not_finite_fails(verify, value, out_dtype):
    t = changed(call(), "out", (0, 0, 0, 0), value)
    assert verify.fails(t | {"out": t["out"].to(out_dtype)})["kind"] == "nonfinite"


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("stored", ["<f2", ">f2", ">f4", "<f8", ">f8"])
@pytest.mark.parametrize("order", "CF")
def test_every_kind_of_npy_gives_the_same_result(verify, version, stored, order):
    t = call()
    arrays = each(t, lambda x: x.numpy().astype(stored, order=order))
    trial = verify.passes(verify.save(arrays, version=version), "dtype=half")
    assert trial["sums"] == verify.passes(t)["sums"]


def test_other_names_and_other_tensors(verify):
    t = call()
    named = {"Query": t["q"], "KEY": t["k"], "value": t["v"], "Output": t["out"]}
    verify.passes(named | {"extra": torch.zeros(3, dtype=torch.complex64)})
    verify.passes(each(named, torch.Tensor.numpy) | {"notes": np.array([{}])})


def test_bfloat16_through_numpy(verify):
    t = call(torch.bfloat16)
    bits = each(t, lambda x: x.view(torch.uint16).numpy())
    assert "dtype=bf16" in verify.passes(each(bits, lambda x: x.view(ml_dtypes.bfloat16)))["case"]
    verify.passes(bits, "dtype=bf16")
    verify.refuses(bits, "give dtype=")
    assert "give dtype=bf16" in verify.fails(each(t, torch.Tensor.float))["detail"]
    verify.passes(each(t, torch.Tensor.float), "dtype=bf16")


@pytest.mark.parametrize(("name", "short"), [("float8_e4m3fn", "e4m3"), ("float8_e5m2", "e5m2")])
def test_an_8_bit_cache_with_descales(verify, name, short):
    t = inputs(getattr(torch, name)) | {"q": inputs()["q"]}
    descales = {"k_descale": torch.tensor([0.5, 0.75]), "v_descale": torch.tensor([[3.0], [5.0]])}
    k = t["k"].double() * descales["k_descale"].view(2, 1, 1)
    v = t["v"].double() * descales["v_descale"].view(2, 1, 1, 1)
    t["out"] = attend(t | {"k": k, "v": v})["out"]
    assert f"kv_dtype={short} descale=batch" in verify.passes(t | descales)["case"]
    verify.fails(t)
    arrays = each(t | descales, lambda x: x.float().numpy())
    arrays |= {n: arrays[n].astype(getattr(ml_dtypes, name)) for n in "kv"}
    verify.passes(arrays, f"dtype=f16 kv_dtype={short}")


def test_float64_is_rounded_and_the_report_says_so(verify):
    t = attend(each(inputs(torch.float64), lambda x: x / 3))
    trial = verify.passes(t)
    assert "dtype=f32" in trial["case"] and "rounded to f32" in trial["report"]


def test_a_wide_output_is_judged_in_the_format_that_it_shows(verify):
    t = call()
    widened = t | {"out": t["out"].float()}
    assert "out judged as f16" in verify.passes(widened)["detail"]
    verify.fails(widened, "out_dtype=f32 --contract f32")
    assert "out_dtype=f32" in verify.passes(call(out_dtype=torch.float32))["case"]


def test_unfused_attention_is_told_its_contract(verify):
    q, k, v = (normal(64, 64, seed=seed).half() for seed in range(3))
    t = {"q": 4 * q, "k": k, "v": v, "out": (4 * q @ k.T / 8).softmax(-1) @ v}
    report = verify.fails(t)["report"]
    assert "rounded_scores" in report and report.count("should be") == 1
    verify.passes(t, "--contract 'flash rounded_scores normalised_p'")


def test_layouts_and_fewer_axes(verify):
    t = call()
    verify.passes(each(t, lambda x: x.transpose(1, 2)), "layout=bshd")
    verify.passes(t | {"k": t["k"].mT}, "k_layout=bhds")
    verify.passes(each(t, lambda x: x[0]))
    verify.passes(each(t, lambda x: x[0].transpose(0, 1)), "layout=bshd")
    verify.passes(each(t, lambda x: x[0, 0]))
    verify.passes(each(t, lambda x: x[:, 0]), "nk=9,9")


@pytest.mark.parametrize("shape", [(9,), (5, 9), (5, 1), (4, 5, 9), (2, 1, 1, 9), (2, 4, 5, 9)])
def test_masks_and_biases_broadcast(verify, shape):
    mask = normal(*shape) > -0.5
    t = call(attn_mask=mask.expand(2, 4, 5, 9))
    verify.fails(t)
    verify.passes(t | {"mask": mask})
    verify.passes(each(t | {"mask": mask.long()}, torch.Tensor.numpy))
    verify.passes(t | {"attn_mask": mask})
    bias = normal(*shape, seed=1).masked_fill(~mask, -np.inf)
    t = call(attn_mask=bias.double().expand(2, 4, 5, 9))
    verify.passes(t | {"bias": bias})
    verify.passes(t | {"attn_mask": bias.double()})


def test_keys_say_what_was_computed(verify):
    i, j = torch.arange(5)[:, None] + 4, torch.arange(9)
    verify.passes(call(attn_mask=j <= i), "causal=true")
    verify.passes(call(attn_mask=(j <= i) & (j >= i - 2)), "window=2,0")
    t = call(attn_mask=(j <= i) & (j > i - 2))
    verify.passes(t, "window=2,0 --conventions window=exclusive")
    verify.passes(call(is_causal=True), "causal=1 --conventions align=top-left")
    verify.passes(call(scale=0.5), "scale=0.5 hkv=2 d=16")
    verify.passes(call(is_causal=True), "causal=1 align=top-left")
    assert "align=top-left" in verify.fails(call(is_causal=True), "causal=1")["detail"]
    slopes = torch.tensor([0.5, 0.25, 0.125, 1])
    t = call(attn_mask=-slopes.double().view(4, 1, 1) * (i - j).abs())
    verify.passes(t | {"alibi_slopes": slopes})


def test_padding_may_hold_anything(verify):
    t = call(attn_mask=torch.arange(9) < torch.tensor([7, 3]).view(2, 1, 1, 1))
    for name, index in [("k", np.s_[1, :, 3:]), ("v", np.s_[0, :, 7:]), ("out", np.s_[0, :, 2:])]:
        t = changed(t, name, index, np.nan)
    verify.passes(t, "nq=2,5 nk=7,3")
    verify.refuses(t, "k[1,0,3,0] is NaN", "nq=2,5 nk=7,4")


def test_lse_and_sinks(verify):
    t = inputs() | {"sinks": normal(4).bfloat16()}
    k, v = (t[name].double().repeat_interleave(2, 1) for name in "kv")
    sinks = t["sinks"].double().view(4, 1, 1).expand(2, 4, 5, 1)
    s = torch.cat([t["q"].double() @ k.mT / 4, sinks], -1)
    t |= {"out": (s.softmax(-1)[..., :-1] @ v).half(), "lse": s.logsumexp(-1).float()}
    verify.passes(t)
    verify.passes(t | {"lse": t["lse"][..., None], "sinks": t["sinks"].view(1, 4, 1, 1)})
    verify.passes(t | {"lse": s.logsumexp(-1) / np.log(2)}, "--conventions lse=base2")
    bshd = t | {name: t[name].transpose(1, 2) for name in ("q", "k", "v", "out")}
    verify.passes(bshd, "layout=bshd")
    verify.passes(bshd | {"lse": t["lse"].mT}, "layout=bshd")
    assert "lse[1,2,3]" in verify.fails(changed(t, "lse", (1, 2, 3), 0))["report"]


@pytest.mark.parametrize(
    "words",
    [
        "nq=5,3 nk=9,0 hkv=1 hq=2 causal=1 softcap=2 sinks=1 alibi=signed layout=bshd page=4",
        "b=2 hq=2 nq=7 mask=random mask_broadcast=h bias=inf window=3,1 dtype=bf16",
        "b=2 hq=2 nq=7 kv_dtype=e4m3 descale=head",
    ],
)
def test_golden_vectors_come_back_with_their_keys(run, verify, tmp_path, words):
    run("check", "-k", "cpu_flash", *words.split(), "--save-tensors", "golden", "-o", "run")
    t = load_file(tmp_path / "golden")
    with safe_open(tmp_path / "golden", "pt") as file:
        metadata = file.metadata()
    t |= {"out": t["exact"].to(t["q"].dtype), "lse": t["exact_lse"].float()}
    assert ((t["out"] - t["exact"]).abs() <= t["limit"]).all()
    verify.passes(verify.save(t, metadata))
    verify.fails(verify.save(t, metadata), "scale=1")


T = call()


@pytest.mark.parametrize(
    ("t", "words", "cause"),
    [
        ({"q": T["q"], "keys": T["k"]}, "", "k is missing; found keys, q"),
        (T | {"query": T["q"]}, "", "two tensors stand for q"),
        (T | {"k": T["k"][..., :8]}, "", "q and k differ in head size (q [2,4,5,16], k [2,2,9,8]"),
        (T | {"k": T["k"][:1]}, "", "q and k differ in batch"),
        (T | {"v": T["v"][:, :, :8]}, "", "k and v differ"),
        (T | {"out": T["out"].transpose(1, 2)}, "", "q and out differ"),
        (T | {"out": T["out"][..., :4]}, "", "v and out differ"),
        (T | {"out": T["out"][0]}, "", "numbers of axes differ"),
        (each(T, lambda x: x.transpose(1, 2)), "", "layout=bhsd"),
        (each(T, lambda x: x[None]), "", "2, 3 or 4 axes"),
        (each(T, lambda x: x[:0]), "", "q is empty"),
        (each(T, lambda x: x.new_zeros(1, 2000)), "", "d=2000 is outside its limits"),
        (T | {"mask": torch.ones(2, 9, dtype=torch.bool)}, "", "must broadcast to [2,4,5,9]"),
        (T | {"mask": torch.zeros(9)}, "", "name an additive mask bias"),
        (T | {"mask": torch.full((9,), -10000)}, "", "mask[0] is -10000"),
        (T | {"sinks": torch.zeros(3)}, "", "sinks is [3]"),
        (T | {"lse": torch.zeros(2, 4, 5).half()}, "", "lse is F16"),
        (T | {"k_descale": torch.ones(1)}, "", "is for an 8-bit tensor"),
        (T | {"v": T["v"].bfloat16()}, "", "k is f16 and v is bf16"),
        (T | {"q": T["q"].cfloat()}, "", "C64"),
        (T | {"q": T["q"].long()}, "", "names no float format"),
        (changed(T, "q", (1, 2, 3, 4), np.nan), "", "q[1,2,3,4] is NaN"),
        (changed(T, "v", (0, 1, 2, 3), -np.inf), "", "v[0,1,2,3] is -inf"),
        (T | {"bias": torch.full((5, 9), np.inf)}, "", "bias[0,0] is inf"),
        (changed(call(torch.float64), "k", (0, 0, 0, 0), 1e300), "", "must fit float32"),
        (call(torch.float32), "dtype=f16", "does not hold it"),
        (T, "dtype=bf16", "dtype=bf16 contradicts q, which is f16"),
        (T, "hq=8", "hq=8 contradicts"),
        (T, "nk=10", "nk=10 contradicts"),
        (T, "nk=1,2,3", "3 lengths"),
        (T, "sinks=1", "no sinks"),
        (T, "alibi=1", "no alibi_slopes"),
        (T, "seed=3", "seed= means nothing"),
        (T, "page=16", "page= means nothing"),
        (T, "casual=1", "did you mean causal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tensors_and_keys_are_refused(verify, t, words, cause):
    verify.refuses(t, cause, words)


def test_truncated_files_are_refused(verify):
    folder = verify.save(each(T, torch.Tensor.numpy))
    single = verify.save(T)
    for given, file in [(folder, folder / "v.npy"), (single, single)]:
        for size in [file.stat().st_size - 1, 100, 7]:
            os.truncate(file, size)
            verify.refuses(given, "truncated")
        os.truncate(file, 0)
        verify.refuses(given, "empty")


def test_pickles_and_other_files_are_refused(verify, tmp_path):
    arrays = each(T, torch.Tensor.numpy)
    folder = verify.save(arrays | {"q": np.array([{}])})
    verify.refuses(folder, "q.npy: it is a pickled array")
    (folder / "q.npy").write_bytes(pickle.dumps(arrays["q"]))
    verify.refuses(folder, "pickle")
    torch.save(T, tmp_path / "saved.pt")
    np.savez(tmp_path / "saved.npz", **arrays)
    os.mkfifo(tmp_path / "pipe")
    verify.refuses(tmp_path / "saved.pt", "pickle")
    verify.refuses(tmp_path / "saved.npz", ".npz")
    verify.refuses(tmp_path / "pipe", "not a regular file")
    verify.refuses(tmp_path / "absent", "No such file")
    verify.refuses(tmp_path, "q is missing; found none")
