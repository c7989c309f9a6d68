"""Finds what nvcc accepts, and a compiler that is built on clang does not."""

from __future__ import annotations

from collections.abc import Iterator

from obelisk_lint.languages.cuda.declarations import declarations_in
from obelisk_lint.languages.cuda.dependent import dependent_names
from obelisk_lint.languages.cuda.tokens import TokenList
from obelisk_lint.languages.hip_facts import SpacedLaunch

_CLOSING = [">>", ">", "("]
_LONGEST_LAUNCH = 256  # tokens


def find_clang_faults(source: TokenList) -> None:
    words = set(source.tokens)
    if "template" in words:
        for name, first, last in dependent_names(source, declarations_in(source)):
            source.add(name, first, last)
    if "<<" in words or ">>" in words:
        for first in _spaced_launches(source):
            source.add(SpacedLaunch(source.excerpt(first, first + 1)), first, first + 1)


def _spaced_launches(source: TokenList) -> Iterator[int]:
    """Some editors format a launch as `<< <` and `>> >`. Each of the two is a place."""
    at, opened = source.at, -_LONGEST_LAUNCH
    for index, token in enumerate(source.tokens):
        if token == "<<<":
            opened = index
        elif token == "<<" and at(index + 1) == "<" and at(index - 1) != "operator":
            opened = index
            yield index
        elif token in (">>>", ";"):
            opened = -_LONGEST_LAUNCH
        elif index - opened < _LONGEST_LAUNCH and source.tokens[index : index + 3] == _CLOSING:
            opened = -_LONGEST_LAUNCH
            yield index
