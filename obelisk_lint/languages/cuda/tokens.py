"""C++ as a flat list of tokens, each in its preprocessor branch. Macros are not expanded."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, reduce

from obelisk_lint.languages.branches import (
    ALWAYS,
    ASKS_CUDA,
    CUDA,
    EVERYWHERE,
    NEVER,
    UNKNOWN,
    Arm,
    Branches,
    Predicate,
    asking_about,
    is_one_of,
)
from obelisk_lint.languages.cuda.brackets import BRACKETS, Brackets
from obelisk_lint.languages.facts import (
    FileComment,
    FileFact,
    Located,
    NvidiaBranch,
)

END_OF_DIRECTIVE = "\n"
INCLUDE = re.compile(r'#\s*include\s*[<"]([^>"]*)')

_TOKEN = re.compile(
    r"""
      (?P<skipped> //(?:\\(?:\r\n?|\n)|[^\r\n])* | /\*.*?(?:\*/|\Z) | \\(?:\r\n?|\n) )
    | \#[ \t]*include[ \t]*[<"][^>"\r\n]*[>"]?
    | \#[ \t]*(?:error|warning|pragma)\b(?:\\(?:\r\n?|\n)|[^\r\n/])*
    | \#\# | \#[ \t]*\w*
    | (?:u8|[uUL])?R"(?P<fence>[^()\\\s]{0,16})\(.*?(?:\)(?P=fence)"|\Z)
    | "(?:[^"\\\r\n]|\\\r\n|\\.)*"? | '(?:[^'\\\r\n]|\\.)*'?
    | \d(?:[\w.]|'\w)*
    | (?:threadIdx|blockDim|blockIdx)\.[xyz]\b | \w+
    | <<< | >>> | <<=? | >>=? | && | \|\| | -> | :: | [-+*/%&|^<>=!]= | [\r\n] | \S
    """,
    re.DOTALL | re.VERBOSE,
)
_DIRECTIVE = re.compile(r"#[ \t]*(\w*)")
_INTEGER = re.compile(r"(0x[\da-f]{1,16}|\d{1,20})(u?l{0,2}|l{1,2}u)")
_NOT_IN_TEMPLATES = frozenset({";", "{", "}", ")", "]", "<<<", END_OF_DIRECTIVE, ""})
_ANGLES = {"<": 1, ">": -1, ">>": -2, ">>>": -3}
_MAX_TEMPLATE = 256  # tokens; a bound on every search keeps the whole linear
_MAX_NESTING = 16
_EXCERPT = 64
# Only NVIDIA's compiler defines these, and hipify leaves them as they are.
_NOT_HIPIFIED = re.compile(r"__CUDA_ARCH\w*|__CUDACC_VER_\w+|CUDART_VERSION")
_OF_THE_TOOLKIT = re.compile(r"__CUDA\w+|CUDA(RT)?_VERSION")
_INCLUDE_GUARD = re.compile(r"_(H|HPP|CUH|MUH|INCLUDED)_{0,2}$")
_ARCHITECTURE = re.compile(r"__(MUSA_ARCH|AMDGCN_WAVEFRONT|(?i:gfx)\d)")
_TRUTHS = {"0": NEVER, "false": NEVER, "1": ALWAYS, "true": ALWAYS}

_Judge = Callable[[str], Predicate]  # what it says of the backend that a macro is defined


class TokenList:
    """The tokens of a file, by index. `at` gives "" beyond either end."""

    def __init__(self, text: str, is_ported: bool) -> None:
        self.text = text
        self.tokens: list[str] = []
        self.starts: list[int] = []
        self.branches = Branches()
        self.branch_of: list[Arm] = []
        self.directives: dict[int, int] = {}  # the first token of each, with its end
        self.per_card: set[Arm] = set()  # chosen by another vendor's architecture
        self._judge = _as_written if is_ported else _once_ported
        self._nvidia_only: dict[Arm, int] = {}  # where each such branch starts
        self._brackets = Brackets()
        self._split()
        self.partner = self._brackets.partner  # of each bracket

    def at(self, index: int) -> str:
        return self.tokens[index] if 0 <= index < len(self.tokens) else ""

    def line_of(self, index: int) -> int:
        return bisect_right(self._line_starts, self.starts[index]) + 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return [match.end() for match in re.finditer(r"\r\n?|\n", self.text)]

    def excerpt(self, first: int, last: int) -> str:
        """Return the code of these tokens on one line, short enough for a message."""
        start, end = self.starts[first], self.starts[last] + len(self.tokens[last])
        shown = " ".join(self.text[start : min(end, start + _EXCERPT)].replace("\\", "").split())
        return shown if end <= start + _EXCERPT else f"{shown} ..."

    def literal(self, part: range) -> int | None:
        """Return the number that these tokens are, in any parentheses or as `1 << n`."""
        words = [self.tokens[index] for index in part[:_EXCERPT] if self.tokens[index] not in "()"]
        if len(words) == 3 and (integer(words[0]), words[1]) == (1, "<<"):
            shift = integer(words[2])
            return 1 << shift if shift is not None and shift < 64 else None
        return integer(words[0]) if len(words) == 1 else None

    def add(self, fact: FileFact, first: int, last: int, needs: Iterable[int] = ()) -> None:
        """Note a fact, which holds where its place and the tokens that it `needs` are compiled."""
        located = Located(fact, self.starts[first], self.starts[last] + len(self.at(last)))
        arms = {self.branch_of[index] for index in needs}
        self.branches.add([located], at=self.branch_of[first], needs=arms)

    def is_nvidia_only(self, index: int) -> bool:
        """Whether ROCm's compiler skips a token, though no condition around it names ROCm."""
        arm: Arm | None = self.branch_of[index]
        while arm and arm not in self._nvidia_only:
            arm = arm.parent
        return arm is not None

    def parts(self, opener: int, separator: str = ",") -> list[range]:
        """Split what a pair of brackets holds: a call's arguments, or the clauses of a `for`."""
        end = self.partner.get(opener, opener)
        found, start, index = [], opener + 1, opener + 1
        while index < end:
            if self.tokens[index] == separator:
                found.append(range(start, index))
                start = index + 1
            index = max(index, self.partner.get(index, index)) + 1
        return [*found, range(start, end)] if start < end else found

    def arguments(self, opener: int) -> list[range]:
        """Split a list in `()`, `<>` or `<<<>>>` at its commas, but not at those of a template."""
        end = self.closer(opener)
        found, start, index = [], opener + 1, opener + 1
        while index < end:
            if self.tokens[index] == ",":
                found.append(range(start, index))
                start = index + 1
            index = self.closer(index) + 1
        return [*found, range(start, end)] if start < end else found

    def closer(self, opener: int) -> int:
        """Return the end of the brackets or the template's list that start here, if any do."""
        if self.at(opener) not in ("<", "<<<"):
            return max(opener, self.partner.get(opener, opener))
        depth, index = len(self.tokens[opener]), opener
        for _ in range(_MAX_TEMPLATE):
            index = max(index, self.partner.get(index, index)) + 1
            token = self.at(index)
            if token in _NOT_IN_TEMPLATES:
                break
            if token != "<" or self.tokens[index - 1].isidentifier():
                depth += _ANGLES.get(token, 0)
            if depth <= 0:
                return index
        return opener

    def code(self, part: range) -> Iterator[int]:
        """Yield the indices of these tokens, without those of the preprocessor's directives."""
        index = part.start
        while index < part.stop:
            if index not in self.directives:
                yield index
            index = self.directives.get(index, index) + 1

    def outermost(self, part: range) -> Iterator[int]:
        """Do as `code` does, and pass over what brackets hold too."""
        index = part.start
        while index < part.stop:
            if index not in self.directives:
                yield index
            index = self.directives.get(index, self.closer(index)) + 1

    def _split(self) -> None:
        directive: int | None = None
        starts_line = True
        for match in _TOKEN.finditer(f"{self.text}\n"):
            token = match[0]
            if match["skipped"]:
                if token[0] == "/":
                    end = min(match.end(), len(self.text))
                    self.branches.add(
                        [Located(FileComment(), match.start(), end)], at=self.branches.top
                    )
                continue
            if token in "\r\n":
                if directive is not None:
                    self._append(END_OF_DIRECTIVE, match.start())
                    self._follow(directive, match.start())
                directive, starts_line = None, True
                continue
            if starts_line and token[0] == "#":
                directive = len(self.tokens)
                self._brackets.enter_directive()
            starts_line = False
            if token in BRACKETS:
                self._brackets.add(token, len(self.tokens))
            self._append(token, match.start())

    def _append(self, token: str, start: int) -> None:
        self.tokens.append(token)
        self.starts.append(start)
        self.branch_of.append(self.branches.current)

    def _follow(self, first: int, offset: int) -> None:
        word, branches = directive_name(self.tokens[first]), self.branches
        self.directives[first] = len(self.tokens) - 1
        self._brackets.leave_directive(word, is_dead=not branches.current.test.passes)
        if word.startswith(("el", "endif")) and branches.current in self._nvidia_only:
            branches.add([Located(NvidiaBranch(), self._nvidia_only[branches.current], offset)])
        is_per_card = word.startswith("el") and branches.current in self.per_card
        if word == "endif":
            branches.close()
        elif word == "else":
            branches.otherwise()
        elif word.startswith(("if", "elif")):
            condition = self.tokens[first + 1 : -1]
            condition = ["!", *condition] if word.endswith("ndef") else condition
            test = _evaluate(condition, self._judge)
            enter = branches.open if word.startswith("if") else branches.otherwise
            # The condition is evaluated wherever no earlier branch was taken, and a threshold
            # in it is not meant for the backends that it, or another branch, asks about.
            enter(ASKS_CUDA)
            asked = branches.current
            branches.otherwise(test)
            for index in range(first, len(self.tokens)):
                is_own = asking_about(self.tokens[index]).names
                self.branch_of[index] = (asked.parent or asked) if is_own else asked
            if not _evaluate(condition, _once_hipified).passes:
                self._nvidia_only[branches.current] = offset
            is_per_card |= any(map(_ARCHITECTURE.match, condition))
        if is_per_card:
            self.per_card.add(branches.current)


def directive_name(token: str) -> str:
    match = _DIRECTIVE.match(token)
    return match[1] if match else ""


def integer(token: str) -> int | None:
    match = _INTEGER.fullmatch(token.lower().replace("'", "")) if token[:1].isdigit() else None
    return int(match[1], 16 if "x" in match[1] else 10) if match else None


def _evaluate(tokens: Sequence[str], judge: _Judge, depth: int = 0) -> Predicate:
    if depth > _MAX_NESTING or not tokens:
        return UNKNOWN
    for operator, join in (("||", Predicate.either), ("&&", Predicate.both)):
        operands = list(_operands(tokens, operator))
        if len(operands) > 1:
            return reduce(join, (_evaluate(operand, judge, depth + 1) for operand in operands))
    if tokens[0] in ("!", "not"):
        return _evaluate(tokens[1:], judge, depth + 1).negated()
    if (tokens[0], tokens[-1]) == ("(", ")"):
        return _evaluate(tokens[1:-1], judge, depth + 1)
    if len(tokens) == 1 and tokens[0] in _TRUTHS:
        return _TRUTHS[tokens[0]]
    test = judge(next((t for t in tokens if t != "defined" and t.isidentifier()), ""))
    if not any(token[0].isdigit() for token in tokens):
        return test
    if list(tokens[-2:]) in (["==", "0"], ["!=", "1"]):
        return test.negated()
    # A macro that is not defined counts as 0, so it fails a floor and passes a ceiling.
    is_ceiling = "<" in tokens or "<=" in tokens
    return Predicate(names=test.names) if is_ceiling else test._replace(fails=EVERYWHERE)


def _once_ported(macro: str) -> Predicate:
    return UNKNOWN if _INCLUDE_GUARD.search(macro) else asking_about(macro)


def _as_written(macro: str) -> Predicate:
    """In a ported file only NVIDIA's toolkit defines its own macros. A project's keep their use."""
    return is_one_of(CUDA) if _OF_THE_TOOLKIT.fullmatch(macro) else _once_ported(macro)


def _once_hipified(macro: str) -> Predicate:
    return NEVER if _NOT_HIPIFIED.fullmatch(macro) else UNKNOWN


def _operands(tokens: Sequence[str], operator: str) -> Iterator[Sequence[str]]:
    depth = start = 0
    for index, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if token == operator and not depth:
            yield tokens[start:index]
            start = index + 1
    yield tokens[start:]
