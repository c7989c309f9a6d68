"""Works out what a use of a backend is there for, from what the code does with it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.contexts import stops_without_cuda
from obelisk_lint.semantic.guards import Guard, closed
from obelisk_lint.semantic.inference.binding import possible_calls
from obelisk_lint.semantic.inference.conditions import device_type
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.truth import condition_of
from obelisk_lint.semantic.inference.values import External, Flag, Namespace, Plain, option, options
from obelisk_lint.semantic.uses.callees import external_names, logs
from obelisk_lint.semantic.uses.extensions import GatedCode
from obelisk_lint.semantic.uses.flows import ValueFlow, is_only_a_map_location
from obelisk_lint.semantic.uses.messages import Messages
from obelisk_lint.semantic.uses.records import PythonUse
from obelisk_lint.source import Span

_SKIPS = ("unittest.skip", "unittest.case.skip", "pytest.skip", "pytest.mark.skip")


class Purposes:
    """Fills in the fields of one module's uses that say why they are there."""

    def __init__(self, module: Module, guards: Sequence[Guard]) -> None:
        self._module = module
        self._terms = module.facts.terms
        self._guards = guards
        self._gated = GatedCode(module, guards)
        self._messages = Messages(module)

    def describe(self, use: PythonUse, index: int) -> None:
        """From the expression that the use is written in."""
        use.expression = index
        use.is_in_a_test = index in self._module.index.tests
        for whole in self._written_around(index):
            use.expression = whole
            use.is_in_a_test |= whole in self._module.index.tests
            if self._terms[whole].kind == "call":
                called = external_names(self._module, self._terms[whole].inputs[0])
                use.marks_a_skip |= any(name.startswith(_SKIPS) for name in called)

    def describe_test(self, use: PythonUse, index: int, flows: Sequence[ValueFlow]) -> None:
        """From where the truth of a test goes."""
        module, function = self._module, self._module.index.function_of(index)
        if function is not None and any(function in flow.returned_by for flow in flows):
            use.is_predicate = self._is_a_predicate(function)
        if not (tests := {test for flow in flows for test in flow.tests}):
            return
        spans = (module.source.span(self._terms[t].start, self._terms[t].end) for t in tests)
        use.gates = frozenset(span.row for span in spans)
        conditions = [condition_of(module.top, test) for test in tests]
        places = not self._tests_that_place.isdisjoint(tests)
        use.admits_the_cpu = not places and any(closed(each) != each for each in conditions)
        use.compiled_names, use.gated_names = self._gated.behind(use.gates)
        if any(stops_without_cuda(module, test) for test in tests):
            use.decides = "raise"
            use.needed_names = self._gated.needed_behind(use.gates)
            use.only_validates = function is not None and self._only_validates(function)
        elif use.kind != "string" and places:
            use.decides = "device"
        if not places and not any(map(self._messages.goes_elsewhere, flows)):
            use.only_logs = self._messages.are_all_behind(tests)
            use.only_sets_up = self._messages.only_set_up(tests, self._guards)

    def only_log(self, tests: Sequence[int]) -> bool:
        return all(self._messages.are_all_behind({test}) for test in tests)

    def describe_answer(self, use: PythonUse, result: int) -> None:
        """For a question that gets an answer on any machine."""
        use.only_logs |= self._messages.is_only_shown(result)

    def tests_that_only_log(self, places: Sequence[Span]) -> frozenset[Span]:
        return frozenset(
            each
            for each in places
            if each in self._tests_at and self._messages.are_all_behind({self._tests_at[each]})
        )

    @cached_property
    def _tests_at(self) -> dict[Span, int]:
        span, terms = self._module.source.span, self._terms
        return {span(terms[test].start, terms[test].end): test for test in self._module.index.tests}

    def _written_around(self, index: int) -> Iterator[int]:
        """The expressions around a term, from the inside out."""
        inner = self._terms[index]
        for user in self._module.index.users[index]:
            outer = self._terms[user]
            if user > index and outer.start <= inner.start < inner.end <= outer.end:
                yield user
                yield from self._written_around(user)
                break

    def _is_a_predicate(self, function: int) -> bool:
        """Whether a function only returns a truth that depends on the backend."""
        values = [self._module.top.value(i) for i in self._module.facts.functions[function].returns]
        truths = (
            type(each) is Flag or (type(each) is Plain and each.kind == "bool")
            for value in values
            for each in options(value)
        )
        is_a_test = all(truths) and any(option(value, Flag) for value in values)
        return is_a_test and not self._has_effects(function)

    def _only_validates(self, function: int) -> bool:
        facts, index = self._module.facts.functions[function], self._module.index
        # A method that Python calls by itself, such as `__init__`, has no call to look at.
        is_a_method = facts.owner is not None and not self._terms[function].name.endswith("__")
        return (
            is_a_method
            and not (facts.returns or facts.yields or self._has_effects(function))
            and all(map(index.is_conditional, possible_calls(self._module, function)))
        )

    def _has_effects(self, function: int) -> bool:
        """Whether it stores something, or makes a call for its own sake that is not a message."""
        index, end = self._module.index, self._module.facts.functions[function].end
        own = list(enumerate(self._terms[function:end], function))
        raising = {term.block for _, term in own if term.kind == "raise"}
        statements = (
            term
            for number, term in own
            if term.kind == "call" and not (index.users[number] or number in index.tests)
        )
        return any(term.kind in ("store", "store_item") for _, term in own) or not all(
            term.block in raising or logs(self._module, term) for term in statements
        )

    @cached_property
    def _tests_that_place(self) -> set[int]:
        """Those under which a device is named, or something is moved to one."""
        blocks = self._module.facts.blocks
        tests: set[int] = set()
        for index, term in enumerate(self._terms):
            if self._names_a_device(index, term) or self._moves_to_cuda(index, term):
                tests.update(t for b in self._module.index.branches_around(term) for t in b.terms)
        # A function that answers no where there is no CUDA only asks a question.
        answers = (t for t in self._terms if t.kind == "return" and blocks[t.block].kind == "then")
        refusals = (t for t in answers if self._terms[t.inputs[0]].matches("constant", "False"))
        return tests - {blocks[term.block].terms[0] for term in refusals}

    def _names_a_device(self, index: int, term: Term) -> bool:
        if term.kind != "str" or device_type(Plain("str", term.name)) not in ("cpu", "cuda"):
            return False
        if any(self._terms[user].kind == "compare" for user in self._module.index.users[index]):
            return False
        if self._messages.is_only_shown(index):
            return False
        # Where the CPU is chosen only if there is CUDA, it is not for want of a card.
        is_a_fallback = self._guards[term.block].runs_as_written(None)
        return term.name != "cpu" or (
            is_a_fallback and not is_only_a_map_location(self._module, index)
        )

    def _moves_to_cuda(self, index: int, term: Term) -> bool:
        if term.kind != "attribute" or not term.name.endswith(("Tensor", "cuda")):
            return False
        owner = self._module.top.value(term.inputs[0])
        if term.name == "cuda":  # which may also be an option, or one of the project's modules
            is_called = next(self._module.index.calls_of(index), None) is not None
            return is_called and type(owner) not in (External, Namespace)
        return type(owner) is External and term.name.endswith("Tensor")
