"""Lists what a file's calls, imports and references pass on: guards, arguments and settings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from msgspec.structs import replace

from obelisk_lint.languages.python.facts import Term, TermKind
from obelisk_lint.project.imports import PACKAGE_FILE
from obelisk_lint.semantic.dispatch import is_only_dispatched
from obelisk_lint.semantic.flows import (
    BACKENDS,
    UNGUARDED_ACCESS,
    Access,
    Edge,
    EdgeKind,
    Flows,
    Node,
    Passed,
    mask_of,
    variables_in,
)
from obelisk_lint.semantic.formulas import (
    AUTOCAST,
    DEFAULT_DTYPE,
    MODEL_DTYPE,
    UNKNOWN_DTYPE,
    Formula,
    following,
)
from obelisk_lint.semantic.guards import UNGUARDED, Branch, Guard, Never
from obelisk_lint.semantic.inference.binding import gather_call, runs_as
from obelisk_lint.semantic.inference.calls import with_partial
from obelisk_lint.semantic.inference.classes import bases_of, class_at
from obelisk_lint.semantic.inference.hooks import is_called_from_outside
from obelisk_lint.semantic.inference.modes import default_dtype_at, mode_at
from obelisk_lint.semantic.inference.names import import_module
from obelisk_lint.semantic.inference.objects import CONVERSIONS, cast_by, passed_in_sequence
from obelisk_lint.semantic.inference.solver import Call, Module
from obelisk_lint.semantic.inference.trials import TensorTrial
from obelisk_lint.semantic.inference.values import (
    UNKNOWN,
    Class,
    DType,
    Either,
    External,
    Function,
    Instance,
    Items,
    Method,
    Namespace,
    Partial,
    Table,
    Value,
    options,
)
from obelisk_lint.semantic.passing import NO_ARGUMENTS, Bound, Passing, known_formula
from obelisk_lint.semantic.shim_imports import NO_SHIMS, shim_imports
from obelisk_lint.semantic.symbols import LAMBDA, Symbol

_NAMES: tuple[TermKind, ...] = ("function", "class", "member", "attribute", "global", "import")
_HOLDERS = frozenset({"merge", "captured", "choice", "narrowed", "member", "mutated", "declared"})
_NO_INSTANCES = frozenset({"str", "int", "float", "constant", "star"})
_DEFINITIONS = (Function, Class, Namespace)
_CALLABLE = frozenset({Function, Class, Instance, Partial, Items})
_MAX_CALLEES = 12
_MAX_NESTING = 3

_Settings = tuple[tuple[Symbol, Formula], ...]


def flows_of(
    module: Module, guards: Sequence[Guard], trials: Sequence[TensorTrial], wanted: set[Symbol]
) -> tuple[Flows, list[int]]:
    """Also returns the block that each edge is in."""
    passing = Passing(module)
    nodes = _nodes(module, passing)
    finder = _EdgeFinder(module, guards, passing)
    finder.search(trials)
    read = wanted | _variables_read(nodes, finder.edges)
    for symbol, node in nodes.items():
        if node.parameters:
            kept = tuple([each for each in node.parameters if each[0] in read])
            nodes[symbol] = replace(node, parameters=kept)
    return Flows(nodes, tuple(finder.edges), frozenset(wanted)), finder.blocks


def _nodes(module: Module, passing: Passing) -> dict[Symbol, Node]:
    facts, symbols = module.facts, module.symbols
    is_a_script = module.index.has_a_main_test()
    shims = shim_imports(module)
    around = NO_SHIMS if is_a_script else shims.at_start()
    top = Node("module", is_open=is_a_script, package_shims=around, own_shims=shims.at_end())
    nodes = {symbols.top: top}
    for term, symbol in symbols.definitions.items():
        parent, function = symbols.scopes[facts.terms[term].block], facts.functions.get(term)
        if facts.terms[term].name == LAMBDA:
            continue
        is_open = is_called_from_outside(module, term)
        if function is None:
            nodes[symbol] = Node("class", parent, is_open)
            continue
        parameters = tuple(
            (symbol.parameter(each.name), passing.default(each.default))
            for each in function.parameters
        )
        parent = parent if function.owner is None else symbols.definitions[function.owner]
        nodes[symbol] = Node("function", parent, is_open, parameters)
    return nodes


def _variables_read(nodes: dict[Symbol, Node], edges: Sequence[Edge]) -> set[Symbol]:
    """The parameters among them, at least."""
    given = {passed for edge in edges for _, passed in edge.arguments}
    given.update([default for node in nodes.values() for _, default in node.parameters])
    read, top = set[Symbol](), next(iter(nodes))
    for passed in given:
        read.update(passed.variables(top) if isinstance(passed, Passed) else (passed,))
    return read.union(*(variables_in(f, top) for edge in edges for _, f in edge.settings))


class _EdgeFinder:
    def __init__(self, module: Module, guards: Sequence[Guard], passing: Passing) -> None:
        self.edges: list[Edge] = []  # of those that differ only in their place, the first
        self.blocks: list[int] = []
        self._seen: dict[Edge, Edge] = {}
        self._module = module
        self._frame = module.top
        self._tried: Symbol | None = None  # in a trial, the variable that is a tensor
        self._terms = module.facts.terms
        self._guards = guards
        self._passing = passing
        self._shims = shim_imports(module)
        self._unconditional = _unconditional_blocks(module)
        blocks = enumerate(module.facts.blocks)
        self._annotations = {number for number, block in blocks if block.kind == "annotation"}
        self._methods = {
            self._terms[term].name
            for term, function in module.facts.functions.items()
            if function.owner is not None
        }

    def search(self, trials: Sequence[TensorTrial]) -> None:
        for index, term in self._module.index.of_kind("call", *_NAMES):
            if term.block in self._annotations:
                continue
            if term.kind == "call":
                self._call(index, term)
            else:
                self._name(index, term)
        for trial in trials:
            self._tried, self._frame = trial.variable, trial.frame
            for index in trial.body:
                if self._terms[index].kind == "call":
                    self._call(index, self._terms[index])

    def _name(self, index: int, term: Term) -> None:
        value = self._frame.value(index)
        if term.kind in ("import", "member"):
            self._imports(index, term, value)
        for each in options(value):
            if isinstance(each, _DEFINITIONS):
                self._uses(index, each)
        if term.kind == "class":
            self._bases(index)
        elif term.kind == "attribute" and term.name in self._methods:
            self._by_name(index, term)

    def _add(
        self,
        kind: EdgeKind,
        index: int,
        callee: Symbol,
        bound: Bound = NO_ARGUMENTS,
        settings: _Settings = (),
        is_on_an_instance: bool = False,
        has_star: bool = False,
    ) -> None:
        if self._tried is not None:  # a trial adds only the arguments that come of its tensor
            own = tuple([each for each in bound[0] if _device_of(each[1]) == self._tried])
            if not own:
                return
            bound = own, (), ()
        symbols, block = self._module.symbols, self._terms[index].block
        caller, guard = symbols.scopes[block], self._guards[block]
        runs = kind in ("call", "import") or (kind == "use" and self._launches(index, callee))
        always = self._unconditional[block] and runs
        access = _access(guard.branches, guard.catches if kind == "import" else frozenset(), always)
        if shims := self._shims.entering(self._terms[index], callee.path):
            access = replace(access, shims=shims)
        flags = is_on_an_instance, has_star
        edge = Edge(kind, caller, caller, callee, access, *bound, settings, *flags)
        self._keep(edge, symbols.references.get(index, caller), block)

    def _launches(self, index: int, callee: Symbol) -> bool:
        """A statement that hands a library a function first, as `fire.Fire(main)` does, runs it."""
        call = self._terms[index]
        is_kept = self._module.index.users[index] or index in self._module.index.exported_names
        if call.kind != "call" or len(call.inputs) < 2 or is_kept:
            return False
        launcher, first = map(self._frame.value, call.inputs[:2])
        return type(launcher) is External and type(first) is Function and first.symbol == callee

    def _keep(self, edge: Edge, at: Symbol, block: int) -> None:
        is_new = self._seen.setdefault(edge, edge) is edge
        if is_new and LAMBDA not in edge.callee.name.rpartition(".")[2]:
            self.edges.append(replace(edge, at=at))
            self.blocks.append(block)

    def _imports(self, index: int, term: Term, value: Value) -> None:
        """Importing `a.b.c` runs `a` and `a.b` too. The packages around this file have run."""
        modules = list(options(value))
        name = term.name if term.kind == "import" else ""
        while (name := name.rpartition(".")[0]).strip("."):
            modules.append(import_module(self._frame, name))
        for path in (each.path for each in modules if type(each) is Namespace):
            is_around = self._module.name.startswith(path.removesuffix(PACKAGE_FILE))
            if path.endswith(".py") and not is_around:
                self._add("import", index, Symbol(path))

    def _uses(self, index: int, value: Function | Class | Namespace) -> None:
        """Wherever a definition is handed on, and not called there and then."""
        callee = Symbol(value.path) if isinstance(value, Namespace) else value.symbol
        index_, terms = self._module.index, self._terms
        for alias in index_.aliases(index):
            if alias in index_.defaults or alias in index_.decorated:
                self._add("use", index, callee)
            for user in index_.users[alias]:
                kind, is_first = terms[user].kind, terms[user].inputs[0] == alias
                is_looked_into = kind == "attribute" and not isinstance(value, Class)
                is_called = kind == "call" and (is_first or self._is_super(terms[user]))
                is_called |= kind == "pair" and is_only_dispatched(self._module, user, value)
                is_handed_on = not (kind in _HOLDERS or is_looked_into or is_called)
                if is_handed_on and terms[user].block not in self._annotations:
                    self._add("use", user, callee)

    def _is_super(self, call: Term) -> bool:
        """`super(Model, self)` names a class without giving it to anyone."""
        return self._frame.value(call.inputs[0]) == External("builtins.super")

    def _bases(self, index: int) -> None:
        cls = class_at(self._module, index)
        for base in bases_of(self._module, cls):
            if type(base) is Class:
                edge = Edge("base", cls.symbol, cls.symbol, base.symbol, UNGUARDED_ACCESS)
                self._keep(edge, cls.symbol, self._terms[index].block)

    def _by_name(self, index: int, term: Term) -> None:
        """Where it is not known whose method is meant, it may be any of this file's."""
        owners = options(self._frame.value(term.inputs[0]))
        if UNKNOWN not in owners and owners:
            return
        for cls in self._module.facts.classes.values():
            if symbol := self._module.symbols.definitions.get(cls.members.get(term.name, -1)):
                self._add("use", index, symbol)

    def _call(self, index: int, term: Term) -> None:
        callee = self._frame.value(term.inputs[0])
        if type(callee) is External:
            if callee.name.endswith("import_module"):
                self._imports(index, term, self._frame.value(index))
            elif callee.name == "functools.partial" and len(term.inputs) > 1:
                call = gather_call(self._frame, index)
                later = replace(call.passing(*call.positional[1:]), more_keywords=True)
                self._calls(call.first, later)
        elif callees := list(filter(_may_be_defined, options(callee))):
            call = gather_call(self._frame, index)
            known = call if len(callees) <= _MAX_CALLEES else Call(self._frame, index, rest=UNKNOWN)
            for each in callees:
                self._calls(each, known)
        self._escapes(index, term)

    def _escapes(self, index: int, term: Term) -> None:
        terms = self._terms
        for argument in term.inputs[1:]:
            given = terms[argument].inputs[0] if terms[argument].kind == "keyword" else argument
            if terms[given].kind in _NO_INSTANCES:
                continue
            instances = _instances_in(self._frame.value(given))
            if instances and not self._is_receiver(given):
                for each in instances:
                    self._add("escape", index, each.of.symbol)

    def _is_receiver(self, index: int) -> bool:
        found = self._module.index.parameters.get(self._module.index.origin(index))
        facts = self._module.facts.functions[found[0]] if found else None
        return bool(found and facts and facts.owner is not None and found[1] == facts.parameters[0])

    def _calls(self, callee: Value, call: Call, depth: int = 0) -> None:
        if type(callee) is Partial and depth < _MAX_CALLEES:
            for each in options(callee.callee):
                self._calls(each, with_partial(callee, call), depth + 1)
        elif type(callee) is Items and callee.sequential and depth < _MAX_CALLEES:
            for layer in options(callee.element):
                self._calls(layer, call.just(passed_in_sequence(call)), depth + 1)
        elif type(callee) is Method and callee.name in CONVERSIONS:
            self._casts(callee.receiver, cast_by(callee.name, call), call.index)
        elif type(callee) is Class:
            self._add("call", call.index, callee.symbol, settings=self._settings(call))
        if (function := runs_as(self._module, callee)) is not None:
            model = function.receiver if type(function.receiver) is Instance else None
            bound, settings = self._passing.arguments(function, call), self._settings(call)
            flags = model is not None, call.rest is not None or call.more_keywords
            self._add("call", call.index, function.symbol, bound, settings, *flags)
            if model is not None and model.cast:
                self._casts(model, model.cast, call.index)

    def _casts(self, model: Value, cast: DType | None, index: int, depth: int = 0) -> None:
        formula = known_formula(cast) if cast else None
        for each in options(model) if formula and depth < _MAX_CALLEES else ():
            if type(each) is Instance and formula:
                self._add("cast", index, each.of.symbol, settings=((MODEL_DTYPE, formula),))
            elif type(each) is Items:
                self._casts(each.element, cast, index, depth + 1)

    def _settings(self, call: Call) -> _Settings:
        mode, found = mode_at(self._frame, call.index), []
        if mode.autocast is not None:
            found.append((AUTOCAST, following(mode.autocast or UNKNOWN_DTYPE)))
        if not mode.inherits_dtype and (dtype := default_dtype_at(self._module, call.index)):
            found.append((DEFAULT_DTYPE, following(dtype)))
        return tuple(found)


