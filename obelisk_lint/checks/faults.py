"""What a card says of one call: its verdicts, boiled down to one fault a cause."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import NamedTuple, get_args

from obelisk_lint.atlas.model import Certainty, Phase, Reach, base_name
from obelisk_lint.cards import Card, Origin, Verdict
from obelisk_lint.cards.conditions import Operands
from obelisk_lint.cards.model import Limit, with_limits
from obelisk_lint.cards.store import release
from obelisk_lint.checks.model import Remedy, Standing
from obelisk_lint.checks.operands import operands_at, with_gradient
from obelisk_lint.checks.remedies import can_be_stood_in_for, remedy_for
from obelisk_lint.semantic.model import Site

# An overlay comes first: it is the user's word on their own machine.
_STRONGEST_FIRST: tuple[Origin, ...] = ("declared", "measured", "published", "emulated", "derived")
_SUREST_FIRST: tuple[Certainty, ...] = get_args(Certainty)

_FLOATING = ("float16", "bfloat16", "float64")
_FAILING = ("missing", "wrong")


class Fault(NamedTuple):
    verdict: Verdict  # names what is at fault
    evidence: Verdict  # the strongest entry that says so
    operators: tuple[str, ...]
    reaches: tuple[Reach, ...]  # all that it stands for
    phase: Phase = "forward"
    certainty: Certainty = "always"
    when: str = ""
    also: tuple[str, ...] = ()  # culprits of the backward pass that it hides

    @property
    def culprit(self) -> str:
        subject = self.verdict.subject
        return base_name(subject) if self.verdict.scope == "operator" else subject

    @property
    def error(self) -> float | None:
        return self.evidence.error or self.verdict.error

    @property
    def remedy(self) -> Remedy | None:
        limit = self.verdict.limit
        if limit and not can_be_stood_in_for(limit):
            return None if limit.weak or limit.status in ("different", "cpu-fallback") else "none"
        return remedy_for(self.verdict.status, self.verdict.scope, self.operators)


@dataclass(frozen=True, eq=False)
class Assessment:
    faults: tuple[Fault, ...]
    standings: tuple[tuple[str, Standing], ...]


_Met = tuple[tuple[Reach | None, Verdict], ...]  # limits by reach; None is the call as a whole


class Assessor:
    """A repository makes the same few thousand calls over and over, so each is judged once."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self._assess = cache(partial(_assess, card))
        self._limits = cache(self._limits_at)
        self._turns_on_dtype = cache(self._has_a_floating_fault)
        self._in_source: dict[object, Assessment] = {}

    def __call__(self, site: Site, operands: Operands | None = None) -> Assessment:
        """With `operands` the call was seen to run, and what they do not show did not happen."""
        if operands is not None:
            return self._judge(site, operands)
        given = site.dtypes, site.arguments, site.ranks, site.layouts
        key = site.reaches, site.api, site.spells, given
        if (known := self._in_source.get(key)) is None:
            known = self._in_source[key] = self._judge(site, None)
        return known

    def _judge(self, site: Site, operands: Operands | None) -> Assessment:
        call = self._card.judge_api(site.spells, site.dtypes, site.arguments)
        return self._assess(site.reaches, call, site.dtypes, self.limits_met(site, operands))

    def limits_met(self, site: Site, seen: Operands | None = None) -> _Met:
        if not (limits := self._limits(site.reaches, site.spells, site.dtypes)):
            return ()
        forward = seen or operands_at(site)
        calls = {"forward": forward, "backward": with_gradient(forward, site)}
        judged = (
            (reach, limit.judge(site.dtypes, calls[reach.phase] if reach else forward))
            for reach, limit in limits
        )
        return tuple(
            (reach, verdict)
            for reach, verdict in judged
            # A crash shows itself, so one that only may happen is not worth a finding.
            if verdict and not (verdict.is_open and (seen or verdict.status != "wrong"))
        )

    def turns_on_dtype(self, site: Site) -> bool:
        """Whether the card has a fault here for some floating dtypes only."""
        return self._turns_on_dtype(site.reaches, site.spells)

    def _limits_at(
        self, reaches: tuple[Reach, ...], spells: frozenset[str], dtypes: frozenset[str]
    ) -> list[tuple[Reach | None, Limit]]:
        card = self._card
        taken = (reach for reach in reaches if reach.on(card.backend, card.torch))
        return [
            *((None, limit) for limit in card.limits_of_api(spells)),
            *((reach, limit) for reach in taken for limit in card.limits_at(reach, dtypes)),
        ]

    def _has_a_floating_fault(self, reaches: tuple[Reach, ...], spells: frozenset[str]) -> bool:
        card = self._card
        usual = tuple(
            r for r in reaches if r.certainty != "maybe" and r.on(card.backend, card.torch)
        )
        for dtypes in (frozenset({each}) for each in _FLOATING):
            claims = [card.judge_api(spells, dtypes), *(card.judge(r, dtypes) for r in usual)]
            faults = (c for c in claims if c and c.scope != "dtype" and c.status in _FAILING)
            limits = (each.entry.dtypes for _, each in self._limits(usual, spells, dtypes))
            if any(each & dtypes for each in (*(fault.dtypes for fault in faults), *limits)):
                return True
        return False


