"""Finds where a kernel takes a warp to have 32 lanes."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from obelisk_lint.languages.cuda.blocks import (
    add_parameter,
    find_block_sizes,
    is_chosen_by_width,
    quoted,
)
from obelisk_lint.languages.cuda.constants import WARP, WARP_BITS, Constants, Derivation
from obelisk_lint.languages.cuda.masks import (
    FULL_MASK,
    GIVES_MASK,
    TAKES_MASK,
    add_mask,
    is_full_mask,
    plain_name,
)
from obelisk_lint.languages.cuda.scopes import CppParameter, Scopes
from obelisk_lint.languages.cuda.tokens import integer
from obelisk_lint.languages.extension_facts import WarpConstant, WarpConstantUse
from obelisk_lint.languages.facts import FixedWarpSize, LaneMask, WarpForm

_SHUFFLE = re.compile(
    r"__shfl(_up|_down|_xor)?(_sync)?|(?i:\w{0,30}(shfl|shuffle)_?(up|down|xor)\w*)"
)
_IN_BLOCK = frozenset({"threadIdx.x", "blockDim.x", "hipThreadIdx_x", "hipBlockDim_x"})
_TILES = frozenset({"thread_block_tile", "tiled_partition"})

# Names count where a value cannot be followed, as into another file. They are matched against
# a name's words, in lower case and run together.
_WIDTH_NAME = re.compile(
    r".*((warp|wave(front)?)(size|width|sz|threads|lanes)|(threads|lanes)per(warp|wave))"
    r"|k?(warp|lanes|(num|n)lanes|lanecount)"
)
_SHIFT_NAME = re.compile(r".*(warp(shift|bits|sizelog2?)|log2?warp(size)?)")
_NAMES = {WARP: _WIDTH_NAME, WARP_BITS: _SHIFT_NAME}
_LANE_NAME = re.compile(r"(my|local|k)?(lane(id|idx|index)?|lid)")
_PLACE_NAME = re.compile(r".*(lane|warp).*|wid|lid")
_THREAD_NAMES = frozenset({"tid", "tidx"})
_BY_32 = {"%": 32, "/": 32, "&": 31, ">>": 5}
_NEAR = 24  # tokens; a bound on every search keeps the whole linear
_MAX_HOPS = 3  # from a variable to what it is made of


def find_warp_assumptions(constants: Constants) -> None:
    _Kernels(constants).find()


def offer_constants(scopes: Scopes) -> None:
    """Note those of a header that another file may use as a warp's width, or as a mask."""
    source = scopes.source
    for name, found in scopes.assignments.items():
        for at, value in (each for each in found if scopes.is_shared(each.at)):
            code, last = source.excerpt(at, value.stop - 1), value.stop - 1
            if is_full_mask(source, value):
                source.add(WarpConstant(name, FULL_MASK, LaneMask(code, is_passed=True)), at, last)
            elif (number := source.literal(value) or 0) in _NAMES and not _is_named(name, number):
                source.add(WarpConstant(name, number, FixedWarpSize("constant", code)), at, last)


def _is_named(name: str, number: int | None) -> bool:
    """Whether a constant's name says that its value is a warp's width, or the bits of that."""
    pattern = _NAMES.get(number or 0)
    return bool(pattern and pattern.fullmatch(plain_name(name)))


