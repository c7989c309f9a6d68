"""Writes backends/toolkits/musa.json.

    python -m obelisk_lint.measure.build.toolkits.musa CUDA TORCHADA (RELEASE CHECKOUT TORCH)...

CUDA is the `include` folder of NVIDIA's toolkit, and TORCHADA the folder of that package. Each
release of torch_musa, oldest first, comes with a checkout of it and with the folder of the `torch`
package that it is built for.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from obelisk_lint.backends.toolkits import FOLDER, Counterpart, NameTable, table_text
from obelisk_lint.base.documents import read_document, write_document
from obelisk_lint.measure.build.toolkits import headers
from obelisk_lint.measure.build.toolkits.torch_musa import TorchMusa

_SOURCES = (
    "MooreThreads/torch_musa at each release's tag: torch_musa/utils/mapping/, torch_musa/csrc/,"
    " tools/cuda_porting/",
    "MooreThreads/torchada: torchada/_mappings/, for the newest release only",
    "pytorch/pytorch: the headers of the release that each is built for, and hipify's table",
    "The headers of NVIDIA's toolkit, for the names that are CUDA's",
)
# The vendor's table was made from every word of NVIDIA's headers, parameters too. NPP and CUPTI
# are two thirds of it, and are left out: their headers are listed.
_TOOLKIT_NAME = re.compile(
    r"(make_)?(cu|cuda|cublas|cudnn|cufft|curand|cusolver|cusparse|nccl|nvrtc|nvtx|nvml)[A-Z]\w+"
    r"|curand(\d|_\w+)?|cuuint\w+|(__)?(nv|NV)_\w+|__CUDA\w+|__NVCC\w+|CU[a-z]\w+"
    r"|(CU|CUDA|CUDART|CUBLAS(LT)?|CUDNN|CUFFT|CURAND|CUSOLVER|CUSPARSE|NCCL|NVRTC)_\w+"
)
_UNDECLARED = re.compile(r"\b(?:__CUDA|cudnn[A-Z]|CUDNN_|nccl[A-Z])\w+")
_INCLUDE_GUARD = re.compile(r"\w+_H(PP)?_*")
_TOOLKIT_HEADER = re.compile(r"(cu(?!b/)|nv|npp|nccl)[\w/]*(\.h(pp)?)?")
_RESPELLINGS = (("CUDA", "MUSA"), ("Cuda", "Musa"), ("cuda", "musa"), ("nccl", "mccl"))
_DEVICE = "PrivateUse1"


def toolkit_names(cuda: Path, torch: Path, torchada: Path) -> tuple[set[str], set[str]]:
    """The names that are CUDA's, and the words that its headers give only to parameters."""
    texts = headers.read_tree(cuda, "*.h", "*.hpp", "crt/*").items()
    own = [text for path, text in texts if "cupti" not in path and "_meta" not in path]
    public = {name for text in own for name, _ in headers.public_names(text)}
    others = {each.name for text in own for each in headers.declared(text)[1]}
    # No header of the toolkit declares the compiler's macros, or the names of cuDNN and NCCL.
    users = [*own, *_cudnn_headers(torch).values()]
    users += headers.read_tree(torch, "include/torch/csrc/distributed/c10d/NCCLUtils.hpp").values()
    users += headers.read_tree(torchada, "_mappings/cudnn.py", "_mappings/nccl.py").values()
    public |= {name for text in users for name in _UNDECLARED.findall(text)}
    public |= {"__NVCC__", *_hipified(torch)}
    pytorchs = headers.read_tree(torch / "include", "ATen/cuda/detail/*.h", "c10/macros/*.h")
    public -= {name for text in pytorchs.values() for name, _ in headers.public_names(text)}
    return set(filter(_is_a_toolkit_name, public)), others - public


def toolkit_headers(cuda: Path, torch: Path) -> set[str]:
    own = headers.read_tree(cuda, "*", "nvtx3/*.h*")
    library = headers.read_tree(cuda / "cccl", "cuda/*", "cuda/std/*")
    listed = [name.strip("<>") for name in _hipified(torch) if re.fullmatch(r"<?\w+\.h>?", name)]
    cudnns = _cudnn_headers(torch)
    listed += (path for text in cudnns.values() for path in headers.included(text))
    found = (*own, *library, *listed, "nccl.h")
    return {*cudnns, *(p for p in found if _TOOLKIT_HEADER.fullmatch(p) and "__" not in p)}


def _cudnn_headers(torch: Path) -> dict[str, str]:
    return headers.read_tree(torch / "include", "ATen/cudnn/*.h")


