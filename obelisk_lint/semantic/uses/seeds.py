"""Finds the seeds for CUDA that `torch.manual_seed` gives to every device anyway."""

from __future__ import annotations

from collections.abc import Sequence

from obelisk_lint.languages.python.facts import Block
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.uses.records import Mention, NameUse, PythonUse

SEED_ALL = ("torch.manual_seed", "torch.random.manual_seed")
_SEED_CUDA = ("torch.cuda.manual_seed", "torch.cuda.manual_seed_all")
_OPAQUE = ("parameter", "merge", "unknown", "element", "item")  # alike, and yet other values


def mark_repeated_seeds(
    module: Module, uses: Sequence[PythonUse], general: Sequence[tuple[Mention, int]]
) -> None:
    """`general` has the calls that seed every device, each with its block."""
    blocks = module.facts.blocks
    for use in uses if general else ():
        if isinstance(use, NameUse) and use.name in _SEED_CUDA:
            around = _branches_around(blocks, use.block)
            use.is_seeded_anyway = any(
                _branches_around(blocks, block) <= around
                and _have_one_seed(module, call, use.mention)
                for call, block in general
            )


def _branches_around(blocks: Sequence[Block], number: int) -> set[int]:
    """With the function, or the module, that they are in."""
    found = set()
    while blocks[number].kind not in ("module", "function"):
        if blocks[number].kind in ("then", "else", "except"):
            found.add(number)
        number = blocks[number].parent
    return {*found, number}


def _have_one_seed(module: Module, *calls: Mention) -> bool:
    """Another seed, as for each rank, would be lost on other cards."""
    given = (call.argument(0, "seed") for call in calls)
    one, other = (each and each.expression for each in given)
    if one is None or other is None:
        return False
    # Two variables may each hold a draw of their own from one generator.
    starts = (module.facts.terms[each].start for each in (one, other))
    is_written_out = any(start > call.start for start, call in zip(starts, calls, strict=True))
    return one == other or (is_written_out and _are_equal(module, one, other))


def _are_equal(module: Module, one: int, other: int) -> bool:
    """Whether two expressions are worked out alike, whatever variables hold their parts."""
    one, other = sorted(map(module.index.origin, (one, other)))
    if one == other:
        return True
    first, second = module.facts.terms[one], module.facts.terms[other]
    if first.kind in _OPAQUE or not second.matches(first.kind, first.name):
        return False
    if any(term.matches("store", first.name) for term in module.facts.terms[one:other]):
        return False
    return len(first.inputs) == len(second.inputs) and all(
        _are_equal(module, *pair) for pair in zip(first.inputs, second.inputs, strict=True)
    )
