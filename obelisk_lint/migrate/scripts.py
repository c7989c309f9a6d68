"""Ports shell commands and settings: the variables that a backend reads, and its names."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from obelisk_lint.backends import Backend, backends, targets
from obelisk_lint.backends.spellings import backend_spelled
from obelisk_lint.languages.facts import (
    Command,
    DeviceSetting,
    FileComment,
    FileFact,
    Located,
    Variable,
    VariableSet,
)
from obelisk_lint.languages.syntax import overwritten
from obelisk_lint.migrate.destination import Destination
from obelisk_lint.migrate.edits import Edit, insert
from obelisk_lint.migrate.installs import installs_for_others
from obelisk_lint.migrate.outcome import Hold, Left, Orders, Outcome
from obelisk_lint.migrate.reasons import Reason, RefusedError, reason
from obelisk_lint.migrate.words import respelled, selector_for, variables_to_port
from obelisk_lint.project.files import SourceText
from obelisk_lint.semantic.dataflow.edges import Written
from obelisk_lint.semantic.guards import Guard, Named
from obelisk_lint.semantic.uses.occurrences import Occurrence, occurrences_in
from obelisk_lint.source import Extent

_MESSAGE = r"\b(?:echo|printf) [^;|&\n]*"
_TAKE_VARIABLES = ("unset", "export", "printenv", "docker", "podman", "mpirun")
_LINE = re.compile(r"[^\r\n]*(\r\n?|\n)?")
_OPENS_A_SETTING = re.compile(r"""[ \t]*((export|ENV|%env|-)[ \t]+)?["']?""")
_ONE_VALUE = re.compile(r"""["']?[ \t]*[:?]?[=: ][ \t]*("[^"]*"|'[^']*'|[^\s{\[|>]\S*)[ \t,]*""")
_ASSIGNED = re.compile(r"""\w+=("[^"$`]*(\$\w+|\$\{\w+\})?"|'[^']*'|[\w,:.${}-]*)(?=\s)""")
_LONGEST_OPENING = 200


def port_script(
    source: SourceText, found: Iterable[Located], destination: Destination, orders: Orders
) -> Outcome:
    if orders.left is not None:
        return Outcome(left=list(orders.left))
    found = list(found)
    comments = ((each.start, each.end) for each in found if isinstance(each.fact, FileComment))
    script = ScriptPort(overwritten(source.text, comments), destination, orders)
    for use in occurrences_in(source, found):
        why = script.kept_by(use.guard)
        script.port_variables(use, [Extent(use.start, use.end)], why)
        script.note_guard(use, why)
    script.port_strings()
    script.rename_expansions()
    script.list_the_rest()
    script.outcome.left += installs_for_others(found, destination)
    return script.outcome