def _hipified(torch: Path) -> set[str]:
    """The keys of hipify's tables."""
    tree = ast.parse(read_document(torch / "utils/hipify/cuda_to_hip_mappings.py"))
    tables = (each for each in tree.body if not ast.unparse(each).startswith("CAFFE2"))
    pairs = (node for table in tables for node in ast.walk(table) if isinstance(node, ast.Tuple))
    keys = (pair.elts[0] for pair in pairs if isinstance(pair.elts[-1], ast.Tuple))
    return {str(key.value) for key in keys if isinstance(key, ast.Constant)}


def _is_a_toolkit_name(name: str) -> bool:
    return bool(_TOOLKIT_NAME.fullmatch(name)) and not _INCLUDE_GUARD.fullmatch(name)


def torchada_renames(package: Path) -> dict[str, str]:
    """Without its rules that change what code does, and without cuDNN: muDNN is not that API."""
    found: dict[str, str] = {}
    for path, text in headers.read_tree(package, "_mappings/*.py").items():
        tables = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Dict))
        for table in tables if not path.endswith(("__init__.py", "cudnn.py")) else ():
            found |= ast.literal_eval(table)
    bare = ([re.sub(r"#include <(.*)>", r"\1", each) for each in pair] for pair in found.items())
    return {old: new for old, new in bare if re.fullmatch(r"[\w.]+(?<!Ignore)", new)}


def _respelled(name: str) -> str:
    for old, new in _RESPELLINGS:
        name = name.replace(old, new)
    return name


def _toolkit_rows(
    vendor: TorchMusa, names: set[str], parameters: set[str], newer: Mapping[str, str]
) -> dict[str, Counterpart]:
    table = vendor.mapping("general") | {name: newer[name] for name in names.intersection(newer)}
    # Its MUSA_COMP_VERSION is defined only by torch_musa's own CMakeLists.txt.
    del table["CUDA_VERSION"]
    rows = {}
    for name in {*names, *filter(_is_a_toolkit_name, table.keys() - parameters)}:
        used = _respelled(name) if _respelled(name) in vendor.words - {name} else ""
        rows[name] = Counterpart(table.get(name, used))
    return rows


def _declared_by(vendor: TorchMusa) -> dict[str, list[str]]:
    """The headers of each name. A copy may declare a function that nothing compiles."""
    found: dict[str, list[str]] = {}
    offered = set(filter(None, map(vendor.header_for, vendor.cuda_headers)))
    closures = headers.closures(vendor.headers)
    reached = {path for each in offered for path in closures[each]}
    for path in sorted(reached, key=lambda path: (path not in offered, path)):
        for name, is_a_prototype in headers.public_names(vendor.headers[path]):
            is_linked = path in vendor.own_headers or name.rpartition("::")[2] in vendor.words
            if is_linked or not is_a_prototype:
                found.setdefault(name, []).append(path)
    return found


def _spellings(name: str) -> list[str]:
    """`at` takes in `c10`, with its `cuda`, and `torch` takes in `at`: c10/macros/Macros.h."""
    root, _, rest = name.partition("::")
    roots = {"c10": ["c10", "at", "torch"], "at": ["at", "torch"]}.get(root, [])
    is_hidden = rest.startswith(("cuda", "musa"))  # by `torch::cuda`, which is another namespace
    return [f"{each}::{rest}" for each in roots if each != "torch" or not is_hidden] or [name]


def _pytorch_rows(vendor: TorchMusa) -> Iterator[tuple[str, Counterpart]]:
    declared = _declared_by(vendor)
    found = {each: paths for name, paths in declared.items() for each in _spellings(name)}
    brings = headers.closures(vendor.headers)
    api = read_document(vendor.torch_include / "torch/csrc/api/include/torch/cuda.h")
    for path, text in (*vendor.cuda_headers.items(), ("", api)):
        near = brings.get(vendor.header_for(path), set()) if path else set()
        names = (name for name, _ in headers.public_names(text) if "cuda" in name.lower())
        for name in (each for own in names for each in _spellings(own)):
            scope, colons, last = name.rpartition("::")
            scopes = [_respelled(scope)]
            scopes += [re.sub(r"^\w+::musa", f"{root}::musa", scopes[0]) for root in ("at", "c10")]
            lasts = (_respelled(last), vendor.rewritten(last), last)
            tried = (f"{each}{colons}{own}" for own in lasts for each in scopes)
            new = next(filter(found.__contains__, tried), "")
            ranks = [(p not in vendor.own_headers, p not in near) for p in found.get(new, ())]
            header = found[new][ranks.index(min(ranks))] if new else ""
            if new != name:
                yield name, Counterpart(new, header)


