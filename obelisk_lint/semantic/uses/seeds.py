"""Finds the seeds for CUDA that `torch.manual_seed` gives to every device anyway."""

from __future__ import annotations

from collections.abc import Sequence

from obelisk_lint.languages.python.facts import Block
from obelisk_lint.semantic.uses.records import Given, Mention, NameUse, PythonUse

SEED_ALL = ("torch.manual_seed", "torch.random.manual_seed")
_SEED_CUDA = ("torch.cuda.manual_seed", "torch.cuda.manual_seed_all")


def mark_repeated_seeds(
    blocks: Sequence[Block], uses: Sequence[PythonUse], general: Sequence[tuple[Mention, int]]
) -> None:
    """`general` has the calls that seed every device, each with its block."""
    for use in uses if general else ():
        if isinstance(use, NameUse) and use.name in _SEED_CUDA:
            around = _branches_around(blocks, use.block)
            use.is_seeded_anyway = any(
                _branches_around(blocks, block) <= around
                and _is_one_seed(call.argument(0, "seed"), use.mention.argument(0, "seed"))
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


def _is_one_seed(one: Given | None, other: Given | None) -> bool:
    """Another seed, as for each rank, would be lost on other cards."""
    if one is None or other is None:
        return False
    return (
        one.expression is not None and one.expression == other.expression
    ) or one.text == other.text
