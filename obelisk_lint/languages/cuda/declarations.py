"""Finds the names that C++ declares, and their scopes, from its tokens alone.

Without the types, `a * b` can be a product or a pointer. What is in doubt is taken for a use.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Literal, NamedTuple

from obelisk_lint.languages.cuda.tokens import END_OF_DIRECTIVE, TokenList, directive_name

_TAGS = frozenset({"struct", "class", "union", "enum"})
_QUALIFIERS = frozenset({"const", "volatile", "__restrict__", "__restrict"})
_SPECIFIERS = frozenset(
    {"static", "inline", "extern", "constexpr", "typedef", "typename", "virtual", "friend"}
    | {"public", "private", "protected", "template", "thread_local", "mutable"}
)
_BEFORE_A_USE = frozenset(
    {"return", "else", "case", "do", "goto", "new", "delete", "throw", "sizeof", "operator"}
    | {"defined", "and", "or", "not", "namespace", *_SPECIFIERS, *_TAGS}
)
_AFTER_A_NAME = frozenset({"(", "=", ";", ",", ")", "[", "{", ":", "final"})
_ENDS_A_HEAD = frozenset({";", "{", "}", END_OF_DIRECTIVE, ""})
_AFTER_PARAMETERS = frozenset({"const", "noexcept", "override", "mutable", "final"})
_LONGEST = 64  # tokens of a type or a head; a bound on every search keeps the whole linear


class CppScope(NamedTuple):
    kind: Literal["namespace", "class", "enum", "parameters", "arguments", "block"]
    names: tuple[str, ...]  # of the namespaces around it, and of a class or a scoped enum
    end: int  # the index of its last token
    function: int = -1  # where the outermost block around it starts

    @property
    def is_local(self) -> bool:
        return self.kind in ("parameters", "arguments", "block")


class CppDeclaration(NamedTuple):
    name: str
    at: int
    scope: CppScope
    is_macro: bool = False


class Declarations:
    def __init__(self, source: TokenList) -> None:
        self._source = source
        self.found: list[CppDeclaration] = []
        self.scope_of: list[CppScope] = []  # of each token
        stack = [top := CppScope("namespace", (), len(source.tokens))]
        in_directive = False
        for index, token in enumerate(source.tokens):
            while stack[-1].end < index:
                stack.pop()
            self.scope_of.append(scope := stack[-1])
            if token in ("{", "(") and index in source.partner:
                stack.append(self._opened(index, scope, in_directive))
            elif token == END_OF_DIRECTIVE or token[0] == "#":
                in_directive = token != END_OF_DIRECTIVE
            elif token.isidentifier():
                if directive_name(source.at(index - 1)) == "define":
                    self.found.append(CppDeclaration(token, index, top, is_macro=True))
                elif self._is_declared(index, scope):
                    self.found.append(CppDeclaration(token, index, self._reach(scope)))

    def _reach(self, scope: CppScope) -> CppScope:
        """A parameter is known in the body that follows."""
        if scope.kind != "parameters":
            return scope
        after = scope.end + 1
        body = next((i for i in range(after, after + _LONGEST) if self._ends_a_head(i)), after)
        end = self._source.partner.get(body, body) if self._source.at(body) == "{" else body
        return scope._replace(end=end)

    def _ends_a_head(self, index: int) -> bool:
        return self._source.at(index) in _ENDS_A_HEAD

    def _opened(self, opener: int, outer: CppScope, in_directive: bool) -> CppScope:
        source, end = self._source, self._source.partner[opener]
        inner = outer._replace(end=end)
        if outer.is_local and source.at(opener) == "(":
            is_a_lambda = source.at(opener - 1) == "]"
            return inner._replace(kind="parameters" if is_a_lambda else "arguments")
        before = range(opener - 1, opener - _LONGEST, -1)
        start = next((i for i in before if self._ends_a_head(i)), before.stop) + 1
        head = source.tokens[start:opener]
        if source.at(opener) == "(":
            return inner._replace(kind="arguments" if in_directive or "=" in head else "parameters")
        if "namespace" in head:
            names = filter(str.isidentifier, head[head.index("namespace") + 1 :])
            return inner._replace(kind="namespace", names=(*outer.names, *names))
        if head[-2:] == ["extern", '"C"']:
            return inner
        if _TAGS.isdisjoint(head) or head[-1] in (")", "=", *_AFTER_PARAMETERS - {"final"}):
            return inner._replace(kind="block", function=_outermost(outer, opener))
        name = _class_name(head)
        if "enum" not in head:
            return inner._replace(kind="class", names=(*outer.names, name))
        is_scoped = "class" in head or "struct" in head
        return inner._replace(kind="enum", names=(*outer.names, *[name] * is_scoped))

    def _is_declared(self, index: int, scope: CppScope) -> bool:
        at = self._source.at
        before, after = at(index - 1), at(index + 1)
        if scope.kind == "enum":
            return before in ("{", ",", END_OF_DIRECTIVE)
        if after not in _AFTER_A_NAME:
            return False
        if after == "(" and at(self._source.partner.get(index + 1, index) + 1) == "(":
            return False  # the type in `type (*name)(...)`
        if before == ")":  # struct __align__(4) name {
            before = at(self._source.partner.get(index - 1, 0) - 2)
            return before in _TAGS and after in ("{", ":")
        if before in _TAGS:
            return after in ("{", ":", "final")
        if before == "}":  # typedef struct { ... } name;
            return after == ";" and not scope.is_local
        if scope.kind == "arguments" and after not in ("=", ":"):  # but those of `for` and `if`
            return False
        return self._follows_a_type(index, scope)

    def _follows_a_type(self, index: int, scope: CppScope) -> bool:
        at, last = self._source.at, index - 1
        while at(last) in _QUALIFIERS or at(last) in ("*", "&", "&&"):
            last -= 1
        if at(last) in (">", ">>"):
            last = self._template_name(last)
        if not at(last).isidentifier() or at(last) in _BEFORE_A_USE:
            return False
        if directive_name(at(last - 1)) == "define":
            return False
        if last == index - 1:  # a macro with no semicolon may come before a call
            return not (scope.is_local and at(index + 1) == "(" and at(last).isupper())
        while at(last - 1) == "::" and at(last - 2).isidentifier():
            last -= 2
        if scope.kind in ("parameters", "arguments"):
            return True
        is_a_word = at(last - 1).isidentifier() and at(last - 1) not in ("return", "case", "else")
        starts_it = is_a_word or at(last - 1) in (*_ENDS_A_HEAD, ":" * (scope.kind == "class"))
        return starts_it and at(index + 1) in ("=", ";", "(", "[")

    def _template_name(self, closer: int) -> int:
        """Or the closer itself, if it is a comparison."""
        depth = 0
        for index in range(closer, closer - _LONGEST, -1):
            token = self._source.at(index)
            if token in _ENDS_A_HEAD or token in ("&&", "||"):
                break
            depth += {">": 1, ">>": 2, "<": -1}.get(token, 0)
            if depth == 0:
                return index - 1
        return closer


def _outermost(outer: CppScope, opener: int) -> int:
    return opener if outer.function < 0 else outer.function


def _class_name(head: list[str]) -> str:
    own = head[: head.index(":")] if ":" in head else head
    return next((word for word in reversed(own) if word.isidentifier() and word != "final"), "")


@lru_cache(maxsize=1)  # several searches of one source need them, and most sources need none
def declarations_in(source: TokenList) -> Declarations:
    return Declarations(source)
