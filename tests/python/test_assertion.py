"""assert_attention, on tensors that PyTorch and NumPy computed."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention as sdpa

import attnfuzz
from attnfuzz import assert_attention


def inputs(nq=20, nk=45, hkv=4, dtype=torch.float16):
    generator = torch.Generator().manual_seed(1)
    shapes = [(2, 4, nq, 32), (2, hkv, nk, 32), (2, hkv, nk, 32)]
    return [torch.randn(shape, generator=generator).to(dtype) for shape in shapes]


def exactly(q, k, v, **options):
    return sdpa(q.double(), k.double(), v.double(), **options).to(q.dtype)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_right_output_passes(dtype):
    q, k, v = inputs(hkv=2, dtype=dtype)
    trial = assert_attention(exactly(q, k, v, enable_gqa=True), q.requires_grad_(), k, v)
    assert trial.verdict == "pass" and trial.worst < 1
    assert "b=2 hq=4 hkv=2 nq=20 nk=45 d=32" in trial.case


def test_one_wrong_element_is_named():
    q, k, v = inputs()
    out = exactly(q, k, v)
    out[1, 2, 7, 3] += 0.01
    with pytest.raises(AssertionError, match=r"times its limit: out\[1,2,7,3\] is .*, should be"):
        assert_attention(out, q, k, v)


def test_the_wrong_diagonal_fails_with_a_hint():
    q, k, v = inputs()
    out = exactly(q, k, v, is_causal=True, scale=0.3)
    assert_attention(out, q, k, v, causal=True, align="top-left", scale=0.3, mask=None)
    with pytest.raises(AssertionError, match="is_causal needs align=top-left"):
        assert_attention(out, q, k, v, causal=True, scale=0.3)


def test_a_mask_a_bias_lengths_and_the_lse():
    q, k, v = inputs()
    mask = (torch.arange(45) % 3 > 0).expand(20, 45)
    bias = torch.linspace(-2, 2, 4 * 45).reshape(4, 1, 45)
    lengths = torch.tensor([45, 9])
    visible = mask & (torch.arange(45) < lengths.reshape(2, 1, 1, 1))
    scores = (q.double() @ k.double().mT / 32**0.5 + bias).masked_fill(~visible, -torch.inf)
    out, lse = (scores.softmax(-1) @ v.double()).half(), scores.logsumexp(-1).float()
    assert_attention(out, q, k, v, mask=mask, bias=bias, nk=lengths, lse=lse)
    with pytest.raises(AssertionError, match=r"lse\["):
        assert_attention(out, q, k, v, mask=mask, bias=bias, nk=[45, 9], lse=lse + 0.01)


def test_views_are_read_where_they_lie():
    q, k, v = inputs(nk=90)
    k, v = k[:, :1, 1::2].expand(2, 4, 45, 32), v[:, :, 45:]
    tensors = [tensor.transpose(1, 2) for tensor in (exactly(q, k, v), q, k, v)]
    assert_attention(*tensors, layout="bshd")


def test_a_sign_that_pytorch_has_yet_to_apply_counts():
    q, k, v = inputs(dtype=torch.float32)
    out = exactly(q, k, v)
    assert_attention(torch.complex(out, -out).conj().imag, q, k, v)
    with pytest.raises(AssertionError, match="attention is wrong"):
        assert_attention(torch.complex(out, out).conj().imag, q, k, v)


def test_keys_and_options_as_pytorch_and_pathlib_spell_them():
    q, k, v = inputs(nk=20)
    arch = Path(__file__).parents[2] / "profiles/any.profile"
    out = exactly(q, k, v, is_causal=True)
    trial = assert_attention(out, q, k, v, causal=torch.tensor(True), dtype=q.dtype, arch=arch)
    assert " causal=1 " in trial.case


def test_numpy_arrays_reversed_and_read_only():
    q, k, v = (tensor.numpy() for tensor in inputs())
    out = exactly(*inputs()).numpy()
    assert_attention(out, q, k[:, :, ::-1], v[:, :, ::-1], mask=np.broadcast_to(True, (20, 45)))


def test_8_bit_inputs():
    q, k, v = inputs(dtype=torch.float8_e4m3fn)
    out = sdpa(q.double(), k.double(), 2 * v.double()).bfloat16()
    trial = assert_attention(out, q, k, v, v_descale=torch.tensor(2.0), contract="f32")
    assert "dtype=e4m3" in trial.case


def test_a_limit_that_cannot_tell_is_no_pass():
    q, k, v = inputs(nq=2, nk=2, dtype=torch.bfloat16)
    v[:, :, 0], v[:, :, 1] = 1, -1 + 2**-8
    with pytest.raises(attnfuzz.Inconclusive, match="could not be judged"):
        assert_attention(exactly(0 * q, k, v), 0 * q, k, v)
    with pytest.raises(attnfuzz.Inconclusive, match="could not be judged"):
        assert_attention(exactly(q, k, v), q, k, v, contract="flash max_score=1")


def test_the_callers_flushing_of_subnormals_neither_counts_nor_changes():
    q, k, v = inputs(dtype=torch.float32)
    q, k = q * 2.0**-128, k * 2.0**124
    out = exactly(q, k, v, scale=4)
    usual = assert_attention(out, q, k, v, scale=4)
    torch.set_flush_denormal(True)
    try:
        assert assert_attention(out, q, k, v, scale=4) == usual
        assert not (torch.tensor([1e-39]) * 2).any()
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"is_causal": True}, "did you mean causal"),
        ({"maks": torch.ones(45, dtype=torch.bool)}, "unknown tensor 'maks'; did you mean mask"),
        ({"mask": torch.zeros(45)}, "name an additive mask bias"),
        ({"out": torch.zeros(2, 4, 21, 32)}, "q and out differ"),
        ({"out": [1.0]}, "out is a list"),
        ({"k": torch.zeros(2, 4, 0, 32)}, "k is empty"),
        ({"q": torch.full((2, 4, 20, 32), torch.nan)}, "inputs must be finite"),
        ({"q": torch.zeros(2, 4, 20, 32, dtype=torch.complex64)}, "does not read"),
        ({"contract": "flush_all"}, "flush_all"),
        ({"arch": "kepler"}, "kepler"),
    ],
)
def test_bad_arguments_are_no_verdict(change, cause):
    q, k, v = inputs()
    with pytest.raises(attnfuzz.Error, match=cause):
        assert_attention(**{"out": exactly(q, k, v), "q": q, "k": k, "v": v} | change)
