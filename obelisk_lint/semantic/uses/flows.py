"""Follows one value forwards through a file: under which names it is kept, and what uses it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.contexts import backends_by_test
from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.inference.binding import parameter_for, possible_calls, runs_as
from obelisk_lint.semantic.inference.conditions import (
    counts_cuda_devices,
    device_type,
    on_backend,
)
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.truth import condition_of
from obelisk_lint.semantic.inference.values import Plain, option, options
from obelisk_lint.semantic.uses.callees import library_function

_HOLDERS = frozenset({"merge", "captured", "choice", "narrowed", "declared", "boolean"})
_MAX_HOLDERS = 500

# Whether a term that uses a value, given after it, stands for that value in turn.
Carries = Callable[[int, Term], bool]


@dataclass
class ValueFlow:
    uses: list[tuple[int, int]] = field(default_factory=list)  # a holder, and the term that uses it
    names: set[str] = field(default_factory=set)  # of variables, fields and parameters
    tests: list[int] = field(default_factory=list)  # the branch conditions that it is
    other_backends: frozenset[str] = frozenset()  # the backends named by the conditions on its way
    returned_by: set[int] = field(default_factory=set)  # functions

    @property
    def is_returned(self) -> bool:
        return bool(self.returned_by)


def follow(module: Module, start: int, carries: Carries) -> ValueFlow:
    flow, holders, seen = ValueFlow(), [start], {start}
    for holder in holders:
        for following in _step(module, holder, carries, flow):
            if following not in seen and len(seen) < _MAX_HOLDERS:
                seen.add(following)
                holders.append(following)
    return flow


def _step(module: Module, holder: int, carries: Carries, flow: ValueFlow) -> Iterator[int]:
    index, terms = module.index, module.facts.terms
    if holder in index.tests:
        flow.tests.append(holder)
        flow.other_backends |= backends_by_test(module).get(holder, frozenset())
    if terms[holder].kind == "parameter":
        flow.names.add(terms[holder].name)
    for name in index.exported_names.get(holder, ()):
        flow.names.add(name)
        yield from index.attributes.get(name, ())
    yield from index.defaults.get(holder, ())
    for user in index.users[holder]:
        term = terms[user]
        if term.kind == "choice" and holder not in term.inputs[1:]:
            if {terms[each].name for each in term.inputs[1:]} == {"True", "False"}:
                yield user  # `True if test else False` is the test
            continue
        if term.kind in ("choice", "boolean"):
            condition = condition_of(module.top, term.inputs[0] if term.kind == "choice" else user)
            flow.other_backends |= condition.backends()
        if term.kind in _HOLDERS or carries(holder, term):
            yield user
        elif term.kind == "store" and holder == term.inputs[1]:
            flow.names.add(term.name)
            yield from index.attributes.get(term.name, ())
        elif term.kind == "return" and (function := index.function_of(user)) is not None:
            flow.returned_by.add(function)
            yield from possible_calls(module, function)
        elif parameters := list(_parameters(module, holder, user)):
            yield from parameters
        else:
            flow.uses.append((holder, user))


def _parameters(module: Module, holder: int, user: int) -> Iterator[int]:
    """Those of this file's functions that receive an argument."""
    call, key = argument_of(module, holder, user)
    if call is None:
        return
    for callee in options(module.top.value(module.facts.terms[call].inputs[0])):
        function = runs_as(module, callee)
        if (
            function
            and module.owns(function.symbol)
            and (found := parameter_for(module, function, key))
        ):
            parameters = module.facts_of(function.symbol).parameters
            yield from (each.term for each in parameters if each.name == found.name)


def argument_of(module: Module, holder: int, user: int) -> tuple[int | None, int | str]:
    """The call that a use passes a value to, if any, and at which position or keyword."""
    terms = module.facts.terms
    term = terms[user]
    if term.kind == "keyword":
        calls = (each for each in module.index.users[user] if terms[each].kind == "call")
        return next(calls, None), term.name
    if term.kind == "call" and holder in term.inputs[1:]:
        return user, term.inputs[1:].index(holder)
    return None, 0


def divides_by(module: Module, holder: int, user: Term) -> bool:
    """`%` with a string before it only makes text."""
    if user.kind not in ("binary", "inplace") or user.name not in ("/", "//", "%"):
        return False
    dividend = option(module.top.value(user.inputs[0]), Plain)
    return holder == user.inputs[1] and not (dividend and dividend.kind == "str")


def is_keyed_by_cuda(module: Module, index: int) -> bool:
    """Whether it is the value in `{"cuda": value}`, of which only the key can be at fault."""
    terms = module.facts.terms
    for user in module.index.users[index]:
        pair = terms[user]
        if pair.kind == "pair" and pair.inputs[0] != index:
            return terms[pair.inputs[0]].matches("str", "cuda")
    return False


def is_only_a_map_location(module: Module, index: int) -> bool:
    """`map_location` says where a checkpoint is read to, and not where the program runs."""

    def carries(holder: int, user: Term) -> bool:
        return user.kind == "call" and library_function(module, user) == "device"

    uses = follow(module, index, carries).uses
    return {argument_of(module, *use)[1] for use in uses} == {"map_location"}


def is_last_resort(module: Module, index: int) -> bool:
    """As the last argument of `getattr(torch, device.type, torch.cuda)` is."""
    terms = module.facts.terms
    calls = (terms[user] for user in module.index.users[index] if terms[user].kind == "call")
    return any(c.inputs[3:] == (index,) and library_function(module, c) == "getattr" for c in calls)


def keys_beside(module: Module, index: int) -> frozenset[str]:
    """For a value in a table by device, the devices that the table has."""
    terms, users = module.facts.terms, module.index.users
    pairs = [u for u in users[index] if terms[u].kind == "pair" and terms[u].inputs[0] != index]
    if not pairs:
        return frozenset()
    entries = (
        terms[entry] for pair in pairs for table in users[pair] for entry in terms[table].inputs
    )
    keys = (terms[entry.inputs[0]] for entry in entries if entry.kind == "pair")
    devices = (device_type(Plain("str", key.name)) for key in keys if key.kind == "str")
    return frozenset(filter(None, devices))


def for_each_card(module: Module, index: int, guard: Guard) -> Guard:
    """A loop over `range(torch.cuda.device_count())` is a test for what is given its variable."""
    terms, origin = module.facts.terms, module.index.origin
    for given in (terms[origin(part)] for part in terms[index].inputs):
        if given.kind == "element":
            numbers = terms[origin(given.inputs[0])]
            is_a_range = numbers.kind == "call" and library_function(module, numbers) == "range"
            if is_a_range and counts_cuda_devices(module.top, numbers.inputs[-1]):
                return guard.within(on_backend("cuda"))
    return guard
