"""A folder of plain data, with a part for each project, that keeps itself below a size.

It lives in the user's cache folder, never in the repository being checked, which could ship
entries of its own. Reading an entry builds this package's data classes, and runs nothing else.
"""

from __future__ import annotations

import io
import os
import pickle
import re
import shutil
import time
from collections.abc import Callable, Set
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from functools import cache
from importlib import import_module
from operator import methodcaller
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import lz4.frame
from msgspec import Struct

from obelisk_lint.base.resources import PACKAGE, data_folder
from obelisk_lint.errors import ObeliskError
from obelisk_lint.project.files import digest

SIZE_VARIABLE = "OBELISK_LINT_CACHE_MB"
_DEFAULT_MEGABYTES = 1000
_GRACE_SECONDS = 600  # for which another run may still need what this one has replaced
_ANONYMOUS = "x-"
_PART = re.compile(r"[0-9a-f]{12}(-[0-9a-f]{16})?")  # the first release had no second half
_CONTAINERS = {("builtins", name) for name in ("range", "set", "frozenset", "list", "dict")}

_T = TypeVar("_T")


class CacheMissError(BaseException):
    """An entry is not there, or is damaged.

    It is no `Exception`, or a handler of bugs would blame it on the file or the rule at hand.
    """


class Shelf(NamedTuple):
    """A kind of entry that may stay in memory, and how many of them."""

    name: str
    room: int


class Cache:
    """One project's part."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.remembers = False  # whether `recall` does, which pays in a process that stays
        self._recent: dict[Shelf, dict[object, tuple[object, Any]]] = {}

    def __reduce__(self) -> tuple[type[Cache], tuple[Path]]:
        return Cache, (self.folder,)

    @classmethod
    def within(cls, home: Path, *project: str) -> Cache:
        """Raises `OSError` if it cannot be written."""
        folder = home / f"{_installation()}-{digest(repr(project).encode())[:16]}"
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)  # the parts that were used last are the last to be pruned
        return cls(folder)

    @staticmethod
    def name(*key: str) -> str:
        return digest("\0".join(key).encode(errors="surrogateescape"))

    @classmethod
    def passing_name(cls, *key: str) -> str:
        """Of an entry that stays only for as long as `prune` is told of it."""
        return _ANONYMOUS + cls.name(*key)

    def get(self, name: str) -> Any:
        try:
            with open(self._file(name), "rb", buffering=0) as file:  # noqa: PTH123
                # The checksum that comes with compression catches a damaged entry.
                stored, entry = _Unpickler(io.BytesIO(lz4.frame.decompress(file.read()))).load()
        except Exception as error:  # bytes that are not ours can fail in any way
            raise CacheMissError(name) from error
        if stored != name:
            raise CacheMissError(name)
        return entry

    def recall(self, shelf: Shelf, key: object, version: object, load: Callable[[], _T]) -> _T:
        """What `load` gives, which nobody may change. Only a key's last version is remembered."""
        if not self.remembers:
            return load()
        recent = self._recent.setdefault(shelf, {})
        known = recent.get(key)
        value: _T = known[1] if known and known[0] == version else load()
        recent.pop(key, None)
        recent[key] = version, value
        if len(recent) > shelf.room:
            del recent[next(iter(recent))]
        return value

    def remembered(self, shelf: Shelf, key: object, version: object) -> Any:
        """What `recall` would give without loading it, or None."""
        known = self._recent.get(shelf, {}).get(key)
        return known[1] if known and known[0] == version else None

    def put(self, name: str, entry: object) -> None:
        """What cannot be written is a miss later."""
        draft = _new_name()
        with suppress(OSError):
            self._write(draft, name, entry)
            os.replace(self._file(draft), self._file(name))  # noqa: PTH105

    def add(self, entry: object) -> str:
        """Under a new name. It stays for as long as `prune` is told of that."""
        name = _new_name()
        with suppress(OSError):
            self._write(name, name, entry)
        return name

    def _file(self, name: str) -> str:
        """A `Path` would cost as much as reading a small entry."""
        return f"{self.folder}{os.sep}{name}"

    def _write(self, draft: str, name: str, entry: object) -> None:
        data = pickled((name, entry))
        with open(self._file(draft), "wb") as file:  # noqa: PTH123
            file.write(lz4.frame.compress(data, content_checksum=True))

    def prune(self, in_use: Set[str]) -> None:
        """Removes what nothing refers to, and then whole parts until all fit the limit."""
        with suppress(OSError):
            for entry in os.scandir(self.folder):
                is_spare = entry.name.startswith(_ANONYMOUS) and entry.name not in in_use
                if is_spare and entry.stat().st_mtime < time.time() - _GRACE_SECONDS:
                    Path(entry).unlink()
            room = size_limit()
            parts = sorted(
                _parts(self.folder.parent), key=lambda p: p.stat().st_mtime, reverse=True
            )
            for part in parts:
                room -= _size(part)
                if room < 0:
                    shutil.rmtree(part, ignore_errors=True)


