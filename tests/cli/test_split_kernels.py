"""split_window, masked_split and flash_bwd, where they cut their work and on each path of loads."""

import pytest

pytestmark = pytest.mark.gpu

CASES = {
    "split_window": [
        # Every key of the window counts once, in one part, in 33, and with several tiles in each.
        "hq=8 hkv=2 nq=8 nk=9|2055|9001 d=64|128 window=2047,2047|-1,3 values=count",
        # Pages that straddle tiles; parts, entries and rows with no key.
        "hq=6 hkv=2 nq=3,0,17,1 nk=2500,70,9,0 d=128 causal=1 page=7 table=dense|csr",
        # One part outweighs the others by more than float32's range.
        "hq=4 nq=2 nk=4000 d=64 values=ramp strength=15 position=0|1",
    ],
    "masked_split": [
        # Parts share the live tiles, across words of the bitmap, and some get none.
        "hq=2 nq=130 nk=4200 d=128 mask=blocks block=100 density=3|60 values=count",
        # The mask and the bias by rows that are aligned, and by element.
        "hq=2 nq=150 nk=512|515 d=64|128 mask=random bias=normal bias_dtype=f16|bf16|f32",
        "b=2 hq=2 nq=150 nk=512 d=128 mask=random mask_broadcast=h|q bias=inf bias_broadcast=b|q|k",
        # A block has six tiles, the last ragged, and a bias in bulk, in pieces or by element.
        "hq=34 nq=130 nk=643|648 spare=120 d=64|128 mask=random bias=normal bias_broadcast=none|q",
        # The cache's tail holds NaN, in the middle of a tile.
        "hq=2 nq=200,0,7 nk=300,128,640 spare=128 d=128 causal=1 bias=normal",
    ],
    "flash_bwd": [
        # A block takes several key tiles, and the heads of a group.
        "b=40 hq=4 hkv=2 nq=200 nk=700 d=64|128 window=150,20 grad=1",
        "hq=2 nq=150,0,3 nk=260,9,0 d=64|128 causal=1 mask=random bias=normal grad=1|q|k,bias",
        "b=2 hq=2 nq=70 nk=130 d=64 bias=normal bias_broadcast=bh|q grad=1",
    ],
}


@pytest.mark.parametrize(
    ("family", "case"), [(family, case) for family, cases in CASES.items() for case in cases]
)
def test_every_variant_passes(verdicts, family, case):
    assert verdicts(f"{family}/*", case) == {"pass"}
