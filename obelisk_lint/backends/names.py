"""Translates each backend's names in PyTorch to CUDA's."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, lru_cache

from obelisk_lint.backends import Backend, backends

HAS_NCCL = "torch.distributed.is_nccl_available"
# Without CUDA, these functions of `torch.cuda` neither raise nor do their job.
DO_NOTHING = frozenset({"manual_seed", "manual_seed_all", "seed", "seed_all", "empty_cache"})
SAY_ZERO_BYTES = frozenset(
    {"memory_allocated", "memory_reserved", "max_memory_allocated", "max_memory_reserved"}
)
SAY_NOTHING = SAY_ZERO_BYTES | {"device_count", "is_initialized", "memory_stats"}
MEMORY_FIGURES = ("torch.cuda.memory_", "torch.cuda.max_memory_")  # how their names start
FIGURE_RESETS = ("torch.cuda.reset_peak_memory_", "torch.cuda.reset_max_memory_")
DEBUGGING_AIDS = ("torch.cuda.set_sync_debug_mode", "torch.cuda.nvtx.")
OF_AUTOCAST = frozenset({"autocast", "GradScaler", "custom_fwd", "custom_bwd"})  # in `torch.amp`
# What these hold is in `torch.cuda` or `torch.cuda.amp` too.
SUBMODULES = frozenset({"memory", "random", "streams", "graphs", "grad_scaler", "autocast_mode"})
OWN_MODULE = "torch.get_device_module()"
# These are under `torch.backends.cuda`, and set what PyTorch's attention reads on any device.
ATTENTION_SWITCHES = frozenset(
    f"torch.backends.cuda.{name}"
    for kernel in ("math", "flash", "mem_efficient")
    for name in ("sdp_kernel", f"enable_{kernel}_sdp", f"{kernel}_sdp_enabled")
)
# What PyTorch has on any accelerator for these names of `torch.cuda`.
PORTABLE = {
    **{
        name: f"torch.accelerator.{name}"
        for name in {"current_stream", "set_stream", "empty_cache"}
        | {"reset_peak_memory_stats", *(SAY_NOTHING - {"is_initialized"})}
    },
    "set_device": "torch.accelerator.set_device_index",
    "current_device": "torch.accelerator.current_device_index",
    "device": "torch.accelerator.device_index",
    "mem_get_info": "torch.accelerator.get_memory_info",
    "Stream": "torch.Stream",
    "Event": "torch.Event",
}

_CUDAS_OWN = frozenset({"manual_seed", "seed"})  # which stand in for their `_all` forms


def is_under(name: str, prefix: str) -> bool:
    return f"{name}.".startswith(f"{prefix}.")


def is_harmless(name: str) -> bool:
    """Whether a name of CUDA's can be called with no card, to no effect."""
    namespace, _, function = name.rpartition(".")
    return namespace == "torch.cuda" and (function in DO_NOTHING or function in SAY_NOTHING)


@cache
def accelerators() -> tuple[Backend, ...]:
    """The backends that have names of their own. ROCm, which takes CUDA's, is not among them."""
    own = (each for name, each in backends().items() if name == each.device)
    return tuple(each for each in own if each.device not in ("cpu", "meta"))


@cache
def torch_and_plugins() -> tuple[str, ...]:
    """What the names of PyTorch, its libraries and its plug-ins start with."""
    return ("torch", *(each.plugin for each in accelerators() if each.plugin))


@lru_cache(maxsize=4096)
def identify(name: str) -> tuple[str, str] | None:
    """The backend that a dotted name belongs to, and how CUDA spells it."""
    for backend in accelerators() if name.startswith(torch_and_plugins()) else ():
        if spelled := as_cuda(name, backend):
            return backend.device, spelled
    return None


def as_cuda(name: str, source: Backend) -> str | None:
    """How CUDA spells one of a backend's names, in its shortest form. None if it is not one."""
    for alias, full in source.aliases.items():
        if is_under(name, alias):
            name = full + name.removeprefix(alias)
            break
    cuda = backends()["cuda"]
    for own, cudas in _fixed_names(source, cuda):
        if name == own:
            return cudas
    for own, cudas in ((source.version, cuda.version), (source.process_group, cuda.process_group)):
        if own and is_under(name, own):
            return cudas + name.removeprefix(own)
    if name.endswith(f".ProfilerActivity.{source.device.upper()}"):  # several modules have it
        return cuda.profiler_activity
    if is_under(name, f"torch.{source.device}"):
        *modules, last = name.split(".")[2:] or [""]
        parts = [*(each for each in modules if each not in SUBMODULES), *filter(None, [last])]
        originals = {new: old for old, new in source.renames.items() if new not in _CUDAS_OWN}
        return ".".join(["torch.cuda", *(originals.get(part, part) for part in parts)])
    is_a_setting = name.startswith("torch.backends.") and any(
        is_under(name, ".".join(flag.split(".")[:3]))
        for flag in (source.tf32, source.tf32_convolution)
        if "mkldnn" not in flag and flag  # that one is the CPU's too
    )
    return name if is_a_setting else None


def _fixed_names(source: Backend, cuda: Backend) -> Iterator[tuple[str, str]]:
    yield source.tf32, cuda.tf32
    yield source.tf32_convolution, cuda.tf32_convolution
    yield f"torch.Tensor.{source.method}", "torch.Tensor.cuda"
    yield f"torch.Tensor.is_{source.device}", "torch.Tensor.is_cuda"
    yield f"torch.distributed.is_{source.collectives}_available", HAS_NCCL
    yield (
        f"torch.distributed.Backend.{source.collectives.upper()}",
        "torch.distributed.Backend.NCCL",
    )
