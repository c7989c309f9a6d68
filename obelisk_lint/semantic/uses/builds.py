"""Finds the extensions that a Python file builds, with their sources and their compiler's flags."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import get_args

from obelisk_lint.backends import targets
from obelisk_lint.languages.extension_facts import (
    Builder,
    CompilerFlag,
    ExtensionBuild,
    InlineSource,
    NativeBinding,
)
from obelisk_lint.languages.facts import FileFact, Located
from obelisk_lint.languages.formats import CUDA_SUFFIXES
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.contexts import guards_of
from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.uses.callees import external_names
from obelisk_lint.semantic.uses.globs import ANYTHING, Glob, Globs, argument
from obelisk_lint.semantic.uses.occurrences import Occurrence, occurrences_in
from obelisk_lint.semantic.uses.pieces import path_read_by, text_pieces

_COMPILER = "nvcc"  # the key of its flags in `extra_compile_args`
_FLAGS_OF_LOAD = "extra_cuda_cflags"
_PLAIN_BUILDERS = ("setuptools.Extension", "setuptools.extension.Extension")
_FOR_THE_CPU = "torch.utils.cpp_extension.CppExtension"
_KEYS = (_FLAGS_OF_LOAD, '"cxx"', "'cxx'")  # flags, maybe for another file's build
# Every builder has this in its name, or in its module's. So has a package that most files import.
_PART_OF_A_BUILDER = re.compile(r"xtension(?<!typing_extension)")
_OPENING = re.compile(r"""[A-Za-z]{0,2}("{3}|'{3}|["'])""")

_Found = tuple[Occurrence[FileFact], int]


def build_uses(module: Module, guards: Sequence[Guard]) -> Iterator[_Found]:
    """Yield each with the block that it is in."""
    if _PART_OF_A_BUILDER.search(module.source.text) or _has_flags(module):
        yield from _BuildFinder(module, guards).find()


def _has_flags(module: Module) -> bool:
    return any(key in module.source.text for key in _KEYS)


def loaded_names(module: Module, call: Term) -> tuple[str, ...]:
    """What a call of `load` or `load_inline` may name the module that it returns."""
    builders = {_builders().get(name) for name in external_names(module, call.inputs[0])}
    if builders.isdisjoint(("load", "load_inline")):
        return ()
    name = argument(module, call, 0, "name")
    names = () if name is None else Globs(module, guards_of(module)).of(name)
    return tuple(each.text for each in names) or (ANYTHING,)


@cache
def _builders() -> dict[str, Builder]:
    """PyTorch's own come first, and CUDA's before the CPU's, for a call that may be of either."""
    own: dict[str, Builder] = {f"torch.utils.cpp_extension.{e}": e for e in get_args(Builder)}
    for name in filter(None, (each.extension for each in targets().values())):
        own.setdefault(name, "Extension")
        home = name.rpartition(".")[0]
        own |= {f"{home}.load": "load", f"{home}.load_inline": "load_inline"}
    return own | dict.fromkeys(_PLAIN_BUILDERS, "Extension")


class _BuildFinder:
    def __init__(self, module: Module, guards: Sequence[Guard]) -> None:
        self._module = module
        self._terms = module.facts.terms
        self._guards = guards
        self._globs = Globs(module, guards)

    def find(self) -> Iterator[_Found]:
        flags = list(self._keyed_flags())
        builds = list(self._calls())
        for builder, call in builds:
            yield from self._at(call, self._build(builder, call))
            if builder == "load_inline":
                yield from self._inline(call)
            elif builder == "CUDAExtension":  # a plain list goes to both compilers
                flags += self._given(call, None, "extra_compile_args")
        is_pytorchs = "torch" in self._module.index.packages or _has_flags(self._module)
        for flag in dict.fromkeys(flags) if builds or is_pytorchs else ():
            if flag.literal is not None:
                yield from self._at(self._terms[flag.literal], CompilerFlag(flag.text), flag.blocks)

    def _calls(self) -> Iterator[tuple[Builder, Term]]:
        for _, call in self._module.index.of_kind("call"):
            called = external_names(self._module, call.inputs[0])
            known = (each for name, each in _builders().items() if name in called)
            if called and (builder := next(known, None)):
                yield builder, call

    def _build(self, builder: Builder, call: Term) -> ExtensionBuild:
        if builder == "load_inline":
            files = tuple(each.text for each in self._files_read(call))
        else:
            files = self._texts(call, 1, "sources") or (ANYTHING,)
        folders = (
            *self._texts(call, None, "include_dirs"),
            *self._texts(call, None, "extra_include_paths"),
        )
        names = self._texts(call, 0, "name") or (ANYTHING,)
        on_the_cpu = _FOR_THE_CPU in external_names(self._module, call.inputs[0])
        needs_nvcc = builder == "CUDAExtension" or any(e.endswith(CUDA_SUFFIXES) for e in files)
        needs_nvcc = needs_nvcc or self._asks_for_cuda(builder, call)
        vendor = self._vendor_of(call)
        return ExtensionBuild(builder, names, files, folders, needs_nvcc, on_the_cpu, vendor)

    def _files_read(self, call: Term) -> Iterator[Glob]:
        """Those whose text is given to a call."""
        for given in call.inputs[1:]:
            for piece in text_pieces(self._module, self._globs, given):
                paths = (self._globs.of(each) for each in path_read_by(self._module, piece))
                yield from (e for found in paths for e in found if e.text != ANYTHING)

    def _vendor_of(self, call: Term) -> str:
        homes = {name.rpartition(".")[0] for name in external_names(self._module, call.inputs[0])}
        tools = ((name, each.build_tools) for name, each in targets().items())
        return next((name for name, own in tools if own and own.module in homes), "")

    def _asks_for_cuda(self, builder: Builder, call: Term) -> bool:
        inline = self._texts(call, 2, "cuda_sources") if builder == "load_inline" else ()
        switch = argument(self._module, call, None, "with_cuda")
        is_on = switch is not None and self._terms[switch].name not in ("False", "None")
        is_pytorchs = any(
            e.startswith("torch.") for e in external_names(self._module, call.inputs[0])
        )
        return is_pytorchs and (is_on or any((*inline, *self._texts(call, None, _FLAGS_OF_LOAD))))

    def _given(self, call: Term, position: int | None, keyword: str) -> tuple[Glob, ...]:
        given = argument(self._module, call, position, keyword)
        return () if given is None else self._globs.of(given)

    def _texts(self, call: Term, position: int | None, keyword: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(each.text for each in self._given(call, position, keyword)))

    def _keyed_flags(self) -> Iterator[Glob]:
        """The key says whose they are, so the table need not be followed to a build."""
        terms = self._terms
        for _, term in self._module.index.of_kind("pair", "keyword", "store_item", "call"):
            if term.kind == "keyword":
                given = term.inputs if term.name in (_COMPILER, _FLAGS_OF_LOAD) else ()
            elif term.kind == "call":  # `table["nvcc"].append(flag)`
                method = terms[term.inputs[0]]
                entry = terms[method.inputs[0]] if method.kind == "attribute" else method
                is_keyed = entry.kind == "subscript" and self._is_the_key(entry.inputs[-1])
                given = term.inputs[1:] if is_keyed else ()
            else:
                key = term.inputs[0 if term.kind == "pair" else -1]
                given = term.inputs[1:2] if self._is_the_key(key) else ()
            for flag in (flag for each in given for flag in self._globs.of(each)):
                yield flag._replace(blocks=flag.blocks | {term.block})

    def _is_the_key(self, index: int) -> bool:
        return self._terms[self._module.index.origin(index)].matches("str", _COMPILER)

    def _inline(self, call: Term) -> Iterator[_Found]:
        from obelisk_lint.languages.cuda.reader import read_native  # few files need it

        text, backend = self._module.source.text, targets()[self._vendor_of(call) or "cuda"]
        keywords = backend.build_tools.keywords if backend.build_tools else {}
        suffix = (backend.toolkit.suffixes or CUDA_SUFFIXES)[0]
        for position, keyword in enumerate(("cpp_sources", "cuda_sources"), 1):
            given = argument(self._module, call, position, keywords.get(keyword, keyword))
            for literal in () if given is None else self._literals(given):
                quote = _OPENING.match(text, literal.start)
                assert quote is not None
                start, end = quote.end(), literal.end - len(quote[1])
                is_cuda = keyword == "cuda_sources"
                inside = read_native(
                    text[start:end], Path(f"inline{suffix}" if is_cuda else "inline.cpp")
                )
                moved = (e._replace(start=e.start + start, end=e.end + start) for e in inside)
                whole = Located(InlineSource(is_cuda), start, end)
                yield from self._placed([whole, *moved], call.block)
        # Newer releases have put `sycl_sources` before it.
        for name in self._texts(call, 4, "functions") or self._texts(call, 3, "functions"):
            yield from self._at(call, NativeBinding(name, (name,)))

    def _literals(self, index: int) -> Iterator[Term]:
        pieces, text = text_pieces(self._module, self._globs, index), self._module.source.text
        return (e for e in pieces if e.kind in ("str", "format") and _OPENING.match(text, e.start))

    def _at(self, term: Term, fact: FileFact, blocks: Iterable[int] = ()) -> Iterator[_Found]:
        return self._placed([Located(fact, term.start, term.end)], term.block, blocks)

    def _placed(
        self, found: Iterable[Located], block: int, through: Iterable[int] = ()
    ) -> Iterator[_Found]:
        """A value is under the guards of all the blocks that it passes `through`."""
        guard = self._guards[block]
        others = (branch for each in sorted(through) for branch in self._guards[each].branches)
        guard = guard._replace(branches=tuple(dict.fromkeys((*guard.branches, *others))))
        return ((each, block) for each in occurrences_in(self._module.source, found, guard, block))
