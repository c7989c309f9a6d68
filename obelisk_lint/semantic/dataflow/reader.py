"""What the readers of a Python file's edges share: its nodes, and the hubs that it reaches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count

from obelisk_lint.backends.spellings import backend_spelled, is_a_likeness
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.project.files import display_path
from obelisk_lint.semantic.dataflow.edges import Fate, FileEdges, Hub, Local, Node, Origin, Slot
from obelisk_lint.semantic.inference.binding import method, runs_as
from obelisk_lint.semantic.inference.classes import ancestors
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.values import (
    Array,
    Built,
    Class,
    DType,
    External,
    Function,
    Instance,
    Method,
    Partial,
    Plain,
    Tensor,
    Value,
    options,
)
from obelisk_lint.semantic.symbols import Symbol
from obelisk_lint.source import Place

_HOLD_NO_NAME = frozenset({"int", "float", "constant", "function", "class", "slice"})
_LITERALS = frozenset({"int", "float", "constant", "str"})


class TermReader:
    def __init__(self, module: Module, found: FileEdges, devices: Sequence[str]) -> None:
        """`devices` are those whose names are followed."""
        self.devices = devices
        self._holds: list[bool | None] = [None] * len(module.facts.terms)
        self.module = module
        self.terms = module.facts.terms
        self.found = found
        self._spare = count(len(self.terms))
        self._path = display_path(module.path)

    def node(self, index: int) -> Local:
        return Local(self.module.name, index)

    def spare_node(self) -> Local:
        """For a value that has no term of its own."""
        return self.node(next(self._spare))

    def value(self, index: int) -> Value:
        return self.module.top.value(index)

    def can_hold_a_name(self, index: int) -> bool:
        """Most terms are tensors, numbers and prose, which need no edges."""
        if (known := self._holds[index]) is None:
            known = self._holds[index] = self._can_hold_a_name(index, self.terms[index])
        return known

    def _can_hold_a_name(self, index: int, term: Term) -> bool:
        if term.kind == "str":
            return any(
                backend_spelled(term.name) == d or is_a_likeness(term.name, d) for d in self.devices
            )
        if term.kind in _HOLD_NO_NAME:
            return False
        if term.kind in ("tuple", "list", "set", "format", "binary", "dict", "pair", "star"):
            # A table may be filled later, through another name.
            return not term.inputs or any(map(self._is_not_idle, term.inputs))
        values = options(self.value(index))
        return not values or not all(self._is_something_else(each, term) for each in values)

    def _is_something_else(self, value: Value, term: Term) -> bool:
        if type(value) is Tensor:
            return value.sure or self._computes(term)
        if type(value) is Plain:
            return value.kind not in ("str", "other", "none") and term.kind != "parameter"
        return type(value) in (Built, DType, Function, Instance, Array)

    def _computes(self, term: Term) -> bool:
        """What merely hands a value on may only be guessed to give a tensor."""
        if term.kind == "call":
            return not any(map(_may_hand_on, options(self.value(term.inputs[0]))))
        return term.kind in ("unary", "inplace")

    def _is_not_idle(self, index: int) -> bool:
        term = self.terms[index]
        return term.kind not in _LITERALS or self.can_hold_a_name(index)

    def text(self, index: int) -> str | None:
        """Of a literal, or of a variable that holds nothing else."""
        term = self.terms[self.module.index.origin(index)]
        return term.name if term.kind == "str" else None

    def place(self, index: int) -> Place:
        term = self.terms[index]
        return Place(self._path, self.module.source.span(term.start, term.end))

    def link(
        self, source: int, target: Node, take: Slot | None = None, put: Slot | None = None
    ) -> None:
        if self.can_hold_a_name(source):
            self.found.link(self.node(source), target, "same", take, put)

    def gate(self, at: int, target: Node) -> None:
        """Notes the tests that decide whether a term is reached, which hands a value on."""
        for test in self.tests_before(self.terms[at]):
            if self.can_hold_a_name(test):
                self.found.link(self.node(test), target, "gate")

    def tests_before(self, term: Term) -> Iterator[int]:
        """Those of the branches that it is in, within its function."""
        return (test for each in self.module.index.branches_around(term) for test in each.terms)

    def mark(self, index: int, kind: Fate | Origin, at: int) -> None:
        if self.can_hold_a_name(index):
            is_shown = kind not in (Fate.UNSEEN, Fate.SHOWN, Fate.DEVICE, Origin.UNSEEN)
            self.found.mark(self.node(index), kind, self.place(at) if is_shown else None)

    def function(self, index: int) -> Function | None:
        """The project's function that runs when a value is called."""
        found = (runs_as(self.module, each) for each in options(self.value(index)))
        return next(filter(None, found), None)

    def link_special_method(self, owner: int, name: str, result: int) -> None:
        """For syntax that calls one of the project's methods, as `with` calls `__enter__`."""
        for each in options(self.value(owner)):
            if type(each) is Instance and (found := method(self.module, each, name)):
                self.found.link(function_hub(found.symbol), self.node(result))

    def table_of(self, key: int, value: int) -> int | None:
        """`table` of `for key, value in table.items()`."""
        parts = [self.terms[self.module.index.origin(each)] for each in (key, value)]
        if any(each.kind != "item" for each in parts) or parts[0].inputs != parts[1].inputs:
            return None
        element = self.terms[parts[0].inputs[0]]
        call = self.terms[element.inputs[0]] if element.kind == "element" else element
        callee = self.terms[call.inputs[0]] if call.kind == "call" else call
        return callee.inputs[0] if callee.matches("attribute", "items") else None

    def classes_of(self, index: int) -> Iterator[Class]:
        """The project's classes that a value is, or is an instance of."""
        for each in options(self.value(index)):
            if isinstance(each, Class | Instance):
                yield each.of if isinstance(each, Instance) else each


def _may_hand_on(callee: Value) -> bool:
    if type(callee) is External:
        return callee.name.partition(".")[0] != "torch"
    if type(callee) is Method:
        return type(callee.receiver) is not Tensor
    return type(callee) in (Function, Partial)


def is_an_enumeration(module: Module, cls: Class) -> bool:
    bases = (each for each in ancestors(module, cls) if type(each) is External)
    return any(each.name.startswith("enum.") for each in bases)


def members_hub(enumeration: Class) -> Hub:
    symbol = enumeration.symbol
    return Hub("members", symbol.name.rpartition(".")[2], symbol.path, symbol.name)


def field_hub(cls: Class, name: str) -> Hub:
    return Hub("field", name, cls.symbol.path, cls.symbol.name)


def function_hub(function: Symbol, parameter: str | None = None) -> Hub:
    """Its callers have its name, or for a constructor that of its class."""
    *outer, word = function.name.partition("#")[0].split(".")
    word = outer[-1] if word == "__init__" and outer else word
    if parameter is None:
        return Hub("result", word, function.path, function.name)
    return Hub("parameter", word, function.path, f"{function.name}({parameter})")


def added_hub(function: Symbol, parameter: str) -> Hub:
    return function_hub(function, parameter)._replace(kind="added")


def method_hub(name: str, key: int | str | None = None) -> Hub:
    """For a call on an object of unknown class, which may run any method of that name."""
    return Hub("result", name) if key is None else Hub("parameter", name, member=str(key))
