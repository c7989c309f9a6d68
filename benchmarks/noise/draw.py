"""Draws warnings and errors of `check` on applications, and prints each with its source."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.noise.labelling import by_lot, run_draw, warnings_and_errors


class DrawnFinding(NamedTuple):
    repository: str
    path: str
    line: int
    rule: str
    cause: str
    level: str
    message: str

    @property
    def key(self) -> tuple[object, ...]:
        return self[:5]

    @property
    def headline(self) -> str:
        return f"{self.level} {self.rule}: {self.message}"


def check(repository: str, folder: Path, pin: dict[str, str]) -> list[DrawnFinding]:
    rows = warnings_and_errors(folder, [pin["card"]])
    return [DrawnFinding(repository, *(r[key] for key in DrawnFinding._fields[1:])) for r in rows]


if __name__ == "__main__":
    sys.exit(run_draw("applications.toml", "{}-labels.jsonl", check, by_lot))
