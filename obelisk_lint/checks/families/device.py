"""Places that name CUDA, and so fail or are passed over on another accelerator."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from obelisk_lint.atlas.releases import absence, minor
from obelisk_lint.backends import backends
from obelisk_lint.backends.names import (
    DO_NOTHING,
    MEMORY_FIGURES,
    OF_AUTOCAST,
    OWN_MODULE,
    PORTABLE,
    is_harmless,
    is_under,
)
from obelisk_lint.base.resources import data_folder
from obelisk_lint.checks.branches import chooses_cuda, names_the_target
from obelisk_lint.checks.counterparts import argument_hits, result_hits
from obelisk_lint.checks.cuda_uses import (
    device_module,
    gates_cuda_code,
    is_foreign,
    is_not_nvidia,
    mentions_of,
    name_uses,
    outcome,
)
from obelisk_lint.checks.exemptions import (
    ONCE_CHOSEN,
    Exemption,
    as_a_note,
    follows_the_choice,
    has_a_counterpart,
    loses_nothing,
    once_a_function,
    unless_exempt,
)
from obelisk_lint.checks.framework_settings import setting_hits
from obelisk_lint.checks.model import Level
from obelisk_lint.checks.plugin import Context, Family, Handling, Hit
from obelisk_lint.checks.shims import redirects, unless_accelerated, unless_redirected
from obelisk_lint.semantic.model import Mention, Site
from obelisk_lint.semantic.uses.records import NameUse, PythonUse, Spelling
from obelisk_lint.source import Place

family = Family(data_folder("rules") / "device.toml")

_TESTS = ("torch.Tensor.is_cuda", "torch.cuda.is_available")
_CHOOSE_A_CARD = ("set_device", "current_device")
_SAME_EVERYWHERE = frozenset({"OutOfMemoryError"})  # the class that every backend raises
_CATCH_RUNTIME_ERRORS = frozenset({"RuntimeError", "Exception", "BaseException"})
_DECIDED = ("silent.picks-cpu", "silent.autocast", "silent.capability")
# A warning must not hide a crash on its line.
_CRASH_FIRST = Handling(errors_outrank=("device.namespace", "silent.autocast", "silent.capability"))


@family.rule("device.cuda-call")
@unless_redirected
@once_a_function
@unless_exempt
def cuda_call(context: Context) -> Iterator[Hit]:
    backend = context.backend
    written = f".{backend.method}()" if backend.method else f".to({_device(context)})"
    for use in name_uses(context, "torch.Tensor.cuda") if is_foreign(context) else ():
        level, what = outcome(context, use.guard, "raises")
        advice = f"Write `{written}`" + (", or `.to(device)`." if backend.name else ".")
        if use.moves_nothing:
            level, what = "note", "does nothing here, as this loss holds no tensor."
        yield Hit(use, f"`.cuda()` {what}", level=level, remedy="rewrite", advice=advice)


@family.rule("device.string", yields_to=(*_DECIDED, "device.namespace"), handling=_CRASH_FIRST)
@unless_accelerated
@unless_redirected
@once_a_function
@unless_exempt
def string(context: Context) -> Iterator[Hit]:
    for spelling in _spellings(context, "cuda"):
        if spelling.role != "tested" and "nccl" not in spelling.text:
            advice = f"Write `{context.backend.device}` for `cuda`." if context.target else ""
            hit = _spelled(context, spelling, "names a CUDA device, which", advice)
            unswitched = f"on {context.backend.title} this has no effect"
            pinned = replace(hit, message=f"Autocast is pinned to CUDA here, so {unswitched}.")
            if hit.level == "error" and _is_only_for_autocast(spelling):
                hit = replace(hit, level="warning")
            if spelling.is_only_compared:
                hit = _as_a_test(context, hit, f'"{spelling.text}"')
            yield pinned if spelling.pins_autocast else hit


def _is_only_for_autocast(spelling: Spelling) -> bool:
    """It warns of a device that is not there, and does not raise."""
    takers = {name.rpartition(".")[2] for name in spelling.takers}
    return bool(takers) and takers <= OF_AUTOCAST and len(spelling.destinations) == 1


@family.rule("device.nccl")
@unless_redirected
@unless_exempt
def nccl(context: Context) -> Iterator[Hit]:
    own = context.backend.collectives
    advice = context.backend.advice_on_collectives if context.target else ""
    for spelling in _spellings(context, ""):
        if "nccl" in spelling.text.lower():
            hit = _spelled(
                context, spelling, "is NVIDIA's library for distributed training, which", advice
            )
            if spelling.role == "tested":
                hit = _as_a_test(context, hit, f'"{spelling.text}"')
            has_none = context.target and not own
            yield replace(hit, remedy="none", is_routine=True) if has_none else hit
    for use in name_uses(context, "torch.distributed.Backend.NCCL") if is_foreign(context) else ():
        level, what = outcome(context, use.guard, "is not available")
        hit = Hit(use, f"NCCL {what}", level=level, remedy="rewrite", advice=advice)
        yield hit if use.mention.is_operand else _as_a_test(context, hit, "NCCL")
    yield from _process_groups(context)


def _process_groups(context: Context) -> Iterator[Hit]:
    own, cudas = context.backend.process_group, backends()["cuda"].process_group
    for use in name_uses(context, cudas) if is_foreign(context) else ():
        level, what = outcome(context, use.guard, "raises")
        message = f"A PyTorch without NCCL has no `ProcessGroupNCCL`, so this {what}"
        advice = f"Use `{own}`, whose options are its own." if own else "Use it only for CUDA."
        is_plain = use.name == cudas and use.mention.use == "read" and own.startswith("torch.")
        yield Hit(
            use, message, level=level, remedy="rewrite" if is_plain else "none", advice=advice
        )


def _refuses(test: PythonUse, target: str | None) -> bool:
    """Whether it stops the program on the card. A comparison counts only with a target."""
    is_sure = not isinstance(test, Spelling) or (target is not None and test.tests_pytorchs_answer)
    return test.decides == "raise" and is_sure


def _as_a_test(context: Context, hit: Hit, subject: str) -> Hit:
    message = f"A test for {subject} fails on {context.backend.title}."
    use, target = hit.at, context.target
    if isinstance(use, Spelling) and _refuses(use, target) and use.guard.runs_as_written(target):
        return replace(hit, message=f"{message} The program stops here.", level="error")
    return replace(hit, message=message, level="warning" if context.target else "note")


@family.rule(
    "device.test",
    yields_to=(*_DECIDED, "device.string", "device.namespace"),
    handling=_CRASH_FIRST,
)
@unless_redirected
@unless_exempt
def test(context: Context) -> Iterator[Hit]:
    if not is_foreign(context):
        return
    where, device = context.backend.title, context.backend.device
    tested = [s for s in _spellings(context, "cuda") if s.role == "tested"]
    asked = (each for each in name_uses(context, *_TESTS) if each.mention.use != "write")
    tests: list[PythonUse] = [*asked, *tested]
    # Where CUDA is used behind a test, that use is the finding.
    behind: list[PythonUse] = [*name_uses(context, "torch.cuda", "torch.Tensor.cuda")]
    behind += (s for s in context.spellings if s.role != "tested")
    behind = [
        each for each in behind if not (redirects(context, each) or loses_nothing(context, each))
    ]
    branches = (b for each in behind for b in each.guard.tests_for_cuda(context.target))
    spoken_for = {line for branch in branches if not branch.refuses for line in branch.lines}
    spoken_for |= {each.span.row for each in tests if gates_cuda_code(each, context.target)}
    spoken_for |= {each.span.row for each in tests if each.only_sets_up}
    spoken_for |= _lines_that_choose_a_load(context)
    firsts: dict[object, PythonUse] = {}
    for each in sorted(tests, key=lambda each: each.span[:2]):
        if firsts.setdefault(each.expression or each, each).span.row != each.span.row:
            spoken_for.add(each.span.row)
        if not isinstance(each, NameUse):
            subject, instead = f'A test for "{each.name}"', f'"{device}"'
        elif each.kind == "method":
            has_one = context.backend.tensor_test
            subject = "`is_cuda`"
            instead = f".is_{device}" if has_one else f'.device.type == "{device}"'
        else:
            subject, instead = f"`{each.mention.name}()`", f"torch.{device}.is_available()"
        stops = _refuses(each, context.target)
        if stops and not each.guard.runs_as_written(context.target):  # only CUDA gets here
            stops, spoken_for = False, spoken_for | {each.span.row}
        yield Hit(
            each,
            f"{subject} fails on {where}, so {_effect_of_test(context, each, stops)}.",
            level=_level_of_test(context, each, stops, each.span.row in spoken_for),
            remedy="rewrite",
            advice=f"Test for `{instead}` as well." if device else "",
        )


def _lines_that_choose_a_load(context: Context) -> set[int]:
    """Those of the tests behind which a file is read that the function also reads without CUDA."""

    def lines(members: Iterable[Mention | Site]) -> set[int]:
        tests = (test for each in members for test in each.guard.tests_for_cuda(context.target))
        return {line for test in tests if not test.refuses for line in test.lines}

    owner = context.graph.owner
    loads = [each for each in context.graph.mentions if each.name == "torch.load"]
    loading = {owner(each) for each in loads if each.guard.runs_as_written(context.target)}
    if not (found := lines(each for each in loads if owner(each) in loading)):
        return found
    others = (each for each in context.mentions if each not in loads)
    return found - lines(others) - lines(context.sites)


def _effect_of_test(context: Context, test: PythonUse, stops: bool) -> str:
    if stops:
        return "the program stops here"
    if test.decides == "raise" and test.guard.runs_as_written(context.target):
        return "the program stops here if it is told to use that device"
    return "the code written for the GPU is skipped"


def _level_of_test(context: Context, test: PythonUse, stops: bool, spoken_for: bool) -> Level:
    if context.target is not None:
        return "error" if stops else "note" if spoken_for else "warning"
    # With no target in view, a path that runs anywhere is enough, and so is an optional feature
    # that says what it needs.
    is_an_option = test.guard.conditional or test.only_validates
    return "error" if stops and not is_an_option else "note"


@family.rule("device.namespace", yields_to=_DECIDED, handling=_CRASH_FIRST)
@unless_redirected
@once_a_function
@unless_exempt
def with_a_counterpart(context: Context) -> Iterator[Hit]:
    for use, name, counterpart in _namespace_uses(context):
        if counterpart is not None:
            yield _namespace_hit(context, use, name, f"Write `{counterpart}`.")


@family.rule("device.missing-name", yields_to=_DECIDED, handling=_CRASH_FIRST)
@unless_redirected
@unless_exempt
def with_no_counterpart(context: Context) -> Iterator[Hit]:
    for use, name, counterpart in _namespace_uses(context):
        if counterpart is None:
            advice = device_module(context).advice_without(name)
            hit = _without_remedy(_namespace_hit(context, use, name, advice))
            is_moot = name == "empty_cache" and hit.level == "warning"
            yield as_a_note(hit, "There is nothing to call in its place.") if is_moot else hit


def _namespace_uses(context: Context) -> Iterator[tuple[NameUse, str, str | None]]:
    """Each use of `torch.cuda`, its name there, and what the target has in its place."""
    if not is_foreign(context):
        return
    for use in name_uses(context, "torch.cuda"):
        name = [*use.name.split(".")[2:], ""][0]
        is_anothers = name == "amp" or name.endswith("Tensor") or use.name in _TESTS
        if is_anothers or name in _SAME_EVERYWHERE:
            continue
        own = device_module(context)
        if own.namespace is None:
            yield use, name, PORTABLE.get(name) or f"{OWN_MODULE}.{name}".rstrip(".")
        else:
            path = name and own.path_to(name)
            counterpart = f"torch.{context.backend.device}.{path}".rstrip(".")
            yield use, name, None if path is None else counterpart


def _namespace_hit(context: Context, use: NameUse, name: str, advice: str) -> Hit:
    level, what = outcome(context, use.guard, "raises")
    # In a branch that was written for the target, what is merely useless is a mistake too.
    is_meant = names_the_target(use.guard, context.target, context.release)
    mild = level if is_meant and use.mention.use != "import" else "warning"
    if use.mention.use != "call":
        level, what = mild, f"is specific to CUDA, and of no use on {context.backend.title}."
    elif use.guard.runs_as_written(context.target) and is_harmless(use.name):
        effect = "does nothing" if name in DO_NOTHING else "reports nothing but zeros"
        level, what = mild, f"{effect} on {context.backend.title}."
        if context.target and use.decides == "raise":
            level, what = "error", f"{what} The program stops here."
        elif context.target and use.is_a_divisor and not use.guard.handles_failure:
            level, what = "error", f"{what} The program then divides by zero."
    api = use.mention.name
    hit = Hit(use, f"`{api}` {what}", api=api, level=level, remedy="rewrite", advice=advice)
    is_only_shown = use.name.startswith(MEMORY_FIGURES) and not use.mention.is_operand
    is_routine = level == "warning" and (is_only_shown or name in ("empty_cache", "synchronize"))
    has_no_choice = name in _CHOOSE_A_CARD and context.backend.single_device
    return replace(hit, is_routine=is_routine or has_no_choice)


@family.rule("device.typed-tensor")
@unless_redirected
@once_a_function
@unless_exempt
def typed_tensor(context: Context) -> Iterator[Hit]:
    if not is_foreign(context):
        return
    named = [use for use in name_uses(context, "torch.cuda") if use.name.endswith("Tensor")]
    typed: list[NameUse | Spelling] = [*named, *_spellings(context, "torch.cuda.")]
    for each in typed:
        name = each.name
        level, what = outcome(context, each.guard, "cannot be made")
        is_test = (
            not each.mention.is_operand if isinstance(each, NameUse) else each.role == "tested"
        )
        has_counterpart = context.backend.typed_tensors
        counterpart = name.replace("cuda", context.backend.device)
        yield Hit(
            each,
            f"No tensor is a `{name}` on {context.backend.title}."
            if is_test
            else f"`{name}` {what}",
            level="warning" if is_test else level,
            remedy="rewrite" if has_counterpart else "none",
            advice=f"Write `{counterpart}`, or better, pass `dtype=` and `device=`."
            if has_counterpart
            else "",
        )


@family.rule("device.cuda-version")
@unless_exempt
def cuda_version(context: Context) -> Iterator[Hit]:
    own = context.backend.version
    for use in name_uses(context, "torch.version.cuda") if is_not_nvidia(context) else ():
        raises = use.name != "torch.version.cuda" and use.guard.runs_as_written(context.target)
        effect = "so this raises AttributeError" if raises else "whatever its own toolkit can do"
        yield Hit(
            use,
            f"`torch.version.cuda` is None on {context.backend.title}, {effect}.",
            level="error" if raises else None if use.mention.is_operand else "note",
            remedy="none",
            advice=f"Read `{own}` there; its numbers are not CUDA's." if own else "",
        )


@family.rule("device.profiler")
@unless_redirected
@unless_exempt
def profiler(context: Context) -> Iterator[Hit]:
    if not is_foreign(context):
        return
    own = context.backend.profiler_activity
    message = f"The profiler records no device time on {context.backend.title}."
    advice = f"Ask for `{own}`." if own else ""
    for use in name_uses(context, "torch.profiler.ProfilerActivity.CUDA"):
        hit = Hit(use, message, remedy="rewrite", advice=advice)
        if has_a_counterpart(context, use):
            hit = as_a_note(hit, Exemption.COUNTERPART.value)
        yield hit if use.mention.is_operand else _as_a_test(context, hit, "CUDA's activity")
    for mention in context.mentions:
        is_a_profiler = ".profiler." in mention.name and mention.name.endswith("profile")
        asked = mention.argument(None, "use_cuda") if is_a_profiler else None
        if mention.name == "torch.autograd.profiler.emit_nvtx" and mention.use == "call":
            level, what = outcome(context, mention.guard, "raises")
            yield Hit(mention, f"`emit_nvtx` {what}", level=level, remedy="none")
        elif asked and asked.constants != (False,):
            yield Hit(mention, message, remedy="rewrite", advice=advice)


@family.rule("device.load-location")
def load_location(context: Context) -> Iterator[Hit]:
    for load in mentions_of(context, "torch.load", "torch.jit.load") if is_foreign(context) else ():
        given = load.argument(1, "map_location")
        is_placed = given is not None and not (given.exact and given.constants == (None,))
        if load.use == "call" and not is_placed and not load.has_star:
            where = context.backend.title
            message = f"`{load.name}` raises on {where} if the file was saved from CUDA tensors."
            is_safe = load.loads in ("counters", "arrays") or (load.loads and not context.target)
            hit = Hit(load, message, level="note" if is_safe else None, remedy="rewrite")
            if load.loads in ("data", "fresh") and not is_safe:  # seldom saved from NVIDIA's card
                hit = replace(hit, confidence="possible")
            is_skipped = not load.guard.runs_as_written(context.target)
            if context.target and follows_the_choice(context, load.guard):
                hit = replace(hit, message=f"{message} {ONCE_CHOSEN}")
            elif is_skipped:
                hit = as_a_note(hit, "Only CUDA takes this path.")
            yield hit


@family.rule("device.absent-name")
def absent_name(context: Context) -> Iterator[Hit]:
    backend, module = context.backend, device_module(context)
    own = module.namespace
    if own is None or backend.speaks_cuda:
        return
    names = [name for name in backend.absent if not _has_arrived(context, name)]
    for mention in mentions_of(context, f"torch.{backend.device}", OWN_MODULE, *names):
        absent = next((name for name in names if is_under(mention.name, name)), None)
        member = [*mention.name.split(".")[2:], "_"][0]
        # Of the private names, only those that are known to be elsewhere can be told to be absent.
        is_misplaced = "." in (module.path_to(member) or "")
        if absent is None and not is_misplaced and (member in own or member.startswith("_")):
            continue
        name = absent or f"torch.{backend.device}.{member}"
        if not mention.guard.protects(name):
            message = f"{backend.title} has no `{name}`, so this raises."
            yield Hit(mention, message, api=name, remedy="none")


def _has_arrived(context: Context, name: str) -> bool:
    since = minor(context.backend.absent_until.get(name, ""))
    release = minor(context.release or context.backend.torch)
    return bool(since and release and release >= since)


@family.rule("device.unimplemented")
@unless_redirected
def unimplemented(context: Context) -> Iterator[Hit]:
    known = context.backend.calls.unimplemented
    for call in (m for m in context.mentions if m.name in known and m.use == "call"):
        is_too_old = context.release and absence(call.name, context.release)  # another rule's
        if not is_too_old and call.guard.catches.isdisjoint(_CATCH_RUNTIME_ERRORS):
            level, what = outcome(context, call.guard, "raises")
            message = f"The plug-in does not implement `{call.name}`, which {what}"
            advice = f"Call `{known[call.name]}()`." if known[call.name] else ""
            yield Hit(call, message, api=call.name, level=level, remedy="none", advice=advice)


@family.rule("device.arguments")
@unless_exempt
def arguments(context: Context) -> Iterator[Hit]:
    return argument_hits(context)


@family.rule("device.result")
@unless_redirected
@unless_exempt
def result(context: Context) -> Iterator[Hit]:
    return result_hits(context)


@family.rule("device.attention")
@unless_exempt
def attention(context: Context) -> Iterator[Hit]:
    yield from setting_hits(context, "device.attention")
    where = context.backend.title
    for mention in context.mentions if is_foreign(context) else ():
        allowed = mention.argument(0, "backends") if mention.name.endswith("sdpa_kernel") else None
        if allowed and allowed.exact and all(n.endswith("CUDNN_ATTENTION") for n in allowed.names):
            level, what = outcome(context, mention.guard, "raises")
            message = f"Only cuDNN's kernel is allowed, which {where} has not: attention {what}"
            yield Hit(mention, message, level=level, remedy="none")


@family.rule("device.plugin-import")
def plugin_import(context: Context) -> Iterator[Hit]:
    seen = set()
    for use in context.graph.uses:
        package = use.mention.name.partition(".")[0] if isinstance(use, NameUse) else ""
        if use.kind != "import" or package not in backends()[use.backend].packages:
            continue
        guard, is_on_top = use.guard, context.graph.owner(use).kind == "module"
        is_certain = not guard.is_optional and guard.admits(context.target)
        if is_on_top and is_certain and package not in seen:
            seen.add(package)
            is_own = use.backend == context.target
            where = "every other platform" if is_own else context.backend.title
            where = where if context.target else "any machine without it"
            message = f"Importing `{package}` raises on {where}."
            yield Hit(use, message, level="note" if is_own else None, remedy="rewrite")


def _spellings(context: Context, prefix: str) -> list[Spelling]:
    return (
        [s for s in context.spellings if s.text.startswith(prefix)] if is_foreign(context) else []
    )


def _spelled(context: Context, spelling: Spelling, claim: str, advice: str) -> Hit:
    level, what = outcome(context, spelling.guard, "is not available")
    text = f"{spelling.text}..." if spelling.text.endswith(":") else spelling.text
    is_sure = spelling.role == "used" or chooses_cuda(
        context.graph, spelling, context.target, context.release
    )
    elsewhere = [span for span in spelling.used_at if span.row != spelling.span.row]
    return Hit(
        spelling,
        f'"{text}" {claim} {what.replace("is skipped", "is never chosen")}',
        level=level if is_sure else "warning",
        confidence="certain" if is_sure else "likely",
        remedy="rewrite",
        advice=advice,
        related=tuple(Place(context.graph.path, span, "used here") for span in elsewhere[:20]),
    )


def _without_remedy(hit: Hit) -> Hit:
    return replace(hit, remedy="none")


def _device(context: Context) -> str:
    return f'"{context.backend.device}"' if context.target else "device"
