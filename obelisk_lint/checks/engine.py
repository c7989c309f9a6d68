"""Running the rules over one module."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from obelisk_lint.checks.callers import Locate, is_a_variant, with_callers
from obelisk_lint.checks.families.source import crashed
from obelisk_lint.checks.model import (
    CONFIDENCES,
    LEVELS,
    STANDINGS,
    Details,
    Finding,
    ModuleResult,
    RuleText,
    Standing,
)
from obelisk_lint.checks.plugin import CardContext, Context, Hit, Rule
from obelisk_lint.languages.extension_facts import NativeFunction
from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.model import UnreadCall
from obelisk_lint.semantic.uses.occurrences import occurrences_of
from obelisk_lint.source import Span

if TYPE_CHECKING:
    from obelisk_lint.cards import Card
    from obelisk_lint.semantic.model import Member, ModuleGraph

_DETAILS = tuple(field.name for field in fields(Details))


def check_module(
    graph: ModuleGraph,
    cards: Sequence[Card],
    rules: Sequence[Rule],
    target: str | None = None,
    locate: Locate = lambda call: None,
) -> ModuleResult:
    """Runs card rules for each card, and the others for each card's stack, or else `target`."""
    on_cards = {name: CardContext(graph, card) for name, card in name_cards(cards).items()}
    findings: list[Finding] = []
    for name, context in on_cards.items():
        findings += _run_all(rules, context, name, locate)
    if not on_cards:
        findings += _run_all(
            [r for r in rules if not r.needs_card], Context(graph, target), None, locate
        )
    operators = {name: _operators_reached(context) for name, context in on_cards.items()}
    stacks = [(each.target, each.release) for each in on_cards.values()] or [(target, None)]
    unread = (
        (call.package, call.span)
        for call in graph.members(UnreadCall)
        if any(call.guard.admits(*stack) and not call.guard.avoids(*stack) for stack in stacks)
    )
    untyped = ((name, span) for name, each in on_cards.items() for span in _untyped(each))
    kernels = (each.fact for each in occurrences_of(graph, NativeFunction) if each.fact.is_kernel)
    return ModuleResult(
        tuple(findings),
        operators,
        unread=tuple(unread),
        untyped=tuple(untyped),
        kernel_lines=sum(kernel.lines for kernel in kernels),
        is_a_script=graph.is_a_script,
    )


def name_cards(cards: Sequence[Card]) -> dict[str, Card]:
    """Cards by the name that findings give them. A card that is given twice counts once."""
    digests: dict[str, set[str]] = {}
    for card in cards:
        digests.setdefault(card.name, set()).add(card.digest)
    return {
        card.name if len(digests[card.name]) == 1 else f"{card.name}@{card.digest[-8:]}": card
        for card in cards
    }


def merge_standings(into: dict[str, Standing], more: Iterable[tuple[str, Standing]]) -> None:
    """An operator has the worst standing of any of its uses."""
    for operator, standing in more:
        if (known := into.setdefault(operator, standing)) != standing:
            into[operator] = min(known, standing, key=STANDINGS.index)


def _run_all(
    rules: Sequence[Rule], context: Context, card: str | None, locate: Locate
) -> Iterator[Finding]:
    found = {rule.text.id: _run(rule, context, card, locate) for rule in rules}
    rules = [rule for rule in rules if found[rule.text.id]]
    for rule in rules:
        if rule.yields_to:
            _yield_to(found, rule)
    for rule in rules:
        yield from found[rule.text.id] if rule.needs_card else _one_per_line(found[rule.text.id])


def _yield_to(found: dict[str, list[Finding]], rule: Rule) -> None:
    """Drops the findings on lines that another rule reports, which takes over their uses."""
    taken = {
        _line(finding): (found[other], position)
        for other in reversed(rule.yields_to)
        for position, finding in enumerate(found.get(other, ()))
        if finding.level != "note"
    }
    kept = []
    for finding in found[rule.text.id]:
        others, position = taken.get(_line(finding), ([], 0))
        is_worse = bool(others) and finding.level == "error" != others[position].level
        if not others or (is_worse and others[position].rule in rule.handling.errors_outrank):
            kept.append(finding)
        else:
            others[position] = replace(others[position], uses=others[position].uses + finding.uses)
    found[rule.text.id] = kept


