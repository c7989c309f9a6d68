"""Writes backends/toolkits/rocm.json: what PyTorch's hipify leaves, and what HIP has for it.

    python -m obelisk_lint.measure.build.toolkits.rocm RELEASE TORCH CUDA HIPIFY INCLUDE...

TORCH is the folder of the `torch` package of that release, CUDA the `include` folder of NVIDIA's
toolkit, and HIPIFY a checkout of AMD's converter. Each INCLUDE is the `include` folder of a release
of HIP, hipCUB, clang, CUB or libcu++.
"""

from __future__ import annotations

import posixpath
import re
import runpy
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from obelisk_lint.backends.toolkits import FOLDER, Counterpart, NameTable, table_text
from obelisk_lint.backends.toolkits.hipcc import ANY_ARGUMENTS
from obelisk_lint.base.documents import write_document
from obelisk_lint.measure.build.toolkits import headers

_SOURCES = (
    "pytorch/pytorch: torch/utils/hipify/cuda_to_hip_mappings.py, for what needs no port",
    "ROCm/HIPIFY rocm-6.2.2: src/CUDA2HIP*.cpp, for CUDA's names and what AMD calls them",
    "The headers of ROCm/HIP, ROCm/clr and ROCm/hipCUB rocm-6.2.2, of HIP 7.1 as triton 3.9.0 has"
    " them, and of clang 22",
    "The headers of NVIDIA's toolkit 13.0 and of CUB 1.17, for their paths and CUB's macros",
)
_PARTS = ("Runtime", "Driver", "Device", "Complex", "RTC", "CUB")  # whose headers are read
_ROW = re.compile(r'^\s*\{"([^"]+)",\s*\{"([^"]*)",\s*"[^"]*",\s*CONV_(.*)', re.MULTILINE)
_COMMENT = re.compile(r"//.*|/\*[\s\S]*?\*/")
_CUB_MACRO = re.compile(r"#\s*define ((?:HIP)?CUB_\w+)(\(?)")
_RELATIVE_INCLUDE = re.compile(r'#\s*include "(?!hip/)([^"]*)"')
# The others, such as `umin`, are words that anyone may use.
_PREFIXED = re.compile(r"(make_)?(cu|cuda|nvrtc)[A-Z_]|CU[a-z_]|CUDA|CUB_|_?Cub[A-Z]|NVRTC_|__|nv_")
# HIP goes on adding these, and the headers for them are at hand only from its older release.
_OF_16_BITS = re.compile(r"__(h|(?!nv_)\w*(half|bfloat16))")
_FOR_16_BITS = re.compile(r"fp16|bf(loat)?16")
_DECLARED = re.compile(
    r"\b(?:class|struct|enum)\s+([A-Z]\w+)|^(?:    )?([A-Z][A-Z_]+)\s*(?:[=,]|$)"
    r"|^(?:\w[\w:<> *&]* )?([A-Z]\w+)\(",
    re.MULTILINE,
)
_RUNTIME, _CUB = "hip/hip_runtime.h", "hipcub/hipcub.hpp"
_CUB_BACKEND = "hipcub/backend/rocprim/"
# What device code takes from these is a type, a macro or constexpr, which clang lets it use.
_STANDARD = ("array", "cfloat", "climits", "cstddef", "cstdint", "limits", "type_traits", "utility")


def merged_trees(folders: Sequence[Path], *patterns: str) -> dict[str, str]:
    """The code of each header, in all the releases that have it."""
    texts: defaultdict[str, str] = defaultdict(str)
    for folder in folders:
        for path, text in headers.read_tree(folder, *patterns).items():
            texts[path] += f"{_with_whole_paths(path, _COMMENT.sub('', text))}\n"
    return dict(texts)


def _with_whole_paths(path: str, text: str) -> str:
    folder = posixpath.dirname(path)
    return _RELATIVE_INCLUDE.sub(
        lambda found: f"#include <{posixpath.normpath(posixpath.join(folder, found[1]))}>", text
    )


class HipHeaders:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.texts = merged_trees(
            folders,
            *("hip/*.h", "hip/amd_detail/*", "__clang_hip_*.h"),
            *("hipcub/*.hpp", f"{_CUB_BACKEND}**/*.hpp"),
        )
        words = {path: set(re.findall(r"\w+", text)) for path, text in self.texts.items()}
        self.words = set().union(*words.values())
        general = (found for path, found in words.items() if not _FOR_16_BITS.search(path))
        self.words_for_any_type = set().union(*general)
        self._homes: dict[str, str] = {}
        closures = headers.closures(self.texts)
        public = [path for path in self.texts if posixpath.dirname(path) == "hip"]
        # The smallest header that brings a name is the one that it is meant to come from.
        for header in (_RUNTIME, *sorted(public, key=lambda h: (len(closures[h]), h)), _CUB):
            for word in (word for path in closures[header] for word in words[path]):
                self._homes.setdefault(word, header)

    def counterpart(self, name: str) -> Counterpart:
        return Counterpart(name, self._homes[name]) if name in self._homes else Counterpart()

    def cub_names(self) -> set[str]:
        own = (text for path, text in self.texts.items() if path.startswith(_CUB_BACKEND))
        names = {"".join(groups) for text in own for groups in _DECLARED.findall(text)}
        return {name for name in names if "HIPCUB" not in name}


def hipified(torch: Path) -> dict[str, str]:
    """PyTorch's table. It replaces a key wherever no letter or digit stands beside it."""
    module = runpy.run_path(str(torch / "utils" / "hipify" / "cuda_to_hip_mappings.py"))
    return {old: new for table in module["CUDA_TO_HIP_MAPPINGS"] for old, new in table.items()}


