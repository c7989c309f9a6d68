"""One line of the table: what an API does, as a function of its arguments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from obelisk_lint.atlas.choice import ABSENT, BUILT, MODE, Belief, Choice, describe, is_literal
from obelisk_lint.atlas.model import (
    Argument,
    Arguments,
    Certainty,
    Kind,
    Reach,
    Resolution,
    Result,
    Role,
)
from obelisk_lint.atlas.signature import UNKNOWN_CALL, Binding, Signature, bindings, kinds_of

Record = dict[str, Any]
Clause = Mapping[str, Sequence[str]]  # holds when each parameter has one of the values listed
Reading = dict[str, Belief]  # one way to read a call

_STRENGTH: dict[Certainty, int] = {"maybe": 0, "usually": 1, "always": 2}


class _Match(NamedTuple):
    certainty: Certainty
    when: str


class Entry:
    """A function, method, property or class. docs/atlas.md describes the record."""

    def __init__(self, record: Record) -> None:
        self.api: str = record["api"]
        self.role: Role = record["role"]
        self.canonical: str = record.get("canonical") or self.api
        self.has_choices = bool(record.get("choices"))  # its operators depend on its arguments
        self._record = record
        self._resolved: dict[tuple[Arguments, Arguments | None], Resolution] = {}
        self._outcomes: dict[tuple[tuple[Belief, ...], ...], Resolution] = {}
        self._kinds: dict[int | str, frozenset[Kind]] = {}

    def __repr__(self) -> str:
        return f"<Entry {self.api}>"

    @cached_property
    def parameter_names(self) -> tuple[str, ...]:
        """The positional parameters of the first signature, or of a longer form of it."""
        orders = [tuple(parameter.name for parameter in s.positional) for s in self._signatures]
        return max((names for names in orders if names[: len(orders[0])] == orders[0]), key=len)

    def parameter(self, position_or_keyword: int | str) -> frozenset[Kind]:
        """The kinds that an argument can be, over all signatures; empty if unknown."""
        if position_or_keyword not in self._kinds:
            self._kinds[position_or_keyword] = kinds_of(self._signatures, position_or_keyword)
        return self._kinds[position_or_keyword]

    def parameters_taking(self, word: str) -> list[str]:
        """Those for which this string chooses between operators, as "bicubic" does for `mode`."""
        return [name for name, choice in self._choices.items() if repr(word) in choice.values]

    def accepts(self, positional: int, keywords: Iterable[str]) -> bool:
        """Whether some signature has room for so many arguments, and for these keywords."""
        return any(
            (positional <= len(signature.positional) or signature.variadic)
            and (signature.more_keywords or all(map(signature.find, keywords)))
            for signature in self._signatures
        )

    def bind(
        self, arguments: Arguments
    ) -> tuple[list[tuple[str, Argument]], frozenset[str], frozenset[str]]:
        """The arguments by name, all the parameters, and those that surely get none.

        For a method of a class, they are the constructor's.
        """
        signatures = self._constructors or self._signatures
        ways = bindings(signatures, arguments)
        filled = {name for way in ways for name in (*way.given, *way.hidden)}
        names = frozenset(name for signature in signatures for name in signature.named)
        return [pair for way in ways for pair in way.given.items()], names, names - filled

    def operators(self) -> frozenset[str]:
        """Every operator that some call reaches."""
        return frozenset(
            path.rpartition(">")[2]
            for rule in self._record.get("rules", ())
            for path in (*rule.get("forward", ()), *rule.get("backward", ()))
        )

    def forward_paths(self) -> list[str]:
        """Each operator that some call reaches going forward, after the composites above it."""
        return [path for rule in self._record.get("rules", ()) for path in rule.get("forward", ())]

    def resolve(self, arguments: Arguments, built: Arguments | None = None) -> Resolution:
        """What a call does. For a method of a class, `built` has the constructor's arguments."""
        key = (arguments, built) if self._choices else (UNKNOWN_CALL, None)
        resolution = self._resolved.get(key)
        if resolution is None:
            resolution = self._resolved[key] = self._resolve(arguments, built or UNKNOWN_CALL)
        return resolution

    def _resolve(self, arguments: Arguments, built: Arguments) -> Resolution:
        found = self._outcome(self._read(arguments, built, hidden_given=False))
        if found.reaches and all(reach.certainty == "maybe" for reach in found.reaches):
            # `interpolate(x, **options)` does something, so the options cannot all be absent.
            return self._outcome(self._read(arguments, built, hidden_given=True))
        if len(self._signatures) > 1 and not any(r.phase == "forward" for r in found.reaches):
            readings = self._read_as_traced(arguments)
            return self._outcome(readings) if readings else found
        return found

    def _outcome(self, readings: list[Reading]) -> Resolution:
        """Calls differ in many ways, but there are few ways to read them."""
        key = tuple(tuple(reading.values()) for reading in readings)
        if key not in self._outcomes:
            self._outcomes[key] = Resolution(
                self._reaches(readings), self._result(readings), self._spells(readings)
            )
        return self._outcomes[key]

    @cached_property
    def _signatures(self) -> list[Signature]:
        return [Signature.parse(text) for text in self._record["signatures"]]

    @cached_property
    def _constructors(self) -> list[Signature]:
        return [Signature.parse(text) for text in self._record.get("built", ())]

    @cached_property
    def _choices(self) -> dict[str, Choice]:
        return {
            name: Choice(frozenset(choice["usual"] + choice["other"]), frozenset(choice["usual"]))
            for name, choice in self._record.get("choices", {}).items()
        }

    def _read(self, arguments: Arguments, built: Arguments, *, hidden_given: bool) -> list[Reading]:
        if not self._choices:
            return [{}]
        calls = bindings(self._signatures, arguments)
        # Overloads may name one argument differently; the table speaks of one of the names.
        needed = {
            name
            for name, choice in self._choices.items()
            if ABSENT not in choice.values and not name.startswith((BUILT, MODE))
        }
        calls = [call for call in calls if needed <= call.given.keys()] or calls
        ways = product(calls, bindings(self._constructors, built))
        return [
            {name: self._believe(name, *way, hidden_given) for name in self._choices}
            for way in ways
        ]

    def _read_as_traced(self, arguments: Arguments) -> list[Reading]:
        """An overload that was not traced is read as those that take as many operands."""
        deciding = tuple(each for each in arguments.keywords if each[0] in self._choices)
        alike = [s for s in self._signatures if any(p.name in self._choices for p in s.positional)]
        calls = bindings(alike, arguments._replace(keywords=deciding))
        return [
            {name: self._believe(name, call, Binding({}), False) for name in self._choices}
            for call in calls
            if len(call.given) == len(arguments.positional) + len(deciding)
        ]

    def _believe(
        self, name: str, call: Binding, constructor: Binding, hidden_given: bool
    ) -> Belief:
        choice = self._choices[name]
        if name == MODE:
            return choice.unknown
        binding = constructor if name.startswith(BUILT) else call
        name = name.removeprefix(BUILT)
        if name in binding.given:
            return choice.given(binding.given[name])
        if hidden_given and name in binding.hidden:
            return choice.unknown
        return choice.omitted(surely=name not in binding.hidden)

    def _reaches(self, readings: list[Reading]) -> tuple[Reach, ...]:
        strongest: dict[object, Reach] = {}
        for rule in self._record.get("rules", ()):
            if match := _match(rule, readings):
                for reach in _reaches_of(rule, match):
                    key = (reach.operator, reach.phase, reach.backends, reach.through, reach.until)
                    rival = strongest.setdefault(key, reach)
                    if _STRENGTH[reach.certainty] > _STRENGTH[rival.certainty]:
                        strongest[key] = reach
        return tuple(sorted(strongest.values(), key=lambda reach: reach.phase == "backward"))

    def _result(self, readings: list[Reading]) -> Result:
        records = self._record["results"]
        results = [_parse_result(record) for record in _likely(records, readings) or records]
        # A tensor is the safest guess: its items, like those of a tuple, are tensors.
        first = next((result for result in results if result.kind == "tensor"), results[0])
        alike = [result for result in results if result.kind == first.kind]
        doubt = "untraced" if all(map(self._lacks_an_argument, readings)) else "unknown"
        return first._replace(
            dtype=first.dtype if all(r.dtype == first.dtype for r in alike) else doubt,
            differentiable=any(result.differentiable for result in alike),
        )

    def _lacks_an_argument(self, reading: Reading) -> bool:
        """One that every traced call had."""
        choices = self._choices.items()
        return any(ABSENT in reading[name].possible - each.values for name, each in choices)

    def _spells(self, readings: list[Reading]) -> frozenset[str]:
        also = _likely(self._record.get("spells", ()), readings)
        return frozenset({self.canonical, *(record["api"] for record in also)})


