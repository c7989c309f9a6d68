"""Counts what stops a program, and who has to mend it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from obelisk_lint.checks.families.source import RULE_CRASHED, UNREADABLE
from obelisk_lint.checks.model import Finding
from obelisk_lint.checks.selection import family_of
from obelisk_lint.languages.formats import Format, format_of
from obelisk_lint.source import Place

Work = Literal["automatic", "at_run_time", "by_hand"]  # `migrate`, `run`, or a person
Stage = Literal["install", "start", "forward", "backward", "step"]

WORKS: tuple[Work, ...] = get_args(Work)  # the easiest first
STAGES: tuple[Stage, ...] = get_args(Stage)  # as a run meets them

_INSTALLED = (
    *(Format.REQUIREMENTS, Format.CONDA, Format.PROJECT, Format.SETUP_CFG),
    *(Format.DOCKERFILE, Format.CMAKE, Format.NATIVE),
)
_OF_CARDS = "card"
_WITH_CODEMODS = ("device", "silent", "launch", "framework", "native")
_SETTING_UP = ("dependency", "launch", "framework", "device", "silent")


class Summary(NamedTuple):
    """Of the errors in the program itself. The first counts causes, and the others sites."""

    blockers: int = 0
    automatic: int = 0
    at_run_time: int = 0
    by_hand: int = 0


def is_a_blocker(finding: Finding) -> bool:
    """A file that could not be checked may be sound, so it is a gap and no blocker."""
    is_a_gap = finding.rule in (UNREADABLE, RULE_CRASHED)
    return finding.level == "error" and finding.area == "program" and not is_a_gap


def blockers_on(findings: Iterable[Finding], card: str | None = None) -> list[Finding]:
    """With no card, those on any."""
    on_it = (each for each in findings if card is None or each.card in (card, None))
    return list(filter(is_a_blocker, on_it))


def summarise(findings: Iterable[Finding], card: str | None = None) -> Summary:
    blockers = blockers_on(findings, card)
    hardest: dict[Place, Work] = {}
    for finding in (each for first in blockers for each in first.at_each_place()):
        works = hardest.get(finding.place, WORKS[0]), work_for(finding)
        hardest[finding.place] = max(works, key=WORKS.index)
    sites = Counter(hardest.values())
    return Summary(
        len({(each.rule, each.cause) for each in blockers}), *map(sites.__getitem__, WORKS)
    )


def work_for(finding: Finding) -> Work:
    """`run` applies the remedy for a card's fault, and `migrate` that for a use of CUDA."""
    family = family_of(finding.rule)
    if finding.remedy in (None, "none") or family not in (_OF_CARDS, *_WITH_CODEMODS):
        return "by_hand"
    return "at_run_time" if family == _OF_CARDS else "automatic"


def stage_of(finding: Finding) -> Stage:
    """When a run meets it, as far as its kind tells."""
    family = family_of(finding.rule)
    if family != _OF_CARDS and _is_for_installing(Path(finding.path)):
        return "install"
    is_an_import = (finding.source_line or "").lstrip().startswith(("import ", "from "))
    if family in _SETTING_UP or is_an_import:
        return "start"
    if (finding.api or "").startswith(("torch.optim.", "torch._foreach_")):
        return "step"
    return "backward" if finding.phase == "backward" else "forward"


def _is_for_installing(path: Path) -> bool:
    return format_of(path) in _INSTALLED or path.name == "setup.py"
