"""Tells what a name in C++ stands for: the values assigned to it, or a parameter."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from obelisk_lint.languages.cuda.functions import KEYWORDS, parameter_name
from obelisk_lint.languages.cuda.outline import CppDefinition, CppOutline
from obelisk_lint.languages.cuda.tokens import END_OF_DIRECTIVE, TokenList

_ENDS = frozenset({";", ",", ")", "]", "{", "}", ">", END_OF_DIRECTIVE, ""})
_CHANGES = frozenset({"+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="})
_NOT_TYPES = frozenset({"return", "else", "struct", "class", "enum", "namespace", "union", "new"})
_CONSTRUCTED = frozenset({"dim3", "int", "unsigned", "size_t"})  # as in `dim3 block(32)`
_MAX_VALUE = 96  # tokens
_MAX_RIVALS = 8


class CppAssignment(NamedTuple):
    at: int  # the name
    value: range


class CppParameter(NamedTuple):
    owner: CppDefinition
    position: int
    is_of_template: bool


class Scopes:
    """A scope is a whole function, class or macro, or else the file. Blocks are not told apart."""

    def __init__(self, source: TokenList, outline: CppOutline) -> None:
        self.source = source
        self.outline = outline
        self.assignments: dict[str, list[CppAssignment]] = {}
        self.classes: dict[str, list[CppDefinition]] = {}
        self._scoped: dict[tuple[CppDefinition | None, str], list[CppAssignment]] = {}
        self._changed: set[tuple[CppDefinition | None, str]] = set()
        self._parameters: dict[tuple[CppDefinition, str], CppParameter] = {}
        self._uses: dict[str, list[int]] = {}
        for definition in (*outline.definitions, *outline.macros):
            self._note_definition(definition)
        for index, token in enumerate(source.tokens):
            if token.isidentifier():
                self._note_name(index, token)

    def meaning(self, index: int) -> CppParameter | list[CppAssignment]:
        """Return what the name at a token stands for. An empty list is unknown."""
        name, scope = self.source.tokens[index], self.outline.around(index)
        for _ in range(_MAX_RIVALS):
            if not scope:
                break
            if (scope, name) in self._changed:
                return []
            if (scope, name) in self._parameters:
                return self._parameters[scope, name]
            if (scope, name) in self._scoped:
                return self.member(scope, name, index)
            scope = scope.parent
        if (None, name) in self._scoped:
            return self.member(None, name, index)
        # It may be inherited, or be a variable of the function that a macro is used in.
        only, user = self.assignments.get(name, []), self.outline.around(index)
        owner = self.outline.around(only[0].at) if len(only) == 1 else None
        if owner and (owner.kind == "class" or (user and user.kind == "macro")):
            return self.member(owner, name, index)
        return []

    def member(self, scope: CppDefinition | None, name: str, user: int) -> list[CppAssignment]:
        """Return the last assignment before a use, and its rivals in the same `#if`."""
        found = [] if (scope, name) in self._changed else self._scoped.get((scope, name), [])
        end = max(1, bisect_left(found, user, key=lambda each: each.at))
        kept: list[CppAssignment] = []
        arms = set()
        for each in reversed(found[max(0, end - _MAX_RIVALS) : end]):
            arm = self.source.branch_of[each.at]
            if arm in arms or (kept and arm is self.source.branch_of[user]):
                break
            kept.append(each)
            arms.add(arm)
        return kept

    def defines(self, name: str) -> bool:
        return name in self._uses or name in self.assignments

    def is_included(self, index: int) -> bool:
        """Whether only another file can give the name at a token its value."""
        name = self.source.tokens[index]
        return name.isidentifier() and not self.defines(name) and not self.meaning(index)

    def is_shared(self, index: int) -> bool:
        """Whether other files can see the name that is assigned at a token."""
        around = self.outline.around(index)
        return around is None or around.kind != "function"

    def uses(self, definition: CppDefinition) -> Iterator[int]:
        """Yield where it is called or instantiated, other than by itself."""
        for index in self._uses[definition.name]:
            if not definition.start <= index < definition.body.stop:
                yield index

    def argument(self, parameter: CppParameter, use: int) -> range | None:
        """Return what a use gives a parameter, or else the parameter's default."""
        source, opener = self.source, use + 1
        if not parameter.is_of_template:
            for skipped in ("<", "<<<"):
                opener = source.closer(opener) + 1 if source.at(opener) == skipped else opener
        is_given = source.at(opener) == ("<" if parameter.is_of_template else "(")
        given = source.arguments(opener) if is_given else []
        return given[parameter.position] if parameter.position < len(given) else None

    def default(self, parameter: CppParameter) -> range | None:
        owner = parameter.owner
        declared = owner.template_parameters if parameter.is_of_template else owner.parameters
        part = declared[parameter.position]
        equals = (index for index in self.source.outermost(part) if self.source.at(index) == "=")
        return next((range(index + 1, part.stop) for index in equals), None)

    def _note_definition(self, definition: CppDefinition) -> None:
        self._uses[definition.name] = []
        if definition.kind == "class":
            self.classes.setdefault(definition.name, []).append(definition)
        elif definition.kind == "macro" and definition.body and not definition.parameters:
            self._assign(None, definition.at, definition.body)
        lists = ((definition.parameters, False), (definition.template_parameters, True))
        for declared, is_of_template in lists:
            for position, part in enumerate(declared):
                parameter = CppParameter(definition, position, is_of_template)
                self._parameters[definition, parameter_name(self.source, part)] = parameter

    def _note_name(self, index: int, name: str) -> None:
        at = self.source.at
        before, after = at(index - 1), at(index + 1)
        if name in self._uses and after in ("(", "<", "<<<"):
            self._uses[name].append(index)
        if name == "typedef" and (value := self._value_from(index + 1)):
            self._assign(self.outline.around(index), value.stop - 1, value[:-1])
        elif name in KEYWORDS:
            return
        elif after in _CHANGES or self._is_stepped(index):
            self._changed.add((self.outline.around(index), name))
        elif self._is_assigned(index) and (value := self._value_from(index + 2)):
            scope = self.outline.around(index)
            is_declared = before == "," or (before.isidentifier() and before not in _NOT_TYPES)
            if not is_declared and (scope, name) in self._scoped:
                self._changed.add((scope, name))
            self._assign(scope, index, value)

    def _is_stepped(self, index: int) -> bool:
        at = self.source.at
        return any(at(index + side) == at(index + 2 * side) in ("+", "-") for side in (1, -1))

    def _is_assigned(self, index: int) -> bool:
        before, after = self.source.at(index - 1), self.source.at(index + 1)
        if after == "{":
            return before.isidentifier() and before not in _NOT_TYPES
        return after == "=" or (after == "(" and before in _CONSTRUCTED and self._is_local(index))

    def _is_local(self, index: int) -> bool:
        around = self.outline.around(index)
        return around is not None and around.kind == "function" and index in around.body

    def _value_from(self, start: int) -> range:
        end = start
        while self.source.at(end) not in _ENDS or self._compares(end):
            end = self.source.directives.get(end, self.source.closer(end)) + 1
            if end > start + _MAX_VALUE:
                return range(0)
        return range(start, end)

    def _compares(self, index: int) -> bool:
        """Tell a `>` that compares from the one that ends a template's parameters."""
        if self.source.at(index) != ">":
            return False
        around = self.outline.around(index)
        return around is None or index in around.body

    def _assign(self, scope: CppDefinition | None, index: int, value: range) -> None:
        name, assignment = self.source.tokens[index], CppAssignment(index, value)
        self.assignments.setdefault(name, []).append(assignment)
        if self.source.at(index - 1) not in (".", "->"):
            self._scoped.setdefault((scope, name), []).append(assignment)
