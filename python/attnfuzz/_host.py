"""Gives the library an afz_kernel for each Python kernel, and answers its calls."""

import contextlib
import ctypes
import inspect
import itertools
import sys
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch

from attnfuzz import _abi
from attnfuzz._call import Call, WrongResult
from attnfuzz._kernel import Declaration, Decline
from attnfuzz._script import ScriptWriter
from attnfuzz._worker import put
from attnfuzz._workspace import Overwrite

# After a case this large, PyTorch's cache may hold memory that the next case's tensors need.
_LARGE_PAIRS = 1 << 22


def _traceback(error: BaseException, declared: Declaration) -> str:
    """Leave this package's frames out. If there are no others, point to the function."""
    report = traceback.TracebackException.from_exception(error)
    own = Path(__file__).parent
    report.stack[:] = [frame for frame in report.stack if Path(frame.filename).parent != own]
    if not report.stack and (code := getattr(inspect.unwrap(declared.function), "__code__", None)):
        report.stack.append(
            traceback.FrameSummary(code.co_filename, code.co_firstlineno, code.co_name)
        )
    return "".join(report.format())


def _outcome(error: BaseException) -> tuple[str, str]:
    line = next((line for line in str(error).splitlines() if line.strip()), "")
    if isinstance(error, Decline):
        return "declined", line or "it gave no reason"
    if isinstance(error, torch.cuda.OutOfMemoryError):
        return "declined", "the GPU has too little memory for it"
    if isinstance(error, WrongResult | Overwrite):
        return "overwrite" if isinstance(error, Overwrite) else "error", line
    return "error", f"it raised {type(error).__name__}: {line}".removesuffix(": ")


def _warm() -> None:
    with contextlib.suppress(Exception):  # a kernel's first call will meet it again, and report it
        torch.ones(1, device="cuda").clone()


def _lift_compile_limit() -> bool:
    """Past its limit torch.compile raises, or runs the eager code in place of the code under test.

    Its settings take seconds to import, so this returns False until a kernel has imported them.
    """
    settings: Any = sys.modules.get("torch._dynamo.config")
    if settings:
        settings.recompile_limit = settings.accumulated_recompile_limit = 1 << 30
    return bool(settings)


class Host:
    def __init__(self, shared: _abi.Python, path: str, kernels: Mapping[str, Declaration]) -> None:
        self.shared = shared
        self.kernels = list(kernels.items())
        self.structs = [self._struct(index) for index in range(len(kernels))]
        self.calls: dict[int, Call] = {}  # by `state`; the first is on the library's own stage
        self.states = itertools.count(1)
        self.decoys = shared.decoys
        self.stream = 0
        self.compiles_freely = False
        self.declared = self.kernels[0][1]
        self.writer = ScriptWriter(path)
        shared.list = _abi.List(self._list)
        shared.gather = _abi.Gather(lambda: self._attempt(next(iter(self.calls.values())).gather))
        shared.reset = _abi.Action(self._reset)
        shared.warm = _abi.Action(_warm)

    def _struct(self, index: int) -> _abi.Kernel:
        name, declared = self.kernels[index]
        variants = (_abi.Variant * (len(declared.variants) + 1))()
        for number, variant in enumerate(declared.variants):
            variants[number] = _abi.Variant(str(variant).encode(), (number,))
        words = ("formats", "features", "domain", "conventions", "contract")
        return _abi.Kernel(
            version=_abi.INTERFACE_VERSION,
            size=ctypes.sizeof(_abi.Kernel),
            name=name.encode(),
            summary=(declared.function.__doc__ or "").strip().partition("\n")[0].encode(),
            device=declared.device == "cuda",
            alignment=declared.alignment,
            variants=variants,
            context=index,
            prepare=_abi.Prepare(self._prepare),
            release=_abi.Release(self._release),
            launch=_abi.Launch(lambda p, _: self._attempt(self.calls[p[0].state].launch)),
            backward=_abi.Launch(lambda p, _: self._attempt(self.calls[p[0].state].backward)),
            **{field: getattr(declared, field).encode() for field in words},
        )

    def _list(self, index: int) -> int | None:
        return ctypes.addressof(self.structs[index]) if index < len(self.structs) else None

    def _attempt(self, step: Callable[[], None]) -> int:
        try:
            step()
        except BaseException as error:
            outcome, detail = _outcome(error)
            put(self.shared, "outcome", outcome)
            put(self.shared, "detail", detail)
            if outcome == "error":
                put(self.shared, "traceback", _traceback(error, self.declared), keep_end=True)
            return 1
        return 0

    def _prepare(self, state: Any, problem: Any, stream: int | None) -> int:
        def prepare() -> None:
            p, poison = problem[0], self.shared.poison
            name, self.declared = self.kernels[p.context or 0]
            self.compiles_freely = self.compiles_freely or _lift_compile_limit()
            if stream and stream != self.stream:
                torch.cuda.set_stream(torch.cuda.ExternalStream(stream))
                self.stream = stream
            params = list(self.declared.variants.values())[p.params[0]] if p.params else {}
            call = Call(self.declared, p, params, poison)
            if self.shared.script.path:
                self.writer.add(self.shared.script, name, call)
                raise Decline("it was written as a script")
            call.prepare()
            decoys = () if call.timed else call.take_decoys()
            for index, decoy in enumerate(decoys):
                self.decoys[index] = (decoy.data_ptr(), decoy.nbytes, poison)
            self.shared.decoy_count = len(decoys)
            state[0] = number = next(self.states)
            self.calls[number] = call

        return self._attempt(prepare)

    def _release(self, state: int) -> None:
        if self.calls.pop(state).pairs > _LARGE_PAIRS and self.stream and not self.calls:
            torch.cuda.empty_cache()

    def _reset(self) -> None:
        for call in self.calls.values():
            call.workspaces.clear()
