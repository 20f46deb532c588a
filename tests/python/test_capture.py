"""capture(), and what the program does with its files."""

import os
import re
import shlex
import subprocess

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import scaled_dot_product_attention as imported_early

import attnfuzz
from attnfuzz._native import program

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def command(*words):
    return subprocess.run([program(), *words], capture_output=True, text=True)


def captured(*shapes, folder="calls", **options):
    with attnfuzz.capture(folder) as files:
        imported_early(*(torch.randn(shape).half() for shape in shapes), **options)
    (file,) = files
    return file


def checked(kernel, file):
    (trial,) = attnfuzz.check(kernel, file).trials()
    return trial


def test_a_transformer_gives_a_file_for_each_attention():
    model = torch.nn.Transformer(64, 4, 2, 1, 64, batch_first=True).eval().bfloat16()
    source, target = torch.randn(2, 33, 64).bfloat16(), torch.randn(2, 9, 64).bfloat16()
    masks = {
        "tgt_mask": model.generate_square_subsequent_mask(9, dtype=torch.bfloat16),
        "src_key_padding_mask": torch.arange(33) >= torch.tensor([[33], [20]]),
    }
    with torch.inference_mode(), attnfuzz.capture() as files:
        model(source, target, **masks)
    for file in files:
        assert command("verify", file).returncode == 0
    cases = [trial.case for trial in attnfuzz.check("cpu_flash", files[0].parent).trials()]
    assert [("bias=" in case, "causal=1" in case, "nq=9 nk=33" in case) for case in cases] == [
        (True, False, False),
        (True, False, False),
        (False, True, False),
        (False, False, True),
    ]
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize(
    ("shapes", "options", "words"),
    [
        ([(2, 4, 9, 16), (2, 2, 30, 16), (2, 2, 30, 8)], {"enable_gqa": True}, "hkv=2 .* dv=8"),
        ([(1, 6, 9, 16), (1, 2, 9, 16), (1, 3, 9, 16)], {"enable_gqa": True}, "hq=6 nq"),
        ([(9, 16), (30, 16), (30, 16)], {"is_causal": True}, "causal=1 align=top-left"),
        ([(3, 9, 16)] * 3, {"scale": -0.7}, "b=1 hq=3 .* scale=-0.7"),
        ([(2, 1, 9, 16), (1, 4, 5, 16), (1, 4, 5, 16)], {}, "b=2 hq=4 nq=9"),
        ([(2, 3, 2, 9, 16)] * 3, {"attn_mask": torch.rand(3, 1, 1, 9) < 0.7}, "b=6 .*cast=hq "),
        ([(2, 2, 9, 16)] * 3, {"attn_mask": torch.rand(9).expand(2, 2, 9, 9)}, "cast=bhq "),
    ],
)
def test_a_file_carries_its_settings(shapes, options, words):
    file = captured(*shapes, **options)
    assert command("verify", file).returncode == 0
    trial = checked("cpu_flash", file)
    assert trial.verdict == "pass" and re.search(words, trial.case), trial


def test_the_model_computes_what_it_did_and_autocast_shows():
    q = torch.randn(1, 2, 9, 16, requires_grad=True)

    def step():
        with torch.autocast("cpu"):
            out = imported_early(q, q, q)
        return out, *torch.autograd.grad(out.sum(), q)

    with attnfuzz.capture() as files:
        watched = step()
    assert all(map(torch.equal, watched, step()))
    (file,) = files
    assert torch.equal(load_file(file)["q"], q.bfloat16())


def test_a_limit_earlier_files_and_an_exception():
    first = captured(*[(9, 16)] * 3)
    q = torch.randn(9, 16)
    with pytest.raises(KeyError), attnfuzz.capture("calls", limit=2) as files:
        for _ in range(3):
            imported_early(q, q, q)
        raise KeyError
    assert sorted(first.parent.iterdir()) == [first, *files] and len(files) == 2
    refusal = pytest.raises(attnfuzz.Error, match="already active")
    with pytest.warns(match="saw no call"), attnfuzz.capture(), refusal, attnfuzz.capture():
        pass


def test_a_call_that_holds_no_values_goes_by():
    q = torch.randn(2, 9, 16)
    with pytest.warns(match="saw no call"), attnfuzz.capture():
        torch.func.grad(lambda x: imported_early(x, x, x).sum())(q)
        imported_early(q[:, :0], q, q)
        with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True):
            imported_early(q, q, q)


def test_a_call_with_dropout_is_only_an_input():
    with pytest.warns(match="dropout"):
        file = captured(*[(9, 16)] * 3, dropout_p=0.5)
    assert "out is missing" in command("verify", file).stderr
    assert checked("cpu_flash", file).verdict == "pass"


def test_a_failure_is_on_the_files_values_and_replays():
    file = captured((1, 16), (5, 16), (5, 16), folder="My Calls, #1 (50%) é")
    (finding,) = attnfuzz.check("planted/tail_unmasked", file.parent).findings()
    tensors = {name: tensor.double() for name, tensor in load_file(file).items()}
    lse = (tensors["q"] @ tensors["k"].mT / 4).logsumexp(-1).item()
    witness = finding.record["witness"]
    assert (witness["at"], witness["exact"]) == ("lse[0,0,0]", pytest.approx(lse))
    assert "spread" not in finding.record
    assert command(*shlex.split(finding.replay)[1:]).returncode == 1
    assert checked("planted/tail_unmasked", finding.case).worst == finding.worst


def test_shrinking_finds_a_generated_case():
    file = captured((2, 2, 30, 16), (2, 2, 70, 16), (2, 2, 70, 16))
    (finding,) = attnfuzz.check("planted/tail_unmasked", file, shrink=True).findings()
    assert "b=1 hq=1 nq=1 " in finding.case and "tensors=" not in finding.case


def test_a_call_is_timed_in_the_models_layout():
    q = torch.randn(2, 30, 4, 16).transpose(1, 2)
    with attnfuzz.capture() as files:
        imported_early(q, q.contiguous(), q, scale=0.25)
    (trial,) = attnfuzz.bench("cpu_flash", *files).trials()
    assert " q_layout=bshd v_layout=bshd tensors=" in trial.case and "scale" not in trial.case
    assert trial.timing.median_us > 0


def test_a_file_that_is_not_the_cases_is_refused():
    file = captured(*[(9, 16)] * 3)
    case = checked("cpu_flash", file).case
    with pytest.raises(attnfuzz.Error, match="contradicts the file, which has k_broadcast=none"):
        attnfuzz.check("cpu_flash", case, "k_broadcast=h")
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    for changed, cause in [
        ({name: tensor[..., :8].clone() for name, tensor in tensors.items()}, "which has d=8"),
        (tensors | {"k": tensors["k"] / 0}, "inputs must be finite"),
        ({"q": tensors["q"]}, "the tensor k is missing"),
    ]:
        save_file(changed, file)
        with pytest.raises(attnfuzz.Error, match=cause):
            attnfuzz.check("cpu_flash", case)
    os.remove(file)
    with pytest.raises(attnfuzz.Error, match="cannot read it"):
        attnfuzz.check("cpu_flash", case)
