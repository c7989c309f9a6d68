"""What the port of one file needs to know of the project's other C++."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from obelisk_lint.languages.formats import CUDA_SUFFIXES, Format, format_of, written_for
from obelisk_lint.migrate.destination import Destination
from obelisk_lint.migrate.extensions.declared import ProjectDeclarations
from obelisk_lint.migrate.extensions.visibility import CppText, VisibleNames
from obelisk_lint.project.files import decode_loosely, read_bytes
from obelisk_lint.source import UnreadableError

_A_LINE_ABOUT_ONE = re.compile(r"^(?![ \t]*(?://|\*|#(?![ \t]*include))).*\.cuh?\b.*", re.MULTILINE)


class NativeSources:
    """The project's C++ files, as they are on the disk."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._by_name: defaultdict[str, list[Path]] = defaultdict(list)
        self._visible: dict[Path, VisibleNames] = {}
        for path in files:
            if format_of(path) is Format.NATIVE:
                self._by_name[path.name].append(path)
        self.declared = ProjectDeclarations(chain(*self._by_name.values()))

    def beside(self, includer: Path, written: str) -> Path | None:
        path = Path(os.path.normpath(includer.parent / written))
        return path if path in self._by_name.get(path.name, ()) else None

    def found_by(self, includer: Path, written: str) -> list[Path]:
        """The file beside the includer, or else each that some include folder would give."""
        if path := self.beside(includer, written):
            return [path]
        tail = tuple(part for part in Path(written).parts if part != "..")
        namesakes = self._by_name.get(Path(written).name, ())
        return [each for each in namesakes if each.parts[-len(tail) :] == tail]

    def brought_by(
        self, includer: Path, includes: Sequence[str], backend: str, foreign: Collection[str]
    ) -> Iterator[VisibleNames]:
        """What each file that these includes lead to gives. The `foreign` ones are a toolkit's."""
        seen, waiting = {includer}, [(includer, each) for each in includes]
        for origin, written in waiting:
            for path in () if written in foreign else self.found_by(origin, written):
                if path not in seen:
                    seen.add(path)
                    yield (names := self._names_in(path, backend))
                    waiting += ((path, each) for each in names.includes)

    def _names_in(self, path: Path, backend: str) -> VisibleNames:
        if path not in self._visible:
            self._visible[path] = CppText(_text(path), backend, bool(written_for(path))).visible()
        return self._visible[path]


def renamed_sources(
    files: Sequence[Path], members: Sequence[Path], to: Destination
) -> dict[Path, Path]:
    """Each of these files that takes the toolkit's suffix, with its new path.

    One keeps its name if another of the project's files, which is not being ported, leads to it.
    """
    toolkit = to.target.toolkit
    if toolkit.port != "rename":
        return {}
    suffixes = dict(zip(CUDA_SUFFIXES, toolkit.suffixes, strict=True))
    own = [path for path in files if path.suffix in suffixes and _is_a_plain_file(path)]
    kept = set(_led_to(set(members).difference(files), members)) if own else set()
    moves = {path: path.with_suffix(suffixes[path.suffix]) for path in own if path not in kept}
    return {old: new for old, new in moves.items() if not os.path.lexists(new)}


def _is_a_plain_file(path: Path) -> bool:
    """One that can be read, and is no link."""
    try:
        read_bytes(path)
    except UnreadableError:
        return False
    return not path.is_symlink()


def _led_to(others: Iterable[Path], members: Sequence[Path]) -> Iterator[Path]:
    """A name means the nearest files that have it, and a glob those below its own file."""
    by_name = defaultdict(list)
    for path in (each for each in members if each.suffix in CUDA_SUFFIXES):
        by_name[path.name].append(path)
        by_name[path.suffix].append(path)
    for other in others:
        if other.is_symlink():
            yield Path(os.path.realpath(other))
        for name in {name for name, _ in cuda_files_in(_text(other))}:
            folders = other.parents if name not in CUDA_SUFFIXES else [other.parent]
            below = ([p for p in by_name[name] if folder in p.parents] for folder in folders)
            yield from next(filter(None, below), ())


def cuda_files_in(text: str) -> Iterator[tuple[str, int]]:
    """The names of CUDA's sources outside lines of comment, each with the offset of its end.

    A glob gives the bare suffix.
    """
    for line in _A_LINE_ABOUT_ONE.finditer(text):
        for found in re.finditer(r"[*?}]?[\w+.-]+", line[0]):
            if (word := found[0]).endswith(CUDA_SUFFIXES):
                name = word[word.rindex(".") :] if word[0] in "*?}" else word
                yield name, line.start() + found.end()


def without_libraries(files: Sequence[Path], named: Collection[Path]) -> list[Path]:
    """Without the C++ of each submodule below the named paths that builds no extension."""
    folders = {f for path in files if format_of(path) is Format.NATIVE for f in path.parents}
    libraries = {
        folder
        for folder in folders
        if os.path.isfile(folder / ".git")  # noqa: PTH113 (Path.is_file raises if access is denied)
        and any(above in named for above in folder.parents)
        and not any("cpp_extension" in _text(path) for path in folder.glob("*.py"))
    }
    return [
        path
        for path in files
        if path in named
        or format_of(path) is not Format.NATIVE
        or libraries.isdisjoint(path.parents)
    ]


def _text(path: Path) -> str:
    with suppress(UnreadableError):
        return decode_loosely(read_bytes(path))
    return ""
