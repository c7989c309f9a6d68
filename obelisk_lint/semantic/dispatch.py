"""Tells a local table of functions, all of whose calls are in sight, from one that is handed on."""

from __future__ import annotations

from collections.abc import Iterator

from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.values import Value, is_open, options


def is_only_dispatched(module: Module, pair: int, entry: Value) -> bool:
    """Whether an entry of a dictionary is reached by nothing but `table[key](...)`."""
    terms = module.facts.terms
    (table,) = module.index.users[pair]
    if terms[table].kind != "dict" or module.top.value(terms[pair].inputs[1]) != entry:
        return False
    for look_up in _first_operand_of(module, table):
        if look_up is None or terms[look_up].kind != "subscript":
            return False
        found = module.top.value(look_up)
        if is_open(found) and entry not in options(found):
            return False
        calls = _first_operand_of(module, look_up)
        if not all(call is not None and terms[call].kind == "call" for call in calls):
            return False
    return True


def _first_operand_of(module: Module, start: int) -> Iterator[int | None]:
    """The terms that use a value so. None stands for any other use, and for code out of sight."""
    index, terms = module.index, module.facts.terms
    aliases, function = index.aliases(start), index.function_of(start)
    if function is None or module.facts.functions[function].yields:
        yield None
    for alias in aliases:
        if alias in index.exported_names or alias in index.defaults or alias in index.decorated:
            yield None
        for user in index.users[alias]:
            if user not in aliases:
                yield None if alias in terms[user].inputs[1:] else user
