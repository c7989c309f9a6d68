"""An extension, from its build to the Python that needs it, as plain data."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from pathlib import PurePath
from typing import Literal, NamedTuple

from obelisk_lint.backends import Backend
from obelisk_lint.languages.extension_facts import NativeFunction
from obelisk_lint.languages.facts import BlockSize, FixedWarpSize, LaneMask
from obelisk_lint.languages.formats import is_device_code, written_for
from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.symbols import Symbol
from obelisk_lint.source import Place

ForkKind = Literal["backend", "import", "flag"]


class Need(IntEnum):
    """How much a program needs an extension, on a backend that cannot build it."""

    AVOIDED = 0  # a test of the backend, or the failed import, leads every caller elsewhere
    CHOSEN = 1  # a flag chooses between it and another path, or no caller is in sight
    REQUIRED = 2


class Fork(NamedTuple):
    """A test that has the extension on one side."""

    kind: ForkKind
    place: Place
    file: str  # absolute
    block: int  # its first side, in the file's facts
    outcome: bool  # that leads to the extension
    has_plain_path: bool  # the other side computes something too


class WayIn(NamedTuple):
    """A chain of calls that ends in the extension, from a function that no other one calls."""

    guard: Guard = Guard()
    forks: tuple[Fork, ...] = ()  # the nearest to the extension first
    start: str = ""  # the file that it starts in, absolute
    is_only_a_test: bool = False  # it starts in a test, and the program has ways of its own

    def need(self, backend: str | None) -> Need:
        kinds = {each.kind for each in self.forks}
        if "import" in kinds or not (
            self.guard.admits(backend) and self.guard.runs_as_written(backend)
        ):
            return Need.AVOIDED
        return Need.CHOSEN if "flag" in kinds or self.is_only_a_test else Need.REQUIRED


class ExtensionCall(NamedTuple):
    place: Place
    file: str  # absolute
    symbol: Symbol
    function: str  # that it is written in
    binding: str  # the name that is called
    ways: tuple[WayIn, ...]

    def need(self, backend: str | None) -> Need:
        return max(way.need(backend) for way in self.ways)


class ExtensionImport(NamedTuple):
    place: Place
    file: str  # absolute
    is_optional: bool  # its failure is caught, or it is behind a test or in a function


class NativeKernel(NamedTuple):
    place: Place
    function: NativeFunction
    bindings: frozenset[str]  # the names by which Python can reach it


class IncludedWidth(NamedTuple):
    """What a number comes to between a file and a header that it includes."""

    place: Place  # of an argument, a constant or a use of that
    fact: BlockSize | FixedWarpSize | LaneMask
    guard: Guard  # of the code in the other file


class Extension(NamedTuple):
    """One that has device code."""

    names: tuple[str, ...]
    builds: tuple[Place, ...]
    build_files: tuple[str, ...]  # absolute, as are the sources
    sources: tuple[str, ...]  # with the headers that they include
    has_cpu_build: bool  # it can be built without its device code, too
    vendors: frozenset[str] = frozenset()  # the backends whose own tools build it
    setup_files: frozenset[str] = frozenset()  # the build files that are no part of the program
    kernels: tuple[NativeKernel, ...] = ()
    bindings: frozenset[str] = frozenset()
    namespaces: frozenset[str] = frozenset()  # of its operators, under `torch.ops`
    imports: tuple[ExtensionImport, ...] = ()
    calls: tuple[ExtensionCall, ...] = ()
    load_tests: tuple[tuple[str, int], ...] = ()  # the files and rows of those before its `load`
    widths: tuple[IncludedWidth, ...] = ()

    @property
    def title(self) -> str:
        return self.names[-1].replace("**", "*")

    @property
    def words(self) -> set[str]:
        """A file that names it has one of these."""
        ends = (max(name.rpartition(".")[2].split("*"), key=len) for name in self.names)
        return {*filter(None, ends), *self.namespaces}

    @property
    def files(self) -> set[str]:
        """All that have a part in it."""
        forks = (fork for call in self.calls for way in call.ways for fork in way.forks)
        users = (each.file for group in (self.imports, self.calls, forks) for each in group)
        return {*self.build_files, *self.sources, *users}

    def builds_on(self, backend: Backend) -> bool:
        """As it is written now."""
        owners = {written_for(PurePath(each)) for each in self.sources if is_device_code(each)}
        return backend.speaks_cuda or backend.name in owners | self.vendors

    def callers_of(self, kernel: NativeKernel) -> list[ExtensionCall]:
        return [call for call in self.calls if call.binding in kernel.bindings]

    def device_calls(self) -> list[ExtensionCall]:
        """All but those of a binding that is seen to reach no kernel, beside others that do."""
        reaching = {name for kernel in self.kernels for name in kernel.bindings}
        on_host = self.bindings - reaching if reaching else frozenset()
        return [call for call in self.calls if call.binding not in on_host]


def choosing_cuda(guard: Guard) -> list[int]:
    """The rows of the tests that ask for CUDA, if only as one way in, and do not just refuse."""
    own = (each for each in guard.branches if not each.inherited and not each.refuses)
    return [row for each in own if "cuda" in each.condition.backends() for row in each.lines[:1]]


def need_of(calls: Iterable[ExtensionCall], backend: str | None) -> Need:
    """With no caller in sight, some user may choose to call it."""
    return max((call.need(backend) for call in calls), default=Need.CHOSEN)
