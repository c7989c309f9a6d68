"""Lowers the findings in code that nothing in an application uses to notes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from obelisk_lint.checks import Finding, ModuleResult
from obelisk_lint.checks.selection import ALWAYS_ON, family_of
from obelisk_lint.semantic.database import Database
from obelisk_lint.semantic.unused import Unused, unused_in
from obelisk_lint.source import Span

_OF_THE_TEXT = (ALWAYS_ON, "suppression")  # these hold whether or not the code runs


def excusing_unused(
    database: Database, results: Mapping[Path, ModuleResult]
) -> dict[Path, ModuleResult]:
    at_fault = (path for path, each in results.items() if any(map(_is_of_a_run, each.findings)))
    excused, unused = dict(results), unused_in(database, at_fault, list(results))
    for path in unused.code:
        findings = tuple(_excused(each, path, unused) for each in results[path].findings)
        excused[path] = results[path]._replace(findings=findings)
    return excused


def _is_of_a_run(finding: Finding) -> bool:
    return finding.level != "note" and family_of(finding.rule) not in _OF_THE_TEXT


def _excused(finding: Finding, path: Path, unused: Unused) -> Finding:
    why = next(_reasons(finding, path, unused), None) if _is_of_a_run(finding) else None
    return replace(finding, level="note", message=f"{finding.message} {why}") if why else finding


def _reasons(finding: Finding, path: Path, unused: Unused) -> Iterator[str]:
    def is_in(spans: Iterable[Span]) -> bool:
        return any(span[:2] <= finding.span[:2] < span[2:4] for span in spans)

    for name, spans in unused.code[path].definitions.items():
        if is_in(spans):
            yield f"Nothing in the project uses this file's `{name}`."
    if is_in(unused.code[path].self_tests):
        yield "The project only imports this file, so the code under its `__main__` does not run."
    if path in unused.unbuilt:
        yield "Nothing in the project compiles this file."
    if unused.is_never_trained and finding.phase == "backward":
        yield "Nothing in the project trains."
