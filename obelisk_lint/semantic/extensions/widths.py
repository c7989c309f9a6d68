"""Follows a warp of 32 between a file and its headers, as a template's argument or a constant."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from obelisk_lint.languages.extension_facts import (
    WarpArgument,
    WarpConstant,
    WarpConstantUse,
    WarpParameter,
)
from obelisk_lint.languages.facts import BlockSize, FixedWarpSize
from obelisk_lint.semantic.extensions.model import IncludedWidth
from obelisk_lint.semantic.model import ModuleGraph
from obelisk_lint.semantic.uses.occurrences import Occurrence, occurrences_of
from obelisk_lint.source import Place


def included_widths(
    files: Iterable[str],
    graphs: Mapping[str, ModuleGraph],
    with_headers: Callable[[Iterable[str]], list[str]],
) -> Iterator[IncludedWidth]:
    for path in files:
        graph = graphs[path]
        if any(occurrences_of(graph, kind) for kind in (WarpArgument, WarpConstantUse)):
            headers = [graphs[header] for header in with_headers([path])]
            yield from _of_arguments(graph, headers)
            yield from _of_constants(graph, headers)


def _of_arguments(graph: ModuleGraph, headers: Sequence[ModuleGraph]) -> Iterator[IncludedWidth]:
    parameters: dict[tuple[str, int], list[Occurrence[WarpParameter]]] = defaultdict(list)
    for header in headers:
        for each in occurrences_of(header, WarpParameter):
            parameters[each.fact.template, each.fact.position].append(each)
    for argument in occurrences_of(graph, WarpArgument):
        given, place = argument.fact, Place(graph.path, argument.span)
        for each in parameters[given.template, given.position]:
            if need := each.fact.need:
                block = BlockSize(given.value, need, each.fact.user, given.code)
                yield IncludedWidth(place, block, each.guard)
            elif given.value == 32:
                yield IncludedWidth(place, FixedWarpSize("argument", given.code), each.guard)


def _of_constants(graph: ModuleGraph, headers: Sequence[ModuleGraph]) -> Iterator[IncludedWidth]:
    constants: dict[tuple[str, int], list[tuple[str, Occurrence[WarpConstant]]]] = defaultdict(list)
    for header in headers:
        for each in occurrences_of(header, WarpConstant):
            constants[each.fact.name, each.fact.value].append((header.path, each))
    for use in occurrences_of(graph, WarpConstantUse):
        for path, each in constants[use.fact.name, use.fact.value]:
            fact = use.fact.then
            if isinstance(fact, FixedWarpSize):  # a mask is mended where it is defined
                yield IncludedWidth(Place(graph.path, use.span), fact, each.guard)
            if not (isinstance(fact, FixedWarpSize) and fact.is_in_tile):
                yield IncludedWidth(Place(path, each.span), each.fact.then, use.guard)
