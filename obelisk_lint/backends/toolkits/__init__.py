"""What a backend's toolkit has for the names and headers of CUDA C++.

Each backend has one JSON file here for all its releases, with the keys of `_TableFile`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from obelisk_lint.backends.model import release_numbers
from obelisk_lint.errors import ObeliskError

FOLDER = Path(__file__).parent


class Counterpart(NamedTuple):
    name: str = ""  # empty if there is none
    header: str = ""  # that declares it, where the counterpart of CUDA's header may not


class NameTable(NamedTuple):
    """One release. What it does not hold is not CUDA's, or needs no change."""

    names: Mapping[str, Counterpart]  # PyTorch's are in full, as in `at::cuda::CUDAGuard`
    headers: Mapping[str, Counterpart]
    # Its own headers, each with those of `Counterpart.header` that it includes.
    brings: Mapping[str, tuple[str, ...]] = {}
    # Intrinsics of NVIDIA's newer chips that the toolkit is not seen to have, and may have.
    unconfirmed: frozenset[str] = frozenset()


class _NameRow(Struct, array_like=True, frozen=True):
    cuda: str
    name: str = ""
    header: str = ""
    releases: tuple[str, ...] = ()  # that the row is for, if not all


class _TableFile(Struct, frozen=True, forbid_unknown_fields=True):
    sources: tuple[str, ...]
    releases: tuple[str, ...]  # oldest first
    headers: tuple[_NameRow, ...]
    names: tuple[_NameRow, ...]
    brings: tuple[_NameRow, ...] = ()  # a header, and those that it includes, between spaces
    unconfirmed: tuple[_NameRow, ...] = ()


@cache
def name_table(backend: str, release: str | None = None) -> NameTable:
    """That of the newest release up to this one, or else the oldest. By default, the newest."""
    path = FOLDER / f"{backend}.json"
    try:
        file = msgspec.json.decode(path.read_bytes(), type=_TableFile)
    except (OSError, msgspec.DecodeError) as error:
        raise ObeliskError(f"{path}: {error}.") from error
    wanted = release_numbers(release or file.releases[-1])
    chosen = [file.releases[0], *(r for r in file.releases if release_numbers(r) <= wanted)][-1]

    def of_the_release(rows: Sequence[_NameRow]) -> dict[str, Counterpart]:
        own = (row for row in rows if not row.releases or chosen in row.releases)
        return {row.cuda: Counterpart(row.name, row.header) for row in own}

    brings = {path: tuple(own.name.split()) for path, own in of_the_release(file.brings).items()}
    unconfirmed = frozenset(of_the_release(file.unconfirmed))
    return NameTable(of_the_release(file.names), of_the_release(file.headers), brings, unconfirmed)


def table_text(sources: Sequence[str], tables: Mapping[str, NameTable]) -> str:
    """The file for these releases, oldest first. What they agree on takes one line."""

    def rows(by_release: Mapping[str, Mapping[str, Counterpart]]) -> Iterator[str]:
        found: dict[tuple[str, Counterpart], list[str]] = {}
        for release, entries in by_release.items():
            for entry in entries.items():
                found.setdefault(entry, []).append(release)
        for (cuda, own), releases in sorted(found.items()):
            row = [cuda, *own, releases if len(releases) < len(tables) else []]
            while not row[-1]:
                row.pop()
            yield json.dumps(row, separators=(",", ":"))

    def section(of: Callable[[NameTable], Mapping[str, Counterpart]]) -> str:
        return ",\n".join(rows({release: of(each) for release, each in tables.items()}))

    sections = {
        "headers": section(lambda each: each.headers),
        "names": section(lambda each: each.names),
        "brings": section(
            lambda each: {p: Counterpart(" ".join(f)) for p, f in each.brings.items()}
        ),
        "unconfirmed": section(lambda each: dict.fromkeys(each.unconfirmed, Counterpart())),
    }
    head = f'"sources": {json.dumps(sources, indent=1)},\n"releases": {json.dumps(list(tables))}'
    lists = (f'"{key}": [\n{text}\n]' for key, text in sections.items() if text)
    return "{" + ",\n".join([head, *lists]) + "}\n"
