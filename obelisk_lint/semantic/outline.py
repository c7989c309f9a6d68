"""Which of the project's definitions each definition of a module can set running."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.project.imports import PACKAGE_FILE
from obelisk_lint.semantic.inference.binding import runs_as
from obelisk_lint.semantic.inference.classes import bases_of, class_at
from obelisk_lint.semantic.inference.hooks import is_a_hook, is_held
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.summaries import FindImport
from obelisk_lint.semantic.inference.values import (
    Class,
    External,
    Function,
    Instance,
    Namespace,
    Value,
    is_open,
    option,
    options,
)
from obelisk_lint.semantic.symbols import LAMBDA, TOP, Symbol
from obelisk_lint.source import Span

MAIN = "<main>"  # what stands under `if __name__ == "__main__"`
EVERY = "*"

_VARIABLES = frozenset({"merge", "captured", "choice", "narrowed", "member", "import"})
_SEES_OWN_MODULE = frozenset({"builtins.globals", "builtins.eval", "builtins.exec", "sys.modules"})
_SEES_ANY_MODULE = ("importlib.import_module", "builtins.__import__", "runpy.", "hydra.utils.")


class Link(NamedTuple):
    target: Symbol
    span: Span
    is_call: bool


class OutlineNode(NamedTuple):
    """A function, a class or a top level, with all that it refers to."""

    name: str
    span: Span | None  # None: the code that is in no function
    links: list[Link]
    names: set[str]  # the attributes that it reads, which may be methods of any class
    unresolved: set[str]  # the names that it takes from a module in a way that was not followed
    methods: dict[str, bool]  # of a class; true for those that code outside the project may call


class Outline(NamedTuple):
    path: str
    scopes: dict[str, OutlineNode]


def outline(module: Module) -> Outline:
    return _Outliner(module).outline()


class _Outliner:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._scopes = {TOP: OutlineNode(TOP, None, [], set(), set(), {})}
        self._owners = [self._scopes[TOP]]

    def outline(self) -> Outline:
        module = self._module
        for block in module.facts.blocks[1:]:
            owner = self._owners[block.parent]
            if block.kind in ("function", "class"):
                owner = self._define(block.terms[0], owner)
            elif block.kind == "then" and module.index.is_main_test(block.terms[0]):
                owner = self._scope(MAIN, None)
            self._owners.append(owner)
        for index, term in enumerate(module.facts.terms):
            if module.facts.blocks[term.block].kind != "annotation":
                self._refer(index, term, self._owners[term.block])
        self._stretch_main()
        dots = ".." if module.path.name == PACKAGE_FILE else "."
        parent = module.ask(FindImport(Symbol(module.name, dots)))
        if parent is not None and parent.endswith(PACKAGE_FILE) and parent != module.name:
            self._scopes[TOP].links.append(Link(Symbol(str(parent), TOP), Span(1, 1, 1, 1), False))
        return Outline(str(module.path), self._scopes)

    def _scope(self, name: str, span: Span | None) -> OutlineNode:
        """Definitions of one name, as in two branches, are one scope."""
        scope = self._scopes.setdefault(name, OutlineNode(name, span, [], set(), set(), {}))
        if scope.span is not None and span is not None:
            self._scopes[name] = scope._replace(span=span._replace(line=scope.span.line))
        return scope

    def _define(self, index: int, owner: OutlineNode) -> OutlineNode:
        module = self._module
        term, function = module.facts.terms[index], module.facts.functions.get(index)
        if term.name == "<lambda>":
            return owner
        symbol, span = (
            scope_of(module.symbols.definitions[index]),
            module.source.span(term.start, term.end),
        )
        body = module.source.span(term.start, function.stop) if function else None
        scope = self._scope(symbol.name, body)
        if function is not None and function.owner is not None:
            methods = self._scopes[
                scope_of(module.symbols.definitions[function.owner]).name
            ].methods
            methods[term.name] = is_held(module, index) or is_a_hook(
                module, function.owner, term.name
            )
        elif is_held(module, index):
            owner.links.append(Link(symbol, span, False))
        if function is not None:
            return scope
        bases = [each for each in bases_of(module, class_at(module, index)) if type(each) is Class]
        scope.links.extend(Link(scope_of(base.symbol), span, False) for base in bases)
        return owner  # a class's body runs where the class is defined

    def _refer(self, index: int, term: Term, scope: OutlineNode) -> None:
        frame = self._module.top
        if term.kind in ("attribute", "store", "str"):
            scope.names.add(term.name)
        is_lost = term.kind in ("attribute", "member") and is_open(frame.value(index))
        if is_lost and option(frame.value(term.inputs[0]), Namespace):
            scope.unresolved.add(term.name)
        targets = list(self._targets(index, term))
        if targets:
            span = self._module.source.span(term.start, term.end)
            scope.links.extend(Link(target, span, is_call) for target, is_call in targets)

    def _targets(self, index: int, term: Term) -> Iterator[tuple[Symbol, bool]]:
        frame = self._module.top
        if term.kind in ("import", "member", "attribute"):
            for value in options(frame.value(index)):
                if type(value) is Namespace and value.path.endswith(".py"):
                    yield Symbol(value.path, TOP), False
        if term.kind == "function" and term.name != "<lambda>":
            parameters = self._module.facts.functions[index].parameters
            inputs = tuple(p.default for p in parameters if p.default is not None)
        else:
            inputs = () if term.kind in _VARIABLES else term.inputs
        for position, source in enumerate(inputs):
            for value in options(frame.value(source)):
                yield from self._used(value, term, is_callee=term.kind == "call" and position == 0)

    def _used(self, value: Value, user: Term, is_callee: bool) -> Iterator[tuple[Symbol, bool]]:
        if isinstance(value, Class | Instance) and (is_callee or type(value) is Class):
            cls = value if isinstance(value, Class) else value.of
            yield scope_of(cls.symbol), False
        function = runs_as(self._module, value) if is_callee else value
        if type(function) is Function:
            yield scope_of(function.symbol), is_callee
        elif type(value) is Namespace and user.kind != "attribute":
            yield Symbol(value.path, EVERY), False
        elif type(value) is External and value.name in _SEES_OWN_MODULE:
            yield Symbol(str(self._module.path), EVERY), False
        elif type(value) is External and value.name.startswith(_SEES_ANY_MODULE):
            yield Symbol(EVERY, EVERY), False

    def _stretch_main(self) -> None:
        main, terms = self._scopes.get(MAIN), self._module.facts.terms
        blocks = self._module.facts.blocks
        written = (t for t in terms if t.start < t.end and blocks[t.block].kind != "annotation")
        inside = [term for term in written if self._owners[term.block] is main]
        if main is not None and inside:
            span = self._module.source.span(
                min(t.start for t in inside), max(t.end for t in inside)
            )
            self._scopes[MAIN] = main._replace(span=span._replace(column=1))


def scope_of(symbol: Symbol) -> Symbol:
    """Definitions of one name are one, and a lambda goes by the name of what it is written in."""
    names = (part.partition("#")[0] for part in symbol.name.split("."))
    return Symbol(symbol.path, ".".join(name for name in names if name != LAMBDA) or TOP)
