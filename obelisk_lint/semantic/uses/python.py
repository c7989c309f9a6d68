"""Finds all of a Python module's mentions, and its uses of every backend."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from obelisk_lint.backends import backends
from obelisk_lint.backends.names import is_harmless
from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.inference.binding import markers, possible_calls
from obelisk_lint.semantic.inference.hooks import PROPERTY_MARKERS
from obelisk_lint.semantic.inference.modes import mode_of
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.member import Member
from obelisk_lint.semantic.uses.callees import own_calls
from obelisk_lint.semantic.uses.mentions import mentions
from obelisk_lint.semantic.uses.names import NameFinder
from obelisk_lint.semantic.uses.purposes import Purposes
from obelisk_lint.semantic.uses.records import Mention, NameUse, PythonUse
from obelisk_lint.semantic.uses.seeds import SEED_ALL, mark_repeated_seeds
from obelisk_lint.semantic.uses.spellings import spellings
from obelisk_lint.semantic.uses.words import word_uses


def python_members(module: Module, guards: Sequence[Guard]) -> Iterator[tuple[Member, int]]:
    """Each with the block that it is in. Kernels that another library compiles have none."""
    purposes, calls = Purposes(module, guards), own_calls(module)
    names = NameFinder(module, guards, purposes)
    uses: list[PythonUse] = []
    imports: list[tuple[NameUse, int]] = []
    seeds: list[tuple[Mention, int]] = []
    for found in mentions(module, guards):
        term = module.facts.terms[found.term]
        if mode_of(module, term.block).kernel:
            continue
        if module.facts.blocks[term.block].kind != "annotation":
            yield found.mention, term.block
        if found.mention.name in SEED_ALL:
            seeds.append((found.mention, term.block))
        if use := names.use_of(found):
            uses.append(use)
            if use.kind == "import" and _binds_a_name(module, use, found.term):
                imports.append((use, found.term))
    predicates = {call: use for call in calls if (use := names.predicate_call(call))}
    uses += predicates.values()
    uses += names.references(imports)
    uses += spellings(module, guards, purposes, calls)
    uses += word_uses(module, guards)
    _link_predicates(module, uses, predicates)
    _link_tables(module, uses)
    mark_repeated_seeds(module, uses, seeds)
    _find_counterparts(module, uses)
    yield from ((use, use.block) for use in uses if not mode_of(module, use.block).kernel)


def _binds_a_name(module: Module, use: NameUse, index: int) -> bool:
    """`import torch.cuda` binds only `torch`."""
    is_renamed = module.source.text[use.end :].lstrip(" \t").startswith("as")
    return is_renamed or module.facts.terms[index].kind == "member"


def _link_predicates(module: Module, uses: Sequence[PythonUse], calls: dict[int, NameUse]) -> None:
    """The call of a predicate is ported by porting the predicate."""
    for use in uses:
        if use.is_predicate and (function := _function_of(module, use)) is not None:
            own = set(possible_calls(module, function))
            use.is_found_at_calls = own <= calls.keys() and _has_plain_calls(module, function, own)
            for call in calls.keys() & own:
                calls[call].mended_at += (use.span, *use.mended_at)


def _has_plain_calls(module: Module, function: int, own: set[int]) -> bool:
    """In other files, a call with arguments is looked at only where a branch tests it."""
    facts = module.facts.functions[function]
    takes_arguments = len(facts.parameters) > (facts.owner is not None)
    return PROPERTY_MARKERS.isdisjoint(markers(module, facts)) and (
        bool(own) or not takes_arguments
    )


def _link_tables(module: Module, uses: Sequence[PythonUse]) -> None:
    """The key of `{"cuda": "nccl"}` is ported together with its value."""
    if not (keys := {use.start: use for use in uses if use.kind == "string" and not use.is_inert}):
        return
    terms = module.facts.terms
    for key, value in ([terms[i] for i in pair.inputs] for pair in terms if pair.kind == "pair"):
        if key.kind == "str" and key.start in keys:
            held = (use for use in uses if use.is_inert and value.start <= use.start < value.end)
            keys[key.start].mended_at += tuple(use.span for use in held)


def _find_counterparts(module: Module, uses: Sequence[PythonUse]) -> None:
    """Notes the other backends of which the code asks the same, near enough to be one decision."""
    if len({use.backend for use in uses}) < 2:
        return
    groups: defaultdict[tuple[object, ...], list[PythonUse]] = defaultdict(list)
    for use in uses:
        if use.is_predicate:
            groups["module", use.name].append(use)
        if use.kind == "name" and use.name.startswith("torch.cuda."):
            groups["line", use.span.row, use.name].append(use)
        if is_harmless(use.name) or use.name == backends()["cuda"].profiler_activity:
            groups["function", _function_of(module, use), use.name].append(use)
    for group in groups.values():
        named = frozenset(use.backend for use in group)
        for use in group:
            use.counterparts |= named - {use.backend}


def _function_of(module: Module, use: PythonUse) -> int | None:
    block = module.facts.blocks[use.block]
    while block.kind not in ("module", "function"):
        block = module.facts.blocks[block.parent]
    return block.terms[0] if block.kind == "function" else None
