"""The path through a GPU. tests/accept/test_gpu_long.py has the long runs."""

import shutil
import subprocess

import pytest
from conftest import ROOT, findings, keys_of, run_script, wait_until

pytestmark = pytest.mark.gpu

# Spins for about three seconds if there are seven keys, and is wrong otherwise.
SPINNER = """
#include <attnfuzz/attnfuzz.h>
__global__ void spin(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
}
static int launch(const afz_problem *p, void *stream) {
    spin<<<1, 1, 0, (cudaStream_t)stream>>>(p->nk == 7 ? 6000000000LL : 0);
    return cudaGetLastError();
}
const afz_kernel *afz_plugin_kernel(int index) {
    static afz_kernel k = {AFZ_INTERFACE_VERSION, sizeof k, "spinner"};
    k.device = AFZ_CUDA, k.formats = "f16", k.launch = launch;
    return index ? nullptr : &k;
}
"""

WAITER = """
import attnfuzz, torch

@attnfuzz.kernel(device="cuda", dtypes=["f16"])
def waiter(q, k, v, case):
    torch.cuda._sleep(60_000_000_000)  # about half a minute
    torch.cuda.synchronize()
"""

# Right, but for a read at AT in V or a workspace, which it makes no use of.
STRAY = """
import os

import attnfuzz, torch, triton
import triton.language as tl

@triton.jit
def peek(x, y, at):
    tl.store(y, tl.load(x + at))

@attnfuzz.kernel(device="cuda", dtypes=["f16"])
def stray(q, k, v, case):
    x = v if os.environ["IN"] == "v" else case.workspace(256, v.dtype)
    peek[(1,)](x, v.new_empty(1), int(os.environ["AT"]))
    return ((case.scale * q.double() @ k.double().mT).softmax(-1) @ v.double()).half()
"""


