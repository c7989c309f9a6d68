"""Finds the uses of tensor-core intrinsics, cooperative groups and CUTLASS."""

from __future__ import annotations

import re

from obelisk_lint.languages.cuda.outline import CppOutline
from obelisk_lint.languages.cuda.tokens import INCLUDE, TokenList
from obelisk_lint.languages.facts import DeviceLibrary, DeviceLibraryUse

_HEADERS: dict[DeviceLibrary, re.Pattern[str]] = {
    "wmma": re.compile(r"(crt/)?mma\.h"),
    "cooperative_groups": re.compile(r"cooperative_groups(/.*|\.h)"),
    "cutlass": re.compile(r"(cutlass|cute)/.*"),
}
_NAMESPACES: dict[str, DeviceLibrary] = {
    "nvcuda": "wmma",
    "cooperative_groups": "cooperative_groups",
    "cutlass": "cutlass",
    "cute": "cutlass",
}
# What `using namespace cooperative_groups` brings in: cooperative_groups.h of CUDA 13.0, and the
# headers in its folder. The other two libraries are errors at that line already.
_OF_GROUPS = frozenset(
    {"thread_block", "thread_block_tile", "coalesced_group", "grid_group", "cluster_group"}
    | {"this_thread_block", "this_grid", "this_cluster", "coalesced_threads"}
    | {"tiled_partition", "labeled_partition", "binary_partition"}
    | {"reduce", "inclusive_scan", "exclusive_scan", "memcpy_async", "wait_prior"}
    | {"invoke_one", "invoke_one_broadcast"}
)
_MAX_ALIASES = 8  # of one name


def find_library_uses(source: TokenList, outline: CppOutline) -> None:
    at = source.at
    # Each name for a library, with the tokens that bring it in. It counts only in their branches.
    aliases: dict[str, tuple[DeviceLibrary, list[int]]] = {}
    opened: list[int] = []  # the tokens that open the namespace of cooperative groups
    unqualified = _OF_GROUPS - {each.name for each in (*outline.definitions, *outline.macros)}
    seen: set[tuple[object, ...]] = set()
    for index, token in enumerate(source.tokens):
        if token[0] == "#" and (include := INCLUDE.match(token)):
            for library, header in _HEADERS.items():
                if header.fullmatch(include[1]):
                    source.add(DeviceLibraryUse(library, include[1], is_header=True), index, index)
            continue
        if token in _NAMESPACES and _is_namespace(source, index):
            library, origins = _NAMESPACES[token], [index]
            if alias := _alias(source, index):
                aliases.setdefault(alias, (library, []))[1].append(index)
            elif library == "cooperative_groups" and at(index + 1) == ";":
                opened.append(index)
        elif token in aliases and at(index + 1) == "::" and at(index - 1) != "::":
            library, origins = aliases[token]
        elif opened and token in unqualified and _is_unqualified_use(source, index):
            library, origins = "cooperative_groups", opened
        else:
            continue
        last = _member(source, index)
        last = _member(source, last) if at(last) == "wmma" and last > index else last
        # A function may name CUTLASS on every line, and one finding says it all.
        key = (outline.around(index), source.branch_of[index], library)
        if library != "cutlass" or key not in seen:
            seen.add(key)
            for origin in origins[:_MAX_ALIASES]:
                source.add(
                    DeviceLibraryUse(library, source.excerpt(index, last)), index, last, [origin]
                )


def _is_unqualified_use(source: TokenList, index: int) -> bool:
    """As a function, a template or a type, and so not as a variable of the same name."""
    following = source.at(index + 1)
    is_used = following in ("(", "<", "&") or following.isidentifier()
    return is_used and source.at(index - 1) not in ("::", ".", "->")


def _member(source: TokenList, namespace: int) -> int:
    is_qualifier = source.at(namespace + 1) == "::" and source.at(namespace + 2).isidentifier()
    return namespace + 2 if is_qualifier else namespace


def _is_namespace(source: TokenList, index: int) -> bool:
    before = [source.at(index - offset) for offset in (3, 2, 1)]
    is_named = before[1:] == ["using", "namespace"] or before[::2] == ["namespace", "="]
    return is_named or source.at(index + 1) == "::"


def _alias(source: TokenList, namespace: int) -> str:
    """Return the name that `namespace a = ...` or `using namespace nvcuda` brings in."""
    at = source.at
    start = namespace - (at(namespace - 1) == "::")
    if (at(start - 3), at(start - 1)) == ("namespace", "="):
        return at(start - 2)
    return "wmma" if (at(start - 1), at(namespace)) == ("namespace", "nvcuda") else ""
