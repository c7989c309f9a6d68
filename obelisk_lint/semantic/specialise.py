"""Fits a file's graph to what its callers bring: their guards, dtypes, devices and options.

A caller can add a site, as a variant of one that is written. Where no caller runs a site as it is
written, that gets an inherited guard, and its findings become notes.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import islice, product
from typing import Any

from obelisk_lint.atlas.model import Argument, Arguments, Reach, base_name
from obelisk_lint.semantic import evaluation
from obelisk_lint.semantic.flows import (
    EVERYWHERE,
    NO_ARRIVALS,
    UNKNOWN_ARRIVALS,
    Access,
    Arrivals,
    Inflow,
    backends_in,
    usual_access,
)
from obelisk_lint.semantic.formulas import MODEL_DTYPE
from obelisk_lint.semantic.guards import (
    UNGUARDED,
    Among,
    Branch,
    Condition,
    Guard,
    Never,
    OnBackend,
    Switch,
    any_of,
    negation,
)
from obelisk_lint.semantic.model import Dependence, ModuleGraph, Site
from obelisk_lint.semantic.reaches import forward_only, reaches_for
from obelisk_lint.semantic.redirection import pass_redirected_tests
from obelisk_lint.semantic.symbols import TOP, Symbol

_MAX_VARIANTS = 32
_CUDA = OnBackend(frozenset({"cuda"}))
_ON_INTEGERS = ("bitwise_", "__lshift__", "__rshift__", "__ilshift__", "__irshift__", "gcd", "lcm")


def specialise(
    graph: ModuleGraph, inflow: Inflow, dtypes: Sequence[str] = (), inference_only: bool = False
) -> ModuleGraph:
    """Changes the graph. `dtypes` are those of floating tensors where the source does not say."""
    guards = _Guards(graph, inflow)
    entries = guards.entries
    for member, owner in graph.owned():
        if isinstance(guard := getattr(member, "guard", None), Guard):
            if guard.switches or entries[owner.scope] is not UNGUARDED:
                member.guard = guards.inherited(guard, owner.scope)  # type: ignore[attr-defined]
        elif own := getattr(member, "guards", None):
            member.guards = tuple(guards.inherited(each, owner.scope) for each in own)  # type: ignore[attr-defined]
    graph.inherited = {scope: guards.inherited(UNGUARDED, scope) for scope in entries}
    pass_redirected_tests(graph)
    for spelling in graph.spellings:
        if spelling.default_of in inflow.always_given:
            spelling.as_default = "replaced"

    sites, fitted = _Sites(inflow, dtypes), {}
    for written in graph.sites:
        owner = graph.owner(written)
        for site in sites.fit(written, owner.scope) if written.depends or dtypes else (written,):
            if inference_only:
                site.reaches = forward_only(site.reaches)
            if site.reaches or site.dtypes:
                fitted[site] = owner
    graph.replace_sites(fitted)
    return graph


class _Guards:
    def __init__(self, graph: ModuleGraph, inflow: Inflow) -> None:
        self._graph = graph
        self._inflow = inflow
        self.entries = {each.scope: self._entry_guard(each.scope) for each in graph.definitions}

    def inherited(self, guard: Guard, scope: Symbol) -> Guard:
        outer = self.entries[scope]
        if outer is not UNGUARDED:
            guard = guard._replace(
                branches=guard.branches + outer.branches,
                catches=guard.catches | outer.catches,
                conditional=guard.conditional or outer.conditional,
                always_runs=outer.always_runs and not guard.conditional,
                caller=outer.caller,
                shims=guard.shims | outer.shims,
            )
        for switch in guard.switches:
            guard = self._switched(guard, switch, scope)
        return guard

    def _entry_guard(self, scope: Symbol) -> Guard:
        access = self._inflow.access.get(scope) or usual_access(scope)
        is_optional = scope.name == TOP and not access.always
        if not access.is_guarded:
            guard = Guard(conditional=is_optional, always_runs=access.always, shims=access.shims)
            return UNGUARDED if guard == UNGUARDED else guard
        branches = [
            Branch(condition, other_backends, lines, inherited=True)
            for condition, other_backends in sorted(access.tests, key=_in_one_order)
            for lines in self._lines(scope, condition) or [range(0)]
        ]
        guard = Guard(tuple(branches), access.catches, shims=access.shims)
        ported, as_written = backends_in(access.ported), backends_in(access.as_written)
        # Callers with different tests can still agree on a backend.
        if any(not guard.avoids(backend) for backend in backends_in(EVERYWHERE) - ported):
            branches.append(Branch(Among(ported), frozenset(), inherited=True))
        if any(map(guard.runs_as_written, ported - as_written)):
            branches.append(Branch(any_of(_CUDA, Among(as_written)), frozenset(), inherited=True))
        return guard._replace(
            branches=tuple(branches), conditional=is_optional, caller=self._caller_of(scope)
        )

    def _caller_of(self, scope: Symbol | None) -> Symbol | None:
        """One that guards a function, or else the definition around it."""
        while scope is not None:
            if caller := self._inflow.access.get(scope, Access()).caller:
                return caller
            scope = self._graph.parents.get(scope)
        return None

    def _lines(self, scope: Symbol, condition: Condition) -> list[range]:
        """Of the tests in this file that lead to a function."""
        scopes, found = [scope], []
        for callee in scopes:
            for caller, guard in self._graph.calls.get(callee, ()):
                own = [branch.lines for branch in guard.branches if branch.condition == condition]
                found += own
                scopes += [caller] if not own and caller not in scopes else []
        return list(dict.fromkeys(found))

    def _switched(self, guard: Guard, switch: Switch, scope: Symbol) -> Guard:
        """A branch on a parameter is a guard, if every caller says what it is."""
        arrived = evaluation.arrived(self._inflow.facts, scope, switch.variable)
        if not (given := arrived.value) or arrived.omitted:
            return guard
        taken = [_takes(switch, value) for value, _ in given]
        conditions = [each for each in taken if isinstance(each, Condition)]
        if True in taken:
            return guard
        condition = any_of(*sorted(conditions, key=_described)) if conditions else Never()
        branch = Branch(condition, condition.backends(), inherited=True)
        caller = min(filter(None, given.values()), default=None)
        return guard._replace(branches=(*guard.branches, branch), caller=guard.caller or caller)


def _takes(switch: Switch, value: object) -> Condition | bool:
    """When an argument leads into the branch. True is "it may"."""
    if isinstance(value, Condition) and switch.equals is None:
        return value if switch.outcome else negation(value)
    if not isinstance(value, Argument) or not value.exact:
        return True
    constant = value.constants[0]
    return (
        bool(constant) if switch.equals is None else constant == switch.equals[0]
    ) == switch.outcome


def _described(condition: Condition) -> list[str]:
    return [type(leaf).__name__ + str(sorted(leaf.backends())) for leaf in condition.leaves()]


def _in_one_order(test: tuple[Condition, frozenset[str]]) -> tuple[str, list[str], list[str]]:
    return type(test[0]).__name__, _described(test[0]), sorted(test[1])


class _Sites:
    def __init__(self, inflow: Inflow, dtypes: Sequence[str]) -> None:
        self._known = inflow.facts
        self._assumed = dtypes
        self._dtypes = cache(partial(evaluation.dtypes, inflow.facts))

    def fit(self, site: Site, scope: Symbol) -> list[Site]:
        """The site, and then its variants."""
        depends, site.depends = site.depends or Dependence(), None
        if depends.needs_a_tensor and not self._is_given_a_tensor(site, depends, scope):
            return []
        self._place(site, depends, scope)
        guard = site.guard  # as it is written; it changes if no caller runs the site so
        optioned = list(self._by_options(site, depends, scope)) if depends.options else []
        is_typed = site.device != "cpu" and (depends.dtype or self._assumed)
        found = [site, *optioned]
        if typed := list(self._by_dtype(site, depends, scope)) if is_typed else []:
            is_replaced = optioned and site.guard != guard
            bases = optioned if is_replaced else [replace(site, guard=guard), *optioned]
            for (dtype, mask, caller), base in product(typed, bases):
                dtypes = frozenset({dtype})
                converts = site.converts and not self._has_arrived(dtype, depends, scope)
                changes = {"dtype": dtype, "dtypes": dtypes, "converts": converts}
                found.append(_variant(base, site, mask, caller, **changes))
        return found

    def _is_given_a_tensor(self, site: Site, depends: Dependence, scope: Symbol) -> bool:
        assert depends.needs_a_tensor is not None
        given = evaluation.tensors(self._known, scope, depends.needs_a_tensor)
        calls = list(filter(None, given.values()))
        site.caller = min(calls, default=None)
        return bool(calls)

    def _place(self, site: Site, depends: Dependence, scope: Symbol) -> None:
        if depends.device is not None and site.device is None:
            devices = evaluation.arrived(self._known, scope, depends.device).device
            if {device for device, _ in devices} == {"cpu"}:
                site.device, site.caller = "cpu", min(filter(None, devices.values()), default=None)
        if depends.rank is not None:
            ranks = {rank for rank, _ in evaluation.ranks(self._known, scope, depends.rank)}
            site.ranks = frozenset(ranks - {None})

    def _by_dtype(
        self, site: Site, depends: Dependence, scope: Symbol
    ) -> Iterator[tuple[str, int, Symbol | None]]:
        given = self._dtypes(scope, depends.dtype) if depends.dtype else {}
        is_complex = depends.dtype is not None and depends.dtype.part == "complex"
        if not (self._assumed or is_complex) and given in (NO_ARRIVALS, UNKNOWN_ARRIVALS):
            return
        masks: defaultdict[str, int] = defaultdict(int)
        calls: defaultdict[str, list[Symbol]] = defaultdict(list)
        for (typed, mask), call in given.items():
            if typed is not None and not (typed.is_on_host and self._stays_on_host(depends, scope)):
                masks[typed.dtype] |= mask
                calls[typed.dtype] += filter(None, [call])
        is_open = not given or any(typed is None for typed, _ in given)
        if site.dtype is not None and not is_open and site.dtype not in masks:
            _avoid(site, min(filter(None, given.values()), default=None))
        for dtype in sorted(masks.keys() - {site.dtype}):
            yield dtype, masks[dtype], min(calls[dtype], default=None)
        if is_complex:  # whatever it was made of, and complex64 is the usual width
            if is_open and site.dtype is None and "complex64" not in masks:
                yield "complex64", EVERYWHERE, None
            return
        is_state = depends.dtype is not None and MODEL_DTYPE in depends.dtype.variables
        if self._assumed and ((is_open and not site.dtypes) or is_state) and _may_be_floating(site):
            yield from (
                (d, EVERYWHERE, None) for d in self._assumed if d not in (*masks, site.dtype)
            )

    def _has_arrived(self, dtype: str, depends: Dependence, scope: Symbol) -> bool:
        """Whether callers bring the dtype only in tensors that are on the card already."""
        ways = [
            not typed.is_on_host and bool(evaluation.tensors(self._known, scope, variable))
            for variable in (depends.dtype.variables if depends.dtype else ())
            for typed, _ in evaluation.arrived(self._known, scope, variable).dtype
            if typed is not None and typed.dtype == dtype
        ]
        return bool(ways) and all(ways)

    def _stays_on_host(self, depends: Dependence, scope: Symbol) -> bool:
        """As against being moved to a device that another argument names."""
        if depends.device is None:
            return False
        arrived = evaluation.arrived(self._known, scope, depends.device)
        dtypes, devices = arrived.dtype, arrived.device
        return any(t and t.is_on_host for t, _ in dtypes) or any(d == "cpu" for d, _ in devices)

    def _by_options(self, site: Site, depends: Dependence, scope: Symbol) -> Iterator[Site]:
        given = [evaluation.arrived(self._known, scope, v).value for _, v in depends.options]
        known = [_options_among(found) for found in given]
        if not any(known) or site.arguments is None:
            return
        is_closed = [len(each) == len(found) > 0 for each, found in zip(known, given, strict=True)]
        choices = [
            each + [None] * (not closed) for each, closed in zip(known, is_closed, strict=True)
        ]
        ways = list(islice(product(*choices), _MAX_VARIANTS + 1))
        variants: dict[tuple[tuple[Reach, ...], frozenset[str], int], Site] = {}
        is_reached = len(ways) > _MAX_VARIANTS
        for way in ways:
            chosen = {
                key: each for (key, _), each in zip(depends.options, way, strict=True) if each
            }
            arguments = _with_arguments(site.arguments, {k: c[0] for k, c in chosen.items()})
            reaches, spells = reaches_for(site.api, site.form, arguments, depends.has_gradients)
            if spells == site.spells and (
                reaches == site.reaches or _surely(reaches) == _surely(site.reaches)
            ):
                is_reached = True
                continue
            mask = reduce(operator.and_, (each[1] for each in chosen.values()), EVERYWHERE)
            caller = min((each[2] for each in chosen.values() if each[2]), default=None)
            variant = _variant(
                site, site, mask, caller, reaches=reaches, spells=spells, arguments=arguments
            )
            variants.setdefault((reaches, spells, mask), variant)
        if not is_reached:
            _avoid(site, next(iter(variants.values())).caller)
        yield from variants.values()


def _options_among(given: Arrivals) -> list[tuple[Argument, int, Symbol | None]]:
    found = [(v, mask, call) for (v, mask), call in given.items() if isinstance(v, Argument)]
    return sorted(found, key=lambda each: (sorted(each[0].kinds), repr(each[0].constants), each[1]))


def _surely(reaches: tuple[Reach, ...]) -> set[tuple[str, str]]:
    return {(reach.operator, reach.phase) for reach in reaches if reach.certainty != "maybe"}


def _with_arguments(arguments: Arguments, given: dict[int | str, Argument]) -> Arguments:
    return arguments._replace(
        positional=tuple(given.get(n, each) for n, each in enumerate(arguments.positional)),
        keywords=tuple((name, given.get(name, each)) for name, each in arguments.keywords),
    )


def _variant(base: Site, site: Site, mask: int, caller: Symbol | None, **changes: Any) -> Site:
    guard = base.guard if mask == EVERYWHERE else base.guard.within(Among(backends_in(mask)))
    return replace(base, guard=guard, caller=caller or base.caller, variant_of=site, **changes)


def _avoid(site: Site, caller: Symbol | None) -> None:
    branches = (*site.guard.branches, Branch(Never(), frozenset(), inherited=True))
    site.guard = site.guard._replace(branches=branches, caller=caller or site.guard.caller)


def _may_be_floating(site: Site) -> bool:
    return not any(base_name(reach.operator).startswith(_ON_INTEGERS) for reach in site.reaches)
