"""Walks from a call of an extension out to its callers, and notes the tests on the way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice

from obelisk_lint.semantic.contexts import guards_of
from obelisk_lint.semantic.extensions.forks import ForkFinder
from obelisk_lint.semantic.extensions.model import ExtensionCall, WayIn, choosing_cuda
from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.inference.binding import runs_as
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.values import Partial, Value, options
from obelisk_lint.semantic.symbols import TOP, Symbol

_MAX_DEPTH = 6
_MAX_WAYS = 24


class WayFinder:
    def __init__(
        self, module_at: Callable[[str], Module], files_calling: Callable[[str], Iterable[str]]
    ) -> None:
        self._module_at = module_at
        self._files_calling = files_calling
        self._guards = cache(guards_of)
        self._forks = ForkFinder(module_at)
        self._calls_by_callee = cache(_calls_by_callee)
        self._ways_into = cache(self._into)

    def to(self, module: Module, call: int, depth: int = 0) -> tuple[WayIn, ...]:
        term = module.facts.terms[call]
        guard, forks = self._guards(module)[term.block], tuple(self._forks.around(module, call))
        outer = self._ways_into(module.symbols.scopes[term.block], depth)
        return tuple(
            WayIn(Guard(guard.branches + w.guard.branches), forks + w.forks, w.start) for w in outer
        )

    def tests_before(self, module: Module, call: int) -> Iterator[tuple[str, int]]:
        """The file and the row of each test that chooses CUDA on some way to a call."""
        pending, seen = [(module, call)], set()
        for home, index in pending:
            block = home.facts.terms[index].block
            yield from ((home.name, row) for row in choosing_cuda(self._guards(home)[block]))
            if (scope := home.symbols.scopes[block]) not in seen:
                seen.add(scope)
                pending += self._callers(scope)

    def _into(self, function: Symbol, depth: int) -> tuple[WayIn, ...]:
        """Autograd runs `backward` only after `forward`, so they have the same callers."""
        owner, _, name = function.name.rpartition(".")
        callers = self._callers(function)
        if not callers and name == "backward":
            callers = self._callers(Symbol(function.path, f"{owner}.forward"))
        if not callers or depth >= _MAX_DEPTH or function.name == TOP:
            return (WayIn(start=function.path),)
        found = (way for module, call in callers for way in self.to(module, call, depth + 1))
        # Those with the fewest tests say most of whether the extension is needed.
        distinct = sorted(dict.fromkeys(found), key=lambda way: len(way.forks))
        return tuple(islice(distinct, _MAX_WAYS))

    def _callers(self, function: Symbol) -> list[tuple[Module, int]]:
        modules = map(self._module_at, sorted({function.path, *self._files_calling(function.path)}))
        return [
            (module, call)
            for module in modules
            for call in self._calls_by_callee(module).get(function, ())
            if module.symbols.scopes[module.facts.terms[call].block] != function
        ]


def without_idle_forks(calls: Sequence[ExtensionCall]) -> tuple[ExtensionCall, ...]:
    """A test with the extension on both of its sides keeps nobody from it."""
    forks = {fork for call in calls for way in call.ways for fork in way.forks}
    sides = {(fork.place, fork.outcome) for fork in forks}
    idle = {fork for fork in forks if (fork.place, not fork.outcome) in sides}

    def kept(way: WayIn) -> WayIn:
        return way._replace(forks=tuple(fork for fork in way.forks if fork not in idle))

    return tuple(call._replace(ways=tuple(map(kept, call.ways))) for call in calls)


def _calls_by_callee(module: Module) -> dict[Symbol, Sequence[int]]:
    found = defaultdict(list)
    for index, term in module.index.of_kind("call"):
        for callee in _unwrapped(module.top.value(term.inputs[0])):
            if function := runs_as(module, callee):
                found[function.symbol].append(index)
    return dict(found)


def _unwrapped(callee: Value) -> Iterator[Value]:
    """`Function.apply` is a partial call of its `forward`."""
    for each in options(callee):
        yield from options(each.callee) if type(each) is Partial else (each,)
