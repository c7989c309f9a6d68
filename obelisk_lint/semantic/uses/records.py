"""What the graph records of a Python file's uses of libraries and of backends."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from obelisk_lint.atlas.model import Constant
from obelisk_lint.semantic.guards import UNGUARDED, UNRELATED, Condition, Guard
from obelisk_lint.semantic.member import Member, by_position
from obelisk_lint.semantic.symbols import Symbol
from obelisk_lint.semantic.uses.base import BackendUse
from obelisk_lint.source import Span

ITEMS = "[]"
MADE_DEVICE = "torch.device"
ANY_ANSWER = "torch"
ACCELERATOR = "lightning.Trainer"  # among the takers of a string, any of Lightning's classes

Role = Literal[
    "used",  # it reaches PyTorch as a device, a tensor type or a backend
    "kept",  # under a name that says so
    "passed",  # to code out of sight, or returned
    "tested",  # something is compared with it
    "offered",  # as a choice beside another device
    "unclear",
]

# "counters" is the state of a scheduler, a scaler or a random generator. "arrays" go to NumPy.
# What is "fresh" seems to have been saved by the same run.
FileContents = Literal["counters", "arrays", "data", "bytes", "fresh"]


class Given(NamedTuple):
    """What is known of an argument, or of a value that is assigned."""

    span: Span
    constants: tuple[Constant, ...] = ()  # that it can be, or hold if it is a list
    names: tuple[str, ...] = ()  # from outside the project, that it can be: "torch.float64"
    exact: bool = False  # whether it can be nothing else
    condition: Condition = UNRELATED  # what its truth says about the stack
    text: str = ""  # as it is written; for a variable that is given by position, the whole call
    expression: int | None = None  # the same wherever one variable is given


@dataclass(eq=False, slots=True)
class Mention(Member):
    """A use of a name from outside the project."""

    name: str  # in full, whatever the spelling: "torch.amp.GradScaler"
    guard: Guard = UNGUARDED
    use: Literal["import", "call", "read", "write"] = "read"
    # By position or keyword; 0 is the value written. Calls that the atlas resolves have none.
    arguments: Mapping[int | str, Given] = field(default_factory=dict)
    start: int = 0  # offsets, as in `BackendUse`
    end: int = 0
    has_star: bool = False  # a `*` or `**` may give more
    via_import: bool = False  # spelled with a name that an import, or a variable, stands for
    is_keyed: bool = False  # the value in `{"cuda": value}`, where only the key can be at fault
    compared_at: tuple[Span, ...] = ()  # for what a device says of itself, such as its capability
    is_operand: bool = True  # of a dtype, class, version or figure: it is more than looked at
    loads: FileContents | None = None  # for `torch.load`

    __reduce__ = by_position

    def argument(self, position: int | None, keyword: str) -> Given | None:
        by_position = None if position is None else self.arguments.get(position)
        return by_position or self.arguments.get(keyword)


class ResultMaker(NamedTuple):
    """The call, or the annotation, that a stream or another result of a device module is from."""

    backend: str  # empty for `torch.get_device_module()`
    name: str  # within the module, as CUDA spells it: "current_stream"
    kind: str  # of the result: "Stream", "properties", "tuple"
    guard: Guard
    # Its span and offsets, which are those of its mention. None in another file.
    span: Span | None = None
    offsets: tuple[int, int] | None = None


@dataclass(eq=False, slots=True)
class ResultRead(Mention):
    """An attribute that is read from such a result. Its offsets are those of the one word.

    Where a tuple is taken apart, its `name` is `ITEMS`.
    """

    makers: tuple[
        ResultMaker, ...
    ] = ()  # none if only the attribute's name says what it is read from

    __reduce__ = by_position


@dataclass(eq=False, slots=True, kw_only=True)
class PythonUse(BackendUse):
    """A use of a backend in Python, with what it is there for.

    | `kind`      | Class      | Is |
    |-------------|------------|----|
    | `name`      | `NameUse`  | `torch.cuda.synchronize`, however it was imported |
    | `method`    | `NameUse`  | `x.cuda` or `x.is_cuda` |
    | `import`    | `NameUse`  | the import of such a name, or of a plug-in |
    | `reference` | `NameUse`  | an imported name that is read, and not called |
    | `default`   | `NameUse`  | a call that means CUDA because it names no device |
    | `threshold` | `NameUse`  | a neutral call whose result is compared with NVIDIA's numbers |
    | `predicate` | `NameUse`  | a call of a project's function that only tests for the backend |
    | `string`    | `Spelling` | a literal such as `"cuda:0"` or `"nccl"` |
    | `constant`  | `Spelling` | the first use of such a string from another file |
    | `selector`  |            | the name of the variable that selects the visible cards |
    | `command`   |            | that variable, set in what looks like a shell command |
    | `attribute` |            | an attribute named in a string, as in `getattr(x, "is_cuda")` |
    | `override`  |            | a class's own `cuda` method |
    | `star`      |            | a star import of the backend's names |
    """

    is_inert: bool = False  # it cannot fail by itself, but a port changes it with the rest
    expression: int | None = None  # the same for all that are written in one expression
    mended_at: tuple[Span, ...] = ()  # other uses, whose port ports this one
    counterparts: frozenset[str] = frozenset()  # the backends for which the code does the same
    marks_a_skip: bool = False  # it is the condition of `skipUnless` or the like
    is_in_a_test: bool = False  # it is written within the condition of a branch

    # For a test of the backend:
    gates: frozenset[int] = frozenset()  # the first lines of the conditions that it ends in
    decides: Literal["device", "raise"] | None = None  # the card or the CPU; whether to stop
    asks_for_several: bool = False  # one card and none come to the same, as in `count > 1`
    only_logs: bool = False  # its branches do nothing else, or its answer is only printed
    admits_the_cpu: bool = False  # a test that lists the devices for a path, with the CPU
    only_sets_up: bool = False  # its branches deal with CUDA's own state and figures, or log
    is_predicate: bool = False  # its function only returns its truth
    is_found_at_calls: bool = False  # each call of that function is a use too
    only_validates: bool = False  # its method only refuses, and this file need not call it
    # The compiled names that are called behind it. An empty one is of the project's own.
    compiled_names: frozenset[str] = frozenset()
    gated_names: frozenset[str] = frozenset()  # from outside the project, that are used behind it
    needed_names: frozenset[str] = frozenset()  # of a refusal: those that are used right after it


@dataclass(eq=False, slots=True, kw_only=True)
class NameUse(PythonUse):
    mention: Mention  # the name as the backend spells it, and its arguments
    is_a_truth: bool = False  # of a version: the code asks whether there is one, and copes if not
    is_a_divisor: bool = False  # of a count of cards, with no test of it on the way
    is_moved_again: bool = False  # of `.cuda()`: its result goes only to `type_as`
    moves_nothing: bool = False  # of `.cuda()`: it is called on a loss that holds no tensor
    is_seeded_anyway: bool = False  # `torch.manual_seed` has the same seed, whenever this runs
    compared_for_a_message: frozenset[Span] = frozenset()  # those of `mention.compared_at`


@dataclass(eq=False, slots=True, kw_only=True)
class Spelling(PythonUse):
    """A string that names a device or a library of collectives. Its offsets are the literal's."""

    text: str  # as far as it is literal: "cuda:" of f"cuda:{rank}"
    role: Role
    whole: tuple[int, int] = (0, 0)  # the offsets of the span, which may be an f-string's
    used_at: tuple[Span, ...] = ()
    destinations: frozenset[int] = frozenset()  # the same for strings that end in one expression
    # PyTorch's functions that are given it. For a test, where the other side comes from:
    # `MADE_DEVICE`, `ANY_ANSWER`, or nothing if it is the program's own string.
    takers: frozenset[str] = frozenset()
    used_under: frozenset[Guard] = frozenset()  # if nothing but PyTorch gets it, in this file
    tests_pytorchs_answer: bool = False  # as against an option, which the user can change
    is_only_compared: bool = False  # it makes a `torch.device` only for a test that stops nothing
    pins_autocast: bool = False  # it is given to a wrapper of autocast
    # For the default of a parameter or of `getattr`, what the calls in this file do with it.
    # Linking makes it "replaced" if the project has calls, and each gives a value of its own.
    as_default: Literal["relied-on", "replaced", "unused"] | None = None
    default_of: Symbol | None = None  # the parameter
