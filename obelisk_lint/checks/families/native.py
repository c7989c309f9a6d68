"""The rules for kernels written in CUDA C++, and for the Python that builds or replaces them."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, product, starmap
from pathlib import PurePosixPath
from typing import Any

from obelisk_lint.backends import Backend, target_for
from obelisk_lint.backends.toolkits import name_table
from obelisk_lint.base.resources import data_folder
from obelisk_lint.checks import device_code
from obelisk_lint.checks.cuda_uses import possible_backends
from obelisk_lint.checks.exemptions import as_a_note
from obelisk_lint.checks.families import extensions, hip
from obelisk_lint.checks.plugin import Context, Family, Handling, Hit
from obelisk_lint.checks.shims import unless_redirected
from obelisk_lint.languages.extension_facts import WarpArgument, WarpConstant, WarpConstantUse
from obelisk_lint.languages.facts import (
    BlockSize,
    Command,
    CudaHeader,
    DeviceCheck,
    DeviceLibrary,
    DeviceLibraryUse,
    FixedWarpSize,
    InlinePtx,
    LaneMask,
    NvidiaBranch,
    SharedMemory,
    VariableSet,
    VersionThreshold,
)
from obelisk_lint.languages.formats import written_for
from obelisk_lint.languages.hip_facts import DependentName, MissingReturn, SpacedLaunch
from obelisk_lint.semantic.model import Mention
from obelisk_lint.semantic.uses.occurrences import FactT, Occurrence
from obelisk_lint.source import Span

family = Family(data_folder("rules") / "native.toml")
family.add("native.cuda-extension", unless_redirected(extensions.builds))
family.add("native.kernel", extensions.kernels)
family.add("native.extension-use", extensions.extension_uses, yields_to=("native.cuda-extension",))
family.add("native.nvcc-flag", hip.nvcc_flag)
family.add("native.cuda-home", hip.cuda_home)
family.add(
    "native.not-hipified",
    hip.not_hipified,
    yields_to=("native.tensor-cores", "native.cooperative-groups", "native.cutlass"),
)

_WARP_EFFECTS = {
    "constant": "hard-codes a warp of 32 lanes",
    "arithmetic": "counts 32 lanes to a warp",
    "loop": "shuffles across 32 lanes only",
    "shuffle": "reaches across 32 lanes only",
    "argument": "gives a width of 32 to code that counts lanes or shuffles by it",
}
_LIBRARIES = {"pycuda": "PyCUDA", "cupy": "CuPy", "cupyx": "CuPy", "numba.cuda": "numba.cuda"}


@family.rule("native.warp-size", yields_to=("native.lane-mask",))
def warp_size(context: Context) -> Iterator[Hit]:
    if not _may_be_wider(context.backend):
        return
    groups = context.backend.toolkit.libraries.get("cooperative_groups")
    has_tiles = groups is not None and groups.kind == "same"
    widths = _with_included(context, FixedWarpSize)
    for use in _first_on_each_line([e for e in widths if not (has_tiles and e.fact.is_in_tile)]):
        yield Hit(
            use,
            f"`{use.fact.code}` {_WARP_EFFECTS[use.fact.form]}. "
            f"{_warps(context.backend)}; where it is not 32, lanes are left out or mixed up and "
            "nothing raises.",
        )


@family.rule("native.lane-mask")
def lane_mask(context: Context) -> Iterator[Hit]:
    if not _may_be_wider(context.backend):
        return
    masks = sorted(_with_included(context, LaneMask), key=lambda use: not use.fact.is_passed)
    for use in _first_on_each_line(masks):
        if use.fact.is_passed and context.backend.toolkit.needs_64_bit_masks:
            message = (
                f"`{use.fact.code}` is a 32-bit mask. "
                "HIP takes only 64-bit ones: it does not build."
            )
            yield Hit(use, message, level="error", cause="rejected", title="HIP rejects the mask")
        else:
            yield Hit(
                use,
                f"`{use.fact.code}` has a bit for only 32 lanes. {_warps(context.backend)}; "
                "those past the 32nd have no place in it.",
            )


@family.rule("native.inline-ptx")
def inline_ptx(context: Context) -> Iterator[Hit]:
    for use in _compiled(context, InlinePtx):
        yield Hit(
            use,
            f"`{use.fact.instruction}` is PTX, which does not assemble on {context.backend.title}. "
            "If a converter disables it, the build passes and the instruction never runs.",
        )


@family.rule("native.typename")
def typename(context: Context) -> Iterator[Hit]:
    for use in (each for each in _given_to_clang(context, DependentName) if each.fact.is_a_type):
        yield Hit(
            use,
            f"`{use.fact.member}` is a member of a dependent type, and clang "
            + ("before 16 needs" if use.fact.is_implied else "takes it for a value without")
            + " `typename`.",
            level="note" if use.fact.is_implied else "error",
            remedy="rewrite",
        )


@family.rule("native.nvcc-only-code")
def nvcc_only_code(context: Context) -> Iterator[Hit]:
    yield from hip.nvcc_only_code(context)
    for use in _given_to_clang(context, SpacedLaunch):
        message = f"nvcc reads `{use.fact.code}` as a part of a launch, and clang does not."
        yield Hit(use, message, advice="Take out the space.", remedy="rewrite")


@family.rule("native.missing-return")
def missing_return(context: Context) -> Iterator[Hit]:
    yield from _first_hits(
        Hit(
            use,
            f"`{use.fact.name}` is declared with a result and has no `return`. nvcc only warns, "
            f"but {backend.toolkit.compiler} may drop the code of each kernel that calls it.",
        )
        for use, backend in _on_each_toolkit(context, _compiled(context, MissingReturn))
        if backend.toolkit.is_clang
    )


@family.rule("native.partial-warp", yields_to=("native.warp-size",))
def partial_warp(context: Context) -> Iterator[Hit]:
    blocks = sorted(
        _with_included(context, BlockSize), key=lambda use: use.fact.need != "transpose"
    )
    yield from _first_hits(starmap(device_code.partial_warp, _on_each_toolkit(context, blocks)))


@family.rule("native.shared-memory")
def shared_memory(context: Context) -> Iterator[Hit]:
    sizes = sorted(_compiled(context, SharedMemory), key=lambda use: -(use.fact.size or 0))
    yield from _first_hits(starmap(device_code.shared_memory, _on_each_toolkit(context, sizes)))


@family.rule("native.tensor-cores")
def tensor_cores(context: Context) -> Iterator[Hit]:
    return _library_hits(context, "wmma")


@family.rule("native.cooperative-groups")
def cooperative_groups(context: Context) -> Iterator[Hit]:
    return _library_hits(context, "cooperative_groups")


@family.rule("native.cutlass")
def cutlass(context: Context) -> Iterator[Hit]:
    return _library_hits(context, "cutlass")


@family.rule("native.device-check", handling=Handling(folds="file"))
def device_check(context: Context) -> Iterator[Hit]:
    backend = context.backend
    if backend.speaks_cuda:
        return
    own = {backend.device, backend.dispatch_key.lower()}
    checks = [use for use in _compiled(context, DeviceCheck) if own.isdisjoint(use.fact.beside)]
    if not context.target:
        checks = [use for use in checks if set(use.fact.beside) <= {"cpu"}]
    if not backend.toolkit.port:
        # The kernels have to be written anew, so only what goes wrong in silence is worth a list.
        loud = [use for use in checks if use.fact.form != "branch"]
        checks = [use for use in checks if use.fact.form == "branch"] + loud[:1]
    for use in _first_on_each_line(checks):
        hit = device_code.device_check(use, backend)
        if not backend.toolkit.port and use.fact.form != "branch" and context.graph.extensions:
            hit = as_a_note(hit, "Its extension is reported, and has to be written anew.")
        yield hit


@family.rule("native.version-threshold")
def version_threshold(context: Context) -> Iterator[Hit]:
    for use in _first_on_each_line(_compiled(context, VersionThreshold)):
        outcome = "the macro was renamed and the number was not"
        if use.fact.macro == "major":
            outcome = "the chips follow another numbering"
        elif "CUD" in use.fact.macro:
            outcome = "the macro is undefined or follows another numbering"
        yield Hit(
            use,
            f"`{use.fact.code}` compares with one of NVIDIA's numbers. On {context.backend.title} "
            f"{outcome}, so the branch is chosen by accident.",
        )


@family.rule("native.cuda-header")
def cuda_header(context: Context) -> Iterator[Hit]:
    headers = _compiled(context, CudaHeader)
    for use in headers:
        if use.fact.ported_to and context.target in (None, use.fact.ported_to):
            port = target_for(use.fact.ported_to)
            if (instead := _own_header(port, use.fact.path, context)) == use.fact.path:
                continue
            yield Hit(
                use,
                f"This file is ported to {port.title}, whose toolkit has no "
                f"`{use.fact.path}`, so it does not build.",
                advice=f"Include `<{instead}>`." if instead else "",
                remedy="rewrite" if instead else None,
            )
    unported = [use for use in headers if not use.fact.ported_to]
    if unported and not context.backend.speaks_cuda:  # PyTorch's build runs hipify
        yield Hit(
            unported[0],
            f"This file is written against CUDA, and has to be ported to {context.backend.title}.",
            level="note",
            cause="unported",
            title="CUDA sources that are not ported yet",
            advice="Port the file, or build it only where CUDA is present.",
        )


@family.rule("native.cuda-library")
def cuda_library(context: Context) -> Iterator[Hit]:
    if not context.leaves_nvidia:
        return
    uses: dict[str, list[Mention]] = {}
    for mention in context.graph.mentions:
        if library := _library(mention.name):
            uses.setdefault(library, []).append(mention)
    for library, mentions in uses.items():
        first = _first_unprotected(context, mentions)
        if first and (library, context.target) == ("CuPy", "rocm"):
            yield Hit(
                first,
                "CuPy runs on ROCm only in a separate, experimental build; its CUDA wheels fail.",
                level="warning",
                cause=library,
                advice="Install CuPy's ROCm build, and test the kernels with it.",
            )
        elif first:
            yield Hit(
                first,
                f"{library} drives NVIDIA cards directly, and fails on {context.backend.title}.",
                cause=library,
                title=f"{library} needs an NVIDIA card",
            )


@family.rule("native.nvcc")
def nvcc(context: Context) -> Iterator[Hit]:
    if not context.leaves_nvidia:
        return
    compiler = context.backend.toolkit.compiler
    commands = context.occurrences(Command)
    if compiler and any(use.fact.program == compiler for use in commands):
        return
    run = [use for use in commands if use.fact.program == "nvcc"]
    named = [
        use
        for use in context.occurrences(VariableSet)
        if use.fact.value.rpartition("/")[2] == "nvcc"
    ]
    for use in _first_on_each_line([*run, *named]):
        if not use.guard.catches:
            only_asks = isinstance(use.fact, Command) and use.fact.written in ("-V", "--version")
            yield Hit(
                use,
                f"`nvcc` is NVIDIA's compiler. On {context.backend.title} it is not found.",
                level="warning" if only_asks else "error",
                advice=f"Let the caller choose the compiler; here it is `{compiler}`."
                if compiler
                else "",
            )


def _own_header(port: Backend, header: str, context: Context) -> str:
    """Return what to include in place of one of CUDA's headers; nothing if that is not known."""
    if port.toolkit.port != "rename":
        return port.toolkit.headers.get(header, "")
    table = name_table(port.name, context.card and context.card.versions.version)
    if header in table.headers:
        return table.headers[header].name
    if any(each.name == header for each in table.headers.values()):
        return header
    return "" if "/" in header else header  # the vendor's table has each that it renames


