"""Where things stand in a file's text: what an edit needs, and the facts leave out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import libcst as cst

from obelisk_lint.languages.python.cursor import Cursor
from obelisk_lint.languages.python.python import parse
from obelisk_lint.languages.python.spelling import OPERATORS, last_name
from obelisk_lint.languages.python.statements import StatementVisitor
from obelisk_lint.source import Extent


class Reference(NamedTuple):
    """A variable that is read."""

    term: int  # as in the file's facts
    block: int


class ArgumentLayout(NamedTuple):
    keyword: str  # or `*`, `**`, or empty
    value: Extent


class CallLayout(NamedTuple):
    inside: int  # just past the opening parenthesis
    arguments: tuple[ArgumentLayout, ...]
    end: int


class ImportedName(NamedTuple):
    """One name that an import statement binds."""

    name: str
    stands_for: str  # "torch" for `import torch.nn`, "torch.nn" for `import torch.nn as nn`
    imports: str  # "torch.nn" for both
    item: Extent
    term: int


class Import(NamedTuple):
    extent: Extent
    bindings: tuple[ImportedName, ...]
    block: int
    has_siblings: bool  # whether its suite has other statements


class BranchLayout(NamedTuple):
    """One clause of an `if` statement, or a conditional expression."""

    start: int  # of its keyword, or of the expression
    test: Extent
    body: Extent  # a statement's runs from its test to its last token
    block: int  # of the body
    statements: tuple[Extent, ...] = ()  # the simple ones in it, if it is a statement
    is_statement: bool = False


class ComparisonLayout(NamedTuple):
    left: Extent
    operator: str
    right: Extent


# How tightly the expression around another binds it. Arguments, items and statements do not.
Binding = Literal["conditional", "or", "and", "operand"]


@dataclass
class Layout:
    references: dict[int, Reference] = field(default_factory=dict)  # by where they start
    calls: dict[int, CallLayout] = field(default_factory=dict)  # by where the callee ends
    imports: list[Import] = field(default_factory=list)
    top_level: list[int] = field(default_factory=list)  # where each statement's first token is
    body: int | None = None  # the first of those after the docstring and `from __future__`
    expression_statements: set[Extent] = field(default_factory=set)
    f_strings: list[tuple[Extent, str]] = field(default_factory=list)  # with the closing quotes
    patterns: list[Extent] = field(default_factory=list)  # of `case`
    simple_statements: list[Extent] = field(default_factory=list)  # in the order of the text
    branches: list[BranchLayout] = field(default_factory=list)
    comparisons: dict[Extent, ComparisonLayout] = field(default_factory=dict)  # by either side
    items: set[Extent] = field(default_factory=set)  # of lists, tuples, sets and subscripts
    entries: dict[Extent, Extent] = field(default_factory=dict)  # of a dict: each value by its key
    bindings: dict[Extent, Binding] = field(default_factory=dict)


def read_layout(text: str) -> Layout:
    return parse(text, _LayoutVisitor)[0].layout


def _bound_parts(node: cst.BaseExpression) -> tuple[Binding, Sequence[cst.CSTNode]]:
    match node:
        case cst.IfExp():
            return "conditional", (node.body, node.test)
        case cst.BooleanOperation():
            return "or" if type(node.operator) is cst.Or else "and", (node.left, node.right)
        case cst.UnaryOperation():
            return "and" if type(node.operator) is cst.Not else "operand", (node.expression,)
        case cst.BinaryOperation():
            return "operand", (node.left, node.right)
        case cst.Comparison():
            return "operand", (node.left, *(each.comparator for each in node.comparisons))
        case cst.Attribute() | cst.Subscript() | cst.StarredElement():
            return "operand", (node.value,)
        case cst.Call():
            return "operand", (node.func,)
        case cst.Await():
            return "operand", (node.expression,)
        case cst.ListComp() | cst.SetComp() | cst.DictComp() | cst.GeneratorExp():
            return "conditional", (node.for_in.iter, *(each.test for each in node.for_in.ifs))
    return "operand", ()


class _MarkingCursor(Cursor):
    __slots__ = ("taken",)

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.taken: list[int] = []

    def take(self, token: str) -> int:
        start = super().take(token)
        self.taken.append(start)
        return start


class _LayoutVisitor(StatementVisitor):
    """Walks as the front end does, so that terms and blocks have the same numbers."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.cursor = self._marks = _MarkingCursor(text)
        self.layout = Layout()
        self._text = text
        self._extents: dict[int, Extent] = {}
        self._branch_blocks: dict[int, int] = {}  # the block that each condition opens
        self._suites: list[int] = []  # the number of statements in each that is open

    def open_branch(
        self, kind: Literal["then", "else"], condition: cst.BaseExpression | None, *test: int
    ) -> int:
        block = super().open_branch(kind, condition, *test)
        if kind == "then":
            self._branch_blocks[id(condition)] = block
        return block

    def expression(self, node: cst.BaseExpression) -> int:
        term = super().expression(node)
        extent = self._extents[id(node)] = Extent(self.start, self.cursor.at)
        if isinstance(node, cst.Name):
            start = self._marks.taken[-1 - len(node.rpar)]
            self.layout.references[start] = Reference(term, self.block)
        elif isinstance(node, cst.Call):
            callee_end = self._extents[id(node.func)].end
            arguments = tuple(
                ArgumentLayout(
                    each.keyword.value if each.keyword else each.star, self._extent(each)
                )
                for each in node.args
            )
            inside = self._text.index("(", callee_end) + 1
            end = self._marks.taken[-1 - len(node.rpar)] + 1
            self.layout.calls[callee_end] = CallLayout(inside, arguments, end)
        elif isinstance(node, cst.FormattedString):
            self.layout.f_strings.append((extent, node.end))
        self._note_parts(node, extent)
        return term

    def _note_parts(self, node: cst.BaseExpression, extent: Extent) -> None:
        layout, of = self.layout, self._extent_of
        binding, parts = _bound_parts(node)
        layout.bindings |= {self._extents[id(p)]: binding for p in parts if id(p) in self._extents}
        if isinstance(node, cst.IfExp):
            block = self._branch_blocks[id(node.test)]
            layout.branches.append(BranchLayout(extent.start, of(node.test), of(node.body), block))
        elif isinstance(node, cst.Comparison) and len(node.comparisons) == 1:
            left, (link,) = of(node.left), node.comparisons
            found = ComparisonLayout(left, OPERATORS[type(link.operator)], of(link.comparator))
            layout.comparisons |= {found.left: found, found.right: found}
        elif isinstance(node, cst.List | cst.Tuple | cst.Set):
            layout.items.update(of(e.value) for e in node.elements if type(e) is cst.Element)
        elif isinstance(node, cst.Subscript) and last_name(node.value) == "Literal":
            layout.items.update(of(e.slice.value) for e in node.slice if type(e.slice) is cst.Index)
        elif isinstance(node, cst.Dict):
            pairs = (each for each in node.elements if isinstance(each, cst.DictElement))
            layout.entries |= {of(each.key): of(each.value) for each in pairs}

    def _extent_of(self, node: cst.CSTNode) -> Extent:
        return self._extents[id(node)]

    def _add_clauses(self, node: cst.If, start: int) -> None:
        clause: cst.If | cst.Else | None = node
        while isinstance(clause, cst.If):
            test, last = self._extent_of(clause.test), self._extent_of(clause.body.body[-1])
            start = start if clause is node else self._text.rindex("elif", 0, test.start)
            lines = (each for each in clause.body.body if type(each) is cst.SimpleStatementLine)
            simple = tuple(map(self._extent_of, lines))
            body, block = Extent(test.end, last.end), self._branch_blocks[id(clause.test)]
            self.layout.branches.append(BranchLayout(start, test, body, block, simple, True))
            clause = clause.orelse

    def _extent(self, argument: cst.Arg) -> Extent:
        return self._extents[id(argument.value)]

    def _pattern(self, node: cst.CSTNode) -> list[int]:
        start = self.cursor.at
        values = super()._pattern(node)
        self.layout.patterns.append(Extent(start, self.cursor.at))
        return values

    def _statements(self, nodes: Sequence[cst.CSTNode]) -> None:
        is_top = not self._suites
        self._suites.append(len(nodes))
        for node in nodes:
            first_token, first_term, block = len(self._marks.taken), len(self.terms), self.block
            super()._statements([node])
            start = self._marks.taken[first_token]
            if is_top:
                self._add_top_level(node, start)
            elif isinstance(node, cst.Expr):
                self.layout.expression_statements.add(Extent(start, self.cursor.at))
            elif isinstance(node, cst.Import | cst.ImportFrom):
                self._add_import(node, start, first_term, block)
            extent = self._extents[id(node)] = Extent(start, self.cursor.at)
            if isinstance(node, cst.BaseSmallStatement):
                self.layout.simple_statements.append(extent)
            elif isinstance(node, cst.If):
                self._add_clauses(node, start)
        self._suites.pop()

    def _add_top_level(self, node: cst.CSTNode, start: int) -> None:
        first = node.body[0] if isinstance(node, cst.SimpleStatementLine) else None
        is_docstring = (
            not self.layout.top_level
            and isinstance(first, cst.Expr)
            and isinstance(first.value, cst.SimpleString | cst.ConcatenatedString)
        )
        module = first.module if isinstance(first, cst.ImportFrom) else None
        is_future = isinstance(module, cst.Name) and module.value == "__future__"
        if self.layout.body is None and not is_docstring and not is_future:
            self.layout.body = start
        self.layout.top_level.append(start)

    def _add_import(
        self, node: cst.Import | cst.ImportFrom, start: int, first_term: int, block: int
    ) -> None:
        if isinstance(node, cst.ImportFrom) and node.rpar is not None:
            self.cursor.take(")")
        bindings = []
        index = first_term + isinstance(node, cst.ImportFrom)
        for item in () if isinstance(node.names, cst.ImportStar) else node.names:
            term, alias = self.terms[index], item.evaluated_alias
            dotted = term.name
            if isinstance(node, cst.ImportFrom):
                dotted = f"{self.terms[first_term].name}.{dotted}"
            name = alias or term.name.partition(".")[0]
            is_package = isinstance(node, cst.Import) and not alias and "." in dotted
            index += is_package
            end = term.end
            if alias:
                end = self._text.index(alias, self._text.index("as", end) + 2) + len(alias)
            stands_for = name if is_package else dotted
            bindings.append(ImportedName(name, stands_for, dotted, Extent(term.start, end), index))
            index += 1
        has_siblings = len(self._suites) == 2 or self._suites[-2] > 1
        extent = Extent(start, self.cursor.at)
        self.layout.imports.append(Import(extent, tuple(bindings), block, has_siblings))
