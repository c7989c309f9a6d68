"""Carries guards and values from callers into callees, within files that call one another.

Every step only adds to what is known, so the result is a least fixed point, and the same in any
order. Guards are settled first, since a value arrives only on the backends where its call runs.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from obelisk_lint.semantic.flows import Access, Arrived, Edge, Flows, Inflow, usual_access
from obelisk_lint.semantic.shim_imports import shims_by_backend
from obelisk_lint.semantic.symbols import Symbol
from obelisk_lint.semantic.transfers import Definitions, Transfers

_ANY_SHIM = frozenset[str]().union(*shims_by_backend().values())


class Linked(NamedTuple):
    callers: Inflow  # what the file's own sites and guards need
    sent: dict[str, Inflow]  # by the file that it goes to


def propagate(
    files: Mapping[str, Flows], received: Sequence[Inflow], from_tests: Sequence[Inflow]
) -> dict[str, Linked]:
    """Both are what files outside this group send to those in it.

    Tests may add to what is known of a definition, but they do not stand for all its users.
    """
    return _Group(files, received, from_tests).link()


class _Group:
    def __init__(
        self, files: Mapping[str, Flows], received: Sequence[Inflow], from_tests: Sequence[Inflow]
    ) -> None:
        self._files = files
        self._nodes = {symbol: node for f in files.values() for symbol, node in f.nodes.items()}
        self._children: defaultdict[Symbol | None, list[Symbol]] = defaultdict(list)
        for symbol, node in self._nodes.items():
            self._children[node.parent].append(symbol)
        self._edges: defaultdict[Symbol, list[Edge]] = defaultdict(list)  # by caller
        for edge in (edge for flows in files.values() for edge in flows.edges):
            self._edges[edge.caller].append(edge)
        self._inflow = Inflow()
        self._sent = {path: defaultdict[str, Inflow](Inflow) for path in files}
        self._access: dict[Symbol, Access] = {}  # with what holds for the definitions around
        self._open: set[Symbol] = set()  # the parameters of what code out of sight may call
        self._entered = {symbol for inflow in received for symbol in inflow.access}
        self._received = [*received, *from_tests]
        for inflow in self._received:
            self._receive(inflow)

    def link(self) -> dict[str, Linked]:
        self._settle_guards(self._roots())
        known = self._settle_values()
        may_keep_default = self._open.union(self._inflow.omitted, self._inflow.starred)
        linked = {}
        for path, flows in self._files.items():
            guarded = {
                s: a for s in flows.nodes if (a := _tidy(self._access[s])) != usual_access(s)
            }
            facts = {v: known[v] for v in flows.wanted if v in known and v.path == path}
            given = {variable for variable in facts if variable not in may_keep_default}
            linked[path] = Linked(Inflow(guarded, facts, given), dict(self._sent[path]))
        return linked

    def _receive(self, inflow: Inflow) -> None:
        own = self._inflow
        for symbol, access in inflow.access.items():
            _enter(own, symbol, access)
        for variable, call in inflow.omitted.items():
            _omit(own, variable, call)
        own.opened |= inflow.opened
        own.starred |= inflow.starred
        own.uses |= inflow.uses

    def _destination(self, edge: Edge) -> Inflow:
        if edge.callee.path in self._files:
            return self._inflow
        return self._sent[edge.caller.path][edge.callee.path]

    def _roots(self) -> set[Symbol]:
        """The definitions that code out of sight may run, with any arguments."""
        entering = [e for edges in self._edges.values() for e in edges if e.kind != "cast"]
        for edge in entering:
            if edge.kind in ("use", "escape"):
                self._destination(edge).uses.add((edge.callee, edge.kind))
        inner = [(e.caller, e.callee) for e in entering if e.callee in self._nodes]
        inner = [(caller, callee) for caller, callee in inner if caller != callee]
        called = {callee for _, callee in inner}
        roots = {s for s, node in self._nodes.items() if node.is_open}
        roots |= self._nodes.keys() - called - self._entered
        for symbol, kind in self._inflow.uses:
            holds_others = symbol in self._nodes and self._nodes[symbol].kind != "function"
            members = self._children[symbol] if holds_others else ()
            roots.update(m for m in members if kind == "use" or not m.name.endswith(".__init__"))
        return roots | _entered_by_nothing(inner, self._nodes.keys(), roots | self._entered)

    def _settle_guards(self, roots: set[Symbol]) -> None:
        inflow = self._inflow
        for symbol in roots | {symbol for symbol, kind in inflow.uses if kind == "use"}:
            if node := self._nodes.get(symbol):
                self._open.update(variable for variable, _ in node.parameters)
        for symbol in roots:
            _enter(inflow, symbol, self._from_outside(symbol))
        self._spread_guards(self._children[None])
        # A definition can also be entered only from what it holds, as a class by its own methods.
        while unreached := [s for s in self._nodes if s not in self._access]:
            outermost = [
                s for s in unreached if (p := self._nodes[s].parent) is None or p in self._access
            ]
            for symbol in outermost:
                _enter(inflow, symbol, self._from_outside(symbol))
                self._open.update(variable for variable, _ in self._nodes[symbol].parameters)
            self._spread_guards(outermost)
        for sent in (each for by_file in self._sent.values() for each in by_file.values()):
            sent.access = {symbol: _tidy(access) for symbol, access in sent.access.items()}

    def _from_outside(self, symbol: Symbol) -> Access:
        """Code out of sight is taken to call a function once the program has done its imports."""
        node = self._nodes.get(symbol)
        shims = node.package_shims if node and node.kind == "module" else _ANY_SHIM
        return replace(usual_access(symbol), shims=shims)

    def _spread_guards(self, start: Iterable[Symbol]) -> None:
        pending = deque(start)
        while pending:
            symbol = pending.popleft()
            parent, own = self._nodes[symbol].parent, self._inflow.access.get(symbol)
            if own is None or (parent is not None and parent not in self._access):
                continue
            if parent is None:
                later = own.later_shims | own.shims | self._nodes[symbol].own_shims
                access = replace(own, later_shims=later)
            else:
                access = _within(self._access[parent], own)
            if access == self._access.get(symbol):
                continue
            self._access[symbol] = access
            pending += self._children.get(symbol, ())
            for edge in self._edges.get(symbol, ()):
                is_new = edge.kind != "cast" and _enter(
                    self._destination(edge), edge.callee, _through(access, edge)
                )
                if is_new and edge.callee in self._nodes:
                    pending.append(edge.callee)

    def _settle_values(self) -> Mapping[Symbol, Arrived]:
        self._inflow.opened |= self._open
        for edges in self._edges.values():
            for edge in edges:
                if edge.opened or edge.omitted:
                    inflow = self._destination(edge)
                    inflow.opened.update(edge.opened)
                    inflow.starred.update(edge.opened if edge.has_star else ())
                    for variable in edge.omitted:
                        _omit(inflow, variable, edge.at)
        transfers = Transfers(Definitions(self._nodes, self._children, self._edges, self._access))
        transfers.settle(self._inflow, self._received)
        for path, variable, arrived in transfers.sent():
            self._sent[path][variable.path].facts[variable] = arrived
        return transfers.known


def _omit(inflow: Inflow, variable: Symbol, call: Symbol) -> None:
    if call < inflow.omitted.setdefault(variable, call):
        inflow.omitted[variable] = call


def _enter(inflow: Inflow, symbol: Symbol, access: Access) -> bool:
    known = inflow.access.get(symbol)
    inflow.access[symbol] = either = access if known is None else known.either(access)
    return either != known


def _through(outer: Access, edge: Edge) -> Access:
    """A `try` around an import covers the module's top level, and none around a call counts."""
    guard = edge.guard
    return Access(
        outer.ported & guard.ported,
        outer.as_written & guard.as_written,
        outer.tests | guard.tests,
        outer.catches | guard.catches if edge.kind == "import" else frozenset(),
        outer.always and guard.always,
        edge.at,
        outer.shims | guard.shims,
        outer.later_shims | guard.shims,
    )


