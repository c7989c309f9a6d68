"""Mends what nvcc accepts and clang does not, in forms that both take."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator

from obelisk_lint.backends import Backend
from obelisk_lint.languages.cuda.clang import find_clang_faults
from obelisk_lint.languages.cuda.tokens import TokenList
from obelisk_lint.languages.hip_facts import DependentName, SpacedLaunch
from obelisk_lint.migrate.edits import Edit, insert
from obelisk_lint.migrate.extensions.declared import ProjectDeclarations


def edits_for_clang(
    text: str, is_ported: bool, target: Backend, declared: ProjectDeclarations
) -> Iterator[Edit]:
    source = TokenList(text, is_ported)
    find_clang_faults(source)
    for fact, start, end, reach in source.branches.facts():
        if not isinstance(fact, DependentName | SpacedLaunch):
            continue
        index = bisect_left(source.starts, start)
        is_skipped = target.speaks_cuda and source.is_nvidia_only(index)
        if is_skipped or (reach is not None and target.name not in reach):
            continue
        if isinstance(fact, SpacedLaunch):
            yield Edit(start, end, fact.code[0] * 3)
        elif fact.is_a_type or declared.has_type(fact.owner, fact.member):
            yield insert(source.starts[index - (source.at(index - 1) == "::")], "typename ")
