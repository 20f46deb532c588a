"""The verdict inside a test that exists already."""

from pathlib import Path
from typing import Any

from attnfuzz import _lent
from attnfuzz._results import Error, Trial

_KEYS_FROM_TENSORS = ("nq", "nk", "scale", "softcap", "causal", "window", "first_keys", "chunk")


class Inconclusive(AssertionError):
    """Nothing was found wrong, but nothing was shown to be right either."""


def assert_attention(
    out: Any,
    q: Any,
    k: Any,
    v: Any,
    *,
    contract: str | None = None,
    conventions: str | None = None,
    arch: str | Path | None = None,
    **more: Any,
) -> Trial:
    """Assert that every element of `out` is within its derived limit of the exact attention.

    Tensors are PyTorch's, NumPy's or any other with DLPack, indexed batch, head, position, channel
    unless `layout=` says otherwise. `more` holds the case's keys (`causal=True`, `window=(127, 0)`)
    and further tensors (`mask=`, `bias=`, `sinks=`, `lse=`); None stands for absent. With
    `dout=`, the gradients `dq=`, `dk=`, `dv=`, `dbias=` and `dsinks=` are judged too. Giving None
    for that of a tensor which requires one is an Error.

    Raises AssertionError for a wrong output, Inconclusive where the limit cannot tell, and Error
    for arguments that do not describe attention.
    """
    __tracebackhide__ = True
    tensors = {"q": q, "k": k, "v": v, "out": out}
    keys = {}
    for name, value in more.items():
        if hasattr(value, "__dlpack__") and name not in _KEYS_FROM_TENSORS:
            tensors[name] = value
        elif value is not None:
            keys[name] = value
    if "dout" in tensors:
        keys.setdefault("grad", 1)  # a tensor's `grad` may be None, which must not pass unseen
        for name, tensor in tensors.items():
            if more.get(f"d{name}", ...) is None and getattr(tensor, "requires_grad", False):
                raise Error(f"d{name} is None, though {name} requires a gradient")
    trial = _lent.verify(tensors, keys, contract, conventions, arch)
    if trial.verdict == "pass":
        return trial
    case = trial.case.partition(" ")[2].partition(" values=")[0]
    about = f"{trial.detail}\n  case      {case}\n  contract  {contract or 'flash'}"
    if trial.verdict != "fail":
        raise Inconclusive(f"attention could not be judged: {about}")
    times = f", up to {trial.worst:.3g} times its limit" if trial.kind == "limit" else ""
    raise AssertionError(f"attention is wrong{times}: {about}")
