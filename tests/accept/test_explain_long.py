"""explain on every planted CPU fault that gives wrong values, and on every allowance's kernel.

tests/causes.json has a pattern for the start of each fault's right explanation.
"""

import json
import re
from pathlib import Path

import pytest
from program import ROOT, planted, run

CAUSES = json.loads((ROOT / "tests" / "causes.json").read_text())

# A search is slow to meet the first two, and mostly meets the others as a crash.
GIVEN = {
    "length_16": "nq=1 nk=65552 d=1",
    "dropped_tile": "hq=2 nq=1 nk=262144 d=64 values=bands",
    "v_bytes_32": "hq=2 nq=4 nk=9 d=16 v_gap=0,2147483504,0,0",
    "v_stride_of_k": "nq=4 nk=9 d=16 v_gap=0,0,8,0",
    "stride_zero": "b=2 nq=4 nk=2 d=4 k_broadcast=b",
    "page_straddled": "nq=4 nk=4 d=2 page=1 seed=2",
    "packed_starts": "b=2 nq=2 nk=9 d=16 packed=1",
    "strides_cached": "hq=2 nq=4 nk=9 d=16\nthen\nhq=2 nq=4 nk=9 d=16 v_layout=bshd",
}


def row_of(label: str, output: str) -> str:
    rows = re.findall(rf"^  {label} +(.*(?:\n {{12}}.*)*)", output, re.MULTILINE)
    return " ".join("".join(rows).split())


def failing_case(fault: str, seed: int, folder: Path) -> Path:
    if fault in GIVEN:
        folder.mkdir()
        (folder / "given.case").write_text(GIVEN[fault])
        return folder / "given.case"
    search = ["--seed", seed, "--time", 120, "--stop-at-first", "-o", folder]
    assert run("fuzz", "-k", f"planted/{fault}", *search).returncode == 1, fault
    return next(folder.glob("findings/*.case"))


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_most_faults_get_their_cause_and_none_a_wrong_one(seed: int, tmp_path: Path) -> None:
    assert {f"planted/{fault}" for fault in CAUSES} <= set(planted("cpu"))
    unexplained, wrong = [], []
    for fault, right in CAUSES.items():
        done = run("explain", "-k", f"planted/{fault}", failing_case(fault, seed, tmp_path / fault))
        assert done.returncode == 1, f"{fault}: {done.stdout}{done.stderr}"
        cause = row_of("cause", done.stdout)
        print(f"{fault}: {cause} | {row_of('when', done.stdout)}", flush=True)
        if cause.startswith("no explanation fits"):
            unexplained.append(fault)
        elif not re.match(right, cause):
            wrong.append(fault)
    named = len(CAUSES) - len(unexplained) - len(wrong)
    print(f"seed {seed}: {named} of {len(CAUSES)} right; none for {unexplained}; wrong: {wrong}")
    assert not wrong
    assert named >= 0.8 * len(CAUSES)


def roundings(contract: str) -> set[str]:
    """Without the words that state facts, which no output shows."""
    return {word for word in contract.split() if not word.startswith(("splits=", "max_score="))}


def test_the_contract_of_each_kernel_with_an_allowance_is_recovered() -> None:
    done = run("explain", "-k", "allowance/*")
    print(done.stdout)
    found = re.findall(r'\.contract = "(.*)"', done.stdout)
    declared = re.findall(r"^ {12}((?:f32|flash).*)", done.stdout, re.MULTILINE)
    assert done.returncode == 0
    assert len(found) == run("list").stdout.count("\nallowance/")
    assert list(map(roundings, found)) == list(map(roundings, declared))


@pytest.mark.gpu
def test_a_cuda_kernel_gets_its_cause() -> None:
    done = run("explain", "-k", "planted/cuda_tail_unmasked", "hq=4 nq=77 nk=333")
    print(done.stdout)
    assert re.match(CAUSES["tail_unmasked"], row_of("cause", done.stdout))
    assert row_of("when", done.stdout) == "only when nk % 64 != 0 and causal=0"


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("kernel", "contract"),
    [("flash_mma", "flash"), ("naive", "flash normalised_p rounded_scores")],
)
def test_a_cuda_kernel_gets_its_contract(kernel: str, contract: str) -> None:
    done = run("explain", "-k", kernel)
    print(done.stdout)
    assert done.returncode == 0
    assert f'.contract = "{contract}",' in done.stdout