def _member_rows(vendor: TorchMusa) -> Iterator[tuple[str, Counterpart]]:
    """A member is written as `.is_cuda`."""
    classes = headers.read_tree(vendor.torch_include, "ATen/core/TensorBase.h", "c10/core/Device.h")
    has_it = all("is_privateuseone" in headers.member_names(text) for text in classes.values())
    yield ".is_cuda", Counterpart("is_privateuseone" * has_it)
    own = {name for text in vendor.own_headers.values() for name in headers.member_names(text)}
    generator = vendor.cuda_headers["ATen/cuda/CUDAGeneratorImpl.h"]
    context = read_document(vendor.torch_include / "ATen/Context.h")
    for name in headers.member_names(generator) | headers.member_names(context):
        if re.search("CUDA|_cuda_", name):
            yield (
                f".{name}",
                Counterpart(_respelled(name) if name.islower() and _respelled(name) in own else ""),
            )


def _device_rows(vendor: TorchMusa) -> Iterator[tuple[str, Counterpart]]:
    """PyTorch's names for the device. Its enums are made by macros, so use is the evidence."""
    kinds = ("", "Autograd", "Autocast", "Sparse", "SparseCsr", "Quantized", "NestedTensor")
    names = ["c10::kCUDA", "c10::DeviceType::CUDA", "c10::Backend::CUDA", "at::hasCUDA"]
    context = read_document(vendor.torch_include / "ATen/Context.h")
    for name in (name for name, _ in headers.public_names(context) if "CUDA" in name):
        yield from ((each, Counterpart()) for each in _spellings(name) if name not in names)
    for name in (*names, *(f"c10::DispatchKey::{kind}CUDA" for kind in kinds)):
        is_used = name.rpartition("::")[2].replace("CUDA", _DEVICE) in vendor.words
        for each in _spellings(name):
            yield each, Counterpart(each.replace("CUDA", _DEVICE) if is_used else "")
    for namespace in ("at::cuda", "c10::cuda", "thrust::cuda"):
        is_used = f"{_respelled(namespace)}::" in vendor.code
        yield namespace, Counterpart(_respelled(namespace) if is_used else "")
    for name in re.findall(r"thrust::musa::\w+", vendor.code):
        yield name.replace("musa", "cuda"), Counterpart(name)


def build_table(
    vendor: TorchMusa, cudas: tuple[set[str], set[str]], files: set[str], newer: Mapping[str, str]
) -> NameTable:
    names = _toolkit_rows(vendor, *cudas, newer)
    for name, own in (*_pytorch_rows(vendor), *_member_rows(vendor), *_device_rows(vendor)):
        names[name] = names[name] if names.get(name, Counterpart()).name else own
    mapped = vendor.mapping("include") | dict(newer)
    used = {path for text in vendor.own_headers.values() for path in headers.included(text)}
    paths = {}
    for path in {*files, *filter(_TOOLKIT_HEADER.fullmatch, vendor.mapping("include"))}:
        new = mapped.get(path) or (_respelled(path) if _respelled(path) in used - {path} else "")
        paths[path] = Counterpart("" if path.startswith(("npp", "cupti")) else new)
    paths |= {path: Counterpart(vendor.header_for(path)) for path in vendor.cuda_headers}
    needed = {each.header for each in names.values()}
    offered = needed | {each.name for each in paths.values()}
    closures = headers.closures(vendor.headers).items()
    brings = {p: tuple(sorted(found & needed - {p})) for p, found in closures if p in offered}
    return NameTable(names, paths, {path: found for path, found in brings.items() if found})


def main(arguments: Sequence[str]) -> None:
    if len(arguments) < 5 or len(arguments) % 3 != 2:
        sys.exit(__doc__)
    cuda, torchada, *rest = arguments
    newest, tables = Path(rest[-1]), {}
    names = toolkit_names(Path(cuda), newest, Path(torchada))
    files = toolkit_headers(Path(cuda), newest)
    for release, checkout, torch in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        newer = torchada_renames(Path(torchada)) if release == rest[-3] else {}
        vendor = TorchMusa(Path(checkout), Path(torch, "include"))
        used = vendor.words.union(*(re.findall(r"\w+", text) for text in vendor.headers.values()))
        unconfirmed = frozenset(headers.intrinsics(Path(cuda)) - used)
        tables[release] = build_table(vendor, names, files, newer)._replace(unconfirmed=unconfirmed)
    write_document(FOLDER / "musa.json", table_text(_SOURCES, tables))


if __name__ == "__main__":
    main(sys.argv[1:])
