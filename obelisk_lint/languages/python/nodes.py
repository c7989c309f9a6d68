"""Spares libcst's parser the work that only a tree which is printed again needs.

The native parser looks each class up in `libcst` as it makes a node. Making them in Python is half
of a parse, and three nodes in five are space or punctuation, which the cursor reads from the text.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import fields, make_dataclass
from functools import cache
from inspect import getmodule

import libcst as cst

# One node of each kind stands for all, as nothing reads its parts.
_TRIVIA = (
    *(cst.ParenthesizedWhitespace(), cst.TrailingWhitespace(), cst.Newline(), cst.EmptyLine()),
    *(cst.Comment("#"), cst.Comma(), cst.Dot(), cst.AssignEqual()),
    *(cst.LeftParen(), cst.RightParen(), cst.LeftSquareBracket(), cst.RightSquareBracket()),
)
_LEAVES = (cst.Name, cst.Integer, cst.Float)
# libcst validates each new node, for trees built by hand. The parser makes no bad one of these.
_VALID_BY_GRAMMAR = (
    *(*_LEAVES, cst.SimpleString, cst.Attribute, cst.Call, cst.Arg, cst.Element, cst.Tuple),
    *(cst.Subscript, cst.SubscriptElement, cst.Index, cst.BinaryOperation),
    *(cst.Param, cst.Annotation, cst.Assign, cst.AssignTarget, cst.Expr, cst.Return, cst.If),
    *(cst.SimpleStatementLine, cst.IndentedBlock),
)
# For each node the parser imports `libcst` anew, with the `__import__` of the module that calls it,
# and then takes it from `sys.modules`. So a function that does nothing will do.
_NO_IMPORTS = {"__import__": "".format}  # which takes any arguments, and is written in C

_Patch = tuple[object, str, object]  # an owner, the name of an attribute, and its value


@contextmanager
def cheap_nodes(shares_leaves: bool) -> Iterator[None]:
    """With `shares_leaves`, equal names and numbers are one node, so `id` tells no place."""
    makers = {type(node).__name__: _always(node) for node in _TRIVIA}
    shared = (cst.SimpleWhitespace, *(_LEAVES if shares_leaves else ()))
    makers |= {kind.__name__: cache(kind) for kind in shared}
    patches = [*((cst, name, maker) for name, maker in makers.items()), *_method_patches()]
    before = [(owner, name, getattr(owner, name)) for owner, name, _ in patches]
    try:
        _apply(patches)
        yield
    finally:
        _apply(before)


def _apply(patches: Iterable[_Patch]) -> None:
    for owner, name, value in patches:
        setattr(owner, name, value)


def _always(node: cst.CSTNode) -> Callable[..., object]:
    return lambda **_: node


@cache
def _method_patches() -> list[_Patch]:
    patches: list[_Patch] = [(getmodule(cst.parse_module), "__builtins__", _NO_IMPORTS)]
    for kind in _VALID_BY_GRAMMAR:
        # The methods of a plain dataclass. A frozen one takes a call to set each field.
        members = [(each.name, each.type, copy(each)) for each in fields(kind)]
        plain = make_dataclass(kind.__name__, members, eq=False, repr=False)
        for name in ("__init__", "__setattr__", "__delattr__"):
            if getattr(plain, name) is not getattr(kind, name):
                patches.append((kind, name, getattr(plain, name)))
    return patches
