"""Finds the masks of lanes that have only 32 bits."""

from __future__ import annotations

import re

from obelisk_lint.languages.cuda.scopes import CppParameter, Scopes
from obelisk_lint.languages.cuda.tokens import TokenList
from obelisk_lint.languages.extension_facts import WarpConstantUse
from obelisk_lint.languages.facts import LaneMask

TAKES_MASK = re.compile(r"__(shfl\w*|ballot|any|all|uni|match_\w+|reduce_\w+)_sync|__syncwarp")
GIVES_MASK = re.compile(r"__ballot(_sync)?|__activemask|__match_any_sync|WARP_BALLOT")
FULL_MASK = 2**32 - 1

_COUNTS_32_BITS = frozenset({"__popc", "__ffs", "__clz", "__brev"})
_NARROW_TYPES = frozenset({"unsigned", "int", "uint", "uint32_t", "int32_t", "u32"})
_QUALIFIERS = frozenset({"const", "constexpr", "static"})
# The name counts where no use of the mask is in sight.
_MASK_NAME = re.compile(r".*((full|final|warp|lanes?|shfl)mask|(all|full)(lanes|warp))")
_ALL_32 = re.compile(
    r"(\(?(unsigned(int)?|uint32_t)\)?)?\(?(0xffffffffu?|~0u|-1u|4294967295u?|uint(32)?_max)\)?"
    r"|\(?(unsigned(int)?|uint32_t)\)?\(?(-1|~0)\)?"
)
_LONGEST = 24  # tokens
_MAX_COPIES = 3


def plain_name(name: str) -> str:
    """Return its words in lower case, run together."""
    return name[-60:].replace("_", "").lower()


def add_mask(source: TokenList, first: int, last: int, is_passed: bool) -> None:
    source.add(LaneMask(source.excerpt(first, last), is_passed), first, last)


def find_lane_masks(scopes: Scopes) -> None:
    """A named mask is reported once, where it is defined."""
    source, passed = scopes.source, set[str]()
    for call, name in enumerate(source.tokens):
        if source.at(call + 1) != "(":
            continue
        if GIVES_MASK.fullmatch(name):
            _mask_kept(source, call)
        for mask in filter(None, source.parts(call + 1)[:1] if TAKES_MASK.fullmatch(name) else ()):
            if _is_narrow(source, mask):
                add_mask(source, mask.start, mask.stop - 1, is_passed=True)
            elif len(mask) == 1 and scopes.is_included(at := mask.start):
                fact = LaneMask(source.at(at), is_passed=True)
                source.add(WarpConstantUse(source.at(at), FULL_MASK, fact), at, at)
            elif len(mask) == 1:
                passed |= _aliases(scopes, mask.start)
    for name, found in scopes.assignments.items():
        is_passed = name in passed
        for at, value in found if is_passed or _MASK_NAME.fullmatch(plain_name(name)) else ():
            if _is_narrow(source, value) if is_passed else is_full_mask(source, value):
                add_mask(source, at, value.stop - 1, is_passed)


def _aliases(scopes: Scopes, index: int) -> set[str]:
    """Return a name, and those that it is a plain copy of."""
    names = {scopes.source.tokens[index]}
    for _ in range(_MAX_COPIES):
        meaning = scopes.meaning(index)
        if isinstance(meaning, CppParameter) or not meaning or len(meaning[0].value) != 1:
            break
        index = meaning[0].value.start
        names.add(scopes.source.tokens[index])
    return names


def _written(source: TokenList, part: range) -> str:
    return "".join(map(source.at, part[:_LONGEST])).lower().replace("'", "")


def is_full_mask(source: TokenList, part: range) -> bool:
    return bool(_ALL_32.fullmatch(_written(source, part)))


def _is_narrow(source: TokenList, part: range) -> bool:
    written, number = _written(source, part), source.literal(part)
    is_short = number is not None and 0 < number < 2**32 and "l" not in written
    return is_short or written in ("-1", "~0") or is_full_mask(source, part)


def _mask_kept(source: TokenList, call: int) -> None:
    at, end = source.at, source.partner.get(call + 1, call)
    if at(call - 1) == "(" and at(call - 2) in _COUNTS_32_BITS:
        add_mask(source, call - 2, end, is_passed=False)
    elif at(call - 1) == "=":
        kind = call - 4 if at(call - 3) in _QUALIFIERS else call - 3
        if at(kind) in _NARROW_TYPES and at(kind - 1) != "long":
            add_mask(source, kind, end, is_passed=False)