def _device_of(passed: Passed | Symbol) -> object:
    return passed.device if isinstance(passed, Passed) else passed


def _instances_in(value: Value, depth: int = 0) -> list[Instance]:
    found = []
    for each in value.options if type(value) is Either else (value,):
        if type(each) is Instance:
            found.append(each)
        elif type(each) is Items and depth < _MAX_NESTING:
            found += _instances_in(each.element, depth + 1)
        elif type(each) is Table and depth < _MAX_NESTING:
            for held in (*each.entries.values(), each.other_values):
                found += _instances_in(held, depth + 1)
    return found


def _may_be_defined(callee: Value) -> bool:
    if type(callee) is Method:
        return callee.name in CONVERSIONS and type(callee.receiver) in (Instance, Items)
    return type(callee) in _CALLABLE


@cache
def _access(branches: tuple[Branch, ...], catches: frozenset[str], always: bool) -> Access:
    """What is imported for type checkers alone is often imported lazily, and so for anyone."""
    kept = [branch for branch in branches if branch.condition != Never()]
    guard = UNGUARDED._replace(branches=tuple(kept))
    # A program that refuses other devices is one to port, and all that it goes on to call with it.
    chosen = guard._replace(branches=tuple(branch for branch in kept if not branch.refuses))
    return Access(
        mask_of(filter(guard.admits, BACKENDS)),
        mask_of(b for b in BACKENDS if guard.admits(b) and chosen.runs_as_written(b)),
        frozenset((branch.condition, branch.other_backends) for branch in chosen.branches),
        catches,
        always,
    )


def _unconditional_blocks(module: Module) -> list[bool]:
    """Whether each block runs whenever its function does. A script's main block counts."""
    found = [True]
    for block in module.facts.blocks[1:]:
        is_chosen = block.kind in ("then", "else") and not (
            block.terms[0] in module.index.tests_that_raise
            or module.index.is_main_test(block.terms[0])
            or module.facts.terms[block.terms[0]].name == "TYPE_CHECKING"
        )
        is_a_function = (
            block.kind == "function" and module.facts.terms[block.terms[0]].name != LAMBDA
        )
        is_skipped = is_chosen or block.kind in ("except", "function")
        found.append(is_a_function or (found[block.parent] and not is_skipped))
    return found