assessor = lru_cache(maxsize=32)(Assessor)


def _assess(
    card: Card, reaches: tuple[Reach, ...], call: Verdict | None, dtypes: frozenset[str], met: _Met
) -> Assessment:
    def limited(verdict: Verdict | None, reach: Reach | None) -> Verdict | None:
        return with_limits(verdict, (each for at, each in met if at == reach)) if met else verdict

    call = limited(call, None)
    verdicts = {
        reach: _prevailing(limited(card.judge(reach, dtypes), reach), call, reach)
        for reach in reaches
        if reach.on(card.backend, card.torch)
    }
    faults = _by_cause(verdicts)
    dtype = card.judge_dtypes(dtypes)
    if dtype and dtype.status != "ok" and all(f.verdict.scope != "dtype" for f in faults):
        faults.append(Fault(dtype, dtype, (), ()))
    blamed: tuple[str, ...] = ()
    if call and call.status != "ok":
        faults, blamed = _with_call(faults, call, verdicts)
    standings = tuple(
        (name, "faulty" if name in blamed else _standing(card, reach, verdict))
        for reach, verdict in verdicts.items()
        if reach.certainty != "maybe"
        for name in [base_name(reach.operator)]
    )
    return Assessment(tuple(_without_echoes(faults)), standings)


def _prevailing(operator: Verdict | None, call: Verdict | None, reach: Reach) -> Verdict | None:
    """A call that is known to work vouches for its forward operators, against weaker evidence."""
    if call is None or call.status != "ok" or reach.phase != "forward":
        return operator
    if operator is None:
        return call
    if operator.scope == "dtype":
        return operator
    overrules = call.origin == "declared" or _is_stronger(call, operator)
    return call if overrules else operator


def _is_stronger(one: Verdict, other: Verdict) -> bool:
    return _STRONGEST_FIRST.index(one.origin) < _STRONGEST_FIRST.index(other.origin)


def _standing(card: Card, reach: Reach, verdict: Verdict | None) -> Standing:
    if verdict and verdict.scope == "dtype":  # which is no fault of the operator's
        verdict = card.judge(reach)
    if verdict is None or not verdict.is_firm:
        return "unknown"
    if verdict.status != "ok":
        return "faulty"
    return "measured" if verdict.origin == "measured" else "presumed"


def _by_cause(verdicts: dict[Reach, Verdict | None]) -> list[Fault]:
    """One fault for each culprit, told by the reach that is surest to meet it first."""
    faults: dict[tuple[str, str], Fault] = {}
    for reach in sorted(verdicts, key=lambda each: _first_met(each, verdicts[each])):
        verdict = verdicts[reach]
        if verdict is None or verdict.status == "ok":
            continue
        inner = [verdict.subject] if verdict.scope == "operator" else []
        operators = _base_names([reach.operator, *inner])
        when = reach.when if verdict.scope == "operator" else ""
        fault = Fault(verdict, verdict, operators, (), reach.phase, reach.certainty, when)
        key = (verdict.status, fault.culprit)
        fault = faults.get(key, fault)
        faults[key] = fault._replace(reaches=(*fault.reaches, reach))
    return list(faults.values())


