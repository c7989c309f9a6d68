"""Joins a project's builds, native sources and Python into its extensions."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from obelisk_lint.languages.formats import Format, format_of
from obelisk_lint.project.areas import Areas
from obelisk_lint.project.cache import CacheMissError
from obelisk_lint.project.discovery import project_files
from obelisk_lint.project.pool import run_jobs
from obelisk_lint.project.settings import SettingsFinder
from obelisk_lint.semantic.database import Database
from obelisk_lint.semantic.extensions.model import Extension, ExtensionCall
from obelisk_lint.semantic.model import ModuleGraph
from obelisk_lint.source import UnreadableError

_ENTRY = "extensions"
_OF_A_BUILDER = b"xtension"  # in the name of every builder, or of its module


def extensions_of(database: Database, files: Sequence[Path]) -> tuple[Extension, ...]:
    """Those of the whole project. `files` have been prepared, and stay so.

    A project with no device code pays nothing for this.
    """
    if not database.has_device_code(files):
        return ()
    return tuple(map(_with_tests_marked, _joined(database, files)))


def _with_tests_marked(extension: Extension) -> Extension:
    """What a test needs does not stop the program. This turns on settings, so it is not cached."""
    finder = SettingsFinder()
    starts = {Path(way.start) for call in extension.calls for way in call.ways}
    tests = {each for each in starts if Areas(finder.of(each.parent)).of(each) == "test"}
    if tests == starts:
        return extension

    def marked(call: ExtensionCall) -> ExtensionCall:
        ways = (way._replace(is_only_a_test=Path(way.start) in tests) for way in call.ways)
        return call._replace(ways=tuple(ways))

    return extension._replace(calls=tuple(map(marked, extension.calls)))


def _joined(database: Database, files: Sequence[Path]) -> tuple[Extension, ...]:
    project, workspace = database.project, database.workspace
    listed = project_files(project.root, project.exclude, _is_native_or_cmake)
    members = sorted({*map(Path, listed), *map(Path, workspace.overlay), *files})
    python = {path: _bytes_of(database, path) for path in members if not format_of(path)}
    builders = [path for path, data in python.items() if _OF_A_BUILDER in data]
    parts = [*filter(_is_native_or_cmake, members), *builders]
    database.prepare([*files, *parts])
    with suppress(CacheMissError):
        revision, known = database.cache.get(_ENTRY)
        if revision == database.revision_of_all(members):
            return tuple(known)

    from obelisk_lint.semantic.extensions.callers import with_callers
    from obelisk_lint.semantic.extensions.native import built_extensions

    built = tuple(built_extensions(_graphs(database, parts)))
    words = {word.encode() for each in built for word in each.words}
    users = [path for path, data in python.items() if any(word in data for word in words)]
    users += (
        Path(path) for each in built for path in each.build_files if not format_of(Path(path))
    )
    database.prepare([*files, *parts, *users])
    job = partial(with_callers, database, built, sorted(set(users)))
    ((_, found),) = run_jobs(job, [project.root], 1, lambda _: built)
    database.cache.put(_ENTRY, (database.revision_of_all(members), found))
    return found


def _is_native_or_cmake(path: Path) -> bool:
    return format_of(path) in (Format.NATIVE, Format.CMAKE)


def _bytes_of(database: Database, path: Path) -> bytes:
    try:
        return database.workspace.read(path)
    except UnreadableError:  # checking the file says why
        return b""


def _graphs(database: Database, paths: Sequence[Path]) -> dict[str, ModuleGraph]:
    graphs = {}
    for path in paths:
        with suppress(UnreadableError):
            graphs[str(path)] = database.graph(path)
    return graphs
