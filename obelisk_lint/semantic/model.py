"""The operation graph of one module: all that a rule may know of the code."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import filterfalse
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, get_args

from msgspec import Struct

from obelisk_lint.atlas.model import Arguments, Reach
from obelisk_lint.semantic.formulas import Formula, RankOf
from obelisk_lint.semantic.guards import UNGUARDED, Guard
from obelisk_lint.semantic.member import Member as Member
from obelisk_lint.semantic.member import by_position
from obelisk_lint.semantic.symbols import Symbol
from obelisk_lint.semantic.uses.base import BackendUse
from obelisk_lint.semantic.uses.records import Given as Given
from obelisk_lint.semantic.uses.records import Mention as Mention
from obelisk_lint.semantic.uses.records import Spelling as Spelling
from obelisk_lint.source import Place, Span

if TYPE_CHECKING:
    import networkx as nx

    from obelisk_lint.atlas.packs.calls import LibraryCall
    from obelisk_lint.atlas.packs.expansion import OpenChoice
    from obelisk_lint.semantic.extensions.model import Extension

Confidence = Literal["certain", "likely", "possible"]
Form = Literal["call", "method", "operator", "index", "module", "module-call"]

Options = tuple[tuple[int | str, Symbol], ...]  # arguments, each with the parameter that it is

_NOWHERE = Symbol("")
_SUREST_FIRST = get_args(Confidence)


@cache
def least_sure(*confidences: Confidence) -> Confidence:
    return max(confidences, key=_SUREST_FIRST.index)


@dataclass(eq=False, slots=True)
class Definition(Member):
    """A function, a class, or the module's own top level. A function spans its body too."""

    name: str  # dotted within the module; "<module>" for the top level
    kind: Literal["module", "class", "function"]
    is_forward: bool = False  # the `forward` of an `nn.Module`
    scope: Symbol = _NOWHERE  # the function or the module whose run its code is part of

    __reduce__ = by_position

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


class Dependence(Struct, frozen=True, cache_hash=True, gc=False):
    """What the callers have a say in at a site."""

    dtype: Formula | None = None
    device: Symbol | None = None
    rank: RankOf | None = None
    options: Options = ()
    has_gradients: bool = True
    needs_a_tensor: Symbol | None = None  # there is a site only if this parameter is given one


class TensorLayout(NamedTuple):
    shape: tuple[int | None, ...] | None = None
    is_contiguous: bool | None = None
    is_expanded: bool = False  # it is shown to have a stride of zero
    dtype: str | None = None  # only in a call whose tensors differ in it
    is_computed: bool = False  # by arithmetic or a comparison, so it is no view


InputLayouts = tuple[tuple[int | str, TensorLayout], ...]  # by position or keyword
GRADIENT = "grad_output"  # the keyword of the gradient that comes back for a call's result


class Inside(Struct, frozen=True, cache_hash=True, gc=False):
    """Where in a library a site's call of PyTorch is."""

    package: str
    version: str | None
    function: str  # the one that the user's line calls
    below: tuple[str, ...] = ()  # those from there down, each with its package's name

    @property
    def path(self) -> tuple[str, ...]:
        return f"{self.package}.{self.function}", *self.below


@dataclass(eq=False, slots=True)
class Site(Member):
    """An expression that reaches operators."""

    form: Form
    confidence: Confidence
    api: str  # "torch.Tensor.std", "torch.Tensor.__mod__", "torch.nn.LSTM"
    reaches: tuple[Reach, ...]  # backward ones only where gradients can be needed
    spells: frozenset[str] = frozenset()  # what a card's `api` entries are matched against
    dtype: str | None = None  # that selects the kernel; of the result for factories and casts
    dtypes: frozenset[str] = frozenset()  # that one, or else those of the inputs that may be it
    device: str | None = None  # "cpu" only where shown to be; anything else is the card
    guard: Guard = UNGUARDED
    built_at: Place | None = None  # where the module, distribution or optimizer called was built
    arguments: Arguments | None = None  # for a module, those that it was built with
    converts: bool = False  # a factory, a cast or a move: `dtype` arrives on `device` here
    ranks: frozenset[int] = frozenset()  # that its first input, or what it makes, is known to have
    variant_of: Site | None = None  # the site as it is written, if this is how one caller runs it
    caller: Symbol | None = None  # the call that makes it what it is
    depends: Dependence | None = None  # if callers have a say, until they are filled in
    built_by: Symbol | None = None  # a call in another file, of which `built_at` is made
    inside: Inside | None = None  # if the expression only leads to `api`, through a library
    layouts: InputLayouts = ()

    __reduce__ = by_position


