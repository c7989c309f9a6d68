"""What a file's calls pass on, and what arrives at its definitions, as plain data.

Neither holds a position, so an edit that moves code about changes neither.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, Final, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import astuple

from obelisk_lint.atlas.model import Argument
from obelisk_lint.backends import runnable
from obelisk_lint.semantic.formulas import SETTINGS, Formula, Rank, RankOf
from obelisk_lint.semantic.guards import Condition
from obelisk_lint.semantic.symbols import TOP, Symbol

BACKENDS: Final = (None, *sorted(runnable()))
EVERYWHERE: Final = (1 << len(BACKENDS)) - 1  # a set of backends has one bit for each


def mask_of(backends: Iterable[str | None]) -> int:
    return sum(1 << BACKENDS.index(backend) for backend in backends)


@cache
def backends_in(mask: int) -> frozenset[str | None]:
    return frozenset(backend for bit, backend in enumerate(BACKENDS) if mask >> bit & 1)


def first_call(one: Symbol | None, other: Symbol | None) -> Symbol | None:
    """Where one call is shown for many, it is the least, which no order of work can change."""
    return other if one is None or (other is not None and other < one) else one


class Access(Struct, frozen=True, cache_hash=True, gc=False):
    """The conditions under which a definition is entered, over all the ways into it."""

    ported: int = EVERYWHERE  # the backends on which it can be, once the code is ported
    as_written: int = EVERYWHERE
    # Those on every way in, each with the backends that its alternatives name.
    tests: frozenset[tuple[Condition, frozenset[str]]] = frozenset()
    catches: frozenset[str] = frozenset()  # around every import of a module
    always: bool = False  # a script's top level gets here with no condition
    caller: Symbol | None = None  # one that guards it
    # As in `Guard.shims`: those on every way in, and those that the program imports in the end.
    shims: frozenset[str] = frozenset()
    later_shims: frozenset[str] = frozenset()

    @property
    def is_guarded(self) -> bool:
        return bool(self.tests or self.catches) or self.ported & self.as_written != EVERYWHERE

    def either(self, other: Access) -> Access:
        return Access(
            self.ported | other.ported,
            self.as_written | other.as_written,
            self.tests & other.tests,
            self.catches & other.catches,
            self.always or other.always,
            first_call(self.caller, other.caller),
            self.shims & other.shims,
            self.later_shims & other.later_shims,
        )


UNGUARDED_ACCESS: Final = Access()
_FROM_A_SCRIPT = Access(always=True)


def usual_access(symbol: Symbol) -> Access:
    """Of a definition that nothing in the project enters. Such a module may be a script."""
    return _FROM_A_SCRIPT if symbol.name == TOP else UNGUARDED_ACCESS


class Passed(Struct, frozen=True, cache_hash=True, gc=False):
    """What is known of an argument, in terms of the caller's own parameters."""

    dtype: Formula | None = None
    is_on_host: bool = False  # so that its dtype never meets the card
    device: Symbol | Literal["cpu"] | None = None
    rank: Rank = None
    values: tuple[Argument | Condition | Symbol | None, ...] = (None,)  # None is any other

    def variables(self, scope: Symbol) -> set[Symbol]:
        """Those that it is worked out from, in this function."""
        read = {each for each in (self.device, *self.values) if type(each) is Symbol}
        if type(self.rank) is RankOf:
            read.add(self.rank.variable)
        return read.union(variables_in(self.dtype, scope)) if self.dtype else read


def variables_in(formula: Formula, scope: Symbol) -> list[Symbol]:
    """Each function has its own variable for a setting."""
    return [scope.parameter(v.name) if v in SETTINGS else v for v in formula.variables]


UNKNOWN_ARGUMENT: Final = Passed()

# A "use" names a definition without calling it, so that anyone may. An "escape" hands on an
# instance, whose methods anyone may then call. A "cast" only converts one.
EdgeKind = Literal["call", "import", "base", "use", "escape", "cast"]


