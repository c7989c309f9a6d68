"""The rules that hold the code against a card."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial

from obelisk_lint.atlas.model import Certainty, base_name
from obelisk_lint.atlas.packs.expansion import OpenChoice
from obelisk_lint.atlas.releases import absence
from obelisk_lint.base.resources import data_folder
from obelisk_lint.cards import Card, Status, Verdict, newer_stack, newer_stacks
from obelisk_lint.cards.conditions import in_words
from obelisk_lint.checks.advice import advise
from obelisk_lint.checks.doubts import candidates_at, is_doubtful, needs_no_float64
from obelisk_lint.checks.exemptions import as_a_note
from obelisk_lint.checks.faults import Fault, is_lifted
from obelisk_lint.checks.model import CONFIDENCES, Confidence, Evidence, InLibrary
from obelisk_lint.checks.plugin import CardContext, Family, Hit
from obelisk_lint.checks.remedies import load_remedies
from obelisk_lint.checks.wording import listing
from obelisk_lint.semantic.model import Inside, ModuleGraph, Site, UnknownModel
from obelisk_lint.source import Place, Span

family = Family(data_folder("rules") / "card.toml")

UNKNOWN_MODEL = "card.unknown-model"
RULE_OF_STATUS: dict[Status, str] = {
    "missing": "card.missing-operator",
    "wrong": "card.wrong-result",
    "different": "card.numerically-different",
    "cpu-fallback": "card.cpu-fallback",
}
_AT_MOST: dict[Certainty, Confidence] = {
    "always": "certain",
    "usually": "likely",
    "maybe": "possible",
}
_IS: dict[Status, str] = {
    "missing": "is missing",
    "wrong": "is silently wrong",
    "different": "is numerically different",
    "cpu-fallback": "falls back to the CPU",
}
_MAY: dict[Status, str] = {
    "missing": "may fail",
    "wrong": "may be silently wrong",
    "different": "may be numerically different",
    "cpu-fallback": "may fall back to the CPU",
}
_IN_BACKWARD: dict[Status, str] = {
    "missing": "Inference works and training fails.",
    "wrong": "Inference is right and training gets wrong gradients.",
    "different": "Only training is affected.",
    "cpu-fallback": "Only training is slowed.",
}
_MANY_CANDIDATES = 3

_absence = lru_cache(maxsize=4096)(absence)
_newer_stack = lru_cache(maxsize=32)(newer_stack)


@family.card_rule(RULE_OF_STATUS["missing"])
def missing_operator(context: CardContext) -> list[Hit]:
    return _hits(context, "missing")


@family.card_rule(RULE_OF_STATUS["wrong"])
def wrong_result(context: CardContext) -> list[Hit]:
    return _hits(context, "wrong")


@family.card_rule(RULE_OF_STATUS["different"])
def numerically_different(context: CardContext) -> list[Hit]:
    return _hits(context, "different")


@family.card_rule(RULE_OF_STATUS["cpu-fallback"])
def cpu_fallback(context: CardContext) -> list[Hit]:
    """However many of a call's operators fall back, one edit of the call mends them."""
    hits, reported = _hits(context, "cpu-fallback"), set[object]()
    for index, hit in enumerate(hits):
        if hit.level != "note" and hit.confidence != "possible" and hit.through is None:
            if (hit.at, hit.phase) in reported:
                message = f"{hit.message} Another operator of this call is reported."
                hits[index] = replace(hit, message=message, level="note")
            reported.add((hit.at, hit.phase))
    return hits


@family.card_rule("card.missing-api")
def missing_api(context: CardContext) -> Iterator[Hit]:
    card = context.card
    if not card.torch:
        return
    imported = {_absence(name, card.torch) for name in context.graph.sure_imports}
    for mention in context.mentions:
        absent = _absence(mention.name, card.torch)
        if absent is None or mention.via_import or mention.guard.protects(mention.name):
            continue
        if absent in imported and mention.use != "import":  # the program stops there
            continue
        history = f"came in {absent.since}" if absent.since else f"is gone as of {absent.removed}"
        yield Hit(
            mention,
            f"{card.name} has PyTorch {card.torch}, and {absent.name} {history}.",
            cause=absent.name,
            title=f"{absent.name} is {'too new' if absent.since else 'no longer in PyTorch'}",
            api=mention.name,
            evidence=Evidence("derived", "the public names of each PyTorch release"),
            remedy="none",
            advice=load_remedies().api.get(absent.name, ""),
            lifted_by=_first_to_lift(card, partial(_has_name, mention.name)),
        )


def _has_name(name: str, card: Card) -> bool:
    return card.torch is not None and not _absence(name, card.torch)


def _first_to_lift(card: Card, lifts: Callable[[Card], bool]) -> str | None:
    """A fault that the newest release has again is not mended, and then no other is loaded."""
    newest = _newer_stack(card)
    return next(filter(lifts, newer_stacks(card))).name if newest and lifts(newest) else None


