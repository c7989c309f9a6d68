"""The guard that each block of a module runs under."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from obelisk_lint.languages.python.facts import Block, Term
from obelisk_lint.semantic.guards import (
    UNGUARDED,
    UNRELATED,
    Branch,
    Condition,
    Guard,
    Switch,
    closed,
    negation,
)
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.symbolic import variable_at
from obelisk_lint.semantic.inference.truth import condition_of
from obelisk_lint.semantic.inference.values import External, constant_of, option
from obelisk_lint.semantic.symbols import Symbol

_ABOUT_DTYPE = frozenset({"dtype", "is_floating_point", "is_complex", "element_size"})
_ABOUT_RANK = frozenset({"ndim", "dim", "ndimension", "shape"})
_ABOUT_THE_MACHINE = frozenset({"is_available", "device_count"})
_CONSTANTS = frozenset({"str", "constant"})
_UNRELATED_BRANCH = Branch(UNRELATED, frozenset())

_Run = tuple[int, int, int]  # the same for branches that are one choice


class Inspected(NamedTuple):
    """What the branches around a block have looked at."""

    dtype: bool = False
    rank: bool = False
    variables: frozenset[Symbol] = frozenset()


NOT_INSPECTED = Inspected()


def guards_of(module: Module) -> list[Guard]:
    """Within the file. What callers add comes when the files are linked."""
    blocks = module.facts.blocks
    guards = [UNGUARDED]
    for number, block in enumerate(blocks[1:], 1):
        guard = guards[block.parent]
        if block.kind in ("then", "else"):
            branch = branch_into(module, number)
            if branch.demands_a_card and guard.catches:
                branch = branch._replace(demands_a_card=False)
            guard = guard.along(branch)
            if block.terms[0] not in module.index.tests_that_raise:
                switches = tuple(_switches(module, block.terms[0], block.kind == "then"))
                if switches or not guard.conditional:
                    guard = guard._replace(conditional=True, switches=guard.switches + switches)
        elif block.kind == "function":  # it is called after the `try` around it has ended
            guard = guard._replace(catches=frozenset()) if guard.catches else guard
        elif block.kind != "annotation" and (caught := _caught(module, block)):
            is_narrow = block.kind == "except" and caught <= {"AttributeError", "TypeError"}
            recovers = is_narrow and block.terms[0] in _handlers_of_pytorch(module)
            guard = guard._replace(
                catches=guard.catches | caught,
                recovers=recovers or guard.recovers,
                is_the_last_try=block.kind == "except" and not guard.catches,
            )
        guards.append(guard)
    return guards


def branch_into(module: Module, number: int) -> Branch:
    """For a block that is one side of a test."""
    block = module.facts.blocks[number]
    test = block.terms[0]
    condition = _condition(module, test)
    if condition is UNRELATED:
        return _UNRELATED_BRANCH
    span = module.source.span(module.facts.terms[test].start, module.facts.terms[test].end)
    if test not in module.index.tests_that_raise:  # after which all the program would be hidden
        condition = closed(condition)
    refuses = module.index.tests_that_raise.get(test) == (block.kind == "else")
    return Branch(
        condition if block.kind == "then" else negation(condition),
        _backends_by_block(module).get(number, frozenset()),
        span.rows,
        refuses,
        demands_a_card=refuses and _asks_for_a_card(module, test),
    )


def _asks_for_a_card(module: Module, test: int) -> bool:
    terms, origin = module.facts.terms, module.index.origin
    written = _parts(terms, origin(test))
    held = (
        part for each in written for i in terms[each].inputs for part in _parts(terms, origin(i))
    )
    return any(terms[part].name in _ABOUT_THE_MACHINE for part in held)


def _switches(module: Module, test: int, outcome: bool) -> Iterator[Switch]:
    """The tests of parameters that have a known outcome in a branch."""
    terms = module.facts.terms
    term = terms[test]
    if test in module.index.tests_that_raise:
        return
    if term.kind == "unary" and term.name == "not":
        yield from _switches(module, term.inputs[0], not outcome)
    elif term.kind == "boolean" and outcome == (term.name == "and"):
        for part in term.inputs:
            yield from _switches(module, part, outcome)
    elif term.kind == "compare" and term.name in ("==", "!=", "is", "is not"):
        variable, other = variable_at(module, term.inputs[0]), terms[term.inputs[1]]
        if variable and other.kind in _CONSTANTS:
            equals = (constant_of(module.top.value(term.inputs[1])),)
            yield Switch(variable, equals, outcome == (term.name in ("==", "is")))
    elif variable := variable_at(module, test):
        yield Switch(variable, None, outcome)


def inspected_by_block(module: Module) -> list[Inspected]:
    """A test that stops the program says what callers must pass, and keeps none of them away."""

    def collect() -> list[Inspected]:
        found, by_test = [NOT_INSPECTED], cache(partial(_inspected_by, module))
        raising = module.index.tests_that_raise
        for block in module.facts.blocks[1:]:
            outer = found[block.parent]
            is_a_branch = block.kind in ("then", "else") and block.terms[0] not in raising
            if is_a_branch and (own := by_test(block.terms[0])) != NOT_INSPECTED:
                outer = Inspected(
                    outer.dtype or own.dtype,
                    outer.rank or own.rank,
                    outer.variables | own.variables,
                )
            found.append(outer)
        return found

    return module.remember("inspected", collect, [])


def _inspected_by(module: Module, test: int) -> Inspected:
    terms, names, variables = module.facts.terms, set(), set[Symbol]()
    for part in _parts(terms, module.index.origin(test)):
        term = terms[part]
        if term.kind == "attribute":
            names.add(term.name)
        elif term.kind == "compare" and not term.name.startswith("is"):
            variables.update(filter(None, [variable_at(module, side) for side in term.inputs]))
    return Inspected(bool(names & _ABOUT_DTYPE), bool(names & _ABOUT_RANK), frozenset(variables))


def stops_without_cuda(module: Module, test: int) -> bool:
    """As `assert x.is_cuda` does, and `assert not x.is_cuda` does not."""
    outcome, condition = module.index.tests_that_raise.get(test), _condition(module, test)
    if outcome is None or _is_in_a_handler(module, test):
        return False
    return UNGUARDED.within(condition if outcome else negation(condition)).runs_as_written(None)


def _is_in_a_handler(module: Module, test: int) -> bool:
    """There a test only decides whether to recover: something else has failed already."""
    blocks = module.facts.blocks
    block = blocks[module.facts.terms[test].block]
    while block.kind not in ("module", "function", "except"):
        block = blocks[block.parent]
    return block.kind == "except"


def backends_by_test(module: Module) -> Mapping[int, frozenset[str]]:
    """For each branch's test, the backends that it and the tests beside it name."""

    def collect() -> dict[int, frozenset[str]]:
        found: defaultdict[int, frozenset[str]] = defaultdict(frozenset)
        for number, named in _backends_by_block(module).items():
            found[module.facts.blocks[number].terms[0]] |= named
        return dict(found)

    nothing_yet: dict[int, frozenset[str]] = {}
    return module.remember("backends_by_test", collect, nothing_yet)