@pytest.fixture
def nvcc(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("there is no nvcc")

    def build(source, *flags):
        shared = ["-O2", "-arch=native", "-shared", "-Xcompiler", "-fPIC", "-I", ROOT / "include"]
        subprocess.run(["nvcc", *shared, *flags, source, "-o", tmp_path / "mine.so"], check=True)

    return build


def test_the_built_in_kernels_pass_the_corpus(run, trials):
    assert run("check", "-o", "run").returncode == 0
    passed = {trial["kernel"] for trial in trials("run") if trial["verdict"] == "pass"}
    assert passed == {"naive", "flash_mma/128x64", "flash_mma/128x128", "flash_mma/64x64"}


def test_mpfr_alone_agrees_with_the_gpu(run, trials):
    check = ["check", "-k", "flash_mma", "b=2 hq=2 nq=9 nk=70,33 d=16 dtype=bf16 causal=1 sinks=1"]
    assert run(*check, "-o", "gpu").returncode == 0
    assert run(*check, "--oracle", "mpfr", "-o", "mpfr").returncode == 0
    assert trials("gpu")[0]["ulps"] == trials("mpfr")[0]["ulps"]


def test_a_short_kernel_is_timed_cold_from_a_graph(run, trials):
    assert run("bench", "-k", "flash_mma", "hq=64 hkv=8 nq=1 nk=2048", "-o", "run").returncode == 0
    (trial,) = trials("run")
    assert trial["verdict"] == "pass"
    assert trial["timing"]["graph"]
    assert trial["timing"]["cold"]
    assert trial["timing"]["samples"] >= 5


def test_a_seeded_run_repeats_while_cupti_traces_its_launches(run, trials):
    for folder in ("first", "second"):
        done = run("fuzz", "-k", "flash_mma", "--seed", 1, "--runs", 400, "-o", folder)
        assert (done.returncode, done.stderr) == (0, "")  # a missing CUPTI would be mentioned
    assert [t["case"] for t in trials("first")] == [t["case"] for t in trials("second")]


def test_a_seeded_run_repeats_while_another_process_holds_a_third_of_the_gpu(run, trials):
    torch = pytest.importorskip("torch")
    search = ["fuzz", "-k", "flash_mma", "--seed", 1, "--runs", 400]
    assert run(*search, "-o", "alone").returncode == 0
    held = torch.empty(torch.cuda.mem_get_info()[1] // 3, dtype=torch.uint8, device="cuda")
    shared = run(*search, "-o", "shared")
    del held
    torch.cuda.empty_cache()
    assert shared.returncode == 0
    assert [t["case"] for t in trials("alone")] == [t["case"] for t in trials("shared")]


def test_the_example_passes(run, nvcc):
    nvcc(ROOT / "examples/cuda_plugin.cu")
    assert run("fuzz", "-k", "mine.so", "--seed", 1, "--runs", 1000).returncode == 0


def test_the_example_with_an_unmasked_tail_is_found(run, trials, nvcc):
    nvcc(ROOT / "examples/cuda_plugin.cu", "-DTAIL_UNMASKED")
    assert run("fuzz", "-k", "mine.so", "--seed", 1, "--runs", 500, "-o", "run").returncode == 1
    (finding,) = findings(trials("run"))
    assert " nq=1 nk=1 " in finding["case"]
    assert finding["needs"] == "nk no multiple of 64"


def test_a_fault_is_a_finding_and_the_run_goes_on(run, trials):
    assert (
        run("check", "-k", "planted/cuda_key_overread", "nq=1 nk=3|64", "-o", "run").returncode == 1
    )
    assert [trial.get("kind") for trial in trials("run")] == ["crash", None]


def test_a_race_between_blocks_is_stored_with_a_crowd_of_them_and_replays(run, trials):
    kernel = ["-k", "planted/cuda_arrival_order"]
    assert run("fuzz", *kernel, "--seed", 4, "--stop-at-first", "-o", "run").returncode == 1
    (finding,) = findings(trials("run"))
    for folder in "abcde":
        assert run("check", *kernel, f"run/{finding['finding']}", "-o", folder).returncode == 1
    smallest, stored = keys_of(finding), keys_of(trials("a")[0])
    assert int(smallest["b"]) * int(smallest["hq"]) < 256 <= int(stored["b"]) * int(stored["hq"])


def test_a_hang_is_a_finding_and_the_run_goes_on(run, trials, nvcc, tmp_path):
    (tmp_path / "spinner.cu").write_text(SPINNER)
    nvcc(tmp_path / "spinner.cu")
    assert run("check", "-k", "mine.so", "nq=1 nk=7|8", "--timeout", 1, "-o", "run").returncode == 1
    assert [trial["kind"] for trial in trials("run")] == ["hang", "unwritten"]


def test_a_first_call_that_waits_for_the_gpu_is_not_taken_to_be_compiling(start, trials, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "mine.py").write_text(WAITER)
    search = start("fuzz", "-k", "mine.py", "nq=1 nk=1 d=8", "--seed", 1, "-o", "run")
    results = tmp_path / "run/results.jsonl"
    wait_until(
        lambda: search.poll() is not None or (results.exists() and "verdict" in results.read_text())
    )
    assert (trials("run")[0]["kind"], trials("run")[0]["detail"]) == ("hang", "no answer in 5 s")


@pytest.mark.parametrize(("tensor", "at"), [("v", -1), ("v", 4 * 16), ("workspace", 256)])
def test_the_script_of_a_stray_read_faults(run, trials, tmp_path, monkeypatch, tensor, at):
    pytest.importorskip("triton")
    (tmp_path / "mine.py").write_text(STRAY)
    monkeypatch.setenv("IN", tensor)
    monkeypatch.setenv("AT", str(at))
    assert run("check", "-k", "mine.py", "nq=4 nk=4 d=16", "-o", "run").returncode == 1
    script = tmp_path / trials("run")[0]["script"]
    assert "illegal memory access" in run_script(script).stderr
    monkeypatch.setenv("AT", "0")
    mended = run_script(script)
    assert mended.returncode == 0, mended.stderr
