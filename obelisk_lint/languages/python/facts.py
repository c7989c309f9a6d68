"""What one file says, as plain data.

A file is a flat table of terms. Each term is one value that the program computes, and names its
inputs by their index in the table. Variables are already resolved: a use of `x` is simply the
index of the term last assigned to it, or of a `merge` where several assignments reach the use.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

TermKind = Literal[
    # Literals. `name` is the text.
    "str",
    "int",
    "float",
    "constant",  # True, False, None, ... or bytes
    "format",  # an f-string: its parts
    # Variables.
    "import",  # `name` is the module, with leading dots if relative
    "member",  # from (module) import `name`
    "global",  # `name` is bound nowhere in the file: a builtin, or from a star import
    "parameter",
    "merge",  # any of its inputs
    "captured",  # (variable) of an enclosing scope
    "choice",  # (test, if true, if false)
    "narrowed",  # (value) as the test of this term's block leaves it
    "declared",  # (annotation, value?)
    "mutated",  # (value, call or store) after that change to it
    "unknown",
    # Expressions. `name` is the attribute, keyword or operator.
    "attribute",  # (object)
    "call",  # (callee, *arguments); `name` is the variable whose type it tests, if any
    "keyword",  # (value)
    "star",  # (value); `name` is * or **
    "subscript",  # (object, *indices)
    "slice",  # the bounds that are given; `name` has l, u and s for which they are
    "unary",
    "binary",
    "inplace",
    "compare",
    "boolean",
    "tuple",
    "list",
    "set",
    "dict",  # pairs and stars
    "pair",  # (key, value)
    "comprehension",  # (element); `name` is list, set, dict or generator
    "function",
    "class",
    # What statements do with values.
    "element",  # (iterable)
    "item",  # (sequence) unpacked; `name` is the position, or * for the rest
    "entered",  # (context manager)
    "store",  # (object, value) into the attribute `name`
    "store_item",  # (object, value, *indices); stands for the object afterwards
    "return",  # (value)
    "raise",  # also a failing assertion, and an exit
]

BlockKind = Literal[
    "module",
    "function",  # `terms` holds the function
    "class",
    "then",  # `terms` holds the test
    "else",  # the same; also what follows a branch that returns or raises
    "with",  # `terms` holds the context managers
    "try",  # `terms` holds the exceptions handled
    "except",  # the same
    "annotation",
]

ParameterMode = Literal["positional", "keyword", "*", "**"]


class Term(Struct, frozen=True, gc=False):
    kind: TermKind
    name: str
    inputs: tuple[int, ...]
    start: int  # offsets into the text, in code points
    end: int
    block: int

    def matches(self, kind: TermKind, name: str) -> bool:
        return self.kind == kind and self.name == name


class Block(Struct, frozen=True, gc=False):
    """A stretch of code that runs under the same conditions. Parents come first in the table."""

    kind: BlockKind
    parent: int
    terms: tuple[int, ...] = ()


class ParameterFacts(Struct, frozen=True, gc=False):
    name: str
    term: int
    mode: ParameterMode
    annotation: int | None
    default: int | None
    documented_tensor: bool = False


class FunctionFacts(Struct, frozen=True, gc=False):
    """A function's own terms are those after its `function` term, up to `end`."""

    end: int
    stop: int  # the offset at which its text ends
    owner: int | None  # the class, for a method
    parameters: tuple[ParameterFacts, ...]
    decorators: tuple[int, ...]
    annotation: int | None
    returns: tuple[int, ...]
    yields: tuple[int, ...]


class ClassFacts(NamedTuple):
    bases: tuple[int, ...]
    decorators: tuple[int, ...]
    members: Mapping[str, int]  # bound in the class body
    fields: Mapping[str, tuple[int, ...]]  # what its methods store on `self`


class Body(Struct, frozen=True, gc=False):
    """Of an outermost function that binds no global, so its terms follow from its own text."""

    function: int
    start: int  # the offset at which the last token of the signature ends
    first_term: int
    blocks: range
    receiver: str | None
    stores: tuple[tuple[str, int], ...]  # into the fields of `self`, in order


class Comment(NamedTuple):
    start: int
    text: str


class Facts(NamedTuple):
    terms: tuple[Term, ...]
    blocks: tuple[Block, ...]
    functions: Mapping[int, FunctionFacts]
    classes: Mapping[int, ClassFacts]
    globals: Mapping[str, int]
    star_imports: tuple[int, ...]
    directives: tuple[Comment, ...]  # comments addressed to obelisk-lint
    bodies: tuple[Body, ...] = ()


class Earlier(NamedTuple):
    """A file as it was before an edit."""

    text: str
    facts: Facts
