"""Lowers a finding to a note when its use of CUDA is guarded, harmless or already reported."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum
from functools import lru_cache, wraps
from typing import TypeVar

from obelisk_lint.backends.names import DEBUGGING_AIDS, FIGURE_RESETS, MEMORY_FIGURES, is_harmless
from obelisk_lint.checks.branches import names_the_target
from obelisk_lint.checks.counterparts import result_hits
from obelisk_lint.checks.cuda_uses import (
    is_beside_a_switch,
    lacks_a_package,
    name_uses,
    possible_backends,
    truth_switches,
)
from obelisk_lint.checks.packages import package_imported
from obelisk_lint.checks.plugin import Check, Context, Hit
from obelisk_lint.semantic.guards import NOT_A_RIVAL, Guard
from obelisk_lint.semantic.member import Member
from obelisk_lint.semantic.model import Definition
from obelisk_lint.semantic.uses.records import Mention, NameUse, PythonUse, ResultRead, Spelling
from obelisk_lint.source import Span

_Member = TypeVar("_Member", bound=Member)

_COUNTS = ("device_count", "default_generators", "is_initialized")
_PLACING = ("torch.cuda.", "torch.Tensor.cuda", "cuda")
_OF_STREAMS = frozenset(
    f"torch.cuda.{name}" for name in ("current_stream", "set_stream", "stream", "Stream", "device")
)

ONCE_CHOSEN = "It is reached once the choice of device is mended."


class Exemption(Enum):
    """Why a use needs no change. The value is the sentence that the note ends with."""

    FALLBACK = "It is only a fallback, as for an older PyTorch."
    AFTER_REFUSAL = "The program rejects other devices before it gets here."
    CUDA_ONLY_OPTION = "It refuses an option whose package does not run there anyway."
    SKIP = "It only skips a test."
    MESSAGE = "Only a message depends on it."
    DEVICE_LIST = "It lists the CPU too, and leaves other devices to the general path."
    PREDICATE = "The function only returns the answer, so the finding is where it is called."
    REPLACED_DEFAULT = "It is a default that every caller in the project replaces."
    FOLLOWS_CHOICE = "It follows the choice of device, which is reported."
    FIGURE = "Only a figure of the memory in use is lost."
    CARD_NAME = "Only the name of the card is lost."
    DEBUGGING = "Only an aid to debugging or profiling is lost."
    COUNTERPART = "The code does this for other backends too."
    SEEDED = "`torch.manual_seed` seeds every device with the same value."
    MOVED_AGAIN = "`type_as` then moves the tensor, on any backend."
    ONE_DEVICE = "It only matters with several cards, and this backend has one device."
    SWITCHED = "The function has a branch for the target too, which its callers switch on."
    BOUND_FILE = "The file stops earlier, at its import of a package for NVIDIA's cards."
    RAW_STREAM = "The function hands CUDA's own stream to other code, which is reported."
    # With no target the question is what breaks, and not where a port has to decide.
    OPTIONAL = "The program runs without it."
    OTHER_BRANCHES = "Other accelerators have branches of their own."
    REFUSING_FUNCTION = "The function around it rejects other devices."
    UNUSED_DEFAULT = "It is a default, which a caller can replace."
    JOINS_CHOICE = "It leads to a choice of device that is reported elsewhere."
    ONLY_TESTS = "It only tests for CUDA."
    DEVICE_REPORTED = "Its device is reported above."


_HARMLESS = frozenset(
    {
        Exemption.MESSAGE,
        Exemption.FIGURE,
        Exemption.CARD_NAME,
        Exemption.DEBUGGING,
        Exemption.SEEDED,
        Exemption.ONE_DEVICE,
    }
)


def loses_nothing(context: Context, use: PythonUse) -> bool:
    """Whether it is a note for its own sake, so that no finding leads the reader to its place."""
    return exemption(context, use) in _HARMLESS


def unless_exempt(check: Check) -> Check:
    """Turns a rule's hits into notes where an exemption applies."""

    @wraps(check)
    def lenient(context: Context) -> Iterator[Hit]:
        for hit in check(context):
            why = exemption(context, hit.at) if isinstance(hit.at, PythonUse | Mention) else None
            yield as_a_note(hit, why.value) if why else hit

    return lenient


def once_a_function(check: Check) -> Check:
    """With no target, a function's later hits of one kind are notes: they are mended together."""

    @wraps(check)
    def folded(context: Context) -> Iterator[Hit]:
        firsts: dict[object, Span] = {}
        for hit in check(context):
            if context.target is None and isinstance(hit.at, Member) and hit.level != "note":
                owner, span = context.graph.owner(hit.at), hit.at.span
                first = firsts.setdefault((owner, hit.api, hit.level), span)
                if owner.kind == "function" and first.row != span.row:
                    hit = as_a_note(hit, f"The same is reported at line {first.line}.")
            yield hit

    return folded


