"""What the truth of a term says about the stack, also where it is kept in a flag or a string."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.guards import (
    NEW_ENOUGH,
    UNRELATED,
    Condition,
    OnVersion,
    all_of,
    any_of,
    negation,
)
from obelisk_lint.semantic.inference.conditions import (
    HAS_CUDA_CARDS,
    by_name,
    counts_cuda_devices,
    of_value,
    plugin_test,
    unread_version_test,
)
from obelisk_lint.semantic.inference.solver import Frame, Module
from obelisk_lint.semantic.inference.summaries import Truth
from obelisk_lint.semantic.inference.symbolic import stores_of
from obelisk_lint.semantic.inference.values import (
    NONE,
    TORCH_VERSION,
    Function,
    Namespace,
    Plain,
    option,
    without,
)
from obelisk_lint.semantic.symbols import Symbol

_Truth = Condition | bool  # a bool where it is the same on every stack
_LITERALS = frozenset({"str", "int", "float", "constant"})
_UNKNOWN: _Truth = UNRELATED
_OPERATORS = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}  # of the module `operator`
_FALSE = Plain("bool", False)


def condition_of(frame: Frame, index: int, equals: Plain | None = None) -> Condition:
    """When a term is true, or when it equals a constant."""
    return _as_condition(_truth(frame, index, equals))


def _as_condition(truth: _Truth) -> Condition:
    """A switch that is off today may be on tomorrow, so a constant is no guard."""
    return UNRELATED if isinstance(truth, bool) else truth


def _truth(frame: Frame, index: int, equals: Plain | None) -> _Truth:
    key = "truth", frame.call, index, equals
    return frame.module.remember(key, lambda: _work_out(frame, index, equals), _UNKNOWN)


def _work_out(frame: Frame, index: int, equals: Plain | None) -> _Truth:
    term = frame.terms[index]
    if term.kind in _LITERALS:
        return _of_constant(frame, index, equals)
    if equals is None and term.kind == "boolean":
        parts = [condition_of(frame, part) for part in term.inputs]
        return all_of(*parts) if term.name == "and" else any_of(*parts)
    if equals is None and term.kind == "unary" and term.name == "not":
        return negation(condition_of(frame, term.inputs[0]))
    followed = _follow(frame, term, index, equals)
    if equals is not None or _as_condition(followed) is not UNRELATED:
        return followed
    found = _as_written(frame, term, index)
    return followed if found is UNRELATED else found


def _of_constant(frame: Frame, index: int, equals: Plain | None) -> _Truth:
    value = frame.value(index)
    if type(value) is not Plain or (value.constant is None and value != NONE):
        return UNRELATED
    return bool(value.constant) if equals is None else value == equals


def _follow(frame: Frame, term: Term, index: int, equals: Plain | None) -> _Truth:
    """To where the value was chosen: through variables, fields, imports and calls."""
    module = frame.module
    match term.kind:
        case "format" if equals in (None, NONE):
            return equals is None
        case "captured" | "narrowed" | "declared" | "merge" if term.inputs:
            sources = term.inputs[1:] if term.kind == "declared" else term.inputs
            return _of_any(frame, sources, equals) if sources else UNRELATED
        case "choice":
            test, *branches = term.inputs
            then, otherwise = (_truth(frame, branch, equals) for branch in branches)
            return then if then == otherwise else _if(condition_of(frame, test), then, otherwise)
        case "call" if type(callee := frame.value(term.inputs[0])) is Function:
            return module.ask(Truth(callee.symbol, equals))
        case "member" | "attribute" if type(owner := frame.value(term.inputs[0])) is Namespace:
            return module.ask(Truth(Symbol(owner.path, term.name), equals, is_variable=True))
        case "attribute" if len(stores := stores_of(module, index)) == 1:
            return _as_condition(_truth(module.top, stores[0], equals))
    return UNRELATED


def _of_any(frame: Frame, sources: tuple[int, ...], equals: Plain | None) -> _Truth:
    """The one that follows the import of a plug-in, under `try`, is that backend's."""
    first, *others = (_truth(frame, source, equals) for source in sources)
    if not others:
        return first
    rest = reduce(lambda one, other: _if(UNRELATED, one, other), others)
    block = frame.terms[sources[0]].block
    is_tried = frame.module.facts.blocks[block].kind == "try"
    return _if(_imported_in(frame.module, block) if is_tried else UNRELATED, first, rest)


