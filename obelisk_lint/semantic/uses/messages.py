"""Tells the branches that do nothing but make a message, or set CUDA up, from those that work."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from obelisk_lint.backends.names import DEBUGGING_AIDS, FIGURE_RESETS, MEMORY_FIGURES, is_harmless
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.uses.callees import external_names, library_function, logs
from obelisk_lint.semantic.uses.flows import ValueFlow, divides_by, follow

_EFFECTS = ("raise", "return", "store", "import", "unknown")  # the last is a `yield`, for one
_OF_CUDA = ("torch.cuda.", "torch.backends.")
_QUESTIONS = (*_OF_CUDA, "builtins.")
_ONLY_OBSERVE = (*MEMORY_FIGURES, *FIGURE_RESETS, *DEBUGGING_AIDS, "torch.cuda.get_device_")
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
        if not gated.isdisjoint(self._children):
            return False
        inside = [(i, self._terms[i]) for n in sorted(gated) for i in self._terms_by_block[n]]
        statements = [term for i, term in inside if not users[i] and term.inputs]
        if any(term.kind in _EFFECTS or self._does_work(term) for _, term in inside):
            return False
        if not all(logs(module, term) for term in statements):
            return False
        left = [i for i, _ in inside if any(self._terms[u].block not in gated for u in users[i])]
        return bool(statements or left) and all(map(self.is_only_shown, left))

    def only_set_up(self, tests: set[int], guards: Sequence[Guard]) -> bool:
        """Whether only CUDA's own state, its figures and messages are skipped at these tests."""
        terms, users = self._terms, self._module.index.users
        sides = [number for test in tests for number in self._blocks_by_term.get(test, ())]
        inside = self._terms_within([n for n in sides if not guards[n].runs_as_written(None)])
        of_cuda: set[int] = set()
        for index in sorted(inside):
            if any(i in of_cuda or self._is_cudas(i) for i in terms[index].inputs):
                of_cuda.add(index)
        if not of_cuda:  # then the test is there for what its other side does
            inside = self._terms_within(sides)
        if any(map(self._changes_a_result, of_cuda)):
            return False
        if any(self._has_an_effect(index, inside) for index in inside - of_cuda):
            return False
        choices = (user for test in tests for user in users[test] if terms[user].kind == "choice")
        return all(
            not of_cuda.isdisjoint(terms[each].inputs[1:]) or self.is_only_shown(each)
            for each in choices
        )

    def _has_an_effect(self, index: int, inside: set[int]) -> bool:
        """A call whose result stays in its branch has none, unless it works for a message."""
        term, users = self._terms[index], self._module.index.users[index]
        is_used_inside = index in self._module.index.tests or (users and inside.issuperset(users))
        if not self._does_work(term):
            return term.kind in (*_EFFECTS, "store_item", "mutated")
        is_own = not external_names(self._module, term.inputs[0])
        return not is_used_inside or (is_own and self.is_only_shown(index))

    def _changes_a_result(self, index: int) -> bool:
        term = self._terms[index]
        names = external_names(self._module, term.inputs[0]) if term.kind == "call" else []
        return any(
            name.startswith("torch.cuda.")
            and not (is_harmless(name) or name.startswith(_ONLY_OBSERVE))
            for name in names
        )

    def goes_elsewhere(self, flow: ValueFlow) -> bool:
        """Whether a truth or a count has a use besides its branches and messages."""
        is_used = not all(self._is_a_message(user) for _, user in flow.uses)
        return is_used or flow.is_returned or bool(flow.names)

    def _is_a_message(self, index: int) -> bool:
        term = self._terms[index]
        is_a_part = self._makes_text(term) or term.kind in _ARGUMENTS
        return logs(self._module, term) or (is_a_part and self.is_only_shown(index))

    def _is_cudas(self, index: int) -> bool:
        return any(name.startswith(_OF_CUDA) for name in external_names(self._module, index))

    def _terms_within(self, blocks: Sequence[int]) -> set[int]:
        found = list(blocks)
        for number in found:
            found += self._children.get(number, ())
        return {index for number in found for index in self._terms_by_block[number]}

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
    def _children(self) -> Mapping[int, Sequence[int]]:
        found = defaultdict(list)
        for number, block in enumerate(self._module.facts.blocks):
            found[block.parent].append(number)
        return dict(found)

    @cached_property
    def _terms_by_block(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self._module.facts.blocks]
        for index, term in enumerate(self._terms):
            found[term.block].append(index)
        return found