@family.card_rule(UNKNOWN_MODEL)
def unknown_model(context: CardContext) -> Iterable[Hit]:
    """One for each model, where it is loaded."""
    hits: dict[Span, Hit] = {}
    for each in context.graph.members(UnknownModel):
        if each.guard.admits(context.target, context.release):
            at = each.built_at.span if each.built_at else each.span
            hits.setdefault(at, _unknown_model(at, each.choice))
    return hits.values()


def _unknown_model(at: Span, choice: OpenChoice) -> Hit:
    if choice.architecture:
        return Hit(
            at,
            f"{choice.api} runs {choice.architecture}, whose operators are not known.",
            api=choice.api,
            advice="Record a run with `obelisk-lint trace`, and give it to `check --trace`.",
        )
    loaded = f" from {choice.checkpoint!r}" if choice.checkpoint else ""
    return Hit(
        at,
        f"It is not known which architecture {choice.api} loads{loaded}, so only the operators "
        "that all of them share were checked.",
        api=choice.api,
    )


def _hits(context: CardContext, status: Status) -> list[Hit]:
    found = [
        (site, fault, _hit_in_source(site, fault, context))
        for site, assessment in context.assessments
        for fault in assessment.faults
        if fault.verdict.status == status and (site.device != "cpu" or _is_worth_a_note(fault))
        # A dtype that the card lacks fails as it arrives, and never gets to what follows.
        if site.converts or fault.verdict.scope != "dtype"
    ]
    return _fold_calls(list(_a_dtype_once(found, context.graph)), context.graph.path)


def _a_dtype_once(
    found: Iterable[tuple[Site, Fault, Hit]], graph: ModuleGraph
) -> Iterator[tuple[Site, Hit]]:
    firsts: dict[object, Span] = {}
    for site, fault, hit in found:
        is_shown = hit.level != "note" and hit.confidence != "possible"
        if is_shown and (choice := _choice_of_dtype(site, fault, hit, graph)):
            first = firsts.setdefault((choice, site.guard), site.span)
            where = "on this line" if first.row == site.span.row else f"at line {first.line}"
            hit = hit if first == site.span else as_a_note(hit, f"The same is reported {where}.")
        yield site, hit


def _choice_of_dtype(site: Site, fault: Fault, hit: Hit, graph: ModuleGraph) -> object:
    """One mends `f(a.double(), b.double())`, or all in a function that falls back for float64."""
    if fault.verdict.scope == "dtype":
        return site.span.row, site.span.cell, hit.cause, hit.level
    owner = graph.owner(site)
    if owner.kind == "function" and _falls_back_for_float64(site, fault):
        return owner, fault.phase
    return None


def _falls_back_for_float64(site: Site, fault: Fault) -> bool:
    """And would not for float32."""
    verdict, is_own = fault.verdict, site.inside is None and site.variant_of is None
    is_for_the_dtype = (
        site.dtypes & verdict.dtypes == {"float64"} and "float32" not in verdict.dtypes
    )
    return verdict.status == "cpu-fallback" and is_own and is_for_the_dtype


def _hit_in_source(site: Site, fault: Fault, context: CardContext) -> Hit:
    hit = hit_of(site, fault, context.card)
    if fault.verdict.status == "cpu-fallback" and site.api.startswith("torch.nn.init."):
        message = f"{hit.message} Weights are initialised only once, so little time is lost."
        return replace(hit, message=message, level="note")
    if hit.level != "note" and candidates_at(site, context.graph) >= _MANY_CANDIDATES:
        message = f"{hit.message} It is only one of the functions that can be chosen here."
        hit = replace(hit, message=message, level="warning", is_routine=True)
    is_harmless = needs_no_float64(site, fault, context.graph)
    return replace(hit, confidence="possible") if is_harmless else hit


def _is_worth_a_note(fault: Fault) -> bool:
    """Of work on the CPU, note only what would break if it moved: float64 there is the remedy."""
    verdict = fault.verdict
    return (
        verdict.status in ("missing", "wrong")
        and verdict.scope != "dtype"
        and not (verdict.dtypes or verdict.limit)
        and fault.phase == "forward"
    )


def hit_of(site: Site, fault: Fault, card: Card) -> Hit:
    verdict, evidence = fault.verdict, fault.evidence
    hit = Hit(
        site,
        " ".join([_message(site, fault, card), *_remarks(verdict, card)]),
        confidence=max(site.confidence, _AT_MOST[fault.certainty], key=CONFIDENCES.index),
        cause=_cause(fault),
        title=f"{_cause(fault)} {_problem(verdict)}",
        operators=fault.operators,
        phase=fault.phase,
        when=fault.when,
        chain=_chain(site, fault),
        also=fault.also,
        evidence=Evidence(evidence.origin, evidence.source, evidence.note, fault.error),
    )
    if site.device == "cpu":
        message = f"{hit.message} This call runs on the CPU, where it works."
        hit = replace(hit, message=message, level="note", advice="Keep this work on the CPU.")
        return _in_library(hit, site.inside) if site.inside else hit
    hit = replace(
        hit,
        silent=verdict.status == "wrong",
        remedy=fault.remedy,
        advice=advise(site, fault),
        lifted_by=_first_to_lift(card, lambda newer: is_lifted(fault, newer, site)),
        related=(site.built_at._replace(label="built here"),) if site.built_at else (),
    )
    if not verdict.is_firm:
        hit = replace(hit, level="warning")
    if is_doubtful(site, fault, card):
        hit = replace(hit, confidence="possible")
    return _in_library(hit, site.inside) if site.inside else hit


