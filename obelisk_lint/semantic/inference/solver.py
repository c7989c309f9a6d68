"""Evaluates one file's terms on demand, once each, and gets out of the cycles among them.

A `Module` is a solver for one file. It learns of other files only by asking for their summaries.
The file that is being analysed has one, and each summary is worked out in a new one, from just the
terms that it needs. So no answer depends on what was asked before it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar, final

from msgspec import Struct
from msgspec.structs import replace

from obelisk_lint.atlas import load_atlas
from obelisk_lint.languages.python.facts import FunctionFacts, Term, TermKind
from obelisk_lint.semantic.inference.joins import join_two
from obelisk_lint.semantic.inference.records import Operation
from obelisk_lint.semantic.inference.values import NOTHING, UNKNOWN, Activation, Function, Value
from obelisk_lint.semantic.model import Confidence
from obelisk_lint.semantic.queries import Contents, Query, Reader
from obelisk_lint.semantic.sources import Parsed, Sources
from obelisk_lint.semantic.symbols import Symbol

_MAX_DEPTH = 400  # a longer chain of questions is answered with "unknown"
_MAX_ROUNDS = 3

_LITERALS = frozenset({"str", "int", "float", "constant"})
_SAME_IN_ANY_CALL = _LITERALS | {"import", "member", "global"}

_T = TypeVar("_T")
_Memo = dict[Hashable, "Value | _Pending"]


class Semantics(Struct, frozen=True):
    """What each construct means. The parts refer to one another through here."""

    terms: Mapping[TermKind, Callable[[Frame, int, Term], Value]]
    answers: Mapping[type, Callable[[Module, Any], Any]]  # by the class of the query
    attribute: Callable[[Frame, int, Value, str], Value]
    call: Callable[[Value, Call], Value]


class StaleSymbolError(LookupError):
    """A stored query names a definition that an edit has removed."""


class Module:
    def __init__(
        self,
        parsed: Parsed,
        sources: Sources,
        reader: Reader,
        semantics: Semantics,
        is_checked: bool = False,
    ) -> None:
        """`is_checked` is for the whole analysis of a file, as against one summary."""
        self.path = parsed.path
        self.name = parsed.symbols.top.path
        self.source = parsed.source
        self.facts = parsed.facts
        self.index = parsed.index
        self.symbols = parsed.symbols
        self.sources = sources
        self.semantics = semantics
        self.is_checked = is_checked
        self.atlas = load_atlas()
        self.depth = 0
        # The open questions that a cycle has come back to, each with the journal's length then.
        self.reentered: dict[tuple[Frame, Hashable], int] = {}
        self.journal: list[tuple[_Memo, Hashable]] = []  # what was built on partial answers
        self.partial_reads = 0  # of those answers, and of what was built on them
        self.notes: dict[Hashable, Any] = {}  # what `remember` has; hot callers look here first
        self.variables: dict[int, Symbol | None] = {}  # the parameter that a term is, if any
        self.top = Frame(self, records=is_checked)
        self._reader = reader
        self._homes = {self.name: self}
        self._frames: dict[Activation, Frame] = {}

    def close(self) -> None:
        """Frees all that it has worked out. The collector takes longer to find those cycles."""
        vars(self).clear()

    def ask(self, query: Query[_T]) -> _T:
        """From the database, unless it is about this file."""
        if query.symbol.path != self.name or query.reads_folders:
            return self._reader.ask(query, self.depth)
        answer: _T = self.semantics.answers[type(query)](self, query)
        return answer

    def owns(self, symbol: Symbol) -> bool:
        return symbol.path == self.name

    def term_of(self, symbol: Symbol) -> int:
        term = self.symbols.term_of(symbol)
        if term is None:
            raise StaleSymbolError(symbol)
        return term

    def function(self, term: int, receiver: Value | None = None) -> Function:
        return Function(self.symbols.definitions[term], receiver)

    def facts_of(self, function: Symbol) -> FunctionFacts:
        facts = self.facts.functions.get(self.term_of(function))
        if facts is None:
            raise StaleSymbolError(function)
        return facts

    def frame(self, call: Activation | None) -> Frame:
        if call is None:
            return self.top
        frame = self._frames.get(call)
        if frame is None:
            frame = self._frames[call] = Frame(self, call)
        return frame

    def adopt(self, frame: Frame) -> None:
        """The closures that a call makes find their free variables in this frame."""
        assert frame.call is not None
        self._frames[frame.call] = frame

    def home_of(self, symbol: Symbol) -> Module:
        """A solver for the file of a definition. Its user then depends on all of that file."""
        if symbol.path not in self._homes:
            home = self.open(symbol.path)
            self._homes[symbol.path], home._homes = home, self._homes
        return self._homes[symbol.path]

    def open(self, path: str) -> Module:
        """A new solver, which has all of a file."""
        self._reader.ask(Contents(Symbol(path)))
        return Module(self.sources.imported(path), self.sources, self._reader, self.semantics)

    def remember(self, key: Hashable, compute: Callable[[], _T], meanwhile: _T) -> _T:
        """Works out something other than a value once. A cycle gets `meanwhile`."""
        notes = self.notes
        if key in notes:
            known: _T = notes[key]
            return known
        if self.depth >= _MAX_DEPTH:
            return meanwhile
        notes[key] = meanwhile
        self.depth += 1
        notes[key] = answer = compute()
        self.depth -= 1
        return answer


@final
class _Pending(Struct, gc=False):
    so_far: Value
    is_answered: bool = False  # but from the partial answer to another question


_JUST_ASKED = _Pending(UNKNOWN)


class Frame:
    """The values of a module's terms, or of one function's terms for given arguments."""

    def __init__(
        self,
        module: Module,
        call: Activation | None = None,
        records: bool = False,
        semantics: Semantics | None = None,
    ) -> None:
        self.module = module
        self.semantics = semantics or module.semantics
        self.atlas = module.atlas
        self.terms = module.facts.terms
        self.call = call
        self.parent = None if call is None else module.frame(call.closure)
        self.arguments = dict(call.arguments) if call else {}
        self.calls_deep: int = call.calls_deep if call else 0
        self.records = records
        self.operations: dict[int, list[Operation]] = {}  # by term, if it records them
        self._own = range(0)
        if call is not None:
            self._own = range(module.term_of(call.function) + 1, module.facts_of(call.function).end)
        self._evaluators = self.semantics.terms
        self._memo: _Memo = {}
        self._rounds: dict[Hashable, int] = {}

    def value(self, index: int) -> Value:
        """What `solve` does, spelt out again for terms, as this is the hottest path of all."""
        memo = self._memo
        known = memo.get(index)
        if known is not None:
            return self._reenter(index, known) if type(known) is _Pending else known
        term = self.terms[index]
        kind, module = term.kind, self.module
        if self.parent is not None and (kind in _SAME_IN_ANY_CALL or index not in self._own):
            return self.parent.value(index)
        if kind in _LITERALS:  # which can be in no cycle
            memo[index] = literal = self._evaluators[kind](self, index, term)
            return literal
        if module.depth >= _MAX_DEPTH:
            return UNKNOWN
        if index in self.operations:
            del self.operations[index]
        memo[index], partial_reads = _JUST_ASKED, module.partial_reads
        module.depth += 1
        memo[index] = answer = self._evaluators[kind](self, index, term)
        module.depth -= 1
        if module.partial_reads != partial_reads:
            self._answered_in_a_cycle(index, answer)
        return answer

    def solve(self, key: Hashable, compute: Callable[[Frame, _T], Value], argument: _T) -> Value:
        """Answers a question once. One that comes back to itself gets the answer so far."""
        memo, module = self._memo, self.module
        known = memo.get(key)
        if known is not None:
            return self._reenter(key, known) if type(known) is _Pending else known
        if module.depth >= _MAX_DEPTH:
            return UNKNOWN
        memo[key], partial_reads = _JUST_ASKED, module.partial_reads
        module.depth += 1
        memo[key] = answer = compute(self, argument)
        module.depth -= 1
        if module.partial_reads != partial_reads:
            self._answered_in_a_cycle(key, answer)
        return answer

    def gather(self, key: Hashable, values: Iterable[Value]) -> Value:
        """Joins the sources of a question that is being solved, for later ones to build on."""
        self._memo[key] = pending = _Pending(NOTHING)
        for value in values:
            pending.so_far = join_two(pending.so_far, value)
        return pending.so_far

    def _reenter(self, key: Hashable, pending: _Pending) -> Value:
        self.module.partial_reads += 1
        if not pending.is_answered:
            self.module.reentered.setdefault((self, key), len(self.module.journal))
        return pending.so_far

    def _answered_in_a_cycle(self, key: Hashable, answer: Value) -> None:
        module, journal = self.module, self.module.journal
        first_read = module.reentered.pop((self, key), None)
        if first_read is not None:
            # What was built on the partial answer is asked again.
            for other_memo, other_key in journal[first_read:]:
                del other_memo[other_key]
            del journal[first_read:]
            # So may this answer be, for an outer cycle, but only so often: that bounds the work.
            self._rounds[key] = self._rounds.get(key, 0) + 1
            if self._rounds[key] >= _MAX_ROUNDS:
                return
        if module.reentered:
            self._memo[key] = _Pending(answer, is_answered=True)
            journal.append((self._memo, key))

    def record(self, index: int, operation: Operation) -> None:
        if self.records:
            self.operations.setdefault(index, []).append(operation)

    def attribute(self, index: int, owner: Value, name: str) -> Value:
        return self.semantics.attribute(self, index, owner, name)


class Call(Struct, frozen=True):
    """A call whose arguments have been evaluated. It is never changed."""

    frame: Frame
    index: int
    positional: tuple[Value, ...] = ()
    keywords: Mapping[str, Value] = {}
    rest: Value | None = None  # each of the positional arguments that follow, after a `*`
    more_keywords: bool = False
    confidence: Confidence = "certain"  # that it is this callee that is called

    @property
    def arguments(self) -> list[Value]:
        given = [*self.positional, *self.keywords.values()]
        return given if self.rest is None else [*given, self.rest]

    def get(self, position: int | None, keyword: str = "") -> Value | None:
        if position is not None and 0 <= position < len(self.positional):
            return self.positional[position]
        return self.keywords.get(keyword)

    @property
    def first(self) -> Value:
        return self.positional[0] if self.positional else self.rest or UNKNOWN

    def written(self, key: int | str) -> int | None:
        """The term of an argument, if the call has it written out."""
        terms = self.frame.terms
        call, positional = terms[self.index], []
        for argument in call.inputs[1:] if call.kind == "call" else ():
            term = terms[argument]
            if term.kind == "keyword":
                if term.name == key:
                    return term.inputs[0]
            elif term.name != "**":
                if term.kind == "star" and type(key) is int:
                    return None
                positional.append(argument)
        implied = len(self.positional) - len(positional)  # a receiver, or what `partial` holds
        if isinstance(key, int) and 0 <= implied <= key < len(self.positional):
            return positional[key - implied]
        return None

    def on(self, receiver: Value) -> Call:
        return replace(self, positional=(receiver, *self.positional))

    def passing(self, *positional: Value) -> Call:
        """The same call with other positional arguments."""
        return replace(self, positional=positional)

    def just(self, *positional: Value) -> Call:
        """A call made on this one's behalf, with these arguments alone."""
        return Call(self.frame, self.index, positional, confidence=self.confidence)

    def invoke(self, callee: Value) -> Value:
        return self.frame.semantics.call(callee, self)
