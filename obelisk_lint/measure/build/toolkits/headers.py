"""What a tree of C++ headers declares, and which of them include which."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import networkx as nx

from obelisk_lint.languages.cuda.declarations import CppDeclaration, Declarations
from obelisk_lint.languages.cuda.tokens import TokenList

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"]*)', re.MULTILINE)
_INTRINSIC = re.compile(r"__(?!nv_)[a-z]\w*[a-zA-Z\d]")


def read_tree(root: Path, *patterns: str) -> dict[str, str]:
    """The texts of the files that match, by their paths below the root."""
    found = sorted({path for pattern in patterns for path in root.glob(pattern) if path.is_file()})
    return {p.relative_to(root).as_posix(): p.read_text("utf-8", errors="replace") for p in found}


def included(text: str) -> list[str]:
    return _INCLUDE.findall(text)


def closures(tree: Mapping[str, str]) -> dict[str, set[str]]:
    """Each header with all of the tree that it brings, itself too."""
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(tree)
    graph.add_edges_from((path, p) for path in tree for p in included(tree[path]) if p in tree)
    return {path: {path, *nx.descendants(graph, path)} for path in tree}


def public_names(text: str) -> Iterator[tuple[str, bool]]:
    """Each in full, with whether it is a function whose body is elsewhere."""
    source, found = declared(text)
    for each in found:
        if each.scope.kind in ("namespace", "enum"):
            after = source.partner.get(each.at + 1, -2) + 1
            after += source.at(after) == "noexcept"
            is_a_prototype = source.at(each.at + 1) == "(" and source.at(after) == ";"
            yield "::".join((*each.scope.names, each.name)), is_a_prototype and not each.is_macro


def intrinsics(cuda: Path) -> set[str]:
    """The device functions that NVIDIA's headers declare for compute capability 3.2 and later."""
    texts = read_tree(cuda, "sm_3[25]_*.h", "sm_6?_*.h", "crt/sm_*_rt.h", "cuda_*_primitives.h")
    names = (name for text in texts.values() for name, _ in public_names(text))
    return set(filter(_INTRINSIC.fullmatch, names))


def member_names(text: str) -> set[str]:
    return {each.name for each in declared(text)[1] if each.scope.kind == "class"}


@cache
def declared(text: str) -> tuple[TokenList, list[CppDeclaration]]:
    source = TokenList(text, is_ported=False)
    return source, Declarations(source).found
