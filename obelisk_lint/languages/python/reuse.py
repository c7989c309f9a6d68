"""After an edit, takes the facts of unchanged functions from the version before.

The parser may get the text with `pass` in place of their bodies. The visitor finds its tokens in
the real text, and at each such body it copies the earlier terms, moved to their new place.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import accumulate
from operator import ne
from typing import NamedTuple

import libcst as cst
from msgspec.structs import replace

from obelisk_lint.base.differences import differences
from obelisk_lint.languages.python.facts import (
    Block,
    Body,
    Comment,
    Earlier,
    Facts,
    ParameterFacts,
    Term,
)
from obelisk_lint.languages.python.renumbering import renumbered_class, renumbered_function
from obelisk_lint.languages.python.repairs import cut_out
from obelisk_lint.languages.python.statements import StatementVisitor

_TO_THE_NEXT_CODE = r"(?:[ \t]*(?:#[^\r\n]*)?\r?\n)+"
_BEFORE_A_BODY = re.compile(rf"[\s,()*/]*:{_TO_THE_NEXT_CODE}(?P<indent>[ \t]+)")
_AFTER_A_BODY = re.compile(rf"{_TO_THE_NEXT_CODE}(?P<indent>[ \t]*)(?=[\w@(\[\"']|\Z)")


class MisplacedBodyError(ValueError):
    """The edit has given an unchanged text another meaning, as by opening a string above it."""


class KeptBody(NamedTuple):
    body: Body
    shift: int  # of its offsets
    start: int  # of its first statement in the new text
    stop: int


def kept_bodies(earlier: Earlier, text: str) -> Iterator[KeptBody]:
    """Those that the text has as they were, from the function's name on."""
    facts, stretches = earlier.facts, list(_unchanged(earlier.text, text))
    for body in facts.bodies:
        start, stop = facts.terms[body.function].start, facts.functions[body.function].stop
        _, end, shift = stretches[bisect_right(stretches, start, key=lambda each: each[0]) - 1]
        before = stop <= end and _BEFORE_A_BODY.match(text, body.start + shift)
        after = before and _AFTER_A_BODY.match(text, stop + shift)
        if before and after and len(after["indent"]) < len(before["indent"]):
            yield KeptBody(body, shift, before.end(), stop + shift)


def _unchanged(old: str, new: str) -> Iterator[tuple[int, int, int]]:
    """Where each run of equal lines starts and ends in the old text, and how far it has moved."""
    a, b = old.splitlines(keepends=True), new.splitlines(keepends=True)
    in_a, in_b = (list(accumulate(map(len, lines), initial=0)) for lines in (a, b))
    i = j = 0
    for gone, come in differences(a, b, str.strip):
        yield in_a[i], in_a[gone.start], in_b[j] - in_a[i]
        i, j = gone.stop, come.stop
    yield in_a[i], len(old), in_b[j] - in_a[i]


def without_bodies(text: str, kept: Sequence[KeptBody]) -> str:
    return cut_out(text, ((each.start, each.stop) for each in kept), "pass")


class ReusingVisitor(StatementVisitor):
    def __init__(self, text: str, earlier: Facts, kept: Sequence[KeptBody]) -> None:
        super().__init__(text)
        self._earlier = earlier
        self._awaited = {each.body.start + each.shift: each for each in kept}
        self._closing_order = {
            term: rank
            for table in (earlier.functions, earlier.classes)
            for rank, term in enumerate(table)
        }

    def facts(self, module: cst.Module) -> Facts:
        facts = super().facts(module)
        if self._awaited:
            raise MisplacedBodyError
        return facts

    def _body(self, node: cst.BaseSuite, parameters: Sequence[ParameterFacts]) -> Set[str]:
        if (kept := self._awaited.pop(self.cursor.at, None)) is None:
            return super()._body(node, parameters)
        body, scope = kept.body, self.scope
        if scope.receiver != body.receiver or scope.enclosing() is not self.module:
            raise MisplacedBodyError
        function = self._earlier.functions[body.function]
        own = range(body.first_term, function.end)
        number = dict(zip(own, range(len(self.terms), len(self.terms) + len(own)), strict=True))
        number |= {a.term: b.term for a, b in zip(function.parameters, parameters, strict=True)}
        self._copy(kept, own, number)
        scope.returns += map(number.__getitem__, function.returns)
        scope.yields += map(number.__getitem__, function.yields)
        scope.stores += [(name, number[term]) for name, term in body.stores]
        self.cursor.at = kept.stop
        self.cursor.directives += [
            Comment(start + kept.shift, text)
            for start, text in self._earlier.directives
            if body.start <= start < function.stop
        ]
        return {each.name for each in function.parameters if each.documented_tensor}

    def _copy(self, kept: KeptBody, own: range, number: Mapping[int, int]) -> None:
        earlier, blocks, shift = self._earlier, kept.body.blocks, kept.shift
        block_shift, number_of, defined = self.block - blocks.start, number.__getitem__, []
        has_moved = shift or block_shift or any(map(ne, number, number.values()))
        for index, term in zip(own, earlier.terms[own.start : own.stop], strict=True):
            kind, inputs = term.kind, term.inputs
            if kind == "captured" and inputs[0] not in own:  # it is settled when the module closes
                self.captured_globals[term.name].append(len(self.terms))
                kind, inputs = "merge", ()
            elif kind in ("function", "class"):
                defined.append(index)
            if has_moved or kind != term.kind:
                start, end, block = term.start + shift, term.end + shift, term.block + block_shift
                inputs = inputs and tuple(map(number_of, inputs))
                self.terms.append(Term(kind, term.name, inputs, start, end, block))
            else:
                self.terms.append(term)
        self.blocks += [
            Block(block.kind, block.parent + block_shift, tuple(map(number_of, block.terms)))
            for block in earlier.blocks[blocks.start + 1 : blocks.stop]
        ]
        for index in sorted(defined, key=self._closing_order.__getitem__):
            if function := earlier.functions.get(index):
                moved = renumbered_function(function, number_of)
                self.functions[number[index]] = replace(moved, stop=function.stop + shift)
            else:
                self.classes[number[index]] = renumbered_class(earlier.classes[index], number_of)
