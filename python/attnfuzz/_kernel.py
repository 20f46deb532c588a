"""The decorator that declares a function to be a kernel under test."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from types import MethodType
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


class Decline(Exception):
    """Raised by a kernel that does not take a case. The message is the reason."""


@dataclass(frozen=True)
class Declaration:
    """A kernel as attnfuzz/kernel.h has it. The library reads and checks the words."""

    function: Callable[..., Any]
    device: str
    formats: str
    features: str
    domain: str
    conventions: str
    contract: str
    alignment: int
    variants: Mapping[str, Mapping[str, Any]]
    prepare: Callable[..., Any] | None


def declaration_of(candidate: object) -> Declaration | None:
    """Decorators above ours pass the mark on, and what they add is under test too."""
    found = getattr(candidate, "__dict__", {}).get("__attnfuzz__")
    if isinstance(found, Declaration) and callable(candidate):
        return replace(found, function=candidate)
    return None


def _markable(function: Function) -> Function:
    """Give a function that is declared twice, or a method, a place for a mark of its own."""
    if not (declaration_of(function) or isinstance(function, MethodType)):
        return function
    return cast(Function, functools.wraps(function)(functools.partial(function)))


def _joined(items: object, separator: str) -> str:
    listed = items if isinstance(items, Iterable) and not isinstance(items, str) else [items]
    return separator.join(str(item).removeprefix("torch.") for item in listed)


def kernel(
    *,
    device: str = "cuda",
    dtypes: Iterable[object] = ("f16", "bf16"),
    head_dims: Iterable[int] | int | None = None,
    features: Iterable[str] = (),
    domain: str = "",
    layout: Iterable[str] | None = None,
    alignment: int = 0,
    align: Iterable[str] = "bottom-right",
    contract: str = "flash",
    variants: Mapping[str, Mapping[str, Any]] | None = None,
    prepare: Callable[..., Any] | None = None,
    **conventions: Iterable[str] | bool,
) -> Callable[[Function], Function]:
    """Declare `function(q, k, v, case)` to be an attention kernel. It stays callable as it was.

    Other keywords are the conventions of docs/kernels.md, as in `lse="base2"` or
    `deterministic=True`.
    """
    if device not in ("cpu", "cuda"):
        raise ValueError(f"device is 'cpu' or 'cuda', not {device!r}")
    named = variants or {}
    if not (isinstance(named, Mapping) and all(isinstance(it, Mapping) for it in named.values())):
        raise ValueError('variants gives each name a dictionary, as in {"small": {"tile": 16}}')
    rules = {"d": head_dims, "layout": layout}
    needs = [f"{key}={_joined(value, '|')}" for key, value in rules.items() if value is not None]
    means = [
        key if value is True else f"{key}={_joined(value, '|')}"
        for key, value in {"align": align, **conventions}.items()
        if value is not False
    ]

    def declare(function: Function) -> Function:
        function = _markable(function)
        function.__dict__["__attnfuzz__"] = Declaration(
            function=function,
            device=device,
            formats=_joined(dtypes, " "),
            features=_joined(features, " "),
            domain=" ".join([*needs, domain]).strip(),
            conventions=" ".join(means),
            contract=contract,
            alignment=alignment,
            variants=dict(named),
            prepare=prepare,
        )
        return function

    return declare
