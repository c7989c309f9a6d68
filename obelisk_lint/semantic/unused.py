"""Finds the code that nothing in an application uses."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from obelisk_lint.base.documents import read_toml
from obelisk_lint.errors import ObeliskError
from obelisk_lint.languages.formats import Format, format_of, recognised_format
from obelisk_lint.project.discovery import is_python, project_files
from obelisk_lint.project.imports import PACKAGE_FILE
from obelisk_lint.project.pool import run_jobs
from obelisk_lint.project.scope import kept_by_stamp
from obelisk_lint.project.settings import PYPROJECT
from obelisk_lint.semantic.database import Database
from obelisk_lint.semantic.extensions.index import extensions_of
from obelisk_lint.semantic.name_search import Unreached, unreached
from obelisk_lint.semantic.references import References, references_in_python, references_in_text
from obelisk_lint.semantic.sources import Sources
from obelisk_lint.semantic.unbuilt import never_built
from obelisk_lint.source import UnreadableError

_REFERENCES = "references"  # the entry of the cache
_TEXTS = frozenset(  # which may name code, whether or not they are checked
    {
        ".md",
        ".rst",
        ".bat",
        ".cmd",
        ".ps1",
        ".yaml",
        ".yml",
        ".gin",
        ".ini",
        ".cfg",
        ".jsonnet",
        ".pyx",
        ".bazel",
        ".build",
        ".vcxproj",
    }
)
_BUILD_TABLES = frozenset({"project", "build-system"})


class Unused(NamedTuple):
    """What an application does not do."""

    code: Mapping[Path, Unreached] = {}  # of each file that is judged
    unbuilt: Set[Path] = frozenset()
    is_never_trained: bool = False


def unused_in(database: Database, files: Iterable[Path], named: Sequence[Path]) -> Unused:
    """Nothing in a library is unused. The `named` files count as users even if ignored."""
    root = database.project.root
    if not _is_a_whole_repository(root):
        return Unused()
    is_packaged = cache(_is_packaged)
    code_files = (path for path in files if format_of(path) in (None, Format.NATIVE))
    judged = [path for path in code_files if not any(map(is_packaged, _folders(path, root)))]
    if not judged:
        return Unused()
    overlay = database.workspace.overlay
    unsaved = (path for path in overlay if Path(path).is_relative_to(root))
    paths = {*project_files(root, database.project.exclude, _may_name_code), *unsaved}
    paths.update(map(str, named))
    found = kept_by_stamp(database.cache, _REFERENCES, paths, overlay, partial(_read, database))
    if not any(each.role.has_a_main_test for each in found.values()):
        return Unused()
    code = unreached(found, root)
    unbuilt = never_built(judged, found)
    for extension in extensions_of(database, named) if unbuilt else ():
        unbuilt.difference_update(map(Path, extension.sources))
    trains = any(each.role.trains for each in found.values())
    return Unused({path: code[str(path)] for path in judged}, unbuilt, not trains)


def _is_a_whole_repository(root: Path) -> bool:
    """As against a package, or a few files that were copied out of a program."""
    listed = list(root.glob("*"))
    return any(map(_is_a_readme, listed)) and root / PACKAGE_FILE not in listed


def _is_a_readme(path: Path) -> bool:
    return path.name.lower().partition(".")[0] == "readme"


def _folders(path: Path, root: Path) -> Iterator[Path]:
    """From the root down, since it is mostly the root that is packaged."""
    return reversed(path.parents[: len(path.parts) - len(root.parts)])


def _is_packaged(folder: Path) -> bool:
    """Many applications have a `pyproject.toml` only for the settings of their tools."""
    if os.access(folder / "setup.py", os.F_OK):
        return True
    try:
        return not _BUILD_TABLES.isdisjoint(read_toml(folder / PYPROJECT))
    except ObeliskError:
        return os.access(folder / PYPROJECT, os.F_OK)


def _may_name_code(path: Path) -> bool:
    is_a_text = path.suffix.lower() in _TEXTS or path.stem in ("Procfile", "BUILD", "Makefile")
    return is_a_text or _is_a_readme(path) or bool(recognised_format(path))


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
        return references_in_text(database.workspace.read_text(path).text, recognised_format(path))
    return References({})
