"""A packed kernel whose backward pass reads past Q."""

import ctypes
import types

import torch

import attnfuzz


@attnfuzz.kernel(device="cpu", features=["packed", "grad"], contract="f32")
def reads_past_q(q, k, v, case):
    def backward(dq):
        """A guard stops the read. With no guard it fetches NaN."""
        if isinstance(attnfuzz, types.ModuleType):
            ctypes.string_at(q.data_ptr(), q.nbytes + 128)
        return dq * torch.nan

    wide = q.float()
    wide.register_hook(backward)
    rows, keys = case.host_q_lengths, case.host_lengths
    entries = zip(wide.split(rows), k.float().split(keys), v.float().split(keys), strict=True)
    attend = torch.nn.functional.scaled_dot_product_attention
    outs = [attend(*(x.transpose(0, 1) for x in entry)) for entry in entries]
    return torch.cat(outs, 1).transpose(0, 1).to(q.dtype)
