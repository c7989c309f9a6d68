"""From paths to a report: the files are checked, and their findings sifted and graded."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

from obelisk_lint.cards import Card
from obelisk_lint.checks import (
    Finding,
    ModuleResult,
    Report,
    conclude,
)
from obelisk_lint.checks.baseline import Baseline
from obelisk_lint.checks.engine import name_cards
from obelisk_lint.checks.families.source import UNREADABLE
from obelisk_lint.checks.model import SetAside
from obelisk_lint.checks.repeats import fold_repeats
from obelisk_lint.checks.triage import Triage, decisive_rules
from obelisk_lint.driver.checker import Checker
from obelisk_lint.driver.projects import Options, environments_of, in_each_project
from obelisk_lint.driver.unused import excusing_unused
from obelisk_lint.errors import ObeliskError
from obelisk_lint.project.files import absolute, display_path
from obelisk_lint.project.pool import Chore
from obelisk_lint.project.settings import SettingsFinder

if TYPE_CHECKING:
    from obelisk_lint.semantic.database import Database
    from obelisk_lint.semantic.reachability import Reachability


def check(
    files: Sequence[Path],
    options: Options,
    revise: Callable[[Path, Sequence[Finding]], Sequence[Finding]] | None = None,
    chores: Sequence[Chore] = (),
    checker: Checker | None = None,
) -> Report:
    """`revise` gets each file's findings before any is set aside. A `checker` has these options."""
    checker = checker or Checker(options)
    if options.baseline is not None:
        own = absolute(options.baseline)
        files = [path for path in files if path != own]
    runs = None
    if options.traces:
        from obelisk_lint.driver.traced import TracedRuns

        recorded = set(map(absolute, options.traces))
        files = [path for path in files if path not in recorded]
        runs = TracedRuns(options, files)
    places = [*files, *(runs.traces if runs else ())]  # that can have findings

    @cache
    def read_inputs() -> tuple[Baseline | None, Triage]:
        """This is the first chore, so that bad input is reported as soon as the work begins."""
        baseline = _open_baseline(options, checker.cards)
        # A comment that a port has made needless is for the next check to report.
        decisive = frozenset() if revise else decisive_rules(checker.rules, bool(checker.cards))
        folders, finder = dict.fromkeys(path.parent for path in places), SettingsFinder()
        settings = {folder: finder.of(folder) for folder in folders}
        flags = options.select, options.ignore
        least = options.min_confidence
        return baseline, Triage(checker.names, files, settings, flags, decisive, least)

    reach = None
    if options.entries:
        from obelisk_lint.driver.entries import reach_from

        read_inputs()
        reach = reach_from(options.entries, files, options)

    environments = cache(lambda: environments_of(files, options))

    def check_project(database: Database, own: list[Path]) -> dict[Path, ModuleResult]:
        found = checker.results(database, own, [read_inputs, *chores, environments])
        if runs is not None:
            runs.read_sites(database, own)
        # A trace or an entry point says what runs, which is better than a search for names.
        return found if runs or reach else excusing_unused(database, found)

    checked = in_each_project(files, options, check_project)
    (baseline, triage), cards = read_inputs(), checker.cards
    checked = runs.added_to(checked, cards) if runs else checked
    results = {path: _completed(path, checked[path], triage, reach) for path in files}
    results |= {path: checked[path] for path in places[len(files) :]}
    failed = sum(any(f.rule == UNREADABLE for f in r.findings) for r in results.values())
    findings: list[Finding] = []
    for path, result in results.items():
        if found := revise(path, result.findings) if revise else result.findings:
            findings += triage.kept(path, found, result)
    if baseline is not None:
        shown = list(filter(triage.is_shown, findings))
        if options.update_baseline:
            baseline.update(shown, {display_path(path): triage.rules_for(path) for path in places})
        new = baseline.new_among(shown)
        triage.counts["baselined"] = len(shown) - len(new)
        findings = [*new, *filterfalse(triage.is_shown, findings)]
    if revise is None:  # what a port has left has a reason at each place
        findings = list(fold_repeats(findings, checker.names.handling))
    report = conclude(
        [ModuleResult(tuple(findings)), *(r._replace(findings=()) for r in results.values())],
        cards,
        len(files) - failed,
        failed,
        options.min_confidence,
        command="check" if cards else "inspect",
        rules=checker.rules,
        set_aside=SetAside(**triage.counts),
    )
    report = replace(
        report,
        environments=environments(),
        files_left_out=options.left_out,
        target=options.target,
        root=display_path(Path(os.path.commonpath(files or [Path.cwd()]))),
    )
    return replace(report, traces=runs.summaries()) if runs else report


def _open_baseline(options: Options, cards: Sequence[Card]) -> Baseline | None:
    if options.baseline is not None:
        return Baseline(options.baseline, name_cards(cards), options.update_baseline)
    if options.update_baseline:
        raise ObeliskError("no baseline to update: give `--baseline FILE`, or set `baseline`.")
    return None


def _completed(
    path: Path, result: ModuleResult, triage: Triage, reach: Reachability | None
) -> ModuleResult:
    """With the file's unused suppressions, and as far as the entries reach."""
    if suppressions := result.suppressions:
        unused = triage.unused_in(path, result.findings, suppressions)
        result = result._replace(findings=(*result.findings, *unused))
    if reach is None:
        return result
    from obelisk_lint.driver.entries import keep_reachable

    return keep_reachable(reach, str(path), result)._replace(suppressions=suppressions)
