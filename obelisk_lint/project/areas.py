"""Tells the program from its tests, its examples, its CI and what only its developers install."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

import msgspec

from obelisk_lint.base.documents import read_toml
from obelisk_lint.languages.formats import Format, format_of
from obelisk_lint.project.patterns import Patterns, scope_in
from obelisk_lint.project.settings import Area, Settings

_LISTS = (Format.REQUIREMENTS, Format.CONDA)


class Areas:
    """Under one settings file. Only the part of a path below its root counts."""

    def __init__(self, settings: Settings) -> None:
        origin = f"{settings.file}: `areas`"
        self._root = settings.root
        self._own = {area: Patterns(lines, origin) for area, lines in settings.areas.items()}

    def of(self, path: Path, is_a_script: bool = False) -> Area:
        """Many projects call the script that runs a trained model `test_*.py`."""
        for area, patterns in self._own.items():
            scope = scope_in(path.parent, patterns, self._root)
            if scope is None or scope.verdict(path.name, is_folder=False):
                return area
        *folders, name = os.path.relpath(path, self._root).split(os.sep)  # noqa: PTH206
        if os.pardir in folders:  # it is in no project, so its folders say nothing
            folders = []
        words = set(re.findall("[a-z]+", " ".join([*folders[-1:], name]).lower()))
        around = set(map(str.lower, folders))
        for area, places in _conventions().items():
            is_a_list = not words.isdisjoint(places.get("lists", ())) and format_of(path) in _LISTS
            is_in_a_folder = not around.isdisjoint(places["folders"])
            is_named = any(fnmatchcase(name, each) for each in places["files"])
            if is_a_list or is_in_a_folder or (is_named and not (is_a_script and area == "test")):
                return area
        return "program"


@cache
def _conventions() -> dict[Area, dict[str, list[str]]]:
    return msgspec.convert(
        read_toml(Path(__file__).with_suffix(".toml")), dict[Area, dict[str, list[str]]]
    )