def _in_library(hit: Hit, inside: Inside) -> Hit:
    """The user cannot edit the call, so advice on rewriting it would not help."""
    advice = hit.advice
    if hit.remedy not in (None, "none"):
        package = inside.path[-1].partition(".")[0]
        advice = f"The call is in {package}. `obelisk-lint run` covers it, with no edit."
    return replace(
        hit,
        message=f"{hit.message} It is called under {inside.path[0]}.",
        chain=(*inside.path, *hit.chain),
        advice=advice,
        through=InLibrary(inside.package, inside.version, inside.function),
    )


def _cause(fault: Fault) -> str:
    dtypes = fault.verdict.dtypes
    if dtypes and fault.verdict.scope != "dtype":
        return f"{fault.culprit} ({', '.join(sorted(dtypes))})"
    return fault.culprit


def _chain(site: Site, fault: Fault) -> tuple[str, ...]:
    verdict = fault.verdict
    if verdict.scope != "operator":
        return tuple(dict.fromkeys([site.api, verdict.subject]))
    overloads: dict[str, str] = {}  # a card may lack one and have another, so the chain names it
    for operator in verdict.path or fault.operators:
        overloads.setdefault(
            base_name(operator), operator if "::" in operator else f"aten::{operator}"
        )
    backward = ["backward"] if fault.phase == "backward" else []
    return tuple(dict.fromkeys([site.api, *backward, *overloads.values()]))


def _problem(verdict: Verdict) -> str:
    if verdict.limit is None:
        return _IS[verdict.status]
    if verdict.limit.weak:
        return _MAY[verdict.status]
    return "fails" if verdict.status == "missing" else _IS[verdict.status]


def _remarks(verdict: Verdict, card: Card) -> Iterator[str]:
    if verdict.is_open:
        yield "The source does not show whether that is so here."
    if verdict.limit and verdict.limit.weak:
        yield "The evidence for this is weak."
    if verdict.limit and verdict.limit.mended:
        yield f"It is fixed in {card.versions.plugin or 'PyTorch'} {verdict.limit.mended}."


def _message(site: Site, fault: Fault, card: Card) -> str:
    verdict = fault.verdict
    problem = f"{_problem(verdict)} on {card.name}"
    if verdict.dtypes and verdict.scope != "dtype":
        problem += f" for {listing(sorted(verdict.dtypes), limit=6)}"
    if verdict.limit and verdict.limit.when:
        problem += f" {'if' if verdict.is_open else 'because'} {in_words(verdict.limit.when)}"
    if fault.error:
        problem += f" (relative error {fault.error:.3g})"
    if verdict.scope == "api":
        return f"{site.api} {problem}."
    verb = "works in" if verdict.scope == "dtype" else "reaches"
    when = f" ({fault.when})" if fault.when else ""
    claim = f"{site.api} {verb} {fault.culprit}{when}, which {problem}."
    if fault.phase == "backward":
        return f"The backward pass of {claim} {_IN_BACKWARD[verdict.status]}"
    if fault.also:
        return f"{claim} The same goes for {listing(fault.also)} in its backward pass."
    return claim


def _fold_calls(hits: list[tuple[Site, Hit]], path: str) -> list[Hit]:
    """A module is replaced where it is built, so its calls in this file become related places."""
    built: dict[tuple[Span, str], Hit] = {}
    others: list[tuple[Site, Hit]] = []
    for site, hit in hits:
        builds = site.form == "module" and hit.level != "note"
        if not builds or built.setdefault((site.span, hit.cause), hit) is not hit:
            others.append((site, hit))
    kept = []
    for site, hit in others:
        key = (site.built_at.span, hit.cause) if site.built_at else None
        if key in built and site.built_at and site.built_at.path == path:
            built[key] = _with_call(built[key], hit, Place(path, site.span, "called here"))
        else:
            kept.append(hit)
    return [*built.values(), *kept]


def _with_call(built: Hit, call: Hit, place: Place) -> Hit:
    if call.level == "note":
        return built
    related = tuple(dict.fromkeys([*built.related, place]))
    # A call can settle what the constructor left open, as `rsample` does for a distribution.
    confidences = [hit.confidence or "certain" for hit in (built, call)]
    return replace(built, related=related, confidence=min(confidences, key=CONFIDENCES.index))
