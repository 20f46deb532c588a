"""flash_wgmma's drift on long rows, and the faults that its 8-bit limit must still show."""

import json

import pytest
from program import run, seconds_to_find

pytestmark = pytest.mark.gpu

BIN_OF_ONE_ULP = 4


def trials(folder, *args):
    done = run("check", *args, "-o", folder)
    lines = (folder / "results.jsonl").read_text().splitlines()
    found = [trial for trial in map(json.loads, lines) if "verdict" in trial]
    if any(trial["verdict"] == "declined" and "sm_90" in trial["detail"] for trial in found):
        pytest.skip(found[0]["detail"])
    return done.returncode, found


def largest_ulps(trial):
    """Rounded up to a power of two."""
    first, counts = trial["ulps"].split(":")
    return 2.0 ** (int(first) + len(counts.split()) - 1 - BIN_OF_ONE_ULP)


def test_promotion_keeps_constant_values_within_one_ulp_at_a_million_keys(tmp_path):
    dtypes, variants = ["f16", "bf16", "e4m3"], ["promote", "direct"]
    kernels = [word for variant in variants for word in ("-k", f"flash_wgmma/{variant}")]
    case = f"hq=2 nq=128 nk=1048576 d=64 values=constant dtype={'|'.join(dtypes)}"
    status, found = trials(tmp_path, *kernels, *case.split())
    assert status == 0, found
    largest = {}
    for trial in found:
        dtype = dict(word.split("=") for word in trial["case"].split())["dtype"]
        *_, outward, ulps = map(float, trial["sums"].split())
        largest[trial["kernel"], dtype] = worst = largest_ulps(trial)
        print(f"\n{trial['kernel']:20}{dtype:5} mean {outward / ulps:+.2f}, at most {worst:g} ulp")
    assert all(largest["flash_wgmma/promote", dtype] <= 1 for dtype in dtypes)
    assert all(largest["flash_wgmma/direct", dtype] > 1 for dtype in ("f16", "e4m3"))


@pytest.mark.parametrize("fault", ["dropped_keys", "saturated_p"])
def test_an_8_bit_fault_is_found_within_a_minute_and_is_not_the_originals(fault, tmp_path):
    trials(tmp_path / "card", "-k", "flash_wgmma/direct", "nq=1")
    seconds = seconds_to_find(f"planted/wgmma_{fault}", 1, tmp_path)
    print(f"\n{fault}: {seconds:.1f} s")
    assert seconds < 60
    (finding,) = tmp_path.glob("planted/*/findings/*.case")
    _, (original,) = trials(tmp_path / "original", "-k", "flash_wgmma/direct", finding)
    print(f"{original['case']}: the original's verdict is {original['verdict']}")
    # A fault can exceed even a limit that is too wide to vouch for the original.
    assert original["verdict"] in ("pass", "inconclusive")
