"""The facts that matter where clang compiles an extension, or PyTorch hipifies it."""

from __future__ import annotations

from typing import Literal

from obelisk_lint.languages.facts import FileFact


class NotHipified(FileFact, frozen=True):
    """A header or a name of CUDA's that PyTorch's table lacks, or turns into one that HIP lacks."""

    name: str
    is_header: bool = False


class DependentName(FileFact, frozen=True):
    """`T::member` with no `typename`, in a function where `T` depends on a template's parameter."""

    owner: str  # the template that `T` is an instance of; empty if it can be any class
    member: str
    is_a_type: bool  # the file itself shows that
    is_implied: bool = False  # only a type can stand there, so C++20 needs no `typename`


# A kernel that is given where HIP takes `const void*`; `std::min` or `std::max` where the
# `::min` that hipify makes of it cannot stand.
Construct = Literal["kernel-pointer", "min-max"]


class NvccConstruct(FileFact, frozen=True):
    """Code that nvcc takes, and that does not compile for HIP."""

    construct: Construct
    code: str


class SpacedLaunch(FileFact, frozen=True):
    """The `<<<` or `>>>` of a launch, written with a space in it."""

    code: str


class MissingReturn(FileFact, frozen=True):
    """A device function that is declared with a result, and has no `return` at all."""

    name: str


class CudaHomeUse(FileFact, frozen=True):
    """A use of `CUDA_HOME`, which is None on ROCm, in code that makes no provision for that."""

    # A test leaves the kernels out, or stops the build. A path is made of None.
    effect: Literal["skips", "stops", "path"]
    shields_a_path: bool = False  # the test also keeps ROCm from a use as a path


class CudaHomeBranch(FileFact, frozen=True):
    """Code that only deals with NVIDIA's toolkit, and that a test of `CUDA_HOME` keeps for it."""


class UnsetOnRocm(FileFact, frozen=True):
    """A variable that is read outside such a branch, and only set within it."""

    name: str
