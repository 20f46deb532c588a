"""What the program and the library answer, as Python values."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal


class Error(Exception):
    """Bad input, or a harness that reached no verdict: what the program's status 2 means."""


@dataclasses.dataclass(frozen=True)
class Timing:
    """The time of one case that passed."""

    median_us: float
    noise: float
    samples: int
    tflops: float
    tbps: float


@dataclasses.dataclass(frozen=True)
class Trial:
    """One kernel on one case. `record` is its whole line of results.jsonl."""

    kernel: str
    case: str
    verdict: Literal["pass", "fail", "declined", "inconclusive"]
    worst: float
    kind: str | None
    detail: str | None
    replay: str | None
    timing: Timing | None
    record: Mapping[str, Any] = dataclasses.field(repr=False)


def _fields_of(kind: type, record: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: record.get(field.name) for field in dataclasses.fields(kind)}


def read_trial(line: bytes) -> Trial:
    """Parse a line of results.jsonl."""
    record = json.loads(line)
    fields = _fields_of(Trial, {**record, "record": record})
    if fields["timing"]:
        fields["timing"] = Timing(**_fields_of(Timing, fields["timing"]))
    return Trial(**fields)


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. It is true if nothing wrong was found."""

    ok: bool
    folder: Path
    report: str

    def __bool__(self) -> bool:
        return self.ok

    def trials(self) -> Iterator[Trial]:
        """Read every trial, in order."""
        with (self.folder / "results.jsonl").open("rb") as lines:
            yield from (t for t in map(read_trial, lines) if not {"format", "fixed"} & {*t.record})

    def findings(self) -> list[Trial]:
        """Read the one trial that stands for each cause. Known findings are left out."""
        return [trial for trial in self.trials() if "finding" in trial.record]
