"""Finds what still keeps CUDA C++ from compiling for HIP once PyTorch has hipified it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from obelisk_lint.backends.toolkits import NameTable
from obelisk_lint.backends.toolkits.hipcc import hipify_table
from obelisk_lint.languages.cuda.declarations import Declarations, declarations_in
from obelisk_lint.languages.cuda.tokens import INCLUDE, TokenList, directive_name
from obelisk_lint.languages.facts import FileFact
from obelisk_lint.languages.formats import CUDA_SUFFIXES
from obelisk_lint.languages.hip_facts import Construct, NotHipified, NvccConstruct

# A project may well have a "math_constants.h" of its own.
_ONLY_NVIDIAS = re.compile(r"cu|sm_\d|device_(launch|atomic)|cooperative_groups")
# HIP has no overload of these for a kernel (hip_runtime_api.h). Each has the kernel's position.
_TAKES_A_KERNEL = {
    "cudaFuncSetAttribute": 0,
    "cudaFuncSetCacheConfig": 0,
    "cudaFuncSetSharedMemConfig": 0,
    "cudaFuncGetAttributes": 1,
    "cudaLaunchKernel": 0,
}
_CONSTANT = frozenset({"constexpr", "static_assert"})

_Fault = tuple[FileFact, int, int]  # with its first token and its last


def find_hip_faults(source: TokenList, path: Path) -> None:
    for fact, first, last in _faults(source, path):
        if not source.is_nvidia_only(first):
            source.add(fact, first, last)


def _faults(source: TokenList, path: Path) -> Iterator[_Fault]:
    words, table = set(source.tokens), hipify_table()
    yield from _headers(source, table)
    if "cuda" in words or not words.isdisjoint(table.names):
        yield from _names(source, table, own_names(source, declarations_in(source)))
    if not words.isdisjoint(_TAKES_A_KERNEL):
        yield from _constructs(source, "kernel-pointer", _kernel_pointers(source))
    if path.suffix in CUDA_SUFFIXES and not words.isdisjoint(("min", "max")):
        yield from _constructs(source, "min-max", _constant_minima(source))


def own_names(source: TokenList, declarations: Declarations) -> set[str]:
    """Those that a file supplies itself, such as for an older CUDA or for HIP."""
    at = source.at
    aliases = (i + 1 for i, t in enumerate(source.tokens) if t == "namespace" and at(i + 2) == "=")
    names = {each.name for each in declarations.found if not each.scope.is_local}
    return names | {f"cuda::{at(i)}" if at(i - 3) == "cuda" else at(i) for i in aliases}


def _constructs(
    source: TokenList, construct: Construct, places: Iterator[tuple[int, int]]
) -> Iterator[_Fault]:
    for first, last in places:
        yield NvccConstruct(construct, source.excerpt(first, last)), first, last


def _headers(source: TokenList, table: NameTable) -> Iterator[_Fault]:
    for index in source.directives:
        found = INCLUDE.match(source.tokens[index])
        path = found[1] if found and ("<" in found[0] or _ONLY_NVIDIAS.match(found[1])) else ""
        if path in table.headers:
            yield NotHipified(path, is_header=True), index, index


def _names(source: TokenList, table: NameTable, own: set[str]) -> Iterator[_Fault]:
    at, skipped = source.at, -1
    for index, token in enumerate(source.tokens):
        if index in source.directives and directive_name(token) != "define":
            skipped = source.directives[index]  # a condition may name what is not defined
        is_a_member = at(index - 1) in (".", "->") or (
            at(index - 1) == "::" and at(index - 2) in ("at", "c10", "cuda", "thrust")
        )
        if index <= skipped or is_a_member or token in own:
            continue
        if at(index + 1) == "::":
            name = f"{token}::{at(index + 2)}"
            if name in table.names and name not in own:
                yield NotHipified(name), index, index + 2
        elif token in table.names and (token != "cub" or _is_a_used_namespace(source, index)):
            yield NotHipified(token), index, index


def _is_a_used_namespace(source: TokenList, index: int) -> bool:
    at = source.at
    return at(index + 1) == ";" and "namespace" in (at(index - 1), at(index - 3))


def _kernel_pointers(source: TokenList) -> Iterator[tuple[int, int]]:
    at = source.at
    untyped = {
        at(i + 1)
        for i, token in enumerate(source.tokens)
        if token == "*" and "void" in (at(i - 1), at(i - 2))
    }
    for index, token in enumerate(source.tokens):
        if token in _TAKES_A_KERNEL and at(index + 1) == "(" and at(index + 2) != "const":
            for part in source.arguments(index + 1)[_TAKES_A_KERNEL[token] :][:1]:
                words = [at(each) for each in source.outermost(part)]
                is_a_name = all(word.isidentifier() or word in ("::", "&", "<") for word in words)
                if words and is_a_name and untyped.isdisjoint(words):
                    yield part.start, part.stop - 1


def _constant_minima(source: TokenList) -> Iterator[tuple[int, int]]:
    """hipify writes `::min(` for `std::min(`, and HIP's is not constexpr and takes no list."""
    at, is_constant = source.at, False
    for index, token in enumerate(source.tokens):
        if token in _CONSTANT:
            is_constant = True
        elif token == ";" or (token == "{" and at(index - 1) != "("):
            is_constant = False
        elif (is_constant or at(index + 4) == "{") and source.text.startswith(
            ("std::min(", "std::max("), source.starts[index]
        ):
            yield index - (at(index - 1) == "::"), index + 2
