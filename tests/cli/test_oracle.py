"""The oracle's exact output, against statements of attention that share no code with it."""

import mpmath
import pytest
import torch
from textbook import FEATURES, PAIRS, attention, golden


@pytest.mark.parametrize("words", ["", *FEATURES, *PAIRS])
def test_exact_agrees_with_pytorch(run, tmp_path, words):
    keys, t = golden(run, tmp_path, words)
    out, lse, used = attention(keys, t)
    torch.testing.assert_close(t["exact"][used], out[used], rtol=1e-11, atol=1e-11)
    torch.testing.assert_close(t["exact_lse"][used], lse[used], rtol=1e-12, atol=1e-12)
    assert (t["limit"][used] >= 0).all()


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "words",
    [
        "values=normal",
        "values=huge dtype=bf16",
        "values=abyss dtype=f32",
        "values=peaked softcap=20 sinks=1",
        "values=negative bias=large sinks=1",
    ],
)
def test_exact_agrees_with_mpmath(run, tmp_path, words):
    keys, t = golden(run, tmp_path, f"b=1 hq=1 nq=3 nk=11 d=4 scale=0.75 {words}")
    q, k, v = (mpmath.matrix(t[name][0, 0].tolist()) for name in "qkv")
    with mpmath.workprec(300):
        scores = q * k.T * 0.75
        if cap := float(keys.get("softcap", 0)):
            scores = scores.apply(lambda s: cap * mpmath.tanh(s / cap))
        if "bias" in t:
            scores += mpmath.matrix(t["bias"][0, 0].tolist())
        for i in range(q.rows):
            weights = scores[i, :].apply(mpmath.exp)
            total = sum(weights) + (mpmath.exp(t["sinks"].item()) if "sinks" in t else 0)
            # A float64 score is off by a few roundings of its size, and a weight by as much.
            bound = 2**-48 * (1 + mpmath.norm(scores[i, :], mpmath.inf))
            assert abs(mpmath.log(total) - t["exact_lse"][0, 0, i].item()) <= bound
            for c, exact in enumerate(weights * v / total):
                error = abs(exact - t["exact"][0, 0, i, c].item())
                assert error <= bound * mpmath.norm(v[:, c], mpmath.inf)
