"""The facts that are read from scripts, settings, requirements and native sources.

Python code gives some of them too, through `os.environ`, `subprocess` and `setup()`.
"""

from __future__ import annotations

from typing import Literal, NamedTuple

from msgspec import Struct


class FileFact(Struct, frozen=True):
    """One thing that a file says, apart from where it says it."""


class Located(NamedTuple):
    """A fact at its place in a text."""

    fact: FileFact
    start: int  # offsets into the text, in code points
    end: int
    reach: frozenset[str] | None = None  # the backends on which it takes effect; None is all


class Command(FileFact, frozen=True):
    """A program that is run. Its place ends with its last argument."""

    program: str  # without its folder
    arguments: tuple[str, ...] = ()  # without their quotes
    written: str = ""  # the arguments as they are written


class Variable(FileFact, frozen=True):
    """A use of an environment variable."""

    name: str


class VariableRead(Variable, frozen=True):
    """The variable is read."""


class VariableSet(Variable, frozen=True):
    """The variable is set."""

    value: str  # as it is written, with any quotes


class DeviceSetting(FileFact, frozen=True):
    """An option, variable or key that chooses a device or a collective backend."""

    key: str
    value: str
    is_alternative: bool = False  # a later item of a list, or one in a list that has the CPU too


# How surely a setting has its value: always; unless it is overridden; if a test that says nothing
# of the backend leads there; or as one of several that such a test chooses from.
Firmness = Literal["fixed", "default", "conditional", "alternative"]


class FrameworkSetting(FileFact, frozen=True):
    """A value that a framework is given, or a call of it, that depends on the backend."""

    setting: str  # its id in `frameworks`
    key: str  # as it is written; for a call with no key, the name that is called
    value: str = ""
    is_certain: bool = False  # it is seen to reach the framework, and not only named as if it did
    firmness: Firmness = "fixed"
    is_omitted: bool = False  # the call leaves the key out, and is the place
    listed_with: tuple[str, ...] = ()  # the other items of its list, and its alternatives


class Instantiation(FileFact, frozen=True):
    """An object that a settings file builds by a dotted name, as with Hydra's `_target_`."""

    target: str
    arguments: tuple[tuple[str, str | int | float | None], ...] = ()  # those that are plain


class CudaImage(FileFact, frozen=True):
    """A container image that holds NVIDIA's libraries."""

    reference: str
    is_alternative: bool = False  # a later item of a list


class Requirement(FileFact, frozen=True):
    """A package that is installed."""

    name: str  # normalised
    specifier: str = ""  # in the standard form, such as ">=2.1,<3"
    url: str = ""
    marker: str = ""
    is_optional: bool = False


class PackageIndex(FileFact, frozen=True):
    """A place that packages are installed from."""

    url: str


class CondaCudaBuild(FileFact, frozen=True):
    """The build string of a conda package, where it asks for PyTorch's CUDA build."""

    build: str


WarpForm = Literal["constant", "arithmetic", "loop", "shuffle", "argument"]


class FixedWarpSize(FileFact, frozen=True):
    """Code that takes a warp to have 32 lanes."""

    form: WarpForm
    code: str
    is_in_tile: bool = False  # it shuffles within a cooperative group of a fixed size


# What needs whole warps: CUB's transposes, its other algorithms by warp, or a kernel's shuffles.
WarpNeed = Literal["transpose", "collective", "shuffle"]


class BlockSize(FileFact, frozen=True):
    """A number of threads that is whole warps of 32, given to code that works warp by warp."""

    threads: int
    need: WarpNeed
    user: str  # CUB's algorithm, or the kernel
    code: str


SharedMemoryForm = Literal["array", "launch", "request"]


class SharedMemory(FileFact, frozen=True):
    """The shared memory that a function declares, a launch takes, or a call asks to be allowed."""

    form: SharedMemoryForm
    size: int | None  # in bytes, at least; None is unknown


DeviceLibrary = Literal["wmma", "cooperative_groups", "cutlass"]


class DeviceLibraryUse(FileFact, frozen=True):
    """A header or a name of one of NVIDIA's libraries for device code."""

    library: DeviceLibrary
    name: str  # as it is written
    is_header: bool = False


# What becomes of a tensor that is not CUDA's: the code goes on, raises, or has no kernel for it.
DeviceCheckForm = Literal["branch", "assertion", "registration"]


class DeviceCheck(FileFact, frozen=True):
    """C++ that tells CUDA's tensors from others."""

    form: DeviceCheckForm
    code: str
    beside: tuple[str, ...] = ()  # the other devices and dispatch keys handled, in lower case


class LaneMask(FileFact, frozen=True):
    """A mask of lanes that has only 32 bits."""

    code: str
    is_passed: bool  # to an intrinsic; otherwise it is only stored or counted


class InlinePtx(FileFact, frozen=True):
    """An `asm` statement in NVIDIA's assembly language."""

    instruction: str  # the first


class VersionThreshold(FileFact, frozen=True):
    """A comparison with one of NVIDIA's version or architecture numbers."""

    macro: str  # or "major", of a device's properties
    code: str


class CudaHeader(FileFact, frozen=True):
    """An `#include` of one of CUDA's headers."""

    path: str
    ported_to: str | None  # the backend whose toolkit the code around it uses


class NvidiaBranch(FileFact, frozen=True):
    """A branch that ROCm's compiler skips, though its condition names no other backend."""


class FileComment(FileFact, frozen=True):
    """A comment. It is not made a member of the graph."""


class Unparsed(FileFact, frozen=True):
    """Text that the parser could not make sense of. What is around it was still read."""
