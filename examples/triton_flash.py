"""A Triton kernel to copy: tiled online softmax with GQA, a causal mask and the log-sum-exp.

    attnfuzz fuzz -k triton_flash.py                        # each variant, on the GPU
    TRITON_INTERPRET=1 attnfuzz fuzz -k triton_flash.py     # on the CPU, in Triton's interpreter

The tile sizes are variants, and not an autotuner's choice, so that a finding replays.
"""

import math

import triton
import triton.language as tl

import attnfuzz

INTERPRETED = triton.knobs.runtime.interpret


@triton.jit
def row_pointers(tensor, strides, entry, head, rows, D: tl.constexpr):
    start = tensor + entry * strides[0] + head * strides[1]
    return start + rows[:, None].to(tl.int64) * strides[2] + tl.arange(0, D)[None, :]


@triton.jit(do_not_specialize=["hq", "group", "nq", "nk", "diagonal"])
def forward(
    q, k, v, out, lse, q_strides, k_strides, v_strides, out_strides,
    hq, group, nq, nk, diagonal, scale_log2,
    D: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    tile = tl.program_id(0) % tl.cdiv(nq, QUERIES)
    pair = (tl.program_id(0) // tl.cdiv(nq, QUERIES)).to(tl.int64)
    entry, head = pair // hq, pair % hq
    rows = tile * QUERIES + tl.arange(0, QUERIES)
    queries = tl.load(row_pointers(q, q_strides, entry, head, rows, D), rows[:, None] < nq, 0.0)

    top = tl.full([QUERIES], -float("inf"), tl.float32)
    total = tl.zeros([QUERIES], tl.float32)
    sums = tl.zeros([QUERIES, D], tl.float32)
    first = 0
    while first < tl.minimum(nk, (tile + 1) * QUERIES + diagonal):
        columns = first + tl.arange(0, KEYS)
        present = columns[:, None] < nk
        keys = tl.load(row_pointers(k, k_strides, entry, head // group, columns, D), present, 0.0)
        values = tl.load(row_pointers(v, v_strides, entry, head // group, columns, D), present, 0.0)
        visible = (columns[None, :] < nk) & (columns[None, :] <= rows[:, None] + diagonal)
        scores = tl.where(visible, tl.dot(queries, tl.trans(keys)) * scale_log2, -float("inf"))

        new_top = tl.maximum(top, tl.max(scores, 1))
        shift = tl.where(new_top == -float("inf"), 0.0, new_top)  # the row has seen no key yet
        weights = tl.exp2(scores - shift[:, None])
        rescale = tl.exp2(top - shift)
        total = total * rescale + tl.sum(weights, 1)
        # The contract's one rounding of P.
        sums = tl.dot(weights.to(values.dtype), values, sums * rescale[:, None])
        top = new_top
        first += KEYS

    total = tl.where(total == 0, 1.0, total)  # an empty row gives zeros, and minus infinity
    result = (sums / total[:, None]).to(queries.dtype)
    tl.store(row_pointers(out, out_strides, entry, head, rows, D), result, rows[:, None] < nq)
    tl.store(lse + pair * nq + rows, top + tl.log2(total), rows < nq)


@attnfuzz.kernel(
    device="cpu" if INTERPRETED else "cuda",
    dtypes=["f16"] if INTERPRETED else ["f16", "bf16"],  # the interpreter cannot multiply bf16
    head_dims=[64, 128],
    features=["causal", "gqa", "scale", "lse"],
    layout=["bhsd", "bshd"],
    domain="b=1..2 hq=1..4 nq=1..200 nk=1..300" if INTERPRETED else "",
    lse="base2",
    deterministic=True,
    variants={
        "64x64": {"QUERIES": 64, "KEYS": 64, "num_warps": 4},
        "128x32": {"QUERIES": 128, "KEYS": 32, "num_warps": 4},
        "128x128": {"QUERIES": 128, "KEYS": 128, "num_warps": 8},
    },
)
def flash(q, k, v, case):
    """Tiled online softmax in Triton."""
    b, hq, nq, d = q.shape
    _, hkv, nk, _ = k.shape
    tensors = q, k, v, case.out
    diagonal = nk - nq if case.causal else nk
    forward[(b * hq * triton.cdiv(nq, case.params["QUERIES"]),)](
        *tensors, case.lse, *(tensor.stride()[:3] for tensor in tensors),
        hq, hq // hkv, nq, nk, diagonal, case.scale / math.log(2), D=d, **case.params,
    )  # fmt: skip
    return case.out, case.lse
