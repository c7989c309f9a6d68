"""What a call returns, for each kind of callee."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.inference import (
    containers,
    foreign,
    objects,
    packed,
    registries,
    validation,
)
from obelisk_lint.semantic.inference.annotations import class_instance
from obelisk_lint.semantic.inference.attributes import torch_base
from obelisk_lint.semantic.inference.binding import gather_call, method, runs_as
from obelisk_lint.semantic.inference.classes import (
    computes_with_tensors,
    is_distribution,
    is_plain_sequence,
    layers_of,
    stored_value,
)
from obelisk_lint.semantic.inference.functions import (
    call_function,
)
from obelisk_lint.semantic.inference.guesses import computes, counts_or_asks, is_torch_code, settle
from obelisk_lint.semantic.inference.joins import join, tensor_in
from obelisk_lint.semantic.inference.libraries import array_method, call_library, plain_method
from obelisk_lint.semantic.inference.operations import apply
from obelisk_lint.semantic.inference.proxies import proxied_by
from obelisk_lint.semantic.inference.pytorch import call_pytorch, tensor_method
from obelisk_lint.semantic.inference.solver import Call, Frame
from obelisk_lint.semantic.inference.symbolic import as_state, stores_of
from obelisk_lint.semantic.inference.values import (
    LIKELY_TENSOR,
    NONE,
    NOTHING,
    TORCH_VERSION,
    UNKNOWN,
    Array,
    Built,
    Class,
    Either,
    External,
    Foreign,
    Function,
    Instance,
    Items,
    Method,
    Packed,
    Partial,
    Plain,
    Registry,
    Returning,
    Table,
    Tensor,
    Value,
    is_open,
    option,
    options,
)
from obelisk_lint.semantic.model import Confidence

_MAX_LIKELY_CALLEES = 6
_MAX_FOLLOWED_CALLEES = 3  # the bodies of a whole registry would cost much, and tell little
_NAMING = frozenset({"attribute", "member", "global", "parameter", "subscript", "declared"})
_FETCHING = frozenset({"partial", "getattr"})
_DISTRIBUTION_METHODS = frozenset({"log_prob", "rsample", "sample", "entropy", "cdf", "icdf"})


def evaluate_call(frame: Frame, index: int, term: Term) -> Value:
    made = _result(frame, index, term)
    if len(term.inputs) == 2 and is_open(made):
        made = foreign.decorated(frame, index, term) or made
    may_register = made is UNKNOWN or type(made) is Instance
    return registries.as_registry(frame.module, index, made) if may_register else made


def _result(frame: Frame, index: int, term: Term) -> Value:
    callee = frame.value(term.inputs[0])
    if frame.records and _is_out_of_sight(frame, callee):
        _hand_over(frame, index)
    if type(callee) is Class and runs_as(frame.module, callee) is not None:
        return class_instance(frame.module, callee)  # whatever the arguments
    return call_result(frame, index, term, callee)


def call_result(frame: Frame, index: int, term: Term, callee: Value) -> Value:
    call = gather_call(frame, index, _confidence(callee) if type(callee) is Either else "certain")
    result = call.invoke(callee)
    if not is_open(result):
        return result
    if TORCH_VERSION in call.positional:
        return TORCH_VERSION
    spelled = frame.terms[term.inputs[0]]
    if spelled.kind == "attribute" and is_open(frame.value(spelled.inputs[0])):
        known = _method_of_unknown(spelled.name, call)
        if known is not UNKNOWN:
            return known
    result = settle(frame, index, result, _is_presumed_tensor(call, spelled))
    is_a_field = spelled.kind == "attribute" and stores_of(frame.module, term.inputs[0])
    return as_state(LIKELY_TENSOR) if is_a_field and result == LIKELY_TENSOR else result


def visit_call(frame: Frame, index: int) -> None:
    """Notes a call's operations. What one of the project's functions returns can wait."""
    callee = frame.value(frame.terms[index].inputs[0])
    if type(callee) not in (Function, Instance) or runs_as(frame.module, callee) is None:
        frame.value(index)
    elif _is_out_of_sight(frame, callee):
        _hand_over(frame, index)


def _is_out_of_sight(frame: Frame, callee: Value) -> bool:
    if type(callee) is External:
        package = callee.name.partition(".")[0]
        return package != "torch" and package not in sys.stdlib_module_names
    function = runs_as(frame.module, callee)
    return function is not None and not frame.module.owns(function.symbol)


def _hand_over(frame: Frame, index: int) -> None:
    """`Block(act=nn.SELU)` is the last that this file sees of the class, so it answers for it."""
    for given in _names_passed(frame, index):
        passed = given.callee if type(given) is Partial else given
        entry = frame.atlas.lookup(passed.name) if type(passed) is External else None
        if entry is not None and (entry.role == "module" or ".functional." in entry.api):
            inputs = () if entry.role == "module" else (LIKELY_TENSOR,)
            invoke(given, Call(frame, index, inputs, rest=UNKNOWN, confidence="likely"))


def _names_passed(frame: Frame, call: int) -> Iterator[Value]:
    """The arguments that can be one of PyTorch's classes or functions, going by their form."""
    terms = frame.terms
    for argument in terms[call].inputs[1:]:
        is_keyword = terms[argument].kind == "keyword"
        term = terms[
            frame.module.index.origin(terms[argument].inputs[0] if is_keyword else argument)
        ]
        if term.kind == "star":
            value = frame.value(argument)
            table = option(value, Table) if term.name == "**" else None
            yield from table.entries.values() if table else (value,)
        elif term.kind in _NAMING or (
            term.kind == "call" and terms[term.inputs[0]].name in _FETCHING
        ):
            yield frame.value(argument)


