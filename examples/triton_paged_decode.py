"""A narrow kernel to copy: decoding from a paged cache, for one model's shape, with a workspace.

    attnfuzz fuzz -k triton_paged_decode.py     # or on the CPU, with TRITON_INTERPRET=1

Each request's pages are cut into parts. One launch leaves each part's maximum, denominator and
weighted sum in the workspace, and a second merges them. The domain keeps the fuzzer to the shape.
"""

import torch
import triton
import triton.language as tl

import attnfuzz

INTERPRETED = triton.knobs.runtime.interpret
HKV, GROUP, D, PAGE, PARTS = (tl.constexpr(size) for size in (2, 4, 128, 16, 4))
LEAST = tl.constexpr(-float("inf"))


@triton.jit(do_not_specialize=["table_stride"])
def reduce_part(q, k, v, page_table, lengths, tops, totals, sums, table_stride, scale):
    program = tl.program_id(0).to(tl.int64)
    part, kv_head, request = program % PARTS, program // PARTS % HKV, program // PARTS // HKV
    heads = program // PARTS * GROUP + tl.arange(0, GROUP)  # counted over all requests
    slots, channels = tl.arange(0, PAGE), tl.arange(0, D)
    queries = tl.load(q + heads[:, None] * D + channels).to(tl.float32)
    length = tl.load(lengths + request)
    share = tl.cdiv(tl.cdiv(length, PAGE), PARTS)

    top = tl.full([GROUP], LEAST, tl.float32)
    total = tl.zeros([GROUP], tl.float32)
    weighted = tl.zeros([GROUP, D], tl.float32)
    index = part * share
    while index < tl.minimum((part + 1) * share, tl.cdiv(length, PAGE)):
        page = tl.load(page_table + request * table_stride + index).to(tl.int64)
        places = ((page * HKV + kv_head) * PAGE + slots[:, None]) * D + channels
        filled = index * PAGE + slots < length  # the rest of the last page may hold NaN
        keys = tl.load(k + places, filled[:, None], 0.0).to(tl.float32)
        values = tl.load(v + places, filled[:, None], 0.0).to(tl.float32)
        scores = tl.where(filled, tl.sum(queries[:, None, :] * keys, 2) * scale, LEAST)
        old_top, top = top, tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp(scores - top[:, None]), tl.exp(old_top - top)
        total = total * decay + tl.sum(weights, 1)
        weighted = weighted * decay[:, None] + tl.sum(weights[:, :, None] * values, 1)
        index += 1

    tl.store(tops + heads * PARTS + part, top)
    tl.store(totals + heads * PARTS + part, total)
    tl.store(sums + (heads[:, None] * PARTS + part) * D + channels, weighted)


@triton.jit
def merge_parts(out, tops, totals, sums):
    head = tl.program_id(0).to(tl.int64)
    parts, channels = head * PARTS + tl.arange(0, PARTS), tl.arange(0, D)
    top = tl.load(tops + parts)
    best = tl.max(top, 0)
    shares = tl.exp(top - tl.where(best == LEAST, 0.0, best))  # a request may have no key
    total = tl.sum(shares * tl.load(totals + parts), 0)
    weighted = tl.sum(shares[:, None] * tl.load(sums + parts[:, None] * D + channels), 0)
    tl.store(out + head * D + channels, weighted / tl.where(total == 0, 1.0, total))


@attnfuzz.kernel(
    device="cpu" if INTERPRETED else "cuda",
    dtypes=["f16"],
    domain="hq=8 hkv=2 nq=1 d=128 page=16" + (" b=1..3 nk=0..200" if INTERPRETED else ""),
    contract="f32",
    deterministic=True,
    batch_invariant=True,
)
def decode(q, k, v, case):
    """Split-KV decoding from a paged cache, in Triton."""
    b, hq, _, d = q.shape
    rows = b * hq * PARTS.value
    parts = [case.workspace(shape, torch.float32) for shape in (rows, rows, (rows, d))]
    table = case.page_table
    reduce_part[(rows // GROUP.value,)](
        q, k, v, table, case.lengths, *parts, table.stride(0), case.scale
    )
    merge_parts[(b * hq,)](case.out, *parts)
    return case.out