def _likely(records: Sequence[Record], readings: list[Reading]) -> list[Record]:
    matches = ((record, _match(record, readings)) for record in records)
    return [record for record, match in matches if match and match.certainty != "maybe"]


def _match(rule: Record, readings: list[Reading]) -> _Match | None:
    """How surely one of a rule's clauses holds."""
    matches = [_match_any(rule.get("if", [{}]), reading) for reading in readings]
    best = _strongest(matches)
    if best and not all(match and match.certainty == best.certainty for match in matches):
        return best._replace(certainty=_weaker(best.certainty, "usually"))
    return best


def _match_any(clauses: Sequence[Clause], reading: Reading) -> _Match | None:
    return _strongest([_match_clause(clause, reading) for clause in clauses])


def _match_clause(clause: Clause, reading: Reading) -> _Match | None:
    certainty: Certainty = "always"
    words = []
    for name, values in clause.items():
        likely, possible = reading[name]
        if possible.isdisjoint(values):
            return None
        certain = possible.issubset(values)
        if not certain:
            certainty = _weaker(certainty, "maybe" if likely.isdisjoint(values) else "usually")
        if not certain or all(map(is_literal, possible)):
            words.append(describe(name, likely.intersection(values) or possible & set(values)))
    return _Match(certainty, " and ".join(words))


def _strongest(matches: Sequence[_Match | None]) -> _Match | None:
    return max(filter(None, matches), key=lambda m: _STRENGTH[m.certainty], default=None)


def _weaker(one: Certainty, other: Certainty) -> Certainty:
    return min(one, other, key=_STRENGTH.__getitem__)


def _reaches_of(rule: Record, match: _Match) -> Iterator[Reach]:
    certainty = _weaker(match.certainty, rule.get("certainty", "always"))
    when = " and ".join(filter(None, (match.when, rule.get("when"))))
    backends = frozenset(rule["backends"]) if "backends" in rule else None
    releases = rule.get("since", ""), rule.get("until", "")
    for phase in ("forward", "backward"):
        for path in rule.get(phase, ()):
            *through, operator = path.split(">")
            yield Reach(operator, phase, certainty, when, backends, tuple(through), *releases)


def _parse_result(record: Record) -> Result:
    return Result(
        record["kind"],
        record.get("dtype", "unknown"),
        record.get("differentiable", False),
        tuple(map(_parse_result, record.get("items", ()))),
        tuple(record.get("fields", ())),
    )
