"""The facts that tie a compiled extension together: its build, its C++ and its bindings.

A name or a path that is only partly known is a glob, such as `csrc/*_cuda.cu`.
"""

from __future__ import annotations

from typing import Literal

from obelisk_lint.languages.facts import FileFact, FixedWarpSize, LaneMask, WarpNeed

Builder = Literal["CUDAExtension", "CppExtension", "Extension", "load", "load_inline", "cmake"]


class ExtensionBuild(FileFact, frozen=True):
    """A call, or a target of CMake's, that compiles an extension."""

    builder: Builder
    names: tuple[str, ...]  # that Python may import it by
    sources: tuple[str, ...] = ()  # absolute, or from the folder of the file that builds it
    include_folders: tuple[str, ...] = ()
    needs_nvcc: bool = False
    may_be_for_the_cpu: bool = False  # the call is of `CppExtension` where there is no CUDA
    vendor: str = ""  # the backend whose own tools build it, if they are not PyTorch's


class CompilerFlag(FileFact, frozen=True):
    """A literal that is given to the compiler of device code. Its place has the quotes."""

    text: str


class InlineSource(FileFact, frozen=True):
    """A Python string that is compiled as C++. Its place lies between the quotes."""

    is_device_code: bool


class LocalInclude(FileFact, frozen=True):
    """An `#include` that may be of one of the project's own files."""

    path: str


class NativeFunction(FileFact, frozen=True):
    """The definition of a function, or of a macro with parameters. Its place is its name."""

    name: str  # without its namespace or class
    is_kernel: bool  # `__global__`
    lines: int
    mentions: tuple[str, ...] = ()  # the names that it calls, launches or takes the address of
    features: tuple[str, ...] = ()  # what it uses, in words: "shared memory", "PTX", "CUB"


class NativeBinding(FileFact, frozen=True):
    """A name under which Python can call C++."""

    name: str
    functions: tuple[str, ...]  # that it runs
    namespace: str = ""  # under `torch.ops`; empty for a member of the extension's module


class WarpParameter(FileFact, frozen=True):
    """A parameter of a header's template, for which 32 means one warp. Its place is the name."""

    template: str
    position: int
    need: WarpNeed | None  # of the block that it is the size of; None: it is the warp's width
    user: str  # as in `BlockSize`


class WarpArgument(FileFact, frozen=True):
    """32, or an odd multiple of it, that is given to a template of another file."""

    template: str
    position: int
    value: int
    code: str


class WarpConstant(FileFact, frozen=True):
    """A header's constant that is 32, 5 or a mask of 32 bits, and so may be about a warp."""

    name: str
    value: int
    then: FixedWarpSize | LaneMask  # what it is if another file uses it so


class WarpConstantUse(FileFact, frozen=True):
    """A name from another file, where the width of a warp or a mask of lanes belongs."""

    name: str
    value: int
    then: FixedWarpSize | LaneMask  # what it is if the name has that value
