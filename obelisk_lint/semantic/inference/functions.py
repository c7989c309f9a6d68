"""The project's functions: what their parameters hold, and what they return."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from msgspec.structs import replace

from obelisk_lint.languages.python.facts import FunctionFacts, ParameterFacts, Term
from obelisk_lint.semantic.guards import UNRELATED
from obelisk_lint.semantic.inference.annotations import annotated
from obelisk_lint.semantic.inference.binding import (
    bind,
    callers_of,
    gather_call,
    markers,
    summary_of,
)
from obelisk_lint.semantic.inference.classes import class_at, inherits
from obelisk_lint.semantic.inference.containers import element_of
from obelisk_lint.semantic.inference.guesses import computes, is_torch_code, names_a_number, settle
from obelisk_lint.semantic.inference.joins import (
    escaped,
    fixed_items,
    is_flat,
    is_inert,
    join,
    join_each,
    join_two,
    mapped,
    tensor_in,
)
from obelisk_lint.semantic.inference.solver import Call, Frame, Module
from obelisk_lint.semantic.inference.summaries import Promise, Returns, Truth, Usage
from obelisk_lint.semantic.inference.symbolic import (
    generalised,
    in_model,
    instantiated,
    tied,
    variable_at,
)
from obelisk_lint.semantic.inference.usage import usage
from obelisk_lint.semantic.inference.values import (
    BOOL,
    LIKELY_TENSOR,
    NONE,
    NOTHING,
    STR,
    UNKNOWN,
    Activation,
    Array,
    Device,
    DType,
    Either,
    Flag,
    Function,
    Instance,
    Items,
    Plain,
    Returning,
    Table,
    Tensor,
    Value,
    is_open,
    option,
    options,
    without,
)

_MAX_CALLS_DEEP = 3
_MAX_CALLERS = 12


def call_function(function: Function, call: Call, is_a_layer: bool = False) -> Value:
    """A layer that is given only tensors has one answer, however deep in a model it is called."""
    module, symbol = call.frame.module, function.symbol
    given, summary = bind(function, call), summary_of(module, function)
    starts_anew = is_a_layer and all(type(each) is Tensor for each in call.arguments)
    calls_deep = 0 if starts_anew and function.closure is None else call.frame.calls_deep
    is_exact = summary.is_small and calls_deep < _MAX_CALLS_DEEP
    if is_exact:
        arguments = [
            (each.name, generalised(given[each.name], each.variable))
            for each in summary.parameters
            if each.name in given
        ]
        activation = Activation(symbol, tuple(arguments), function.closure, calls_deep + 1)
        found = refined(module.ask(Returns(symbol, activation)), module.ask(Promise(symbol)))
    else:
        found = returned_to_any(function, module)
    if is_inert(found):
        condition = module.ask(Truth(symbol)) if _is_a_truth(found) else UNRELATED
        return found if condition is UNRELATED else Flag(condition)
    variables = {each.variable: given.get(each.name) for each in summary.parameters}
    return in_model(instantiated(found, variables, is_exact), function.receiver)


def _is_a_truth(value: Value) -> bool:
    kinds = {each.kind if type(each) is Plain else type(each) for each in options(value)}
    return type(value) is not Flag and bool(kinds) and kinds <= {"bool", Flag}


def returned_to_any(function: Function, caller: Module) -> Value:
    promised = caller.ask(Promise(function.symbol))
    # Where one long function of another file leads on to the next, the gain is not worth the cost.
    if not caller.is_checked or not (is_vague(promised) or _holds_tensors(promised)):
        return promised
    found = caller.ask(Returns(function.symbol, function.closure))
    return refined(found, promised) if is_vague(promised) else _with_details(promised, found)


def _holds_tensors(value: Value) -> bool:
    return type(value) is Tensor or (
        type(value) is Items and Tensor in map(type, value.fixed or ())
    )


def _with_details(promised: Value, found: Value) -> Value:
    """An annotation says that it is a tensor, and the body of which dtype and rank."""
    if type(promised) is Tensor and not promised.dtype and (tensor := tensor_in(found)):
        return replace(
            promised,
            dtype=tensor.dtype,
            follows=tensor.follows,
            placed_by=tensor.placed_by,
            rank=tensor.rank,
        )
    items = option(found, Items)
    if type(promised) is Items and items and len(promised.fixed or ()) == len(items.fixed or "?"):
        return fixed_items(map(_with_details, promised.fixed or (), items.fixed or ()))
    return promised


def find_promise(module: Module, query: Promise) -> Value:
    return annotated(module.top, module.facts_of(query.symbol).annotation)


def find_returned(module: Module, query: Returns) -> Value:
    """The call is one of this function, or of the function that it was defined in."""
    frame, facts = module.frame(query.call), module.facts_of(query.symbol)
    return frame.solve(query, _returned, facts)


def _returned(frame: Frame, facts: FunctionFacts) -> Value:
    if facts.yields:
        return Items(escaped(join(map(frame.value, facts.yields))))
    # A function that only raises is there to be overridden.
    return escaped(join(map(frame.value, facts.returns))) if facts.returns else UNKNOWN


def is_vague(value: Value) -> bool:
    if type(value) is not Either:
        return is_open(value.element) if type(value) is Items else value is UNKNOWN
    items = option(value, Items)
    return value is NOTHING or is_open(value) or (items is not None and is_open(items.element))


def refined(found: Value, promised: Value) -> Value:
    """What was found, unless it is vague and an annotation knows better."""
    if promised is UNKNOWN or not is_vague(found):
        tensor = found if type(found) is Tensor and type(promised) is Tensor else None
        return replace(tensor, sure=True) if tensor else found
    return promised if is_vague(promised) or found is UNKNOWN else _known_part(found, promised)


def _known_part(found: Value, promised: Value) -> Value:
    return join([*(each for each in options(found) if not is_vague(each)), promised])


def evaluate_parameter(frame: Frame, index: int, term: Term) -> Value:
    module = frame.module
    function, parameter = module.index.parameters[index]
    facts = module.facts.functions[function]
    promised = annotated(frame, parameter.annotation)
    if parameter.mode == "*":
        promised = Items(promised)
    elif parameter.mode == "**":
        promised = Table({}, STR, promised)

    if frame.call is not None:  # the function, or one around it, is being worked out for one call
        is_called = frame.call.function == module.symbols.definitions[function]
        value = frame.arguments.get(term.name) if is_called else None
        value = value or (UNKNOWN if parameter.default is None else frame.value(parameter.default))
        value = refined(value, promised)
    elif (receiver := _receiver(module, facts, parameter)) is not None:
        return receiver
    else:
        value = _for_any_call(frame, function, parameter, promised)
    if is_open(value):
        value = settle(frame, index, value, _is_presumed_tensor(module, function, parameter))
    variable = variable_at(module, index) if frame.call is None and not is_inert(value) else None
    return value if variable is None else tied(value, variable)


def _receiver(module: Module, facts: FunctionFacts, parameter: ParameterFacts) -> Value | None:
    if facts.owner is None or parameter is not facts.parameters[0] or parameter.mode == "*":
        return None
    decorators, cls = markers(module, facts), class_at(module, facts.owner)
    if "staticmethod" in decorators:
        return None
    if "classmethod" in decorators or parameter.name == "cls":
        return cls
    return LIKELY_TENSOR if inherits(module, cls, "torch.Tensor") else Instance(cls)


def _for_any_call(frame: Frame, function: int, parameter: ParameterFacts, promised: Value) -> Value:
    """What kind of value it is, from the annotation, the default and the callers in this file."""
    default = NOTHING if parameter.default is None else frame.value(parameter.default)
    if not is_vague(promised) and option(promised, Returning) is None:
        are_flat = is_flat(default) and is_flat(promised)
        return (_of_flat_default if are_flat else _of_default)(default, promised)
    passed: Value = NOTHING
    if frame.module.is_checked and parameter.mode in ("positional", "keyword"):
        arguments = islice(_passed(frame, function, parameter), _MAX_CALLERS)
        passed = frame.gather(parameter.term, map(_without_dtype, arguments))
    seen = _from_outside(join_two(default, passed))
    if promised is not UNKNOWN:
        return join_two(without(seen, UNKNOWN), promised)
    # Others may call it too, with more than the None or the number that is seen here.
    is_telling = not {Plain, Function}.issuperset(map(type, options(seen)))
    if is_telling or (without(seen, NONE) is not NOTHING and not _used_as_tensor(frame, parameter)):
        return seen
    return join_two(seen, UNKNOWN)


def _of_default(default: Value, promised: Value) -> Value:
    return join_two(_from_outside(default), promised)


_of_flat_default = lru_cache(maxsize=1024)(_of_default)


def _without_dtype(argument: Value) -> Value:
    """Each caller's dtype is followed when the files are linked, whichever file it is in."""
    return mapped(argument, _forget_dtype)


