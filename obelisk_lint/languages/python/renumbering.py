"""The facts of a definition, for a table in which its terms have other numbers."""

from __future__ import annotations

from collections.abc import Callable

from obelisk_lint.languages.python.facts import ClassFacts, FunctionFacts, ParameterFacts


def renumbered_function(function: FunctionFacts, number: Callable[[int], int]) -> FunctionFacts:
    def maybe(term: int | None) -> int | None:
        return None if term is None else number(term)

    def parameter(each: ParameterFacts) -> ParameterFacts:
        name, term, mode = each.name, number(each.term), each.mode
        annotation, default = maybe(each.annotation), maybe(each.default)
        return ParameterFacts(name, term, mode, annotation, default, each.documented_tensor)

    return FunctionFacts(
        number(function.end - 1) + 1,
        function.stop,
        maybe(function.owner),
        tuple(map(parameter, function.parameters)),
        tuple(map(number, function.decorators)),
        maybe(function.annotation),
        tuple(map(number, function.returns)),
        tuple(map(number, function.yields)),
    )


def renumbered_class(cls: ClassFacts, number: Callable[[int], int]) -> ClassFacts:
    return ClassFacts(
        tuple(map(number, cls.bases)),
        tuple(map(number, cls.decorators)),
        {name: number(term) for name, term in cls.members.items()},
        {name: tuple(map(number, stores)) for name, stores in cls.fields.items()},
    )