@dataclass(eq=False, slots=True)
class PackCall(Member):
    """A call into a library that has a pack. Its sites are added when the graph is read."""

    form: Form
    confidence: Confidence
    call: LibraryCall
    guard: Guard = UNGUARDED
    device: str | None = None
    built_at: Place | None = None


@dataclass(eq=False, slots=True)
class UnknownModel(Member):
    """A call of a model whose architecture is not known, or is not in the pack."""

    choice: OpenChoice
    guard: Guard = UNGUARDED
    built_at: Place | None = None


@dataclass(eq=False, slots=True)
class UnreadCall(Member):
    """It hands tensors, modules or a device to a package that is neither in a pack nor read."""

    package: str
    guard: Guard = UNGUARDED


_Member = TypeVar("_Member", bound=Member)


@dataclass(eq=False, init=False, repr=False)
class ModuleGraph:
    """Definitions contain definitions, sites and mentions; sites reach operators, by name."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.top = Definition(Span(1, 1, 1, 1), "<module>", "module")
        self._owners: dict[Member, Definition] = {}
        self._members: dict[type, list[Any]] = {Definition: [self.top]}
        self.directives: tuple[tuple[int, str], ...] = ()  # comments addressed to obelisk-lint
        self.sure_imports: tuple[str, ...] = ()  # that its top level cannot go on without
        self.is_a_script = False  # it has a command line or a `__main__` test, and no unit test
        self.parents: dict[Symbol, Symbol | None] = {}  # of each definition
        # For each function, the calls of it in this file: their function, and their guard.
        self.calls: dict[Symbol, list[tuple[Symbol, Guard]]] = {}
        self.checkpoints: tuple[str, ...] = ()  # those whose settings were looked for
        self.extensions: tuple[Extension, ...] = ()  # of the project, that it has a part in
        self.inherited: dict[Symbol, Guard] = {}  # by each scope, from its callers

    def add(self, member: _Member, owner: Definition) -> _Member:
        self._owners[member] = owner
        self._members.setdefault(type(member), []).append(member)
        vars(self).pop("network", None)
        return member

    @cached_property
    def network(self) -> nx.DiGraph[Member | str]:
        """Built when it is asked for: importing networkx costs more than checking a file."""
        import networkx as nx

        network: nx.DiGraph[Member | str] = nx.DiGraph()
        network.add_node(self.top)
        network.add_edges_from(((o, member) for member, o in self._owners.items()), kind="contains")
        reached = ((site, reach.operator) for site in self.sites for reach in site.reaches)
        network.add_edges_from(reached, kind="reaches")
        return network

    def members(self, kind: type[_Member]) -> Iterator[_Member]:
        return iter(self._members.get(kind, ()))

    def owned(self) -> Iterable[tuple[Member, Definition]]:
        """Each member, with the definition that contains it."""
        return self._owners.items()

    def replace_sites(self, sites: Mapping[Site, Definition]) -> None:
        for old in self._members.get(Site, ()):
            del self._owners[old]
        self._owners.update(sites.items())
        self._members[Site] = list(sites)
        vars(self).pop("network", None)

    def inherited_at(self, span: Span) -> Guard:
        """What the callers say of the innermost function around a place."""
        functions = (each for each in self.definitions if each.kind == "function")
        around = [each for each in functions if each.span[:2] <= span[:2] <= each.span[2:4]]
        return self.inherited.get((around or [self.top])[-1].scope, UNGUARDED)

    @property
    def definitions(self) -> Iterator[Definition]:
        return self.members(Definition)

    @property
    def sites(self) -> Iterator[Site]:
        return self.members(Site)

    @property
    def uses(self) -> Iterator[BackendUse]:
        """The uses of every backend, of every kind."""
        kinds = [kind for kind in self._members if issubclass(kind, BackendUse)]
        return (use for kind in kinds for use in self._members[kind])

    @property
    def mentions(self) -> Iterator[Mention]:
        return filterfalse(attrgetter("is_keyed"), self.members(Mention))

    @property
    def spellings(self) -> Iterator[Spelling]:
        """The strings that name CUDA or NCCL, and that can fail by themselves."""
        return (s for s in self.members(Spelling) if s.backend == "cuda" and not s.is_inert)

    def owner(self, member: Member) -> Definition:
        return self._owners[member]
