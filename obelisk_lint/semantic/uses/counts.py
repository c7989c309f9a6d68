"""Finds the tests that only matter on a machine with several cards."""

from __future__ import annotations

from collections.abc import Sequence

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.guards import COMPARISONS, Guard
from obelisk_lint.semantic.inference.conditions import counts_cuda_devices
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.values import constant_of
from obelisk_lint.semantic.uses.flows import follow


def only_asks_for_several(module: Module, guards: Sequence[Guard], answer: int) -> bool:
    """Whether an answer goes only into a test such as `count > 1`, and into code behind that."""
    terms = module.facts.terms
    if any(_is_joined_to_one(module, answer, terms[user]) for user in module.index.users[answer]):
        return True
    if not counts_cuda_devices(module.top, answer):
        return False
    flow = follow(module, answer, lambda holder, user: False)
    asking = {user for _, user in flow.uses if _needs_several(module, terms[user])}
    rows = {module.source.span(terms[each].start, terms[each].end).row for each in asking}
    goes_elsewhere = flow.tests or flow.names or flow.is_returned
    others = (guards[terms[user].block] for _, user in flow.uses if user not in asking)
    return bool(asking) and not goes_elsewhere and all(e.is_behind(rows, None) for e in others)


def _is_joined_to_one(module: Module, answer: int, user: Term) -> bool:
    """As in `is_available() and count > 1`. An answer in a variable may have other uses."""
    terms = module.facts.terms
    is_joined = user.matches("boolean", "and") and user.start <= terms[answer].start
    return is_joined and any(_needs_several(module, terms[each]) for each in user.inputs)


def _needs_several(module: Module, test: Term) -> bool:
    holds = COMPARISONS.get(test.name) if test.kind == "compare" else None
    if holds is None or not counts_cuda_devices(module.top, test.inputs[0]):
        return False
    bound = constant_of(module.top.value(test.inputs[1]))
    return type(bound) is int and not (holds(0, bound) or holds(1, bound))
