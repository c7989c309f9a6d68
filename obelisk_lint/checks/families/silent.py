"""Code that runs on another accelerator without complaint, and does something else there."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from obelisk_lint.atlas.releases import minor
from obelisk_lint.backends import targets
from obelisk_lint.backends.names import ATTENTION_SWITCHES
from obelisk_lint.base.resources import data_folder
from obelisk_lint.checks.branches import names_the_target
from obelisk_lint.checks.cuda_uses import (
    is_foreign,
    is_not_nvidia,
    mentions_of,
    name_uses,
    turns_math_off,
)
from obelisk_lint.checks.exemptions import as_a_note, exemption, unless_exempt
from obelisk_lint.checks.model import Level
from obelisk_lint.checks.plugin import Context, Family, Hit
from obelisk_lint.checks.shims import unless_redirected
from obelisk_lint.languages.facts import Command, VariableSet
from obelisk_lint.semantic.uses.records import Given, Mention, NameUse
from obelisk_lint.source import Place

family = Family(data_folder("rules") / "silent.toml")

_MIXED_PRECISION = {
    "autocast": "the region runs in full precision",
    "GradScaler": "gradients are not scaled, and float16 ones underflow",
    "custom_fwd": "the function ignores autocast",
    "custom_bwd": "the function ignores autocast",
}
_AUTOCAST_STATE = {
    "torch.is_autocast_enabled": "torch.is_autocast_enabled",
    "torch.get_autocast_gpu_dtype": "torch.get_autocast_dtype",
}
_TF32_FLAGS = ("allow_tf32", "fp32_precision")
# Each variable with the backend that it is for, or with None if it is for all.
_READ_AT_IMPORT: dict[str, str | None] = {"TORCH_DEVICE_BACKEND_AUTOLOAD": None} | {
    variable: name for name, each in targets().items() for variable in each.variables.read_at_import
}
_READ_AT_START = {
    variable: name for name, each in targets().items() for variable in each.variables.read_at_start
}


@family.rule("silent.picks-cpu", yields_to=("silent.autocast",))
@unless_redirected
@unless_exempt
def picks_cpu(context: Context) -> Iterator[Hit]:
    if not is_foreign(context):
        return
    device = context.backend.device
    for use in name_uses(context, "torch.cuda"):
        if use.decides == "device":
            yield Hit(
                use,
                f"`{use.mention.name}()` finds no card on {context.backend.title}, "
                "so the program quietly runs on the CPU.",
                remedy="rewrite",
                advice=f'Choose `"{device}"` if `torch.{device}.is_available()`.' if device else "",
            )


@family.rule("silent.autocast")
@unless_redirected
@unless_exempt
def autocast(context: Context) -> Iterator[Hit]:
    backend = context.backend
    uses = {use.mention: use for use in context.uses if isinstance(use, NameUse)}
    read = {use.name for use in context.graph.uses if use.kind == "reference"}
    for mention in mentions_of(
        context, "torch.cuda.amp", "torch.amp", "torch.autocast", "torch.GradScaler"
    ):
        name = mention.name.rpartition(".")[2]
        tie = _tie_to_cuda(context, mention, name) if name in _MIXED_PRECISION else None
        if tie is not None and is_foreign(context):
            switches_off = _is_exactly(mention.arguments.get("enabled"), False)
            effect = "autocast is not switched off" if switches_off else _MIXED_PRECISION[name]
            if switches_off and name == "GradScaler":
                continue
            is_meant = names_the_target(mention.guard, context.target, context.release)
            written = {"autocast": backend.autocast, "GradScaler": backend.grad_scaler}.get(name)
            device = f'"{backend.device}"' if backend.device else "device.type"
            hit = Hit(
                uses.get(mention, mention),
                f"`{name}` is {tie} CUDA, so on {backend.title} {effect}.",
                api=mention.name,
                level="error" if is_meant and tie == "pinned to" else None,
                remedy="rewrite",
                advice=f"Write `{written or f'torch.amp.{name}(device_type={device})'}`.",
            )
            is_idle = mention.use == "import" and not (mention.is_operand or mention.name in read)
            yield as_a_note(hit, "This file does not use it.") if is_idle else hit


@family.rule("silent.autocast-state")
@unless_redirected
@unless_exempt
def autocast_state(context: Context) -> Iterator[Hit]:
    device = f'"{context.backend.device}"' if context.target else "device.type"
    asked = [name for name in _AUTOCAST_STATE if not _is_taken_over(context, name)]
    for use in name_uses(context, *asked) if is_foreign(context) else ():
        yield Hit(
            use,
            f"`{use.name}()` answers for CUDA, whatever is on for {context.backend.title}.",
            api=use.name,
            level=None if context.target else "note",
            remedy="rewrite",
            advice=f"Write `{_AUTOCAST_STATE[use.name]}({device})` (PyTorch 2.4).",
        )


def _is_taken_over(context: Context, name: str) -> bool:
    since = minor(context.backend.takes_over.get(name, ""))
    release = minor(context.release or context.backend.torch)
    return bool(since and release and release >= since)


def _tie_to_cuda(context: Context, mention: Mention, name: str) -> str | None:
    if mention.name.startswith("torch.cuda."):
        return "pinned to"
    if mention.use != "call":
        return None
    device = mention.argument(0, "device" if name == "GradScaler" else "device_type")
    if device is None and name == "GradScaler" and not mention.has_star:
        return "pinned by default to"
    types = {str(constant).partition(":")[0] for constant in device.constants} if device else set()
    if device and device.exact and "cuda" in types and types <= {"cuda", "cpu"}:
        return "pinned to"
    enabled = mention.arguments.get("enabled")
    guard = mention.guard.within(enabled.condition) if enabled else mention.guard
    return None if guard.runs_as_written(context.target) else "switched on only for"


def _is_exactly(given: Given | None, constant: object) -> bool:
    return given is not None and given.exact and given.constants == (constant,)


@family.rule("silent.capability")
def capability(context: Context) -> Iterator[Hit]:
    uses = {use.mention: use for use in context.graph.uses if isinstance(use, NameUse)}
    for mention in context.mentions if is_not_nvidia(context) else ():
        if not mention.compared_at:
            continue
        claim = "takes a capability for an NVIDIA generation; on {} the numbers mean something else"
        if mention.name.endswith("get_device_name"):
            claim = "looks for one of NVIDIA's products, and on {} finds none"
        for span in mention.compared_at:
            read = Place(context.graph.path, mention.span, "read here")
            is_idle = span in uses[mention].compared_for_a_message
            yield Hit(
                span,
                f"This {claim.format(context.backend.title)}.",
                api=mention.name,
                level="note" if is_idle or exemption(context, uses[mention]) else None,
                uses=(mention.span,),
                remedy="none",
                related=(read,) if span.row != mention.span.row else (),
            )


@family.rule("silent.tf32")
@unless_redirected
@unless_exempt
def tf32(context: Context) -> Iterator[Hit]:
    backend, rows = context.backend, dict[int, list[str]]()
    for use in _flags(context):
        mention = use.mention
        if mention.name.endswith(_TF32_FLAGS):
            is_convolution = mention.name.startswith("torch.backends.cudnn.")
            flag = backend.tf32_convolution if is_convolution else backend.tf32
            both = ", which is for products too" * (is_convolution and flag == backend.tf32)
            advice = f"Set `{flag}`{both}." if flag else ""
            if context.target and not backend.tf32:
                advice = f"{backend.title} has no such mode: leave the flag out there."
            message = f"`{mention.name}` has no effect on the precision that {backend.title} use"
            message += "s." if context.target else "."
            hit = Hit(use, message, api=mention.name, remedy="rewrite", advice=advice)
            row = mention.span.row
            rows[row] = [each.text for each in mention.arguments.values()]
            is_one_edit = (
                backend.tf32 == backend.tf32_convolution and rows.get(row - 1) == rows[row]
            )
            if is_one_edit or (context.target is None and row - 1 in rows):
                hit = as_a_note(hit, "As on the line above.")
            elif context.target and not backend.tf32:
                hit = replace(hit, level="note")
            yield hit


@family.rule("silent.cudnn-flag")
@unless_redirected
@unless_exempt
def cudnn_flag(context: Context) -> Iterator[Hit]:
    for use in _flags(context):
        mention = use.mention
        if not mention.name.endswith(_TF32_FLAGS) and use.name not in ATTENTION_SWITCHES:
            message = (
                f"`{mention.name}` concerns only CUDA, and is ignored on {context.backend.title}."
            )
            is_promise = mention.name.endswith("deterministic")
            advice = "Call `torch.use_deterministic_algorithms(True)`." if is_promise else ""
            values = mention.arguments.values()
            only_turns_off = bool(values) and all(_is_exactly(each, False) for each in values)
            is_kept = is_promise and any(mentions_of(context, "torch.use_deterministic_algorithms"))
            is_beside_the_point = not (context.target and use.guard.runs_as_written(context.target))
            is_looked_up = is_beside_the_point and mention.use != "write" and not values
            # Only cuDNN's own kernels are tuned or switched on by these, so nothing is lost.
            is_moot = mention.name.endswith(".benchmark") or (
                mention.use == "write" and mention.name.endswith(".enabled")
            )
            is_off = only_turns_off and ".cudnn." in mention.name
            is_idle = is_kept or is_looked_up or is_moot or is_off or mention.use == "import"
            level: Level | None = "note" if is_idle else None
            yield Hit(use, message, api=mention.name, level=level, remedy="rewrite", advice=advice)


@family.rule("silent.attention-switch")
@unless_exempt
def attention_switch(context: Context) -> Iterator[Hit]:
    backend = context.backend
    effect = "attention in float32 raises" if backend.needs_math_attention else "it may leave none"
    for use in _flags(context):
        name = use.mention.name
        if use.name in ATTENTION_SWITCHES and not name.endswith("_enabled"):
            message = f"`{name}` switches attention kernels on {backend.title} too"
            if turns_math_off(use.mention):
                yield Hit(use, f"{message}. With the math kernel off, {effect}.", api=name)
            else:
                yield Hit(use, f"{message}.", api=name, level="note")
    is_needed = backend.needs_math_attention
    for call in mentions_of(context, "torch.nn.attention.sdpa_kernel") if is_needed else ():
        allowed = call.argument(0, "backends")
        kernels = {name.rpartition(".")[2] for name in allowed.names} if allowed else set()
        if allowed and allowed.exact and kernels - {"CUDNN_ATTENTION"} and "MATH" not in kernels:
            message = f"This leaves out the math kernel, so on {backend.title} {effect}."
            yield Hit(call, message, api=call.name)


def _flags(context: Context) -> Iterator[NameUse]:
    if is_foreign(context):
        yield from name_uses(context, "torch.backends.cuda", "torch.backends.cudnn")


@family.rule("silent.late-variable")
def late_variable(context: Context) -> Iterator[Hit]:
    graph = context.graph
    imports = [m for m in graph.mentions if m.use == "import" and m.name.startswith("torch")]
    commands = {use.span for use in context.occurrences(Command)}  # those set a child's variables
    for use in context.occurrences(VariableSet) if imports else ():
        backend = {**_READ_AT_IMPORT, **_READ_AT_START}.get(use.fact.name, "")
        if (
            use.span in commands
            or backend == ""
            or (context.target and backend not in (None, context.target))
        ):
            continue
        owner = graph.owner(use)
        earlier = [
            mention
            for mention in imports
            if graph.owner(mention) in (graph.top, owner)
            and (mention.span < use.span or graph.owner(mention) is not owner)
        ]
        if earlier:
            when = "too late" if use.fact.name in _READ_AT_IMPORT else "which may be too late"
            yield Hit(
                use,
                f"`{use.fact.name}` is set after torch is imported, {when}: it is read only once.",
                confidence="certain" if use.fact.name in _READ_AT_IMPORT else "likely",
                remedy="rewrite",
                related=(Place(graph.path, earlier[0].span, "imported here"),),
            )
