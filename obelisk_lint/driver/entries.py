"""`--entry`: keeps the findings that an entry point can reach, each with its call path."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from obelisk_lint.checks import Finding, ModuleResult
from obelisk_lint.driver.projects import Options, in_each_project
from obelisk_lint.errors import ObeliskError
from obelisk_lint.languages.formats import format_of
from obelisk_lint.project.files import absolute
from obelisk_lint.project.pool import run_jobs
from obelisk_lint.semantic.database import Database
from obelisk_lint.semantic.outline import Outline, outline
from obelisk_lint.semantic.reachability import Reachability
from obelisk_lint.source import Place, UnreadableError


def parse_entry(entry: str) -> tuple[str, str | None]:
    """Splits FILE[:FUNCTION]. A Windows drive has a colon too."""
    file, _, name = entry.rpartition(":")
    if not file or Path(entry).is_file() or not name.replace(".", "_").isidentifier():
        file, name = entry, ""
    if not Path(file).is_file():
        raise ObeliskError(f"--entry: {file}: no such file.")
    return str(absolute(file)), name or None


def reach_from(entries: Sequence[str], files: Sequence[Path], options: Options) -> Reachability:
    starts = [parse_entry(entry) for entry in entries]
    outlines: dict[str, Outline | None] = {}

    def read(paths: Sequence[Path]) -> None:
        found = in_each_project(paths, options, partial(_outlines, options.jobs))
        outlines.update((str(path), each) for path, each in found.items())

    def outline_of(path: str) -> Outline | None:
        if path not in outlines:  # not named on the command line, but on the way
            read([Path(path)])
        return outlines[path]

    read(files)
    reach = Reachability(outline_of, sorted(outlines))
    reach.start_from(starts)
    return reach


def keep_reachable(reach: Reachability, path: str, result: ModuleResult) -> ModuleResult:
    routes = ((finding, _route(reach, path, finding)) for finding in result.findings)
    kept = [replace(finding, call_path=route) for finding, route in routes if route is not None]
    unread = tuple(each for each in result.unread if reach.call_path(path, each[1]) is not None)
    untyped = tuple(each for each in result.untyped if reach.call_path(path, each[1]) is not None)
    operators = result.operators if reach.enters(path) else {}
    return ModuleResult(
        tuple(kept), operators, unread=unread, untyped=untyped, is_a_script=result.is_a_script
    )


def _route(reach: Reachability, path: str, finding: Finding) -> tuple[Place, ...] | None:
    """A module counts as reached where it is called, too."""
    spans = [finding.span, *(place.span for place in finding.related if place.path == finding.path)]
    routes = (reach.call_path(path, span) for span in spans)
    return next((route for route in routes if route is not None), None)


def _outlines(jobs: int, database: Database, files: Sequence[Path]) -> dict[Path, Outline | None]:
    database.prepare(())
    return dict(run_jobs(partial(_outline, database), files, jobs, lambda _: None))


def _outline(database: Database, path: Path) -> Outline | None:
    if format_of(path):  # a script or a kernel, which any entry point may use
        return None
    try:
        return outline(database.worker.module(path))
    except (UnreadableError, RecursionError):
        return None
