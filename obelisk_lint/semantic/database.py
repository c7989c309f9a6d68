"""The one owner of a project's facts, summaries and graphs.

`prepare` brings it up to date in four steps, each of which does only what an edit calls for:

1. Find the files that have changed.
2. Work out their summaries again, and then those that read a summary which came out different.
3. Analyse each file that has changed, or that read such a summary, into a graph.
4. Link the files, so that callers' guards and values reach their callees.

Python is parsed only in worker processes, since a parser can crash.
"""

from __future__ import annotations

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cache, cached_property, partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from obelisk_lint.atlas.packs import Packs
from obelisk_lint.errors import ObeliskError
from obelisk_lint.languages.formats import format_of, is_device_code
from obelisk_lint.project.cache import Cache, CacheMissError, Shelf, size_limit
from obelisk_lint.project.checkpoints import checkpoint_settings
from obelisk_lint.project.discovery import is_python, project_files
from obelisk_lint.project.environment import Environment
from obelisk_lint.project.files import digest
from obelisk_lint.project.imports import ImportFinder
from obelisk_lint.project.pool import Chore, has_head_start, run_jobs
from obelisk_lint.project.scope import possible_callers, words_in
from obelisk_lint.project.settings import SettingsFinder
from obelisk_lint.project.workspace import UNTRUSTED, Version, Workspace
from obelisk_lint.semantic.flows import Inflow
from obelisk_lint.semantic.lessons import Analysed, Failure, Learnt
from obelisk_lint.semantic.linking import link
from obelisk_lint.semantic.manifest import FileState, Manifest
from obelisk_lint.semantic.model import ModuleGraph
from obelisk_lint.semantic.queries import Query, Table, topic
from obelisk_lint.semantic.sources import Sources, store_facts
from obelisk_lint.semantic.specialise import specialise
from obelisk_lint.semantic.symbols import Symbol
from obelisk_lint.semantic.tables import load_table
from obelisk_lint.source import Place

if TYPE_CHECKING:
    from obelisk_lint.semantic.worker import Worker

_MANIFEST = "manifest"
_TABLES = Shelf("tables", 1000)
_OF_ONE_PROCESS = ("worker", "_sources")
_SECONDS_BETWEEN_PRUNING = 600
_FILES_BETWEEN_PRUNING = 100

_T = TypeVar("_T")


class Project(NamedTuple):
    root: Path
    cache: Path | None = None  # the user's cache folder; with none, nothing is kept
    jobs: int = 1
    exclude: Sequence[str] | None = None  # None leaves it to the settings
    environment: Environment | None = None  # whose libraries are read
    packs: tuple[Path, ...] = ()  # besides the bundled ones
    models: tuple[str, ...] = ()  # that are loaded, where the source does not say


class OpenDatabases(dict[tuple[Path, Project], "Database"]):
    """Those that a process keeps in memory between runs, each with its cache's folder."""

    def __reduce__(self) -> tuple[type[OpenDatabases], tuple[()]]:
        return OpenDatabases, ()


def with_database(
    project: Project, work: Callable[[Database], _T], opened: OpenDatabases | None = None
) -> _T:
    """Whatever goes wrong with the cache costs time and nothing else: the work starts again."""
    size_limit()
    kept = None
    if project.cache is not None:
        installed = project.environment.fingerprint() if project.environment else ""
        with suppress(OSError):
            installed += "".join(digest(path.read_bytes()) for path in project.packs)
            kept = Cache.within(project.cache, str(project.root), str(Path.cwd()), installed)
    for resumes in (True, False) if kept else ():
        with suppress(CacheMissError):
            assert kept is not None
            # Work that fails may leave it half revised, so it is put back only afterwards.
            database = opened.pop((kept.folder, project), None) if opened else None
            if database is None:
                kept.remembers = opened is not None
                database = Database(project, kept, kept.get(_MANIFEST) if resumes else Manifest())
            result = work(database)
            database.save()
            database.prune()
            if opened is not None:
                opened[kept.folder, project] = database
            return result
    with tempfile.TemporaryDirectory(prefix="obelisk-lint-") as folder:
        try:
            return work(Database(project, Cache(Path(folder)), Manifest()))
        except CacheMissError as error:
            raise ObeliskError(f"cannot write to {Path(folder).parent}. Is it full?") from error


