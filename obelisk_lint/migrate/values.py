"""Decides what becomes of each value that names a device: all its places change, or none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from pathlib import Path

from obelisk_lint.migrate.destination import Destination
from obelisk_lint.migrate.outcome import Hold, Orders
from obelisk_lint.migrate.porter import FilePort
from obelisk_lint.migrate.reasons import Reason, reason
from obelisk_lint.migrate.words import refusal_by_lightning
from obelisk_lint.project.files import display_path
from obelisk_lint.semantic.dataflow.edges import Fate, StringSite, Written
from obelisk_lint.semantic.dataflow.values import DeviceValue
from obelisk_lint.source import Extent, Place

_REASONS = {
    Fate.CROWDED: "crowded",
    Fate.SLICED: "sliced",
    Fate.PATTERN: "pattern",
    Fate.STORED: "stored",
    Fate.FILE_NAME: "file-name",
    Fate.LOOKED_UP: "looked-up",
    Fate.IMPORTED: "looked-up",
    Fate.OTHER_LIBRARY: "shared",
}
# A place that is left for one of these reasons does not need the rest of its value to stay.
_LEFT_ALONE = frozenset({"shields", "card-lacks", "setting", "script-test"})


class Verdicts:
    def __init__(
        self,
        values: Iterable[DeviceValue],
        named: Collection[Path],
        to: Destination,
        has_accelerator: bool,
        names_a_library: Callable[[DeviceValue], bool],
    ) -> None:
        """Only the `named` files may be changed."""
        self._destination = to
        self._lightning = None if has_accelerator else refusal_by_lightning(to)
        self._names_a_library = names_a_library
        self._named = set(map(str, named))
        self._values = {each.site: value for value in values for each in value.strings}
        self._strings: defaultdict[str, list[Written]] = defaultdict(list)
        self._holds: dict[DeviceValue, Hold] = {}
        # By file, the other uses and the tests that are held.
        self._uses: defaultdict[str, dict[StringSite, Hold]] = defaultdict(dict)
        self._tests: defaultdict[str, dict[Extent, Hold]] = defaultdict(dict)
        for value in dict.fromkeys(self._values.values()):
            for each in value.strings:
                self._strings[each.site.path].append(each)
            if hold := self._first_hold(value):
                self._holds[value] = hold

    def _first_hold(self, value: DeviceValue) -> Hold | None:
        first, fates = self._first(value), value.fates
        if self._names_a_library(value):
            return Hold(reason("library-name"), first)
        if not value.is_a_device:
            if Fate.OTHER_LIBRARY in fates:
                return Hold(reason("other-library"), first, fates[Fate.OTHER_LIBRARY], True)
            is_open = Fate.UNSEEN in fates and value.obstacle is None
            is_a_switch = len(value.strings) > 1 and value.obstacle is None
            return Hold(
                reason("unclear" if is_open else "no-device"), first, None, is_open or is_a_switch
            )
        if (obstacle := value.obstacle) is not None:
            return Hold(reason(_REASONS[obstacle]), first, fates[obstacle], True)
        if Fate.LIGHTNING in fates and self._lightning:
            return Hold(self._lightning, first, fates[Fate.LIGHTNING], True)
        if others := [each for each in value.strings if each.site.path not in self._named]:
            return Hold(reason("elsewhere"), first, _place(others[0]), True)
        return None

    def _first(self, value: DeviceValue) -> StringSite:
        """Where it is listed: at a place that gives it, rather than at one that tests for it."""
        return min(
            value.strings, key=lambda s: (s.site.path not in self._named, s not in value.given)
        ).site

    def orders(self, path: Path, adds_a_branch: bool, wants_fixes: bool) -> dict[int, Orders]:
        """For each part of a file."""
        new = partial(Orders, adds_a_branch=adds_a_branch, wants_fixes=wants_fixes)
        parts: defaultdict[int, Orders] = defaultdict(new)
        for written in self._strings[str(path)]:
            _, part, start = written.site
            parts[part].strings[start], value = written, self._values[written.site]
            if value in self._holds:
                parts[part].held[start] = self._holds[value]
            if written in value.given:
                parts[part].given.add(start)
        for site, hold in self._uses[str(path)].items():
            parts[site.part].held[site.start] = hold
        parts[0].held_tests += self._tests[str(path)].items()
        return parts

    def hold(self, site: StringSite, hold: Hold) -> set[Path]:
        """Holds a use, with its whole value if it has one. Returns the files to port again."""
        value = self._values.get(site)
        if value in self._holds or site in self._uses[site.path]:
            return set()
        if value is None:
            self._uses[site.path][site] = hold
            return {Path(site.path)}
        self._holds[value] = hold._replace(value=site)
        return {Path(path) for path in {each.site.path for each in value.strings}}

    def hold_test(self, path: str, test: Extent, hold: Hold) -> set[Path]:
        is_new = test not in self._tests[path]
        self._tests[path].setdefault(test, hold)
        return {Path(path)} if is_new else set()

    def learn(self, path: Path, port: FilePort) -> set[Path]:
        """Holds each value that has a place which a file's port had to leave."""
        again = set()
        for written in self._strings[str(path)]:
            why = port.refused.get(written.site) if port.is_sound else reason("elsewhere")
            if why and self._binds_the_rest(why, written):
                cause = None if port.is_sound else _place(written)
                again |= self.hold(written.site, Hold(why, None, cause, why.key != "shielded"))
        return again

    def _binds_the_rest(self, why: Reason, written: Written) -> bool:
        if why.key == "shielded":
            return written in self._values[written.site].given
        if why.key == "branched" and written.role == "argument":  # a script's branch for CUDA
            return False
        # Neutral code still takes "cuda" where there is CUDA, so a setting may go on saying it.
        if self._destination.is_portable and written.role != "literal":
            return False
        return why.effect != "none" and why.key not in _LEFT_ALONE

    def held_devices(self) -> Iterator[tuple[DeviceValue, Hold]]:
        return ((value, hold) for value, hold in self._holds.items() if value.is_a_device)

    def ported(self) -> Iterator[list[StringSite]]:
        """The places of each value that is ported."""
        values = dict.fromkeys(self._values.values())
        return ([s.site for s in value.strings] for value in values if value not in self._holds)


def _place(written: Written) -> Place:
    return Place(display_path(Path(written.site.path)), written.span)
