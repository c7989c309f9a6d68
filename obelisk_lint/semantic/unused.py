"""Finds the functions and classes that nothing in an application uses."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from obelisk_lint.languages.formats import recognised_format
from obelisk_lint.project.discovery import is_python, project_files
from obelisk_lint.project.imports import PACKAGE_FILE
from obelisk_lint.project.pool import run_jobs
from obelisk_lint.project.scope import kept_by_stamp
from obelisk_lint.project.settings import PYPROJECT
from obelisk_lint.semantic.database import Database
from obelisk_lint.semantic.references import (
    ALWAYS,
    References,
    references_in_python,
    references_in_text,
)
from obelisk_lint.semantic.sources import Sources
from obelisk_lint.source import Span, UnreadableError

_REFERENCES = "references"  # the entry of the cache
_PACKAGING = ("setup.py", "setup.cfg", PYPROJECT)
_TEXTS = frozenset(  # which may name code, whether or not they are checked
    {".md", ".rst", ".bat", ".cmd", ".ps1", ".yaml", ".yml", ".gin", ".ini", ".cfg", ".jsonnet"}
)
_HUB_MODULE = "hubconf"  # `torch.hub.load` calls any of its functions

Unused = Mapping[str, Sequence[Span]]  # by name, the code that runs only if it is used


def unused_in(
    database: Database, files: Iterable[Path], named: Iterable[Path]
) -> dict[Path, Unused]:
    """Nothing in a library is unused. The `named` files count as users even if ignored."""
    root = database.project.root
    if not _is_a_whole_repository(root):
        return {}
    judged = [path for path in files if is_python(path) and not _is_packaged(path, root)]
    if not judged:
        return {}
    overlay = database.workspace.overlay
    unsaved = (path for path in overlay if Path(path).is_relative_to(root))
    paths = {*project_files(root, database.project.exclude, _may_name_code), *unsaved}
    paths.update(map(str, named))
    found = kept_by_stamp(database.cache, _REFERENCES, paths, overlay, partial(_read, database))
    if not any(each.is_a_script for each in found.values()):
        return {}
    unused = _unreached(found, root)
    return {path: unused[str(path)] for path in judged if str(path) in unused}


def _is_a_whole_repository(root: Path) -> bool:
    """As against a package, or a few files that were copied out of a program."""
    listed = list(root.glob("*"))
    return any(map(_is_a_readme, listed)) and root / PACKAGE_FILE not in listed


def _is_a_readme(path: Path) -> bool:
    return path.name.lower().partition(".")[0] == "readme"


def _is_packaged(path: Path, root: Path) -> bool:
    folders = reversed(path.parents[: len(path.parts) - len(root.parts)])  # mostly it is the root
    return any(os.access(f"{folder}/{name}", os.F_OK) for folder in folders for name in _PACKAGING)


def _may_name_code(path: Path) -> bool:
    return path.suffix.lower() in _TEXTS or _is_a_readme(path) or bool(recognised_format(path))


def _read(database: Database, paths: Sequence[str]) -> Iterator[tuple[str, References]]:
    files, as_text = list(map(Path, paths)), partial(_as_text, database)
    results = run_jobs(partial(_references, database), files, database.project.jobs, as_text)
    return ((str(path), each) for path, each in results)


def _references(database: Database, path: Path) -> References:
    with suppress(Exception):  # then all its words count, as for a text
        if is_python(path):
            sources = Sources(database.workspace, database.cache)
            return references_in_python(sources.parse(str(path)))
    return _as_text(database, path)


def _as_text(database: Database, path: Path) -> References:
    with suppress(UnreadableError):
        return references_in_text(database.workspace.read_text(path).text)
    return References({})


def _unreached(files: Mapping[str, References], root: Path) -> dict[str, Unused]:
    having = defaultdict(list)
    for path, each in files.items():
        for name in each.bodies:
            having[name].append((path, name))
    pending = list(_roots(files, root))
    reached = set(pending)
    for path, name in pending:
        found = {(path, other) for other in files[path].own.get(name, ())}
        for other in having.keys() & files[path].foreign.get(name, ()):
            found.update(having.pop(other))
        pending += found - reached
        reached |= found
    return {
        path: {name: spans for name, spans in each.bodies.items() if (path, name) not in reached}
        for path, each in files.items()
    }


def _roots(files: Mapping[str, References], root: Path) -> Iterator[tuple[str, str]]:
    """Any file may be run. One that is neither a script nor imported is loaded some other way."""
    importers = defaultdict(list)  # by the last word of the name
    for path, each in files.items():
        yield path, ALWAYS
        for name in each.imported:
            importers[name.rpartition(".")[2]].append((path, name))
    searched = set[str]().union(*(each.searched for each in files.values()))
    for path, each in files.items():
        if not each.bodies:
            continue
        module = path.removesuffix(f"{os.sep}{PACKAGE_FILE}").removesuffix(".py").split(os.sep)  # noqa: PTH206
        is_known = each.is_a_script or any(_leads_to(module, *by) for by in importers[module[-1]])
        is_searched = not searched.isdisjoint(module[len(root.parts) - 1 :])
        if not is_known or is_searched or module[-1] == _HUB_MODULE:
            yield from ((path, name) for name in each.bodies)


def _leads_to(module: list[str], importer: str, name: str) -> bool:
    """Whether an import can, from some folder around its file. `module` has a path's parts."""
    folder, dotted = importer.split(os.sep)[:-1], name.lstrip(".").split(".")  # noqa: PTH206
    start, dots = module[: -len(dotted)], len(name) - len(name.lstrip("."))
    depth = len(folder) + 1 - dots if dots else len(start)
    return module[len(start) :] == dotted and folder[:depth] == start
