"""The rules for how a job is started: its variables, tools, image and settings."""

from __future__ import annotations

import re
from collections.abc import Iterator

from obelisk_lint.backends.variables import ALLOCATOR, fault_in_allocator, fault_in_cards
from obelisk_lint.base.resources import data_folder
from obelisk_lint.checks.cuda_uses import assignments_in, device_module, possible_backends
from obelisk_lint.checks.plugin import Context, Family, Handling, Hit
from obelisk_lint.checks.shims import unless_accelerated
from obelisk_lint.languages.facts import (
    Command,
    CudaImage,
    DeviceSetting,
    Unparsed,
    Variable,
    VariableSet,
)
from obelisk_lint.semantic.uses.occurrences import occurrences_of
from obelisk_lint.source import Place

family = Family(data_folder("rules") / "launch.toml", Handling(folds="settings"))

_SELECTORS = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES")
_NO_CARD = ("", "-1", "none", "void")  # which keep a job on the CPU
_TUNING = re.compile(
    r"CUDA_(LAUNCH_BLOCKING|DEVICE_ORDER|DEVICE_MAX_CONNECTIONS|MODULE_LOADING)"
    r"|CUBLAS_WORKSPACE_CONFIG|NVIDIA_TF32_OVERRIDE|TORCH_CUDA_ARCH_LIST|(TORCH_)?NCCL_\w+"
)
_TOOLS = frozenset({"nvidia-smi", "nvidia-docker", "nvidia-cuda-mps-control", "dcgmi", "nsys"})
_CUDA_MODULE = re.compile(r"(?<![\w-])(cuda(toolkit)?|cudnn|nccl)(?![a-z_])", re.IGNORECASE)


@family.rule("launch.visible-devices")
def visible_devices(context: Context) -> Iterator[Hit]:
    backend = context.backend
    if not context.leaves_nvidia:
        return
    variables = context.occurrences(Variable)
    if context.target is None:  # behind a test for CUDA, the program runs without it
        variables = [each for each in variables if each.guard.runs_as_written(None)]
    selectors = set(_SELECTORS) - {*backend.visible_devices, *backend.variables.also_selects}
    ignored = [each for each in variables if each.fact.name in selectors]
    if not ignored or _knows_own_selector(context):
        return
    own = next(iter(backend.visible_devices), None)
    if own:
        advice = f"Use `{own}`, instead or as well."
        advice += (
            " Its list must be in ascending order, with no spaces." * backend.variables.cards_ascend
        )
    else:
        advice = (
            f"Remove it: {backend.title} has no such variable." if backend.single_device else ""
        )
    # What is read after being set here is the same cause.
    assigned = [each for each in ignored if isinstance(each.fact, VariableSet)]
    reads = [each.span for each in ignored if each not in assigned]
    for use in assigned or ignored[:1]:
        hides_all = isinstance(use.fact, VariableSet) and use.fact.value.strip("'\"") in _NO_CARD
        has_no_choice = backend.single_device and bool(assigned) and not hides_all
        if has_no_choice:
            effect = "There is only one device to choose."
        elif assigned:
            effect = "The job sees every card, and takes the first even if it is in use."
        else:
            effect = "It is unset there, or says nothing of the cards that the job sees."
        yield Hit(
            use,
            f"`{use.fact.name}` is ignored on {backend.title}. {effect}",
            level="note" if has_no_choice else None,
            uses=(use.span, *reads),
            cause=use.fact.name,
            title=f"{use.fact.name} selects no cards",
            advice=advice,
            # ZE_AFFINITY_MASK aside, only the name differs.
            remedy="rewrite" if own and own.endswith("_VISIBLE_DEVICES") else None,
        )


@family.rule("launch.refused-value")
def refused_value(context: Context) -> Iterator[Hit]:
    backend = context.backend
    allocator = backend.variables.counterparts.get(ALLOCATOR)
    assigned = assignments_in(context.graph)
    for use in context.occurrences(VariableSet):
        name = use.fact.name
        if name != allocator and name not in backend.visible_devices:
            continue
        for value in assigned.expanded(use.fact.value):
            fault = (
                fault_in_allocator(backend, device_module(context).release, value)
                if name == allocator
                else fault_in_cards(backend, value)
            )
            if fault:
                message = f"`{name}` is set to `{value}`, and {backend.title} {fault}."
                yield Hit(use, message, cause=name, title=f"{name} cannot have this value")


@family.rule("launch.allocator")
def allocator(context: Context) -> Iterator[Hit]:
    backend = context.backend
    own = backend.variables.counterparts.get(ALLOCATOR)
    if not context.leaves_nvidia or backend.speaks_cuda or own == ALLOCATOR:
        return
    variables = {each.fact.name for each in occurrences_of(context.graph, Variable)}
    if not variables.isdisjoint((own, backend.allocator.excludes)):
        return
    for use in context.occurrences(VariableSet):
        if use.fact.name == ALLOCATOR:
            yield Hit(
                use,
                f"`{ALLOCATOR}` is not read on {backend.title}, whose allocator keeps its defaults."
                if context.target
                else f"`{ALLOCATOR}` tunes NVIDIA's allocator; do not count on it elsewhere.",
                level=None if own else "note",
                advice=f"Set `{own}`, instead or as well." if own else "",
                remedy="rewrite" if own else None,
            )


