"""The files as a run sees them, and a record of the versions that it has read."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from obelisk_lint.project.files import SourceText, decode_loosely, decode_python, digest, read_bytes
from obelisk_lint.project.imports import ImportFinder
from obelisk_lint.project.notebooks import Notebook
from obelisk_lint.source import UnreadableError

_SETTLED_NANOSECONDS = 2_000_000_000  # the coarsest clock of a file system

Stamp = tuple[int, int, int, int]


class Version(NamedTuple):
    stamp: Stamp | None  # None where the file could change again and keep it
    digest: str  # empty if it cannot be read


UNTRUSTED = Version(None, "?")  # of no file, so that the next run reads it again


def python_source(path: Path, data: bytes) -> SourceText:
    return Notebook(data) if path.suffix.lower() == ".ipynb" else SourceText(decode_python(data))


class Workspace:
    def __init__(
        self, overlay: Mapping[str, bytes] | None = None, earlier: Mapping[str, str] | None = None
    ) -> None:
        """The `overlay` is read in place of what is on the disk."""
        self.overlay = dict(overlay or {})
        self.earlier = dict(earlier or {})  # the digest that each edited file had in the last run
        self.imports = ImportFinder(self.overlay)
        self.versions: dict[str, Version] = {}  # of what has been read
        self._untaken: set[str] = set()

    def read(self, path: Path) -> bytes:
        name = str(path)
        stamp = self.stamp(name)
        try:
            data = self.overlay[name] if name in self.overlay else read_bytes(path)
        except UnreadableError:
            self._note(name, Version(None, ""))
            raise
        self._note(name, Version(stamp, digest(data)))
        return data

    def read_text(self, path: Path) -> SourceText:
        """A file that is not Python."""
        return SourceText(decode_loosely(self.read(path)))

    def version(self, path: str) -> Version:
        if path not in self.versions:
            with suppress(UnreadableError):
                self.read(Path(path))
        return self.versions[path]

    def distrust(self, path: str) -> None:
        self.versions[path] = UNTRUSTED
        self._untaken.add(path)

    def take_versions(self) -> dict[str, Version]:
        """Of the files that have been read since the last call."""
        taken, self._untaken = self._untaken, set()
        return {path: self.versions[path] for path in taken}

    def stamp(self, path: str) -> Stamp | None:
        try:
            status = os.stat(path)  # noqa: PTH116 (a warm run does this for every file)
        except OSError:
            return None
        if path in self.overlay or status.st_mtime_ns > time.time_ns() - _SETTLED_NANOSECONDS:
            return None
        return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino

    def _note(self, path: str, version: Version) -> None:
        self._untaken.add(path)
        if self.versions.setdefault(path, version).digest != version.digest:  # it has just changed
            self.distrust(path)
