"""Links the files, callers before callees, and again only where what they are sent has changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache as memoise
from functools import partial
from pathlib import Path
from sys import intern

from obelisk_lint.project.areas import Areas
from obelisk_lint.project.cache import Cache, Shelf
from obelisk_lint.project.settings import Settings
from obelisk_lint.semantic.flows import Flows, Inflow
from obelisk_lint.semantic.manifest import FileState, Manifest

_FLOWS = Shelf("flows", 3000)


def link(
    manifest: Manifest,
    cache: Cache,
    members: Collection[str],
    others: Iterable[str],
    settings: Settings,
) -> bool:
    """Whether there was anything to do. `others` are outside the project, and are no callers."""
    files = {path: manifest.files[path] for path in sorted({*members, *others})}
    files = {path: state for path, state in files.items() if state.flows}
    versions = (f"{state.flows}{path in members}" for path, state in files.items())
    whole = Cache.name(repr(settings.areas), *versions)
    if whole == manifest.linked:
        return False
    targets = {
        path: [each for each in state.targets if each in files] if path in members else []
        for path, state in files.items()
    }
    senders = defaultdict(list)
    for path, own in targets.items():
        for target in own:
            senders[target].append(path)
    linker = _Linker(files, cache, Areas(settings))
    for group in _order(manifest, targets):
        inside = set(group)
        linker.link(group, [(s, path) for path in group for s in senders[path] if s not in inside])
    manifest.linked = whole
    return True


def _order(manifest: Manifest, targets: Mapping[str, list[str]]) -> list[list[str]]:
    """Groups of files that call one another, each after all that call it."""
    key = Cache.name(*("\n".join([path, *own]) for path, own in targets.items()))
    if manifest.order[0] != key:
        import networkx as nx

        calls: nx.DiGraph[str] = nx.DiGraph(dict[str, Iterable[str]](targets))
        groups = nx.condensation(calls)
        order = [sorted(groups.nodes[number]["members"]) for number in nx.topological_sort(groups)]
        manifest.order = key, order
    return manifest.order[1]


class _Linker:
    def __init__(self, files: Mapping[str, FileState], cache: Cache, areas: Areas) -> None:
        self._files = files
        self._is_a_test = memoise(lambda path: areas.of(Path(path)) == "test")
        self._cache = cache
        self._sent: dict[str, dict[str, Inflow]] = {}

    def link(self, group: list[str], received: list[tuple[str, str]]) -> None:
        """`received` has each sender from outside the group, with the file that it sends to."""
        files = self._files
        tests = {s for s, path in received if self._is_a_test(s) and not self._is_a_test(path)}
        inputs = [files[sender].revisions.get(path, "") for sender, path in received]
        key = Cache.name(*(files[path].flows for path in group), *inputs, *sorted(tests))
        if all(files[path].linked_from == key for path in group):
            return
        from obelisk_lint.semantic.propagation import propagate

        flows = {path: self._flows_of(path) for path in group}
        inflows: dict[bool, list[Inflow]] = {False: [], True: []}
        for sender, path in received:
            inflows[sender in tests] += filter(None, [self._sent_by(sender).get(path)])
        for path, linked in propagate(flows, inflows[False], inflows[True]).items():
            state = files[path]
            if not state.callers or self._cache.get(state.callers) != linked.callers:
                state.callers = self._cache.add(linked.callers)
            self._send(path, linked.sent)
            state.linked_from = key

    def _flows_of(self, path: str) -> Flows:
        name = self._files[path].flows
        flows: Flows = self._cache.recall(_FLOWS, path, name, partial(self._cache.get, name))
        return flows

    def _sent_by(self, path: str) -> dict[str, Inflow]:
        if path not in self._sent:
            name = self._files[path].sent
            self._sent[path] = self._cache.get(name) if name else {}
        return self._sent[path]

    def _send(self, path: str, sent: dict[str, Inflow]) -> None:
        state, before = self._files[path], self._sent_by(path)
        if sent != before:
            state.sent, self._sent[path] = self._cache.add(sent), sent
            state.revisions = {
                intern(target): state.revisions[target]
                if inflow == before.get(target)
                else state.sent
                for target, inflow in sent.items()
            }
