"""What the stand-ins for FlashAttention and FlashInfer share."""

import torch


def require_lent(*tensors):
    """A copy would lie in PyTorch's own memory, which it can resize."""
    for tensor in tensors:
        assert not tensor.untyped_storage().resizable(), "the adapter made a copy"
        assert tensor.is_contiguous()


def attend(q, k, v, scale, causal, window, softcap):
    """One request, in float64, with positions first. Gives [nq, hq, d] and the LSE as [hq, nq]."""
    k, v = (t.double().repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
    scores = torch.einsum("ihc,jhc->hij", q.double(), k) * scale
    if softcap:
        scores = softcap * torch.tanh(scores / softcap)
    ahead = torch.arange(len(k)) - torch.arange(len(k) - len(q), len(k))[:, None]
    left, right = window[0], 0 if causal else window[1]
    hidden = ((ahead < -left) & (left >= 0)) | ((ahead > right) & (right >= 0))
    scores = scores.masked_fill(hidden, -torch.inf)
    out = torch.einsum("hij,jhc->ihc", scores.softmax(-1).nan_to_num(), v)
    return out.to(q.dtype), scores.logsumexp(-1)