def as_a_note(hit: Hit, why: str) -> Hit:
    return replace(hit, level="note", message=f"{hit.message} {why}")


def exemption(context: Context, use: PythonUse | Mention) -> Exemption | None:
    """The first that applies. A mention that names no backend has only its guard to go by."""
    return next(_exemptions(context, use), None)


def _exemptions(context: Context, use: PythonUse | Mention) -> Iterator[Exemption]:
    if isinstance(use, PythonUse):
        yield from _by_purpose(context, use)
        yield from _by_surroundings(context, use)
    yield from _by_guard(context, use.guard)
    if context.target is None and isinstance(use, Spelling):
        yield from _of_string_with_no_target(context, use)
    if context.target is None and isinstance(use, NameUse):
        yield from _of_name_with_no_target(context, use)


def _by_guard(context: Context, guard: Guard) -> Iterator[Exemption]:
    tests = guard.tests_for_cuda(context.target)
    if guard.is_fallback:
        yield Exemption.FALLBACK
    if any(branch.refuses for branch in tests):
        yield Exemption.AFTER_REFUSAL
    if context.target is None and tests:
        yield Exemption.OPTIONAL
    named = {rival for branch in guard.branches for rival in branch.other_backends}
    if context.target is None and named - NOT_A_RIVAL - {"rocm", "meta"}:
        yield Exemption.OTHER_BRANCHES


def _by_surroundings(context: Context, use: PythonUse) -> Iterator[Exemption]:
    """Another finding, in the same file or function, says that this code is for CUDA alone."""
    owner = context.graph.owner(use)
    if _is_bound(context):
        yield Exemption.BOUND_FILE
    is_an_option = any(each.outcome for each in truth_switches(use.guard))
    if is_an_option and lacks_a_package(context.target, use.needed_names):
        yield Exemption.CUDA_ONLY_OPTION
    is_of_streams = use.name in _OF_STREAMS and owner.kind == "function"
    if is_of_streams and owner in _owners_of_raw_streams(context):
        yield Exemption.RAW_STREAM


@lru_cache(maxsize=1)
def _owners_of_raw_streams(context: Context) -> set[Definition]:
    failing = (hit.at for hit in result_hits(context) if hit.level == "error")
    reads = (each for each in failing if isinstance(each, ResultRead))
    return {context.graph.owner(each) for each in reads if each.name == "cuda_stream"}


@lru_cache(maxsize=1)
def _is_bound(context: Context) -> bool:
    """Whether the file always imports a package that it is written around, such as TensorRT."""
    imported = filter(None, map(package_imported, context.graph.sure_imports))
    return any(module in package.binding for package, module in imported)


def _by_purpose(context: Context, use: PythonUse) -> Iterator[Exemption]:
    if use.marks_a_skip:
        yield Exemption.SKIP
    is_a_figure = use.name.startswith(MEMORY_FIGURES)
    is_a_slip = is_a_figure and names_the_target(use.guard, context.target, context.release)
    is_for_a_message = use.only_logs and not is_a_slip
    if is_for_a_message or use.guard.is_behind(_rows_that_log(context), context.target):
        yield Exemption.MESSAGE
    if context.backend.single_device and _is_for_several_cards(context, use):
        yield Exemption.ONE_DEVICE
    if use.admits_the_cpu and use.decides is None:
        yield Exemption.DEVICE_LIST
    if use.is_found_at_calls or (use.is_predicate and has_a_counterpart(context, use)):
        yield Exemption.PREDICATE
    if _is_a_replaced_default(context, use):
        yield Exemption.REPLACED_DEFAULT
    if f"{use.name}.".startswith(_PLACING) and _only_follows_the_choice(context, use):
        yield Exemption.FOLLOWS_CHOICE
    if not use.guard.runs_as_written(context.target):
        yield from _of_a_skipped_use(use)
    if is_harmless(use.name) and has_a_counterpart(context, use):
        yield Exemption.COUNTERPART
    if isinstance(use, NameUse) and use.is_seeded_anyway:
        yield Exemption.SEEDED
    if context.target and is_beside_a_switch(context.graph, use, context.backend.device):
        yield Exemption.SWITCHED


def _of_a_skipped_use(use: PythonUse) -> Iterator[Exemption]:
    if isinstance(use, NameUse) and use.is_moved_again:
        yield Exemption.MOVED_AGAIN
    if use.name.startswith((*MEMORY_FIGURES, *FIGURE_RESETS)):
        yield Exemption.FIGURE
    if use.name.startswith(DEBUGGING_AIDS):
        yield Exemption.DEBUGGING
    is_compared = isinstance(use, NameUse) and use.mention.compared_at
    if use.name == "torch.cuda.get_device_name" and not is_compared:
        yield Exemption.CARD_NAME


