"""What a rule is made of. Built-in rules and other packages' use the same few names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from obelisk_lint.backends import target_for
from obelisk_lint.base.documents import read_toml
from obelisk_lint.checks.model import LEVELS, Confidence, Details, Level, RuleText
from obelisk_lint.errors import ObeliskError, did_you_mean
from obelisk_lint.languages.facts import FileFact
from obelisk_lint.source import Span

if TYPE_CHECKING:
    from obelisk_lint.cards import Card
    from obelisk_lint.checks.faults import Assessment
    from obelisk_lint.checks.untyped import UntypedFact
    from obelisk_lint.project.settings import Area
    from obelisk_lint.semantic.model import Member, Mention, ModuleGraph, Site, Spelling
    from obelisk_lint.semantic.uses.occurrences import FactT, Occurrence
    from obelisk_lint.semantic.uses.records import PythonUse

RULE_ID = re.compile(r"[a-z][a-z0-9-]*\.[a-z][a-z0-9-]*")


@dataclass(frozen=True)
class Hit(Details):
    """What a rule yields. Anything left out comes from the rule's text or from the place."""

    at: Member | Span
    message: str
    _: KW_ONLY
    level: Level | None = None
    confidence: Confidence | None = None


class Context:
    """One module, as it will run on a backend; with no target, on any but NVIDIA's."""

    def __init__(self, graph: ModuleGraph, target: str | None, torch: str | None = None) -> None:
        self.graph = graph
        self.target = target
        self.torch = torch
        self.backend = target_for(target)  # how the target spells things
        self.leaves_nvidia = target not in ("cuda", "cpu")
        self.card: Card | None = None
        self.release = torch or self.backend.torch or None

    @cached_property
    def sites(self) -> list[Site]:
        """The sites that no guard keeps off the target."""
        return [s for s in self.graph.sites if s.guard.admits(self.target, self.release)]

    @cached_property
    def mentions(self) -> list[Mention]:
        """The mentions that no guard keeps off the target."""
        return [m for m in self.graph.mentions if m.guard.admits(self.target, self.release)]

    @cached_property
    def spellings(self) -> list[Spelling]:
        """The strings that name CUDA or NCCL, filtered likewise."""
        return list(filter(self._reaches, self.graph.spellings))

    @cached_property
    def uses(self) -> list[PythonUse]:
        """The uses of CUDA in Python that can fail by themselves, filtered likewise."""
        from obelisk_lint.semantic.uses.records import PythonUse

        found = (use for use in self.graph.uses if isinstance(use, PythonUse) and not use.is_inert)
        return [use for use in found if use.backend == "cuda" and self._reaches(use)]

    def _reaches(self, use: PythonUse) -> bool:
        from obelisk_lint.checks.branches import chooses_cuda

        return use.guard.admits(self.target, self.release) or chooses_cuda(
            self.graph, use, self.target, self.release
        )

    def occurrences(self, kind: type[FactT]) -> list[Occurrence[FactT]]:
        """The facts of one class of `languages.facts` that no guard keeps off the target."""
        from obelisk_lint.semantic.uses.occurrences import occurrences_of

        found = occurrences_of(self.graph, kind)
        return [each for each in found if each.guard.admits(self.target, self.release)]

    def clues(self, *kinds: str) -> list[UntypedFact]:
        """The same facts for plug-ins, each as a `kind`, a `name` and a `value`."""
        from obelisk_lint.checks.untyped import untyped

        return [each for each in untyped(self.occurrences(FileFact)) if each.kind in kinds]


class CardContext(Context):
    """One module, as it will run on a card."""

    card: Card

    def __init__(self, graph: ModuleGraph, card: Card) -> None:
        super().__init__(graph, card.backend, card.torch)
        self.card = card

    @cached_property
    def assessments(self) -> list[tuple[Site, Assessment]]:
        """Each site, with what the card says of it."""
        from obelisk_lint.checks.faults import assessor

        assess = assessor(self.card)
        return [(site, assess(site)) for site in self.sites]


Check = Callable[[Context], Iterable[Hit]]
CardCheck = Callable[[CardContext], Iterable[Hit]]
_Check = TypeVar("_Check", bound=Check)
_CardCheck = TypeVar("_CardCheck", bound=CardCheck)


