"""Works out whether a file that `torch.load` reads can hold a CUDA tensor."""

from __future__ import annotations

import re
from collections.abc import Iterator

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.inference.placement import MOVING_METHODS
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.values import Built, Namespace, Plain, option, options
from obelisk_lint.semantic.uses.callees import (
    external_names,
    is_in_a_dataset,
    is_own,
    library_function,
    sources,
)
from obelisk_lint.semantic.uses.flows import argument_of, follow
from obelisk_lint.semantic.uses.records import FileContents

# These are matched against strings, variables and the names of libraries.
_COUNTERS = re.compile(r"sched|(?<!up)(?<!down)scaler|(?<![a-z])rng|random_?state", re.I)
_DATA = re.compile(r"data_?(set|module)|metadata", re.I)
_BYTES = re.compile(r"BytesIO|buffer", re.I)
_WEIGHTS = re.compile(r"ckpt|checkpoint|model|weights|optim", re.I)
_MAY_MOVE = frozenset({"numpy", "to", "type", "type_as", *MOVING_METHODS})
_OF_PATHS = frozenset({"attribute", "call", "binary", "format", "subscript", "tuple"})
_MAX_DEPTH = 4


def contents_of(module: Module, call: int) -> FileContents | None:
    """Going by where the result goes, or else by how the file is named. None if it is not known."""
    terms, receivers = module.facts.terms, _receivers(module, call)
    if receivers and all(e is not None and _restores_counters(module, e) for e in receivers):
        return "counters"
    if _goes_to_numpy(module, call):
        return "arrays"
    files = _files(module, call, 0)
    labels = " ".join(label for file in files for label in _labels(module, file))
    callees = (terms[terms[each].inputs[0]] for each in receivers if each is not None)
    restored = [each.inputs[0] for each in callees if each.matches("attribute", "load_state_dict")]
    if _was_just_saved(module, call) or any(_was_just_trained(module, e, call) for e in restored):
        return "fresh"
    if restored:
        return None
    if _COUNTERS.search(labels):
        return "counters"
    is_a_sample = is_in_a_dataset(module, call) and not _WEIGHTS.search(labels)
    if is_a_sample or _DATA.search(labels):
        return "data"
    return "bytes" if _BYTES.search(labels) else None


def _files(module: Module, call: int, position: int) -> list[int]:
    """The argument `f` of a load or a save, if it is written out."""
    terms = module.facts.terms
    given = terms[call].inputs[1:]
    named = [terms[each].inputs[0] for each in given if terms[each].matches("keyword", "f")]
    return named or [i for i in given[position : position + 1] if terms[i].kind != "keyword"]


def _was_just_saved(module: Module, load: int) -> bool:
    saves = (
        each for each in _sure_calls_before(module, load, "save") if _is_pytorchs(module, each)
    )
    written = {_spelling(module, file) for each in saves for file in _files(module, each, 1)}
    return any(_spelling(module, file) in written for file in _files(module, load, 0))


def _was_just_trained(module: Module, model: int, load: int) -> bool:
    """Then it goes back to its best weights, as after early stopping."""
    terms, index = module.facts.terms, module.index
    modes = (terms[terms[each].inputs[0]] for each in _sure_calls_before(module, load, "train"))
    if _spelling(module, model) not in {_spelling(module, each.inputs[0]) for each in modes}:
        return False
    steps = (each for each in index.attributes.get("backward", ()) if each < load)
    return index.function_of(load) in map(index.function_of, steps)


def _sure_calls_before(module: Module, later: int, name: str) -> Iterator[int]:
    """Those in the same function that have been made whenever the later term is reached."""
    index = module.index

    def branches(term: int) -> set[object]:
        around = index.branches_around(module.facts.terms[term])
        return {(each.kind, frozenset(sources(module, each.terms[0]))) for each in around}

    for call in (call for each in index.attributes.get(name, ()) for call in index.calls_of(each)):
        is_beside = call < later and index.function_of(call) == index.function_of(later)
        if is_beside and branches(call) <= branches(later):
            yield call


def _is_pytorchs(module: Module, call: int) -> bool:
    names = external_names(module, module.facts.terms[call].inputs[0])
    return any(name.startswith("torch.") for name in names)


def _spelling(module: Module, file: int, depth: int = 0) -> object:
    """Equal for two values that are made alike, but for a computed number such as a rank."""
    origin = module.index.origin(file)
    term = module.facts.terms[origin]
    if term.kind in ("str", "int", "global"):
        return term.name
    if any(
        type(each) is Plain and each.kind == "int" for each in options(module.top.value(origin))
    ):
        return int
    if depth > _MAX_DEPTH or term.kind not in _OF_PATHS:
        return origin
    return term.name, tuple(_spelling(module, part, depth + 1) for part in term.inputs)


def _receivers(module: Module, call: int) -> list[int | None]:
    """The calls that are given the result or a part of it. None is any other use."""

    def is_a_part(holder: int, user: Term) -> bool:
        return user.kind == "subscript" and holder == user.inputs[0]

    flow = follow(module, call, is_a_part)
    return [argument_of(module, *use)[0] for use in flow.uses] + [None] * flow.is_returned


def _goes_to_numpy(module: Module, call: int) -> bool:
    """With no move to the CPU on the way, that fails for a CUDA tensor on NVIDIA's cards too."""
    terms = module.facts.terms

    def stays_in_place(holder: int, user: Term) -> bool:
        if user.kind == "attribute":
            is_a_method = module.atlas.lookup(f"torch.Tensor.{user.name}") is not None
            return is_a_method and user.name not in _MAY_MOVE
        return user.kind in ("subscript", "call") and holder == user.inputs[0]

    flow = follow(module, call, stays_in_place)
    ends = [user for _, user in flow.uses]
    conversions = (e for e in ends if terms[e].matches("attribute", "numpy"))
    plain = [e for e in conversions for c in module.index.calls_of(e) if len(terms[c].inputs) == 1]
    return bool(ends) and plain == ends and not flow.is_returned


def _restores_counters(module: Module, index: int) -> bool:
    call = module.facts.terms[index]
    callee = module.facts.terms[call.inputs[0]]
    if callee.kind == "attribute" and callee.name == "load_state_dict":
        built = option(module.top.value(callee.inputs[0]), Built)
        labels = [built.api] if built else _labels(module, callee.inputs[0], with_arguments=False)
        return any(map(_COUNTERS.search, labels))
    return library_function(module, call) in ("set_rng_state", "set_rng_state_all")


def _labels(
    module: Module, index: int, with_arguments: bool = True, depth: int = 0
) -> Iterator[str]:
    """The strings, variables and library names that a value is made from."""
    term = module.facts.terms[index]
    if depth > _MAX_DEPTH or is_own(module, index) or option(module.top.value(index), Namespace):
        return
    if names := external_names(module, index):
        yield from names
    elif term.kind in ("str", "parameter", "attribute"):
        yield term.name
    else:
        yield from module.index.exported_names.get(index, ())
        parts = term.inputs
        if term.kind == "call":
            is_a_library = bool(library_function(module, term))
            parts = parts[not is_a_library : None if with_arguments else 1]
        for part in parts:
            yield from _labels(module, part, with_arguments, depth + 1)
