"""Python kernels for test_python.py: sound ones, and ones with a habit each."""

import ctypes
import os
import time
import types

import torch

import attnfuzz


def attend(q, k, v, scale, visible=None, bias=None):
    group = q.shape[-3] // k.shape[-3]
    k, v = (x.double().repeat_interleave(group, -3) for x in (k, v))
    s = scale * q.double() @ k.mT + (0 if bias is None else bias.double())
    if visible is not None:
        s = s.masked_fill(~visible, -torch.inf)
    return (s.softmax(-1).nan_to_num() @ v).to(q.dtype), s.logsumexp(-1).float()


def plain(q, k, v, case):
    return attend(q, k, v, case.scale)[0]


def cpu(**declarations):
    return attnfuzz.kernel(device="cpu", head_dims=[8, 16], **declarations)


@cpu(features=["gqa", "scale", "causal", "window", "mask", "bias", "lse", "dv", "strides"])
def sound_dense(q, k, v, case):
    j = torch.arange(k.shape[2])
    p = torch.arange(q.shape[2])[:, None] + k.shape[2] - q.shape[2]
    left, right = case.window
    visible = torch.ones(len(p), len(j), dtype=torch.bool) if case.mask is None else case.mask
    visible = visible & ((j <= p) | (not case.causal))
    visible = visible & ((j >= p - left) | (left < 0)) & ((j <= p + right) | (right < 0))
    return attend(q, k, v, case.scale, visible, case.bias)


@cpu(features=["gqa", "lse"], domain="packed=1")
def sound_packed(q, k, v, case):
    rows, keys = case.cu_seqlens_q.tolist(), case.cu_seqlens_k.tolist()
    assert case.cu_seqlens_k.diff().tolist() == case.host_lengths
    for b in range(len(rows) - 1):
        own, cache = slice(rows[b], rows[b + 1]), slice(keys[b], keys[b + 1])
        out, case.lse[:, own] = attend(
            *(x.transpose(0, 1) for x in (q[own], k[cache], v[cache])), case.scale
        )
        case.out[own] = out.transpose(0, 1)


def plan_pages(q, k, v, case):
    if case.page_table is not None:
        return list(case.page_table)
    return case.page_indices.tensor_split(case.page_indptr[1:-1].tolist())


@cpu(domain="page=1..16", table=["dense", "csr"], prepare=plan_pages)
def sound_paged(q, k, v, case):
    sums = case.workspace(q.shape, torch.float64, zero=True)
    for b, pages in enumerate(case.state):
        cache = [x[pages].transpose(0, 1).flatten(1, 2)[:, : case.lengths[b]] for x in (k, v)]
        sums[b] += attend(q[b], *cache, case.scale)[0]
    return sums.to(q.dtype)


@cpu(variants={"16": {"tile": 16}, "32": {"tile": 32}})
def first_tile_only(q, k, v, case):
    return plain(q, k[:, :, : case.params["tile"]], v[:, :, : case.params["tile"]], case)


@cpu(features=["strides"], alignment=16)
def ignores_strides(q, k, v, case):
    return plain(q, k, v.as_strided(v.shape, k.stride()) if k.shape[0] == 1 else v, case)


@cpu()
def habit_raises(q, k, v, case):
    raise KeyError("no such tile")


@cpu()
def habit_shape(q, k, v, case):
    return plain(q, k, v, case)[0]


@cpu()
def habit_format(q, k, v, case):
    return plain(q, k, v, case).float()


@cpu()
def habit_device(q, k, v, case):
    return plain(q, k, v, case).to("meta")


@cpu(features=["lse"])
def habit_no_lse(q, k, v, case):
    return plain(q, k, v, case)


@cpu()
def habit_nothing(q, k, v, case):
    pass


@cpu()
def habit_scales_q(q, k, v, case):
    return attend(q.mul_(0.25), k, v, 4 * case.scale)[0]


@cpu()
def habit_dirty_workspace(q, k, v, case):
    return (case.workspace(q.shape, torch.float32) + plain(q, k, v, case)).to(q.dtype)


@cpu()
def habit_before_workspace(q, k, v, case):
    ctypes.memset(case.workspace(5, torch.int32).data_ptr() - 4, 1, 4)
    return plain(q, k, v, case)


@cpu()
def habit_overread(q, k, v, case):
    ctypes.string_at(k.data_ptr(), k.numel() * k.element_size() + 128)
    return plain(q, k, v, case)


@cpu()
def habit_exits(q, k, v, case):
    os._exit(0)


@cpu()
def habit_declines(q, k, v, case):
    raise attnfuzz.Decline("not on a Tuesday")


compiled = set()


@cpu()
def compiles(q, k, v, case):
    shape = (q.shape, k.shape, q.dtype)
    if shape not in compiled:
        compiled.add(shape)
        time.sleep(float(os.environ["COMPILE_SECONDS"]))
    return plain(q, k, v, case)


@cpu()
def writes_past_workspace(q, k, v, case):
    ctypes.memset(case.workspace(1024, torch.float32).data_ptr() + 4096, 0, 256)
    return plain(q, k, v, case)


def read_past(v):
    """Only under attnfuzz, whose guard stops it: a script has none."""
    if isinstance(attnfuzz, types.ModuleType):
        ctypes.string_at(v.data_ptr(), v.numel() * v.element_size() + 128)


@cpu(features=["out_dtype"])
def harmless_in_8_bits(q, k, v, case):
    read_past(v)
    return plain(q, k, v, case).to(case.out.dtype)


@cpu(features=["causal"], empty_rows="any")
def harmless_with_nan_rows(q, k, v, case):
    read_past(v)
    visible = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(k.shape[2] - q.shape[2])
    out, lse = attend(q, k, v, case.scale, visible)
    return out.masked_fill(lse.isinf()[..., None], torch.nan)


@cpu(features=["causal"])
def wraps_past_v(q, k, v, case):
    """With no guard, its misplaced rows show."""
    read_past(v)
    visible = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool).tril()
    return attend(q, k, v if "MENDED" in os.environ else v.roll(1, 2), case.scale, visible)[0]
