"""Tells calls of libraries from calls of the project's own code, whose names mean nothing."""

from __future__ import annotations

import re
from collections.abc import Iterator

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.inference.classes import inherits
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.values import Class, External, Function, option, options

_LOGS = re.compile(r"p?print|warn\w*|info|debug")  # `error` may stop the program


def library_function(module: Module, call: Term) -> str:
    """The last word of what a call runs, or "" if that is the project's own or a variable."""
    callee = call.inputs[0]
    term, value = module.facts.terms[callee], module.top.value(callee)
    if external := option(value, External):
        return external.name.rpartition(".")[2]
    if term.kind != "attribute" or is_own(module, callee):
        return ""
    return term.name


def external_names(module: Module, index: int) -> list[str]:
    return [each.name for each in options(module.top.value(index)) if type(each) is External]


def is_own(module: Module, index: int) -> bool:
    """Whether a term is a function or a class of the project."""
    return not {Function, Class}.isdisjoint(map(type, options(module.top.value(index))))


def method_owner(module: Module, function: int | None) -> Class | None:
    owner = None if function is None else module.facts.functions[function].owner
    return None if owner is None else option(module.top.value(owner), Class)


def is_in_a_dataset(module: Module, term: int) -> bool:
    cls = method_owner(module, module.index.function_of(term))
    return cls is not None and inherits(module, cls, "torch.utils.data.")


def is_forward(module: Module, function: int) -> bool:
    """Whether PyTorch runs this function when a module, or an autograd function, is called."""
    is_named = module.facts.terms[function].name == "forward"
    owner = method_owner(module, function) if is_named else None
    return owner is not None and inherits(module, owner, ("torch.nn.", "torch.autograd."))


def logs(module: Module, term: Term) -> bool:
    """Whether a term is a call that prints, warns or logs."""
    return term.kind == "call" and _LOGS.fullmatch(library_function(module, term)) is not None


def sources(module: Module, index: int) -> Iterator[int]:
    """The terms whose value a variable can hold."""
    terms, found = module.facts.terms, [index]
    for each in found:
        kind, inputs = terms[each].kind, terms[each].inputs
        if kind in ("merge", "captured", "narrowed", "choice"):
            found += (source for source in inputs[kind == "choice" :] if source not in found)
        else:
            yield each


def own_calls(module: Module) -> list[int]:
    """The calls of the project's functions that a branch tests, or that take no argument.

    What other calls return is seldom needed, and working it out would slow every file down.
    """
    terms, index = module.facts.terms, module.index
    tested = list(index.tests)
    seen = set(tested)
    for each in tested:
        if terms[each].kind in ("boolean", "unary", "merge", "captured", "narrowed"):
            parts = set(terms[each].inputs) - seen
            seen |= parts
            tested += parts
    return [
        number
        for number, term in index.of_kind("call")
        if (number in seen or (len(term.inputs) == 1 and index.users[number]))
        and type(module.top.value(term.inputs[0])) is Function
    ]
