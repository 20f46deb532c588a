"""What a Python kernel is given beside q, k and v."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(kw_only=True)
class Case:
    """One call's settings, with the meanings of attnfuzz/kernel.h.

    A tensor that the case does not have is None. Later releases may add fields.
    """

    scale: float
    causal: bool = False
    align: str = "bottom-right"
    softcap: float = 0.0
    window: tuple[int, int] = (-1, -1)
    first_keys: int = 0
    chunk: int = 0

    mask: Tensor | None = None  # [b, hq, nq, nk], boolean; true keeps
    bias: Tensor | None = None  # [b, hq, nq, nk]
    sinks: Tensor | None = None  # [hq]
    alibi_slopes: Tensor | None = None  # [hq]
    alibi_signed: bool = False
    q_descale: Tensor | None = None  # [b, hkv]
    k_descale: Tensor | None = None
    v_descale: Tensor | None = None

    lengths: Tensor | None = None  # [b], of the keys
    q_lengths: Tensor | None = None
    host_lengths: Sequence[int] = ()
    host_q_lengths: Sequence[int] = ()
    cu_seqlens_q: Tensor | None = None  # [b + 1]
    cu_seqlens_k: Tensor | None = None
    page_table: Tensor | None = None  # [b, pages of the longest entry]
    page_indptr: Tensor | None = None  # [b + 1]
    page_indices: Tensor | None = None

    out: Tensor  # for a kernel that writes its result in place
    lse: Tensor | None = None
    params: Mapping[str, Any] = field(default_factory=dict)  # of the variant
    state: Any = None  # what `prepare` returned
    # workspace(shape, dtype, zero=False) lends guarded memory until the call ends.
    workspace: Callable[..., Tensor]
