"""Answers questions about definitions once, and knows what each answer read.

An answer must not depend on which question came first. Three things see to that.

* Each is computed from its own file and from other answers, with no state shared between them.
* When a question comes back to itself, the least query on that cycle becomes its *head*, and the
  work starts again. Until then each query has asked the same things in the same order wherever
  the cycle was entered, so the head is always the same. It is then settled in a layer of its own,
  from its fallback, until it stops changing.
* A chain of questions that grows too deep for the stack is not cut short. The deepest is answered
  first, and the others are asked again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from obelisk_lint.semantic.symbols import Symbol

_MAX_DEPTH = 400  # in the solver's steps, each of which takes a few frames of the stack
_DEPTH_OF_A_QUERY = 8
_MAX_ROUNDS = 3
_MAX_LAYERS = 2  # a cycle within so many others gets its fallback

_Answer = TypeVar("_Answer")


class Query(Struct, Generic[_Answer], frozen=True, cache_hash=True):
    """A question about one file. Its answer is plain data."""

    symbol: Symbol
    fallback: ClassVar[Any] = None  # what a cycle starts from
    reads_folders: ClassVar[bool] = False  # its answer can change when a file comes or goes


class Contents(Query[None], frozen=True):
    """Asked by whoever depends on all of a file. It has no answer, and any edit changes it."""


class Memo(Struct, frozen=True):
    answer: Any
    reads: tuple[Query[Any], ...]  # in the order in which they were first asked
    is_cyclic: bool = False  # it read the head of a cycle, directly or not
    is_head: bool = False
    footprint: tuple[str, ...] | None = None  # what it read of its own file; None is all of it


Table = dict[Query[Any], Memo]  # the answers about one file
Edits = Mapping[str, Set[str] | None]  # for each file, the parts that have changed; None is all


def topic(query: Query[Any]) -> str:
    """What readers are listed under. Few read all of a file, and every edit reaches those."""
    return _all_of(query.symbol.path) if type(query) is Contents else query.symbol.path


def _all_of(path: str) -> str:
    return f"{path}\0"


class Reader:
    """Asks on behalf of one computation, and lists what was asked."""

    def __init__(self, ask: Callable[[Query[Any], int], Memo]) -> None:
        self._ask = ask
        self.reads: dict[Query[Any], Memo] = {}
        self.footprint: tuple[str, ...] | None = None

    def ask(self, query: Query[_Answer], depth: int = 0) -> _Answer:
        memo = self.reads.get(query)
        if memo is None:
            memo = self.reads[query] = self._ask(query, depth)
        answer: _Answer = memo.answer
        return answer


class _Restart(BaseException):
    """Unwinds the stack. It is no `Exception`, so that no handler of errors takes it."""

    def __init__(self, first: Iterable[Query[Any]], is_a_cycle: bool = False) -> None:
        self.first = first  # to be answered before the others are asked again
        self.is_a_cycle = is_a_cycle


@dataclass
class _Layer:
    """The answers that hold while some heads have provisional ones. The lowest has no such head."""

    pinned: Mapping[Query[Any], Memo] = field(default_factory=dict)
    memos: Table = field(default_factory=dict)
    heads: dict[Query[Any], list[Query[Any]]] = field(default_factory=dict)  # with what they read
    active: dict[Query[Any], Reader] = field(default_factory=dict)


class Engine:
    def __init__(
        self, compute: Callable[[Query[Any], Reader], Any], load: Callable[[str, bool], Table]
    ) -> None:
        """`load` gives the answers about a file that earlier runs have stored.

        Unless its second argument is true, it may leave out what they read.
        """
        self._compute = compute
        self._load = load
        self._lowest = _Layer()
        self.tables: dict[str, Table] = {}
        self.fresh: Table = {}  # computed since the caller last emptied it
        self._revision: _Revision | None = None

    def reader(self) -> Reader:
        return Reader(lambda query, depth: self._drive(query, self._lowest))

    def table(self, path: str, is_doubted: bool = False) -> Table:
        if path not in self.tables:
            is_doubted |= self._revision is not None and path in self._revision.downstream
            self.tables[path] = self._load(path, is_doubted)
        return self.tables[path]

    def revise(
        self, edits: Edits, moved: Set[str], readers_of: Callable[[str], Iterable[str]]
    ) -> set[Query[Any]]:
        """Brings all answers up to date after an edit, and returns the queries that changed.

        It starts with the answers that read what was edited, and goes on to the readers of an
        answer only if that answer has changed. The imports of `moved` may lead elsewhere now.
        `readers_of` gives the files whose answers read a topic. No question may come before it.
        """
        suspects = {*edits, *moved}
        revision = self._revision = _Revision(edits, moved, _closure(suspects, readers_of))
        revision.changed.update(Contents(Symbol(path)) for path in edits)
        self._lowest.heads.clear()
        pending = [query for query, memo in self._memos(suspects) if revision.doubts(query, memo)]
        spread: set[Query[Any]] = set()
        while pending or revision.changed != spread:
            for query in pending:
                self._drive(query, self._lowest)
            changed, spread = revision.changed - spread, set(revision.changed)
            readers = {path for each in set(map(topic, changed)) for path in readers_of(each)}
            pending = [q for q, memo in self._memos(readers) if not changed.isdisjoint(memo.reads)]
        self._revision = None
        return revision.changed

    def _memos(self, paths: Set[str]) -> Iterator[tuple[Query[Any], Memo]]:
        return (each for path in sorted(paths) for each in self.table(path).items())

    def _drive(self, query: Query[Any], layer: _Layer) -> Memo:
        """Answers a query from the bottom of the stack, and goes on after each restart."""
        goals = [(query, 0)]  # each with the number of queries that wait below it
        while True:
            goal, waiting = goals[-1]
            while len(layer.active) > waiting:
                layer.active.popitem()
            try:
                memo = self._get(goal, layer, 0)
            except _Restart as restart:
                if restart.is_a_cycle:
                    del goals[1:]
                    layer.active.clear()
                goals += ((first, len(layer.active)) for first in restart.first)
            else:
                goals.pop()
                if not goals:
                    return memo

    def _get(self, query: Query[Any], layer: _Layer, depth: int) -> Memo:
        is_lowest = layer is self._lowest
        if not is_lowest and (memo := layer.pinned.get(query) or layer.memos.get(query)):
            return memo
        stored = self.table(query.symbol.path).get(query)
        usable = stored if stored and (is_lowest or not stored.is_cyclic) else None
        if usable and (self._revision is None or self._revision.trusts(query)):
            return usable
        if query in layer.active:
            raise _Restart(self._choose_heads(query, layer), is_a_cycle=True)
        if depth > _MAX_DEPTH:
            raise _Restart([query])
        depth += _DEPTH_OF_A_QUERY
        if query in layer.heads:
            memo = self._settle(query, layer)
        else:
            memo = usable if usable and self._still_holds(query, usable, layer, depth) else None
            memo = memo or self._run(query, layer, depth)
        self._keep(query, memo, stored, layer)
        return memo

    def _start(self, query: Query[Any], layer: _Layer, depth: int) -> Reader:
        reader = Reader(lambda other, own: self._get(other, layer, depth + own))
        layer.active[query] = reader
        return reader

    def _run(self, query: Query[Any], layer: _Layer, depth: int) -> Memo:
        reader = self._start(query, layer, depth)
        answer = self._compute(query, reader)
        del layer.active[query]
        is_cyclic = any(memo.is_cyclic for memo in reader.reads.values())
        return Memo(answer, tuple(reader.reads), is_cyclic, footprint=reader.footprint)

    def _still_holds(self, query: Query[Any], memo: Memo, layer: _Layer, depth: int) -> bool:
        """Whether computing it again would ask the same questions, and get the same answers."""
        revision = self._revision
        assert revision is not None
        if memo.is_head or revision.doubts(query, memo):
            return False
        reader, holds = self._start(query, layer, depth), True
        for read in memo.reads:
            reader.ask(read)
            if read in revision.changed or (reader.reads[read].is_cyclic and not memo.is_cyclic):
                holds = False
                break
        del layer.active[query]
        return holds

    def _keep(self, query: Query[Any], memo: Memo, stored: Memo | None, layer: _Layer) -> None:
        if memo.is_cyclic and layer is not self._lowest:
            layer.memos[query] = memo
            return
        if memo is not stored and memo != stored:
            self.tables[query.symbol.path][query] = self.fresh[query] = memo
        if (revision := self._revision) is not None:
            revision.verified.add(query)
            if stored and (stored.answer, stored.is_cyclic) != (memo.answer, memo.is_cyclic):
                revision.changed.add(query)

    def _choose_heads(self, query: Query[Any], layer: _Layer) -> list[Query[Any]]:
        """Several may rank least. All must be settled: once one is stored, it hides the cycle."""
        cycle = list(layer.active)
        cycle = cycle[cycle.index(query) :]
        reads = [
            read
            for each in cycle
            for read in (Contents(Symbol(each.symbol.path)), *layer.active[each].reads)
        ]
        least = min(map(_rank, cycle))
        heads = [each for each in cycle if _rank(each) == least]
        layer.heads.update(dict.fromkeys(heads, reads))
        return heads

    def _settle(self, head: Query[Any], layer: _Layer) -> Memo:
        """Iterates a head to its fixed point. It has read all that the iteration did."""
        answer, reads = head.fallback, dict.fromkeys(layer.heads[head])
        for _ in range(_MAX_ROUNDS if len(layer.pinned) < _MAX_LAYERS else 0):
            inner = _Layer({**layer.pinned, head: Memo(answer, (), is_cyclic=True)})
            reader = Reader(lambda other, depth, inner=inner: self._drive(other, inner))  # type: ignore[misc]
            previous, answer = answer, self._compute(head, reader)
            reads |= dict.fromkeys(reader.reads)
            for query, memo in inner.memos.items():
                reads |= dict.fromkeys((Contents(Symbol(query.symbol.path)), *memo.reads))
            if answer == previous:
                break
        for read in reads:
            if type(read) is Contents:
                self._get(read, self._lowest, 0)
        return Memo(answer, tuple(reads), is_cyclic=True, is_head=True)


@dataclass
class _Revision:
    edits: Edits
    moved: Set[str]
    downstream: set[str]  # the files whose answers read any of those, directly or not
    verified: set[Query[Any]] = field(default_factory=set)
    changed: set[Query[Any]] = field(default_factory=set)

    def doubts(self, query: Query[Any], memo: Memo) -> bool:
        """Whether something that it read of its own file or folder may have changed."""
        path = query.symbol.path
        if query.reads_folders or path not in self.edits:
            return query.reads_folders and path in self.moved
        parts = self.edits[path]
        return parts is None or memo.footprint is None or not parts.isdisjoint(memo.footprint)

    def trusts(self, query: Query[Any]) -> bool:
        return query.symbol.path not in self.downstream or query in self.verified


def _closure(start: set[str], readers_of: Callable[[str], Iterable[str]]) -> set[str]:
    found, pending = set(start), list(start)
    while pending:
        path = pending.pop()
        new = {*readers_of(path), *readers_of(_all_of(path))} - found
        found |= new
        pending += new
    return found


def _rank(query: Query[Any]) -> tuple[Symbol, str]:
    return query.symbol, type(query).__name__