def _is_presumed_tensor(call: Call, callee: Term) -> bool:
    """In PyTorch code, what takes a tensor mostly gives one back, and so do submodules."""
    module = call.frame.module
    if counts_or_asks(callee.name) or not is_torch_code(module, call.index):
        return False
    if any(option(argument, Tensor) for argument in call.arguments):
        return True
    function = module.index.function_of(call.index)
    if callee.kind != "attribute" or function is None or not computes(module, function):
        return False
    owner = call.frame.value(callee.inputs[0])
    is_field = type(owner) is Instance and stored_value(module, owner, callee.name) is not None
    return is_field or callee.name in _DISTRIBUTION_METHODS


def _confidence(callee: Either) -> Confidence:
    """One candidate among many, as from a table of activations, is only a possibility."""
    if len(callee.options) - (NONE in callee.options) == 1:
        return "certain"
    # Modules that were built are all there to be called, as are those of an nn.ModuleList.
    chosen_from = [e for e in callee.options if type(e) in (External, Function, Class, Partial)]
    return "possible" if len(chosen_from) > _MAX_LIKELY_CALLEES else "likely"


def _method_of_unknown(name: str, call: Call) -> Value:
    entry = call.frame.atlas.lookup(f"torch.Tensor.{name}")
    if entry is not None and entry.accepts(len(call.positional) + 1, call.keywords):
        is_builtin = any(hasattr(kind, name) for kind in (str, list, dict, set))
        if not is_builtin and not name.startswith("__"):
            apply(entry, replace(call.on(LIKELY_TENSOR), confidence="possible"), "method")
    return objects.call_method(UNKNOWN, name, call)


def invoke(callee: Value, call: Call) -> Value:
    if caller := _CALLERS.get(type(callee)):
        return caller(callee, call)
    return callee if callee is UNKNOWN or callee is TORCH_VERSION else NOTHING


def _call_external(callee: External, call: Call) -> Value:
    is_pytorch = callee.name.startswith(("torch.", "einops."))
    return (call_pytorch if is_pytorch else call_library)(callee.name, call)


def _call_any(callee: Either, call: Call) -> Value:
    defined = [each for each in callee.options if type(each) in (Function, Instance)]
    if len(defined) <= _MAX_FOLLOWED_CALLEES:
        return join([invoke(each, call) for each in callee.options])
    return join([UNKNOWN, *(invoke(each, call) for each in callee.options if each not in defined)])


def with_partial(partial: Partial, call: Call) -> Call:
    return replace(
        call,
        positional=partial.positional + call.positional,
        keywords={**dict(partial.keywords), **call.keywords},
        more_keywords=partial.more_keywords or call.more_keywords,
    )


def _call_method(callee: Method, call: Call) -> Value:
    receiver, name = callee.receiver, callee.name
    if type(receiver) is Tensor:
        return tensor_method(receiver, name, call)
    match receiver:
        case Items() | Table():
            found = containers.call_method(receiver, name, call)
            return objects.call_method(receiver, name, call) if found is UNKNOWN else found
        case Array():
            return array_method(receiver, name, call)
        case Plain():
            return plain_method(receiver, name, call)
        case Packed():
            return packed.call_method(receiver, name, call)
        case Class():
            _build_packed_base(receiver, call)
            return Instance(receiver)
        case Registry():
            return registries.find(receiver, call, [call.first])
        case Instance() if name == "__init__":
            _build_base(receiver.of, call)
            return NONE
        case Instance() if name == "_validate_sample":
            return validation.validate_sample(receiver, call)
    return objects.call_method(receiver, name, call)


