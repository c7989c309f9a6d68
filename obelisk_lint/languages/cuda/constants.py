"""Works out the integers that an expression can be, through constants, traits and arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from obelisk_lint.languages.cuda.outline import CppDefinition
from obelisk_lint.languages.cuda.scopes import CppAssignment, CppParameter, Scopes
from obelisk_lint.languages.cuda.tokens import integer
from obelisk_lint.languages.cuda.trees import Fragment

if TYPE_CHECKING:
    from tree_sitter import Node

WARP = 32
WARP_BITS = 5

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "<<": lambda left, right: left << min(right, 64),
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "min": min,
    "max": max,
}
_CONVERSIONS = frozenset({"static_cast", "int", "unsigned", "size_t", "uint32_t", "int64_t"})
_SIZES = {
    name: size
    for size, names in {
        1: "bool char int8_t uint8_t",
        2: "short int16_t uint16_t half __half Half BFloat16 nv_bfloat16 __nv_bfloat16",
        4: "int unsigned float int32_t uint32_t half2 __half2 nv_bfloat162 __nv_bfloat162",
        8: "long double int64_t uint64_t size_t float2 int2 uint2",
        12: "float3 int3 uint3",
        16: "float4 int4 uint4 double2",
    }.items()
    for name in names.split()
}
_QUALIFIERS = frozenset({"typename", "const", "volatile", "static", "struct", "::"})
_ELSEWHERE = -1  # stands for a use in another file
_ASSUMED = range(_ELSEWHERE, _ELSEWHERE)  # and for its argument
_FEW_STEPS = 64
_MAX_STEPS = 16_384  # for one expression
_MAX_TREES = 256
_MAX_DEPTH = 48
_MAX_VALUE = 2**64


class Derivation(NamedTuple):
    """How a value was reached. One use of a template gives all of its arguments."""

    uses: tuple[tuple[CppDefinition, int], ...] = ()  # the use that was chosen for each
    through: tuple[int, ...] = ()  # the assignments and the uses that were followed
    argument: range | None = None  # the last that was followed, with the name that is given it
    assumed: CppParameter | None = None  # a parameter that another file is taken to give a warp
    included: tuple[str, int] | None = None  # a name from another file, and the guess at its value


class Evaluated(NamedTuple):
    value: int
    derivation: Derivation = Derivation()


_Stretch = tuple[range, Derivation]


class Constants:
    """Values that are not known are left out, so nothing found means nothing is known."""

    def __init__(self, scopes: Scopes, is_header: bool) -> None:
        self.is_header = is_header
        self.scopes = scopes
        self.source = scopes.source
        self._parse = lru_cache(_MAX_TREES)(
            partial(Fragment, self.source, before="int x = ", after=";")
        )
        self._steps = 0  # that are left for the expression in hand
        self._reserve = 2 * _MAX_STEPS + len(self.source.tokens)
        self._assumes = False  # that another file gives a template 32
        self._guess = 0  # at a name from another file, if any

    def of(self, part: range, given: Derivation | None = None) -> list[Evaluated]:
        self._steps, self._assumes = _FEW_STEPS, False
        return list(self._expression(part, given or Derivation(), 0))

    def of_any_use(self, part: range) -> list[Evaluated]:
        """In a header, add what it is if another file gives 32 to one of the templates."""
        self._steps, self._assumes = _FEW_STEPS, self.is_header
        return list(self._expression(part, Derivation(), 0))

    def of_any_header(self, part: range, guess: int) -> list[Evaluated]:
        """Add also what it is if a name that the file does not define has this value."""
        found, self._guess = self.of_any_use(part), guess
        # A search of its own, or the guess would settle tests that are open, and hide a branch.
        guessed, self._guess = self.of_any_use(part), 0
        return found + [each for each in guessed if each.derivation.included]

    def size_of(self, type_name: range, given: Derivation) -> list[Evaluated]:
        self._steps, self._assumes = _FEW_STEPS, False
        return list(self._size(type_name, given, 0))

    def _may_go_on(self, depth: int) -> bool:
        """A long search draws on the file's reserve, which keeps the whole linear."""
        self._steps -= 1
        if _FEW_STEPS - _MAX_STEPS < self._steps < 0 < self._reserve:
            self._reserve -= 1
        elif self._steps < 0:
            return False
        return depth < _MAX_DEPTH

    def _expression(self, part: range, given: Derivation, depth: int) -> Iterator[Evaluated]:
        if part is _ASSUMED:
            yield Evaluated(WARP, given)
        if not part or not self._may_go_on(depth):
            return
        if len(part) == 1 or self._is_name(part):
            yield from self._name(part, given, depth)
            return
        tree = self._parse(part)
        declarator = tree.root and tree.root.children[0].child_by_field_name("declarator")
        if declarator and (node := declarator.child_by_field_name("value")):
            yield from self._node(tree, node, given, depth + 1)

    def _is_name(self, part: range) -> bool:
        words = (self.source.tokens[index] for index in self.source.outermost(part))
        is_qualified = self.source.at(part.stop - 2) == "::"
        return is_qualified and all(word.isidentifier() or word in ("::", "<") for word in words)

    def _node(
        self, tree: Fragment, node: Node, given: Derivation, depth: int
    ) -> Iterator[Evaluated]:
        if not self._may_go_on(depth):
            return
        part, operands = tree.tokens_of(node), node.named_children
        match node.type:
            case "parenthesized_expression" | "cast_expression":
                yield from self._node(tree, operands[-1], given, depth + 1)
            case "binary_expression":
                symbol = node.children[1].type
                yield from self._combined(tree, symbol, operands, given, depth + 1)
            case "conditional_expression" if len(operands) == 3:
                tests = list(self._node(tree, operands[0], given, depth + 1))
                for passes, found in tests or [Evaluated(1, given), Evaluated(0, given)]:
                    yield from self._node(tree, operands[1 if passes else 2], found, depth + 1)
            case "sizeof_expression":
                yield from self._size(part[2:-1], given, depth + 1)
            case "call_expression":
                yield from self._call(tree, node, given, depth + 1)
            case _ if len(part) == 1 or self._is_name(part):
                yield from self._name(part, given, depth + 1)

    def _call(
        self, tree: Fragment, call: Node, given: Derivation, depth: int
    ) -> Iterator[Evaluated]:
        callee, arguments = call.named_children[0], call.named_children[-1].named_children
        name = self.source.at(self._last_name(tree.tokens_of(callee)))
        if name in _CONVERSIONS and len(arguments) == 1:
            yield from self._node(tree, arguments[0], given, depth)
        elif len(arguments) == 2:
            yield from self._combined(tree, name, arguments, given, depth)

    def _combined(
        self, tree: Fragment, symbol: str, operands: Sequence[Node], given: Derivation, depth: int
    ) -> Iterator[Evaluated]:
        if symbol not in _OPERATORS:
            return
        for left, so_far in self._node(tree, operands[0], given, depth):
            for right, found in self._node(tree, operands[1], so_far, depth):
                if right > 0 or (right == 0 and symbol not in "/%"):
                    value = int(_OPERATORS[symbol](left, right))
                    if abs(value) < _MAX_VALUE:
                        yield Evaluated(value, found)

    def _name(self, part: range, given: Derivation, depth: int) -> Iterator[Evaluated]:
        word = self.source.tokens[part.stop - 1]
        if (value := integer(word)) is not None:
            yield Evaluated(value, given)
        elif word in ("true", "false"):
            yield Evaluated(word == "true", given)
        elif self._guess and self.scopes.is_included(part.stop - 1):
            if given.included in (None, guessed := (word, self._guess)):
                yield Evaluated(self._guess, given._replace(included=guessed))
        elif word.isidentifier():
            for meaning, found in self._meanings(part, given, depth + 1):
                yield from self._expression(meaning, found, depth + 1)

    def _size(self, type_name: range, given: Derivation, depth: int) -> Iterator[Evaluated]:
        if not type_name or not self._may_go_on(depth):
            return
        words = self.source.tokens[type_name.start : type_name.stop]
        if words[-1] == "*" or "long" in words[-3:]:
            yield Evaluated(8, given)
        elif words[-1] in _SIZES:
            yield Evaluated(_SIZES[words[-1]], given)
        elif words[-1].isidentifier():
            for meaning, found in self._meanings(type_name, given, depth + 1):
                yield from self._size(meaning, found, depth + 1)

    def _meanings(self, name: range, given: Derivation, depth: int) -> Iterator[_Stretch]:
        """Yield the code that a name stands for. It may be qualified by a class or a namespace."""
        last = name.stop - 1
        if len(name) > 2 and self.source.at(last - 1) == "::":
            qualifier = self._last_name(name[:-2])
            if self.source.at(qualifier) in self.scopes.classes or self.scopes.meaning(qualifier):
                for owner, found in self._classes(name[:-2], given, depth + 1):
                    members = self.scopes.member(owner, self.source.at(last), owner.body.stop - 1)
                    yield from _assigned(members, found)
                return
        meaning = self.scopes.meaning(last)
        if isinstance(meaning, CppParameter):
            yield from self._arguments(meaning, given, depth)
        else:
            yield from _assigned(meaning, given)

    def _classes(
        self, type_name: range, given: Derivation, depth: int
    ) -> Iterator[tuple[CppDefinition, Derivation]]:
        if not type_name or not self._may_go_on(depth):
            return
        last = self._last_name(type_name)
        is_alias = False
        for meaning, found in self._meanings(range(type_name.start, last + 1), given, depth + 1):
            is_alias = True
            yield from self._classes(meaning, found, depth + 1)
        # Which specialisation a use selects is not worked out.
        if not is_alias and len(owners := self.scopes.classes.get(self.source.at(last), [])) == 1:
            yield owners[0], _using(given, owners[0], last)

    def _arguments(
        self, parameter: CppParameter, given: Derivation, depth: int
    ) -> Iterator[_Stretch]:
        chosen = dict(given.uses).get(parameter.owner)
        default = self.scopes.default(parameter)
        if chosen == _ELSEWHERE:
            if parameter == given.assumed:
                yield _ASSUMED, given
            return
        if chosen is None and self._assumes and parameter.is_of_template and not given.assumed:
            uses = (*given.uses, (parameter.owner, _ELSEWHERE))
            yield _ASSUMED, given._replace(uses=uses, assumed=parameter)
        is_used = False
        for use in self.scopes.uses(parameter.owner) if chosen is None else [chosen]:
            if not self._may_go_on(depth):
                return
            is_used, found = True, _using(given, parameter.owner, use)
            if argument := self.scopes.argument(parameter, use):
                yield argument, found._replace(argument=range(use, argument.stop))
            elif default:
                yield default, found
        if default and not is_used:
            yield default, given

    def _last_name(self, part: range) -> int:
        """Return `b` of `a::b<c>`."""
        at = self.source.at
        names = (index for index in self.source.outermost(part) if at(index).isidentifier())
        return max((index for index in names if at(index) not in _QUALIFIERS), default=part.start)


def _assigned(assignments: list[CppAssignment], given: Derivation) -> Iterator[_Stretch]:
    for at, value in assignments:
        yield value, given._replace(through=(*given.through, at))


def _using(given: Derivation, definition: CppDefinition, use: int) -> Derivation:
    return given._replace(uses=(*given.uses, (definition, use)), through=(*given.through, use))
