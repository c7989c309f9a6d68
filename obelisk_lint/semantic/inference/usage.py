"""What the uses of a value say about it, where its origin says nothing."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import islice

from obelisk_lint.atlas import Entry
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.inference.annotations import annotated
from obelisk_lint.semantic.inference.binding import parameter_for, possible_calls, runs_as
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.summaries import ParameterUsage, Usage
from obelisk_lint.semantic.inference.values import (
    NONE,
    NOTHING,
    Array,
    Built,
    External,
    Function,
    Items,
    Method,
    Plain,
    Tensor,
    Value,
    is_open,
    option,
    options,
    without,
)

# Tensors have these too, but so do strings, containers, loggers, queues, images, plots and filters.
_EVERYDAY = frozenset(
    {"add", "copy", "data", "index", "indices", "values", "split", "sort", "put", "resize", "new"}
    | {"name", "names", "type", "map", "apply", "real", "imag", "select", "set_", "layout"}
    | {"mode", "log", "scatter", "sub", "equal", "take", "where", "eq", "backward", "storage"}
    | {"stft", "istft"}
)
_ONLY_TENSORS_HAVE = frozenset(
    {"unsqueeze", "permute", "contiguous", "detach", "numel", "masked_fill", "unbind", "is_cuda"}
    | {"expand_as", "view_as", "type_as", "is_floating_point", "is_contiguous", "numpy", "long"}
    | {"unflatten", "index_select", "repeat_interleave", "clamp", "size", "dim", "requires_grad"}
)
_ONLY_ARRAYS_HAVE = frozenset(
    {"astype", "tobytes", "iloc", "groupby", "rolling", "dropna", "fillna", "to_numpy", "columns"}
)
_TENSOR_KEYWORDS = frozenset(
    {"dim", "keepdim", "dims", "dim1", "dim2", "unbiased", "start_dim"}
    | {"retain_graph", "create_graph"}
)
_PROPERTIES = frozenset(
    {"shape", "ndim", "dtype", "device", "T", "mT", "H", "mH", "grad", "requires_grad", "is_cuda"}
)
_TAKES_NUMBERS = ("builtins.range", "math.", "random.")
_TAKES_ARRAYS = ("numpy.", "scipy.", "sklearn.", "cv2.", "pandas.", "torch.from_numpy", "jax.")
_TAKES_NO_TENSORS = ("os.", "re.", "pathlib.", "builtins.open", "shutil.", "PIL.")
_NAMES_MANY = re.compile(r"(^|_)(indices|inds?|idxs|ids|mask|perm|permutation|labels|keep)$")
_BY_OPERATOR = {"~": Usage.ARRAY_LIKE} | dict.fromkeys(
    ("%", "//", "<<", ">>", "==", "!="), Usage.INTEGER_ARITHMETIC
)
_NUMBERS = frozenset({"int", "float", "bool", "sequence", "none"})


def usage(module: Module, index: int) -> Usage:
    known: Usage | None = module.notes.get(index)
    if known is not None:
        return known
    term = module.facts.terms[index]
    if term.kind == "attribute":
        return _usage_of_attribute(module, term)
    return module.remember(index, partial(_strongest, module, (index,)), Usage.NONE)


def _usage_of_attribute(module: Module, term: Term) -> Usage:
    """Every `batch.image`, or every `self.scale` of a class, is taken to be the same thing."""
    name, owner = term.name, _owner(module, term.inputs[0])
    known: Usage | None = module.notes.get(key := ("use", name, owner))
    if known is not None:
        return known
    reads: dict[object, list[int]] = module.remember(
        ("reads", name), partial(_reads_by_owner, module, name), {}
    )
    return module.remember(key, partial(_strongest, module, reads.get(owner, ())), Usage.NONE)


def _reads_by_owner(module: Module, name: str) -> dict[object, list[int]]:
    groups: dict[object, list[int]] = {}
    for read in module.index.attributes.get(name, ()):
        groups.setdefault(_owner(module, module.facts.terms[read].inputs[0]), []).append(read)
    return groups


def _owner(module: Module, index: int) -> object:
    origin = module.index.origin(index)
    if module.facts.terms[origin].name == "self" and origin in module.index.parameters:
        return "self", module.facts.functions[module.index.parameters[origin][0]].owner
    return origin


def _strongest(module: Module, subjects: Sequence[int]) -> Usage:
    terms, best = module.facts.terms, Usage.NONE
    for subject in subjects:
        if subject in module.index.tests:
            best = max(best, Usage.SCALAR)
        for user in module.index.users[subject]:
            term = terms[user]
            evidence = _EVIDENCE.get(term.kind)
            if evidence and (use := evidence(module, subject, user, term)) > best:
                if use is Usage.TENSOR:
                    return use
                best = use
    return best


def _kept(use: Usage, *kinds: Usage) -> Usage:
    return use if use in kinds else Usage.NONE


def _as_array(use: Usage) -> Usage:
    return _kept(use, Usage.ARRAY_LIKE, Usage.TORCH_LIKE, Usage.TENSOR)


def _through_variable(module: Module, subject: int, user: int, term: Term) -> Usage:
    if term.kind == "choice" and subject not in term.inputs[1:]:
        return Usage.NONE
    use = usage(module, user)
    # Past a test of its type, a value may be used as something that it only sometimes is.
    return _as_array(use) if term.kind == "narrowed" else use


def _through_attribute(module: Module, subject: int, user: int, term: Term) -> Usage:
    atlas, name = module.atlas, term.name
    if name not in atlas.tensor_attributes:
        if name.startswith("__"):
            return Usage.NONE
        return Usage.NUMPY if name in _ONLY_ARRAYS_HAVE else Usage.OTHER
    call = next(module.index.calls_of(user), None)
    if call is not None:
        return _as_receiver(module, name, call)
    if name == "data":
        return _as_array(usage(module, user))
    if name not in _PROPERTIES:
        return Usage.NONE
    if name in ("device", "dtype"):  # models and settings have these too
        return Usage.ARITHMETIC
    return Usage.ARRAY_LIKE if name in atlas.array_attributes else Usage.TORCH_LIKE


def _as_receiver(module: Module, name: str, call: int) -> Usage:
    terms, atlas = module.facts.terms, module.atlas
    arguments = [terms[index] for index in terms[call].inputs[1:]]
    keywords = {argument.name for argument in arguments if argument.kind == "keyword"}
    if not keywords.isdisjoint(_TENSOR_KEYWORDS):
        return Usage.TENSOR
    entry = atlas.lookup(f"torch.Tensor.{name}")
    positional = sum(argument.kind not in ("keyword", "star") for argument in arguments)
    # The old `x.add_(scale, y)` has one argument more than today's signatures.
    if entry is not None and not entry.accepts(positional + (not name.startswith("add")), keywords):
        return Usage.OTHER
    if name in _ONLY_TENSORS_HAVE or (name.endswith("_") and name != "requires_grad_"):
        return Usage.TENSOR
    result = usage(module, call)
    if name in _EVERYDAY and (arguments or name not in ("log", "backward")):
        return _as_array(result) if name in ("add", "sub", "scatter", "where", "eq") else Usage.NONE
    if result is Usage.TENSOR:
        return result
    if name in atlas.array_attributes and name != "view":
        return Usage.NUMPY if "axis" in keywords and result is Usage.NUMPY else Usage.ARRAY_LIKE
    # A module's `.to()` gives the module again.
    return Usage.OTHER if result is Usage.OTHER and name in ("to", "cuda") else Usage.TORCH_LIKE


def _through_call(module: Module, subject: int, user: int, term: Term) -> Usage:
    position = term.inputs.index(subject) - 1
    if position < 0:  # it is the callee
        return Usage.OTHER
    for earlier in term.inputs[1 : position + 1]:
        if module.facts.terms[earlier].kind == "star":
            return Usage.NONE
    return _as_argument(module, user, position)


def _through_keyword(module: Module, subject: int, user: int, term: Term) -> Usage:
    for call in module.index.users[user]:
        if module.facts.terms[call].kind == "call":
            return _as_argument(module, call, term.name)
    return Usage.NONE


def _as_argument(module: Module, call: int, key: int | str) -> Usage:
    callee = module.facts.terms[call].inputs[0]
    if module.facts.terms[callee].name == "register_buffer" and key == 1:
        return Usage.TENSOR
    best = Usage.NONE
    for each in options(module.top.value(callee)):
        best = max(best, _passed_to(module, each, key, call))
    return best


def _passed_to(module: Module, callee: Value, key: int | str, call: int) -> Usage:
    atlas = module.atlas
    if type(callee) is External:
        return _passed_to_library(module, callee.name, key, call)
    if type(callee) is Method and type(callee.receiver) is Tensor:
        entry = atlas.lookup(f"torch.Tensor.{callee.name}")
        return _expected_by(entry, key + 1 if isinstance(key, int) else key)
    if type(callee) is Method and type(callee.receiver) is Built:
        return _expected_by(atlas.lookup(f"{callee.receiver.api}.{callee.name}"), key)
    if type(callee) is Built:
        return (
            Usage.TENSOR if key == 0 else _expected_by(atlas.lookup(f"{callee.api}.forward"), key)
        )
    if type(callee) is Items and callee.sequential:
        return Usage.TORCH_LIKE
    function = runs_as(module, callee)
    return Usage.NONE if function is None else _passed_to_function(module, function, key)


def _passed_to_library(module: Module, name: str, key: int | str, call: int) -> Usage:
    if name.startswith(_TAKES_NUMBERS):
        return Usage.NUMBER
    if name.startswith(_TAKES_ARRAYS):
        return Usage.NUMPY if key == 0 else Usage.OTHER
    if name.startswith(_TAKES_NO_TENSORS):
        return Usage.OTHER
    if name in ("builtins.abs", "builtins.pow", "copy.deepcopy"):
        return _as_array(usage(module, call))
    return _expected_by(module.atlas.lookup(name), key)


@lru_cache(maxsize=4096)
def _expected_by(entry: Entry | None, key: int | str) -> Usage:
    kinds = entry.parameter(key) if entry else frozenset()
    if "tensor" in kinds:
        is_input = key == 0 and entry is not None and entry.role == "function"
        if kinds <= {"tensor", "none"}:
            return Usage.TENSOR
        if "tensors" in kinds:
            return Usage.ARRAY_LIKE
        if (entry is not None and "device" in entry.parameter_names) or "sequence" in kinds:
            return Usage.NONE
        return Usage.TORCH_LIKE if is_input and _needs_a_tensor(entry) else Usage.ARITHMETIC
    if "tensors" in kinds and "sequence" not in kinds:
        return Usage.TENSORS
    return Usage.NUMBER if kinds and kinds <= _NUMBERS and "int" in kinds else Usage.NONE


def _needs_a_tensor(entry: Entry | None) -> bool:
    return entry is not None and entry.parameter_names[:1] in (("input",), ("self",))


def _passed_to_function(module: Module, function: Function, key: int | str) -> Usage:
    parameter = parameter_for(module, function, key)
    if parameter is None:
        return Usage.NONE
    return module.ask(ParameterUsage(function.symbol, parameter.name))


def find_parameter_usage(home: Module, query: ParameterUsage) -> Usage:
    parameters = home.facts_of(query.symbol).parameters
    parameter = next((each for each in parameters if each.name == query.parameter), None)
    if parameter is None:
        return Usage.NONE
    promised = _promised(annotated(home.top, parameter.annotation))
    if promised is not Usage.NONE or parameter.annotation is not None:
        return promised
    if parameter.documented_tensor:
        return Usage.TORCH_LIKE
    use = usage(home, parameter.term)
    # A helper that tests its argument's type, or passes it on, takes many kinds of thing.
    tested = any(home.facts.terms[i].kind == "narrowed" for i in home.index.users[parameter.term])
    return (
        Usage.NONE
        if tested
        else _kept(use, Usage.TENSOR, Usage.TENSORS, Usage.TORCH_LIKE, Usage.NUMBER)
    )


def _promised(annotation: Value) -> Usage:
    annotation = without(annotation, NONE)
    if type(annotation) is Tensor:
        return Usage.TENSOR
    if type(annotation) is Items and type(annotation.element) is Tensor:
        return Usage.TENSORS
    if type(annotation) is Plain and annotation.kind in ("int", "float"):
        return Usage.NUMBER
    return Usage.NUMPY if type(annotation) is Array else Usage.NONE


def _through_operator(module: Module, subject: int, user: int, term: Term) -> Usage:
    if term.name in ("is", "is not", "in", "not in"):
        return Usage.NONE
    if term.name == "not":
        return Usage.SCALAR
    result = usage(module, user)
    if term.name == "@":
        return max(Usage.ARRAY_LIKE, _kept(result, Usage.TORCH_LIKE, Usage.NUMPY, Usage.TENSOR))
    if result is Usage.NUMBER or (result is Usage.SCALAR and term.kind == "compare"):
        return result if term.kind != "compare" else Usage.SCALAR
    others = [module.top.value(index) for index in term.inputs if index != subject]
    if any(option(other, Items) or other == Plain("str") for other in others):
        return Usage.NONE
    own = max(
        _BY_OPERATOR.get(term.name, Usage.ARITHMETIC), _kept(result, Usage.INTEGER_ARITHMETIC)
    )
    is_explained = result is Usage.ARRAY_LIKE and any(type(other) is Array for other in others)
    return max(own, _as_array(result)) if all(map(_is_number, others)) and not is_explained else own


def _is_number(value: Value) -> bool:
    return value is not NOTHING and all(type(each) in (Plain, Array) for each in options(value))


def _through_subscript(module: Module, subject: int, user: int, term: Term) -> Usage:
    if subject != term.inputs[0]:
        return Usage.NONE
    terms = module.facts.terms
    indices = [terms[index] for index in term.inputs[2 if term.kind == "store_item" else 1 :]]
    result = usage(module, user)
    if any(index.kind == "str" for index in indices):
        return Usage.OTHER
    if len(indices) > 1 or indices[0].name in ("...", "None"):
        return max(Usage.ARRAY_LIKE, _kept(result, Usage.TORCH_LIKE, Usage.NUMPY, Usage.TENSOR))
    if term.kind == "store_item" or indices[0].kind == "slice":
        return _kept(result, Usage.ARRAY_LIKE, Usage.TORCH_LIKE, Usage.TENSOR, Usage.TENSORS)
    key = module.top.value(term.inputs[1])
    if type(key) is Tensor:
        # A dict may have tensors as keys, but only parameters and the like, which are kept.
        is_computed = indices[0].kind in ("call", "compare", "unary", "binary")
        selects = (
            is_computed or key.dtype in ("int64", "bool") or names_many(module, term.inputs[1])
        )
        return max(_as_array(result), Usage.ARRAY_LIKE if selects else Usage.NONE)
    return Usage.ARRAY_LIKE if is_open(key) and names_many(module, term.inputs[1]) else Usage.NONE


def names_many(module: Module, index: int) -> bool:
    """Whether an index is named as many of them, or is unpacked from something that is."""
    terms, origin = module.facts.terms, module.index.origin
    term = terms[origin(index)]
    is_unpacked = term.kind == "item"
    term = terms[origin(term.inputs[0])] if is_unpacked else term
    name = terms[term.inputs[0]].name if term.kind == "call" else term.name
    return "indices" in name if is_unpacked else _NAMES_MANY.search(name) is not None


def _through_collection(module: Module, subject: int, user: int, term: Term) -> Usage:
    if usage(module, user) is Usage.TENSORS:
        return Usage.TENSOR
    returns = [i for i in module.index.users[user] if module.facts.terms[i].kind == "return"]
    if term.kind != "tuple" or not returns:
        return _kept(usage(module, user), Usage.NUMBER)
    promised = option(_return_annotation(module, returns[0]), Items)
    if promised is None or not promised.fixed or len(promised.fixed) != len(term.inputs):
        return Usage.NONE
    return _promised(promised.fixed[term.inputs.index(subject)])


def _through_star(module: Module, subject: int, user: int, term: Term) -> Usage:
    return Usage.TENSORS if term.name == "*" and usage(module, user) is Usage.TENSOR else Usage.NONE


def _through_store(module: Module, subject: int, user: int, term: Term) -> Usage:
    if subject != term.inputs[1]:
        return Usage.NONE
    return _usage_of_attribute(module, term)


def _through_return(module: Module, subject: int, user: int, term: Term) -> Usage:
    function = module.index.function_of(user)
    if function is None:
        return Usage.NONE
    if (promised := _promised(_return_annotation(module, user))) is not Usage.NONE:
        return promised
    if module.facts.terms[function].name == "forward":
        return Usage.ARRAY_LIKE
    calls = list(islice(possible_calls(module, function), 8))
    # What a helper with many callers returns is whatever each of them put in.
    uses = {_as_array(usage(module, call)) for call in calls}
    return max(uses) if uses and (len(calls) <= 3 or Usage.NONE not in uses) else Usage.NONE


def _return_annotation(module: Module, statement: int) -> Value:
    function = module.index.function_of(statement)
    facts = None if function is None else module.facts.functions[function]
    return annotated(module.top, facts.annotation if facts else None)


def _always(use: Usage) -> Callable[[Module, int, int, Term], Usage]:
    return lambda *_: use


def _for_kinds(kinds: Iterable[str], evidence: _Evidence) -> dict[str, _Evidence]:
    return dict.fromkeys(kinds, evidence)


_Evidence = Callable[[Module, int, int, Term], Usage]
_EVIDENCE: dict[str, _Evidence] = {
    **_for_kinds(("merge", "captured", "choice", "narrowed", "mutated"), _through_variable),
    **_for_kinds(("unary", "binary", "inplace", "compare"), _through_operator),
    **_for_kinds(("subscript", "store_item"), _through_subscript),
    **_for_kinds(("tuple", "list", "comprehension"), _through_collection),
    "attribute": _through_attribute,
    "call": _through_call,
    "keyword": _through_keyword,
    "star": _through_star,
    "store": _through_store,
    "return": _through_return,
    "slice": _always(Usage.NUMBER),
}
