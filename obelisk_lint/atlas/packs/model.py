"""What a pack holds. The classes are the file format, which docs/packs.md describes."""

from __future__ import annotations

from typing import Annotated, Any, Final, Literal

from msgspec import Meta, Raw, Struct

from obelisk_lint.atlas.model import Constant, Reach

FORMAT: Final = "obelisk-lint-pack/1"
TRAINING: Final = "<training>"  # an option that is true wherever gradients are taken
CHECKPOINT: Final = "<checkpoint>"  # an option with the name that an object was loaded from
FORWARD: Final = "forward"  # the method that a call of the object runs

# What is returned: "tensor", "tensor:int64", one of the three below, an object of these by field,
# a list of them, or None where it is anything else.
Shape = Any
ITSELF: Final = "self"
ITS_ARGUMENTS: Final = "arguments"
HOST_TENSOR: Final = "host"  # made on the CPU, from an image or an array


class PackedCall(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """One pass of one call that a library makes of PyTorch."""

    api: str
    reaches: Annotated[tuple[Reach, ...], Meta(min_length=1)]
    dtype: str | None = None  # None: that of the model, or else of the input
    spells: frozenset[str] = frozenset()
    converts: bool = False  # a factory or a cast


class Variant(Struct, frozen=True, omit_defaults=True):
    """What some options change."""

    when: dict[str, Constant] = {}  # each has this value
    besides: dict[str, Constant] = {}  # each is given, and is neither this value nor None
    adds: tuple[int, ...] = ()
    drops: tuple[int, ...] = ()
    usual: bool = False  # code that trains passes these, if it passes `**options`


class Delegation(Struct, frozen=True, omit_defaults=True):
    """A method of another object that an entry runs, as a trainer runs its model."""

    method: str
    part: str = ""  # the argument that is that object, or that names its checkpoint
    of: str = ""  # its class, unless the argument is an object
    options: dict[str, Constant] = {}  # which are added to those of the call
    gradients: bool = True


class PackEntry(Struct, frozen=True, omit_defaults=True):
    """A function, a method, or whatever builds an object."""

    role: Literal["function", "module", "object", "settings"] = "function"
    parameters: tuple[str, ...] = ()  # the positional ones
    calls: tuple[int, ...] = ()  # positions in the pack's list
    variants: tuple[Variant, ...] = ()
    runs: tuple[Delegation, ...] = ()
    returns: Shape = None
    on_host: bool = False  # it is mostly given images or arrays, and then runs on no card
    methods: dict[str, PackEntry] = {}
    purpose: str = ""  # the method that the object is built for
    implies: dict[str, Constant] = {}  # options that it has unless they are given
    wraps: str = ""  # the argument whose methods it has too
    members: dict[str, str] = {}  # the classes that it stands for, by architecture
    chosen_by: tuple[str, ...] = ()  # the options that name one, or a checkpoint


class PackFile(Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    package: str
    version: str
    torch: str
    loaders: dict[str, str] = {}  # class methods that build, each with its first parameter
    nicknames: dict[str, str] = {}  # words in a checkpoint's name, each with its architecture
    calls: list[Raw]
    entries: dict[str, Raw]
    families: tuple[str, ...] = ()  # the entries that have members
    aliases: dict[str, str] = {}
    untraced: dict[str, str] = {}  # each with the reason
