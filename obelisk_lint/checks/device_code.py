"""Says what a fact about a kernel, or about the C++ around it, means on one backend."""

from __future__ import annotations

from obelisk_lint.backends import Backend
from obelisk_lint.backends.model import LibraryCounterpart
from obelisk_lint.checks.plugin import Hit
from obelisk_lint.languages.facts import BlockSize, DeviceCheck, DeviceLibraryUse, SharedMemory
from obelisk_lint.semantic.uses.occurrences import Occurrence

_LIBRARIES = {
    "wmma": "NVIDIA's tensor-core intrinsics",
    "cooperative_groups": "cooperative groups",
    "cutlass": "CUTLASS and CuTe",
}
_TAKES = {
    "array": "This function's `__shared__` arrays take at least {} of shared memory",
    "launch": "This launch takes {} of shared memory",
    "request": "This asks for {} of shared memory",
}
_CHECKS = {  # the cause, the title and the message
    "branch": (
        "tests for CUDA in C++",
        "C++ sends the device's memory down the host's path",
        "does not see a tensor on {} as one on a card. Nothing raises, so the code goes on as if "
        "its memory were the host's.",
    ),
    "assertion": (
        "assertions of CUDA in C++",
        "C++ accepts only CUDA's tensors",
        "does not see a tensor on {} as one on a card, so the call raises.",
    ),
    "registration": (
        "CUDA's dispatch key",
        "Kernels are registered for CUDA alone",
        "registers kernels for CUDA alone. They are never chosen on {}.",
    ),
}


def partial_warp(use: Occurrence[BlockSize], backend: Backend) -> Hit | None:
    threads, need, user = use.fact.threads, use.fact.need, use.fact.user
    lanes = max(backend.warp_sizes) if need == "shuffle" else backend.toolkit.cub_warp_size
    if not lanes or threads % lanes == 0 or (need == "collective" and threads > lanes):
        return None
    start = (
        f"`{use.fact.code}` makes a block of {threads} threads, and on {backend.title} a warp may "
        f"have {lanes} lanes."
    )
    advice = f"On {backend.title}, give it {-(-threads // lanes) * lanes} threads."
    if need == "transpose":
        message = f"{start} `{user}` needs whole warps, so it does not build for those cards."
        title = "CUB needs whole warps"
        return Hit(use, message, level="error", cause=user, title=title, advice=advice)
    if need == "collective":
        return Hit(use, f"{start} `{user}` then works in a part of one warp.", advice=advice)
    message = (
        f"{start} `{user}` shuffles across `warpSize` lanes, so it reads some that do not run."
    )
    return Hit(use, message, cause="shuffles", advice=advice, silent=True)


def shared_memory(use: Occurrence[SharedMemory], backend: Backend) -> Hit | None:
    size, limits = use.fact.size, backend.toolkit.shared_memory
    if not limits or (size is not None and size <= 1024 * min(limits.values())):
        return None
    has = " and ".join(f"{limit} KiB on {cards}" for cards, limit in limits.items())
    if size is None:
        return Hit(
            use,
            "This raises a kernel's limit of shared memory, to a size that could not be worked "
            f"out. On {backend.title} a block has {has}, and a request for more fails.",
            cause="unknown size",
            title="A request for shared memory may be beyond the target's limit",
        )
    takes = _TAKES[use.fact.form].format(f"{size / 1024:.5g} KiB")
    return Hit(use, f"{takes}. On {backend.title} a block has {has}.")


def library_use(use: Occurrence[DeviceLibraryUse], backend: Backend) -> Hit | None:
    name, library = use.fact.name, _LIBRARIES[use.fact.library]
    counterpart = backend.toolkit.libraries.get(use.fact.library, LibraryCounterpart())
    advice, start = counterpart.advice, f"`{name}` is part of {library}"
    if counterpart.kind == "unknown":
        message = f"{start}. How much of that {backend.title} has is not known."
        advice = "Check it against the toolkit's headers."
        return Hit(use, message, level="warning", cause="not known", advice=advice)
    if name in counterpart.builds:
        return None
    if counterpart.kind == "other":
        return Hit(use, f"{start}, which {backend.title} does not have.", advice=advice)
    member = name.rpartition(":")[2].strip()
    if use.fact.is_header:
        message = f"{start}. The build for {backend.title} does not find a header of that name."
        return Hit(use, message, advice=advice)
    if member in counterpart.lacks:
        return Hit(use, f"{start}, and {backend.title} does not have it.")
    if member in counterpart.recent:
        message = f"{start}. Only the newest releases of {backend.title} may have it."
        return Hit(use, message, level="warning", cause="recent", advice=advice)
    return None


def device_check(use: Occurrence[DeviceCheck], backend: Backend) -> Hit:
    code, form, key = use.fact.code, use.fact.form, backend.dispatch_key
    cause, title, message = _CHECKS[form]
    advice = (
        f"Register kernels for `{key}`."
        if form == "registration"
        else f"Compare the device's type with `c10::DeviceType::{key}` too."
    )
    return Hit(
        use,
        f"`{code}` {message.format(backend.title)}",
        level="warning" if form == "registration" else None,
        cause=cause,
        title=title,
        advice=advice if key else "",
        remedy="rewrite" if backend.toolkit.port else None,
        silent=form == "branch",
    )
