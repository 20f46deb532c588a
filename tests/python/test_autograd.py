"""Gradients of Python kernels, of PyTorch's back ends, and in assert_attention."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import attnfuzz

KERNELS = """
import attnfuzz
import torch

def attend(q, k, v, case):
    k, v = (x.float().repeat_interleave(q.shape[-3] // k.shape[-3], -3) for x in (k, v))
    s = q.float() @ k.mT * case.scale
    if case.bias is not None:
        s = s + case.bias
    sinks = torch.tensor([-torch.inf]) if case.sinks is None else case.sinks
    s = torch.cat([s, sinks.view(-1, 1, 1).expand(*s.shape[:-1], 1)], -1)
    return (s.softmax(-1)[..., :-1] @ v).to(q.dtype)

def declared(features, domain=""):
    return attnfuzz.kernel(device="cpu", features=features, domain=domain, contract="f32")

@declared("gqa bias sinks strides grad", "bias=none|normal|large")
def dense(q, k, v, case):
    return attend(q, k, v, case)

@declared("packed paged grad")
def ragged(q, k, v, case):
    starts, outs = case.cu_seqlens_q.tolist(), []
    for b, keys in enumerate(case.host_lengths):
        if case.page_table is None:
            first = case.cu_seqlens_k[b]
            kk, vv = (x[first : first + keys].transpose(0, 1) for x in (k, v))
        else:
            kk, vv = (x[case.page_table[b]].transpose(0, 1).flatten(1, 2)[:, :keys] for x in (k, v))
        outs.append(attend(q[starts[b] : starts[b + 1]].transpose(0, 1), kk, vv, case))
    return torch.cat(outs, 1).transpose(0, 1)

@declared("bias grad")
def halved(q, k, v, case):
    if case.bias is not None:
        case.bias = (case.bias.float() + case.bias.detach().float()) / 2
    return attend(q, (k.float() + k.detach().float()) / 2, v, case)

@declared("grad")
def in_place(q, k, v, case):
    assert not case.out.requires_grad
    case.out.copy_(attend(q, k, v, case))
    if case.out.requires_grad:
        case.out.register_hook(refuse_to_keep)

def refuse_to_keep(_):
    '''As what torch.compile makes does.'''
    assert not torch._C._autograd._get_current_graph_task_keep_graph()

@attnfuzz.kernel(device="cpu", features="sinks grad")
def sinks_off(q, k, v, case):
    if case.sinks is not None and case.sinks.requires_grad:
        case.sinks.register_hook(lambda dsinks: 1.27 * dsinks)
    return attend(q, k, v, case)

@declared("grad")
def detached(q, k, v, case):
    return attend(q, k, v, case).detach()
"""


@pytest.fixture(autouse=True)
def kernels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(attnfuzz.__file__).parents[1]), prepend=os.pathsep)
    Path("mine.py").write_text(KERNELS)


def test_a_sound_kernel_passes_with_every_gradient():
    run = attnfuzz.fuzz("mine.py:dense", "grad=q..|k..|v..|bias..|sinks..", seed=1, runs=200)
    assert run, run.report
    assert "dbias" in run.report and "dsinks" in run.report


def test_packed_and_paged_gradients_find_their_places_and_are_timed():
    run = attnfuzz.bench("mine.py:ragged", "hq=2 nq=5,0,9 nk=20,3,33 packed=1 page=0|16 grad=1")
    assert [trial.verdict for trial in run.trials()] == ["pass", "pass"], run.report
    assert "backward" in run.report


def test_a_timed_backward_pass_has_a_graph_of_its_own():
    run = attnfuzz.bench("mine.py:in_place", "nq=5 nk=7 d=4 grad=1")
    assert run and "backward" in run.report, run.report


def test_a_wrong_gradient_is_found_and_its_script_shows_it():
    run = attnfuzz.fuzz("mine.py:halved", "bias=none", seed=1, stop_at_first=True)
    (finding,) = run.findings()
    assert " grad=k " in finding.case and finding.detail.startswith("dk[")
    (script,) = run.folder.glob("findings/*.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stdout.startswith("dk[") and "AssertionError" in done.stderr


@pytest.mark.parametrize("name", ["k", "bias"])
def test_a_script_works_out_a_gradient_for_itself(name):
    case = f"b=2 hq=2 nq=3 nk=5 d=4 bias=normal bias_broadcast=h grad={name}"
    run = attnfuzz.check("mine.py:halved", case, shrink=False)
    (script,) = run.folder.glob("findings/*.py")
    assert "MPFR" not in script.read_text()
    said = subprocess.run([sys.executable, script], capture_output=True, text=True).stdout.split()
    assert float(said[2]) == pytest.approx(float(said[-1]) / 2, rel=2**-10)


def test_rounding_to_8_bits_is_not_offered_for_a_plain_fault():
    run = attnfuzz.check("mine.py:sinks_off", "nq=3 nk=5 d=8 sinks=1 grad=sinks", shrink=False)
    assert "no explanation fits" in run.report and "e4m3" not in run.report


def test_an_output_with_no_graph_is_named():
    trial = attnfuzz.check("mine.py:detached", "nq=4 grad=1", shrink=False).findings()[0]
    assert trial.kind == "error" and "autograd cannot differentiate" in trial.detail


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch:flash is the GPU's here")
def test_pytorchs_cpu_flash_accumulates_dv_in_16_bits_past_32_queries():
    cases = "hq=8 nq=32|64 nk=128 d=16 dtype=bf16 values=peaked grad=v"
    narrow = attnfuzz.check("torch:flash", cases, contract="flash", shrink=False)
    assert [trial.verdict for trial in narrow.trials()] == ["pass", "fail"]
    assert attnfuzz.check("torch:flash", cases)


def test_assert_attention_judges_gradients():
    torch.manual_seed(0)
    q, k, v = (torch.randn(1, 2, 9, 8, requires_grad=True) for _ in "qkv")
    out = torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    given = {"causal": True, "dout": torch.randn_like(out)}
    with pytest.raises(attnfuzz.Error, match="needs dq, dk, dv"):
        attnfuzz.assert_attention(out, q, k, v, **given)
    out.backward(given["dout"])
    with pytest.raises(attnfuzz.Error, match="dk is None, though k requires a gradient"):
        attnfuzz.assert_attention(out, q, k, v, dq=q.grad, dk=None, **given)
    attnfuzz.assert_attention(out, q, k.detach(), v, dq=q.grad, dk=None, **given)
    attnfuzz.assert_attention(out, q, k, v, dq=q.grad, dk=k.grad, dv=v.grad, **given)
    with pytest.raises(AssertionError, match=r"dv\[0,"):
        attnfuzz.assert_attention(out, q, k, v, dv=v.grad * 1.001, **given)
