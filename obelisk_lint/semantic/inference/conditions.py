"""Reads tests of the backend and of PyTorch's version, in the ways that people write them."""

from __future__ import annotations

import re
from functools import cache

from obelisk_lint.backends import backends, device_types
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.guards import (
    NEW_ENOUGH,
    UNRELATED,
    Condition,
    Has,
    Never,
    OnBackend,
    OnVersion,
    all_of,
    any_of,
    negation,
    version_numbers,
)
from obelisk_lint.semantic.inference.solver import Frame
from obelisk_lint.semantic.inference.values import (
    BOOL,
    NONE,
    TORCH_VERSION,
    Device,
    External,
    Flag,
    Items,
    Plain,
    Value,
    constant_of,
    option,
    options,
)

_BACKEND_WORDS = {
    word: name for name, each in backends().items() for word in (name, *each.words.python)
} | {"nvidia": "nvidia"}
_PLUGINS = {package: name for name, each in backends().items() for package in each.packages}
_BROUGHT_BY_PLUGINS = frozenset(
    each.device for each in backends().values() if each.plugin and each.support == "target"
)
# Only a stack with CUDA gives these, from `get_backend` and from ONNX Runtime.
_ONLY_WITH_CUDA = (
    External("torch.distributed.Backend.NCCL"),
    Plain("str", "CUDAExecutionProvider"),
    Plain("str", "TensorrtExecutionProvider"),
)
_NVIDIA_PRODUCTS = frozenset({"volta", "turing", "ampere", "hopper", "blackwell", "jetson", "sm"})
_OF_A_PRODUCT = frozenset({"nvidia", "gpu", "plus", "or", "newer", "later"})
# The others are everyday words too, and mean a backend only beside a device.
_UNMISTAKABLE = frozenset(n for n, each in backends().items() if not each.words.is_ambiguous)
_NAMES_A_DEVICE = re.compile(r"dev|backend|platform|accelerator|vendor|target|arch|^type$", re.I)
_ASKING_WORDS = frozenset({"is", "has", "have", "use", "using", "on", "with", "available"})
_FILLER_WORDS = _ASKING_WORDS | {"torch", "device", "platform", "backend", "enabled", "built"}
_WORDS = re.compile(r"[a-z]+|[A-Z]+(?![a-z])|[A-Z][a-z]+")
_SAYS_OLDER = re.compile(r"less|older|below|before|_l[et]q?(_|$)", re.I)
_VERSION_HELPER = re.compile(
    r"torch.*(version|greater|less|least|older|newer|above|below|_[gl][et]q?(_|$)|_?[12]_\d)", re.I
)
_AVAILABILITY_FLAG = re.compile(rf"^[a-z]+_({'|'.join(sorted(_UNMISTAKABLE))})_available$", re.I)
# What is set only in one backend's build of PyTorch.
TOOLKIT_TESTS = {"torch.version.hip": "rocm", "torch.version.cuda": "nvidia"} | {
    f"torch.utils.cpp_extension.{name}": "rocm"
    for name in ("ROCM_HOME", "ROCM_VERSION", "HIP_HOME", "IS_HIP_EXTENSION")
}
_CUDA_COUNTS = ("torch.cuda.device_count", "torch.cuda.default_generators")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NEGATIVE = frozenset({"!=", "not in", "is not"})

ON_A_CARD = negation(OnBackend(frozenset({"cpu"})))
HAS_CUDA_CARDS = all_of(OnBackend(frozenset({"cuda"})), UNRELATED)


def plugin_test(module: str) -> Condition | None:
    """A backend's own package can be imported only where that backend is."""
    backend = _PLUGINS.get(module.partition(".")[0])
    return on_backend(backend) if backend else None


def flag(condition: Condition) -> Value:
    return BOOL if condition is UNRELATED else Flag(condition)


def on_backend(*names: str) -> Condition:
    return OnBackend(frozenset(names))


@cache
def by_name(name: str) -> Condition | None:
    """`is_cuda`, `HAS_NPU` and `is_torch_musa_available` say what they test.

    This is for variables, and for the functions of other packages.
    """
    words = {word.lower() for word in _WORDS.findall(name)}
    named = words - _FILLER_WORDS
    asking = _ASKING_WORDS if named <= _UNMISTAKABLE | {"cpu"} else {"is", "available"}
    if len(named) == 1 and named.issubset(_BACKEND_WORDS) and not words.isdisjoint(asking):
        return on_backend(_BACKEND_WORDS[named.pop()])
    if "is" in words and named & _NVIDIA_PRODUCTS and named <= _NVIDIA_PRODUCTS | _OF_A_PRODUCT:
        return on_backend("nvidia")
    if flagged := _AVAILABILITY_FLAG.search(name):
        return on_backend(flagged[1].lower())
    if name.endswith("current_accelerator"):
        return ON_A_CARD
    if name == "TYPE_CHECKING":
        return Never()
    if not _VERSION_HELPER.search(name):
        return None
    return negation(NEW_ENOUGH) if _SAYS_OLDER.search(name) else NEW_ENOUGH


def of_value(value: Value) -> Condition:
    if type(value) is Flag:
        return value.condition
    if type(value) is External and value.name in TOOLKIT_TESTS:
        return on_backend(TOOLKIT_TESTS[value.name])
    found = option(value, External)  # as from getattr(torch, name, None)
    if found and found.name.startswith("torch.") and NONE in options(value):
        return Has(found.name)
    return NEW_ENOUGH if value is TORCH_VERSION else UNRELATED


