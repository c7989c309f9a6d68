"""Follows the references of all of a project's files, from the code that is taken to run."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from obelisk_lint.project.imports import PACKAGE_FILE
from obelisk_lint.semantic.references import ALWAYS, References
from obelisk_lint.source import Span

_HUB_MODULE = "hubconf"  # `torch.hub.load` calls any of its functions

_Modules = Mapping[str, list[str]]  # each with the parts of its path


class Unreached(NamedTuple):
    """What nothing in the project runs, of one file."""

    definitions: Mapping[str, Sequence[Span]]  # by name, the code that runs only if it is used
    self_tests: Sequence[Span]


def unreached(files: Mapping[str, References], root: Path) -> dict[str, Unreached]:
    modules = {
        path: _module_parts(path)
        for path, each in files.items()
        if each.bodies or each.starred or each.role.self_tests
    }
    imported = _imported(files, modules)
    reached = _reached(files, _opened(files, modules, imported, root))
    started = set[str]().union(*(each.role.starts for each in files.values()))
    # The files at the top are the ones that a user tries, whatever the manual names.
    below = (path for path in imported if len(modules[path]) > len(root.parts) + 1)
    only_imported = {path for path in below if modules[path][-1] not in started}
    return {
        path: Unreached(
            {name: spans for name, spans in each.bodies.items() if (path, name) not in reached},
            each.role.self_tests if path in only_imported else (),
        )
        for path, each in files.items()
    }


def _reached(files: Mapping[str, References], opened: Set[str]) -> set[tuple[str, str]]:
    """Any file may be run, so its top level is reached."""
    having = defaultdict(list)
    for path, each in files.items():
        for name in each.bodies:
            having[name].append((path, name))
    pending = [(path, ALWAYS) for path in files]
    pending += ((path, name) for path in opened for name in files[path].bodies)
    pending += _registered_classes(files)
    reached = set(pending)
    for path, name in pending:
        found = {(path, other) for other in files[path].own.get(name, ())}
        for other in having.keys() & files[path].foreign.get(name, ()):
            found.update(having.pop(other))
        pending += found - reached
        reached |= found
    return reached


def _registered_classes(files: Mapping[str, References]) -> Iterator[tuple[str, str]]:
    """A base class that is not the project's may keep a list of its subclasses."""
    bases = defaultdict[str, set[str]](set)
    for each in files.values():
        for name, own in each.bases.items():
            bases[name] |= own
    plain: set[str] = set()
    if not any("__subclasses__" in names for f in files.values() for names in f.foreign.values()):
        while more := {name for name in bases.keys() - plain if bases[name] <= plain}:
            plain |= more
    for path, each in files.items():
        yield from ((path, name) for name, own in each.bases.items() if not own <= plain)


def _opened(
    files: Mapping[str, References], modules: _Modules, imported: Set[str], root: Path
) -> set[str]:
    """The modules from which a search, or a loader that is out of sight, may take any name."""

    def within(names: Set[str]) -> set[str]:
        top = len(root.parts) - 1
        return {path for path, parts in modules.items() if not names.isdisjoint(parts[top:])}

    searched = {_HUB_MODULE}.union(*(each.searched for each in files.values()))
    if any(each.has_a_loader for each in files.values()):
        searched.update(*(each.spelled for each in files.values()))
    # Something else must load a module that is neither imported nor a script.
    others = (path for path in modules.keys() - imported if not files[path].role.has_a_main_test)
    opened, new = set[str](), within(searched).union(others)
    while new:
        opened |= new
        new = within(set[str]().union(*(files[path].starred for path in new))) - opened
    return opened


def _imported(files: Mapping[str, References], modules: _Modules) -> set[str]:
    importers = defaultdict(list)  # by the last word of the name
    for path, each in files.items():
        for name in each.imported:
            importers[name.rpartition(".")[2]].append((path, name))
    return {
        path
        for path, parts in modules.items()
        if any(_leads_to(parts, *by) for by in importers[parts[-1]])
    }


def _module_parts(path: str) -> list[str]:
    return path.removesuffix(f"{os.sep}{PACKAGE_FILE}").removesuffix(".py").split(os.sep)  # noqa: PTH206


def _leads_to(module: list[str], importer: str, name: str) -> bool:
    """Whether an import can, from some folder around its file. `module` has a path's parts."""
    folder, dotted = importer.split(os.sep)[:-1], name.lstrip(".").split(".")  # noqa: PTH206
    start, dots = module[: -len(dotted)], len(name) - len(name.lstrip("."))
    depth = len(folder) + 1 - dots if dots else len(start)
    return module[len(start) :] == dotted and folder[:depth] == start
