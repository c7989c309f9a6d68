"""The conditions under which a piece of code runs, as far as they concern the stack.

Code is judged as it will be once ported, so a test for CUDA passes on any card, unless a rival
branch names that card's backend.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from msgspec import Struct

from obelisk_lint.atlas import load_atlas
from obelisk_lint.atlas.model import Constant
from obelisk_lint.atlas.releases import absence
from obelisk_lint.semantic.symbols import Symbol

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
NOT_A_RIVAL = frozenset({"cpu", "cuda", "nvidia"})


class Stack(NamedTuple):
    backend: str | None  # None: any accelerator that is not NVIDIA's
    torch: str | None
    other_backends: frozenset[str]  # the backends that this branch or its alternatives name


class Condition(Struct, frozen=True, cache_hash=True):
    """On its own, one that does not concern the stack."""

    def holds(self, stack: Stack) -> bool | None:
        return None

    def leaves(self) -> Iterator[Condition]:
        yield self

    def backends(self) -> frozenset[str]:
        tests = [leaf.names for leaf in self.leaves() if isinstance(leaf, OnBackend)]
        return frozenset().union(*tests)


class _Unrelated(Condition, frozen=True):
    def __reduce__(self) -> str:  # so that there is one, also after the cache
        return "UNRELATED"


UNRELATED: Condition = _Unrelated()


class Never(Condition, frozen=True):
    def holds(self, stack: Stack) -> bool:
        return False


class OnBackend(Condition, frozen=True):
    names: frozenset[str]  # "nvidia" is CUDA proper, which ROCm is not
    is_closed: bool = False  # it lists the CPU beside CUDA, so it is there to keep others out

    def holds(self, stack: Stack) -> bool:
        if stack.backend in self.names or (stack.backend == "rocm" and "cuda" in self.names):
            return True
        if self.is_closed or stack.backend == "rocm" or self.names.isdisjoint(("cuda", "nvidia")):
            return False
        if stack.backend is None:
            return stack.other_backends <= NOT_A_RIVAL
        return stack.backend == "cuda" or stack.backend not in stack.other_backends


class Named(Condition, frozen=True):
    """The backend is one of these, with no reading of CUDA as the card's own."""

    names: frozenset[str]
    or_any: bool = False  # with no target, code that tells any backend from CUDA is taken to know

    def holds(self, stack: Stack) -> bool:
        if stack.backend is None:
            return self.or_any and not self.names <= NOT_A_RIVAL
        return stack.backend in self.names


class Among(Condition, frozen=True):
    """What the tests on several ways into a function come to."""

    names: frozenset[str | None]

    def holds(self, stack: Stack) -> bool:
        return stack.backend in self.names


class OnVersion(Condition, frozen=True):
    comparison: str = ""  # empty where the test could not be read
    version: tuple[int, ...] = ()  # likewise

    def holds(self, stack: Stack) -> bool | None:
        if stack.torch is None or not self.version:
            return None
        own = (*version_numbers(stack.torch), 0, 0)[: len(self.version)]
        return bool(COMPARISONS[self.comparison](own, self.version))


NEW_ENOUGH = OnVersion(">=")


class Has(Condition, frozen=True):
    name: str

    def holds(self, stack: Stack) -> bool | None:
        if stack.torch and absence(self.name, stack.torch):
            return False
        return True if stack.torch and self.is_decidable else None

    @property
    def is_decidable(self) -> bool:
        return load_atlas().lookup(self.name) is not None


class Not(Condition, frozen=True):
    inner: Condition

    def holds(self, stack: Stack) -> bool | None:
        truth = self.inner.holds(stack)
        return None if truth is None else not truth

    def leaves(self) -> Iterator[Condition]:
        return self.inner.leaves()


class All(Condition, frozen=True):
    parts: tuple[Condition, ...]

    def holds(self, stack: Stack) -> bool | None:
        truths = [part.holds(stack) for part in self.parts]
        return False if False in truths else None if None in truths else True

    def leaves(self) -> Iterator[Condition]:
        for part in self.parts:
            yield from part.leaves()


def negation(condition: Condition) -> Condition:
    if isinstance(condition, Not):
        return condition.inner
    return condition if condition is UNRELATED else Not(condition)


def all_of(*parts: Condition) -> Condition:
    distinct = tuple(dict.fromkeys(parts))
    return distinct[0] if len(distinct) == 1 else All(distinct)


def any_of(*parts: Condition) -> Condition:
    tests = [part.names for part in parts if type(part) is OnBackend]
    if len(tests) == len(parts) > 1:
        return OnBackend(frozenset().union(*tests))
    return negation(all_of(*map(negation, parts)))


def closed(condition: Condition) -> Condition:
    """With each test for "CUDA or the CPU" read as written: once ported it would always pass."""
    if type(condition) is OnBackend and condition.names >= {"cuda", "cpu"}:
        return OnBackend(condition.names, is_closed=True)
    if type(condition) is Not:
        return Not(closed(condition.inner))
    return All(tuple(map(closed, condition.parts))) if type(condition) is All else condition


