"""Reads a native source for what ties it to NVIDIA's cards and toolkit."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from obelisk_lint.backends import Backend, targets
from obelisk_lint.languages.branches import Arm
from obelisk_lint.languages.cuda.assembly import ptx_statements
from obelisk_lint.languages.cuda.bindings import find_bindings
from obelisk_lint.languages.cuda.blocks import find_warp_arguments
from obelisk_lint.languages.cuda.clang import find_clang_faults
from obelisk_lint.languages.cuda.constants import WARP, WARP_BITS, Constants
from obelisk_lint.languages.cuda.device_checks import find_device_checks
from obelisk_lint.languages.cuda.functions import find_functions
from obelisk_lint.languages.cuda.hip import find_hip_faults
from obelisk_lint.languages.cuda.libraries import find_library_uses
from obelisk_lint.languages.cuda.masks import FULL_MASK, find_lane_masks
from obelisk_lint.languages.cuda.outline import CppOutline
from obelisk_lint.languages.cuda.returns import find_missing_returns
from obelisk_lint.languages.cuda.scopes import Scopes
from obelisk_lint.languages.cuda.shared_memory import find_shared_memory
from obelisk_lint.languages.cuda.thresholds import find_thresholds
from obelisk_lint.languages.cuda.tokens import INCLUDE, TokenList, directive_name, integer
from obelisk_lint.languages.cuda.warps import find_warp_assumptions, offer_constants
from obelisk_lint.languages.extension_facts import LocalInclude
from obelisk_lint.languages.facts import CudaHeader, InlinePtx, Located
from obelisk_lint.languages.formats import CUDA_SUFFIXES, written_for

_HEADERS = (".cuh", ".muh", ".h", ".hpp", ".hh", ".hxx")
_DEVICE_CODE = re.compile(
    r"__(device|global|shared)__|__(shfl|ballot|syncwarp)\w*|threadIdx\.[xyz]|warpSize"
    r"|\w*(WARP_SIZE|[wW]arpSize|warp_size)|#\s*include\s*.(cuda|hip/|musa).*"
)

_CUDA_HEADER = re.compile(
    r"(cuda(_(runtime|runtime_api|fp\d+|bf16|pipeline\w*|profiler_api|occupancy))?"
    r"|cu(blas|blasLt|dnn|fft|fftXt|rand|sparse|solver(Dn|Sp)|Complex)(_(v2|api|kernel))?"
    r"|nccl|nvrtc|nvml|nvToolsExt|device_launch_parameters)\.h"
    r"|(ATen|c10)/cuda/.*|THC/.*|cuda/(std/\w+|atomic|barrier|pipeline)"
)
_OF_A_WARP = frozenset({WARP, WARP_BITS, FULL_MASK})
_RUNTIME_NAMES = ("Malloc", "Memcpy", "Stream_t")  # after the prefix, as in `hipMalloc`


def read_native(text: str, path: Path) -> Iterable[Located]:
    port = written_for(path)
    source = TokenList(text, is_ported=port is not None)
    outline = CppOutline(source)
    words, is_header = set(source.tokens), path.suffix in _HEADERS
    if port or path.suffix in CUDA_SUFFIXES or any(map(_DEVICE_CODE.fullmatch, words)):
        _read_device_code(Scopes(source, outline), is_header)
    elif is_header and not _OF_A_WARP.isdisjoint(map(integer, words)):
        offer_constants(Scopes(source, outline))
    find_library_uses(source, outline)
    find_device_checks(source, outline)
    find_thresholds(source, port)
    assembly = dict(ptx_statements(source))
    for keyword, (instruction, end) in assembly.items():
        source.add(InlinePtx(instruction), keyword, end)
    _headers(source, port)
    find_functions(source, outline, assembly.keys())
    find_bindings(source, outline)
    find_clang_faults(source)
    if port is None:
        find_hip_faults(source, path)
    return source.branches.facts()


def _read_device_code(scopes: Scopes, is_header: bool) -> None:
    constants = Constants(scopes, is_header)
    if is_header:
        offer_constants(scopes)
    find_warp_assumptions(constants)
    find_lane_masks(scopes)
    find_warp_arguments(constants)
    find_shared_memory(constants)
    find_missing_returns(scopes.source, scopes.outline)


def _headers(source: TokenList, by_suffix: str | None) -> None:
    """A header is left over where another toolkit is used in the same branch, or outside any."""
    toolkits = [each for each in targets().values() if each.toolkit.api_prefix]
    prefixes = ("#", *(each.toolkit.api_prefix for each in toolkits))
    ports: dict[Arm, str | None] = {}
    headers = []
    for index, token in enumerate(source.tokens):
        if not token.startswith(prefixes):
            continue
        include = INCLUDE.match(token)
        if include and _CUDA_HEADER.fullmatch(include[1]):
            headers.append((index, include[1]))
            continue
        if include:
            source.add(LocalInclude(include[1]), index, index)
        # `#define hipMalloc cudaMalloc` is a bridge between the two, not a port.
        if directive_name(source.at(index - 1)) != "define":
            for backend in toolkits:
                if _uses_toolkit(token, backend):
                    ports[source.branch_of[index]] = backend.name
    for index, header in headers:
        port = by_suffix or ports.get(source.branch_of[index]) or ports.get(source.branches.top)
        source.add(CudaHeader(header, port), index, index)


def _uses_toolkit(token: str, backend: Backend) -> bool:
    if include := INCLUDE.match(token):
        return include[1].startswith(backend.toolkit.include_prefixes)
    return token.startswith(tuple(backend.toolkit.api_prefix + name for name in _RUNTIME_NAMES))