@family.rule("launch.cuda-variable")
def cuda_variable(context: Context) -> Iterator[Hit]:
    if context.leaves_nvidia and not context.backend.speaks_cuda:
        for use in context.occurrences(VariableSet):
            if _TUNING.fullmatch(use.fact.name):
                message = f"`{use.fact.name}` is NVIDIA's, and may have no effect elsewhere."
                own = context.backend.variables.counterparts.get(use.fact.name)
                yield Hit(use, message, advice=f"Set `{own}`." if own else "")


@family.rule("launch.nvidia-tool")
def nvidia_tool(context: Context) -> Iterator[Hit]:
    if not context.leaves_nvidia:
        return
    backend = context.backend
    for use in context.occurrences(Command):
        program = use.fact.program
        if program in _TOOLS and not use.guard.catches:
            has_monitor = program == "nvidia-smi" and backend.monitor
            only_shows = use.is_a_shell_line and program == "nvidia-smi" and not use.fact.arguments
            effect = (
                "The notebook only lacks its table of cards."
                if only_shows
                else "The command fails, and whatever counts or parses its output gets nothing."
            )
            yield Hit(
                use,
                f"`{program}` is not installed on {backend.title}. {effect}",
                level="note" if only_shows else None,
                cause=program,
                title=f"{program} is not there",
                advice=f"Use `{backend.monitor}`, whose options and output differ, or ask PyTorch: "
                f"`torch.{backend.device}.device_count()`."
                if has_monitor
                else "",
            )
        elif module := _cuda_module(use.fact):
            yield Hit(
                use,
                f"`{module}` is NVIDIA's software. Loading it fails, or is of no use, on "
                f"{backend.title}.",
                cause="module",
                title="The script loads a CUDA module",
                advice="Load the module of the target's own toolkit.",
            )


@family.rule("launch.cuda-image")
def cuda_image(context: Context) -> Iterator[Hit]:
    if context.leaves_nvidia:
        for use in context.occurrences(CudaImage):
            if not use.fact.is_alternative:
                yield Hit(
                    use,
                    f"`{use.fact.reference}` holds NVIDIA's libraries and none for "
                    f"{context.backend.title}, so PyTorch finds no card inside it.",
                )


@family.rule("launch.cuda-setting")
@unless_accelerated
def cuda_setting(context: Context) -> Iterator[Hit]:
    backend = context.backend
    if not context.leaves_nvidia or backend.speaks_cuda:
        return
    for use in context.occurrences(DeviceSetting):
        key, value = use.fact.key, use.fact.value
        if use.fact.is_alternative or (use.backend != "cuda" and value != "gpu"):
            continue
        if "nccl" in value.lower():
            cause, instead = "NCCL", backend.collectives
            outcome = "the process group cannot be created"
        else:
            cause, instead = "CUDA", backend.device
            outcome = "the first move to that device raises"
        if value == "gpu":  # Lightning's word for CUDA or MPS
            if backend.lightning:
                continue
            instead, outcome = "", "no such accelerator is found"
        spelled = re.sub("(?i)nccl", backend.collectives, value.replace("cuda", backend.device))
        yield Hit(
            use,
            f"`{key}` is set to `{value}`. On {backend.title} {outcome}.",
            confidence="likely",
            cause=cause,
            title=f"A setting chooses {cause}",
            advice=f"Write `{spelled}`." if instead else "",
            remedy="rewrite" if instead else None,
        )


@family.rule("launch.unparsed")
def unparsed(context: Context) -> Iterator[Hit]:
    if context.leaves_nvidia and (found := occurrences_of(context.graph, Unparsed)):
        first, *others = found
        yield Hit(
            first,
            "This could not be parsed, so a use of CUDA in it may be missed. The rest of the file "
            "was read.",
            related=tuple(Place(context.graph.path, each.span, "not parsed") for each in others),
        )


def _knows_own_selector(context: Context) -> bool:
    """Whether the file also uses the target's variable; with no target, any other vendor's."""
    backends = possible_backends(context)
    own = {name for backend in backends for name in backend.visible_devices} - set(_SELECTORS)
    return any(each.fact.name in own for each in occurrences_of(context.graph, Variable))


def _cuda_module(command: Command) -> str | None:
    loads = command.program == "module" and command.arguments[:1] in (("load",), ("add",))
    modules = command.arguments if loads or command.program == "ml" else ()
    return next(filter(_CUDA_MODULE.match, modules), None)