def version_numbers(text: str) -> tuple[int, ...]:
    """(2, 4, 0) of "2.4.0+cpu"; nothing if the text does not start like a version."""
    match = re.match(r"\d{1,4}(\.\d{1,4}){0,2}", text)
    return tuple(map(int, match[0].split("."))) if match else ()


class Branch(NamedTuple):
    condition: Condition
    other_backends: frozenset[str]
    lines: range = range(0)  # of its test
    refuses: bool = False  # the other way, the program stops
    inherited: bool = False  # it is the callers', so it lowers a finding and does not remove it
    passes_on: frozenset[str] = frozenset()  # the backends whose shim answers its test for CUDA
    demands_a_card: bool = False  # it refuses the machine, and not just one tensor or option

    def is_taken_by_a_shim(self, backend: str | None, torch: str | None) -> bool:
        """Then it runs even where a later branch is the backend's own."""
        if backend not in self.passes_on:
            return False
        return self.condition.holds(Stack(backend, torch, frozenset())) is not False


class Switch(NamedTuple):
    """A branch on a parameter, which is a guard if the callers pass one."""

    variable: Symbol
    equals: tuple[Constant] | None  # None: its truth is tested
    outcome: bool


class Guard(NamedTuple):
    branches: tuple[Branch, ...] = ()
    catches: frozenset[str] = frozenset()  # exceptions that are handled here, or were just caught
    recovers: bool = False  # in the handler for a name, or an argument, that PyTorch lacks
    conditional: bool = False  # it is under some branch, whatever that tests
    beside: frozenset[str] = frozenset()  # for a use of CUDA, the backends that are named with it
    switches: tuple[Switch, ...] = ()
    always_runs: bool = False  # a script's top level gets here with no condition
    caller: Symbol | None = None  # one that its inherited branches come from
    # The backends whose shim has been imported by then, and the shims' switches that were set.
    shims: frozenset[str] = frozenset()
    is_the_last_try: bool = False  # it is in a handler, and nothing catches its own failure

    def admits(self, backend: str | None, torch: str | None = None) -> bool:
        """Whether the code runs on this backend and PyTorch version, once it is ported."""
        if self.beside and not _CUDA.holds(Stack(backend, torch, self.beside)):
            return False
        return not self.branches or all(
            branch.condition.holds(Stack(backend, torch, branch.other_backends)) is not False
            or branch.is_taken_by_a_shim(backend, torch)
            for branch in self.branches
            if not branch.inherited
        )

    def avoids(self, backend: str | None, torch: str | None = None) -> bool:
        """Whether there are callers, and every one keeps the code off this stack."""
        return bool(self.branches) and any(
            branch.inherited
            and branch.condition.holds(Stack(backend, torch, branch.other_backends)) is False
            for branch in self.branches
        )

    def runs_as_written(self, backend: str | None) -> bool:
        """Whether the code runs before any port, when every test for CUDA fails."""
        return not self.tests_for_cuda(backend)

    def is_behind(self, rows: Set[int], backend: str | None) -> bool:
        """Whether a test for CUDA on one of these rows keeps the code from running."""
        return any(not rows.isdisjoint(each.lines) for each in self.tests_for_cuda(backend))

    def tests_for_cuda(self, backend: str | None) -> list[Branch]:
        """The branches that keep the code from running before a port.

        A demand for a card is the first thing that a port mends, and all after it then runs.
        """
        stack = Stack(backend, None, frozenset({backend or "other"}))
        failing = [
            branch
            for branch in self.branches
            if branch.condition.holds(stack) is False and backend not in branch.passes_on
            if not (backend and branch.demands_a_card)
        ]
        return (
            [b for b in failing if not b.inherited] if failing and self.avoids(backend) else failing
        )

    @property
    def is_fallback(self) -> bool:
        """Whether the code is there for an older PyTorch, in case a newer way fails."""
        return self.recovers or any(each.condition == Not(NEW_ENOUGH) for each in self.branches)

    @property
    def handles_failure(self) -> bool:
        """Whether a name or a package that is missing here is caught."""
        return not self.catches.isdisjoint(_LOOKUP_ERRORS)

    @property
    def is_optional(self) -> bool:
        """Whether the program may go on without this code: it is in a branch, or under `try`."""
        return self.conditional or self.handles_failure

    def protects(self, name: str) -> bool:
        """Whether the code copes with PyTorch not having this name."""
        if self.handles_failure:
            return True
        # A test that could be decided has been applied by `admits`.
        return any(
            (isinstance(leaf, Has) and not leaf.is_decidable) or leaf in (OnVersion(), NEW_ENOUGH)
            for branch in self.branches
            for leaf in branch.condition.leaves()
        )

    def within(self, condition: Condition) -> Guard:
        return self.along(Branch(condition, frozenset()))

    def along(self, branch: Branch) -> Guard:
        if branch.condition is UNRELATED:
            return self
        return self._replace(branches=(*self.branches, branch))


_LOOKUP_ERRORS = frozenset(
    {"AttributeError", "ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
)
_CUDA = OnBackend(frozenset({"cuda"}))
UNGUARDED = Guard()
