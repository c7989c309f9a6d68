"""Numbers two versions of a file's facts alike, so that what an edit left alone compares equal."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import accumulate, chain, groupby
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from obelisk_lint.base.differences import differences
from obelisk_lint.languages.python.facts import Block, Facts, FunctionFacts, Term
from obelisk_lint.languages.python.renumbering import renumbered_class, renumbered_function
from obelisk_lint.semantic.symbols import SymbolTable

# What stands where only the other version has something. No real one equals them.
_NO_TERM = Term("unknown", "", (), -1, -1, 0)
_NO_BLOCK = Block("annotation", 0, (-1,))

_Key = tuple[str, Hashable]  # the part of the file that something lies in, and what it is


class Numbering(NamedTuple):
    """The shared number of each term or block of one version. The numbers rise."""

    numbers: Sequence[int]
    size: int


class Aligned(NamedTuple):
    """Facts in the shared numbers, without positions."""

    facts: Facts
    terms: Sequence[int]
    blocks: Sequence[int]


def align(old: SymbolTable, new: SymbolTable) -> tuple[Aligned, Aligned]:
    terms = _match(_term_keys(old), _term_keys(new))
    blocks = _match(_block_keys(old, terms[0].numbers), _block_keys(new, terms[1].numbers))
    return _renumber(old.facts, terms[0], blocks[0]), _renumber(new.facts, terms[1], blocks[1])


def _term_keys(table: SymbolTable) -> list[_Key]:
    pairs = zip(table.bodies, table.facts.terms, strict=True)
    keys: list[_Key] = [(body, (term.kind, term.name)) for body, term in pairs]
    for index, symbol in table.definitions.items():
        keys[index] = table.bodies[index], (table.facts.terms[index].kind, symbol.name)
    return keys


def _block_keys(table: SymbolTable, numbers: Sequence[int]) -> list[_Key]:
    pairs = zip(table.scopes, table.facts.blocks, strict=True)
    return [(scope.name, (each.kind, *(numbers[t] for t in each.terms))) for scope, each in pairs]


def _match(old: list[_Key], new: list[_Key]) -> tuple[Numbering, Numbering]:
    before: list[int] = []
    after: list[int] = []
    size = 0
    for i, j, length in chain(_equal_stretches(old, new), [(len(old), len(new), 0)]):
        for numbers, start in ((before, i), (after, j)):
            unmatched = start - len(numbers)
            numbers += range(size, size + unmatched)
            size += unmatched
        before += range(size, size + length)
        after += range(size, size + length)
        size += length
    return Numbering(before, size), Numbering(after, size)


def _equal_stretches(old: list[_Key], new: list[_Key]) -> Iterator[tuple[int, int, int]]:
    """Whole parts are matched first, as a diff of single terms can take quadratic time."""
    a, b = ([tuple(run) for _, run in groupby(keys, itemgetter(0))] for keys in (old, new))
    starts_a, starts_b = (list(accumulate(map(len, runs), initial=0)) for runs in (a, b))
    same_i = same_j = 0
    for gone, come in differences(a, b):
        i, i_end = starts_a[gone.start], starts_a[gone.stop]
        j, j_end = starts_b[come.start], starts_b[come.stop]
        head = _shared(old[i:i_end], new[j:j_end])
        tail = _shared(old[i + head : i_end][::-1], new[j + head : j_end][::-1])
        yield same_i, same_j, i - same_i + head
        same_i, same_j = i_end - tail, j_end - tail
    yield same_i, same_j, len(old) - same_i


def _shared(a: list[_Key], b: list[_Key]) -> int:
    """How many they have in common at the start."""
    differing = (n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differing, min(len(a), len(b)))


def _renumber(facts: Facts, of_terms: Numbering, of_blocks: Numbering) -> Aligned:
    number, block_number = of_terms.numbers, of_blocks.numbers
    number_of = number.__getitem__

    def all_of(terms: Sequence[int]) -> tuple[int, ...]:
        return tuple(map(number_of, terms))

    def function(term: int, each: FunctionFacts) -> FunctionFacts:
        # In place of a position, its length, which the shared numbers would hide.
        return replace(renumbered_function(each, number_of), stop=each.end - term)

    terms, blocks = [_NO_TERM] * of_terms.size, [_NO_BLOCK] * of_blocks.size
    for at, term in zip(number, facts.terms, strict=True):
        inputs = term.inputs and tuple(map(number_of, term.inputs))
        terms[at] = Term(term.kind, term.name, inputs, 0, 0, block_number[term.block])
    for at, block in zip(block_number, facts.blocks, strict=True):
        parent = block_number[block.parent] if at else block.parent
        blocks[at] = Block(block.kind, parent, all_of(block.terms))
    renumbered = Facts(
        tuple(terms),
        tuple(blocks),
        {number[term]: function(term, each) for term, each in facts.functions.items()},
        {number[term]: renumbered_class(each, number_of) for term, each in facts.classes.items()},
        {name: number[term] for name, term in facts.globals.items()},
        all_of(facts.star_imports),
        (),
    )
    return Aligned(renumbered, number, block_number)