class Handling(NamedTuple):
    """What becomes of a rule's findings among the others."""

    # Many become one: those with one message in scripts and settings files, or those of one file.
    folds: Literal["", "settings", "file"] = ""
    excused_in: Mapping[Area, str] = {}  # where they are notes, each with the reason
    errors_outrank: tuple[str, ...] = ()  # the warnings of these, though the rule yields to them


class Rule(NamedTuple):
    text: RuleText
    check: Callable[[Any], Iterable[Hit]] | None  # None: the linter itself reports it
    needs_card: bool = False
    yields_to: tuple[str, ...] = ()  # rules whose finding on a line already says what this would
    handling: Handling = Handling()


class Family:
    """The rules of one TOML file. An entry point in `obelisk_lint.rules` names one of these."""

    def __init__(self, path: Path, handling: Handling | None = None) -> None:
        self.path = path
        self._handling = handling or Handling()
        self.texts = _read_texts(path)
        self._rules: dict[str, Rule] = {}

    def rule(
        self, rule_id: str, yields_to: tuple[str, ...] = (), handling: Handling | None = None
    ) -> Callable[[_Check], _Check]:
        """Registers a function that runs once for each module and target backend."""

        def register(check: _Check) -> _Check:
            self.add(rule_id, check, yields_to=yields_to, handling=handling)
            return check

        return register

    def card_rule(self, rule_id: str) -> Callable[[_CardCheck], _CardCheck]:
        """Registers a function that runs once for each module and card."""

        def register(check: _CardCheck) -> _CardCheck:
            self.add(rule_id, check, needs_card=True)
            return check

        return register

    def add(
        self,
        rule_id: str,
        check: Callable[[Any], Iterable[Hit]] | None,
        needs_card: bool = False,
        yields_to: tuple[str, ...] = (),
        handling: Handling | None = None,
    ) -> None:
        if rule_id not in self.texts:
            raise ObeliskError(
                f"{self.path}: no rule has the id {rule_id!r}.{did_you_mean(rule_id, self.texts)}"
            )
        if rule_id in self._rules:
            raise ObeliskError(f"{self.path}: two functions are registered for {rule_id}.")
        handling = handling or self._handling
        self._rules[rule_id] = Rule(self.texts[rule_id], check, needs_card, yields_to, handling)

    def __iter__(self) -> Iterator[Rule]:
        for rule_id in self.texts:
            if rule_id not in self._rules:
                raise ObeliskError(f"{self.path}: no function is registered for {rule_id}.")
            yield self._rules[rule_id]


def _read_texts(path: Path) -> dict[str, RuleText]:
    document = read_toml(path)
    tables = document.get("rule")
    if set(document) != {"rule"} or not isinstance(tables, list):
        raise ObeliskError(f"{path}: expected [[rule]] tables and nothing else.")
    texts: dict[str, RuleText] = {}
    for number, table in enumerate(tables, 1):
        text = _read_text(table, f"{path}: rule {number}")
        if texts.setdefault(text.id, text) is not text:
            raise ObeliskError(f"{path}: rule {number}: the id {text.id} is used twice.")
    return texts


def _read_text(table: object, where: str) -> RuleText:
    if not isinstance(table, dict):
        raise ObeliskError(f"{where}: expected a table.")
    for key, value in table.items():
        if key not in RuleText._fields:
            raise ObeliskError(
                f"{where}: unknown key `{key}`.{did_you_mean(key, RuleText._fields)}"
            )
        if not isinstance(value, str) or not value.strip():
            raise ObeliskError(f"{where}: `{key}` must be text, and not empty.")
    for key in RuleText._fields:
        if key not in table and key not in RuleText._field_defaults:
            raise ObeliskError(f"{where}: `{key}` is required.")
    if not RULE_ID.fullmatch(table["id"]):
        raise ObeliskError(f"{where}: `id` must look like family.some-name, not {table['id']!r}.")
    if table["level"] not in LEVELS:
        raise ObeliskError(f"{where}: `level` must be one of {', '.join(LEVELS)}.")
    return RuleText(**{key: value.strip() for key, value in table.items()})
