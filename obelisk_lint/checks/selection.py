"""Which rules count for a file: `select`, `ignore` and `per-file-ignores`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from obelisk_lint.checks.plugin import Rule
from obelisk_lint.errors import ObeliskError, did_you_mean
from obelisk_lint.project.patterns import AnchoredPatterns, Patterns, scope_in
from obelisk_lint.project.settings import Settings

ALWAYS_ON = "source"  # a file that was not checked must never pass for a clean one


def family_of(rule_id: str) -> str:
    return rule_id.partition(".")[0]


class RuleNames:
    """A name is a rule's id, or a family's."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.handling = {rule.text.id: rule.handling for rule in rules}
        self.ids = frozenset(self.handling)
        self._meanings: dict[str, set[str]] = {rule_id: {rule_id} for rule_id in self.ids}
        for rule_id in self.ids:
            self._meanings.setdefault(family_of(rule_id), set()).add(rule_id)

    def expand(self, names: Iterable[str]) -> frozenset[str]:
        return frozenset(rule_id for name in names for rule_id in self._meanings[name])

    def complaint(self, name: str, turns_off: bool = True) -> str | None:
        """A sentence on what is wrong with a name, if anything is."""
        if name not in self._meanings:
            by_tail = sorted(each for each in self.ids if each.partition(".")[2] == name)
            hint = f" Did you mean {' or '.join(by_tail)}?" if by_tail else ""
            hint = hint or did_you_mean(name.lower().removesuffix(".*"), self._meanings)
            return f"no rule or family is called {name!r}.{hint or ' See `obelisk-lint rules`.'}"
        if turns_off and family_of(name) == ALWAYS_ON:
            return f"{name} cannot be turned off. Leave the file out with `exclude`."
        return None

    def verify(self, names: Iterable[str], origin: str, turns_off: bool = True) -> None:
        for name in names:
            if complaint := self.complaint(name, turns_off):
                raise ObeliskError(f"{origin}: {complaint}")


class Selection:
    """The rules that are on under one settings file and the flags."""

    def __init__(
        self,
        names: RuleNames,
        settings: Settings,
        select: Sequence[str] | None = None,
        ignore: Sequence[str] = (),
    ) -> None:
        names.verify(settings.select or (), f"{settings.file}: `select`", turns_off=False)
        names.verify(settings.ignore, f"{settings.file}: `ignore`")
        names.verify(select or (), "--select", turns_off=False)
        names.verify(ignore, "--ignore")
        if select is None:
            self._on = _chosen(names, settings.select, settings.ignore) - names.expand(ignore)
        else:
            self._on = _chosen(names, select, ignore)
        self._root = settings.root
        self._per_file: list[tuple[Patterns, frozenset[str]]] = []
        for pattern, ignored in settings.per_file_ignores.items():
            origin = f"{settings.file}: `per-file-ignores`"
            names.verify(ignored, origin)
            if pattern.startswith("!") or not pattern.strip():
                raise ObeliskError(f"{origin}: {pattern!r} would match no file.")
            self._per_file.append((Patterns([pattern], origin), names.expand(ignored)))
        self._scopes: dict[Path, list[tuple[AnchoredPatterns | None, frozenset[str]]]] = {}

    def rules_for(self, path: Path) -> frozenset[str]:
        if not self._per_file:
            return self._on
        if (folder := path.parent) not in self._scopes:
            self._scopes[folder] = [(scope_in(folder, p, self._root), i) for p, i in self._per_file]
        scopes = self._scopes[folder]
        off = (ids for scope, ids in scopes if scope is None or scope.verdict(path.name, False))
        return self._on.difference(*off)


def _chosen(
    names: RuleNames, select: Sequence[str] | None, ignore: Sequence[str]
) -> frozenset[str]:
    """An id beats a family, and between equals `ignore` wins."""
    selected = names.ids if select is None else names.expand([*select, ALWAYS_ON])
    by_id = names.ids.intersection(select or ()).difference(ignore)
    return (selected - names.expand(ignore)) | by_id
