"""The project's Python files as facts, each read when it is first needed."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from functools import cached_property
from operator import attrgetter
from pathlib import Path

from obelisk_lint.atlas.packs import Packs
from obelisk_lint.languages.python.facts import Earlier, Facts, Term
from obelisk_lint.languages.python.index import FactsIndex
from obelisk_lint.project.cache import Cache, CacheMissError, Shelf
from obelisk_lint.project.environment import Environment
from obelisk_lint.project.files import SourceText, digest, display_path
from obelisk_lint.project.pool import ParserCrashError, parsing
from obelisk_lint.project.workspace import Workspace, python_source
from obelisk_lint.semantic.footprints import Tracker, changed_labels
from obelisk_lint.semantic.symbols import Symbol, SymbolTable
from obelisk_lint.source import Place, UnreadableError

_TERMS_KEPT = 600_000  # about 150 MB
_TERMS_FOR_A_SUMMARY = 60  # comparing these takes a little longer than working one out, in timm
_PARSED = Shelf("parsed files", 64)
_COLUMNS = tuple(map(attrgetter, Term.__struct_fields__))
_NO_FACTS = Facts((), (), {}, {}, {}, (), ())


class Parsed:
    def __init__(self, path: Path, source: SourceText, facts: Facts) -> None:
        self.path = path
        self.source = source
        self.facts = facts
        self.index = FactsIndex(facts)
        self.symbols = SymbolTable(str(path), facts)

    @cached_property
    def tracked(self) -> tuple[Parsed, Tracker]:
        """The same file, for a summary: the tracker notes what is read of it."""
        view, tracker = copy(self), Tracker(self.index, self.symbols)
        view.facts, view.index, view.symbols = tracker.facts, tracker.index, tracker.symbols
        return view, tracker


def facts_name(path: str, content: str) -> str:
    """The facts of the version before are kept too, to tell what an edit has changed."""
    return Cache.passing_name("facts", path, content)


class Sources:
    """One to a process. Nothing that it remembers depends on the order of the questions."""

    def __init__(
        self,
        workspace: Workspace,
        cache: Cache,
        environment: Environment | None = None,
        packs: Packs | None = None,
    ) -> None:
        self.workspace = workspace
        self.environment = environment
        self.packs = packs or Packs()
        self._cache = cache
        self._recent: OrderedDict[str, Parsed] = OrderedDict()
        self._failures: dict[str, UnreadableError] = {}
        self._earlier: Parsed | None = None  # of the edited file that was asked for last
        self._terms = 0

    def parse(self, path: str) -> Parsed:
        if path in self._failures:
            raise self._failures[path]
        if path not in self._recent:
            try:
                self._remember(path, self._read(path))
            except UnreadableError as error:
                self._failures[path] = error
                raise
        self._recent.move_to_end(path)
        return self._recent[path]

    def imported(self, path: str) -> Parsed:
        """A namespace package, or a file that cannot be read, is a module that says nothing."""
        try:
            return self.parse(path)
        except UnreadableError:
            return Parsed(Path(path), SourceText(""), _NO_FACTS)

    def site_of(self, path: str) -> Path | None:
        """The folder that a library's file is installed in."""
        sites = self.environment.installed if self.environment else ()
        return next((site for site in sites if path.startswith(f"{site}{os.sep}")), None)

    def locate(self, call: Symbol) -> Place | None:
        parsed = self.imported(call.path)
        if (index := parsed.symbols.term_of(call)) is None:
            return None
        term = parsed.facts.terms[index]
        return Place(display_path(parsed.path), parsed.source.span(term.start, term.end))

    def changes(self, path: str, summaries: int) -> set[str] | None:
        """The parts of an edited file that differ from its earlier version. None is all.

        That is also the answer where it is quicker to work out so many `summaries` again.
        """
        try:
            before = self._before_the_edit(path)
            after = self.parse(path)
        except (CacheMissError, UnreadableError):
            return None
        if summaries * _TERMS_FOR_A_SUMMARY < len(after.facts.terms):
            return None
        return changed_labels(before.symbols, after.symbols)

    def _before_the_edit(self, path: str) -> Parsed:
        if self._earlier is None or str(self._earlier.path) != path:
            name = facts_name(path, self.workspace.earlier[path])
            self._earlier = self._cache.remembered(_PARSED, path, name)
            self._earlier = self._earlier or self._stored(Path(path), name)
        return self._earlier

    def _read(self, path: str) -> Parsed:
        file = Path(path)
        data = self.workspace.read(file)
        name = facts_name(path, digest(data))
        return self._cache.recall(_PARSED, path, name, lambda: self._load(file, data, name))

    def _load(self, file: Path, data: bytes, name: str) -> Parsed:
        source, path = python_source(file, data), str(file)
        with suppress(CacheMissError):
            return self._stored(file, name, source)
        is_being_edited = self._cache.remembers and path in self.workspace.overlay
        try:
            with parsing(file):
                facts = self._read_facts(path, source.text, is_being_edited)
        except UnreadableError as error:
            if isinstance(error, ParserCrashError):
                self.workspace.distrust(path)
            error.span = source.place(error)
            raise
        if not is_being_edited:  # the next key would make that entry useless
            columns = [list(map(field, facts.terms)) for field in _COLUMNS]  # which pickle faster
            self._cache.put(name, (source.text, columns, facts._replace(terms=())))
        return Parsed(file, source, facts)

    def _read_facts(self, path: str, text: str, is_being_edited: bool) -> Facts:
        from obelisk_lint.languages.python import python  # a warm run needs no libcst

        with suppress(CacheMissError):
            if path in self.workspace.earlier:
                before = self._before_the_edit(path)
                earlier = Earlier(before.source.text, before.facts)
                return python.revise_facts(text, earlier, is_being_edited)
        return python.read_facts(text, is_being_edited)

    def _stored(self, file: Path, name: str, source: SourceText | None = None) -> Parsed:
        text, columns, rest = self._cache.get(name)
        facts = rest._replace(terms=tuple(map(Term, *columns)))
        return Parsed(file, source or SourceText(text), facts)

    def _remember(self, path: str, parsed: Parsed) -> None:
        while self._recent and self._terms > _TERMS_KEPT:
            self._terms -= len(self._recent.popitem(last=False)[1].facts.terms)
        self._recent[path] = parsed
        self._terms += len(parsed.facts.terms)


def store_facts(
    overlay: Mapping[str, bytes], earlier: Mapping[str, str], cache: Cache, path: Path
) -> None:
    """A job for a worker that has imported nothing but the parser."""
    with suppress(Exception):  # whoever needs the facts meets the same error, and reports it
        Sources(Workspace(overlay, earlier), cache).parse(str(path))
