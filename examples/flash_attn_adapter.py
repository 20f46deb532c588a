"""FlashAttention 2's variable-length call, on packed tensors as they lie.

attnfuzz fuzz -k flash_attn_adapter.py
"""

from flash_attn import flash_attn_varlen_func

import attnfuzz


@attnfuzz.kernel(
    device="cuda",
    dtypes=["f16", "bf16"],
    features=["gqa", "causal", "window", "softcap", "lse"],
    domain="packed=1 d=8..256:8",
    layout="bshd",
    empty_lse="+inf",
    contract="flash tanh_approx max_score=1e7",
)
def varlen(q, k, v, case):
    """flash_attn_varlen_func."""
    if not len(q):
        raise attnfuzz.Decline("there is no query")
    out, lse, _ = flash_attn_varlen_func(
        q,
        k,
        v,
        case.cu_seqlens_q,
        case.cu_seqlens_k,
        max(case.host_q_lengths),
        max(case.host_lengths),
        softmax_scale=case.scale,
        causal=case.causal,
        window_size=case.window,
        softcap=case.softcap,
        return_attn_probs=True,
    )
    return out, lse