def _line(finding: Finding) -> tuple[int, int | None]:
    return finding.span.row, finding.span.cell


def _one_per_line(findings: Iterable[Finding]) -> Iterable[Finding]:
    """`a.is_cuda and b.is_cuda` is one thing to mend."""
    kept: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.span[:2]):
        first = kept.setdefault(key := (_line(finding), finding.cause, finding.level), finding)
        if first is not finding:
            again = finding.place._replace(label="and again")
            related = (*first.related, again, *finding.related)
            kept[key] = replace(first, related=related, uses=first.uses + finding.uses)
    return kept.values()


def _run(rule: Rule, context: Context, card: str | None, locate: Locate) -> list[Finding]:
    if rule.check is None:
        return []
    path = context.graph.path
    try:
        if not (hits := list(map(_verified, rule.check(context)))):
            return []
        found = [
            finding_of(with_callers(hit, context, locate), rule.text, path, card) for hit in hits
        ]
        return _one_per_cause(zip(found, map(is_a_variant, hits), strict=True))
    except Exception as error:  # one rule's bug must cost neither the run nor the other rules
        return [crashed(path, rule.text.id, error)]


def _verified(hit: object) -> Hit:
    if not isinstance(hit, Hit):
        raise TypeError(f"a rule must yield Hit, not {type(hit).__name__}")
    return hit


def finding_of(hit: Hit, text: RuleText, path: str, card: str | None) -> Finding:
    guard = getattr(hit.at, "guard", None)
    details: dict[str, Any] = {name: getattr(hit, name) for name in _DETAILS} | {
        "cause": hit.cause or text.id,
        "title": hit.title or hit.cause or text.summary,
        "advice": hit.advice or text.remedy,
        "api": hit.api or getattr(hit.at, "api", None),
        "uses": hit.uses or _uses_at(hit.at),
    }
    return Finding(
        rule=text.id,
        level=hit.level or text.level,
        confidence=hit.confidence or getattr(hit.at, "confidence", None) or "certain",
        message=hit.message,
        path=path,
        span=hit.at if isinstance(hit.at, Span) else hit.at.span,
        card=card,
        is_behind_a_test=isinstance(guard, Guard) and not guard.runs_as_written(None),
        **details,
    )


def _uses_at(at: Member | Span) -> tuple[Span, ...]:
    if isinstance(at, Span) or not hasattr(at, "backend"):
        return ()
    return (at.span, *getattr(at, "mended_at", ()))


def _one_per_cause(findings: Iterable[tuple[Finding, bool]]) -> list[Finding]:
    """Several sites can share a span, as the layers of a Sequential share its call.

    Each comes with whether it is of a caller's variant, which counts only if it adds something.
    """
    kept: dict[tuple[Span, str], Finding] = {}
    for finding, is_a_callers in sorted(findings, key=lambda each: (_weight(each[0]), each[1])):
        first = kept.setdefault(key := (finding.span, finding.cause), finding)
        if first is not finding and not is_a_callers and first.level == finding.level:
            kept[key] = replace(
                first, related=tuple(dict.fromkeys(first.related + finding.related))
            )
    return list(kept.values())


def _weight(finding: Finding) -> tuple[int, int, bool]:
    return (
        LEVELS.index(finding.level),
        CONFIDENCES.index(finding.confidence),
        finding.phase == "backward",
    )


def _untyped(context: CardContext) -> set[Span]:
    """Where a dtype, which is not known, would decide whether there is a finding."""
    from obelisk_lint.checks.faults import assessor

    turns_on_dtype = assessor(context.card).turns_on_dtype
    sites = [s for s in context.sites if s.device != "cpu" and s.confidence != "possible"]
    untyped = {site.span for site in sites if not site.dtypes and turns_on_dtype(site)}
    return untyped - {site.span for site in sites if site.dtypes}


def _operators_reached(context: CardContext) -> dict[str, Standing]:
    reached: dict[str, Standing] = {}
    for assessment in {
        assessment
        for site, assessment in context.assessments
        if site.device != "cpu" and site.confidence != "possible"
        if not site.guard.avoids(context.target, context.release)
    }:
        merge_standings(reached, assessment.standings)
    return dict(sorted(reached.items()))
