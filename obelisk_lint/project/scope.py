"""Which files make up a project, and which of them can have a say in another's findings."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from obelisk_lint.project.cache import Cache, CacheMissError
from obelisk_lint.project.discovery import is_skipped
from obelisk_lint.project.files import absolute
from obelisk_lint.project.imports import PACKAGE_FILE
from obelisk_lint.project.settings import DEDICATED, PYPROJECT
from obelisk_lint.project.workspace import Workspace
from obelisk_lint.source import UnreadableError

_WORDS = "words"  # the entry of the cache
# More than the imports, as it takes comments and strings too; never less.
_IMPORT = re.compile(rb"(?:from[ \t]|import)(?:\\\r?\n|[^\n(])*(?:\([^)]*)?")
_WORD = re.compile(rb"[\w\x80-\xff]+")
_FROM = re.compile(rb"\A(from +[\w.]+) +import +(?:\([\w\s,]*|[\w ,]*)")
_SUBMODULE = re.compile(rb"\.[\w\x80-\xff]+")
_RELATIVE = re.compile(rb"""(?:from[ \t]*|import_module\(\s*\\?['"])(\.+)""")

_T = TypeVar("_T")


def by_project(files: Iterable[Path], named: Sequence[str]) -> dict[Path, list[Path]]:
    """The files by their project's root. `named` are the paths that they were found from."""
    folders = [Path.cwd(), *filter(Path.is_dir, map(absolute, named))]
    marked: dict[str, tuple[str | None, str | None]] = {}
    unmarked = cache(partial(_unmarked_root, candidates=folders))

    @cache
    def root_of(folder: str) -> Path:
        repository, configured = _marked(folder, marked)
        root = repository or configured
        return Path(root) if root else unmarked(*_above_packages(folder))

    groups = defaultdict(list)
    for file in files:
        groups[root_of(os.path.dirname(file))].append(file)  # noqa: PTH120
    return dict(groups)


def _marked(
    folder: str, known: dict[str, tuple[str | None, str | None]]
) -> tuple[str | None, str | None]:
    """The nearest repository around a folder, and the outermost folder with a project's file."""
    if folder not in known:
        parent = os.path.dirname(folder)  # noqa: PTH120 (a warm run does this for every folder)
        if _holds(folder, ".git"):
            known[folder] = folder, None
        else:
            repository, outer = _marked(parent, known) if parent != folder else (None, None)
            is_one = not (repository or outer) and (
                _holds(folder, PYPROJECT) or _holds(folder, DEDICATED)
            )
            known[folder] = repository, folder if is_one else outer
    return known[folder]


def _holds(folder: str, name: str) -> bool:
    return os.access(f"{folder}{os.sep}{name}", os.F_OK)


def _above_packages(folder: str) -> tuple[str, bool]:
    """The folder that holds the package, and whether the project may reach higher than that."""
    while _holds(folder, PACKAGE_FILE) and folder != (parent := os.path.dirname(folder)):  # noqa: PTH120
        if is_skipped(os.path.basename(parent)):  # noqa: PTH119
            return folder, False
        folder = parent
    return folder, True


def _unmarked_root(name: str, may_rise: bool, candidates: Sequence[Path]) -> Path:
    """The working directory or a named folder, but at least this folder."""
    folder = Path(name)
    if not may_rise:
        return folder
    around = [each for each in candidates if folder.is_relative_to(each) and each != each.parent]
    return min(around, key=lambda each: len(each.parts), default=folder)


def words_in(
    paths: Iterable[str], overlay: Mapping[str, bytes], kept: Cache
) -> dict[str, frozenset[str]]:
    """The `imported_words` of each file. One that has not changed is not read again."""
    workspace = Workspace(overlay)

    def read(changed: Sequence[str]) -> Iterator[tuple[str, frozenset[str]]]:
        for path in changed:
            with suppress(UnreadableError):
                yield path, imported_words(path, workspace.read(Path(path)))

    return kept_by_stamp(kept, _WORDS, paths, overlay, read)


def kept_by_stamp(
    kept: Cache,
    entry: str,
    paths: Iterable[str],
    overlay: Mapping[str, bytes],
    read: Callable[[Sequence[str]], Iterable[tuple[str, _T]]],
) -> dict[str, _T]:
    """What `read` gives for each file. It gets only those that have changed since it last did."""
    workspace, known = Workspace(overlay), {}
    with suppress(CacheMissError):
        known = kept.get(entry)
    stamps = {path: workspace.stamp(path) for path in paths}
    found = {p: known[p][1] for p, stamp in stamps.items() if p in known and known[p][0] == stamp}
    new = dict(read(sorted(stamps.keys() - found.keys())))
    if lasting := {path: (stamps[path], each) for path, each in new.items() if stamps[path]}:
        existing = {path: each for path, each in known.items() if os.path.lexists(path)}
        kept.put(entry, existing | lasting)
    return found | new


def imported_words(path: str, data: bytes) -> frozenset[str]:
    """The words that a file's imports may start from, which for a relative one is its folder."""
    found = _IMPORT.findall(data)
    statements = b"\n".join(found)
    words = {
        word.decode(errors="replace") for word in _WORD.findall(b"\n".join(map(_start, found)))
    }
    folders = path.split(os.sep)[:-1]  # noqa: PTH206
    words.update(folders[-len(d)] for d in _RELATIVE.findall(statements) if len(d) <= len(folders))
    return frozenset(words)


def _start(statement: bytes) -> bytes:
    """`from a.b import c` leads into `a` alone. A name that is computed may lead anywhere."""
    if b"import_module" in statement:
        return statement
    return _SUBMODULE.sub(b"", _FROM.sub(rb"\1", statement))


def possible_callers(
    files: Iterable[str], words: Mapping[str, Iterable[str]], root: Path
) -> set[str]:
    """The files that may import one of these, directly or not. `words` has those of each file."""
    importers = defaultdict(list)
    for path, named in words.items():
        for word in named:
            importers[word].append(path)
    found, pending = set[str](), list(files)
    above = len(root.parts) - 1
    for path in pending:
        for word in os.path.splitext(path)[0].split(os.sep)[above:]:  # noqa: PTH122, PTH206
            new = [each for each in importers.pop(word, ()) if each not in found]
            found.update(new)
            pending += new
    return found
