"""Finds each use of a name from outside the project, with what is known of its arguments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from obelisk_lint.backends import targets
from obelisk_lint.backends.names import MEMORY_FIGURES
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.inference.classes import computes_with_tensors
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.truth import condition_of
from obelisk_lint.semantic.inference.values import (
    NONE,
    UNKNOWN,
    Built,
    Device,
    DType,
    Either,
    External,
    Function,
    Instance,
    Items,
    Method,
    Namespace,
    Packed,
    Plain,
    Tensor,
    Value,
    constant_of,
    option,
    options,
    strings_in,
)
from obelisk_lint.semantic.uses.callees import library_function
from obelisk_lint.semantic.uses.flows import argument_of, follow, is_keyed_by_cuda, keys_beside
from obelisk_lint.semantic.uses.loads import contents_of
from obelisk_lint.semantic.uses.makers import made_by
from obelisk_lint.semantic.uses.records import Given, Mention
from obelisk_lint.semantic.uses.results import result_reads
from obelisk_lint.source import Span

_MOVES = frozenset(target.device for target in targets().values())
_NVIDIA_GENERATIONS = (*range(5, 13), *range(50, 130))  # as 8, or as 80
_NVIDIA_PRODUCT = re.compile(r"\b([ABHLTV]\d{1,3}|RTX|GTX|Tesla|GeForce)\b", re.I)
_DEVICE_FACTS = ("get_device_capability", "get_device_properties")
_ONLY_LOOK = frozenset({"finfo", "isinstance", "str", "print", "format", "info", "debug"})
_CONVERTS = frozenset({"int", "float", "tuple", "min", "max"})
_COMPUTED_FROM = frozenset({"unary", "binary", "subscript", "item", "tuple", "attribute"})


class FoundMention(NamedTuple):
    mention: Mention
    term: int
    call: int | None = None


def mentions(module: Module, guards: Sequence[Guard]) -> Iterator[FoundMention]:
    """Each in the longest form that is written out."""
    finder, makes_results = _MentionFinder(module, guards), False
    for index, term in module.index.of_kind("attribute", "member", "import", "store", "call"):
        for found in finder.at(index, term):
            mention = found.mention
            mention.start, mention.end = term.start, term.end
            makes_results = makes_results or made_by(mention.name) is not None
            if devices := keys_beside(module, index):
                mention.guard = mention.guard._replace(beside=mention.guard.beside | devices)
                mention.is_keyed = is_keyed_by_cuda(module, index)
            yield found
    for index, read, call in result_reads(module, guards, makes_results):
        if call is not None:
            finder.add_arguments(read, module.facts.terms[call])
        yield FoundMention(read, index, call)


def is_operand(module: Module, value: int) -> bool:
    """Whether a value is acted on, and not just listed or shown."""
    flow = follow(module, value, lambda holder, user: False)
    calls = (argument_of(module, holder, user)[0] for holder, user in flow.uses)
    terms = module.facts.terms
    callees = {library_function(module, terms[call]) for call in calls if call is not None}
    is_a_constant = not flow.uses and bool(flow.names)
    return is_a_constant or flow.is_returned or bool(callees - _ONLY_LOOK)


def is_compared(module: Module, value: int) -> bool:
    uses = follow(module, value, lambda holder, user: False).uses
    kinds = (module.facts.terms[user].kind for _, user in uses)
    return any(kind in ("compare", "attribute", "subscript") for kind in kinds)


def _is_weighed(module: Module, figure: int) -> bool:
    """Whether a number, or one that is computed from it, is compared."""
    uses = follow(module, figure, lambda holder, user: user.kind == "binary").uses
    return any(module.facts.terms[user].kind == "compare" for _, user in uses)


def _is_only_tested(module: Module, cls: int) -> bool:
    """Whether a class only goes to `isinstance` or into a comparison, which stops nothing."""

    def is_a_test(index: int) -> bool:
        user = module.facts.terms[index]
        is_asked = user.kind == "call" and library_function(module, user) == "isinstance"
        around = (index, *module.index.users[index])
        is_required = any(each in module.index.tests_that_raise for each in around)
        return (is_asked or user.kind == "compare") and not is_required

    flow = follow(module, cls, lambda holder, user: user.kind == "tuple")
    return bool(flow.uses) and not flow.is_returned and all(is_a_test(i) for _, i in flow.uses)


class _MentionFinder:
    def __init__(self, module: Module, guards: Sequence[Guard]) -> None:
        self._module = module
        self._frame = module.top
        self._terms = module.facts.terms
        self._guards = guards

    def at(self, index: int, term: Term) -> Sequence[FoundMention]:
        found = []
        if term.kind == "store":
            for owner in _library_names(self._frame.value(term.inputs[0])):
                name, value = f"{owner}.{term.name}", self._given(term.inputs[1], term)
                span, guard = self._span(term), self._guards[term.block]
                found.append(FoundMention(Mention(span, name, guard, "write", {0: value}), index))
        elif term.kind == "call":
            if self._terms[term.inputs[0]].kind != "attribute":
                for name in self._called_names(term.inputs[0]):
                    found.append(FoundMention(self._mention(index, name, index), index, index))
        elif term.start < term.end:
            for name in self._names(index, term):
                calls = self._module.index.calls_of(index)
                call = next(calls, None) if term.kind == "attribute" else None
                if call is not None or not (
                    self._is_a_field(term, name) or self._goes_on(index, term)
                ):
                    found.append(FoundMention(self._mention(index, name, call), index, call))
        return found

    def _called_names(self, callee: int) -> list[str]:
        term = self._terms[callee]
        if term.kind == "call" and library_function(self._module, term) == "getattr":
            method = self._terms[term.inputs[-1]]
            if len(term.inputs) == 3 and method.matches("str", "cuda"):
                return ["torch.Tensor.cuda"]
        return _library_names(self._frame.value(callee))

    def _is_a_field(self, term: Term, name: str) -> bool:
        """`args.cuda` is one, unless it is called or belongs to the class itself."""
        is_a_move = term.name in _MOVES and name == f"torch.Tensor.{term.name}"
        return is_a_move and type(self._frame.value(term.inputs[0])) is not External

    def _names(self, index: int, term: Term) -> list[str]:
        value = self._frame.value(index)
        if type(value) is Method and type(value.receiver) is Tensor:
            return [f"torch.Tensor.{value.name}"]
        if names := _library_names(value):
            is_passed_on = term.kind == "member" and option(
                self._frame.value(term.inputs[0]), Namespace
            )
            return [] if is_passed_on else names  # the module that names it answers for it
        if term.kind == "import":
            return []
        owners = options(self._frame.value(term.inputs[0])) or (UNKNOWN,)
        if type(value) is DType and value.name and type(owners[0]) is External:
            return [f"torch.{term.name}"]
        if type(owners[0]) is Tensor and owners[0].sure and value is UNKNOWN:
            return [f"torch.Tensor.{term.name}"]  # one that today's PyTorch no longer has
        if term.name == "compile" and all(_is_a_module(self._module, each) for each in owners):
            return [] if type(value) is Function else ["torch.nn.Module.compile"]
        if term.kind != "attribute" or term.name.removeprefix("is_") not in _MOVES:
            return []
        # Whatever has these is a tensor, or moves like one.
        is_own = type(value) is Function or any(type(each) is Namespace for each in owners)
        is_field = term.name not in _MOVES and any(type(each) is Instance for each in owners)
        return [] if is_own or is_field else [f"torch.Tensor.{term.name}"]

    def _goes_on(self, index: int, term: Term) -> bool:
        """Whether a name only starts a longer one: `a.b` of `a.b.c` or of `from a.b import c`."""
        users = [self._terms[user] for user in self._module.index.users[index]]
        if term.kind == "import":
            return bool(users) and all(user.kind == "member" for user in users)
        return term.kind == "attribute" and any(
            user.kind in ("attribute", "store") and user.start == term.start for user in users
        )

    def _mention(self, index: int, name: str, call: int | None) -> Mention:
        term = self._terms[index]
        mention = Mention(self._span(term), name, self._guards[term.block])
        if term.kind in ("import", "member"):
            mention.use = "import"
        elif call is not None:
            mention.use, mention.via_import = "call", call == index
            entry = self._module.atlas.lookup(name)
            if entry is None or entry.role == "helper":
                self.add_arguments(mention, self._terms[call])
        if call is not None and name.endswith(_DEVICE_FACTS):
            self._follow_fact(mention, call)
        elif call is not None and name.endswith("get_device_name"):
            self._follow_name(mention, call)
        elif name.endswith(("Backend.NCCL", "ProfilerActivity.CUDA")):
            mention.is_operand = is_operand(self._module, index) or not is_compared(
                self._module, index
            )
        elif call is None and name.startswith("torch.cuda.") and name.endswith("Tensor"):
            mention.is_operand = not _is_only_tested(self._module, index)
        elif call is not None and name.startswith(MEMORY_FIGURES):
            mention.is_operand = _is_weighed(self._module, call)
        elif name.startswith("torch.float8"):
            mention.is_operand = is_operand(self._module, index)
        elif call is not None and name in ("torch.load", "torch.jit.load"):
            mention.loads = contents_of(self._module, call)
        elif term.kind == "member" and ".amp." in name:
            mention.is_operand = bool(follow(self._module, index, lambda holder, user: False).uses)
        return mention

    def add_arguments(self, mention: Mention, call: Term) -> None:
        arguments: dict[int | str, Given] = {}
        for position, index in enumerate(call.inputs[1:]):
            term = self._terms[index]
            if term.kind == "keyword":
                arguments[term.name] = self._given(term.inputs[0], term)
            elif term.kind == "star":
                mention.has_star = True
            elif not mention.has_star:
                arguments[position] = self._given(index, call)
        mention.arguments = arguments

    def _given(self, index: int, written_in: Term) -> Given:
        value, term = self._frame.value(index), self._terms[index]
        found = [part for each in options(value) for part in _contents(each)]
        constants = [
            v.constant for v in found if type(v) is Plain and (v.constant is not None or v == NONE)
        ]
        constants += [v.type for v in found if type(v) is Device and v.type]
        names = [v.name for v in found if type(v) is External]
        names += [f"torch.{v.name}" for v in found if type(v) is DType and v.name]
        is_inline = written_in.start <= term.start < term.end <= written_in.end
        written = term if is_inline else written_in
        return Given(
            self._span(written),
            tuple(constants),
            tuple(names),
            exact=len(constants) + len(names) == len(found) > 0,
            condition=condition_of(self._frame, index),
            text=self._module.source.text[written.start : written.end],
            expression=index,
        )

    def _follow_fact(self, mention: Mention, result: int) -> None:
        is_properties = mention.name.endswith("properties")

        def carries(holder: int, user: Term) -> bool:
            if user.kind == "attribute":
                return user.name in ("major", "minor")
            if user.kind == "call":
                return library_function(self._module, user) in _CONVERTS
            return user.kind in _COMPUTED_FROM and not (is_properties and holder == result)

        flow = follow(self._module, result, carries)
        uses = flow.uses
        is_shown = all(
            user.kind == "format"
            or (user.kind == "call" and library_function(self._module, user) in _ONLY_LOOK)
            for user in (self._terms[each] for _, each in uses)
        )
        mention.is_operand = flow.is_returned or not (uses and is_shown)
        compares = sorted(user for _, user in uses if self._terms[user].kind == "compare")
        ordered = [
            self._terms[user] for user in compares if not self._terms[user].name.startswith("is")
        ]
        if not mention.name.startswith("torch.cuda."):
            ordered = list(filter(self._names_a_generation, ordered))
        mention.compared_at = tuple(dict.fromkeys(map(self._span, ordered)))

    def _names_a_generation(self, comparison: Term) -> bool:
        values = (_contents(self._frame.value(side)) for side in comparison.inputs)
        return any(items and constant_of(items[0]) in _NVIDIA_GENERATIONS for items in values)

    def _follow_name(self, mention: Mention, result: int) -> None:
        """To the tests for one of NVIDIA's products, as `"A100" in name` is."""

        def carries(holder: int, user: Term) -> bool:
            return user.kind in ("attribute", "call") and holder == user.inputs[0]

        for _, user in follow(self._module, result, carries).uses:
            term = self._terms[user]
            texts = (text for side in term.inputs for text in strings_in(self._frame.value(side)))
            if term.kind == "compare" and any(map(_NVIDIA_PRODUCT.search, texts)):
                mention.compared_at += (self._span(term),)

    def _span(self, term: Term) -> Span:
        return self._module.source.span(term.start, term.end)


def _library_names(value: Value) -> list[str]:
    if type(value) is not Either:
        return (
            [value.name]
            if type(value) is External and not value.name.startswith("builtins.")
            else []
        )
    choices = [each for each in value.options if each != NONE]
    names = [each.name for each in choices if type(each) is External]
    # Of a variable that holds one backend's module or another's, the assignments are what count.
    skipped = ("builtins.", "torch.cuda.") if len(choices) > 1 else "builtins."
    return [name for name in names if not name.startswith(skipped)]


def _is_a_module(module: Module, value: Value) -> bool:
    return type(value) in (Built, Packed) or (
        type(value) is Instance and computes_with_tensors(module, value.of)
    )


def _contents(value: Value) -> tuple[Value, ...]:
    return (value.fixed or options(value.element)) if type(value) is Items else (value,)