def _backends_by_block(module: Module) -> Mapping[int, frozenset[str]]:
    """The same for each side of a test. A flag is one test, which many branches may ask."""

    def collect() -> dict[int, frozenset[str]]:
        blocks = enumerate(module.facts.blocks)
        tests = {number: b.terms[0] for number, b in blocks if b.kind in ("then", "else")}
        named = {test: _condition(module, test).backends() for test in set(tests.values())}
        runs = _runs(module, {n: test for n, test in tests.items() if named[test]}, named)
        by_run: defaultdict[_Run, frozenset[str]] = defaultdict(frozenset)
        for number, run in runs.items():
            by_run[run] |= named[tests[number]]
        return {number: by_run[run] for number, run in runs.items()}

    nothing_yet: dict[int, frozenset[str]] = {}
    return module.remember("backends_by_block", collect, nothing_yet)


def _runs(module: Module, naming: Mapping[int, int], tests: Iterable[int]) -> dict[int, _Run]:
    """Branches are beside one another if they fork from one block with no work in between."""
    if not naming:
        return {}
    terms, blocks = module.facts.terms, module.facts.blocks
    forks, homes = _forks(blocks), [0]
    for number, block in enumerate(blocks[1:], 1):
        homes.append(homes[block.parent] if block.kind == "else" else number)
    asked = {index for test in tests for index in _parts(terms, test)}
    # Blocks are numbered as they open, so the latest of them says when a call is made.
    work: defaultdict[int, list[int]] = defaultdict(list)
    latest = 0
    for index, term in enumerate(terms):
        latest = max(latest, term.block)
        if term.kind == "call" and index not in asked:
            work[homes[term.block]].append(latest)
    runs: dict[int, _Run] = {}
    opened: dict[tuple[int, int], int] = {}  # the first side of a test, by the block around it
    asked_in: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)
    repeats: Counter[int] = Counter()
    for number, test in naming.items():
        fork, then = forks[number], opened.pop((test, blocks[number].parent), None)
        if then is not None and blocks[number].kind == "else":
            runs[number] = runs[then]
            continue
        position = bisect_left(work[fork], number)
        if blocks[number].kind == "then":
            opened[test, blocks[number].parent] = number
            if (test, position) in asked_in[fork]:  # to ask a flag again starts another choice
                repeats[fork] += 1
                asked_in[fork].clear()
            asked_in[fork].add((test, position))
        runs[number] = fork, position, repeats[fork]
    return runs


