"""The `attnfuzz_test` fixture. pytest finds it through the package's entry point."""

from collections.abc import Callable
from pathlib import Path

import pytest

from attnfuzz._commands import Kernel, check, fuzz, new_folder
from attnfuzz._results import Error, Run

_STAGES = ("corpus", "fuzz")
_FUZZ_ONLY: tuple[str, ...] = ("time", "runs", "seed")


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the options that a nightly run would change."""
    group = parser.getgroup("attnfuzz")
    group.addoption("--attnfuzz-time", metavar="SECONDS", help="to fuzz each kernel (default: 10)")
    group.addoption("--attnfuzz-seed", metavar="N", help="of each fuzz run (default: 0)")
    group.addoption("--attnfuzz-output", metavar="FOLDER", type=Path, help="keep the runs here")


def _fuzz_options(config: pytest.Config, budget: dict[str, object]) -> dict[str, object]:
    """Let pytest's command line override the test, and the test the defaults."""
    options: dict[str, object] = {"seed": 0, "time": None if budget.get("runs") else 10, **budget}
    if seconds := config.getoption("attnfuzz_time"):
        options |= {"time": seconds, "runs": None}
    if seed := config.getoption("attnfuzz_seed"):
        options["seed"] = seed
    return options


@pytest.fixture(params=_STAGES)
def attnfuzz_test(request: pytest.FixtureRequest, tmp_path: Path) -> Callable[..., Run]:
    """Make two tests of `attnfuzz_test(kernel)`: one over the corpus, and one short fuzz run.

    `cases=` replaces the shipped corpus. `time=`, `runs=` and `seed=` are for the fuzz run, and any
    other option of the two commands is for both. A failure shows the shrunk case and its replay.
    """
    runs = request.config.getoption("attnfuzz_output") or tmp_path

    def test(kernel: Kernel, *, cases: str | Path | None = None, **options: object) -> Run:
        __tracebackhide__ = True
        budget = {name: options.pop(name) for name in _FUZZ_ONLY if name in options}
        options["output"] = runs / new_folder(request.param).name
        try:
            if request.param == "corpus":
                run = check(kernel, *filter(None, [cases]), shrink=True, **options)
            else:
                run = fuzz(kernel, **_fuzz_options(request.config, budget), **options)
        except Error as error:
            raise pytest.fail.Exception(f"attnfuzz: {error}", pytrace=False) from None
        if not run.ok:
            pytest.fail(run.report, pytrace=False)
        return run

    return test