def _new_name() -> str:
    return f"{_ANONYMOUS}{os.urandom(8).hex()}"


class _Reducers(dict[type, Callable[[Any], Any]]):
    """Pickle's own search for the way to store an object is most of what that costs."""

    def __missing__(self, kind: Any) -> Callable[[Any], Any]:
        if issubclass(kind, type):
            raise KeyError(kind)
        if hasattr(kind, "__struct_fields__"):
            self[kind] = kind.__reduce__
        elif "_fields" in vars(kind):  # a named tuple; a subclass of one may hold more
            self[kind] = lambda named: (kind, tuple(named))
        else:
            self[kind] = methodcaller("__reduce_ex__", pickle.HIGHEST_PROTOCOL)
        return self[kind]


class _Pickler(pickle.Pickler):
    dispatch_table = _Reducers()


def pickled(data: object) -> memoryview:
    """What `pickle.dumps` gives, in less time."""
    buffer = io.BytesIO()
    _Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(data)
    return buffer.getbuffer()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _data_class(module, name)


@cache
def _data_class(module: str, name: str) -> Any:
    is_ours = module.startswith("obelisk_lint.") and name.isidentifier()
    is_known = is_ours or (module, name) in _CONTAINERS
    found = getattr(import_module(module), name) if is_known else None
    if found is None or (is_ours and not _is_data(found)):
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")
    return found


def _is_data(found: object) -> bool:
    kind = found if isinstance(found, type) else type(found)
    is_a_record = is_dataclass(kind) or issubclass(kind, Struct | Enum | tuple | dict)
    return is_a_record and kind.__module__.startswith("obelisk_lint.")


def default_folder() -> Path:
    if chosen := os.environ.get("OBELISK_LINT_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("obelisk-lint", appauthor=False)


def size_limit() -> int:
    megabytes = os.environ.get(SIZE_VARIABLE) or str(_DEFAULT_MEGABYTES)
    if not megabytes.isdecimal():
        raise ObeliskError(f"{SIZE_VARIABLE} must be a whole number, not {megabytes!r}.")
    return int(megabytes) * 1_000_000


def clean(home: Path) -> int:
    """Removes every part, and nothing else that the folder holds. Returns the bytes freed."""
    try:
        parts = _parts(home) if home.exists() else []
        freed = sum(map(_size, parts))
        for part in parts:
            shutil.rmtree(part)
    except OSError as error:
        raise ObeliskError(
            f"cannot empty the cache: {error.filename}: {error.strerror}."
        ) from error
    return freed


def is_a_part(name: str) -> bool:
    """A cache that is kept inside a project has thousands of files, and none is source."""
    return "-" in name and bool(_PART.fullmatch(name))


def _parts(home: Path) -> list[Path]:
    found = (entry for entry in os.scandir(home) if _PART.fullmatch(entry.name))
    return [Path(entry) for entry in found if entry.is_dir(follow_symlinks=False)]


def _size(part: Path) -> int:
    return sum(entry.stat().st_size for entry in os.scandir(part))


@cache
def _installation() -> str:
    """Changes with any file of obelisk-lint itself, so also between two commits of one version."""
    folders = {PACKAGE, data_folder("rules"), data_folder("profiles")}
    stamps = sorted(
        (name, status.st_size, status.st_mtime_ns)
        for folder in folders
        for parent, _, names in os.walk(folder)
        if "__pycache__" not in parent
        for name in names
        for status in [os.stat(f"{parent}{os.sep}{name}")]  # noqa: PTH116 (every run pays for this)
    )
    return digest(repr(stamps).encode())[:12]
