"""A stand-in with the signature and conventions of FlashAttention 2's variable-length call."""

import torch
from textbook import attend, require_lent


def flash_attn_varlen_func(
    q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, dropout_p=0.0,
    softmax_scale=None, causal=False, window_size=(-1, -1), softcap=0.0, alibi_slopes=None,
    deterministic=False, return_attn_probs=False, block_table=None,
):  # fmt: skip
    require_lent(q, k, v, cu_seqlens_q, cu_seqlens_k)
    assert cu_seqlens_q.dtype == cu_seqlens_k.dtype == torch.int32 and return_attn_probs
    queries, keys = cu_seqlens_q.diff().tolist(), cu_seqlens_k.diff().tolist()
    assert (max_seqlen_q, max_seqlen_k) == (max(queries), max(keys))
    requests = zip(q.split(queries), k.split(keys), v.split(keys), strict=True)
    settings = softmax_scale, causal, window_size, softcap
    outs, lses = zip(*(attend(*request, *settings) for request in requests), strict=True)
    lse = torch.cat(lses, 1).float()
    return torch.cat(outs), lse.masked_fill(lse == -torch.inf, torch.inf), None