def _as_written(frame: Frame, term: Term, index: int) -> Condition:
    """By its value; or by its name, unless that is of one of the project's functions."""
    named = frame.terms[term.inputs[0]] if term.kind == "call" else term
    is_own = term.kind == "call" and option(frame.value(term.inputs[0]), Function)
    condition = by_name(named.name) if not is_own and named.kind != "keyword" else None
    if term.kind == "call" and (condition == NEW_ENOUGH or _compares_versions(frame, term)):
        return unread_version_test(_comparison_in(frame, term))
    if condition:
        return condition
    if term.kind == "call" and named.name == "startswith" and frame.value(index) is TORCH_VERSION:
        return OnVersion()
    if term.kind == "call" and counts_cuda_devices(frame, index):
        return HAS_CUDA_CARDS
    value = frame.value(index)
    # A flag that is sometimes just False is at most its condition.
    sometimes = without(value, _FALSE)
    return of_value(value) if sometimes == value else all_of(of_value(sometimes), UNRELATED)


def _comparison_in(frame: Frame, call: Term) -> str:
    """A helper that is given none tests for a least version."""
    given = (frame.terms[each].name for each in call.inputs[1:])
    symbols = (_OPERATORS.get(name, name) for name in given)
    return next((each for each in symbols if each.startswith(("<", ">", "=", "!"))), ">=")


def _compares_versions(frame: Frame, call: Term) -> bool:
    """As `compare_version("torch", operator.ge, "2.4")` does."""
    texts = [frame.terms[each].name for each in call.inputs[1:] if frame.terms[each].kind == "str"]
    return "torch" in texts and any(text[:1].isdigit() for text in texts)


def _if(test: Condition, then: _Truth, otherwise: _Truth) -> _Truth:
    if then == otherwise:
        return then
    if isinstance(then, bool):
        return _or(test, otherwise) if then else _and(negation(test), otherwise)
    if isinstance(otherwise, bool):
        return _or(negation(test), then) if otherwise else _and(test, then)
    return any_of(all_of(test, then), all_of(negation(test), otherwise))


def _and(one: _Truth, other: _Truth) -> _Truth:
    if isinstance(one, bool):
        return one and other
    return other and one if isinstance(other, bool) else all_of(one, other)


def _not(truth: _Truth) -> _Truth:
    return not truth if isinstance(truth, bool) else negation(truth)


def _or(one: _Truth, other: _Truth) -> _Truth:
    return _not(_and(_not(one), _not(other)))


def find_truth(module: Module, query: Truth) -> Condition:
    if query.is_variable:
        bound = module.facts.globals.get(query.symbol.name)
        return UNRELATED if bound is None else condition_of(module.top, bound, query.equals)
    facts, terms = module.facts_of(query.symbol), module.facts.terms
    function = module.term_of(query.symbol)
    returns = [
        (term.inputs[0], term.block)
        for index in range(function, facts.end)
        if (term := terms[index]).kind == "return" and module.index.function_of(index) == function
    ]
    # Falling off the end gives None, so the other results are what is listed.
    is_negated = query.equals == NONE
    takes_nothing = all(parameter.default is not None for parameter in facts.parameters)
    found: _Truth = False
    for value, block in returns if not facts.yields else ():
        truth = _truth(module.top, value, query.equals)
        way = _way_to(module, block, takes_nothing)
        found = _or(found, reduce(_and, way, _not(truth) if is_negated else truth))
    return _as_condition(_not(found) if is_negated else found)


def _way_to(module: Module, number: int, takes_nothing: bool) -> Iterator[Condition]:
    """The conditions between a function's start and a block."""
    while True:
        block = module.facts.blocks[number]
        if (plugin := _imported_in(module, number)) is not UNRELATED:
            yield plugin
        if block.kind in ("function", "module"):
            return
        if block.kind == "except":
            yield UNRELATED
        elif block.kind in ("then", "else"):
            test = condition_of(module.top, block.terms[0])
            # What a test of the machine checks first, such as a package, holds on its backend.
            if test is not UNRELATED or block.kind == "then" or not takes_nothing:
                yield test if block.kind == "then" else negation(test)
        number = block.parent


def _imported_in(module: Module, block: int) -> Condition:
    tests = map(plugin_test, module.index.imports_by_block.get(block, ()))
    return next(filter(None, tests), UNRELATED)
