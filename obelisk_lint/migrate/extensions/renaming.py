"""Ports C++ to a toolkit that has names of its own for CUDA's, by the table of its release."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

from obelisk_lint.backends.toolkits import Counterpart, NameTable, name_table
from obelisk_lint.languages.cuda.tokens import END_OF_DIRECTIVE, directive_name
from obelisk_lint.languages.formats import CUDA_SUFFIXES, written_for
from obelisk_lint.migrate.destination import Destination
from obelisk_lint.migrate.edits import Edit, insert
from obelisk_lint.migrate.extensions.lookup import NameLookup
from obelisk_lint.migrate.extensions.visibility import INCLUDE, CppText
from obelisk_lint.migrate.outcome import Hold, Left, Orders, Outcome
from obelisk_lint.migrate.reasons import reason

# Another toolkit numbers its releases and its chips in its own way.
_NUMBER = re.compile(
    r"CU[A-Z]+_(VERSION|VER_[A-Z]+|MAJOR|MINOR)|__CUDACC_VER\w+|__CUDA_ARCH\w+|NCCL_(MAJOR|MINOR)"
)
_TAKES_A_KEY = re.compile(r"(STABLE_)?TORCH_LIBRARY_IMPL")
_DISPATCH_KEY = "c10::DispatchKey::"
_DEVICE_STRING = re.compile(r'"cuda(:\d*)?"')
_PASTED_PREFIX = re.compile(r"cu(da|blas|dnn|fft|rand|solver|sparse)?|CUDA_?")
_LINE_END = re.compile(r"\r\n?|\n")


def port_by_renaming(text: str, path: Path, to: Destination, orders: Orders) -> Outcome:
    outcome = _Renaming(text, path, to, orders).outcome()
    if orders.adds_a_branch:
        hold = Hold(reason("cuda-is-kept"))
        places = (edit for edit in outcome.edits if edit.end > edit.start)
        return Outcome(left=[*outcome.left, *(Left(a, b, "CUDA", hold) for a, b, _ in places)])
    if path.suffix in CUDA_SUFFIXES and path not in orders.renamed and not orders.wants_fixes:
        outcome.left.append(Left(0, 0, "CUDA", Hold(reason("keeps-its-suffix"))))
    return outcome


class _Renaming:
    def __init__(self, text: str, path: Path, to: Destination, orders: Orders) -> None:
        backend = to.target.name or ""
        self._path, self._orders = path, orders
        self._table = name_table(backend, to.card.versions.version if to.card else None)
        self._cpp = CppText(text, backend, is_ported=bool(written_for(path)))
        self._source = self._cpp.source
        self._visible = self._cpp.visible()
        includes = list(self._visible.includes)
        for names in orders.sources.brought_by(path, includes, backend, self._table.headers):
            self._visible.add(names)
        self._lookup = NameLookup(self._cpp, self._visible, self._table)
        self._folders = _folders(self._table)
        self._outcome = Outcome()
        self._needed: dict[str, int] = {}  # headers, each with the first token that needs it
        self._includes: list[tuple[int, bool]] = []  # each with whether it is the toolkit's
        devices = f"{to.target.dispatch_key}|is_privateuseone|is_{backend}|k{backend.upper()}"
        self._names_the_device = re.compile(rf"(?:{devices})\b").search
        self._has_a_branch = {
            self._place_of(index)
            for index, token in enumerate(self._source.tokens)
            if self._names_the_device(token) and token.isidentifier()
        }

    def outcome(self) -> Outcome:
        tokens, index = self._source.tokens, 0
        while index < len(tokens):
            token = tokens[index]
            if not self._cpp.is_compiled[index]:
                pass
            elif token.isidentifier():
                index = self._name(index)
            elif token[0] == "#":
                index = self._directive(index)
            elif _DEVICE_STRING.fullmatch(token):
                self._leave(index, index, "device-string")
            index += 1
        self._add_includes()
        return self._outcome

    # Directives

    def _directive(self, index: int) -> int:
        """Returns the last token that it has dealt with, as `_name` does."""
        token = self._source.tokens[index]
        if include := INCLUDE.match(token):
            self._include(index, include)
        elif directive_name(token) in ("if", "elif"):
            end = self._source.tokens.index(END_OF_DIRECTIVE, index)
            numbers = [i for i in range(index, end) if self._is_a_number(i)]
            # Renaming only the test beside a threshold would change the branch that is taken.
            if threshold := next((i for i in numbers if not self._is_a_truth(i)), None):
                self._leave(threshold, threshold, "nvidia-number")
                return end
        return index

    def _is_a_number(self, index: int) -> bool:
        token = self._source.tokens[index]
        is_cudas = token in self._table.names and token not in self._visible.own
        return is_cudas and bool(_NUMBER.fullmatch(token)) and self._cpp.is_compiled[index]

    def _is_a_truth(self, index: int) -> bool:
        """Whether a condition asks only that this macro is defined."""
        at, first, last = self._source.at, index, index
        if (at(last + 1), at(last + 2)) in ((">", "0"), ("!=", "0"), ("==", "0")):
            last += 2
        while (at(first - 1), at(last + 1)) == ("(", ")"):
            first, last = first - 1, last + 1
        word = directive_name(at(first - 1))
        if at(first - 1) == "defined" or word.endswith("def"):
            return True
        opens = word in ("if", "elif") or at(first - 1) in ("&&", "||", "!", "(")
        return opens and at(last + 1) in ("&&", "||", ")", END_OF_DIRECTIVE)

    def _include(self, index: int, include: re.Match[str]) -> None:
        bracket, written = include.groups()
        sources, start = self._orders.sources, self._source.starts[index] + include.start(2)
        is_beside = bracket == '"' and sources.beside(self._path, written)
        own = None if is_beside else self._table.headers.get(written)
        found = [] if own else sources.found_by(self._path, written)
        new = own.name if own else written
        if found and all(each in self._orders.renamed for each in found):
            new = written.removesuffix(found[0].suffix) + self._orders.renamed[found[0]].suffix
        elif not found and not own and written.rpartition("/")[0] in self._folders:
            new = ""
        self._includes.append((index, bool(own)))
        if not new:
            hold = Hold(reason("no-header"))
            self._outcome.left.append(Left(start, start + len(written), "CUDA", hold))
        elif new != written:
            self._outcome.edits.append(Edit(start, start + len(written), new))

    def _add_includes(self) -> None:
        """Each goes after an include that is compiled wherever its name is, or else at the top."""
        headers, brings = self._table.headers, self._table.brings
        present = {headers.get(each, Counterpart(each)).name for each in self._visible.includes}
        text = self._source.text
        newline = found[0] if (found := _LINE_END.search(text)) else "\n"
        for header, use in self._needed.items():
            if header in present or any(header in brings.get(each, ()) for each in present):
                continue
            present.add(header)
            line, earlier = f"#include <{header}>", self._includes_before(use)
            if earlier:
                end = self._source.tokens.index(END_OF_DIRECTIVE, earlier[-1])
                self._outcome.edits.append(insert(self._source.starts[end], newline + line))
            else:
                self._outcome.edits.append(insert(0, line + newline))

    def _includes_before(self, use: int) -> Sequence[int]:
        """The best is last: one that only a build with CUDA reads, if the name is so too."""
        scopes, arms, arm = self._cpp.declarations.scope_of, [], self._source.branch_of[use]
        while arm.parent:
            arms.append(arm)
            arm = arm.parent
        needs_cuda, ranked = any(each.test.asks_cuda for each in arms), []
        for index, is_the_toolkits in self._includes[: bisect_left(self._includes, (use,))]:
            own = self._source.branch_of[index]
            is_alike = needs_cuda and own.test.asks_cuda
            if (is_alike or own in (*arms, arm)) and scopes[index] is scopes[0]:
                ranked.append((is_alike, is_the_toolkits, index))
        return [index for *_, index in sorted(ranked)]

    # Names

    def _name(self, first: int) -> int:
        at, last = self._source.at, self._cpp.chain_end(first)
        token = at(first)
        if at(first - 1) in (".", "->"):
            self._member(first)
        elif _TAKES_A_KEY.fullmatch(at(first - 4)) and _DISPATCH_KEY + token in self._table.names:
            key = self._table.names[_DISPATCH_KEY + token].name.removeprefix(_DISPATCH_KEY)
            self._rename(first, [token], Counterpart(key))
        elif self._is_a_number(first) and not (self._is_tested(first) or self._is_told(first)):
            self._leave(first, first, "nvidia-value")
        elif found := self._lookup.counterparts(first, last):
            for start, old, own in found:
                self._rename(start, old, own)
        elif token in self._table.unconfirmed and self._lookup.is_free(first):
            self._leave(first, first, "unconfirmed")
        elif self._may_be_pasted(first):
            self._leave(first, first, "pasted")
        return last

    def _may_be_pasted(self, index: int) -> bool:
        at = self._source.at
        if at(index + 1) == "##":
            return bool(_PASTED_PREFIX.fullmatch(at(index)))
        is_an_argument = at(index - 1) in ("(", ",") and at(index + 1) in (")", ",")
        return at(index) == "CUDA" and is_an_argument and self._lookup.is_free(index)

    def _is_tested(self, index: int) -> bool:
        """`_directive` has passed over each condition in which a number is more than that."""
        tokens = self._source.tokens
        before = (tokens[i] for i in range(index - 1, max(index - 256, -1), -1))
        opener = next((t for t in before if t[0] == "#" or t in (END_OF_DIRECTIVE, ";")), "")
        return directive_name(opener).startswith(("if", "elif"))

    def _is_told(self, index: int) -> bool:
        """Whether a release's number is only returned or shown, so that the toolkit's will do."""
        at = self._source.at
        is_whole = at(index - 1) in ("return", "<<", ",") and at(index + 1) in (";", "<<", ")")
        is_an_argument = at(index - 1) == "," and not at(index - 2).startswith('"')
        return at(index).endswith("_VERSION") and is_whole and not is_an_argument

    def _member(self, index: int) -> None:
        at, token = self._source.at, self._source.tokens[index]
        own = self._table.names.get(f".{token}")
        if token == "cuda" and at(index + 2) == ")":  # Tensor::cuda
            own = Counterpart(f"to({self._table.names['c10::kCUDA'].name}")
        if own is None or at(index + 1) != "(":
            return
        getter = at(index - 4) if (at(index - 3), at(index - 2)) == ("(", ")") else ""
        if token in self._visible.methods and getter not in ("device", "type"):
            self._leave(index, index, "own-member")
        elif token == "cuda":
            self._replace(index, index + 1, own.name)
        elif token == "is_cuda" and getter == "type" and at(index - 5) in (".", "->"):
            self._replace(index - 4, index, own.name)  # what `type()` gives knows few devices
        else:
            self._rename(index, [token], own)

    def _rename(self, first: int, old: Sequence[str], own: Counterpart) -> None:
        last, new = first + 2 * len(old) - 2, own.name.split("::")
        if not own.name:
            self._leave(first, last, "no-name")
            return
        if own.header:
            self._needed.setdefault(own.header, first)
        if list(old) != new:
            self._replace(first, last, own.name)

    def _replace(self, first: int, last: int, text: str) -> None:
        if self._names_the_device(text) and self._place_of(first) in self._has_a_branch:
            self._leave(first, last, "both-devices")
            return
        start, end = self._extent(first, last)
        between = self._source.text[start:end]
        if last > first and between != "".join(self._source.tokens[first : last + 1]):
            self._outcome.edits += self._around_gaps(first, last, text)
        else:
            self._outcome.edits.append(Edit(start, end, text))

    def _around_gaps(self, first: int, last: int, text: str) -> list[Edit]:
        """Edits that keep the comments and line ends within a name."""
        words = re.findall(r"\w+|::|\S", text)
        extra = max(len(words) - (last + 1 - first), 0)
        words = ["".join(words[: extra + 1]), *words[extra + 1 :]]
        words = [""] * (last + 1 - first - len(words)) + words
        return [Edit(*self._extent(i, i), word) for i, word in enumerate(words, first)]

    def _place_of(self, index: int) -> int:
        """The function that a token is in. The registrations of a file count as one place."""
        if _TAKES_A_KEY.fullmatch(self._source.at(index - 4)):
            return -2
        return self._cpp.declarations.scope_of[index].function

    def _extent(self, first: int, last: int) -> tuple[int, int]:
        return self._source.starts[first], self._source.starts[last] + len(self._source.at(last))

    def _leave(self, first: int, last: int, why: str) -> None:
        self._outcome.left.append(Left(*self._extent(first, last), "CUDA", Hold(reason(why))))


def _folders(table: NameTable) -> set[str]:
    """Of PyTorch's headers for CUDA. One of them that the table lacks is from another release."""
    return {path.rpartition("/")[0] for path in table.headers if not path.startswith("cuda/")} - {
        ""
    }
