"""Makes one finding of those that say the same thing many times over.

This comes after suppressions and the baseline, which go by each place.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from obelisk_lint.checks.model import REPEAT, Finding
from obelisk_lint.checks.plugin import Handling
from obelisk_lint.languages.formats import format_of

_LEAST = 3  # files with one setting, or else places
_MOST_PLACES = 100  # a SARIF result has room for no more places


def fold_repeats(
    findings: Iterable[Finding], handling: Mapping[str, Handling]
) -> Iterator[Finding]:
    """The first of each kind stands for the rest, which become its related places."""
    kinds: defaultdict[Hashable, list[Finding]] = defaultdict(list)
    for each in findings:
        shared = _shared(each, handling[each.rule])
        if shared is None or each.related or len(each.uses) > 1:
            yield each
        else:
            judged = each.card, each.rule, each.cause, each.level, each.confidence, each.area
            kinds[judged, shared].append(each)
    for same in kinds.values():
        same.sort(key=lambda each: (each.path, each.span[:2]))
        for start in range(0, len(same), _MOST_PLACES):
            batch = same[start : start + _MOST_PLACES]
            yield from [_as_one(*batch)] if _are_many(batch, handling[batch[0].rule]) else batch


def _shared(finding: Finding, handling: Handling) -> str | None:
    """What its repeats have in common with it, or None if each place needs a look of its own."""
    if finding.is_routine:
        return finding.message
    if handling.folds == "file":
        return "" if finding.area in handling.excused_in else finding.path
    is_a_setting = handling.folds == "settings" and format_of(Path(finding.path))
    return finding.message if is_a_setting else None


def _are_many(same: list[Finding], handling: Handling) -> bool:
    return len({each.path for each in same} if handling.folds == "settings" else same) >= _LEAST


def _as_one(first: Finding, *others: Finding) -> Finding:
    return replace(
        first,
        message=f"{first.message} The same goes for {len(others)} other places.",
        related=tuple(each.place._replace(label=REPEAT) for each in others),
    )
