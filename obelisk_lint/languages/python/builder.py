"""The tables of facts while they grow, and which term each variable stands for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from sys import intern
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from obelisk_lint.languages.python.cursor import Cursor
from obelisk_lint.languages.python.facts import (
    Block,
    BlockKind,
    ClassFacts,
    FunctionFacts,
    Term,
    TermKind,
)


class Layer(Struct, eq=False):
    """The bindings made on one path through a scope, over those made before it forked."""

    parent: Layer | None = None
    names: dict[str, int] = {}
    ended: bool = False  # by return, raise, break or continue
    loop: Loop | None = None


class Loop(Struct, eq=False):
    heads: dict[str, int] = {}  # merges of entry and the last round
    carried: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))


class Scope(Struct, eq=False):
    kind: Literal["module", "class", "function"]
    parent: Scope | None
    term: int = -1
    layer: Layer = field(default_factory=Layer)
    bound: dict[str, int] = {}  # the latest binding on any path
    # Names used before, or without, a binding here. They are settled when the scope closes.
    open_names: dict[str, int] = {}
    shared: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    outer: dict[str, Scope] = {}  # `global` and `nonlocal` names
    returns: list[int] = []
    yields: list[int] = []
    receiver: str | None = None  # what `self` is called here
    stores: list[tuple[str, int]] = []  # of a method, into the fields of its class
    fields: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def enclosing(self) -> Scope | None:
        """The scope in which this one's free names are looked up; class bodies do not count."""
        scope = self.parent
        while scope is not None and scope.kind == "class":
            scope = scope.parent
        return scope


