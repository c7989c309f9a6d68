"""Visits expressions, in source order, and turns each into a term."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from sys import intern
from typing import Any, ClassVar, Literal

import libcst as cst
from msgspec import Struct

from obelisk_lint.languages.python.facts import (
    Block,
    FunctionFacts,
    ParameterFacts,
    ParameterMode,
    TermKind,
)
from obelisk_lint.languages.python.literals import LiteralVisitor
from obelisk_lint.languages.python.spelling import (
    OPERATORS,
    halved,
    last_name,
    target_names,
    type_tested_name,
    type_tested_names,
)

_CONSTANTS = frozenset({"True", "False", "None"})
_BRACKETS = {"list": "[]", "set": "{}", "dict": "{}"}


class Target(Struct, gc=False):
    """The left side of an assignment: visited before the value, and bound after it."""

    node: cst.BaseExpression
    start: int
    inputs: tuple[int, ...] = ()  # the object and indices that are stored into
    parts: tuple[Target, ...] = ()
    starred: bool = False


class ExpressionVisitor(LiteralVisitor):
    _signature_start = 0  # the first block that was opened in the latest signature

    def expression(self, node: cst.BaseExpression) -> int:
        visit = self._EXPRESSIONS.get(type(node)) or self._NEWER_SYNTAX[type(node).__name__]
        if not node.lpar:
            return visit(self, node)
        start = self._open_parentheses(node)
        term = visit(self, node)
        self._close_parentheses(node)
        self.start = start
        return term

    def annotation(self, node: cst.Annotation | None) -> int | None:
        if node is None:
            return None
        outer, self.in_annotation = self.block, True
        latest = len(self.blocks) - 1
        if latest >= self._signature_start and self.blocks[latest] == Block("annotation", outer):
            self.block = latest  # one serves a whole signature, as each block costs every pass
        else:
            self.open_block("annotation")
        term = self.expression(node.annotation)
        self.block, self.in_annotation = outer, False
        return term

    def _open_parentheses(self, node: cst.BaseExpression) -> int:
        return min([self.cursor.take("(") for _ in node.lpar])

    def _close_parentheses(self, node: cst.BaseExpression) -> None:
        for _ in node.rpar:
            self.cursor.take(")")

    def _operator(self, node: cst.CSTNode) -> str:
        symbol = OPERATORS[type(node)]
        for word in symbol.split():
            self.cursor.take(word)
        return symbol

    def _name(self, node: cst.Name) -> int:
        name = node.value
        self.start = self.cursor.take(name)
        if name in _CONSTANTS:
            return self.add("constant", intern(name), (), self.start)
        return self.load(name)

    # Operations

    def _attribute(self, node: cst.Attribute) -> int:
        # A name that is one object is hashed once, and the cache stores it once.
        owner, name = self.expression(node.value), intern(node.attr.value)
        self.cursor.take(name)
        return self.add("attribute", name, (owner,), self.start)

    def _call(self, node: cst.Call) -> int:
        callee = self.expression(node.func)
        start = self.start
        self.cursor.take("(")
        arguments = [self.argument(argument) for argument in node.args]
        self.cursor.take(")")
        return self.add("call", type_tested_name(node), (callee, *arguments), start)

    def argument(self, node: cst.Arg) -> int:
        if node.keyword is not None:
            name = intern(node.keyword.value)
            start = self.cursor.take(name)
            return self.add("keyword", name, (self.expression(node.value),), start)
        return self._star(node.star, node.value) if node.star else self.expression(node.value)

    def _star(self, stars: str, value: cst.BaseExpression) -> int:
        start = self.cursor.take(stars)
        return self.add("star", stars, (self.expression(value),), start)

    def _subscript(self, node: cst.Subscript) -> int:
        owner = self.expression(node.value)
        start, outer = self.start, self.in_annotation
        self.in_annotation = outer and last_name(node.value) != "Literal"  # whose strings are text
        indices = self._indices(node)
        self.in_annotation = outer
        return self.add("subscript", "", (owner, *indices), start)

    def _indices(self, node: cst.Subscript) -> list[int]:
        self.cursor.take("[")
        indices = [self._index(element.slice) for element in node.slice]
        self.cursor.take("]")
        return indices

    def _index(self, node: cst.BaseSlice) -> int:
        if type(node) is cst.Index:
            return self._star("*", node.value) if node.star else self.expression(node.value)
        assert isinstance(node, cst.Slice)
        bounds = zip("lus", (node.lower, node.upper, node.step), strict=True)
        given = {letter: self.expression(bound) for letter, bound in bounds if bound is not None}
        return self.imply("slice", "".join(given), tuple(given.values()))

    def _unary(self, node: cst.UnaryOperation) -> int:
        symbol = OPERATORS[type(node.operator)]
        start = self.cursor.take(symbol)
        return self.add("unary", symbol, (self.expression(node.expression),), start)

    def _binary(self, node: cst.BinaryOperation) -> int:
        left = self.expression(node.left)
        start = self.start
        symbol = self._operator(node.operator)
        return self.add("binary", symbol, (left, self.expression(node.right)), start)

    def _comparison(self, node: cst.Comparison) -> int:
        left = self.expression(node.left)
        first = start = self.start
        links = []
        for link in node.comparisons:
            symbol = self._operator(link.operator)
            right = self.expression(link.comparator)
            next_start = self.start
            links.append(self.add("compare", symbol, (left, right), start))
            left, start = right, next_start
        return links[0] if len(links) == 1 else self.add("boolean", "and", tuple(links), first)

    # Conditions

    def open_branch(
        self, kind: Literal["then", "else"], condition: cst.BaseExpression | None, *test: int
    ) -> int:
        """Starts the path, and the block, on which a condition has one outcome."""
        self.fork()
        block = self.open_block(kind, *test)
        for name in () if condition is None else type_tested_names(condition):
            self.refine(name, self.imply("narrowed", name, (self.load(name),)))
        return block

    def _close_inline_branch(self, outer: int) -> None:
        self.block = outer
        for name, term in self.leave().names.items():
            if self.terms[term].kind != "narrowed":  # bound with :=
                self.refine(name, term)

    def _boolean(self, node: cst.BooleanOperation) -> int:
        node = halved(node)
        left = self.expression(node.left)
        start, outer = self.start, self.block
        symbol = self._operator(node.operator)
        self.open_branch("then" if symbol == "and" else "else", node.left, left)
        right = self.expression(node.right)
        self._close_inline_branch(outer)
        return self.add("boolean", symbol, (left, right), start)

    def _conditional(self, node: cst.IfExp) -> int:
        outer = self.block
        block = self.open_branch("then", node.test)
        body = self.expression(node.body)
        start = self.start
        self._close_inline_branch(outer)
        self.cursor.take("if")
        test = self.expression(node.test)
        self.describe_block(block, test)
        self.cursor.take("else")
        self.open_branch("else", node.test, test)
        orelse = self.expression(node.orelse)
        self._close_inline_branch(outer)
        return self.add("choice", "", (test, body, orelse), start)

    # Collections

    def _element(self, node: cst.BaseElement | cst.BaseDictElement) -> int:
        if type(node) is cst.Element:
            return self.expression(node.value)
        if type(node) is cst.DictElement:
            return self._pair(node.key, node.value)
        if type(node) is cst.StarredElement:
            return self.expression(node)
        return self._star("**", node.value)

    def _starred(self, node: cst.StarredElement) -> int:
        return self._star("*", node.value)

    def _pair(self, key: cst.BaseExpression, value: cst.BaseExpression) -> int:
        first = self.expression(key)
        start = self.start
        return self.add("pair", "", (first, self.expression(value)), start)

    def _tuple(self, node: cst.Tuple) -> int:
        items, start = [], self.cursor.at
        for element in node.elements:
            items.append(self._element(element))
            start = self.start if len(items) == 1 else start
        return self.add("tuple", "", tuple(items), start)

    def _display(self, node: cst.List | cst.Set | cst.Dict) -> int:
        kind = _DISPLAYS[type(node)]
        start = self.cursor.take(_BRACKETS[kind][0])
        items = tuple([self._element(element) for element in node.elements])
        self.cursor.take(_BRACKETS[kind][1])
        return self.add(kind, "", items, start)

    def _comprehension(self, node: Any) -> int:
        kind = _COMPREHENSIONS[type(node).__name__]
        brackets = _BRACKETS.get(kind)
        start = self.cursor.take(brackets[0]) if brackets else None
        clauses: list[cst.CompFor] = [node.for_in]
        while clauses[-1].inner_for_in is not None:
            clauses.append(clauses[-1].inner_for_in)

        # The element is written before the clauses that bind and filter its variables.
        outer = self.block
        names = [name for clause in clauses for name in target_names(clause.target)]
        variables = {name: self.imply("merge", name) for name in names}
        filters = [condition.test for clause in clauses for condition in clause.ifs]
        self.fork().names.update(variables)
        blocks = [self.open_branch("then", condition) for condition in filters]
        element = self._comprehension_element(node)
        start = self.start if start is None else start
        for _ in filters:
            self.leave()
        self.leave()
        self.block = outer

        self.fork()
        tests = [test for clause in clauses for test in self._clause(clause, variables)]
        self.leave()
        for block, test in zip(blocks, tests, strict=True):
            self.describe_block(block, test)
        if brackets:
            self.cursor.take(brackets[1])
        return self.add("comprehension", kind, (element,), start)

    def _comprehension_element(self, node: Any) -> int:
        if hasattr(node, "elt"):
            return self.expression(node.elt)
        if hasattr(node, "key"):
            return self._pair(node.key, node.value)
        return self._star("**", node.value)

    def _clause(self, node: cst.CompFor, variables: dict[str, int]) -> Iterator[int]:
        """Binds a `for` clause's variables, and yields the tests of its filters."""

        def bind(name: str, term: int) -> None:
            self.feed(variables[name], [term])
            self.refine(name, variables[name])

        target, element = self.iteration(node)
        self.assign(target, element, bind)
        for condition in node.ifs:
            self.cursor.take("if")
            yield self.expression(condition.test)

    def iteration(self, node: cst.For | cst.CompFor) -> tuple[Target, int]:
        if node.asynchronous is not None:
            self.cursor.take("async")
        self.cursor.take("for")
        target = self.target(node.target)
        self.cursor.take("in")
        return target, self.add("element", "", (self.expression(node.iter),), self.start)

    # Assignment

    def target(self, node: cst.BaseExpression, starred: bool = False) -> Target:
        if node.lpar:
            self._open_parentheses(node)
        if type(node) is cst.Name:
            target = Target(node, self.cursor.take(node.value), starred=starred)
        elif type(node) is cst.Attribute:
            owner = self.expression(node.value)
            self.cursor.take(node.attr.value)
            target = Target(node, self.start, (owner,))
        elif type(node) is cst.Subscript:
            owner = self.expression(node.value)
            target = Target(node, self.start, (owner, *self._indices(node)))
        elif isinstance(node, cst.Tuple | cst.List):
            parts = [self.target(e.value, type(e) is cst.StarredElement) for e in node.elements]
            start = parts[0].start if parts else self.cursor.at
            target = Target(node, start, parts=tuple(parts), starred=starred)
        else:
            raise SyntaxError("cannot assign to this expression")
        if node.rpar:
            self._close_parentheses(node)
        return target

    def assign(
        self, target: Target, value: int, bind: Callable[[str, int], None] | None = None
    ) -> None:
        node = target.node
        if type(node) is cst.Name:
            (bind or self.bind)(node.value, value)
        elif type(node) is cst.Attribute:
            name = node.attr.value
            store = self.add("store", name, (*target.inputs, value), target.start)
            self.store_field(node.value, name, value)
            if name in ("requires_grad", "data") and getattr(node.value, "value", "") != "self":
                self.update(node.value, self.imply("mutated", name, (target.inputs[0], store)))
        elif type(node) is cst.Subscript:
            owner, *indices = target.inputs
            stored = self.add("store_item", "", (owner, value, *indices), target.start)
            self.update(node.value, stored)
        else:
            offset = 0
            for position, part in enumerate(target.parts):
                name = "*" if part.starred else str(position - offset)
                offset = len(target.parts) if part.starred else offset
                self.assign(part, self.add("item", name, (value,), target.start), bind)

    def update(self, holder: cst.BaseExpression, term: int) -> None:
        """Notes what a variable, or a field of `self`, holds after a change in place."""
        if type(holder) is cst.Name:
            self.refine(holder.value, term)
        elif type(holder) is cst.Attribute:
            self.store_field(holder.value, holder.attr.value, term)

    def store_field(self, owner: cst.BaseExpression, name: str, value: int) -> None:
        scope = self.scope
        while scope.receiver is None and scope.parent is not None:
            scope = scope.parent
        if type(owner) is cst.Name and owner.value == scope.receiver:
            scope.stores.append((name, value))

    def _walrus(self, node: cst.NamedExpr) -> int:
        target = self.target(node.target)
        value = self.expression(node.value)
        self.assign(target, value)
        self.start = target.start
        return value

    # Functions

    def signature(self, node: cst.Parameters) -> list[ParameterFacts]:
        """Visits the parameters in the scope around the function, where their defaults run."""
        self._signature_start = len(self.blocks)
        groups: list[tuple[ParameterMode, Sequence[object]]] = [
            ("positional", [*node.posonly_params, *node.params]),
            ("*", [node.star_arg]),
            ("keyword", node.kwonly_params),
            ("**", [node.star_kwarg]),
        ]
        return [
            self._parameter(parameter, mode)
            for mode, group in groups
            for parameter in group
            if type(parameter) is cst.Param
        ]

    def _parameter(self, node: cst.Param, mode: ParameterMode) -> ParameterFacts:
        name = intern(node.name.value)
        term = self.add("parameter", name, (), self.cursor.take(name))
        annotation = self.annotation(node.annotation)
        default = None if node.default is None else self.expression(node.default)
        return ParameterFacts(name, term, mode, annotation, default)

    def open_function(self, term: int, parameters: Sequence[ParameterFacts]) -> None:
        self.open_scope("function", term)
        for parameter in parameters:
            self.bind(parameter.name, parameter.term)

    def close_function(
        self,
        parameters: Sequence[ParameterFacts],
        decorators: tuple[int, ...] = (),
        annotation: int | None = None,
    ) -> None:
        scope, end = self.scope, len(self.terms)
        self.close_scope()
        for name, value in scope.stores:
            self.scope.fields[name].append(value)
        owner = self.scope.term if self.scope.kind == "class" else None
        outcomes = tuple(scope.returns), tuple(scope.yields)
        self.functions[scope.term] = FunctionFacts(
            end, self.cursor.at, owner, tuple(parameters), decorators, annotation, *outcomes
        )

    def _lambda(self, node: cst.Lambda) -> int:
        start, outer = self.cursor.take("lambda"), self.block
        term = self.add("function", "<lambda>", (), start)
        parameters = self.signature(node.params)
        self.open_function(term, parameters)
        self.scope.returns.append(self.expression(node.body))
        self.close_function(parameters)
        self.start, self.block = start, outer
        return term

    def _await(self, node: cst.Await) -> int:
        start = self.cursor.take("await")
        term = self.expression(node.expression)
        self.start = start
        return term

    def _yield(self, node: cst.Yield) -> int:
        start = self.cursor.take("yield")
        if isinstance(node.value, cst.From):
            self.cursor.take("from")
            self.scope.yields.append(self.imply("element", "", (self.expression(node.value.item),)))
        elif node.value is not None:
            self.scope.yields.append(self.expression(node.value))
        return self.add("unknown", "", (), start)

    _EXPRESSIONS: ClassVar[dict[type, Callable[[Any, Any], int]]] = {
        cst.Name: _name,
        cst.Integer: LiteralVisitor.number,
        cst.Float: LiteralVisitor.number,
        cst.Imaginary: LiteralVisitor.number,
        cst.Ellipsis: LiteralVisitor.ellipsis,
        cst.SimpleString: LiteralVisitor.string,
        cst.ConcatenatedString: LiteralVisitor.concatenated,
        cst.FormattedString: LiteralVisitor.formatted,
        cst.Attribute: _attribute,
        cst.Call: _call,
        cst.Subscript: _subscript,
        cst.UnaryOperation: _unary,
        cst.BinaryOperation: _binary,
        cst.Comparison: _comparison,
        cst.BooleanOperation: _boolean,
        cst.IfExp: _conditional,
        cst.StarredElement: _starred,
        cst.Tuple: _tuple,
        cst.List: _display,
        cst.Set: _display,
        cst.Dict: _display,
        cst.ListComp: _comprehension,
        cst.SetComp: _comprehension,
        cst.DictComp: _comprehension,
        cst.GeneratorExp: _comprehension,
        cst.NamedExpr: _walrus,
        cst.Lambda: _lambda,
        cst.Await: _await,
        cst.Yield: _yield,
    }
    # By name, since not every supported libcst has these classes.
    _NEWER_SYNTAX: ClassVar[dict[str, Callable[[Any, Any], int]]] = {
        "TemplatedString": LiteralVisitor.formatted,
        "StarredDictComp": _comprehension,
    }


_DISPLAYS: dict[type, TermKind] = {cst.List: "list", cst.Set: "set", cst.Dict: "dict"}
_COMPREHENSIONS = {
    "ListComp": "list",
    "SetComp": "set",
    "DictComp": "dict",
    "StarredDictComp": "dict",
    "GeneratorExp": "generator",
}
