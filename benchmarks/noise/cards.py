"""Draws from what the cards' dtypes, limits and known faults make `check` report."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from benchmarks.noise.labelling import by_lot, run_draw, warnings_and_errors

CARDS = ("mps", "mps-2.6", "musa-2.7.1", "npu", "xpu", "hpu", "mlu")
AT_MOST = 8  # from one repository, and of one cause
# Evidence of an absent kernel or name, and of what the cards knew before they had importers:
# float64 on MPS and Ascend, and float64 arithmetic and selu on MUSA.
LEFT_OUT = (
    *("no kernel in", "CPU fallbacks of", "public names"),
    *("error text in PyTorch", "ToKernelNpu.cpp", "BinaryNew.cpp", "Activation.cpp"),
)


class CardFinding(NamedTuple):
    repository: str
    path: str
    line: int
    cause: str
    card: str
    message: str

    @property
    def key(self) -> tuple[str, str, int, str]:
        return self.repository, self.path, self.line, self.cause

    @property
    def headline(self) -> str:
        return f"{self.cause}: {self.message}"


def check(repository: str, folder: Path, pin: str) -> list[CardFinding]:
    """One for each line and cause, however many cards have it."""
    found: dict[object, CardFinding] = {}
    for row in warnings_and_errors(folder, CARDS):
        if not (row["rule"].startswith("card.") and row["evidence"]) or "::" in row["cause"]:
            continue
        if not any(words in row["evidence"]["source"] for words in LEFT_OUT):
            finding = CardFinding(repository, *(row[key] for key in CardFinding._fields[1:]))
            found.setdefault(finding.key, finding)
    return list(found.values())


def draw(pool: Iterable[CardFinding], seed: int) -> list[CardFinding]:
    """In a random order, passing over a repository or a cause that has had its share."""
    taken: Counter[str] = Counter()
    drawn = []
    for finding in by_lot(pool, seed):
        shares = (finding.repository, finding.cause)
        if all(taken[each] < AT_MOST for each in shares):
            taken.update(shares)
            drawn.append(finding)
    return drawn


if __name__ == "__main__":
    sys.exit(run_draw("cards.toml", "cards-{}-labels.jsonl", check, draw))