def _within(outer: Access, own: Access) -> Access:
    """A definition runs only if the one around it has."""
    ported, as_written = outer.ported & own.ported, outer.as_written & own.as_written
    later = outer.later_shims | own.later_shims
    return Access(
        ported,
        as_written,
        outer.tests | own.tests,
        always=own.always,
        caller=own.caller,
        shims=outer.shims | (own.shims & later),
        later_shims=later,
    )


def _tidy(access: Access) -> Access:
    """Which caller comes first is of no interest where none guards it."""
    return access if access.is_guarded or not access.caller else replace(access, caller=None)


def _entered_by_nothing(
    edges: list[tuple[Symbol, Symbol]], nodes: Iterable[Symbol], entered: set[Symbol]
) -> set[Symbol]:
    """The definitions that only call one another, in a cycle that nothing else leads to."""
    callees = defaultdict(list)
    for caller, callee in edges:
        callees[caller].append(callee)
    reached, pending = set(entered), list(entered)
    for symbol in pending:
        new = set(callees.get(symbol, ())) - reached
        reached |= new
        pending += new
    if reached.issuperset(nodes):
        return set()

    import networkx as nx

    cycles = nx.condensation(nx.DiGraph([e for e in edges if reached.isdisjoint(e)]))
    sources = (number for number, degree in cycles.in_degree() if not degree)
    return {symbol for number in sources for symbol in cycles.nodes[number]["members"]}