class Edge(Struct, frozen=True, gc=False):
    kind: EdgeKind
    at: Symbol  # the call or the import; otherwise the caller
    caller: Symbol
    callee: Symbol
    guard: Access
    # By variable. A symbol is a parameter of the caller's that is passed on as it is.
    arguments: tuple[tuple[Symbol, Passed | Symbol], ...] = ()
    opened: tuple[Symbol, ...] = ()  # the variables that are given something unknown
    omitted: tuple[Symbol, ...] = ()
    settings: tuple[tuple[Symbol, Formula], ...] = ()  # those that are not the caller's own
    is_on_an_instance: bool = False  # whose class has a model's dtype of its own
    has_star: bool = False  # so what is `opened` may as well keep its default


class Node(Struct, frozen=True, gc=False):
    """A module, a class or a function."""

    kind: Literal["module", "class", "function"]
    parent: Symbol | None = None
    is_open: bool = False  # code that is out of sight runs it: Python, PyTorch or a decorator
    # With their defaults, and only those that a site, a guard or an edge depends on.
    parameters: tuple[tuple[Symbol, Passed], ...] = ()
    # Of a module: the shims that its packages import, and those that its top level does.
    package_shims: frozenset[str] = frozenset()
    own_shims: frozenset[str] = frozenset()


class Flows(Struct, frozen=True):
    """All that linking needs to know of one file."""

    nodes: Mapping[Symbol, Node] = {}
    edges: tuple[Edge, ...] = ()
    wanted: frozenset[Symbol] = frozenset()  # the variables that its sites and guards depend on


class Typed(NamedTuple):
    """The dtype of one argument."""

    dtype: str
    is_on_host: bool = False
    by_autocast: bool = False


# What a variable can be and on which backends, with the first call that makes it so. None is a
# value that is not known. These are shared between variables, and so are never changed.
Arrivals = Mapping[tuple[Any, int], Symbol | None]
UNKNOWN_FACT: Final = (None, EVERYWHERE)
NO_ARRIVALS: Final[Arrivals] = {}
UNKNOWN_ARRIVALS: Final[Arrivals] = {UNKNOWN_FACT: None}


def united(parts: Sequence[Arrivals]) -> Arrivals:
    if parts.count(parts[0]) == len(parts):
        return parts[0]
    found = dict(parts[0])
    for part in parts[1:]:
        for fact, call in part.items():
            if (known := found.setdefault(fact, call)) is not call:
                found[fact] = first_call(known, call)
    return found


class Arrived(Struct, frozen=True, gc=False):
    """What the callers give one variable."""

    dtype: Arrivals
    device: Arrivals
    rank: Arrivals
    value: Arrivals
    omitted: Arrivals  # that it is a default which nobody chose


NOT_GIVEN: Final = Arrived(NO_ARRIVALS, NO_ARRIVALS, NO_ARRIVALS, NO_ARRIVALS, NO_ARRIVALS)
ANYTHING: Final = Arrived(
    UNKNOWN_ARRIVALS, UNKNOWN_ARRIVALS, UNKNOWN_ARRIVALS, UNKNOWN_ARRIVALS, NO_ARRIVALS
)


def any_arrived(parts: Sequence[Arrived]) -> Arrived:
    if parts.count(parts[0]) == len(parts):
        return parts[0]
    return Arrived(*map(united, zip(*map(astuple, parts), strict=True)))


class Inflow(Struct):
    """What callers bring to one file."""

    access: dict[Symbol, Access] = {}
    facts: dict[Symbol, Arrived] = {}
    always_given: set[Symbol] = set()  # variables that each call gives, with no call out of sight
    # The rest is only between files. Linking takes it into the facts and the access.
    opened: set[Symbol] = set()  # variables that can be anything
    omitted: dict[Symbol, Symbol] = {}  # variables that keep their default, each with such a call
    starred: set[Symbol] = set()  # variables that a `*` or `**` may give, or may not
    uses: set[tuple[Symbol, EdgeKind]] = set()  # definitions that are used, or escape