class _Kernels:
    def __init__(self, constants: Constants) -> None:
        self.constants = constants
        self.scopes = constants.scopes
        self.source = source = constants.source
        tokens = source.tokens
        self.asks_width = "warpSize" in tokens
        self.reported: set[int] = set()  # the constants and the calls that have their finding
        self.shown: set[int] = set()  # the constants that a use has shown to be a width
        self.thread_names = _THREAD_NAMES | {
            name
            for name, found in self.scopes.assignments.items()
            for _, value in found
            if "threadIdx.x" in self._tokens(value) and "blockIdx.x" not in self._tokens(value)
        }
        calls = [index for index in range(len(tokens)) if source.at(index + 1) == "("]
        self.shuffles = self._shuffles(calls)
        self.shuffle_places = sorted(self.shuffles)
        around = self.scopes.outline.around
        self.tiled = {around(index) for index in self.shuffles if source.at(index - 1) == "."}
        self.with_fixed_tile = self.tiled & {
            around(index)
            for index, token in enumerate(tokens)
            if token in _TILES and integer(source.at(index + 2))
        }
        self.makes_masks = any(GIVES_MASK.fullmatch(tokens[index]) for index in calls)
        self.spans_warp = bool(self.shuffles) or self.makes_masks
        assigned = (each for found in self.scopes.assignments.values() for each in found)
        self.thirty_twos = {at: value for at, value in assigned if source.literal(value) == WARP}

    def find(self) -> None:
        for name, found in self.scopes.assignments.items():
            for index, value in found:
                self._width_constant(name, index, value)
        for index, token in enumerate(self.source.tokens):
            if token in _BY_32:
                self._arithmetic(index)
            elif token == "for":
                self._loop(index)
            elif token in ("==", "<<"):
                self._lane_use(index)
        for index, distance in self.shuffles.items():
            lane = 31 if self.source.at(index) in ("__shfl", "__shfl_sync") else 16
            place = range(index, self.source.closer(index + 1) + 1)
            self._add_widths("shuffle", place, self._origins(distance, lane))
        find_block_sizes(self.constants, self._spanning_any_warp())

    def _shuffles(self, calls: list[int]) -> dict[int, range]:
        """Return the calls that shuffle across the warp, each with its lane or distance.

        A function that passes on its parameter as the distance is a shuffle too. One with a width
        works on any warp, unless the code also uses `warpSize`.
        """
        found: dict[int, range] = {}
        wrappers: dict[str, int] = {}
        for index in calls:
            name = self.source.tokens[index]
            if name in wrappers:
                arguments = self.source.arguments(index + 1)[wrappers[name] :][:1]
            elif _SHUFFLE.fullmatch(name):
                has_mask = bool(TAKES_MASK.fullmatch(name))
                arguments = self.source.arguments(index + 1)[1 + has_mask :]
            else:
                continue
            if len(arguments) > 1 and not self.asks_width:
                continue
            found[index] = distance = arguments[0] if arguments else range(0)
            names = [each for each in distance[:3] if self.source.at(each) not in "()"]
            meaning = self.scopes.meaning(names[0]) if len(names) == 1 else None
            if isinstance(meaning, CppParameter) and not meaning.is_of_template:
                wrappers[meaning.owner.name] = meaning.position
        return found

    def _spanning_any_warp(self) -> set[str]:
        """Name the functions that shuffle across `warpSize` lanes, or call one that does."""
        found: set[str] = set()
        for each in self.scopes.outline.definitions if self.asks_width else ():
            if each.kind == "function":
                words = set(self.source.tokens[each.body.start : each.body.stop])
                shuffles = bool(self._shuffles_in(each.body))
                if (shuffles and "warpSize" in words) or not found.isdisjoint(words):
                    found.add(each.name)
        return found

    def _shuffles_in(self, part: range) -> list[int]:
        first = bisect_left(self.shuffle_places, part.start)
        return [each for each in self.shuffle_places[first : first + _NEAR] if each in part]

    def _tokens(self, part: range) -> list[str]:
        return self.source.tokens[part.start : min(part.stop, part.start + _NEAR)]

    def _origins(self, part: range, value: int) -> list[Derivation]:
        """Return each way in which an expression comes to have a value."""
        found = self.constants.of_any_header(part, WARP_BITS if value == WARP_BITS else WARP)
        return [each.derivation for each in found if each.value == value]

    def _made_of(self, part: range, hops: int = _MAX_HOPS) -> set[str]:
        """Return the tokens of an expression, and of the values of the variables in it."""
        words = set(self._tokens(part))
        for index in part[:_NEAR] if hops else ():
            if self.source.tokens[index] in self.scopes.assignments:
                meaning = self.scopes.meaning(index)
                for each in [] if isinstance(meaning, CppParameter) else meaning[:1]:
                    inner = self._made_of(each.value, hops - 1)
                    # An index into the whole grid is mostly divided for other reasons.
                    words |= set() if "blockIdx.x" in inner else inner
        return words

    def _width_constant(self, name: str, index: int, value: range) -> None:
        if _is_named(name, self.source.literal(value)):
            self._add_widths("constant", range(index, value.stop), [Derivation()])
            self.reported.add(index)

    def _arithmetic(self, operator: int) -> None:
        source = self.source
        is_bracketed = source.at(operator - 1) == ")"
        first = source.partner.get(operator - 1, -1) if is_bracketed else operator - 1
        if first < 0:
            return
        is_assigned = source.at(first - 1) == "="
        names_a_place = is_assigned and _PLACE_NAME.fullmatch(plain_name(source.at(first - 2)))
        # Alone, `threadIdx.x % 32` may as well index a tile.
        if names_a_place or (self.spans_warp and self._is_thread(range(first, operator))):
            divisor = self._operand(operator + 1)
            origins = self._origins(divisor, _BY_32[source.at(operator)])
            self._add_widths("arithmetic", range(first, divisor.stop), origins)

    def _is_thread(self, part: range) -> bool:
        is_named = not self.thread_names.isdisjoint(self._tokens(part))
        return is_named or not _IN_BLOCK.isdisjoint(self._made_of(part))

    def _is_lane(self, index: int) -> bool:
        if _LANE_NAME.fullmatch(plain_name(self.source.at(index))):
            return True
        words = self._made_of(range(index, index + 1)) if self.spans_warp else set()
        return {"threadIdx.x", "warpSize"} <= words and not words.isdisjoint(("%", "&"))

    def _operand(self, first: int) -> range:
        """Return the number, the name or the parentheses that start here."""
        at, last = self.source.at, self.source.closer(first)
        while at(last + 1) == "::" and last < first + _NEAR:
            last += 2
        return range(first, min(last + 1, len(self.source.tokens)))

    def _loop(self, keyword: int) -> None:
        source = self.source
        clauses = source.parts(keyword + 1, ";") if source.at(keyword + 1) == "(" else []
        if len(clauses) != 3 or not all(clauses) or "=" not in self._tokens(clauses[0]):
            return
        equals = clauses[0].start + self._tokens(clauses[0]).index("=")
        body = source.partner[keyword + 1] + 1
        ends = (i for i in range(body, body + 4 * _NEAR) if source.at(i) == ";")
        end = source.partner.get(body, body) if source.at(body) == "{" else next(ends, body)
        distances = (self.shuffles[each] for each in self._shuffles_in(range(body, end)))
        if any(source.at(equals - 1) in self._tokens(distance) for distance in distances):
            origins = self._origins(range(equals + 1, clauses[0].stop), 16)
            for index in clauses[1][-_NEAR:]:
                if bound := {"<": 32, "<=": 16}.get(source.tokens[index]):
                    origins += self._origins(range(index + 1, clauses[1].stop), bound)
            self._add_widths("loop", range(keyword, body), origins)

    def _lane_use(self, operator: int) -> None:
        left, right = self.source.at(operator - 1), self.source.at(operator + 1)
        if self.source.at(operator) == "==":
            if integer(right) == 31 and operator and self._is_lane(operator - 1):
                self._add_widths("arithmetic", range(operator - 1, operator + 2), [Derivation()])
        elif self.makes_masks and left.lower() in ("1", "1u") and self._is_lane(operator + 1):
            add_mask(self.source, operator - 1, operator + 1, is_passed=False)

    def _add_widths(self, form: WarpForm, written: range, origins: Iterable[Derivation]) -> None:
        """Report a width where a caller gives it, or else where it is used, but only once."""
        source, function = self.source, self.scopes.outline.around(written.start)
        for origin in origins:
            place, needs = origin.argument or written, (written.start, *origin.through)
            is_per_card = any(source.branch_of[index] in source.per_card for index in needs)
            if is_per_card or not self.reported.isdisjoint(origin.through):
                continue
            # A function that shuffles within a tile is given the tile's width, and not the warp's.
            is_given = origin.assumed or origin.argument
            if is_given and function in self.tiled:
                continue
            if origin.assumed:
                if not origin.included:
                    add_parameter(source, origin.assumed, None, "", needs)
                continue
            if not origin.argument:
                is_in_tile = form in ("loop", "shuffle") and function in self.with_fixed_tile
                fact = FixedWarpSize(form, source.excerpt(place.start, place.stop - 1), is_in_tile)
                self._add_constants(() if is_in_tile else origin.through, needs)
            elif is_chosen_by_width(self.scopes.outline, place.start):
                continue
            else:
                self.reported.update(() if origin.included else [place.start])
                fact = FixedWarpSize("argument", quoted(source, place))
            told = WarpConstantUse(*origin.included, fact) if origin.included else fact
            source.add(told, place.start, place.stop - 1, needs)

    def _add_constants(self, through: Iterable[int], needs: Sequence[int]) -> None:
        """Whatever its name, a constant that is used as a width is one."""
        for at in sorted((self.thirty_twos.keys() & through) - self.shown):
            self.shown.add(at)
            last = self.thirty_twos[at].stop - 1
            fact = FixedWarpSize("constant", self.source.excerpt(at, last))
            self.source.add(fact, at, last, needs)