def _instantiate(cls: Class, call: Call) -> Value:
    module = call.frame.module
    if method(module, Instance(cls), "__init__") is None:
        if library := proxied_by(module, cls):
            return library
        _build_base(cls, call)
    return class_instance(module, cls)


def _build_base(cls: Class, call: Call) -> None:
    """The constructor of a class of PyTorch's runs for a subclass that the project defines."""
    if base := torch_base(call.frame, cls):
        purpose = "step" if base.role == "optimizer" else "forward"
        objects.build(
            base, call, with_purpose=method(call.frame.module, Instance(cls), purpose) is None
        )
    elif is_distribution(call.frame.module, cls):
        validation.validate_arguments(Instance(cls), call)
    _build_packed_base(cls, call)
    for inherited in (
        foreign.bases_of(call.frame.module, Instance(cls)) if call.frame.records else ()
    ):
        own = (method(call.frame.module, Instance(cls), name) for name in ("forward", "step"))
        foreign.build_base(inherited, call, with_purpose=not any(own))


def _build_packed_base(cls: Class, call: Call) -> None:
    module = call.frame.module
    base = packed.base_of(module, Instance(cls)) if call.frame.records else None
    if base and method(module, Instance(cls), "forward") is None:
        packed.build_base(base, call)


def _call_instance(instance: Instance, call: Call) -> Value:
    module = call.frame.module
    if function := runs_as(module, instance):
        return call_function(function, call, is_a_layer=True)
    if is_plain_sequence(module, instance):
        return _call_layers(instance, call)
    if of_a_pack := packed.base_of(module, instance):
        return packed.call_method(of_a_pack, "forward", call)
    if inherited := foreign.bases_of(module, instance):
        return foreign.call_foreign(max(inherited, key=lambda base: base.is_module), call)
    base = torch_base(call.frame, instance.of)
    if base is not None and computes_with_tensors(module, instance.of):
        return objects.call_method(Built(base.api, cast=instance.cast), "forward", call)
    return UNKNOWN


def _call_layers(instance: Instance, call: Call) -> Value:
    """An optional layer of another file's class is answered for there, where it is built."""
    is_own = call.frame.module.owns(instance.of.symbol)
    results = []
    for layer, always in layers_of(call.frame.module, instance).items():
        each = call if always or is_own else replace(call, confidence="possible")
        results.append(objects.call_in_sequence(Items(layer, sequential=True), each))
    return tensor_in(join(results)) or UNKNOWN


_CALLERS: dict[type, Callable[[Any, Call], Value]] = {
    Method: _call_method,
    External: _call_external,
    Foreign: foreign.call_foreign,
    Packed: lambda built, call: packed.call_method(built, "forward", call),
    Function: call_function,
    Built: lambda layer, call: objects.call_method(layer, "forward", call),
    Instance: _call_instance,
    Class: _instantiate,
    Either: _call_any,
    Partial: lambda partial, call: invoke(partial.callee, with_partial(partial, call)),
    Registry: lambda registry, call: invoke(registry.holder, call),
    Returning: lambda callee, call: callee.result,
    Items: lambda items, call: (
        objects.call_in_sequence(items, call) if items.sequential else NOTHING
    ),
}


def evaluate_mutated(frame: Frame, index: int, term: Term) -> Value:
    """What a variable holds after a statement such as `layers.append(layer)` or `x.add_(y)`."""
    before, call = frame.value(term.inputs[0]), term.inputs[1]
    after: list[Value] = []
    for each in options(before):
        if frame.terms[call].kind == "store":
            after.append(_after_store(each, term.name, frame.value(call)))
        elif (
            isinstance(each, Built | Instance | Items | Foreign | Packed)
            and term.name in objects.CONVERSIONS
        ):
            after.append(objects.converted(each, term.name, gather_call(frame, call)))
        elif isinstance(each, Items | Table):
            after.append(containers.after_method(each, term.name, gather_call(frame, call)))
        elif type(each) is Tensor and term.name.endswith("_"):
            changed = option(frame.value(call), Tensor)
            grad = each.grad or (changed is not None and changed.grad)
            after.append(replace(each, grad=grad, rank=changed.rank if changed else None))
        else:
            after.append(each)
    return join(after)


def _after_store(owner: Value, name: str, stored: Value) -> Value:
    if type(owner) is not Tensor:
        return owner
    if name == "requires_grad":
        return replace(owner, grad=stored != Plain("bool", False))
    return replace(option(stored, Tensor) or LIKELY_TENSOR, grad=owner.grad)
