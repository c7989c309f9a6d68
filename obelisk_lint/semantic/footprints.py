"""Which parts of its own file a summary has read, and which parts an edit has changed.

Both are sets of labels. A label names a table of the file, and a stretch of it that keeps its name
through edits elsewhere: `terms Net.forward`, `users member nn` or `globals DEFAULTS`. A summary
whose footprint has none of the changed labels would read just what it read before.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from copy import copy
from functools import cache, cached_property, partial
from itertools import compress, count
from operator import ne
from typing import Any, NamedTuple, TypeVar

from obelisk_lint.languages.python.facts import ClassFacts, Facts
from obelisk_lint.languages.python.index import FactsIndex
from obelisk_lint.semantic.alignment import align
from obelisk_lint.semantic.symbols import SymbolTable

_OF_FACTS = ("terms", "blocks", "functions", "classes", "globals")
_OF_CLASSES = ("members", "fields")
_OF_INDEX = tuple(name for name, each in vars(FactsIndex).items() if type(each) is cached_property)
_OF_SYMBOLS = ("definitions", "scopes", "defining", "references", "referring")
# The keys of the other tables are terms or names.
_BY_BLOCK = ("blocks", "scopes", "settings_blocks", "imports_by_block", "_functions_of_blocks")

_T = TypeVar("_T")


class Tracker:
    """Stands in for a file's facts, index and symbols, and notes what is read of them."""

    def __init__(self, index: FactsIndex, symbols: SymbolTable) -> None:
        facts = symbols.facts
        self._log: list[str] = []
        self._shared: dict[tuple[str, ...], tuple[str, ...]] = {}
        viewer = _Viewer(symbols, self._log.append)
        tables = viewer.views(facts, _OF_FACTS)
        tables["classes"] = viewer.view("classes", cache(viewer.classes))
        self.facts = facts._replace(**tables)
        self.index, self.symbols = FactsIndex(self.facts), copy(symbols)
        vars(self.index).update(viewer.views(index, _OF_INDEX))
        vars(self.symbols).update(viewer.views(symbols, _OF_SYMBOLS), facts=self.facts)

    def track(self, work: Callable[[], _T]) -> tuple[_T, tuple[str, ...]]:
        """The work may set off more work on this file, which has a footprint of its own."""
        start = len(self._log)
        try:
            result = work()
            footprint = tuple(dict.fromkeys(self._log[start:]))
        finally:
            del self._log[start:]
        return result, self._shared.setdefault(footprint, footprint)


class _Viewer(NamedTuple):
    """Apart from the tracker, as a cycle would keep a file in memory after it is dropped."""

    symbols: SymbolTable
    log: Callable[[str], None]

    def view(self, table: str, load: Callable[[], Any]) -> Any:
        return _View(load, _Labels(partial(_label, self.symbols, table)), self.log)

    def views(self, owner: object, tables: Sequence[str]) -> dict[str, Any]:
        return {table: self.view(table, partial(getattr, owner, table)) for table in tables}

    def classes(self) -> dict[int, ClassFacts]:
        classes = self.symbols.facts.classes.items()
        return {term: each._replace(**self.views(each, _OF_CLASSES)) for term, each in classes}


class _Labels(dict[Any, str]):
    def __init__(self, label: Callable[[Any], str]) -> None:
        self._label = label

    def __missing__(self, key: Any) -> str:
        self[key] = label = self._label(key)
        return label


class _View:
    """A sequence, mapping or set. Anything but a look-up of one key reads all of it."""

    def __init__(self, load: Callable[[], Any], labels: _Labels, log: Callable[[str], None]):
        self._table: Any = None  # an index is not built until it is read
        self._load = load
        self._labels = labels
        self._log = log

    def __getitem__(self, key: Any) -> Any:
        self._log(self._labels[key])
        return (self._table or self._loaded())[key]

    def get(self, key: Any, default: Any = None) -> Any:
        self._log(self._labels[key])
        return (self._table or self._loaded()).get(key, default)

    def __contains__(self, key: Any) -> bool:
        table = self._table or self._loaded()
        self._log(self._labels[None if isinstance(table, (list, tuple)) else key])
        return key in table

    def __iter__(self) -> Iterator[Any]:
        yield from self._whole()

    def __len__(self) -> int:
        return len(self._whole())

    def items(self) -> Any:
        return self._whole().items()

    def keys(self) -> Any:
        return self._whole().keys()

    def values(self) -> Any:
        return self._whole().values()

    def isdisjoint(self, other: Iterable[Any]) -> bool:
        return not [key for key in sorted(other) if key in self]

    def _whole(self) -> Any:
        self._log(self._labels[None])
        return self._loaded()

    def _loaded(self) -> Any:
        self._table = self._load()
        return self._table


def _label(symbols: SymbolTable, table: str, key: int | str | None) -> str:
    """None is all of the table."""
    if not isinstance(key, int):
        return table if key is None else f"{table} {key}"
    if table not in _BY_BLOCK:
        return f"{table} {_place(symbols, key)}"
    block = symbols.facts.blocks[key]
    where = _place(symbols, block.terms[0]) if block.terms else symbols.scopes[key].name
    return f"{table} {block.kind} {where}"


def _place(symbols: SymbolTable, index: int) -> str:
    term, defined = symbols.facts.terms[index], symbols.definitions.get(index)
    return symbols.bodies[index] or f"{term.kind} {defined.name if defined else term.name}"


def changed_labels(old: SymbolTable, new: SymbolTable) -> set[str] | None:
    """None where any summary may have changed."""
    before, after = align(old, new)
    if before.facts.star_imports != after.facts.star_imports:
        return None
    terms, blocks, changed = _inverse(before.terms), _inverse(before.blocks), set()
    for (table, a), (_, b) in zip(_tables(before.facts), _tables(after.facts), strict=True):
        if a != b or (isinstance(a, Mapping) and list(a) != list(b)):
            changed.add(_label(old, table, None))
            own = blocks if table in _BY_BLOCK else terms
            for key in _differing(a, b):
                if table in _OF_CLASSES:
                    changed.add(_label(old, table, key[1]))
                elif isinstance(key, str) or key in own:  # no summary has read a term that is new
                    changed.add(_label(old, table, own.get(key, key)))
    return changed


def _inverse(numbers: Sequence[int]) -> dict[Any, int]:
    return {shared: own for own, shared in enumerate(numbers)}


def _tables(facts: Facts) -> Iterator[tuple[str, Any]]:
    index, symbols, classes = FactsIndex(facts), SymbolTable("", facts), facts.classes.items()
    shells = {term: each._replace(members={}, fields={}) for term, each in classes}
    owners = (facts._replace(classes=shells), _OF_FACTS), (index, _OF_INDEX), (symbols, _OF_SYMBOLS)
    yield from ((table, getattr(owner, table)) for owner, tables in owners for table in tables)
    for table in _OF_CLASSES:
        entries = ((term, getattr(each, table).items()) for term, each in classes)
        yield table, {(term, name): value for term, own in entries for name, value in own}


def _differing(a: Any, b: Any) -> Iterable[Any]:
    if isinstance(a, Set):
        return set(a) ^ set(b)
    if isinstance(a, Mapping):
        return (key for key in a.keys() | b.keys() if a.get(key) != b.get(key))
    return compress(count(), map(ne, a, b))