def availability(function: str) -> Condition | None:
    """For `torch.musa.is_available`, `torch.backends.mps.is_built` and the like."""
    namespace, _, name = function.rpartition(".")
    backend = namespace.rpartition(".")[2].removeprefix("torch_")
    if name in ("is_available", "is_built") and backend in device_types() - {"cpu"}:
        return on_backend(backend)
    if function == "torch.cuda.is_initialized":
        return all_of(on_backend("cuda"), UNRELATED)
    return ON_A_CARD if function == "torch.accelerator.is_available" else None


def has_attribute(owner: Value, attribute: Value) -> Condition:
    name = constant_of(attribute)
    if not isinstance(owner, External) or owner.name.partition(".")[0] != "torch":
        return UNRELATED
    # Every build has `torch.xpu` and `torch.mps`; only a plug-in brings these.
    if owner.name == "torch" and name in _BROUGHT_BY_PLUGINS:
        return on_backend(str(name))
    return Has(f"{owner.name}.{name}")


def device_type(value: Value) -> str | None:
    """Of one device, or one string that names a device."""
    if type(value) is Device:
        return value.type
    if type(value) is not Plain or type(value.constant) is not str:
        return None
    name = value.constant.partition(":")[0]
    return name if name in device_types() else None


def backend_test(value: Value) -> Condition:
    """The test that something is this device, or one of these."""
    items = value.fixed if type(value) is Items and value.fixed else (value,)
    names = [_backend_of(item) for item in items]
    known = [name for name in names if name is not None]
    if not known:
        return UNRELATED
    test = on_backend(*known)
    return test if len(known) == len(names) else any_of(test, UNRELATED)


def _backend_of(value: Value) -> str | None:
    if value in _ONLY_WITH_CUDA:
        return "cuda"
    return device_type(value) or _BACKEND_WORDS.get(str(constant_of(value)))


def comparison(frame: Frame, term: Term, left: Value, right: Value) -> Condition:
    symbol = term.name
    if left is TORCH_VERSION:
        return _version_test(symbol, _version_in(frame, term.inputs[1]))
    if right is TORCH_VERSION:
        return _version_test(_MIRRORED.get(symbol, symbol), _version_in(frame, term.inputs[0]))
    if symbol in _MIRRORED:
        counts_cards = symbol.startswith(">") and counts_cuda_devices(frame, term.inputs[0])
        return HAS_CUDA_CARDS if counts_cards else UNRELATED
    if symbol in ("is", "is not"):
        is_none = negation(of_value(left)) if right == Plain("none") else UNRELATED
        return is_none if symbol == "is" else negation(is_none)
    # The side that is not written out is the one that changes with the stack.
    tests = [backend_test(frame.value(i)) for i in term.inputs if _is_written_out(frame, i)]
    test = next((test for test in tests if test is not UNRELATED), UNRELATED)
    is_device = any(is_a_device(frame, side) for side in term.inputs)
    if not is_device and test.backends().isdisjoint(_UNMISTAKABLE):
        test = _listed_in_dir(frame, term)
    return negation(test) if symbol in _NEGATIVE else test


def counts_cuda_devices(frame: Frame, index: int) -> bool:
    call = frame.terms[frame.module.index.origin(index)]
    named = {frame.value(part) for part in call.inputs} if call.kind == "call" else set()
    return not named.isdisjoint(map(External, _CUDA_COUNTS))


def is_a_device(frame: Frame, index: int) -> bool:
    term = frame.terms[index]
    if term.kind == "call" and term.inputs and not option(frame.value(index), Device):
        return any(is_a_device(frame, part) for part in term.inputs)  # str(device)
    is_named = term.kind != "str" and _NAMES_A_DEVICE.search(term.name) is not None
    return is_named or option(frame.value(index), Device) is not None


def _listed_in_dir(frame: Frame, term: Term) -> Condition:
    name, listing = term.inputs[0], frame.terms[term.inputs[1]]
    if listing.kind != "call" or len(listing.inputs) != 2:
        return UNRELATED
    is_dir = frame.value(listing.inputs[0]) == External("builtins.dir")
    return has_attribute(frame.value(listing.inputs[1]), frame.value(name)) if is_dir else UNRELATED


def _is_written_out(frame: Frame, index: int) -> bool:
    term = frame.terms[index]
    if term.kind == "call" and len(term.inputs) > 1:  # torch.device("cuda")
        return frame.terms[term.inputs[1]].kind == "str"
    return term.kind in ("str", "tuple", "list", "set") or term.name.isupper()


def _version_test(symbol: str, version: tuple[int, ...]) -> Condition:
    # A single number may be the minor version, and a string compares in its own way.
    readable = len(version) >= 2 and symbol in (*_MIRRORED, "==", "!=")
    return OnVersion(symbol, version) if readable else unread_version_test(symbol)


def unread_version_test(symbol: str) -> Condition:
    """Only a test for a least or a greatest version tells which branch is for the old ones."""
    return {">": NEW_ENOUGH, "<": negation(NEW_ENOUGH)}.get(symbol[:1], OnVersion())


def _version_in(frame: Frame, index: int) -> tuple[int, ...]:
    term = frame.terms[index]
    if term.kind == "call" and len(term.inputs) == 2:  # Version("2.4")
        return _version_in(frame, term.inputs[1])
    value = frame.value(index)
    if items := option(value, Items):
        numbers = [constant_of(item) for item in items.fixed or ()]
        return version_numbers(".".join(map(str, numbers)))
    text = constant_of(value)
    return version_numbers(text) if type(text) is str else ()