def names_left(
    mapped: Mapping[str, str], nvidia: Mapping[str, str], hipify: Path, hip: HipHeaders
) -> Iterator[tuple[str, Counterpart]]:
    """A later row overrules an earlier one."""
    utilities = (text for path, text in nvidia.items() if path.startswith("cub/util_"))
    macros = dict(each for text in utilities for each in _CUB_MACRO.findall(text))
    own_macros = dict(each for text in hip.texts.values() for each in _CUB_MACRO.findall(text))
    for cuda in (name for name in macros if name not in own_macros):
        own = f"HIP{cuda}"
        yield cuda, hip.counterpart(own) if own in own_macros else Counterpart()
        if macros[cuda] and own_macros.get(own) == "":
            yield f"{cuda}{ANY_ARGUMENTS}", hip.counterpart(own)
    for cuda, own, remarks in _rows_of_the_parts(hipify):
        # hipCUB mentions CUB's macros in its branch for NVIDIA's cards.
        is_hips = cuda in (own_macros if cuda in macros else hip.words)
        is_kept = is_hips or (cuda == own and "UNSUPPORTED" not in remarks)
        if _PREFIXED.match(cuda) and not is_kept and not _OF_16_BITS.match(cuda):
            yield cuda, hip.counterpart(own)
    for cuda in (name for name in mapped if name.startswith("__nv_")):
        yield cuda.removeprefix("__"), hip.counterpart(mapped[cuda])  # NVIDIA's typedefs
    yield from ((f"cub::{name}", Counterpart(f"hipcub::{name}", _CUB)) for name in hip.cub_names())
    yield "cub", Counterpart("hipcub", _CUB)
    yield "cuda::std", Counterpart("std", "cstddef")


def names_lacking(
    mapped: Mapping[str, str], cuda: Path, hipify: Path, hip: HipHeaders
) -> Iterator[tuple[str, Counterpart]]:
    """Those that hipify turns into a name that HIP lacks, and the intrinsics that it has not.

    A `#define` mends the first kind too, as hipify converts the macro's name with its uses.
    """
    for name, own, _ in _rows_of_the_parts(hipify):
        written = mapped.get(name, "")
        if _PREFIXED.match(name) and written.isidentifier() and written not in hip.words:
            yield name, hip.counterpart(own)
    for name in headers.intrinsics(cuda) - hip.words_for_any_type - mapped.keys():
        yield name, Counterpart()


def _rows_of_the_parts(hipify: Path) -> Iterator[tuple[str, str, str]]:
    texts = headers.read_tree(hipify / "src", *(f"CUDA2HIP_{part}_*.cpp" for part in _PARTS))
    return (row for text in texts.values() for row in _ROW.findall(text))


def headers_left(
    mapped: Mapping[str, str], nvidia: Mapping[str, str], hipify: Path, hip: HipHeaders
) -> Iterator[tuple[str, Counterpart]]:
    rows = _ROW.findall(headers.read_tree(hipify / "src", "CUDA2HIP.cpp")["CUDA2HIP.cpp"])
    by_amd = {old: new for old, new, _ in rows if not old.startswith("caffe2/")}
    # AMD's table leaves out the libraries' folders, which PyTorch's has.
    in_full = {new: mapped[old] for old, new in by_amd.items() if old in mapped}
    of_the_runtime = headers.closures(nvidia)["cuda_runtime.h"]
    keys = "|".join(re.escape(key) for key in mapped if not key.isidentifier())
    is_mapped = re.compile(rf"(?<=\W)({keys})(?=\W)").search
    for path in {*nvidia, *by_amd}:
        if is_mapped(f"#include <{path}>\n") or path.startswith("crt/") or "/__" in path:
            continue
        parts, own = PurePosixPath(path), by_amd.get(path, "")
        if path.startswith("cub/"):
            twin = parts.relative_to("cub").with_suffix(".hpp")
            yield path, Counterpart(_CUB * (f"{_CUB_BACKEND}{twin}" in hip.texts))
        elif path.startswith("cuda/"):
            is_standard = parts.parent.name == "std" and parts.name in _STANDARD
            yield path, Counterpart(parts.name * is_standard)
        else:
            twins = [own, f"hip/{parts.stem.replace('cuda_', 'hip_')}.h"]
            twins += [_RUNTIME] * (path in of_the_runtime)
            found = next(filter(hip.texts.__contains__, twins), in_full.get(own, ""))
            yield path, Counterpart(found)


def main(arguments: Sequence[str]) -> None:
    if len(arguments) < 5:
        sys.exit(__doc__)
    release, (torch, cuda, hipify, *folders) = arguments[0], map(Path, arguments[1:])
    mapped, hip = hipified(torch), HipHeaders(folders)
    nvidia = merged_trees([cuda], "*.h", "cuda_*.hpp", "crt/*", "cooperative_groups/*.h")
    nvidia |= merged_trees(folders, "cub/*.cuh", "cub/*/*.cuh", "cuda/*", "cuda/std/*")
    names = {old: new for old, new in names_left(mapped, nvidia, hipify, hip) if old not in mapped}
    names |= names_lacking(mapped, cuda, hipify, hip)
    table = NameTable(names, dict(headers_left(mapped, nvidia, hipify, hip)))
    write_document(FOLDER / "rocm.json", table_text(_SOURCES, {release: table}))


if __name__ == "__main__":
    main(sys.argv[1:])
