"""A case's meaning as PyTorch source, for flex_attention's mods and for a script's reference.

The phrases speak of the score `s` of query `i`, at the position `p`, and key `j`, in head `h` of
entry `b`. Their other names are fields of Case.
"""

import dataclasses
import re

from attnfuzz._case import Case

_FIELDS = [field.name for field in dataclasses.fields(Case) if field.name not in ("out", "lse")]


def fields_in(source: str) -> list[str]:
    """Return the fields of Case that the source reads."""
    return [name for name in _FIELDS if re.search(rf"(?<![.\w]){name}\b(?!=)", source)]


def visibility(case: Case) -> str:
    """Return the condition on which a key is visible, or nothing if all are."""
    left, right = case.window
    in_window = f"(j >= p - {left})"
    if case.first_keys:
        in_window = f"({in_window} | (j < {case.first_keys}))"
    conditions = (
        (case.causal, "(j <= p)"),
        (left >= 0, in_window),
        (right >= 0, f"(j <= p + {right})"),
        (case.chunk, f"(j // {case.chunk} == p // {case.chunk})"),
        (case.mask is not None, "mask[b, h, i, j]"),
    )
    return " & ".join(phrase for applies, phrase in conditions if applies)


def score_steps(case: Case) -> list[str]:
    """Return the statements that change a scaled score."""
    distance = "(p - j)" if case.alibi_signed else "(p - j).abs()"
    steps = (
        (case.softcap, f"s = {case.softcap} * torch.tanh(s / {case.softcap})"),
        (case.bias is not None, "s = s + bias[b, h, i, j]"),
        (case.alibi_slopes is not None, f"s = s - alibi_slopes[h] * {distance}"),
    )
    return [phrase for applies, phrase in steps if applies]


def position(case: Case, nq: int, nk: int) -> str:
    return "p = i" if case.align == "top-left" or nq == nk else f"p = i + {nk - nq}"
