"""The findings that a project has accepted for now, so that only new ones fail."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from obelisk_lint.base.documents import read_document, verify_writable, write_document
from obelisk_lint.checks.model import LEVELS, Finding
from obelisk_lint.checks.selection import ALWAYS_ON, family_of
from obelisk_lint.errors import ObeliskError
from obelisk_lint.project.files import digest

FORMAT = "obelisk-lint-baseline/1"
# Where one of these rules or calls stops the program, released baselines may have a warning.
_ONCE_WARNINGS = frozenset({"device.test", "device.nccl", "torch.cuda.device_count"})


class _Entry(NamedTuple):
    """What tells one finding from another. No line number is among it."""

    path: str  # from the baseline's folder
    card: str  # empty for `inspect`
    rule: str
    level: str
    cause: str
    code: str  # a digest of the line without its spaces; the line itself may hold a secret


class Baseline:
    def __init__(self, path: Path, cards: Collection[str], will_update: bool = False) -> None:
        """`cards` are the names of this run's."""
        self._path = path
        self._cards = sorted(cards) or [""]
        self._folder = os.path.realpath(path.parent)
        self._name_of: Callable[[str], str] = cache(self._relative)
        if will_update:
            verify_writable(path)
        elif not path.exists():
            raise ObeliskError(f"{path}: no such baseline. `--update-baseline` writes it.")
        is_new = will_update and not (path.exists() and path.stat().st_size)
        self._known = Counter[_Entry]() if is_new else _read(path)

    def new_among(self, findings: Iterable[Finding]) -> list[Finding]:
        """Of equal findings, those beyond the known number are new: the last in their file."""
        left = self._known.copy()

        def is_known(finding: Finding, levels: Iterable[str]) -> bool:
            entries = (self._entry(finding)._replace(level=level) for level in levels)
            entry = next((each for each in entries if left[each] > 0), None)
            if entry is None or family_of(finding.rule) == ALWAYS_ON:
                return False
            left[entry] -= 1
            return True

        ordered = sorted(findings, key=lambda finding: finding.span[:2])
        changed = [each for each in ordered if not is_known(each, [each.level])]
        return [each for each in changed if not is_known(each, _earlier_levels(each))]

    def update(self, findings: Sequence[Finding], judged: Mapping[str, Collection[str]]) -> None:
        """`judged` has each checked file's rules. What this run says nothing about is kept."""
        rules = {self._name_of(path): ids for path, ids in judged.items()}
        gaps = {self._name_of(f.path) for f in findings if family_of(f.rule) == ALWAYS_ON}

        def is_kept(entry: _Entry) -> bool:
            is_judged = entry.card in self._cards and entry.rule in rules.get(entry.path, ())
            exists = os.path.lexists(f"{self._folder}/{entry.path}")
            return exists and (entry.path in gaps or not is_judged)

        found = Counter(self._entry(f) for f in findings if family_of(f.rule) != ALWAYS_ON)
        self._known = found | Counter({e: n for e, n in self._known.items() if is_kept(e)})
        # One entry a line, so that a review shows what came and went.
        rows = (json.dumps(e._asdict() | {"count": n}) for e, n in sorted(self._known.items()))
        body = ",".join(f"\n  {row}" for row in rows)
        write_document(self._path, f'{{"format": "{FORMAT}", "findings": [{body}\n]}}\n')

    def _entry(self, finding: Finding) -> _Entry:
        code = "".join((finding.source_line or "").split()).encode(errors="backslashreplace")
        path, card = self._name_of(finding.path), finding.card or self._cards[0]
        cause = _lasting(finding.rule, finding.cause)
        return _Entry(path, card, finding.rule, finding.level, cause, digest(code)[:16])

    def _relative(self, shown: str) -> str:
        folder, name = os.path.split(shown)
        real = Path(os.path.realpath(folder), name)  # the same, however the project was reached
        try:
            return Path(os.path.relpath(real, self._folder)).as_posix()
        except ValueError:  # on another Windows drive
            return real.as_posix()


def _earlier_levels(finding: Finding) -> Iterator[str]:
    """One that has become less severe, as when its callers got a guard, is still accepted."""
    yield from reversed(LEVELS[: LEVELS.index(finding.level)])
    if finding.level == "error" and not _ONCE_WARNINGS.isdisjoint((finding.rule, finding.api)):
        yield "warning"
    if finding.is_behind_a_test:  # the first release took more of these for notes
        yield "note"


def _lasting(rule: str, cause: str) -> str:
    """A card's cause lists all the dtypes at fault, and a later card may know of more."""
    return cause.partition(" (")[0] if family_of(rule) == "card" else cause


def _read(path: Path) -> Counter[_Entry]:
    try:
        document = json.loads(read_document(path))
    except (ValueError, RecursionError) as error:
        raise ObeliskError(f"{path}: not a baseline: its JSON is damaged ({error}).") from error
    written = document.get("format") if isinstance(document, dict) else None
    if written != FORMAT:
        if str(written).startswith(FORMAT.rstrip("0123456789")):
            raise ObeliskError(f"{path}: its format is {written}. Upgrade obelisk-lint to read it.")
        raise ObeliskError(f'{path}: not a baseline: its `format` is not "{FORMAT}".')
    if not isinstance(rows := document.get("findings"), list):
        raise ObeliskError(f"{path}: `findings` must be a list.")
    known = Counter[_Entry]()
    for number, row in enumerate(rows, 1):
        for key, kind in (*((key, str) for key in _Entry._fields), ("count", int)):
            if not isinstance(row, dict) or type(row.get(key)) is not kind:
                raise ObeliskError(f"{path}: finding {number} has no valid `{key}`.")
        entry = _Entry(*(row[key] for key in _Entry._fields))
        known[entry._replace(cause=_lasting(entry.rule, entry.cause))] += row["count"]
    return known
