"""The facts of scripts, settings, requirements and native sources, as members of the graph."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from obelisk_lint.backends import Backend, targets
from obelisk_lint.languages import facts
from obelisk_lint.languages.branches import EVERYWHERE, UNLISTED
from obelisk_lint.languages.facts import FileFact, Located
from obelisk_lint.project.files import SourceText
from obelisk_lint.semantic.guards import UNGUARDED, Guard, Named, negation
from obelisk_lint.semantic.model import ModuleGraph
from obelisk_lint.semantic.uses.base import BackendUse

FactT = TypeVar("FactT", bound=FileFact)
_FactT_co = TypeVar("_FactT_co", bound=FileFact, covariant=True)

_OF_CUDA = (
    *(facts.CudaImage, facts.CondaCudaBuild, facts.CudaHeader, facts.InlinePtx),
    *(facts.FixedWarpSize, facts.LaneMask, facts.VersionThreshold, facts.NvidiaBranch),
    *(facts.BlockSize, facts.SharedMemory, facts.DeviceLibraryUse, facts.DeviceCheck),
)


@dataclass(eq=False, slots=True, kw_only=True)
class Occurrence(BackendUse, Generic[_FactT_co]):
    """A fact at its place, under its guard."""

    fact: _FactT_co

    @property
    def is_a_shell_line(self) -> bool:
        """Of a notebook, where it has no extent in the Python text."""
        return self.span.cell is not None and self.start == self.end


def occurrences_of(graph: ModuleGraph, kind: type[FactT]) -> list[Occurrence[FactT]]:
    return [each for each in graph.members(Occurrence) if isinstance(each.fact, kind)]


def make_requirements_optional(graph: ModuleGraph) -> None:
    """For a file of constraints, which installs nothing."""
    for each in occurrences_of(graph, facts.Requirement):
        each.fact = replace(each.fact, is_optional=True)


def occurrences_in(
    source: SourceText, found: Iterable[Located], guard: Guard = UNGUARDED, block: int = 0
) -> Iterator[Occurrence[Any]]:
    """Place what a reader found in a text. `guard` and `block` are of the Python around it."""
    for fact, start, end, reach in found:
        if not isinstance(fact, facts.FileComment):
            named = (name for name, backend in targets().items() if names_backend(fact, backend))
            yield Occurrence(
                source.span(start, end),
                fact=fact,
                backend=next(named, ""),
                start=start,
                end=end,
                block=block,
                guard=_narrowed(guard, reach),
            )


def names_backend(fact: FileFact, backend: Backend) -> bool:
    """Whether a fact uses one of a backend's own names. ROCm shares many with CUDA."""
    match fact:
        case facts.Variable(name):
            return name in backend.visible_devices
        case facts.Command(program):
            return bool(program) and program in (backend.monitor, backend.toolkit.compiler)
        case facts.DeviceSetting(_, value):
            words = re.findall(r"[a-z]+", value.lower())
            return backend.device in words or backend.collectives in words
    return backend.name == "cuda" and isinstance(fact, _OF_CUDA)


def _narrowed(guard: Guard, reach: frozenset[str] | None) -> Guard:
    if reach is None or reach == EVERYWHERE:
        return guard
    if UNLISTED in reach:
        return guard.within(negation(Named(EVERYWHERE - reach, or_any=True)))
    return guard.within(Named(reach))