class Database:
    def __init__(self, project: Project, cache: Cache, manifest: Manifest) -> None:
        self.project = project
        self.cache = cache
        self.workspace = Workspace()
        self._packs = Packs(project.packs)
        self._manifest = manifest
        self._files = manifest.files
        self._is_changed = False
        self._analysed = 0

    def __getstate__(self) -> dict[str, Any]:
        """A process that is not forked starts with a worker of its own."""
        return {key: value for key, value in vars(self).items() if key not in _OF_ONE_PROCESS}

    def update(self, texts: Mapping[Path, bytes | None]) -> None:
        """These are read in place of the files from now on. None is the disk again."""
        overlay = {**self.workspace.overlay, **{str(path): text for path, text in texts.items()}}
        self.workspace = Workspace(
            {path: text for path, text in overlay.items() if text is not None}
        )

    def prepare(self, files: Sequence[Path], chores: Iterable[Chore] = ()) -> None:
        """Makes the graphs of these files ready. `chores` may be done while workers are busy."""
        self.workspace = Workspace(self.workspace.overlay)
        self._forget()
        vars(self).pop("_listing", None)
        named = list(map(str, files))
        find_members = cache(self._members if not all(map(format_of, files)) else set)
        undone: Iterator[Chore] = chain([find_members], chores)
        self._revise(set(named), undone)
        members = find_members()
        wanted = {*named, *self._callers_of(named, members)}
        self._analyse(sorted(path for path in wanted if not self._has_graph(path)), undone)
        ready = set(filter(self._has_graph, members))
        settings = SettingsFinder().of(self.project.root)
        self._is_changed |= link(self._manifest, self.cache, ready, named, settings)

    def save(self) -> None:
        if self._is_changed and not self.workspace.overlay:
            self.cache.put(_MANIFEST, self._manifest)
            self._is_changed = False

    def graph(
        self,
        path: Path,
        dtypes: Sequence[str] = (),
        inference_only: bool = False,
        locate: Callable[[Symbol], Place | None] | None = None,
    ) -> ModuleGraph:
        """Of a prepared file. Raises `UnreadableError` if it could not be analysed.

        `locate` stands in for `Database.locate`, for one who needs to know which files were read.
        """
        state = self._files[str(path)]
        graph: ModuleGraph | Failure = self.cache.get(state.graph)
        if isinstance(graph, Failure):
            raise graph.error()
        place_of = cache(locate or self.locate)
        for site in graph.sites:
            site.built_at = place_of(site.built_by) if site.built_by else site.built_at
        self._add_pack_sites(graph, inference_only)
        inflow: Inflow = self.cache.get(state.callers) if state.flows else Inflow()
        return specialise(graph, inflow, dtypes, inference_only)

    def _add_pack_sites(self, graph: ModuleGraph, inference_only: bool) -> None:
        from obelisk_lint.atlas.packs.expansion import Expander
        from obelisk_lint.semantic.pack_sites import add_pack_sites

        def read(name: str) -> Mapping[str, Any] | None:
            graph.checkpoints += (name,)
            return self.checkpoint(name)

        expander = Expander(self._packs, cache(read), self.project.models)
        add_pack_sites(graph, expander, inference_only)

    def checkpoint(self, name: str) -> Mapping[str, Any] | None:
        """Its settings, which are not the project's and are read anew in each run."""
        return checkpoint_settings(name, self.project.root)

    def locate(self, call: Symbol) -> Place | None:
        return self._sources.locate(call)

    def revision(self, path: Path) -> tuple[str, str]:
        """It changes whenever a file's graph may have, but for the places of other files."""
        state = self._files[str(path)]
        return state.graph, state.callers

    def revision_of_all(self, paths: Iterable[Path]) -> str:
        """Likewise for many files, which need not have a graph."""
        states = ((path, self._files.get(path)) for path in map(str, paths))
        return Cache.name(
            *(
                f"{path} {state.graph if state else self.workspace.version(path).digest}"
                for path, state in states
            )
        )

    def has_device_code(self, files: Iterable[Path]) -> bool:
        """In a source of the project's, or in a string that one of these prepared files builds."""
        builds = (self._files[str(path)].builds for path in files)
        return any(builds) or any(map(is_device_code, self._listing))

    def importers(self) -> defaultdict[str, list[str]]:
        """For each file, the analysed ones that import it or call into it."""
        importers = defaultdict(list)
        for path, state in sorted(self._files.items()):
            for target in state.targets if state.graph else ():
                importers[target].append(path)
        return importers

    def paths(self) -> Iterable[str]:
        """The files that have been read, and the folders in which imports were looked up."""
        inside = (f for _, f in self._manifest.folders if f.startswith(str(self.project.root)))
        return chain(self._files, inside)

    def digest(self, path: str) -> str | None:
        return self._files[path].version.digest if path in self._files else None

    @cached_property
    def worker(self) -> Worker:
        """What this process has parsed and worked out."""
        from obelisk_lint.semantic.worker import Worker  # a run with no edit needs no inference

        environment = self.project.environment
        return Worker(self.workspace, self.cache, self._stored_summaries, environment, self._packs)

    @cached_property
    def _sources(self) -> Sources:
        return Sources(self.workspace, self.cache)

    def _forget(self) -> None:
        """Drops what this process has parsed and worked out."""
        for name in _OF_ONE_PROCESS:
            vars(self).pop(name, None)

    def prune(self) -> None:
        manifest = self._manifest
        is_due = time.time() > manifest.pruned_at + _SECONDS_BETWEEN_PRUNING
        is_due = is_due or self._analysed >= _FILES_BETWEEN_PRUNING
        if not (self._analysed and is_due):
            return
        manifest.pruned_at, self._analysed = time.time(), 0
        in_use = set(manifest.names())
        if self.workspace.overlay:
            with suppress(CacheMissError):
                in_use.update(self.cache.get(_MANIFEST).names())
        else:
            self.cache.put(_MANIFEST, manifest)
        self.cache.prune(in_use)

    def _has_graph(self, path: str) -> bool:
        return path in self._files and bool(self._files[path].graph)

    def _stored_summaries(self, path: str, with_traces: bool) -> Table:
        stored = self._files[path].summaries if path in self._files else ()
        load = partial(load_table, self.cache, stored, with_traces)
        table = self.cache.recall(_TABLES, (path, with_traces), stored, load)
        return table.copy() if self.cache.remembers else table

    # Edits

    def _edited(self) -> dict[str, str]:
        """Each with the digest that it had before."""
        edited = {}
        for path, state in self._files.items():
            known = state.version
            if known.stamp is None or known.stamp != self.workspace.stamp(path):
                state.version = self.workspace.version(path)
                self._is_changed |= state.version != known
                if state.version.digest != known.digest:
                    edited[path] = known.digest
        return edited

    def _revise(self, named: Set[str], chores: Iterator[Chore]) -> None:
        edited = self.workspace.earlier = self._edited()
        for path in edited:
            self._files[path].graph = ""
        before = [path for path in edited if self._files[path].summaries]
        find_moved = cache(self._moved)
        if len(before) > 1 or (before and has_head_start()):
            loads = [partial(self._load_for_revising, path) for path in before]
            self._parse(before, chain([find_moved, *loads], chores))
        if not (moved := find_moved()) and not before:
            return
        # After one edit, the worker goes straight on to the file that it has loaded by then.
        then = list(named & edited.keys()) if len(edited) == 1 else []
        job = partial(_revise, self, before, moved, then)
        ((_, revised),) = run_jobs(job, [self.project.root], 1, lambda _: None, chores)
        if revised is None:
            raise CacheMissError
        learnt, changed, analysed = revised
        self._learn([learnt, *(each.learnt for each in analysed.values())])
        self._drop_graphs_that_read(changed)
        self._take_graphs(analysed)

    def _load_for_revising(self, path: str) -> None:
        """A worker that is forked from here has it all."""
        self.worker.engine.table(path, is_doubted=True)

    def _parse(self, paths: Iterable[str], chores: Iterable[Chore]) -> None:
        workspace, files = self.workspace, list(map(Path, paths))
        job = partial(store_facts, workspace.overlay, workspace.earlier, self.cache)
        list(run_jobs(job, files, self.project.jobs, lambda _: None, chores, parses=True))

    def _moved(self) -> set[str]:
        """The files whose imports may lead elsewhere now."""
        if ImportFinder(self.workspace.overlay).still_sees(self._manifest.folders):
            return set()
        self._manifest.folders, self._is_changed = {}, True
        return {path for path, state in self._files.items() if state.summaries}

    def _drop_graphs_that_read(self, changed: Collection[Query[Any]]) -> None:
        topics = set(map(topic, changed))
        for state in self._files.values() if changed else ():
            may_have = state.graph and not topics.isdisjoint(state.graph_read)
            if may_have and not self.cache.get(state.queries).isdisjoint(changed):
                state.graph = ""

    def readers(self) -> defaultdict[str, list[str]]:
        """For each topic, the files whose summaries read it."""
        readers = defaultdict(list)
        for path, state in self._files.items():
            for read in state.summaries_read:
                readers[read].append(path)
        return readers

    # Analysis

    def _members(self) -> set[str]:
        """The project's Python files. Only these count as callers, whichever are named."""
        return {path for path in self._listing if not is_device_code(path)}

    @cached_property
    def _listing(self) -> list[str]:
        def is_wanted(path: Path) -> bool:
            return is_device_code(path.name)

        root, overlay = self.project.root, map(Path, self.workspace.overlay)
        unwritten = (
            p for p in overlay if is_python(p) and p.is_relative_to(root) and not p.exists()
        )
        return [*project_files(root, self.project.exclude, is_wanted), *map(str, unwritten)]

    def _callers_of(self, named: Sequence[str], members: set[str]) -> set[str]:
        """At least those that have not been analysed as they are."""
        others = members.difference(named)
        if all(map(self._has_graph, others)):
            return set()
        words = words_in(others, self.workspace.overlay, self.cache)
        return possible_callers(filter(members.__contains__, named), words, self.project.root)

    def _analyse(self, paths: Sequence[str], chores: Iterable[Chore]) -> None:
        if not paths:
            return
        files, jobs = list(map(Path, paths)), self.project.jobs
        results = run_jobs(partial(_analyse, self), files, jobs, self._died, chores, parses=True)
        done = {str(file): analysed for file, analysed in results}
        self._learn(analysed.learnt for analysed in done.values())
        self._take_graphs(done)

    def _take_graphs(self, done: Mapping[str, Analysed]) -> None:
        for path, analysed in done.items():
            self._files[path].take_graph(analysed)
        self._analysed += len(done)

    def _died(self, path: Path) -> Analysed:
        failure = Failure("the parser crashed on it, or on a file that it imports")
        return Analysed(Learnt({str(path): UNTRUSTED}, {}, {}), self.cache.add(failure))

    def stored_flows(self, path: str) -> str:
        return self._files[path].flows if path in self._files else ""

    def _learn(self, lessons: Iterable[Learnt]) -> None:
        """Takes over what workers have read and worked out."""
        summaries: defaultdict[str, Table] = defaultdict(dict)
        for learnt in lessons:
            for path, version in learnt.versions.items():
                self._note(path, version)
            for query, memo in learnt.summaries.items():
                summaries[query.symbol.path][query] = memo
            for folder, seen in learnt.folders.items():
                self._manifest.folders.setdefault(folder, seen)
        for path, new in summaries.items():
            self._files[path].add_summaries(self.cache, new)
        self._forget()
        self._is_changed = True

    def _note(self, path: str, version: Version) -> None:
        state = self._files.setdefault(path, FileState(version))
        if state.version.digest != version.digest:  # it changed during this run
            state.version = UNTRUSTED


def _revise(
    database: Database, edited: Sequence[str], moved: set[str], then: Sequence[str], _: Path
) -> tuple[Learnt, set[Query[Any]], dict[str, Analysed]] | None:
    """None if that fails, as on a bug of ours, which a cold run then puts down to one file."""
    worker = database.worker
    try:
        tables = ((path, worker.engine.table(path, is_doubted=True)) for path in edited)
        edits = {path: worker.sources.changes(path, len(table)) for path, table in tables}
        changed = worker.engine.revise(edits, moved, database.readers().__getitem__)
    except ObeliskError:
        raise
    except Exception:
        return None
    return worker.take_learnt(), changed, {path: _analyse(database, Path(path)) for path in then}


def _analyse(database: Database, path: Path) -> Analysed:
    return database.worker.analyse(path, database.stored_flows(str(path)))
