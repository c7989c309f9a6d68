"""Finds the comparisons with NVIDIA's numbers for its releases and its chips."""

from __future__ import annotations

import re

from obelisk_lint.languages.cuda.tokens import TokenList, integer
from obelisk_lint.languages.facts import VersionThreshold

_NVIDIA_VERSION = re.compile(
    r"CUDA(RT)?_VERSION|__CUDACC_VER(_[A-Z]+)?__|__CUDA_ARCH__|CUDNN_(VERSION|MAJOR)"
)
# What a converter renames those to, and the numbers that can only be NVIDIA's.
_RENAMED_VERSIONS = (
    (re.compile(r"MUSA(RT|_COMP)?_VERSION|(TORCH_)?HIP_VERSION"), range(11000, 14000)),
    (re.compile(r"__MUSA_ARCH__"), range(500, 1300)),
)
_COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!="})
# What gives the structure whose `major` is the compute capability, in CUDA, on MUSA and in ATen.
_PROPERTIES = frozenset(
    {"cudaDeviceProp", "musaDeviceProp", "getCurrentDeviceProperties", "getDeviceProperties"}
)
_NVIDIA_MAJORS = range(5, 13)  # as for `__MUSA_ARCH__` above


def find_thresholds(source: TokenList, port: str | None) -> None:
    """`port` is the backend that the file is written for, if that is not CUDA."""
    has_properties = port != "rocm" and not _PROPERTIES.isdisjoint(source.tokens)
    for index, token in enumerate(source.tokens):
        if "_VER" in token or "_ARCH__" in token or token == "CUDNN_MAJOR":
            _threshold(source, index)
        elif has_properties and token == "major" and source.at(index - 1) in (".", "->"):
            _capability(source, index, is_ported=port is not None)


def _capability(source: TokenList, member: int, is_ported: bool) -> None:
    """`major >= 8`, or the `major * 10` that is to be compared."""
    operator, number = source.at(member + 1), integer(source.at(member + 2))
    is_scaled = operator == "*" and number is not None and not is_ported
    if is_scaled or (operator in _COMPARISONS and number in _NVIDIA_MAJORS):
        first = member - 2 if source.at(member - 2).isidentifier() else member
        source.add(VersionThreshold("major", source.excerpt(first, member + 2)), first, member + 2)


def _threshold(source: TokenList, index: int) -> None:
    macro = source.at(index)
    renamed = [numbers for name, numbers in _RENAMED_VERSIONS if name.fullmatch(macro)]
    if not renamed and not _NVIDIA_VERSION.fullmatch(macro):
        return
    after = index + 1
    if source.at(after) in ("/", "*") and integer(source.at(after + 1)):  # CUDA_VERSION / 1000
        after += 2
    after += source.at(after) == ")" and source.at(index - 2) != "defined"
    if source.at(after) in _COMPARISONS and source.at(after + 1):
        first, last, other = index, after + 1, source.at(after + 1)
    elif source.at(index - 1) in _COMPARISONS and index > 1:
        first, last, other = index - 2, index, source.at(index - 2)
    else:
        return
    number = integer(other)
    # `__CUDA_ARCH__ > 0` only asks whether this is device code.
    if number != 0 and all(number in numbers for numbers in renamed):
        source.add(VersionThreshold(macro, source.excerpt(first, last)), first, last)
