"""The rules for an extension that PyTorch hipifies, and builds with hipcc."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

from obelisk_lint.backends import Backend
from obelisk_lint.backends.toolkits.hipcc import NvccFlag, hipify_table, nvcc_only
from obelisk_lint.checks.plugin import Context, Hit
from obelisk_lint.languages.extension_facts import CompilerFlag
from obelisk_lint.languages.hip_facts import (
    CudaHomeBranch,
    CudaHomeUse,
    NotHipified,
    NvccConstruct,
    UnsetOnRocm,
)
from obelisk_lint.semantic.model import ModuleGraph
from obelisk_lint.semantic.uses.occurrences import FactT, Occurrence, occurrences_of

_HOME_EFFECTS = {
    "skips": "so this test leaves the kernels out, and the build passes without them",
    "stops": "so this test stops the build",
    "path": "so no path can be made of it",
}
_CONSTRUCTS = {
    "kernel-pointer": (
        "HIP takes the kernel `{}` only as `const void*` here, and clang does not convert it.",
        "Cast it to `const void*`, which CUDA takes too.",
    ),
    "min-max": (
        "hipify turns `{}` into HIP's own function, which is not constexpr and takes no list.",
        "Put the name in parentheses, as in `(std::max)(a, b)`, which hipify leaves alone.",
    ),
}


def nvcc_flags(
    graph: ModuleGraph, backend: Backend
) -> Iterator[tuple[Occurrence[CompilerFlag], NvccFlag]]:
    """The flags of a Python file that only nvcc has, and that would get to this backend's."""
    if backend.toolkit.port != "hipify" or graph.path.endswith(("CMakeLists.txt", ".cmake")):
        return
    found = occurrences_of(graph, CompilerFlag)
    reaching = {use.start: use for use in found if use.guard.admits(backend.name, backend.torch)}
    flags = [reaching[start] for start in sorted(reaching)]
    kept = occurrences_of(graph, CudaHomeBranch)
    value = None
    for use, following in zip_longest(flags, flags[1:]):
        flag = nvcc_only(use.fact.text, following.fact.text if following else None)
        flag = flag or next(filter(None, map(nvcc_only, use.fact.text.split()[1:])), None)
        is_kept = any(each.start <= use.start < each.end for each in kept)
        if flag and use is not value and not is_kept:
            yield use, flag
            value = following if flag.name.startswith("-X") and flag.takes_next else None


def nvcc_flag(context: Context) -> Iterator[Hit]:
    for use, flag in nvcc_flags(context.graph, context.backend):
        effect = "rejects it" if flag.is_rejected else "ignores it with a warning"
        instead = " ".join(flag.counterparts or ())
        yield Hit(
            use,
            f"`{flag.name}` is nvcc's. PyTorch hands it to hipcc, which {effect}.",
            level="error" if flag.is_rejected else "note",
            cause="rejected" if flag.is_rejected else "ignored",
            title=f"nvcc's flags, of which hipcc {effect.replace(' it', ' each')}",
            advice=f"Where `torch.version.hip` is set, pass `{instead}`." if instead else "",
            remedy="rewrite",
        )


def cuda_home(context: Context) -> Iterator[Hit]:
    for use in _hipified(context, CudaHomeUse):
        if use.fact.effect == "skips" or not use.guard.catches:
            yield Hit(
                use,
                f"`CUDA_HOME` is None on ROCm, {_HOME_EFFECTS[use.fact.effect]}.",
                level="warning" if use.fact.effect == "skips" else "error",
                remedy="none"
                if use.fact.effect == "path" or use.fact.shields_a_path
                else "rewrite",
            )
    for unset in _hipified(context, UnsetOnRocm):
        yield Hit(
            unset,
            f"`{unset.fact.name}` is set only where there is a `CUDA_HOME`, which is None on ROCm, "
            "so this raises NameError.",
            level="error",
            advice="Read it only where `torch.version.hip` is None.",
        )


def not_hipified(context: Context) -> Iterator[Hit]:
    """A name is reported once in a file."""
    uses = _hipified(context, NotHipified)
    for use in {each.fact: each for each in reversed(uses)}.values():
        table, (name, is_header) = hipify_table(), (use.fact.name, use.fact.is_header)
        own = (table.headers if is_header else table.names)[name].name
        doubt = "" if is_header else ", unless another header defines it"
        yield Hit(
            use,
            f"PyTorch's hipify does not port `{name}`, so this does not compile for HIP{doubt}."
            if own or is_header
            else f"No counterpart of `{name}` is in the headers of HIP that were read.",
            level="error" if is_header else "warning",
            cause="renamed" if own else "missing",
            title="what hipify's table lacks" if own else "what has no known counterpart in HIP",
            advice=f"Under `#ifdef USE_ROCM`, use `{own}`." if own else "",
            remedy="rewrite" if own else "none",
        )


def nvcc_only_code(context: Context) -> Iterator[Hit]:
    for use in _hipified(context, NvccConstruct):
        message, advice = _CONSTRUCTS[use.fact.construct]
        yield Hit(use, message.format(use.fact.code), advice=advice, remedy="rewrite")


def _hipified(context: Context, kind: type[FactT]) -> list[Occurrence[FactT]]:
    return context.occurrences(kind) if context.backend.toolkit.port == "hipify" else []
