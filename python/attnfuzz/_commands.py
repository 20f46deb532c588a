"""The program's commands as functions. The kernel runs in a worker, never in this process."""

import os
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from attnfuzz._kernel import declaration_of
from attnfuzz._native import program
from attnfuzz._results import Error, Run

Text = str | os.PathLike[str]
Kernel = Text | Callable[..., object]

# The files that commands above this process are importing, one a line.
_IMPORTING = "ATTNFUZZ_IMPORTING"


def new_folder(purpose: str) -> Path:
    """Name a folder beside those that the program makes."""
    now = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    return Path("attnfuzz-runs", f"{now}-{purpose}-{uuid.uuid4().hex[:8]}")


def _selector(kernel: Kernel) -> str:
    if not callable(kernel):
        return os.fspath(kernel)
    name = getattr(kernel, "__qualname__", repr(kernel))
    if not declaration_of(kernel):
        raise Error(f"{name} is not marked @attnfuzz.kernel(...)")
    module = sys.modules.get(getattr(kernel, "__module__", ""))
    file = getattr(module, "__file__", None)
    if not file or not os.path.isfile(file):
        why = "it was not defined in a file"
    else:
        for member, value in vars(module).items():
            if value is kernel:
                return f"{os.path.abspath(file)}:{member}"
        why = f"it is not at the top level of {file}"
    raise Error(f"the kernel {name} runs in another process, which cannot import it: {why}")


def _flags(options: Mapping[str, object]) -> Iterator[str]:
    for name, value in options.items():
        if value is not None and value is not False:
            yield f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")


def _environment(selector: str) -> dict[str, str]:
    """Let the worker import what this process can, and refuse a file that would start itself."""
    stem, ending, _ = selector.rpartition(".py")
    importing = os.environ.get(_IMPORTING, "").splitlines()
    if ending and (file := os.path.abspath(stem + ending)) in importing:
        raise Error(
            f"{file} starts a run whenever it is imported, and the run's worker imports it; "
            'put that call under `if __name__ == "__main__":`'
        )
    return os.environ | {
        _IMPORTING: "\n".join([*importing, file] if ending else importing),
        "ATTNFUZZ_PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(sys.path),
    }


def _run(command: str, kernel: Kernel, operands: Sequence[Text], options: dict[str, object]) -> Run:
    selector = _selector(kernel)
    folder = Path(str(options.pop("output", None) or new_folder(command))).absolute()
    done = subprocess.run(
        [program(), command, "-k", selector, "-o", folder, *_flags(options), "--", *operands],
        env=_environment(selector),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode not in (0, 1):
        said = (done.stderr + done.stdout).strip().removeprefix("attnfuzz: ")
        raise Error(said or f"the program ended with status {done.returncode}")
    sys.stderr.write(done.stderr)
    return Run(ok=done.returncode == 0, folder=folder, report=done.stdout)


def check(kernel: Kernel, *cases: Text, **options: object) -> Run:
    """Judge a kernel on cases (words, files, folders), or on the shipped corpus.

    `kernel` is a decorated function, or anything that -k takes. The keywords are the options of
    `attnfuzz check`, as in `shrink=True` or `min_judged=50`. Raises Error where it exits with 2.
    """
    return _run("check", kernel, cases, options)


def fuzz(kernel: Kernel, *domain: str, **options: object) -> Run:
    """Search for a case on which a kernel fails, as in `fuzz(mine, "d=64", time=30, seed=1)`."""
    return _run("fuzz", kernel, domain, options)


def bench(kernel: Kernel, *cases: Text, **options: object) -> Run:
    """Judge and time a kernel, as in `bench(mine, "hq=16 nq=1024..4096:1024 d=128")`."""
    return _run("bench", kernel, cases, options)