class Builder:
    def __init__(self, text: str) -> None:
        self.cursor = Cursor(text)
        self.terms: list[Term] = []
        self.blocks = [Block("module", -1)]
        self.functions: dict[int, FunctionFacts] = {}
        self.classes: dict[int, ClassFacts] = {}
        self.block = 0
        self.module = self.scope = Scope("module", None)
        self.captured_globals: defaultdict[str, list[int]] = defaultdict(list)
        self.start = 0  # of the expression visited last

    def add(self, kind: TermKind, name: str, inputs: tuple[int, ...], start: int) -> int:
        """Adds a term that runs from `start` to the cursor."""
        self.start = start
        self.terms.append(Term(kind, name, inputs, start, self.cursor.at, self.block))
        return len(self.terms) - 1

    def imply(self, kind: TermKind, name: str = "", inputs: tuple[int, ...] = ()) -> int:
        """Adds a term that has no text of its own."""
        self.terms.append(Term(kind, name, inputs, self.cursor.at, self.cursor.at, self.block))
        return len(self.terms) - 1

    def feed(self, merge: int, sources: Iterable[int]) -> None:
        term = self.terms[merge]
        inputs = dict.fromkeys([*term.inputs, *sources])
        inputs.pop(merge, None)
        self.terms[merge] = replace(term, inputs=tuple(inputs))

    def merge(self, name: str, sources: Iterable[int]) -> int:
        distinct = tuple(dict.fromkeys(sources))
        return distinct[0] if len(distinct) == 1 else self.imply("merge", name, distinct)

    def open_block(self, kind: BlockKind, *terms: int) -> int:
        self.blocks.append(Block(kind, self.block, terms))
        self.block = len(self.blocks) - 1
        return self.block

    def describe_block(self, block: int, *terms: int) -> None:
        """For a block that comes before what governs it, as in `a if test else b`."""
        self.blocks[block] = replace(self.blocks[block], terms=terms)

    # Variables

    def load(self, name: str) -> int:
        scope = self.scope
        if name in scope.layer.names:
            return scope.layer.names[name]
        found = self._find(scope.layer, name)
        while found is None and scope.kind == "class" and scope.parent is not None:
            scope = scope.parent
            found = self._find(scope.layer, name)
        return self._open_name(scope, name) if found is None else found

    def bind(self, name: str, term: int) -> None:
        scope = self.scope
        scope.layer.names[name] = term
        if name in scope.outer:
            home = scope.outer[name]
            home.shared[name].append(term)
            # From here on, the other scope may have called this one.
            if (before := self._find(home.layer, name)) is not None:
                home.layer.names[name] = self.merge(name, (before, term))
        else:
            scope.bound[name] = term

    def refine(self, name: str, term: int) -> None:
        """Says more of a variable's value from here on, without making the name a local."""
        self.scope.layer.names[name] = term

    def _find(self, layer: Layer | None, name: str) -> int | None:
        while layer is not None:
            if name in layer.names:
                return layer.names[name]
            if layer.loop is not None:
                return self._loop_head(layer, layer.loop, name)
            layer = layer.parent
        return None

    def _loop_head(self, layer: Layer, loop: Loop, name: str) -> int | None:
        if name not in loop.heads:
            entry = self._find(layer.parent, name)
            if entry is None:
                return None
            loop.heads[name] = self.imply("merge", name, (entry,))
        return loop.heads[name]

    def _open_name(self, scope: Scope, name: str) -> int:
        if name not in scope.open_names:
            scope.open_names[name] = self.imply("merge", intern(name))
        return scope.open_names[name]

    # Paths

    def fork(self) -> Layer:
        self.scope.layer = Layer(self.scope.layer)
        return self.scope.layer

    def leave(self) -> Layer:
        """Steps back to where the current path forked, and returns the path."""
        layer = self.scope.layer
        assert layer.parent is not None
        self.scope.layer = layer.parent
        return layer

    def join(self, paths: Sequence[Layer], test: int | None = None) -> None:
        """Goes on from the end of these paths. With a test, they are its two outcomes."""
        here = self.scope.layer
        live = [path for path in paths if not path.ended]
        here.ended = here.ended or not live
        for name in {name: None for path in live for name in path.names}:
            found = [p.names[name] if name in p.names else self._find(here, name) for p in live]
            sources = [source for source in found if source is not None]
            if test is not None and len(sources) == 2:
                here.names[name] = self.imply("choice", name, (test, *sources))
            else:
                here.names[name] = self.merge(name, sources)

    def open_loop(self) -> None:
        self.fork().loop = Loop()

    def jump(self) -> None:
        """Ends this path with `break` or `continue`, whose bindings live on in the loop."""
        self.scope.layer.ended = True
        names: dict[str, int] = {}
        layer: Layer | None = self.scope.layer
        while layer is not None:
            names = layer.names | names
            if layer.loop is not None:
                for name, term in names.items():
                    layer.loop.carried[name].append(term)
                return
            layer = layer.parent

    def close_loop(self) -> None:
        body = self.leave()
        assert body.loop is not None
        for name, term in body.names.items():
            body.loop.carried[name].append(term)
        for name, terms in body.loop.carried.items():
            head = self._loop_head(body, body.loop, name)
            if head is not None:
                self.feed(head, terms)
            self.refine(name, self.merge(name, terms) if head is None else head)

    # Scopes

    def open_scope(self, kind: Literal["class", "function"], term: int) -> Scope:
        self.open_block(kind, term)
        self.scope = Scope(kind, self.scope, term)
        return self.scope

    def close_scope(self) -> None:
        scope, enclosing = self.scope, self.scope.enclosing()
        if enclosing is None:
            self._capture_globals()
        for name, merge in scope.open_names.items():
            if name in scope.bound or name in scope.shared:
                self.feed(merge, self._final_bindings(scope, name))
            elif enclosing is None:
                self.terms[merge] = replace(self.terms[merge], kind="global")
            elif (home := scope.outer.get(name, enclosing)) is self.module:
                self.captured_globals[name].append(merge)
            else:
                self._capture(merge, home, name)
        self.scope = scope.parent or scope

    def exports(self) -> dict[str, int]:
        """The names of the current scope as they stand at its end."""
        scope = self.scope
        names = [*scope.bound, *scope.shared]
        return {name: self.merge(name, self._final_bindings(scope, name)) for name in names}

    def _capture_globals(self) -> None:
        """These variables come last, so that an edit in one function moves none for the others."""
        for name, uses in sorted(self.captured_globals.items()):
            for use in uses:
                self._capture(use, self.module, name)

    def _capture(self, use: int, scope: Scope, name: str) -> None:
        """A closure may run at once, or after the variable was bound again."""
        is_bound = scope.kind == "function" and name in scope.bound
        if is_bound and (current := self._find(scope.layer, name)) is not None:
            scope.shared[name].append(current)
        variable = self._open_name(scope, name)
        self.terms[use] = replace(self.terms[use], kind="captured", inputs=(variable,))

    def _final_bindings(self, scope: Scope, name: str) -> list[int]:
        last = [scope.layer.names.get(name, scope.bound[name])] if name in scope.bound else []
        return last + scope.shared.get(name, [])
