"""lean and gqa_decode, at the places where they cut a row and merge it again."""

import pytest

pytestmark = pytest.mark.gpu

CUTS = [
    # Every key counts once, wherever a part ends.
    "hq=8 hkv=1 nq=1 nk=1|31|33|513|4099 d=64|128 values=count",
    # Parts with no key, entries with no key, and entries with no query. A sink counts once.
    "hq=6 hkv=2 nq=3,0,1,16 nk=5000,70,0,9 d=64 causal=1 sinks=0|1",
    # A part that some rows of its tile do not see.
    "hq=2 hkv=1 nq=16 nk=3000 d=128 window=5,0|2040,3 values=pointer",
    # One part outweighs the others by more than float32's range.
    "hq=4 hkv=2 nq=2 nk=9000 d=64 dtype=bf16 values=ramp strength=15 position=0|1",
    # Pages that straddle tiles.
    "hq=4 hkv=1 nq=2 nk=2500,17 d=64 page=7 table=dense|csr",
]


@pytest.mark.parametrize("case", CUTS)
@pytest.mark.parametrize("family", ["lean", "gqa_decode"])
def test_every_variant_merges_its_parts(verdicts, family, case):
    assert verdicts(f"{family}/*", case) == {"pass"}


def test_lean_ends_when_its_blocks_run_in_many_waves(verdicts):
    case = "hq=24 nq=16 nk=65536,1024,40000 d=16 values=bands repeats=4"
    assert verdicts("lean/crowded", case) == {"pass"}


def test_gqa_decode_keeps_the_order_of_an_8_bit_caches_channels(verdicts):
    case = "b=2 hq=8 hkv=2 nq=1 nk=777 d=64|128 dtype=f16|bf16 kv_dtype=e4m3|e5m2 descale=batch"
    assert verdicts("gqa_decode", case) == {"pass"}
