"""Finds the pieces that a text is put together from, within one file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.symbolic import stores_of
from obelisk_lint.semantic.inference.values import Function, option
from obelisk_lint.semantic.uses.callees import library_function, sources
from obelisk_lint.semantic.uses.globs import Globs

_HOLD_PIECES = (
    *("list", "tuple", "dict", "comprehension", "star", "element"),
    *("binary", "inplace", "keyword"),
)
_KEEP_THE_RECEIVER = ("format", "replace", "strip", "substitute", "safe_substitute")
_KEEP_THE_ARGUMENT = ("dedent", "cleandoc", "join", "Template", "append", "extend")


def text_pieces(module: Module, globs: Globs, index: int) -> Iterator[Term]:
    """Each is a string, an f-string, or something that cannot be followed."""
    pending, seen = [index], set()
    for given in pending:
        for each in (each for each in sources(module, given) if each not in seen):
            seen.add(each)
            parts = _parts(module, globs, each)
            pending += parts
            if not parts:
                yield module.facts.terms[each]


def path_read_by(module: Module, piece: Term) -> Iterator[int]:
    """The term of the path, if a piece is all the text of a file."""
    terms = module.facts.terms
    method = terms[piece.inputs[0]] if piece.kind == "call" else piece
    if method.matches("attribute", "read_text"):
        yield method.inputs[0]
    elif method.matches("attribute", "read"):
        for each in (terms[index] for index in sources(module, method.inputs[0])):
            opened = terms[each.inputs[0]] if each.kind == "entered" else each
            if opened.kind == "call" and library_function(module, opened) == "open":
                callee = terms[opened.inputs[0]]
                yield from callee.inputs if callee.kind == "attribute" else opened.inputs[1:2]


def _parts(module: Module, globs: Globs, index: int) -> Sequence[int]:
    terms = module.facts.terms
    term = terms[index]
    match term.kind:
        case "format":  # strings in a row, unlike an f-string, start with their first part
            return term.inputs if term.inputs and terms[term.inputs[0]].start == term.start else ()
        case "binary" if term.name == "%":
            return term.inputs[:1]
        case "subscript":
            return term.inputs[:1]
        case "pair" | "declared":
            return term.inputs[1:]
        case "mutated":
            return term.inputs
        case "parameter":
            return list(globs.arguments_for(index))
        case "attribute":
            return list(stores_of(module, index))
        case "call":
            return _of_a_call(module, term)
    return term.inputs if term.kind in _HOLD_PIECES else ()


def _of_a_call(module: Module, call: Term) -> Sequence[int]:
    own, word = option(module.top.value(call.inputs[0]), Function), library_function(module, call)
    if own and module.owns(own.symbol):
        return module.facts_of(own.symbol).returns
    if word in _KEEP_THE_RECEIVER:
        return module.facts.terms[call.inputs[0]].inputs
    return call.inputs[1:2] if word in _KEEP_THE_ARGUMENT else ()
