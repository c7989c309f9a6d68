"""Follows builds to their sources, and bindings to the kernels that they launch."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath

import networkx as nx

from obelisk_lint.languages.extension_facts import (
    ExtensionBuild,
    InlineSource,
    LocalInclude,
    NativeBinding,
    NativeFunction,
)
from obelisk_lint.languages.formats import Format, format_of, is_device_code
from obelisk_lint.semantic.extensions.matching import glob_pattern
from obelisk_lint.semantic.extensions.model import Extension, NativeKernel
from obelisk_lint.semantic.extensions.widths import included_widths
from obelisk_lint.semantic.model import ModuleGraph
from obelisk_lint.semantic.uses.occurrences import Occurrence, occurrences_of
from obelisk_lint.source import Place

_Build = tuple[str, Occurrence[ExtensionBuild]]


def built_extensions(graphs: Mapping[str, ModuleGraph]) -> Iterator[Extension]:
    """`graphs` are those of the project's native sources and of its builds, by absolute path."""
    sources = _NativeSources(graphs)
    by_name: defaultdict[tuple[str, ...], list[_Build]] = defaultdict(list)
    # A library that Python builds comes before the same one that CMake builds for C++.
    for path in sorted(graphs, key=lambda each: (bool(format_of(Path(each))), each)):
        for build in occurrences_of(graphs[path], ExtensionBuild):
            by_name[build.fact.names].append((path, build))
    for names, builds in by_name.items():
        files = sorted({each for path, build in builds for each in sources.of(path, build.fact)})
        if any(b.fact.needs_nvcc or b.fact.vendor for _, b in builds) or any(
            map(is_device_code, files)
        ):
            extension = _with_kernels(_extension(names, builds, files, graphs), graphs)
            widths = included_widths(files, graphs, sources.with_headers)
            yield extension._replace(widths=tuple(dict.fromkeys(widths)))


def _extension(
    names: tuple[str, ...],
    builds: Sequence[_Build],
    files: Sequence[str],
    graphs: Mapping[str, ModuleGraph],
) -> Extension:
    places = tuple(Place(graphs[path].path, build.span, "built here") for path, build in builds)
    paths = tuple(dict.fromkeys(path for path, _ in builds))
    on_the_cpu = any(build.fact.may_be_for_the_cpu for _, build in builds)
    vendors = frozenset(build.fact.vendor for _, build in builds) - {""}
    setups = frozenset(path for path, build in builds if build.fact.builder.endswith("Extension"))
    return Extension(names, places, paths, tuple(files), on_the_cpu, vendors, setups)


def _with_kernels(extension: Extension, graphs: Mapping[str, ModuleGraph]) -> Extension:
    """Functions go by their bare names, so an overload counts as called with its namesakes."""
    own = [graphs[path] for path in extension.sources]
    functions = [(g, each) for g in own for each in occurrences_of(g, NativeFunction)]
    bindings = [each.fact for graph in own for each in occurrences_of(graph, NativeBinding)]
    defined = {each.fact.name for _, each in functions}
    mentions: nx.DiGraph[str] = nx.DiGraph()
    mentions.add_nodes_from(defined)
    for _, each in functions:
        mentions.add_edges_from((each.fact.name, e) for e in each.fact.mentions if e in defined)
    reached_by: defaultdict[str, set[str]] = defaultdict(set)
    for binding in bindings:
        for name in defined.intersection(binding.functions):
            for reached in (name, *nx.descendants(mentions, name)):
                reached_by[reached].add(binding.name)
    kernels = (
        NativeKernel(Place(graph.path, each.span), each.fact, frozenset(reached_by[each.fact.name]))
        for graph, each in functions
        if each.fact.is_kernel
    )
    return extension._replace(
        kernels=tuple(kernels),
        bindings=frozenset(each.name for each in bindings if each.functions),
        namespaces=frozenset(each.namespace for each in bindings if each.namespace),
    )


class _NativeSources:
    def __init__(self, graphs: Mapping[str, ModuleGraph]) -> None:
        self._graphs = graphs
        self._paths = {
            PurePath(path).as_posix(): path
            for path in sorted(graphs)
            if format_of(Path(path)) is Format.NATIVE
        }
        self._by_name: defaultdict[str, list[str]] = defaultdict(list)
        for path in self._paths:
            self._by_name[posixpath.basename(path)].append(path)

    def of(self, builder: str, build: ExtensionBuild) -> list[str]:
        """What a build compiles, with the project's headers that those files include."""
        folder = PurePath(builder).parent.as_posix()
        found = dict.fromkeys(self._matching(folder, build.sources))
        if build.builder == "load_inline" and occurrences_of(self._graphs[builder], InlineSource):
            found[builder] = None
        return self.with_headers(found)

    def with_headers(self, paths: Iterable[str]) -> list[str]:
        found = dict.fromkeys(paths)
        pending = list(found)
        for path in pending:
            for include in occurrences_of(self._graphs[path], LocalInclude):
                header = self._included(PurePath(path).as_posix(), include.fact.path)
                if header and header not in found:
                    found[header] = None
                    pending.append(header)
        return list(found)

    def _matching(self, folder: str, globs: Iterable[str]) -> Iterator[str]:
        """`load` starts from the working directory, so a path may be known only by its end."""
        for glob in globs:
            whole = glob_pattern(posixpath.normpath(posixpath.join(folder, glob)))
            found = list(filter(whole.fullmatch, self._paths))
            if not found and not posixpath.isabs(glob):
                end = glob_pattern(f"**/{posixpath.normpath(glob)}")
                found = list(filter(end.fullmatch, self._paths))
            yield from map(self._paths.__getitem__, found)

    def _included(self, path: str, name: str) -> str | None:
        """The folders of a build's `-I` are seldom all known, so the nearest such file counts."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        if beside in self._paths:
            return self._paths[beside]
        end = f"/{posixpath.normpath(name)}".replace("/..", "")
        named = (each for each in self._by_name[posixpath.basename(name)] if each.endswith(end))
        nearest = max(named, key=lambda each: len(os.path.commonpath([each, path])), default=None)
        return nearest and self._paths[nearest]
