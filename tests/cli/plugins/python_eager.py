"""Unfused attention in PyTorch. With no bias, its two roundings of a score mostly pass for one."""

import torch

import attnfuzz
from attnfuzz._phrases import visibility

FEATURES = "gqa scale causal window chunk first_keys mask lse dv out_dtype strides channel_strides"


@attnfuzz.kernel(
    device="cpu",
    dtypes="f32 f16 bf16",
    features=FEATURES,
    domain="nk=1..5000",
    align=("top-left", "bottom-right"),
)
def eager(q, k, v, case):
    k, v = (x.float().repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    s = ((q.float() @ k.mT).to(q.dtype).float() * case.scale).to(q.dtype).float()
    if visible := visibility(case):
        b, h, i, j = torch.meshgrid([torch.arange(n) for n in s.shape], indexing="ij")
        p = i if case.align == "top-left" else i + s.shape[3] - s.shape[2]
        names = {"b": b, "h": h, "i": i, "j": j, "p": p, "mask": case.mask}
        s = s.masked_fill(~eval(visible, names), -torch.inf)
    weights = s.softmax(-1).nan_to_num().to(q.dtype).float()
    return (weights @ v).to(case.out.dtype), s.logsumexp(-1)
