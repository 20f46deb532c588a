"""Attention in float64 PyTorch, and the cases on which the oracle is held against it."""

import itertools
import math

import torch
from safetensors.torch import load_file

BASE = "b=2 hq=4 nq=19 nk=70 d=16 dtype=f16 seed=5"
FEATURES = [
    "hkv=2",
    "dv=24",
    "d=13",
    "nq=75",
    "nq=19,7",
    "nk=70,0",
    "nk=33,70 spare=5",
    "scale=-0.7",
    "causal=1",
    "causal=1 align=top-left",
    "window=9,3",
    "window=5,-1 first_keys=4",
    "chunk=16",
    "mask=random mask_empty=rows",
    "mask=blocks block=8 mask_broadcast=bh",
    "bias=normal bias_broadcast=q",
    "bias=inf bias_dtype=f32",
    "bias=least",
    "softcap=1.5",
    "alibi=absolute",
    "alibi=signed",
    "sinks=1",
    "dtype=f32",
    "dtype=bf16",
    "dtype=e4m3 descale=batch",
    "kv_dtype=e5m2 descale=head",
    "out_dtype=f32",
    "packed=1",
    "page=16",
    "layout=bshd",
    "k_broadcast=h",
    "values=peaked",
]


def keys_of(words):
    return dict(word.split("=") for word in words.split())


PAIRS = [
    f"{a} {b}"
    for a, b in itertools.combinations(FEATURES, 2)
    if not keys_of(a).keys() & keys_of(b).keys()
]


def golden(run, tmp_path, words):
    """The case's keys and its saved tensors, in float64."""
    keys = keys_of(f"{BASE} {words}")
    typed = [f"{key}={value}" for key, value in keys.items()]
    done = run("check", "-k", "cpu_flash", *typed, "--save-tensors", "golden", "-o", "run")
    assert (tmp_path / "golden").exists(), done.stderr
    return keys, {name: t.double() for name, t in load_file(tmp_path / "golden").items()}


def lengths(keys, name):
    return torch.tensor([int(n) for n in keys[name].split(",")]).view(-1, 1, 1, 1)


def attention(keys, t):
    """The comment on afz_problem in kernel.h, line by line. Returns out, lse and the used rows."""
    hq, d = t["q"].shape[1], t["q"].shape[3]

    def by_query_head(x):
        return x.repeat_interleave(hq // x.shape[1], dim=1)

    def descaled(name):
        descale = t.get(f"{name}_descale", torch.ones(1, 1))
        return by_query_head(t[name]) * by_query_head(descale)[..., None, None]

    q, k, v = map(descaled, "qkv")
    nq, nk = lengths(keys, "nq"), lengths(keys, "nk")
    i, j = torch.arange(q.shape[2])[:, None], torch.arange(k.shape[2])
    p = i + (0 if keys.get("align") == "top-left" else nk - nq)

    s = q @ k.mT * torch.tensor(float(keys.get("scale", d**-0.5)), dtype=torch.float32).item()
    if cap := float(keys.get("softcap", 0)):
        s = cap * torch.tanh(s / cap)
    s = s + t.get("bias", 0)
    if "alibi" in keys:
        distance = j - p if keys["alibi"] == "signed" else -(p - j).abs()
        s = s + t["alibi_slopes"].view(-1, 1, 1) * distance

    left, right = map(int, keys.get("window", "-1,-1").split(","))
    visible = (j < nk) & (t.get("mask", torch.ones(())) != 0) & (s > -math.inf)
    if "causal" in keys:
        visible = visible & (j <= p)
    if right >= 0:
        visible = visible & (j <= p + right)
    if left >= 0:
        visible = visible & ((j >= p - left) | (j < int(keys.get("first_keys", 0))))
    if chunk := int(keys.get("chunk", 0)):
        visible = visible & (p >= 0) & (j // chunk == p // chunk)

    sinks = t.get("sinks", torch.tensor([-math.inf]).double()).view(-1, 1, 1)
    s = torch.cat([s.where(visible, -math.inf), sinks.expand(*s.shape[:3], 1)], dim=-1)
    out = s.softmax(-1).nan_to_num(0)[..., :-1] @ v.where(j[:, None] < nk, 0)
    return out, s.logsumexp(-1), (i < nq)[..., 0].expand(s.shape[:3])
