"""Works out which shims a file has imported by each point in it.

Besides the vendors' own, a module of the project that gives Lightning a device counts as one.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from obelisk_lint.backends import targets
from obelisk_lint.backends.names import is_under
from obelisk_lint.backends.shims import known_shims
from obelisk_lint.frameworks.accelerators import MARKER, token_for
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.project.imports import PACKAGE_FILE
from obelisk_lint.semantic.guards import Stack
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.summaries import FindImport, ImportsShims
from obelisk_lint.semantic.inference.truth import condition_of
from obelisk_lint.semantic.inference.values import Function
from obelisk_lint.semantic.symbols import TOP, Symbol
from obelisk_lint.semantic.uses.environment import variables_set

NO_SHIMS = frozenset[str]()

# A bound keeps these queries out of the cycles that imports have.
_DEPTH = 2


@cache
def shims_by_backend() -> Mapping[str, frozenset[str]]:
    """All that `Guard.shims` can hold."""
    vendors = {name: (name, *shim.switches) for name, shim in known_shims().items()}
    return {
        name: frozenset({token_for(each.device), *vendors.get(name, ())})
        for name, each in targets().items()
    }


@cache
def _shims_under(name: str) -> list[tuple[str, str]]:
    """The backend and the module of each shim that importing a name runs."""
    modules = ((backend, each) for backend, shim in known_shims().items() for each in shim.modules)
    return [(backend, each) for backend, each in modules if is_under(name, each)]


def lightning_device(module: Module) -> str | None:
    """The type of device that importing the module gives to Lightning, by its own word."""
    index = module.facts.globals.get(MARKER)
    term = None if index is None else module.facts.terms[index]
    return term.name if term and term.kind == "str" else None


class _Load(NamedTuple):
    block: int  # the outermost one that cannot run to its end without it
    start: int
    shims: frozenset[str]  # as in `Guard.shims`


class ShimImports:
    def __init__(self, module: Module, depth: int = _DEPTH) -> None:
        self._module, self._depth = module, depth
        self._terms, self._blocks = module.facts.terms, module.facts.blocks
        self._answers: dict[str, Mapping[str, frozenset[str]]] = {}
        self._paths: dict[str, str | None] = {}
        self._around: dict[str, frozenset[str]] = {}
        self._loads: list[_Load] = []
        if device := lightning_device(module):
            self._loads.append(_Load(0, 0, frozenset({token_for(device)})))
        for _, term in module.index.of_kind("import", "member"):
            if shims := self._imported_by(term):
                self._note(term, shims)
        if self._loads or any(self._answers.values()):
            self._follow_calls()

    def __bool__(self) -> bool:
        return bool(self._loads)

    def before(self, block: int, offset: int) -> frozenset[str]:
        if not self._loads:
            return NO_SHIMS
        around = {block}
        while block:
            around.add(block := self._blocks[block].parent)
        earlier = (each for each in self._loads if each.start < offset and each.block in around)
        return NO_SHIMS.union(*(each.shims for each in earlier))

    def entering(self, term: Term, path: str) -> frozenset[str]:
        """When a term runs a file's code. An import runs the packages around the file first."""
        if not self._loads:
            return NO_SHIMS
        is_an_import = term.kind in ("import", "member")
        packages = self._packages_around(path) if is_an_import else NO_SHIMS
        return self.before(term.block, term.start) | packages

    def by_scope(self) -> dict[str, frozenset[str]]:
        """What the top level and each function have imported when they end."""
        found: defaultdict[str, frozenset[str]] = defaultdict(frozenset)
        for block, _, shims in self._loads:
            if self._blocks[block].kind in ("module", "function"):
                found[self._module.symbols.scopes[block].name] |= shims
        return dict(found)

    def at_start(self) -> frozenset[str]:
        """When the file is imported from outside the project."""
        return self._packages_around(self._module.name)

    def at_end(self) -> frozenset[str]:
        """Of its top level, with any block that only a script runs."""
        own = (each for each in self._loads if not each.block or self._is_main(each.block))
        return NO_SHIMS.union(*(each.shims for each in own))

    def _is_main(self, number: int) -> bool:
        block = self._blocks[number]
        return block.kind == "then" and self._module.index.is_main_test(block.terms[0])

    def _note(self, term: Term, shims: frozenset[str]) -> None:
        for backend, tokens in shims_by_backend().items() if shims else ():
            if own := shims & tokens:
                self._loads.append(_Load(self._outermost(term.block, backend), term.start, own))

    def _outermost(self, number: int, backend: str) -> int:
        """A `try` is taken to succeed, as the import is there to be used."""
        while number and self._is_entered(number, backend):
            number = self._blocks[number].parent
        return number

    def _is_entered(self, number: int, backend: str) -> bool:
        block = self._blocks[number]
        if block.kind not in ("then", "else"):
            return block.kind in ("try", "with", "class")
        test, outcome = block.terms[0], block.kind == "then"
        truth = condition_of(self._module.top, test).holds(
            Stack(backend, None, frozenset({backend}))
        )
        return outcome == (
            self._module.index.tests_that_raise.get(test) if truth is None else truth
        )

    def _imported_by(self, term: Term) -> frozenset[str]:
        package = self._terms[term.inputs[0]].name if term.kind == "member" else ""
        name = package + "." * (package[-1:] not in ("", ".")) + term.name
        for backend, shim in _shims_under(name):
            if not self._find(shim):
                return frozenset({backend, *self._switches(backend, term)})
        if not self._depth or (package and not self._is_a_package(package)):
            return NO_SHIMS
        if not (path := self._find(name)):
            return NO_SHIMS
        return self._of_file(path).get(TOP, NO_SHIMS) | self._packages_around(path)

    def _switches(self, backend: str, load: Term) -> Iterator[str]:
        shim = known_shims()[backend]
        for term, variable in variables_set(self._module) if shim.switches else ():
            is_sure = term.block == load.block or not self._outermost(term.block, backend)
            is_on = variable.name in shim.switches and variable.value.strip().lower() in shim.on
            if is_on and is_sure and term.start < load.start:
                yield variable.name

    def _follow_calls(self) -> None:
        """A function of this file may have got its shim from a call in turn."""
        written = self._module.index.of_kind("call")
        values = ((term, self._module.top.value(term.inputs[0])) for _, term in written)
        calls = [(term, value.symbol) for term, value in values if type(value) is Function]
        for _ in range(_DEPTH):
            own = self.by_scope()
            for term, callee in calls:
                scopes = own if self._module.owns(callee) else self._of_file(callee.path)
                self._note(term, scopes.get(callee.name, NO_SHIMS))

    def _find(self, name: str) -> str | None:
        if name not in self._paths:
            self._paths[name] = self._module.ask(FindImport(Symbol(self._module.name, name)))
        return self._paths[name]

    def _is_a_package(self, name: str) -> bool:
        path = self._find(name)
        return path is not None and (path.endswith(PACKAGE_FILE) or not path.endswith(".py"))

    def _packages_around(self, path: str) -> frozenset[str]:
        """Those around this file too may not have run to their end, unless it is this file."""
        if path in self._around:
            return self._around[path]
        found, name = NO_SHIMS, "."
        while self._depth and (start := self._module.ask(FindImport(Symbol(path, name)))):
            folder = start.removesuffix(PACKAGE_FILE)
            is_shared = path != self._module.name and self._module.name.startswith(folder)
            if folder == start or is_shared or len(name) > path.count(os.sep):
                break
            found |= NO_SHIMS if start == path else self._of_file(start).get(TOP, NO_SHIMS)
            name += "."
        self._around[path] = found
        return found

    def _of_file(self, path: str) -> Mapping[str, frozenset[str]]:
        if not self._depth or not path.endswith(".py") or path == self._module.name:
            return {}
        if path not in self._answers:
            query = ImportsShims(Symbol(path), self._depth - 1)
            self._answers[path] = dict(self._module.ask(query))
        return self._answers[path]


def find_shims(module: Module, query: ImportsShims) -> tuple[tuple[str, frozenset[str]], ...]:
    return tuple(sorted(ShimImports(module, query.depth).by_scope().items()))


def shim_imports(module: Module) -> ShimImports:
    if "shims" not in module.notes:
        module.notes["shims"] = ShimImports(module)
    found: ShimImports = module.notes["shims"]
    return found
