"""Describes the arguments of a call, in terms of the caller's own parameters."""

from __future__ import annotations

from functools import cache
from typing import Literal

from msgspec.structs import replace

from obelisk_lint.atlas.model import Argument
from obelisk_lint.semantic.contexts import NOT_INSPECTED, Inspected, inspected_by_block
from obelisk_lint.semantic.flows import UNKNOWN_ARGUMENT, Passed
from obelisk_lint.semantic.formulas import UNKNOWN_DTYPE, Formula, RankOf, following
from obelisk_lint.semantic.guards import Condition
from obelisk_lint.semantic.inference.binding import bind, summary_of
from obelisk_lint.semantic.inference.conditions import device_type
from obelisk_lint.semantic.inference.joins import tensor_in
from obelisk_lint.semantic.inference.operations import TENSOR_ARGUMENT, argument_for
from obelisk_lint.semantic.inference.solver import Call, Module
from obelisk_lint.semantic.inference.symbolic import formula_of, mixes_devices, variable_at
from obelisk_lint.semantic.inference.values import (
    CPU,
    UNKNOWN,
    Array,
    Device,
    Flag,
    Function,
    Plain,
    Tensor,
    Value,
    option,
    options,
)
from obelisk_lint.semantic.symbols import Symbol

_LONGEST_OPTION = 24
_TELLING_NUMBERS = frozenset({-2, -1, 0, 1, 2, 3, 4, float("inf")})  # others reach the same kernels

# The `arguments`, `opened` and `omitted` of an edge.
Bound = tuple[tuple[tuple[Symbol, Passed | Symbol], ...], tuple[Symbol, ...], tuple[Symbol, ...]]
NO_ARGUMENTS: Bound = ((), (), ())


class Passing:
    """For one file. Equal descriptions are one object, which the cache then stores once."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._terms = module.facts.terms
        self._inspected = inspected_by_block(module)
        shared = {UNKNOWN_ARGUMENT: UNKNOWN_ARGUMENT}
        self._described = cache(lambda value: shared.setdefault(p := _described(value), p))

    def default(self, term: int | None) -> Passed:
        passed = UNKNOWN_ARGUMENT if term is None else self._described(self._module.top.value(term))
        return replace(passed, dtype=None) if passed.dtype and passed.dtype.variables else passed

    def arguments(self, function: Function, call: Call) -> Bound:
        given, terms = bind(function, call), self._terms
        inspected = self._inspected[terms[call.index].block]
        written = map(terms.__getitem__, terms[call.index].inputs[1:])
        named = {term.name: term.inputs[0] for term in written if term.kind == "keyword"}
        parameters = summary_of(self._module, function).parameters
        found: dict[Symbol, Passed | Symbol] = {}
        opened, omitted, is_on_the_cpu = [], [], False
        for position, each in enumerate(parameters[function.receiver is not None :]):
            if each.mode not in ("positional", "keyword"):
                continue
            if (value := given.get(each.name)) is None:
                omitted.append(each.variable)
                continue
            is_positional = position < len(call.positional) and each.mode == "positional"
            term = call.written(position) if is_positional else named.get(each.name)
            passed = self._passed(value, term)
            if inspected is not NOT_INSPECTED and passed is not UNKNOWN_ARGUMENT:
                passed = _uninspected(passed, inspected)
            if passed == UNKNOWN_ARGUMENT:
                opened.append(each.variable)
            else:
                found[each.variable] = passed
                is_on_the_cpu |= type(passed) is Passed and passed.device == CPU
        if is_on_the_cpu:
            _place(found, mixes_devices(given.values()))
        return tuple(found.items()), tuple(opened), tuple(omitted)

    def _passed(self, value: Value, term: int | None) -> Passed | Symbol:
        variable = None if term is None else variable_at(self._module, term)
        if variable is None:
            return UNKNOWN_ARGUMENT if value is UNKNOWN else self._described(value)
        tensor = option(value, Tensor)
        if tensor and tensor.dtype and not tensor.follows:
            return replace(_in_full(variable), dtype=following(tensor.dtype))
        return variable


def known_formula(value: Value) -> Formula | None:
    formula = formula_of(value)
    return None if formula == following(UNKNOWN_DTYPE) else formula


def _in_full(passed: Passed | Symbol) -> Passed:
    if isinstance(passed, Passed):
        return passed
    return Passed(following(passed), False, passed, RankOf(passed), (passed,))


def _place(found: dict[Symbol, Passed | Symbol], are_devices_mixed: bool) -> None:
    """For a call with an argument on the CPU. A dtype beside `device="cpu"` is for the CPU too."""
    in_full = {variable: _in_full(passed) for variable, passed in found.items()}
    names_the_cpu = any(each.device == CPU and not each.dtype for each in in_full.values())
    for variable, passed in in_full.items():
        is_a_scalar = are_devices_mixed and passed.device == CPU
        if passed.dtype and (names_the_cpu or is_a_scalar):
            found[variable] = replace(
                passed,
                is_on_host=passed.is_on_host or names_the_cpu,
                device=None if is_a_scalar else passed.device,
            )


def _described(value: Value) -> Passed:
    tensor, place = tensor_in(value), option(value, Device)
    device: Symbol | Literal["cpu"] | None = None
    if tensor is not None:
        device = CPU if tensor.device == CPU else tensor.placed_by
    elif all(device_type(each) == CPU for each in options(value)) and options(value):
        device = CPU
    elif place is value and place is not None:
        device = place.placed_by
    values = tuple(dict.fromkeys(map(_option, options(value)))) or (None,)
    is_on_host = tensor.on_cpu if tensor else option(value, Array) is not None
    return Passed(known_formula(value), is_on_host, device, tensor.rank if tensor else None, values)


def _option(value: Value) -> Argument | Condition | None:
    """One thing that an argument can be, as far as operators and guards go."""
    if type(value) is Flag:
        return value.condition
    if type(value) is Tensor:
        return TENSOR_ARGUMENT if value.sure else None
    if type(value) is not Plain:
        return None
    constant = value.constant
    is_telling = (
        len(constant) <= _LONGEST_OPTION
        if isinstance(constant, str)
        else constant in _TELLING_NUMBERS
    )
    argument = argument_for(value if is_telling else Plain(value.kind))
    return argument if argument.exact or (constant is not None and value.kind != "str") else None


def _uninspected(given: Passed | Symbol, inspected: Inspected) -> Passed | Symbol:
    """What a branch around the call has tested may be the very thing that does not get here."""
    passed = whole = _in_full(given)
    if inspected.dtype and passed.dtype and passed.dtype.variables:
        passed = replace(passed, dtype=None)
    if inspected.rank and isinstance(passed.rank, RankOf):
        passed = replace(passed, rank=None)
    if not inspected.variables.isdisjoint(passed.values):
        passed = replace(passed, dtype=None, values=(None,))
    return given if passed is whole else passed