def _of_string_with_no_target(context: Context, string: Spelling) -> Iterator[Exemption]:
    beside = _by_owner(context).uses[context.graph.owner(string)]
    is_in_a_function = context.graph.owner(string) is not context.graph.top
    refusals = (each for each in beside if each.decides == "raise" and not each.guard.conditional)
    if is_in_a_function and string.decides != "raise" and any(refusals):
        yield Exemption.REFUSING_FUNCTION
    if string.as_default == "unused":
        yield Exemption.UNUSED_DEFAULT
    # As `device = f"cuda:{n}"` does in one branch, where another chooses between CUDA and CPU.
    choices = {each.span.row for each in beside if each.decides == "device"}
    chosen = (each for each in beside if isinstance(each, Spelling) and each.span.row in choices)
    if string.span.row not in choices and any(e.destinations & string.destinations for e in chosen):
        yield Exemption.JOINS_CHOICE


def _of_name_with_no_target(context: Context, use: NameUse) -> Iterator[Exemption]:
    is_asked = use.is_a_truth or (use.name.rpartition(".")[2] in _COUNTS and use.is_in_a_test)
    if is_asked and use.decides is None:
        yield Exemption.ONLY_TESTS
    if _takes_a_reported_device(context, use):
        yield Exemption.DEVICE_REPORTED


def _is_for_several_cards(context: Context, use: PythonUse) -> bool:
    rows = _rows_for_several_cards(context)
    return use.asks_for_several or use.guard.is_behind(rows, context.target)


def _is_a_replaced_default(context: Context, use: PythonUse) -> bool:
    """Or the test that chooses one, where it is written in the default."""
    if isinstance(use, Spelling):
        return use.as_default == "replaced"
    beside = (
        _by_owner(context).spellings[context.graph.owner(use)] if use.decides == "device" else ()
    )
    return any(e.as_default == "replaced" and e.expression == use.expression for e in beside)


def follows_the_choice(context: Context, guard: Guard) -> bool:
    """Whether the code starts to run once the choice between CUDA and the CPU is mended."""
    return guard.is_behind(
        {row for each in _choices(context) for row in each.gates}, context.target
    )


def _only_follows_the_choice(context: Context, use: PythonUse) -> bool:
    """A string may be written before the test, and used only behind it."""
    rows = {each.span.row for each in _choices(context)}
    later = use.used_under if isinstance(use, Spelling) else ()
    is_used_behind = bool(later) and all(each.is_behind(rows, context.target) for each in later)
    return is_used_behind or use.guard.is_behind(rows, context.target)


def has_a_counterpart(context: Context, use: PythonUse) -> bool:
    """Whether the code does the same for the target, or with none for any other backend."""
    return any(each.device in use.counterparts for each in possible_backends(context))


def _takes_a_reported_device(context: Context, use: NameUse) -> bool:
    graph, given = context.graph, [each.expression for each in use.mention.arguments.values()]
    is_a_move = use.name == "torch.Tensor.cuda"
    return (is_a_move or use.name.startswith("torch.cuda.")) and any(
        (device.expression in given or (is_a_move and device.role == "used"))
        and device.span.row < use.span.row
        and graph.owner(use) is not graph.top
        and exemption(context, device) is None
        for device in _by_owner(context).spellings[graph.owner(use)]
    )


@lru_cache(maxsize=1)
def _choices(context: Context) -> list[NameUse]:
    """Those that are reported. `x.is_cuda` only follows a choice that was made elsewhere."""
    return [each for each in name_uses(context, "torch.cuda") if each.decides == "device"]


@lru_cache(maxsize=1)
def _rows_that_log(context: Context) -> set[int]:
    return {row for each in context.uses if each.only_logs for row in each.gates}


@lru_cache(maxsize=1)
def _rows_for_several_cards(context: Context) -> set[int]:
    return {row for each in context.uses if each.asks_for_several for row in each.gates}


class _ByOwner:
    """What each function has."""

    def __init__(self, context: Context) -> None:
        graph = context.graph

        def grouped(members: Iterable[_Member]) -> defaultdict[Definition, list[_Member]]:
            found = defaultdict(list)
            for each in members:
                found[graph.owner(each)].append(each)
            return found

        active = (each for each in graph.uses if isinstance(each, PythonUse) and not each.is_inert)
        self.uses = grouped(each for each in active if each.backend == "cuda")  # under any guard
        self.spellings = grouped(context.spellings)


_by_owner = lru_cache(maxsize=1)(_ByOwner)
