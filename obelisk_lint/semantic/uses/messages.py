"""Tells the branches that do nothing but print, warn, or put the text of a message together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.uses.callees import external_names, library_function, logs
from obelisk_lint.semantic.uses.flows import divides_by, follow

_EFFECTS = ("raise", "return", "store", "import", "unknown")  # the last is a `yield`, for one
_QUESTIONS = ("torch.cuda.", "torch.backends.", "builtins.")
_TEXT_METHODS = ("format", "join", "append")
_CASTS = ("str", "int")
_ARGUMENTS = ("keyword", "tuple")
_TEXT_OPERATIONS = ("format", "binary", "inplace", "mutated")


class Messages:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._terms = module.facts.terms

    def are_all_behind(self, tests: set[int]) -> bool:
        """Whether nothing but a message depends on these tests."""
        module, users = self._module, self._module.index.users
        gated = {number for test in tests for number in self._blocks_by_term.get(test, ())}
        if not self._parents.isdisjoint(gated):
            return False
        inside = [(i, self._terms[i]) for n in sorted(gated) for i in self._terms_by_block[n]]
        statements = [term for i, term in inside if not users[i] and term.inputs]
        if any(term.kind in _EFFECTS or self._does_work(term) for _, term in inside):
            return False
        if not all(logs(module, term) for term in statements):
            return False
        left = [i for i, _ in inside if any(self._terms[u].block not in gated for u in users[i])]
        return bool(statements or left) and all(map(self.is_only_shown, left))

    def is_only_shown(self, value: int) -> bool:
        """Whether a value is printed or logged, and nothing else."""

        def carries(holder: int, user: Term) -> bool:
            if divides_by(self._module, holder, user):  # it may be zero
                return False
            is_a_cast = user.kind == "call" and library_function(self._module, user) in _CASTS
            return is_a_cast or self._makes_text(user) or user.kind in _ARGUMENTS

        flow = follow(self._module, value, carries)
        is_logged = all(logs(self._module, self._terms[user]) for _, user in flow.uses)
        return is_logged and bool(flow.uses) and not (flow.tests or flow.is_returned or flow.names)

    def _does_work(self, term: Term) -> bool:
        """Whether it is a call that neither asks about the device nor makes a message."""
        if term.kind != "call" or logs(self._module, term) or self._makes_text(term):
            return False
        names = external_names(self._module, term.inputs[0])
        return not names or not all(name.startswith(_QUESTIONS) for name in names)

    def _makes_text(self, term: Term) -> bool:
        if term.kind == "call":
            return library_function(self._module, term) in _TEXT_METHODS
        return (
            term.name in _TEXT_METHODS
            if term.kind == "attribute"
            else term.kind in _TEXT_OPERATIONS
        )

    @cached_property
    def _blocks_by_term(self) -> Mapping[int, Sequence[int]]:
        found = defaultdict(list)
        for number, block in enumerate(self._module.facts.blocks):
            for term in block.terms[:1]:
                found[term].append(number)
        return found

    @cached_property
    def _parents(self) -> set[int]:
        return {block.parent for block in self._module.facts.blocks}

    @cached_property
    def _terms_by_block(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self._module.facts.blocks]
        for index, term in enumerate(self._terms):
            found[term.block].append(index)
        return found
