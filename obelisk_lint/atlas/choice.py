"""A parameter that chooses between operators, and what an argument says about it.

A *value* is a word for a class of arguments: a literal (`'reflect'`, `True`, `0`), a kind
(`tensor`; `float` for any number without a word of its own), a sequence of some length
(`sequence:4`), a special kind (`negative`), or `absent`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import NamedTuple

from obelisk_lint.atlas.model import Argument, Constant

ABSENT = "absent"
BUILT = "self."  # before the name of a constructor's parameter
MODE = "@mode"  # stands for a module's mode, "train" or "eval", which no argument shows

# Parts of a kind that some calls treat apart. Nothing unknown is taken to be one.
SPECIAL_KINDS = {"negative": "int", "diagonal": "str"}

_REPEATED_INDEX = re.compile(r"([A-Za-z])[^,>]*\1")  # within one operand of an equation
_NEAREST_KIND = {"int": "float", "float": "int", "tensors": "sequence", "sequence": "tensors"}
_KIND_WORDS = {
    "tensor": "a tensor",
    "tensors": "tensors",
    "int": "a number",
    "float": "a number",
    "sequence": "a sequence",
    "str": "a string",
    "negative": "a negative number",
    "diagonal": "a repeated index",
    "dtype": "a dtype",
    "other": "an object",
}


class Belief(NamedTuple):
    likely: frozenset[str]
    possible: frozenset[str]


class Choice(NamedTuple):
    values: frozenset[str]
    usual: frozenset[str]  # what an argument is taken to be when nothing is known of it

    @property
    def unknown(self) -> Belief:
        return Belief(self.usual, self.values)

    def omitted(self, *, surely: bool) -> Belief:
        if ABSENT not in self.values:  # no call ran without it
            return Belief(self.usual, self.values | {ABSENT}) if surely else self.unknown
        absent = frozenset({ABSENT})
        return Belief(absent, absent if surely else self.values)

    @lru_cache(maxsize=4096)  # noqa: B019 (calls differ in a few arguments, and share the rest)
    def given(self, argument: Argument) -> Belief:
        likely = {self._value_of(constant) for constant in argument.constants} & self.values
        if likely and argument.exact:
            return Belief(frozenset(likely), frozenset(likely))
        possible = set(likely)
        for kind in argument.kinds:
            values = self._values_of(kind, argument.length)
            possible |= values
            if not values & likely:
                likely |= self._likeliest(values, kind)
        if not likely:
            return self.unknown
        return Belief(
            frozenset(likely), frozenset(likely | possible) if argument.kinds else self.values
        )

    def _value_of(self, constant: Constant) -> str:
        kind = type(constant).__name__
        truth = repr(bool(constant)) if kind == "int" else ""
        spellings = (
            literal(constant),
            special_kind(constant),
            kind,
            _NEAREST_KIND.get(kind, ""),
            truth,
        )
        return next((value for value in spellings if value in self.values), "")

    def _values_of(self, kind: str, length: int | None) -> set[str]:
        if kind == "sequence" and f"sequence:{length}" in self.values:
            return {f"sequence:{length}"}
        found = {value for value in self.values if kind in _kinds_with(value)}
        return found or {_NEAREST_KIND.get(kind, "")} & self.values

    def _likeliest(self, values: set[str], kind: str) -> set[str]:
        if len(values) > 1 and ABSENT in self.usual:
            return {ABSENT}
        return values & {kind} or values & self.usual or values & {"float"} or values


def literal(constant: Constant) -> str:
    """One spelling for equal numbers, so that 2 and 2.0 are the same value."""
    if isinstance(constant, float) and constant.is_integer():
        return str(int(constant))
    return repr(constant)


def special_kind(constant: Constant) -> str:
    if isinstance(constant, str):
        return "diagonal" if _REPEATED_INDEX.search(constant) else ""
    return "negative" if isinstance(constant, int) and constant < 0 else ""


@cache
def is_literal(value: str) -> bool:
    return value != ABSENT and value.partition(":")[0] not in _KIND_WORDS


@cache
def _kinds_with(value: str) -> tuple[str, ...]:
    if not is_literal(value):
        return (SPECIAL_KINDS.get(value) or value.partition(":")[0],)
    if value[0] in "'\"":
        return ("str",)
    return {"True": ("bool",), "False": ("bool",), "None": ("none",)}.get(value, ("int", "float"))


def describe(name: str, values: Iterable[str]) -> str:
    """A condition in words, such as "with mode='reflect'"."""
    name, values = name.removeprefix(BUILT), sorted(values)
    if name == MODE:
        return f"in {values[0]} mode"
    if kinds := [_kind_words(v) for v in values if v != ABSENT and not is_literal(v)]:
        return f"with {' or '.join(dict.fromkeys(kinds))} for {name}"
    if literals := [value for value in values if value != ABSENT]:
        return f"with {name}={' or '.join(literals)}"
    return f"without {name}"


def _kind_words(value: str) -> str:
    kind, _, length = value.partition(":")
    return f"a sequence of {length}" if length else _KIND_WORDS[kind]