def _compiled(context: Context, kind: type[FactT]) -> list[Occurrence[FactT]]:
    """Return the facts of one kind in the code that the target's compiler would see."""
    if not context.leaves_nvidia or not (found := context.occurrences(kind)):
        return []
    owner = written_for(PurePosixPath(context.graph.path))
    if owner and context.target not in (None, owner):
        return []
    if not context.backend.speaks_cuda:
        return found
    skipped = sorted(
        (use.span.line, use.span.end_line) for use in context.occurrences(NvidiaBranch)
    )
    starts = [start for start, _ in skipped]
    ends = [0, *accumulate((end for _, end in skipped), max)]
    return [use for use in found if ends[bisect_right(starts, use.span.line - 1)] <= use.span.line]


def _given_to_clang(context: Context, kind: type[FactT]) -> list[Occurrence[FactT]]:
    return _compiled(context, kind) if context.backend.toolkit.is_clang else []


def _with_included(context: Context, kind: type[FactT]) -> list[Occurrence[FactT]]:
    """Add the facts that come of this file together with a header or with a source."""
    found = _compiled(context, kind)
    halves: dict[Span, Occurrence[Any]] = {
        use.span: use
        for half in (WarpArgument, WarpConstant, WarpConstantUse)
        for use in _compiled(context, half)
    }
    for extension in context.graph.extensions:
        for place, fact, guard in extension.widths:
            use = halves.get(place.span) if place.path == context.graph.path else None
            if use and isinstance(fact, kind) and guard.admits(context.target, context.release):
                found.append(Occurrence(use.span, fact=fact, backend="cuda", guard=use.guard))
    return found