def _first_met(reach: Reach, verdict: Verdict | None) -> tuple[bool, bool, bool, int]:
    certainty = _SUREST_FIRST.index(reach.certainty)
    is_open = verdict is not None and verdict.is_open
    return reach.certainty == "maybe", is_open, reach.phase == "backward", certainty


def _with_call(
    faults: list[Fault], call: Verdict, verdicts: dict[Reach, Verdict | None]
) -> tuple[list[Fault], tuple[str, ...]]:
    """Adds an entry about the call as a whole. Also returns the operators that it puts in doubt."""
    for index, fault in enumerate(faults):
        if (
            (fault.verdict.status, fault.verdict.scope) == (call.status, "operator")
            and fault.phase == "forward"
            and fault.certainty != "maybe"
        ):
            evidence = call if _is_stronger(call, fault.verdict) else fault.verdict
            agreed = fault._replace(evidence=evidence, certainty="always")
            return [*faults[:index], agreed, *faults[index + 1 :]], ()
    forward = tuple(r for r in verdicts if r.phase == "forward" and r.certainty != "maybe")
    operators = _base_names(reach.operator for reach in forward)
    if len(operators) > 1:  # accuse none that the card clears
        operators = _base_names(reach.operator for reach in forward if verdicts[reach] is None)
    return [Fault(call, call, operators, forward), *faults], operators


def _without_echoes(faults: list[Fault]) -> list[Fault]:
    """Folds into a forward fault the backward ones that the same edit of the call removes."""
    kept = [fault for fault in faults if fault.phase == "forward"]
    for fault in faults:
        if fault.phase == "forward":
            continue
        index = next((i for i, first in enumerate(kept) if _hides(first, fault)), None)
        if index is None:
            kept.append(fault)
        elif fault.verdict.status == kept[index].verdict.status and fault.certainty != "maybe":
            first = kept[index]
            kept[index] = first._replace(
                also=(*first.also, fault.culprit), reaches=first.reaches + fault.reaches
            )
    return kept


def _hides(first: Fault, backward: Fault) -> bool:
    if first.phase != "forward" or first.certainty == "maybe":
        return False
    if first.verdict.limit and first.verdict.limit == backward.verdict.limit:
        return True  # one fault of both kernels, so one edit of the call mends both
    if not first.verdict.is_firm:
        return False
    if first.certainty == "usually" and first.when != backward.when:
        return False  # as an eval-only fast path, which training never takes
    # These two outlive a stand-in for the forward operator, and decide the grade.
    if backward.verdict.status == "wrong" or (backward.remedy == "none" != first.remedy):
        return False
    return first.verdict.status in ("missing", backward.verdict.status)


def _base_names(operators: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(base_name, operators)))


@lru_cache(maxsize=4096)
def is_lifted(fault: Fault, newer: Card, site: Site) -> bool:
    """Whether another stack is known not to have this fault. Silence lifts nothing."""
    if limit := fault.verdict.limit:
        if limit.mended:
            own = release(newer.versions.version or newer.torch)
            return own >= release(limit.mended)
        if limit.weak or limit.source.origin != "derived":
            return False
    if any(v.subject == fault.verdict.subject for _, v in assessor(newer).limits_met(site)):
        return False
    call = newer.judge_api(site.spells, site.dtypes, site.arguments)
    verdicts = [call] if call else []
    if call is None or fault.verdict.scope != "api":
        for reach in fault.reaches:
            verdict = newer.judge(reach, site.dtypes)
            if verdict is None:
                return False
            verdicts.append(verdict)
    # A list of kernels shows that one exists, never that it is right.
    needs_a_run = fault.verdict.status in ("wrong", "different")
    return bool(verdicts) and all(
        verdict.status == "ok" and not (needs_a_run and verdict.origin == "derived")
        for verdict in verdicts
    )
