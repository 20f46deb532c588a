"""FlashInfer's batch prefill over a paged cache. `plan` is not timed, and `run` is.

attnfuzz fuzz -k flashinfer_adapter.py
"""

import flashinfer
import torch

import attnfuzz

WORKSPACE_BYTES = 128 << 20


def plan(q, k, v, case):
    _, hq, d = q.shape
    _, hkv, page_size, _ = k.shape
    workspace = case.workspace(WORKSPACE_BYTES, torch.uint8, zero=True)
    wrapper = flashinfer.BatchPrefillWithPagedKVCacheWrapper(workspace, "HND")
    last_page_lengths = (case.lengths - 1) % page_size + 1
    wrapper.plan(
        case.cu_seqlens_q,
        case.page_indptr,
        case.page_indices,
        last_page_lengths,
        hq,
        hkv,
        d,
        page_size,
        causal=case.causal,
        sm_scale=case.scale,
        window_left=case.window[0],
        logits_soft_cap=case.softcap,
        q_data_type=q.dtype,
    )
    return wrapper


@attnfuzz.kernel(
    device="cuda",
    dtypes=["f16", "bf16"],
    head_dims=[64, 128, 256],
    features=["gqa", "causal", "softcap", "lse"],
    domain="packed=1 page=1..256 nq=1.. nk=nq.. window=-1..,-1 q_layout=bshd out_layout=bshd",
    table="csr",
    lse="base2",
    contract="flash rounded_sum tanh_approx max_score=1e7",
    prepare=plan,
)
def prefill(q, k, v, case):
    """BatchPrefillWithPagedKVCacheWrapper."""
    out, lse = case.state.run(q, (k, v), out=case.out, return_lse=True)
    return out, lse.T
