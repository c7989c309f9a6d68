"""Look-ups over one file's facts, each built when it is first needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain

from obelisk_lint.languages.python.facts import Block, Facts, ParameterFacts, Term, TermKind

_VARIABLES = frozenset({"merge", "captured", "narrowed"})
_LONGEST_CHAIN = 100
_MAIN_TEST = frozenset({"__name__", "__main__"})


class FactsIndex:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    @cached_property
    def _by_kind(self) -> Mapping[TermKind, Sequence[int]]:
        found = defaultdict(list)
        for index, term in enumerate(self._facts.terms):
            found[term.kind].append(index)
        return dict(found)

    @cached_property
    def users(self) -> Sequence[Sequence[int]]:
        """For each term, those that have it as an input."""
        users: list[list[int]] = [[] for _ in self._facts.terms]
        for index, term in enumerate(self._facts.terms):
            for source in term.inputs:
                users[source].append(index)
        return users

    @cached_property
    def attributes(self) -> Mapping[str, Sequence[int]]:
        """The terms that read an attribute, by its name."""
        named = defaultdict(list)
        for index, term in self.of_kind("attribute"):
            named[term.name].append(index)
        return dict(named)

    @cached_property
    def tests(self) -> frozenset[int]:
        """The terms that some branch takes as true or false."""
        blocks = self._facts.blocks
        return frozenset(test for b in blocks if b.kind in ("then", "else") for test in b.terms)

    @cached_property
    def governing(self) -> frozenset[int]:
        """The terms that some block depends on, as a test or a context manager does."""
        return frozenset(term for block in self._facts.blocks for term in block.terms)

    @cached_property
    def tests_that_raise(self) -> Mapping[int, bool]:
        """Those of which one outcome stops the program, each with that outcome."""
        outcomes: defaultdict[int, set[bool]] = defaultdict(set)
        for block in (self._facts.blocks[term.block] for _, term in self.of_kind("raise")):
            if block.kind in ("then", "else"):
                outcomes[block.terms[0]].add(block.kind == "then")
        # What follows an `if` that raises is its `else`, and may end in a `raise` of its own.
        return {test: max(found) for test, found in outcomes.items()}

    @cached_property
    def raised_again(self) -> frozenset[int]:
        """The exceptions whose handler does nothing in the end but stop the program."""
        raising = (self._facts.blocks[term.block] for _, term in self.of_kind("raise"))
        return frozenset(block.terms[0] for block in raising if block.kind == "except")

    @cached_property
    def parameters(self) -> Mapping[int, tuple[int, ParameterFacts]]:
        """For each `parameter` term, its function and its description."""
        return {
            parameter.term: (index, parameter)
            for index, function in self._facts.functions.items()
            for parameter in function.parameters
        }

    @cached_property
    def defaults(self) -> Mapping[int, Sequence[int]]:
        """For each term, the parameters that have it as their default."""
        found = defaultdict(list)
        for _, parameter in self.parameters.values():
            if parameter.default is not None:
                found[parameter.default].append(parameter.term)
        return dict(found)

    @cached_property
    def decorated(self) -> Mapping[int, int]:
        """For each decorator, its function or class."""
        functions, classes = self._facts.functions.items(), self._facts.classes.items()
        return {
            **{decorator: term for term, each in functions for decorator in each.decorators},
            **{decorator: term for term, each in classes for decorator in each.decorators},
        }

    @cached_property
    def exported_names(self) -> Mapping[int, Sequence[str]]:
        """For each term, the names that the module or a class has for it."""
        found = defaultdict(list)
        for names in (self._facts.globals, *(cls.members for cls in self._facts.classes.values())):
            for name, term in names.items():
                found[term].append(name)
        return dict(found)

    @cached_property
    def _functions_of_blocks(self) -> Sequence[int | None]:
        functions: list[int | None] = [None]
        for block in self._facts.blocks[1:]:
            functions.append(
                block.terms[0] if block.kind == "function" else functions[block.parent]
            )
        return functions

    @cached_property
    def settings_blocks(self) -> Sequence[int]:
        """For each block, the nearest module, function or `with`, which may switch things."""
        nearest: list[int] = []
        for number, block in enumerate(self._facts.blocks):
            is_one = block.kind in ("module", "function", "with")
            nearest.append(number if is_one else nearest[block.parent])
        return nearest

    @cached_property
    def packages(self) -> frozenset[str]:
        """The top-level packages that the file imports."""
        return frozenset(term.name.partition(".")[0] for _, term in self.of_kind("import"))

    @cached_property
    def imports_by_block(self) -> Mapping[int, Sequence[str]]:
        found = defaultdict(list)
        for _, term in self.of_kind("import"):
            found[term.block].append(term.name)
        return dict(found)

    @cached_property
    def first_binding(self) -> Mapping[str, int]:
        """For each name, the first class whose body binds it."""
        classes = sorted(self._facts.classes.items(), reverse=True)
        return {name: term for term, cls in classes for name in cls.members}

    @cached_property
    def first_storing(self) -> Mapping[str, int]:
        """For each name, the first class whose methods store it on `self`."""
        classes = sorted(self._facts.classes.items(), reverse=True)
        return {name: term for term, cls in classes for name in cls.fields}

    def of_kind(self, *kinds: TermKind) -> Iterator[tuple[int, Term]]:
        """These terms with their indices, in order."""
        found = sorted(chain.from_iterable(self._by_kind.get(kind, ()) for kind in kinds))
        return zip(found, map(self._facts.terms.__getitem__, found), strict=True)

    def function_of(self, index: int) -> int | None:
        """The innermost function that a term belongs to."""
        term = self._facts.terms[index]
        if term.kind == "parameter":
            return self.parameters[index][0]
        return self._functions_of_blocks[term.block]

    def branches_around(self, term: Term) -> Iterator[Block]:
        """Those in a term's own function, from the inside out."""
        block = self._facts.blocks[term.block]
        while block.kind not in ("module", "function"):
            if block.kind in ("then", "else"):
                yield block
            block = self._facts.blocks[block.parent]

    def is_conditional(self, index: int) -> bool:
        """Whether a term's function can run to its end without it."""
        around = self.branches_around(self._facts.terms[index])
        return any(each.terms[0] not in self.tests_that_raise for each in around)

    def has_a_main_test(self) -> bool:
        return any(map(self.is_main_test, self.tests))

    def is_main_test(self, test: int) -> bool:
        terms = self._facts.terms
        is_equality = terms[test].matches("compare", "==")
        return is_equality and {terms[i].name for i in terms[test].inputs} == _MAIN_TEST

    def calls_of(self, callee: int) -> Iterator[int]:
        terms = self._facts.terms
        for user in self.users[callee]:
            if terms[user].kind == "call" and terms[user].inputs[0] == callee:
                yield user

    def aliases(self, index: int) -> list[int]:
        """A term, and every variable that can hold its value unchanged."""
        terms, found, seen = self._facts.terms, [index], {index}
        for alias in found:
            for user in self.users[alias]:
                if user not in seen and terms[user].kind in ("merge", "captured", "choice"):
                    seen.add(user)
                    found.append(user)
        return found

    def origin(self, index: int) -> int:
        """Looks through the variables that have only one source."""
        terms = self._facts.terms
        term, steps = terms[index], 0
        # `x = x` in a loop leads nowhere.
        while term.kind in _VARIABLES and len(term.inputs) == 1 and steps < _LONGEST_CHAIN:
            index, steps = term.inputs[0], steps + 1
            term = terms[index]
        return index
