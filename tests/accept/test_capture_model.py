"""capture() on a transformers model: a small Llama, with GQA, that reads a prompt and decodes."""

import program
import pytest
import torch
from transformers import LlamaConfig, LlamaModel

import attnfuzz

LAYERS = 3


@pytest.mark.parametrize("padded", [False, True])
def test_every_call_verifies_and_serves_as_an_input(padded, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 256, "intermediate_size": 256, "vocab_size": 100}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    model = LlamaModel(LlamaConfig(num_hidden_layers=LAYERS, **sizes, **heads)).bfloat16().eval()
    tokens = torch.randint(100, (2, 51))
    kept = torch.arange(51) >= torch.tensor([[0], [7 * padded]])
    with torch.no_grad(), attnfuzz.capture(tmp_path / "calls") as files:
        cache = model(tokens[:, :50], attention_mask=kept[:, :50]).past_key_values
        model(tokens[:, 50:], attention_mask=kept, past_key_values=cache)

    assert len(files) == 2 * LAYERS
    for file in files:
        assert program.run("verify", file, "-o", tmp_path / file.stem).returncode == 0
    trials = list(attnfuzz.check("cpu_flash", *files, output=tmp_path / "sound").trials())
    assert [trial.verdict for trial in trials] == ["pass"] * len(files)
    assert ("mask=" if padded else "hkv=2 nq=50 nk=50 d=64 dtype=bf16 causal=1") in trials[0].case
    if not padded:  # the planted kernel takes no mask
        assert not attnfuzz.check("planted/tail_unmasked", *files, output=tmp_path / "faulty")
