"""What the rules about CUDA's names have in common with each other and with `migrate`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from itertools import filterfalse

from obelisk_lint.backends import Backend, targets
from obelisk_lint.backends.calls import DeviceModule
from obelisk_lint.backends.names import is_under
from obelisk_lint.backends.variables import Assignments
from obelisk_lint.cards import load_card
from obelisk_lint.checks.model import Level
from obelisk_lint.checks.packages import package_imported
from obelisk_lint.checks.plugin import Context
from obelisk_lint.languages.facts import VariableSet
from obelisk_lint.semantic.guards import Guard, Switch
from obelisk_lint.semantic.model import ModuleGraph
from obelisk_lint.semantic.uses.occurrences import occurrences_of
from obelisk_lint.semantic.uses.records import Mention, NameUse, PythonUse, Spelling

_NVIDIA_TOOLS = ("cutlass.", "cuda.bindings.", "cuda.core.", "cuda.tile.")


def possible_backends(context: Context) -> Iterable[Backend]:
    """The target, or with none every backend."""
    return [context.backend] if context.target else targets().values()


def is_foreign(context: Context) -> bool:
    """Whether the target is an accelerator for which `"cuda"` is the wrong name."""
    return not context.backend.speaks_cuda and is_not_nvidia(context)


def is_not_nvidia(context: Context) -> bool:
    return context.leaves_nvidia and not is_built_on_nvidia_tools(context.graph)


@lru_cache(maxsize=1)
def is_built_on_nvidia_tools(graph: ModuleGraph) -> bool:
    """Such a module cannot be ported name by name. Its import is the one finding that it needs."""
    return any(f"{name}.".startswith(_NVIDIA_TOOLS) for name in graph.sure_imports)


def gates_cuda_code(
    test: PythonUse, target: str | None, is_ported: Callable[[str], bool] = lambda _: False
) -> bool:
    """Whether a test keeps the target from an extension, or from a package that it cannot run."""
    if not all(map(is_ported, test.compiled_names)):
        return True
    return test.decides is None and lacks_a_package(
        target, filterfalse(is_ported, test.gated_names)
    )


def lacks_a_package(target: str | None, names: Iterable[str]) -> bool:
    """Whether one of these names is of a package that the target cannot run."""
    packages = (found[0] for found in map(package_imported, names) if found)
    return target != "cuda" and any(target not in (*e.works, *e.builds) for e in packages)


def truth_switches(guard: Guard) -> set[Switch]:
    """A parameter that is compared, as a device's name is, switches nothing on or off."""
    return {each for each in guard.switches if each.equals is None}


def is_beside_a_switch(graph: ModuleGraph, use: PythonUse, device: str) -> bool:
    """Whether it chooses CUDA, in a function whose callers say if it may choose this device."""
    return any(
        use is each or any(branch.lines.start in use.gates for branch in each.guard.branches)
        for each in _beside_a_switch(graph, device)
    )


@lru_cache(maxsize=1)
def _beside_a_switch(graph: ModuleGraph, device: str) -> list[Spelling]:
    given = [each for each in graph.members(Spelling) if not each.is_in_a_test]
    switched = [each for each in given if each.backend == device and truth_switches(each.guard)]
    return [
        cuda
        for cuda in (given if switched else ())
        for own in switched
        if cuda.backend == "cuda"
        and graph.owner(own) is graph.owner(cuda)
        and truth_switches(own.guard) - truth_switches(cuda.guard)
    ]


def turns_math_off(switch: Mention) -> bool:
    """Whether one of the switches of attention may take away the kernel that takes any input."""
    is_context = switch.name.endswith(".sdp_kernel")
    if not is_context and not switch.name.endswith(".enable_math_sdp"):
        return False
    given = switch.argument(1, "enable_math") if is_context else switch.argument(0, "enabled")
    return switch.has_star if given is None else not (given.exact and all(given.constants))


def assignments_in(graph: ModuleGraph) -> Assignments:
    facts = (each.fact for each in occurrences_of(graph, VariableSet))
    return Assignments((fact.name, fact.value) for fact in facts)


def name_uses(context: Context, *prefixes: str) -> Iterator[NameUse]:
    """The uses of these names of CUDA's and of all below them. An import counts only if unused."""
    for use in context.uses:
        is_meant = any(is_under(use.name, each) for each in prefixes)
        if is_meant and isinstance(use, NameUse) and not _is_used_import(context, use.mention):
            yield use


def mentions_of(context: Context, *prefixes: str) -> Iterator[Mention]:
    """Likewise, for names that need not be a backend's."""
    below = tuple(f"{prefix}." for prefix in prefixes)
    for mention in context.mentions:
        is_meant = mention.name in prefixes or mention.name.startswith(below)
        if is_meant and not _is_used_import(context, mention):
            yield mention


def _is_used_import(context: Context, mention: Mention) -> bool:
    return mention.use == "import" and any(
        each.use != "import" and is_under(each.name, mention.name)
        for each in context.graph.mentions
    )


def outcome(context: Context, guard: Guard, failure: str) -> tuple[Level, str]:
    """What becomes of code that cannot work on the target: it raises, or it is passed over."""
    where = context.backend.title
    if not guard.runs_as_written(context.target):
        return "warning", f"is skipped on {where}, as it is behind a test for CUDA."
    if guard.handles_failure:
        return "warning", f"{failure} on {where}, in a `try` block that may hide the error."
    return "error", f"{failure} on {where}."


def device_module(context: Context) -> DeviceModule:
    """The target's own `torch.cuda`, in the card's release. With no target it lists no names."""
    card = context.card
    names = card.namespace if card else None
    if names is None and context.target:
        names = _newest_namespace(context.target)
    return DeviceModule(context.backend, card.versions.version if card else None, names)


@cache
def _newest_namespace(backend: str) -> frozenset[str] | None:
    return load_card(backend).namespace
