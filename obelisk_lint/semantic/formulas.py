"""Dtypes and ranks as formulas over what callers supply, and PyTorch's rules of promotion.

A function is analysed once, for every caller. Where its source does not give a dtype, the value
says what the dtype follows, and `callers` fills that in when the files are linked.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache, reduce
from typing import Final, Literal

from msgspec import Struct
from msgspec.structs import replace

from obelisk_lint.semantic.symbols import Symbol

# Besides its parameters, these belong to whichever function is running.
MODEL_DTYPE: Final = Symbol("", "<model dtype>")  # what its module has been cast to
AUTOCAST: Final = Symbol("", "<autocast>")
DEFAULT_DTYPE: Final = Symbol("", "<default dtype>")
SETTINGS: Final = (MODEL_DTYPE, AUTOCAST, DEFAULT_DTYPE)
UNKNOWN_DTYPE: Final = "?"  # of an operand that no caller can tell
_MAX_OPERANDS = 5

# Narrowest first, within bool, integer, floating and complex.
_KINDS = (
    ("bool",),
    ("uint8", "int8", "int16", "int32", "int64"),
    ("float16", "bfloat16", "float32", "float64"),
    ("complex32", "complex64", "complex128"),
)
_FLOATING = 2
WIDTHS = {name: (kind, i) for kind, names in enumerate(_KINDS) for i, name in enumerate(names)}
_WIDENED = {
    frozenset({"float16", "bfloat16"}): "float32",
    frozenset({"uint8", "int8"}): "int16",
    frozenset({"float64", "complex64"}): "complex128",
    frozenset({"float32", "complex32"}): "complex64",
}
REAL_PART = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}
COMPLEX_OF = {real: whole for whole, real in REAL_PART.items()}

Operand = frozenset[Symbol | str]  # any one of these variables and dtypes


class Formula(Struct, frozen=True, cache_hash=True):
    """The dtype that some operands promote to."""

    operands: frozenset[Operand]
    floating: bool = False  # an integer then becomes the default dtype
    part: Literal["", "real", "complex"] = ""
    full_precision: bool = False  # autocast runs it in float32

    @property
    def variables(self) -> frozenset[Symbol]:
        return _variables(self)

    def finish(self, dtype: str | None) -> str | None:
        """The result, given what the operands promote to."""
        if dtype is None or dtype == UNKNOWN_DTYPE:
            return None
        dtype = "float32" if self.floating and not is_floating(dtype) else dtype
        if self.part == "complex":
            return dtype if dtype in REAL_PART else COMPLEX_OF.get(dtype)
        return REAL_PART.get(dtype, dtype) if self.part else dtype


class RankOf(Struct, frozen=True):
    """The rank of a parameter, with so many axes added."""

    variable: Symbol
    added: int = 0


Rank = int | RankOf | None


def shifted(rank: Rank, added: int) -> Rank:
    if isinstance(rank, RankOf):
        return RankOf(rank.variable, rank.added + added)
    return None if rank is None or rank + added < 0 else rank + added


@cache
def following(*choices: Symbol | str) -> Formula:
    return Formula(frozenset({frozenset(choices)}))


@cache
def _variables(formula: Formula) -> frozenset[Symbol]:
    return frozenset(v for operand in formula.operands for v in operand if type(v) is Symbol)


@cache
def any_formula(one: Formula, other: Formula) -> Formula:
    """Stands for either. Operands that they share stay apart."""
    shared = one.operands & other.operands
    rest = frozenset().union(*(one.operands ^ other.operands)) - {UNKNOWN_DTYPE}
    return Formula(
        shared | {rest} if rest else shared,
        one.floating or other.floating,
        one.part or other.part,
        one.full_precision or other.full_precision,
    )


@cache
def promotion(*formulas: Formula) -> Formula:
    operands = frozenset().union(*(each.operands for each in formulas))
    if len(operands) > _MAX_OPERANDS:
        unknown = operands & following(UNKNOWN_DTYPE).operands
        operands = unknown | {frozenset().union(*(operands - unknown))}
    return Formula(
        operands,
        any(each.floating for each in formulas),
        min((each.part for each in formulas if each.part), default=""),
        all(each.full_precision for each in formulas),
    )


@cache
def substituted(formula: Formula, given: tuple[tuple[Symbol, Formula], ...]) -> Formula:
    """With some of its variables replaced."""
    known = dict(given)
    operands = []
    for operand in formula.operands:
        choices = [
            known.get(v) or following(v) if type(v) is Symbol else following(v) for v in operand
        ]
        operands.append(reduce(any_formula, sorted(choices, key=_sort_key)))
    whole = promotion(*operands)
    return replace(
        whole,
        floating=whole.floating or formula.floating,
        part=formula.part or whole.part,
        full_precision=whole.full_precision or formula.full_precision,
    )


@cache
def _sort_key(formula: Formula) -> tuple[list[list[str]], str]:
    return sorted(sorted(map(str, operand)) for operand in formula.operands), formula.part


@cache
def by_default(formula: Formula) -> str | None:
    """The dtype, if it is known where no model is cast and nothing is switched on."""
    dtypes = []
    for operand in formula.operands:
        choices = {"float32" if each == DEFAULT_DTYPE else each for each in operand}
        choices -= {MODEL_DTYPE, AUTOCAST}
        only = choices.pop() if len(choices) == 1 else None
        dtypes.append(only if type(only) is str else UNKNOWN_DTYPE)
    return formula.finish(reduce(promoted, sorted(dtypes)))


def is_floating(dtype: str | None) -> bool:
    """Or complex. One that is not known may be."""
    return dtype not in WIDTHS or WIDTHS[dtype][0] >= _FLOATING


def promoted(one: str, other: str) -> str:
    pair = frozenset({one, other})
    if len(pair) == 1:
        return one
    if not pair <= WIDTHS.keys():  # only the widest dtypes survive whatever the other is
        return next((name for name in ("complex128", "float64") if name in pair), UNKNOWN_DTYPE)
    return _WIDENED.get(pair) or max(pair, key=WIDTHS.__getitem__)


def promote_all(dtypes: Iterable[str | None]) -> str | None:
    """None unless all are known."""
    distinct = sorted({name or UNKNOWN_DTYPE for name in dtypes})
    found = reduce(promoted, distinct) if distinct and distinct[0] != UNKNOWN_DTYPE else None
    return None if found == UNKNOWN_DTYPE else found