def _parts(terms: Sequence[Term], index: int) -> list[int]:
    """An expression and those that are written inside it."""
    found = [index]
    for outer in found:
        whole = terms[outer]
        for part in whole.inputs:
            if part < outer and whole.start <= terms[part].start < terms[part].end <= whole.end:
                found.append(part)
    return found


def _condition(module: Module, test: int) -> Condition:
    return module.remember(("condition", test), lambda: condition_of(module.top, test), UNRELATED)


def _forks(blocks: Sequence[Block]) -> list[int]:
    """For each branch, the block in which its whole chain of `if` and `elif` stands."""
    forks = [0]
    for block in blocks[1:]:
        forks.append(forks[block.parent] if blocks[block.parent].kind == "else" else block.parent)
    return forks


def _handlers_of_pytorch(module: Module) -> set[int]:
    """The exceptions that are caught around a use of PyTorch, which an old one may not allow."""

    def collect() -> set[int]:
        blocks, found = module.facts.blocks, set[int]()
        for _, term in module.index.of_kind("attribute", "member", "call"):
            block = blocks[term.block]
            while block.kind not in ("module", "function", "try"):
                block = blocks[block.parent]
            if block.kind == "try" and any(_is_pytorchs(module, i) for i in term.inputs[:2]):
                found.update(block.terms)
        return found

    return module.remember("handlers of PyTorch", collect, set())


def _is_pytorchs(module: Module, index: int) -> bool:
    named = option(module.top.value(index), External)
    return named is not None and named.name.partition(".")[0] == "torch"


def _caught(module: Module, block: Block) -> frozenset[str]:
    terms = module.facts.terms
    if block.kind in ("try", "except"):
        handled = block.terms
    elif block.kind == "with" and (manager := terms[block.terms[0]]).kind == "call":
        handled = manager.inputs[1:] if terms[manager.inputs[0]].name == "suppress" else ()
    else:
        return frozenset()
    if block.kind == "try":
        handled = tuple(index for index in handled if index not in module.index.raised_again)
    groups = [terms[index].inputs if terms[index].kind == "tuple" else [index] for index in handled]
    return frozenset(terms[index].name for group in groups for index in group)
