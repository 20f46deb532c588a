"""Saved tensors as the inputs of a trial. A file of golden vectors stands for a captured call."""

import pytest
from conftest import declaring, keys_of

pytestmark = pytest.mark.sanitize


@pytest.fixture
def saved(run):
    def save(words, name="Call 1.SafeTensors"):
        assert run("check", "-k", "cpu_flash", words, "--save-tensors", name, "-o", "gold").stdout
        return name

    return save


@pytest.mark.parametrize(
    "words",
    [
        "hq=4 hkv=2 nq=5,3 nk=40,9 d=16 kv_dtype=e4m3 descale=head sinks=1 alibi=1 window=7,0",
        "b=2 hq=2 nq=9 nk=33 d=8 dv=24 mask=random mask_broadcast=h bias=normal bias_broadcast=bq",
    ],
)
def test_a_file_gives_the_errors_of_the_case_that_made_it(words, saved, run, trials):
    assert run("check", "-k", "cpu_flash", saved(words), "-o", "file").returncode == 0
    assert run("check", "-k", "cpu_flash", "--cases-from", "file", "-o", "again").returncode == 0
    (generated,), (read,), (again,) = trials("gold"), trials("file"), trials("again")
    assert generated["ulps"] == read["ulps"] and read == again
    assert keys_of(read)["tensors"] == "Call%201.SafeTensors"
    assert "spread" in generated and "spread" not in read


def test_the_values_are_laid_out_as_the_kernel_needs(saved, run, trials, plugins):
    file = saved("b=2 hq=2 nq=9 d=16 dtype=f32 q_layout=sbhd")
    for name, domain in [("fits", "layout=bshd"), ("cannot", "layout=bshd d=64")]:
        run("check", "-k", plugins / "declared.so", file, "-o", name, env=declaring(domain=domain))
    (fits,), (cannot,) = trials("fits"), trials("cannot")
    assert fits["verdict"] == "pass" and keys_of(fits)["q_layout"] == "bshd"
    assert (cannot["verdict"], cannot["detail"]) == ("declined", "it needs d=64")


def test_a_file_that_is_no_call_is_refused(refused, tmp_path):
    (tmp_path / "calls").mkdir()
    (tmp_path / "calls/cut.safetensors").write_bytes(b"\x40\0\0\0\0\0\0\0{")
    assert "calls/cut.safetensors: it is truncated" in refused("check", "calls")
    assert "under 768 characters" in refused("check", "tensors=" + "x" * 768)
