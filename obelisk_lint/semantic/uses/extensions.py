"""Finds the compiled extensions and the libraries that a module uses behind a test for CUDA."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.values import UNKNOWN, Namespace, Tensor, option
from obelisk_lint.semantic.uses.builds import loaded_names
from obelisk_lint.semantic.uses.callees import external_names, sources

# A custom operator, or a function of a package that is itself an extension or has one.
_COMPILED = re.compile(r"torch\.ops\.(?!(aten|prims?)\.)|(?!torch\.)\w+(_cuda|\._C)\.")


class GatedCode:
    """What runs only where a test for CUDA passes, and this file's functions that it calls."""

    def __init__(self, module: Module, guards: Sequence[Guard]) -> None:
        self._module = module
        self._terms = module.facts.terms
        self._guards = guards

    def behind(self, lines: Collection[int]) -> tuple[frozenset[str], frozenset[str]]:
        """The compiled names that are called behind the tests on these lines, and all names."""
        found = [index for line in lines for index in self._by_line.get(line, ())]
        calls = [index for index in found if self._terms[index].kind == "call"]
        seen = set(calls)
        for call in calls:
            more = set(self._calls_within(self._terms[call].inputs[0])) - seen
            seen |= more
            calls += more
        named = [*found, *(self._terms[call].inputs[0] for call in calls)]
        names = (name for index in named for name in external_names(self._module, index))
        outside = frozenset(name for name in names if not name.startswith(("torch.", "builtins.")))
        return frozenset(name for call in calls for name in self._compiled_names(call)), outside

    def needed_behind(self, lines: Collection[int]) -> frozenset[str]:
        """The names that are used as soon as the tests on these lines pass, under no other."""
        blocks, needed = self._module.facts.blocks, set[str]()
        for line in lines:
            for index in self._by_line.get(line, ()):
                number = self._terms[index].block
                while blocks[number].kind == "with" or self._stops_on_failure(number):
                    number = blocks[number].parent
                if not self._guards[blocks[number].parent].is_behind({line}, None):
                    needed.update(external_names(self._module, index))
        return frozenset(needed)

    def _stops_on_failure(self, number: int) -> bool:
        block = self._module.facts.blocks[number]
        return block.kind == "try" and self._module.index.raised_again.issuperset(block.terms)

    @cached_property
    def _by_line(self) -> Mapping[int, Sequence[int]]:
        lines = [{b.lines.start for b in guard.tests_for_cuda(None)} for guard in self._guards]
        found = defaultdict(list)
        for index, term in enumerate(self._terms):
            if term.kind in ("call", "import", "member", "attribute"):
                for line in lines[term.block]:
                    found[line].append(index)
        return found

    def _calls_within(self, callee: int) -> Iterator[int]:
        """Those of a function of this file, or of a class's methods, as for `Kernel.apply`."""
        facts, term = self._module.facts, self._terms[callee]
        is_a_method = term.kind == "attribute"
        named = sources(self._module, term.inputs[0] if is_a_method else callee)
        keys: list[int | str] = list(named)
        if is_a_method and self._terms[term.inputs[0]].name == "self":
            keys.append(term.name)
        for index in {each for key in keys for each in self._functions.get(key, ())}:
            own = range(index, facts.functions[index].end)
            yield from (each for each in own if self._terms[each].kind == "call")

    @cached_property
    def _functions(self) -> Mapping[int | str | None, Sequence[int]]:
        """By their own term, by that of their class, and by their name."""
        found = defaultdict(list)
        for index, function in self._module.facts.functions.items():
            for key in (index, function.owner, self._terms[index].name):
                found[key].append(index)
        return found

    def _compiled_names(self, call: int) -> list[str]:
        """An empty one stands for an extension of the project's own."""
        called = external_names(self._module, self._terms[call].inputs[0])
        return list(filter(_COMPILED.match, called)) or [""] * self._calls_an_own_one(call)

    def _calls_an_own_one(self, call: int) -> bool:
        module, (callee, *arguments) = self._module, self._terms[call].inputs
        if self._terms[callee].kind != "attribute":
            return any(map(self._is_from_a_missing_module, sources(module, callee)))
        holders = list(sources(module, self._terms[callee].inputs[0]))
        if any(self._is_built(each) or self._is_from_a_missing_module(each) for each in holders):
            return True
        # A logger that a module makes has no known value either, but it is given no tensor.
        return any(map(self._is_unknown_in_the_project, holders)) and any(
            option(module.top.value(each), Tensor) for each in arguments
        )

    def _is_built(self, index: int) -> bool:
        term = self._terms[index]
        return term.kind == "call" and bool(loaded_names(self._module, term))

    def _is_from_a_missing_module(self, index: int) -> bool:
        """A module of the project that has no Python source is a compiled one."""
        term = self._terms[index]
        return term.kind == "member" and self._module.top.value(term.inputs[0]) is UNKNOWN

    def _is_unknown_in_the_project(self, index: int) -> bool:
        term, value = self._terms[index], self._module.top.value
        is_a_member = term.kind in ("member", "attribute")
        return is_a_member and value(index) is UNKNOWN and type(value(term.inputs[0])) is Namespace