def _on_each_toolkit(
    context: Context, uses: list[Occurrence[FactT]]
) -> Iterator[tuple[Occurrence[FactT], Backend]]:
    """Pair each use with the backends that its code can be ported to."""
    owner = written_for(PurePosixPath(context.graph.path))
    backends = [each for each in possible_backends(context) if each.toolkit.port]
    for use, backend in product(uses, backends):
        if owner in (None, backend.name) and use.guard.admits(backend.name, context.release):
            yield use, backend


def _library_hits(context: Context, library: DeviceLibrary) -> Iterator[Hit]:
    uses = [use for use in _compiled(context, DeviceLibraryUse) if use.fact.library == library]
    return _first_hits(starmap(device_code.library_use, _on_each_toolkit(context, uses)))


def _first_hits(hits: Iterable[Hit | None]) -> Iterator[Hit]:
    """Keep the first on each line."""
    rows = set()
    for hit in hits:
        if hit and isinstance(hit.at, Occurrence) and hit.at.span.row not in rows:
            rows.add(hit.at.span.row)
            yield hit


def _first_on_each_line(uses: list[Occurrence[FactT]]) -> list[Occurrence[FactT]]:
    return list({use.span.row: use for use in reversed(uses)}.values())


def _may_be_wider(backend: Backend) -> bool:
    return list(backend.warp_sizes) != [32]


def _warps(backend: Backend) -> str:
    if not backend.warp_sizes:
        return f"That width is not guaranteed on {backend.title}"
    *some, last = map(str, backend.warp_sizes)
    return f"On {backend.title} a warp has {', '.join(some)} or {last} lanes, depending on the card"


def _library(name: str) -> str | None:
    parts = name.split(".", 2)
    return _LIBRARIES.get(parts[0]) or _LIBRARIES.get(".".join(parts[:2]))


def _first_unprotected(context: Context, mentions: list[Mention]) -> Mention | None:
    """The import stands for the uses, and its guard for theirs."""
    imports = [mention for mention in mentions if mention.use == "import"]
    # Numba's module imports anywhere, and this is how code asks whether it can be used.
    if any(mention.name == "numba.cuda.is_available" for mention in mentions):
        return None
    exposed = (
        mention
        for mention in imports or mentions
        if mention.guard.admits(context.target, context.torch) and not mention.guard.handles_failure
    )
    return min(exposed, key=lambda mention: mention.span[:2], default=None)
