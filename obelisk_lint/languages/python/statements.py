"""Visits statements: binds names, and follows the paths through each scope."""

from __future__ import annotations

from collections.abc import Callable, Sequence, Set
from typing import Any, ClassVar

import libcst as cst
from msgspec.structs import replace

from obelisk_lint.languages.python.builder import Layer
from obelisk_lint.languages.python.expressions import ExpressionVisitor
from obelisk_lint.languages.python.facts import Body, ClassFacts, Facts, ParameterFacts
from obelisk_lint.languages.python.spelling import OPERATORS, documented_tensors, last_name

# Methods that change what their object holds, besides PyTorch's, which end in an underscore.
_MUTATORS = frozenset(
    {"append", "appendleft", "extend", "insert", "add", "update", "setdefault", "add_module"}
    | {"to", "cpu", "cuda", "double", "float", "half", "bfloat16"}
)
# self.register_buffer("name", value) and its kin make an attribute with no assignment.
_DECLARING_PREFIXES = ("register_", "add_")
_EXITS = frozenset({"exit", "_exit"})


class StatementVisitor(ExpressionVisitor):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._star_imports: list[int] = []
        self._bodies: list[Body] = []
        self._globals_rebound = 0  # by `global` statements so far

    def facts(self, module: cst.Module) -> Facts:
        self._statements(module.body)
        names = self.exports()
        self.close_scope()
        self.cursor.finish()
        return Facts(
            tuple(self.terms),
            tuple(self.blocks),
            self.functions,
            self.classes,
            names,
            tuple(self._star_imports),
            tuple(self.cursor.directives),
            tuple(self._bodies),
        )

    def _statements(self, nodes: Sequence[cst.CSTNode]) -> None:
        for node in nodes:
            self._STATEMENTS[type(node).__name__](self, node)

    def _line(self, node: cst.SimpleStatementLine) -> None:
        self._statements(node.body)

    def _clause_body(self, keyword: str, node: cst.Else | cst.Finally | None) -> None:
        if node is not None:
            self.cursor.take(keyword)
            self._statements(node.body.body)

    def _optional(self, node: cst.BaseExpression | None) -> tuple[int, ...]:
        return () if node is None else (self.expression(node),)

    def _async(self, node: cst.FunctionDef | cst.With) -> None:
        if node.asynchronous is not None:
            self.cursor.take("async")

    # Simple statements

    def _expression_statement(self, node: cst.Expr) -> None:
        value = node.value
        if type(value) is cst.SimpleString and not value.lpar:  # prose
            self.cursor.take(value.value)
            return
        term = self.expression(value)
        if type(value) is cst.Call:
            self._side_effects(value, term)

    def _side_effects(self, node: cst.Call, call: int) -> None:
        name = last_name(node.func) or ""
        callee, *arguments = self.terms[call].inputs
        if name in _EXITS:
            self._stop()
        elif name == "setattr" and node.args:
            self._declare_field(node.args[0].value, arguments[1:])
        elif type(node.func) is cst.Attribute:
            if name.startswith(_DECLARING_PREFIXES):
                self._declare_field(node.func.value, arguments)
            self._add_layers(node.func.value, name, arguments)
            if name in _MUTATORS or (name.endswith("_") and not name.endswith("__")):
                before = self.terms[callee].inputs[0]
                self.update(node.func.value, self.imply("mutated", name, (before, call)))

    def _add_layers(self, owner: cst.BaseExpression, method: str, arguments: Sequence[int]) -> None:
        """What a subclass of a container puts into itself is kept as a field with no name."""
        is_super = type(owner) is cst.Call and last_name(owner.func) == "super"
        if is_super and method == "__init__" and self.scope.receiver is not None:
            for argument in arguments:
                if self.terms[argument].kind != "keyword":
                    self.store_field(cst.Name(self.scope.receiver), "", argument)
        elif method in ("append", "add_module") and arguments:
            self.store_field(owner, "", arguments[-1])

    def _declare_field(self, owner: cst.BaseExpression, arguments: Sequence[int]) -> None:
        terms = self.terms
        values = [terms[i].inputs[0] if terms[i].kind == "keyword" else i for i in arguments[:2]]
        if len(values) == 2 and terms[values[0]].kind == "str":
            self.store_field(owner, terms[values[0]].name, values[1])

    def _assign(self, node: cst.Assign) -> None:
        targets = [self.target(target.target) for target in node.targets]
        value = self.expression(node.value)
        for target in targets:
            self.assign(target, value)

    def _annotated_assign(self, node: cst.AnnAssign) -> None:
        target = self.target(node.target)
        annotation = self.annotation(node.annotation)
        assert annotation is not None
        self.assign(target, self.imply("declared", "", (annotation, *self._optional(node.value))))

    def _augmented_assign(self, node: cst.AugAssign) -> None:
        target = self.target(node.target)
        if type(node.target) is cst.Name:
            before = self.load(node.target.value)
        elif type(node.target) is cst.Attribute:
            before = self.add("attribute", node.target.attr.value, target.inputs, target.start)
        else:
            before = self.add("subscript", "", target.inputs, target.start)
        symbol = OPERATORS[type(node.operator)]
        self.cursor.take(f"{symbol}=")
        inputs = before, self.expression(node.value)
        self.assign(target, self.add("inplace", symbol, inputs, target.start))

    def _return(self, node: cst.Return) -> None:
        start = self.cursor.take("return")
        for value in self._optional(node.value):
            self.add("return", "", (value,), start)
            self.scope.returns.append(value)
        self.scope.layer.ended = True

    def _raise(self, node: cst.Raise) -> None:
        self.cursor.take("raise")
        self._optional(node.exc)
        if node.cause is not None:
            self.cursor.take("from")
            self.expression(node.cause.item)
        self._stop()

    def _stop(self) -> None:
        self.imply("raise")
        self.scope.layer.ended = True

    def _assert(self, node: cst.Assert) -> None:
        self.cursor.take("assert")
        test, outer = self.expression(node.test), self.block
        self.open_branch("else", None, test)
        self._optional(node.msg)
        self._stop()
        self.leave()
        self.block = outer
        self.open_branch("then", node.test, test)
        self.join([self.leave()])

    def _delete(self, node: cst.Del) -> None:
        self.cursor.take("del")
        self.target(node.target)

    def _pass(self, node: cst.Pass) -> None:
        self.cursor.take("pass")

    def _jump(self, node: cst.Break | cst.Continue) -> None:
        self.cursor.take(type(node).__name__.lower())
        self.jump()

    def _outer_names(self, node: cst.Global | cst.Nonlocal) -> None:
        self.cursor.take(type(node).__name__.lower())
        home = self.module if isinstance(node, cst.Global) else self.scope.enclosing()
        self._globals_rebound += home is self.module
        for item in node.names:
            self.cursor.take(item.name.value)
            if home is not None and home is not self.scope:
                self.scope.outer[item.name.value] = home

    def _type_alias(self, node: cst.TypeAlias) -> None:
        self.cursor.take("type")
        self.cursor.take(node.name.value)
        self._type_parameters(node.type_parameters)
        value = self.annotation(cst.Annotation(node.value))
        assert value is not None
        self.bind(node.name.value, value)

    def _type_parameters(self, node: cst.TypeParameters | None) -> None:
        for parameter in node.params if node is not None else ():
            self.cursor.take(parameter.param.name.value)
            self._optional(getattr(parameter.param, "bound", None))
            self._optional(parameter.default)

    # Imports

    def _dotted_name(self, node: cst.BaseExpression) -> str:
        if type(node) is cst.Attribute:
            prefix = self._dotted_name(node.value)
            self.cursor.take(node.attr.value)
            return f"{prefix}.{node.attr.value}"
        assert isinstance(node, cst.Name)
        self.start = self.cursor.take(node.value)
        return node.value

    def _alias(self, node: cst.ImportAlias) -> str | None:
        if node.asname is None:
            return None
        self.cursor.take("as")
        return self._dotted_name(node.asname.name)

    def _import(self, node: cst.Import) -> None:
        self.cursor.take("import")
        for item in node.names:
            name = self._dotted_name(item.name)
            term = self.add("import", name, (), self.start)
            package = name.partition(".")[0]
            if alias := self._alias(item):
                self.bind(alias, term)
            else:
                self.bind(package, term if package == name else self.imply("import", package))

    def _import_from(self, node: cst.ImportFrom) -> None:
        start = self.cursor.take("from")
        name = "" if node.module is None else self._dotted_name(node.module)
        module = self.add("import", "." * len(node.relative) + name, (), start)
        self.cursor.take("import")
        if isinstance(node.names, cst.ImportStar):
            self.cursor.take("*")
            self._star_imports.append(module)
            return
        for item in node.names:
            name = self._dotted_name(item.name)
            term = self.add("member", name, (module,), self.start)
            self.bind(self._alias(item) or name, term)

    # Branches and loops

    def _if(self, node: cst.If, keyword: str = "if") -> None:
        self.cursor.take(keyword)
        test, outer = self.expression(node.test), self.block
        self.open_branch("then", node.test, test)
        self._statements(node.body.body)
        then, then_block = self.leave(), self.block
        self.block = outer
        self.open_branch("else", node.test, test)
        if isinstance(node.orelse, cst.If):
            self._if(node.orelse, "elif")
        else:
            self._clause_body("else", node.orelse)
        otherwise = self.leave()
        self.join([then, otherwise], test)
        # When one branch leaves, the code that follows runs only after the other.
        if then.ended == otherwise.ended:
            self.block = outer
        elif otherwise.ended:
            self.block = then_block

    def _for(self, node: cst.For) -> None:
        target, element = self.iteration(node)
        outer = self.block
        self.open_loop()
        self.assign(target, element)
        self._loop_body(node, outer)

    def _while(self, node: cst.While) -> None:
        self.cursor.take("while")
        outer = self.block
        self.open_loop()
        self.expression(node.test)
        self._loop_body(node, outer)

    def _loop_body(self, node: cst.For | cst.While, outer: int) -> None:
        self._statements(node.body.body)
        self.close_loop()
        self.block = outer
        if node.orelse is not None:
            self.fork()
            self._clause_body("else", node.orelse)
            self.join([self.leave(), Layer()])
            self.block = outer

    def _with(self, node: cst.With) -> None:
        self._async(node)
        self.cursor.take("with")
        outer = self.block
        for item in node.items:
            manager = self.expression(item.item)
            self.open_block("with", manager)
            if item.asname is not None:
                self.cursor.take("as")
                self.assign(self.target(item.asname.name), self.imply("entered", "", (manager,)))
        self._statements(node.body.body)
        self.block = outer

    def _try(self, node: cst.Try | cst.TryStar) -> None:
        self.cursor.take("try")
        outer = self.block
        block = self.open_block("try")
        self.fork()
        self._statements(node.body.body)
        body = self.leave()
        handled: list[int] = []
        paths = []
        for handler in node.handlers:
            self.block = outer
            self.cursor.take("except")
            exceptions = self._optional(handler.type) or (self.imply("global", "BaseException"),)
            handled += exceptions
            self.open_block("except", *exceptions)
            self.fork()
            if handler.name is not None:
                self.cursor.take("as")
                self.bind(self._dotted_name(handler.name.name), self.imply("constant", "exception"))
            self._statements(handler.body.body)
            paths.append(self.leave())
        self.describe_block(block, *handled)
        self.block = outer
        if node.orelse is not None:
            self.blocks.append(self.blocks[block])  # runs only if nothing was raised
            self.block, self.scope.layer = len(self.blocks) - 1, body
            self._clause_body("else", node.orelse)
            self.leave()
        self.block = outer
        self.join([body, *paths])
        self._clause_body("finally", node.finalbody)

    def _match(self, node: cst.Match) -> None:
        self.cursor.take("match")
        subject, outer = self.expression(node.subject), self.block
        paths = [Layer()]
        for case in node.cases:
            self.cursor.take("case")
            self.fork()
            options = self.imply("tuple", "", tuple(self._pattern(case.pattern)))
            test = self.imply("compare", "in", (subject, options))
            if case.guard is not None:
                self.cursor.take("if")
                test = self.imply("boolean", "and", (test, self.expression(case.guard)))
            unmatched = self.block
            self.open_block("then", test)
            self._statements(case.body.body)
            paths.append(self.leave())
            self.block = unmatched
            self.open_block("else", test)
        self.block = outer
        self.join(paths)

    def _pattern(self, node: cst.CSTNode) -> list[int]:
        """Binds a pattern's captures, and returns the values that it matches."""
        if isinstance(node, cst.MatchValue | cst.MatchSingleton):
            return [self.expression(node.value)]
        if isinstance(node, cst.MatchOr):
            return [value for option in node.patterns for value in self._pattern(option.pattern)]
        captured = getattr(node, "name", None) or getattr(node, "rest", None)
        for child in node.children:
            if type(child) is cst.Name and child is captured:
                if getattr(node, "pattern", None) is not None:
                    self.cursor.take("as")
                self.bind(self._dotted_name(child), self.imply("unknown"))
            elif isinstance(child, cst.BaseExpression):
                self.expression(child)
            elif type(child).__name__.startswith("Match"):
                self._pattern(child)
        return [self.imply("unknown")]

    # Definitions

    def _decorators(self, node: cst.FunctionDef | cst.ClassDef) -> tuple[int, ...]:
        return tuple([self.expression(decorator.decorator) for decorator in node.decorators])

    def _function(self, node: cst.FunctionDef) -> None:
        decorators = self._decorators(node)
        self._async(node)
        self.cursor.take("def")
        name, outer = node.name.value, self.block
        term = self.add("function", name, (), self.cursor.take(name))
        self._type_parameters(node.type_parameters)
        parameters = self.signature(node.params)
        annotation = self.annotation(node.returns)
        markers = {last_name(decorator.decorator) for decorator in node.decorators}
        is_method = self.scope.kind == "class" and "staticmethod" not in markers
        self.open_function(term, parameters)
        if is_method and parameters:
            self.scope.receiver = parameters[0].name
        start, first_term, block = self.cursor.at, len(self.terms), self.block
        scope, rebound = self.scope, self._globals_rebound
        documented = self._body(node.body, parameters)
        if scope.enclosing() is self.module and rebound == self._globals_rebound:
            blocks, stores = range(block, len(self.blocks)), tuple(scope.stores)
            self._bodies.append(Body(term, start, first_term, blocks, scope.receiver, stores))
        parameters = [
            replace(each, documented_tensor=True) if each.name in documented else each
            for each in parameters
        ]
        self.close_function(parameters, decorators, annotation)
        self.block = outer
        if not markers & {"setter", "deleter"}:  # the name still stands for the getter
            self.bind(name, term)

    def _body(self, node: cst.BaseSuite, parameters: Sequence[ParameterFacts]) -> Set[str]:
        """Returns the names that its docstring gives as tensors."""
        self._statements(node.body)
        return documented_tensors(node)

    def _class(self, node: cst.ClassDef) -> None:
        decorators = self._decorators(node)
        self.cursor.take("class")
        name, outer = node.name.value, self.block
        term = self.add("class", name, (), self.cursor.take(name))
        self._type_parameters(node.type_parameters)
        bases = tuple([self.argument(base) for base in node.bases])
        for keyword in node.keywords:
            self.argument(keyword)
        scope = self.open_scope("class", term)
        self._statements(node.body.body)
        fields = {field: tuple(stores) for field, stores in scope.fields.items()}
        self.classes[term] = ClassFacts(bases, decorators, self.exports(), fields)
        self.close_scope()
        self.block = outer
        self.bind(name, term)

    # By name, since not every supported libcst has the lazy imports.
    _STATEMENTS: ClassVar[dict[str, Callable[[Any, Any], None]]] = {
        "SimpleStatementLine": _line,
        "Expr": _expression_statement,
        "Assign": _assign,
        "AnnAssign": _annotated_assign,
        "AugAssign": _augmented_assign,
        "Return": _return,
        "Raise": _raise,
        "Assert": _assert,
        "Del": _delete,
        "Pass": _pass,
        "Break": _jump,
        "Continue": _jump,
        "Global": _outer_names,
        "Nonlocal": _outer_names,
        "TypeAlias": _type_alias,
        "Import": _import,
        "LazyImport": _import,
        "ImportFrom": _import_from,
        "LazyImportFrom": _import_from,
        "If": _if,
        "For": _for,
        "While": _while,
        "With": _with,
        "Try": _try,
        "TryStar": _try,
        "Match": _match,
        "FunctionDef": _function,
        "ClassDef": _class,
    }
