"""The `native` rules for extensions, on a backend that cannot build them as they are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from obelisk_lint.checks.exemptions import as_a_note
from obelisk_lint.checks.model import Level, Remedy
from obelisk_lint.checks.plugin import Context, Hit
from obelisk_lint.checks.wording import count, listing
from obelisk_lint.languages.extension_facts import ExtensionBuild, NativeFunction
from obelisk_lint.languages.formats import CUDA_SUFFIXES
from obelisk_lint.semantic.extensions.model import Extension, ExtensionCall, Fork, Need, need_of
from obelisk_lint.source import Place, Span

_LEVELS: dict[Need, Level] = {Need.AVOIDED: "note", Need.CHOSEN: "warning", Need.REQUIRED: "error"}
_CHOOSERS = {"backend": "A test of the device", "import": "The failed import"}
_BUILDERS = "torch.utils.cpp_extension."
_MOST_SHOWN = 5
_MENDED_WITH_THE_IMPORT = "Its import is reported, and a port of the extension mends both."


def kernels(context: Context) -> Iterator[Hit]:
    backend = context.backend
    if context.target is None or not context.leaves_nvidia or backend.toolkit.port:
        return
    built = {
        kernel.place.span: (extension, extension.callers_of(kernel))
        for extension in reversed(context.graph.extensions)
        for kernel in extension.kernels
        if kernel.place.path == context.graph.path
    }
    for use in context.occurrences(NativeFunction):
        if not use.fact.is_kernel:
            continue
        extension, calls = built.get(use.span, (None, []))
        uses = f", and uses {listing(use.fact.features)}" if use.fact.features else ""
        what = f"The kernel `{use.fact.name}` has {count(use.fact.lines, 'line')}{uses}."
        need = need_of(calls, context.target)
        yield Hit(
            use.span,
            f"{what} {_who_calls(extension, calls)} {_outlook(calls, context)}".rstrip(),
            level=_LEVELS[need],
            cause=f"{extension.title if extension else ''} {need.name.lower()}".lstrip(),
            title=_kernels_title(extension, need, context),
            advice=_advice(calls, need, context),
            remedy="none",
            related=_related(calls),
        )


def builds(context: Context) -> Iterator[Hit]:
    backend = context.backend
    if backend.speaks_cuda or context.target == "cpu":
        return
    advice = (
        f"Port the kernels and build them with `{backend.extension}`, or fall back to PyTorch "
        "operators where there is no CUDA."
    )
    calls = {each.span: each for each in context.mentions if each.name.startswith(_BUILDERS)}
    for use in context.occurrences(ExtensionBuild):
        build, call = use.fact, calls.get(use.span)
        needs_nvcc = build.needs_nvcc or (not build.vendor and _has_cuda_sources(context, use.span))
        if not needs_nvcc or use.guard.handles_failure:
            continue
        fails = use.guard.runs_as_written(context.target) and not build.may_be_for_the_cpu
        is_needed = any(
            need_of(each.device_calls(), context.target) is Need.REQUIRED
            for each in _built_at(context, use.span)
        )
        what = "CMake" if build.builder == "cmake" else f"`{build.builder}`"
        # CMake builds only what it is asked for, and pip does not ask it.
        is_optional = build.builder == "cmake" and not any(
            e.imports for e in _built_at(context, use.span)
        )
        yield Hit(
            call or use,
            f"{what} compiles CUDA sources with NVIDIA's toolkit. On {backend.title} "
            + ("the build fails." if fails else "it is skipped: the kernels are missing."),
            level="error" if (fails or is_needed) and not is_optional else "warning",
            advice=(_porting_advice(context) or advice) if backend.extension else "",
            remedy=_remedy(context) if call else None,
            api=call.name if call else None,
        )


def _built_at(context: Context, span: Span) -> list[Extension]:
    here = context.graph.path, span
    return [each for each in context.graph.extensions if here in (p[:2] for p in each.builds)]


def _has_cuda_sources(context: Context, span: Span) -> bool:
    """A glob may not show their suffix."""
    sources = (path for each in _built_at(context, span) for path in each.sources)
    return any(path.endswith(CUDA_SUFFIXES[0]) for path in sources)


def extension_uses(context: Context) -> Iterator[Hit]:
    if not context.leaves_nvidia:
        return
    hits: dict[object, Hit] = {}  # two builds may have the same sources
    for extension in context.graph.extensions:
        if not extension.builds_on(context.backend):
            loads = _loads(context, extension)
            imports = [each for each in _imports(context, extension) if each.at not in loads]
            calls = _calls(context, extension)
            if loads or any(each.level == "error" for each in imports):
                calls = (as_a_note(each, _MENDED_WITH_THE_IMPORT) for each in calls)
            for hit in (*imports, *calls):
                hits.setdefault(hit.at, hit)
    yield from hits.values()


def _loads(context: Context, extension: Extension) -> list[Span]:
    """Where the file cannot go on without building it. That is reported as a build."""
    builds = {each.span for each in extension.builds}
    needed = (each.place for each in extension.imports if not each.is_optional)
    return [p.span for p in needed if p.path == context.graph.path and p.span in builds]


def _imports(context: Context, extension: Extension) -> Iterator[Hit]:
    """With a build for the CPU the import works, and only the calls are at fault."""
    calls = extension.device_calls()
    needing = [each for each in calls if each.need(context.target) is Need.REQUIRED]
    problem = (
        f"`{extension.title}` has CUDA kernels, and does not build on {context.backend.title}."
    )
    for use in () if extension.has_cpu_build else extension.imports:
        if use.place.path != context.graph.path:
            continue
        if not use.is_optional:
            effect = "It is imported unconditionally."
        elif needing:
            effect = f"The import may fail, but `{needing[0].function}` then fails without it."
        else:
            effect = "The import is optional."
        yield Hit(
            use.place.span,
            f"{problem} {effect}",
            level="error" if needing or not use.is_optional else "note",
            cause=extension.title,
            title=f"{extension.title} is built from CUDA sources",
            advice=_porting_advice(context),
            remedy=_remedy(context),
            related=(*extension.builds[:1], *_related(needing)),
        )


def _calls(context: Context, extension: Extension) -> Iterator[Hit]:
    for call in extension.device_calls():
        need = call.need(context.target)
        if call.place.path == context.graph.path and need is not Need.AVOIDED:
            yield Hit(
                call.place.span,
                f"`{call.binding}` runs the CUDA kernels of `{extension.title}`, which "
                f"{context.backend.title} cannot. {_outlook([call], context)}".rstrip(),
                level=_LEVELS[need],
                cause=extension.title,
                title=f"{extension.title} is built from CUDA sources",
                advice=_porting_advice(context) or _advice([call], need, context),
                remedy=_remedy(context),
                related=(*extension.builds[:1], *_related([call])[1:]),
            )


def _who_calls(extension: Extension | None, calls: Sequence[ExtensionCall]) -> str:
    if extension is None:
        return "No build of it was found."
    if not calls:
        return f"It is built into `{extension.title}`, and no call of it from Python was found."
    callers = list(dict.fromkeys(f"`{call.function}`" for call in calls))
    return f"It is called from {listing(callers, limit=_MOST_SHOWN)}, through `{extension.title}`."


def _plain_paths(calls: Sequence[ExtensionCall]) -> list[Fork]:
    forks = (fork for call in calls for way in call.ways for fork in way.forks)
    return list(dict.fromkeys(fork for fork in forks if fork.has_plain_path))


def _outlook(calls: Sequence[ExtensionCall], context: Context) -> str:
    forks, need = _plain_paths(calls), need_of(calls, context.target)
    if not forks:
        return ""
    if need is Need.AVOIDED:
        chooser = _CHOOSERS.get(forks[0].kind, "A test")
        return f"{chooser} already sends {context.backend.title} down another path."
    if need is Need.CHOSEN:
        return "There is another path beside it, which a flag chooses."
    return "There is another path beside it, but not for every caller."


def _kernels_title(extension: Extension | None, need: Need, context: Context) -> str:
    whose = f"CUDA kernels of {extension.title}" if extension else "CUDA kernels"
    if need is Need.AVOIDED:
        return f"{whose} that {context.backend.title} does not need"
    return f"{whose} cannot be ported automatically"


def _advice(calls: Sequence[ExtensionCall], need: Need, context: Context) -> str:
    if need is Need.AVOIDED:
        return "Nothing needs to be done, unless the other path is too slow."
    if need is Need.CHOSEN and _plain_paths(calls):
        return f"Take the other path on {context.backend.title}; `migrate` does that where it can."
    return ""


def _remedy(context: Context) -> Remedy | None:
    return "rewrite" if context.backend.toolkit.port else None


def _porting_advice(context: Context) -> str:
    if not context.backend.toolkit.port:
        return ""
    return f"`migrate --target {context.target}` ports the extension."


def _related(calls: Sequence[ExtensionCall]) -> tuple[Place, ...]:
    callers = [call.place._replace(label="called here") for call in calls]
    forks = [
        fork.place._replace(label="another path is chosen here") for fork in _plain_paths(calls)
    ]
    return (*callers[:_MOST_SHOWN], *forks[:_MOST_SHOWN])