def _forget_dtype(value: Value) -> Value:
    if type(value) is Tensor:
        return Tensor(value.sure, None, value.device, value.grad)
    return type(value)() if type(value) in (Array, DType) else value


def _used_as_tensor(frame: Frame, parameter: ParameterFacts) -> bool:
    return usage(frame.module, parameter.term) in (Usage.TORCH_LIKE, Usage.TENSOR, Usage.TENSORS)


def _from_outside(value: Value) -> Value:
    """A value seen in one call stands for others like it."""
    return value if value is NOTHING else join_each(escaped(value), _widened)


def _widened(value: Value) -> Value:
    if type(value) is Plain:
        return value if value.constant is None else Either((value, Plain(value.kind)))
    if type(value) is Tensor:
        return LIKELY_TENSOR
    if type(value) is Array:
        return Array()
    if type(value) is Device:
        return join_two(replace(value, placed_by=None), Device())
    if type(value) is DType:
        return join_two(DType(value.name), DType())
    # What all the callers test is settled when the files are linked.
    return BOOL if type(value) is Flag else value


def _passed(frame: Frame, function: int, parameter: ParameterFacts) -> Iterator[Value]:
    module = frame.module
    for index, target in callers_of(module, function):
        bound: dict[str, Value] | None = module.notes.get(key := ("bound", index, target))
        if bound is None:
            bound = bind(target, gather_call(frame, index))
            if not module.reentered:  # or else an argument may yet turn out to be another
                module.notes[key] = bound
        yield bound.get(parameter.name, NOTHING)
    yield from _mapped_over(frame, function, parameter)


def _mapped_over(frame: Frame, function: int, parameter: ParameterFacts) -> Iterator[Value]:
    """The elements that `map(function, ...)` passes."""
    module, terms = frame.module, frame.terms
    position = module.facts.functions[function].parameters.index(parameter)
    for alias in module.index.aliases(function):
        for user in module.index.users[alias]:
            inputs = terms[user].inputs
            is_map = terms[user].kind == "call" and terms[inputs[0]].name in ("map", "filter")
            if is_map and len(inputs) > position + 2 and inputs[1] == alias:
                yield element_of(frame.value(inputs[position + 2]))


def _is_presumed_tensor(module: Module, function: int, parameter: ParameterFacts) -> bool:
    if parameter.documented_tensor:
        return True
    name = module.facts.terms[function].name
    if (
        parameter.name == "ctx"
        or name.startswith(("__init", "__new__"))
        or names_a_number(parameter.name)
    ):
        return False
    use = usage(module, parameter.term)
    if not computes(module, function):
        return use is Usage.ARITHMETIC and is_torch_code(module, parameter.term)
    is_input = name in ("forward", "__call__", "backward") and parameter.default is None
    return is_input or use in (Usage.ARITHMETIC, Usage.INTEGER_ARITHMETIC)
