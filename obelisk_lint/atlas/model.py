"""The questions that the atlas is asked, and the answers that it gives."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

Phase = Literal["forward", "backward"]

Certainty = Literal[
    "always",  # every call with these arguments
    "usually",  # for ordinary inputs; it turns on shapes, dtypes or the module's mode
    "maybe",  # only for some values of an argument that is not known, or for unusual inputs
]

Role = Literal[
    "function",
    "method",  # of torch.Tensor, Python's operators included, or of a class below
    "property",
    "module",
    "distribution",
    "optimizer",
    "helper",  # any other class whose methods reach operators, such as GradScaler
]

Kind = Literal[
    "tensor", "tensors", "int", "float", "bool", "str", "none", "sequence", "dtype", "other"
]

Constant = str | int | float | bool | None

# These say which elements are meant. They have no say in which kernel runs.
SELECTORS = frozenset(
    {"index", "indices", "condition", "mask", "attn_mask", "key_padding_mask", "offsets", "sorter"}
    | {"repeats", "lengths", "input_lengths", "target_lengths", "pivots", "LU_pivots"}
)


class Argument(NamedTuple):
    """What is known of one argument. The default is nothing at all."""

    kinds: frozenset[Kind] = frozenset()
    constants: tuple[Constant, ...] = ()  # values that it is seen to take
    exact: bool = False  # whether it can take no others
    length: int | None = None  # of a sequence; it tells 1-d padding or resizing from 2-d
    numbers: tuple[int, ...] = ()  # the items of a sequence, if each is a known integer


class Arguments(NamedTuple):
    """The arguments of a call. A tensor's method has the tensor first."""

    positional: tuple[Argument, ...] = ()
    keywords: tuple[tuple[str, Argument], ...] = ()
    more_positional: bool = False  # a `*` follows those listed
    more_keywords: bool = False  # there is a `**`


class Reach(NamedTuple):
    """One ATen operator that a call dispatches."""

    operator: str  # "std.correction"; the default overload has no suffix
    phase: Phase
    certainty: Certainty = "always"
    when: str = ""  # the condition in words: "with mode='reflect'", "in eval mode"
    backends: frozenset[str] | None = None  # None: every backend takes this branch
    through: tuple[str, ...] = ()  # composites above it, outermost first; vendors override some
    since: str = ""  # a release of PyTorch; older ones do not take this branch
    until: str = ""  # a release of PyTorch; only older ones take this branch

    def on(self, backend: str, torch: str | None = None) -> bool:
        """Whether a backend takes this branch, under a release of PyTorch or else the newest."""
        if self.since and torch and _release(torch) < _release(self.since):
            return False
        if self.until and not (torch and _release(torch) < _release(self.until)):
            return False
        return self.backends is None or backend in self.backends


class Result(NamedTuple):
    """What a call returns.

    `dtype` names a dtype, or a rule: "same" as the first tensor input; "promote" the inputs;
    "float", which promotes and turns integers into the default dtype; "sum", which widens
    integers to int64; "real", the first input's real part; "default", for factories;
    "unknown"; or "untraced", where no call with such arguments has run, as for one that only an
    older PyTorch takes. A `dtype` argument overrides it.
    """

    kind: Literal[
        "tensor", "tensors", "tuple", "int", "float", "number", "bool", "shape", "none", "other"
    ]
    dtype: str = "unknown"
    differentiable: bool = False
    items: tuple[Result, ...] = ()  # of a tuple
    fields: tuple[str, ...] = ()  # of a named tuple


class Resolution(NamedTuple):
    """What one call does, as far as its arguments tell."""

    reaches: tuple[Reach, ...]
    result: Result
    spells: frozenset[str]  # canonical APIs that it is a spelling of: F.selu spells torch.selu


def selects_the_kernel(parameter: str, dtype: str) -> bool:
    """Whether the dtype of an operator's tensor does. The classes of a loss are indices too."""
    return parameter not in SELECTORS and (parameter, dtype) != ("target", "int64")


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def base_name(operator: str) -> str:
    """An operator's name without its overload."""
    return operator.partition(".")[0]