class ScriptPort:
    """Collects the edits of a script whose comments are blanked, and the uses that are left."""

    def __init__(self, text: str, destination: Destination, orders: Orders) -> None:
        self._text = text
        self._destination = destination
        self._orders = orders
        self._strings = [
            each for _, each in sorted(orders.strings.items()) if each.role != "literal"
        ]
        self._starts = [each.site.start for each in self._strings]
        self._kept: dict[int, Reason] = {}
        self._renames: defaultdict[str, list[list[Edit]]] = defaultdict(list)  # their fixes
        self._dealt_with: list[Extent] = []
        self.outcome = Outcome()

    def kept_by(self, guard: Guard) -> Reason | None:
        """Return why code stays as it is, if its guard already tells backends apart."""
        tests = (leaf for branch in guard.branches for leaf in branch.condition.leaves())
        named = {name for test in tests if isinstance(test, Named) for name in test.names}
        if not named or self._ports_its_tests:
            return None
        return reason("has-a-branch" if self._destination.target.name in named else "branched")

    @cached_property
    def _ports_its_tests(self) -> bool:
        tests = [each.site.start for each in self._strings if each.role in ("test", "pattern")]
        return (
            bool(tests) and not self._other_devices and self._orders.held.keys().isdisjoint(tests)
        )

    @cached_property
    def _other_devices(self) -> set[str]:
        others = {each.device for each in targets().values()}
        others -= {each.device for each in self._destination.sources}
        return set(re.findall(rf"\b(?:{'|'.join(others)})\b", self._text))

    # Strings

    def note_guard(self, use: Occurrence[FileFact], why: Reason | None) -> None:
        """Passes what is known of a fact on to the strings in it."""
        offsets = Extent(use.start, use.end)
        first, last = (bisect_right(self._starts, at - 1) for at in offsets)
        for start in self._starts[first:last]:
            if why is not None:
                self._kept[start] = why
            if isinstance(use.fact, DeviceSetting):
                self.outcome.reported_as[start] = (offsets,)

    def port_strings(self) -> None:
        for written in self._strings:
            start, first = written.site.start, written.text.partition(",")[0]
            source = backends()[backend_spelled(written.text) or backend_spelled(first) or ""]
            place = Extent(start, start + len(written.text))
            try:
                hold = self._orders.held.get(start) or self._hold_on(written)
                edits = [] if hold else self._string(written, place, source)
            except RefusedError as error:
                hold = Hold(error.reason)
            uses = self.outcome.reported_as.setdefault(start, (place,))
            self._record(place, source, hold or edits, uses)

    def _hold_on(self, written: Written) -> Hold | None:
        why = self._kept.get(written.site.start)
        if written.role != "argument" and self._destination.target.device in self._other_devices:
            why = reason("has-a-branch")
        elif written.role == "test" and self._orders.adds_a_branch:
            why = reason("script-test")
        elif written.role == "test" and self._other_devices:
            why = reason("branched")
        return why and Hold(why)

    def _string(self, written: Written, place: Extent, source: Backend) -> list[Edit]:
        if self._text[place.start : place.end] != written.text:  # it is written with escapes
            raise RefusedError("unclear")
        new = respelled(written.text, source, self._destination)
        keeps = self._orders.adds_a_branch or self._other_devices
        if written.role == "pattern" and keeps:
            pattern = re.compile(r"""[*"']*""").match(self._text, place.end)
            assert pattern is not None
            return [insert(pattern.end(), f"|{new}{'*' * ('*' in pattern[0])}")]
        if written.role == "key" and self._orders.adds_a_branch:
            return [self._copy_of_line(place, new)]
        if self._orders.adds_a_branch:
            raise RefusedError("setting" if written.role == "argument" else "branched")
        return [Edit(*place, new)]

    def _copy_of_line(self, name: Extent, new: str) -> Edit:
        """For a setting that has a line to itself."""
        text, earliest = self._text, max(name.start - _LONGEST_OPENING, 0)
        start = max(text.rfind(mark, earliest, name.start) for mark in "\r\n") + 1
        rest = _LINE.match(text, name.end)
        assert rest is not None
        value = rest[0].rstrip()
        if not (
            _OPENS_A_SETTING.fullmatch(text, start, name.start) and _ONE_VALUE.fullmatch(value)
        ):
            raise RefusedError("branched")
        is_json = text[name.start - 1 : name.start] == '"' and value.startswith('":')
        comma = "," * (is_json and not value.endswith(",") and text.lstrip().startswith("{"))
        return insert(start, f"{text[start : name.start]}{new}{value}{comma}{rest[1] or chr(10)}")

    def _record(
        self, place: Extent, source: Backend, result: Hold | list[Edit], uses: tuple[Extent, ...]
    ) -> None:
        self._dealt_with.append(place)
        if isinstance(result, Hold):
            self.outcome.left.append(self._orders.leave(place, source.title, result, uses))
            return
        self.outcome.edits += result
        self.outcome.done[place.start] = result
        for use in uses if self._orders.wants_fixes else ():
            self.outcome.fixes.setdefault(use, []).extend(result)

    # Variables

    def port_variables(
        self, use: Occurrence[FileFact], within: Sequence[Extent], refusal: Reason | None
    ) -> None:
        fact, offsets = use.fact, Extent(use.start, use.end)
        for source in self._destination.sources:
            for place in self._places(fact, source, within):
                hold = self._orders.held.get(place.start) or (refusal and Hold(refusal))
                try:
                    edits = self._variable(fact, place)
                except RefusedError as error:
                    hold = hold or Hold(error.reason)
                self._record(place, source, hold or edits, (offsets,))
                if not hold and not self._orders.adds_a_branch:
                    name = self._text[place.start : place.end]
                    self._renames[name].append(self.outcome.fixes.get(offsets, []))
            is_monitor = isinstance(fact, Command) and fact.program == source.monitor
            if is_monitor and not source.speaks_cuda:
                hold = Hold(refusal or reason("no-counterpart"))
                self.outcome.left += (
                    Left(*at, source.title, hold, (offsets,)) for at in within[:1]
                )

    def _variable(self, fact: FileFact, place: Extent) -> list[Edit]:
        new = selector_for(self._destination, self._text, place.start)
        if not self._orders.adds_a_branch:
            return [Edit(*place, new)]
        if not isinstance(fact, VariableSet):
            raise RefusedError("branched")
        try:
            return [self._copy_of_line(place, new)]
        except RefusedError:
            assigned = _ASSIGNED.match(self._text, place.start)
            before = self._text[max(place.start - _LONGEST_OPENING, 0) : place.start]
            if assigned is None or re.search(r"(\s-\S+[ \t]+|[=,$])\Z", before):  # an option's
                raise
            return [insert(place.start, f"{new}{self._text[place.end : assigned.end()]} ")]

    def _places(self, fact: FileFact, source: Backend, within: Sequence[Extent]) -> list[Extent]:
        variables = variables_to_port(source, self._destination)
        match fact:
            case Variable(name) if name in variables:
                return self._search(name, within)
            case Command(program) if program in _TAKE_VARIABLES:
                return [at for name in variables for at in self._search(name, within)]
        return []

    def _search(self, word: str, within: Sequence[Extent]) -> list[Extent]:
        pattern = re.compile(rf"(?<![\w/]){re.escape(word)}(?![\w/])")
        return [Extent(*m.span()) for each in within for m in pattern.finditer(self._text, *each)]

    def rename_expansions(self) -> None:
        """A variable that is renamed is renamed wherever it is read, in messages too."""
        for name, fixes in self._renames.items():
            reads = re.finditer(rf"(?<!\\)\$[{{(]?#?({name})\b", self._text)
            new = next(e.text for e in self.outcome.edits if self._text[e.start : e.end] == name)
            edits = [Edit(*found.span(1), new) for found in reads]
            self.outcome.edits += edits
            for fix in fixes if self._orders.wants_fixes else ():
                fix += edits

    def list_the_rest(self) -> None:
        """List each old word that stands on its own, outside comments, messages and paths."""
        covers = Outcome(
            [*self.outcome.edits, *(Edit(*e, "") for e in self._dealt_with)]
        ).coverage()
        for source in self._destination.sources:
            words = "|".join(filter(None, (source.device, source.collectives)))
            code = rf"torch\.{source.device}\b|\.{source.device}(?=\()"
            value = rf"""(?:(?<=[=,"'\[])|(?<=: )|(?<=:-)|(?<== ))(?:{words})(?![\w/.-]| +\w)"""
            for found in re.finditer(rf"{_MESSAGE}|({code})|({value})", self._text):
                if found.lastindex and not covers(Extent(*found.span())):
                    hold = Hold(reason("embedded" if found[1] else "unclear"))
                    self.outcome.left.append(Left(*found.span(), source.title, hold))
