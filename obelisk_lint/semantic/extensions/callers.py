"""Finds the Python that imports and calls each extension. This runs in a worker."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from obelisk_lint.languages.formats import format_of
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.project.files import display_path
from obelisk_lint.semantic.contexts import guards_of
from obelisk_lint.semantic.database import Database
from obelisk_lint.semantic.extensions.matching import member_of
from obelisk_lint.semantic.extensions.model import Extension, ExtensionCall, ExtensionImport
from obelisk_lint.semantic.extensions.names import CompiledNames
from obelisk_lint.semantic.extensions.ways import WayFinder, without_idle_forks
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.values import Namespace, option
from obelisk_lint.semantic.symbols import TOP
from obelisk_lint.semantic.uses.builds import loaded_names
from obelisk_lint.source import Place


def with_callers(
    database: Database, extensions: Sequence[Extension], users: Sequence[Path], _: Path
) -> tuple[Extension, ...]:
    """`users` are the files that name one of them. Others can only get it from those."""
    finder = _UseFinder(database)
    return tuple(finder.completed(each, users) for each in extensions)


class _UseFinder:
    def __init__(self, database: Database) -> None:
        self._importers = database.importers()
        self._module_at = cache(database.worker.module_or_empty)
        self._names = CompiledNames(self._module_at)
        self._ways = WayFinder(self._module_at, self._importers.__getitem__)
        self._named = cache(self._named_in)

    def completed(self, extension: Extension, users: Sequence[Path]) -> Extension:
        imports: list[ExtensionImport] = []
        calls: list[ExtensionCall] = []
        pending = list(map(str, users))
        for path in pending:
            module = self._module_at(path)
            named = [(index, member_of(extension, name)) for index, name in self._named(path)]
            for index, member in dict.fromkeys(each for each in named if each[1] is not None):
                term = module.facts.terms[index]
                if term.kind == "call" and member:
                    calls.append(self._call(module, index, member))
                elif term.kind != "call" and self._is_the_import(module, term):
                    imports.append(_import(module, term))
                if term.kind != "call" or not member:  # others may import it from here
                    pending += (each for each in self._importers[path] if each not in pending)
            if path in extension.build_files:
                imports += _loads(module, extension)
                pending += (each for each in self._importers[path] if each not in pending)
        return extension._replace(
            imports=tuple(dict.fromkeys(imports)),
            calls=without_idle_forks(calls),
            load_tests=tuple(sorted(set(self._load_tests(extension)))),
        )

    def _load_tests(self, extension: Extension) -> Iterator[tuple[str, int]]:
        for path in (each for each in extension.build_files if not format_of(Path(each))):
            module = self._module_at(path)
            for index, call in module.index.of_kind("call"):
                if loaded_names(module, call) == extension.names:
                    yield from self._ways.tests_before(module, index)

    def _named_in(self, path: str) -> list[tuple[int, str]]:
        """The imports and the calls of a file, each with the compiled name that it may be of."""
        module = self._module_at(path)
        return list(self._terms_and_names(module))

    def _terms_and_names(self, module: Module) -> Iterator[tuple[int, str]]:
        for index, term in module.index.of_kind("import", "member", "call"):
            named = term.inputs[0] if term.kind == "call" else index
            yield from ((index, name) for name in self._names.of(module, named))

    def _is_the_import(self, module: Module, term: Term) -> bool:
        """A module of the project that passes it on has done the import itself."""
        if term.kind == "import":
            return True
        owner = option(module.top.value(term.inputs[0]), Namespace)
        if owner is None:
            return False
        return (
            owner.path == module.name or term.name not in self._module_at(owner.path).facts.globals
        )

    def _call(self, module: Module, index: int, binding: str) -> ExtensionCall:
        term = module.facts.terms[index]
        function, symbol = module.symbols.scopes[term.block].name, module.symbols.references[index]
        ways = self._ways.to(module, index)
        return ExtensionCall(_place(module, term), module.name, symbol, function, binding, ways)


def _loads(module: Module, extension: Extension) -> Iterator[ExtensionImport]:
    """`load` builds and imports in one step."""
    for _, term in module.index.of_kind("call"):
        if not set(extension.names).isdisjoint(loaded_names(module, term)):
            yield _import(module, term)


def _import(module: Module, term: Term) -> ExtensionImport:
    guard = guards_of(module)[term.block]
    is_deferred = module.symbols.scopes[term.block].name != TOP
    is_optional = guard.is_optional or is_deferred
    return ExtensionImport(_place(module, term), module.name, is_optional)


def _place(module: Module, term: Term) -> Place:
    return Place(display_path(module.path), module.source.span(term.start, term.end))
