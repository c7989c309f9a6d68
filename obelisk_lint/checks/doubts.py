"""Which of a card's faults make only `possible` findings, because few are worth acting on."""

from __future__ import annotations

from collections import defaultdict
from functools import lru_cache
from itertools import chain

from obelisk_lint.atlas.model import base_name
from obelisk_lint.cards import Card
from obelisk_lint.cards.conditions import Condition, Noncontiguous, is_rare
from obelisk_lint.checks.faults import Fault
from obelisk_lint.semantic.member import Member
from obelisk_lint.semantic.model import Definition, ModuleGraph, Site
from obelisk_lint.source import Span

_HALF = frozenset({"float16", "bfloat16"})
_OF_ACTIVATIONS = _HALF | {"float32", "complex64"}
_FLOAT64 = (".float64", ".double", ".DoubleTensor")


def is_doubtful(site: Site, fault: Fault, card: Card) -> bool:
    return (
        _may_need_no_gradient(site, fault)
        or _may_get_another_dtype(fault)
        or _repeats_its_dtype(site, fault, card)
        or _is_seldom_met(site, fault)
        or _is_a_guess_at_every_call(fault)
        or _is_only_a_mask(site, fault)
        or _is_only_bookkeeping(site, fault)
    )


def needs_no_float64(site: Site, fault: Fault, graph: ModuleGraph) -> bool:
    """A card that narrows float64 harms only code that asks for it. NumPy's is there by default."""
    verdict = fault.verdict
    is_narrowed = verdict.scope == "dtype" and verdict.status == "different"
    if not is_narrowed or site.dtype != "float64":
        return False
    names = _names_by_definition(graph)
    own = names[_outermost(graph, site)]
    if site.caller and "torch.from_numpy" not in own:
        return False
    return not any(name.endswith(_FLOAT64) for name in own | names[graph.top])


def candidates_at(site: Site, graph: ModuleGraph) -> int:
    """How many of PyTorch's functions the call may be of, as where a setting names one."""
    return len(_candidates(graph).get(site.span, ())) if _is_a_candidate(site) else 1


def _is_a_candidate(site: Site) -> bool:
    return site.form == "call" and site.confidence == "likely" and site.inside is None


@lru_cache(maxsize=1)
def _candidates(graph: ModuleGraph) -> dict[Span, set[str]]:
    found = defaultdict(set)
    for site in filter(_is_a_candidate, graph.sites):
        found[site.span].add(site.api)
    return found


def _outermost(graph: ModuleGraph, member: Member) -> Definition:
    """The function or class of the top level that holds it, or else the module."""
    owner = graph.owner(member)
    while owner is not graph.top and graph.owner(owner) is not graph.top:
        owner = graph.owner(owner)
    return owner


@lru_cache(maxsize=1)
def _names_by_definition(graph: ModuleGraph) -> defaultdict[Definition, set[str]]:
    """PyTorch's names that each outermost definition uses."""
    used = chain(((m, m.name) for m in graph.mentions), ((s, s.api) for s in graph.sites))
    names = defaultdict(set)
    for member, name in used:
        if name.startswith("torch."):
            names[_outermost(graph, member)].add(name)
    return names


def _is_a_guess_at_every_call(fault: Fault) -> bool:
    """Weak evidence that names neither a dtype nor a condition points to no line."""
    limit = fault.verdict.limit
    return limit is not None and limit.weak and not (limit.when or fault.verdict.dtypes)


def _is_only_a_mask(site: Site, fault: Fault) -> bool:
    """In `mask * x` the kernel is that of `x`."""
    verdict = fault.verdict
    is_for_bool = verdict.status == "cpu-fallback" and site.dtypes & verdict.dtypes == {"bool"}
    return is_for_bool and (site.variant_of or site).dtype is None


def _is_only_bookkeeping(site: Site, fault: Fault) -> bool:
    """Only time is lost: on a library's few flags and schedules, or for one caller of many."""
    met = site.dtypes & fault.verdict.dtypes
    is_for_a_caller = site.variant_of is not None and site.caller is not None
    is_anothers = site.inside is not None or is_for_a_caller
    is_bookkeeping = bool(met) and met.isdisjoint(_OF_ACTIVATIONS)
    return fault.verdict.status == "cpu-fallback" and is_anothers and is_bookkeeping


def _may_need_no_gradient(site: Site, fault: Fault) -> bool:
    if not fault.verdict.dtypes or fault.phase != "backward":
        return False
    if fault.certainty != "always":
        return True  # as the sum that undoes a broadcast, if that operand needs a gradient
    if _is_a_layer(site) or not site.dtypes.isdisjoint(_HALF):  # as whole models are trained
        return False
    # Callers tell a dtype, and not whether it is trained.
    is_passed_in = site.variant_of is not None and site.caller is not None
    return is_passed_in or fault.verdict.status == "cpu-fallback"


def _may_get_another_dtype(fault: Fault) -> bool:
    """Weak evidence of an operator inside another, as `all` is inside `allclose`."""
    verdict = fault.verdict
    names = {base_name(operator).strip("_") for operator in verdict.path}
    return bool(verdict.dtypes) and not verdict.is_firm and len(names) > 1


def _repeats_its_dtype(site: Site, fault: Fault, card: Card) -> bool:
    """A dtype that the card alters is reported as it arrives, and may never get to the operator."""
    verdict = fault.verdict
    if verdict.is_firm or not verdict.dtypes or site.converts:
        return False
    whole = card.judge_dtypes(site.dtypes & verdict.dtypes)
    return whole is not None and whole.status != "ok"


def _is_seldom_met(site: Site, fault: Fault) -> bool:
    """Whether the finding would stand on nearly every such line, and be right on few."""
    verdict, limit = fault.verdict, fault.verdict.limit
    if limit is None or verdict.is_firm:
        return False
    if site.inside or not verdict.is_open:  # a library may have a branch for this backend
        return site.inside is not None
    if site.form == "operator" and site.confidence != "certain":
        return True  # `a |= b` may not even be of tensors
    return limit.weak or any(_is_unlikely(each, site, fault) for each in limit.when)


def _is_unlikely(condition: Condition, site: Site, fault: Fault) -> bool:
    if isinstance(condition, Noncontiguous) and (
        _is_a_layer(site)
        or fault.phase == "backward"
        or any(layout.is_computed for _, layout in site.layouts)
    ):
        return True
    return is_rare(condition)


def _is_a_layer(site: Site) -> bool:
    return site.form in ("module", "module-call")
