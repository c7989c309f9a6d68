"""Setting findings aside: by the settings, by comments and by the baseline, in that order.

All of it comes after the cache, so no change to a setting can leave a stale result.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from obelisk_lint.checks.families.source import RULE_CRASHED, UNREADABLE
from obelisk_lint.checks.families.suppression import UNUSED
from obelisk_lint.checks.model import CONFIDENCES, Confidence, Finding, ModuleResult, Suppression
from obelisk_lint.checks.plugin import Rule
from obelisk_lint.checks.selection import RuleNames, Selection
from obelisk_lint.checks.suppression import Suppressor, unused
from obelisk_lint.languages.formats import format_of
from obelisk_lint.project.areas import Areas
from obelisk_lint.project.settings import Area, Settings


class Triage:
    def __init__(
        self,
        names: RuleNames,
        files: Sequence[Path],
        settings: Mapping[Path, Settings],
        flags: tuple[Sequence[str] | None, Sequence[str]],
        decisive: frozenset[str],
        min_confidence: Confidence,
    ) -> None:
        """`settings` are by folder, and `flags` are `--select` and `--ignore`."""
        Selection(names, Settings(Path.cwd()), *flags)  # a bad flag is an error with no file too
        distinct = {
            each: Selection(names, each, *flags) for each in dict.fromkeys(settings.values())
        }
        self._selections = {folder: distinct[each] for folder, each in settings.items()}
        areas = {each: Areas(each) for each in distinct}
        self._areas = {folder: areas[each] for folder, each in settings.items()}
        code = (path for path in files if not format_of(path))
        self._has_a_program = any(self._areas[path.parent].of(path) == "program" for path in code)
        self._names = names
        self._decisive = decisive
        self._shown = CONFIDENCES[: CONFIDENCES.index(min_confidence) + 1]
        self.counts: Counter[str] = Counter()

    def rules_for(self, path: Path) -> frozenset[str]:
        return self._selections[path.parent].rules_for(path)

    def is_shown(self, finding: Finding) -> bool:
        return finding.confidence in self._shown

    def unused_in(
        self, path: Path, findings: Sequence[Finding], suppressions: Sequence[Suppression]
    ) -> list[Finding]:
        """`findings` are all of the file's, whatever their confidence."""
        on = self.rules_for(path)
        if UNUSED not in on or any(f.rule in (UNREADABLE, RULE_CRASHED) for f in findings):
            return []
        return list(unused(suppressions, findings, self._names, on & self._decisive))

    def kept(self, path: Path, findings: Iterable[Finding], result: ModuleResult) -> list[Finding]:
        on, suppressor = self.rules_for(path), Suppressor(result.suppressions)
        kept, area = [], self._areas[path.parent].of(path, result.is_a_script)
        if area == "example" and not self._has_a_program:  # then it is what the user means to run
            area = "program"
        for finding in findings:
            if (finding.cause if finding.rule == RULE_CRASHED else finding.rule) not in on:
                self.counts["ignored"] += self.is_shown(finding)
            elif suppressor.covering(finding):
                self.counts["suppressed"] += self.is_shown(finding)
            else:
                kept.append(finding if area == "program" else self._outside(finding, area))
        return kept

    def _outside(self, finding: Finding, area: Area) -> Finding:
        excuse = self._names.handling[finding.rule].excused_in.get(area)
        if excuse and finding.level != "note":
            finding = replace(finding, level="note", message=f"{finding.message} {excuse}")
        return replace(finding, area=area)


def decisive_rules(rules: Iterable[Rule], has_card: bool) -> frozenset[str]:
    """Those whose silence in such a run shows that there is nothing to suppress."""
    return frozenset(
        rule.text.id
        for rule in rules
        if rule.check is not None and (has_card or not (rule.needs_card or rule.text.card))
    )
