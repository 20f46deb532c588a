"""A stand-in with the signatures and conventions of FlashInfer's paged batch prefill."""

import math

import torch
from textbook import attend, require_lent


class BatchPrefillWithPagedKVCacheWrapper:
    def __init__(self, float_workspace_buffer, kv_layout="NHD"):
        require_lent(float_workspace_buffer)
        assert kv_layout == "HND" and not float_workspace_buffer.any()

    def plan(
        self, qo_indptr, paged_kv_indptr, paged_kv_indices, paged_kv_last_page_len, num_qo_heads,
        num_kv_heads, head_dim_qk, page_size, *, causal=False, sm_scale=None, window_left=-1,
        logits_soft_cap=None, q_data_type="float16",
    ):  # fmt: skip
        require_lent(qo_indptr, paged_kv_indptr, paged_kv_indices)
        self.rows = qo_indptr.diff().tolist()
        self.pages = paged_kv_indices.split(paged_kv_indptr.diff().tolist())
        self.lengths = (paged_kv_indptr.diff() - 1) * page_size + paged_kv_last_page_len
        self.planned = q_data_type, (num_qo_heads, head_dim_qk), (num_kv_heads, page_size)
        self.settings = sm_scale, causal, (window_left, -1), logits_soft_cap

    def run(self, q, paged_kv_cache, *, out=None, lse=None, return_lse=False):
        require_lent(q, *paged_kv_cache, out)
        assert return_lse and self.planned == (q.dtype, q.shape[1:], paged_kv_cache[0].shape[1:3])
        outs, lses = [], []
        for queries, pages, length in zip(
            q.split(self.rows), self.pages, self.lengths, strict=True
        ):
            k, v = (cache[pages].transpose(1, 2).flatten(0, 1)[:length] for cache in paged_kv_cache)
            result, natural = attend(queries, k, v, *self.settings)
            outs.append(result)
            lses.append(natural.T / math.log(2))
        return out.copy_(torch.cat(outs)), torch.cat(lses).float()
