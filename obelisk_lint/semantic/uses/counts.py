"""Works out what the code wants to know from a count of cards."""

from __future__ import annotations

from collections.abc import Sequence

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.guards import COMPARISONS, Guard
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.values import constant_of
from obelisk_lint.semantic.uses.flows import follow


def only_asks_for_several(module: Module, guards: Sequence[Guard], count: int) -> bool:
    """Whether one card and none come to the same, as in `if count > 1:` and all behind it."""
    terms, flow = module.facts.terms, follow(module, count, lambda holder, user: False)
    asking = {user for holder, user in flow.uses if _needs_several(module, holder, terms[user])}
    rows = {module.source.span(terms[each].start, terms[each].end).row for each in asking}

    def is_behind(user: int) -> bool:
        tests = guards[terms[user].block].tests_for_cuda(None)
        return any(not rows.isdisjoint(test.lines) for test in tests)

    goes_elsewhere = flow.tests or flow.names or flow.is_returned
    others = (user for _, user in flow.uses if user not in asking)
    return bool(asking) and not goes_elsewhere and all(map(is_behind, others))


def _needs_several(module: Module, count: int, test: Term) -> bool:
    holds = COMPARISONS.get(test.name) if test.kind == "compare" else None
    if holds is None or test.inputs[0] != count:
        return False
    bound = constant_of(module.top.value(test.inputs[1]))
    return type(bound) is int and not (holds(0, bound) or holds(1, bound))
