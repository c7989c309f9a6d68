"""Finds the strings that name a device or a library of collectives, and where they go."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from obelisk_lint.backends import backends
from obelisk_lint.backends.spellings import backend_spelled
from obelisk_lint.frameworks.matching import settings_taken_by
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.inference.binding import (
    bind,
    gather_call,
    parameter_for,
    possible_calls,
    resolved_calls,
    runs_as,
)
from obelisk_lint.semantic.inference.conditions import device_type, is_a_device
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.symbolic import variable_at
from obelisk_lint.semantic.inference.values import (
    UNKNOWN,
    Device,
    Namespace,
    Plain,
    constant_of,
    option,
    options,
    strings_in,
)
from obelisk_lint.semantic.symbols import Symbol
from obelisk_lint.semantic.uses.callees import external_names, library_function, sources
from obelisk_lint.semantic.uses.flows import (
    ValueFlow,
    argument_of,
    follow,
    for_each_card,
    is_keyed_by_cuda,
    is_last_resort,
    is_only_a_map_location,
    keys_beside,
)
from obelisk_lint.semantic.uses.libraries import libraries
from obelisk_lint.semantic.uses.purposes import Purposes
from obelisk_lint.semantic.uses.records import ACCELERATOR, ANY_ANSWER, MADE_DEVICE, Role, Spelling

_JOINS_AN_INDEX = re.compile(r"(\{0?\}|%s):(\{\w*\}|%[dsi]|\d+)|:")
_SAYS_DEVICE = re.compile(
    r"device|backend|map_location|accelerator|tensor_?type|(^|_)(dev|gpu)$", re.I
)
_TAKES_DEVICE = frozenset({"to", "type", "to_empty", "pin_memory"})
_HAS_DEFAULT = frozenset({"get", "getenv", "getattr", "pop", "setdefault"})
_READS_TEXT = re.compile(
    r"print|log|warn|info|debug|error|exception|format|join|path|open|attr|replace|split|strip"
    r"|append|write|search|match|find|index|count|endswith|skip|mark|import|require|register|^get$",
    re.I,
)
_SAYS_TEXT = re.compile(r"msg|message|text|name|key|path|label|tag|prefix|suffix", re.I)
_SHORT_NAME = 6  # one like `d`, `kind` or `where` does not say that it is something else
_CONTAINERS = frozenset({"tuple", "list", "set"})
_PARTS = frozenset({"element", "item", "star", "comprehension", "dict"})


def spellings(
    module: Module, guards: Sequence[Guard], purposes: Purposes, calls: Sequence[int]
) -> Iterator[Spelling]:
    """`calls` are those of the project's functions whose result may be such a string."""
    for index, term in module.index.of_kind("str", "member", "attribute"):
        if term.kind == "str":
            named = backend_spelled(term.name)
            if named and (whole := _whole_string(module, index)) is not None:
                tracker = _Tracker(module, whole, named)
                yield tracker.spelling(term, guards, purposes)
        elif text := _imported_text(module, index):
            yield from _first_use(module, index, text, guards)
    for call in calls:
        result = constant_of(module.top.value(call))
        if type(result) is str and _is_imported(module, module.facts.terms[call].inputs[0]):
            yield from _first_use(module, call, result, guards)


def _as_cuda(text: str, backend: str) -> str:
    if collectives := backends()[backend].collectives:
        text = text.replace(collectives, "nccl").replace(collectives.upper(), "NCCL")
    return text.replace(backend, "cuda")


def _first_use(
    module: Module, index: int, text: str, guards: Sequence[Guard]
) -> Iterator[Spelling]:
    """For a string that is written in another file, this file's first use stands in."""
    if not (named := backend_spelled(text)):
        return
    terms, backend = module.facts.terms, named
    tracker = _Tracker(module, index, backend)
    if not (used := [terms[user] for user in tracker.used]):
        return
    spans = [module.source.span(term.start, term.end) for term in used]
    yield Spelling(
        spans[0],
        backend=backend,
        kind="constant",
        name=_as_cuda(text, backend),
        start=used[0].start,
        end=used[0].end,
        block=used[0].block,
        guard=guards[used[0].block],
        text=text,
        role="used",
        used_at=tuple(spans[1:]),
        takers=frozenset(tracker.takers),
    )


def _is_imported(module: Module, index: int) -> bool:
    term = module.facts.terms[module.index.origin(index)]
    is_a_member = term.kind in ("member", "attribute")
    return is_a_member and type(module.top.value(term.inputs[0])) is Namespace


def _whole_string(module: Module, index: int) -> int | None:
    """The f-string that a literal starts, or the literal; None if it is only a part."""
    terms = module.facts.terms
    if (joined := _joined_with_an_index(module, index)) is not None:
        return joined
    for user in module.index.users[index]:
        if (
            terms[user].kind == "format"
            and terms[user].start <= terms[index].start < terms[user].end
        ):
            return user if terms[user].inputs[0] == index else None
    return index


def _joined_with_an_index(module: Module, index: int) -> int | None:
    """`"{}:{}".format("cuda", n)`, `"%s:%d" % ("cuda", n)` or `":".join(["cuda", n])`."""
    terms, users = module.facts.terms, module.index.users
    lists = [
        u for u in users[index] if terms[u].kind in _CONTAINERS and terms[u].inputs[0] == index
    ]
    for argument in (index, *lists):
        for user in users[argument]:
            term = terms[user]
            if term.kind in ("call", "binary") and term.inputs[1:2] == (argument,):
                head = terms[term.inputs[0]]
                template = terms[head.inputs[0]] if head.kind == "attribute" else head
                if template.kind == "str" and _JOINS_AN_INDEX.fullmatch(template.name):
                    return user
    return None


def _as_default(
    module: Module, literal: int
) -> tuple[Literal["relied-on", "unused"] | None, Symbol | None]:
    """With the parameter, if it is the default of one."""
    index, frame = module.index, module.top
    for term in _parameters_defaulting_to(module, literal):
        function = index.parameters[term][0]
        made = (c for c in possible_calls(module, function) if _may_run(module, c, function))
        calls = [gather_call(frame, call) for call in made]
        is_method = module.facts.functions[function].owner is not None
        callee = module.function(function, UNKNOWN if is_method else None)
        if not all(frame.terms[term].name in bind(callee, call) for call in calls):
            return "relied-on", None
        return "unused", variable_at(module, term)
    return "unused" if is_last_resort(module, literal) else None, None


def _parameters_defaulting_to(module: Module, value: int) -> Sequence[int]:
    """The one whose default it is, alone, as a device or in a choice, if nothing else uses it."""
    index, terms = module.index, module.facts.terms
    while value not in index.exported_names and len(users := index.users[value]) == 1:
        (user,) = users
        is_kept = terms[user].kind == "choice" or option(module.top.value(user), Device)
        if user < value or value in index.defaults or not is_kept:
            break
        value = user
    found = index.defaults.get(value, ())
    is_shared = index.users[value] or value in index.exported_names or len(found) > 1
    return () if is_shared else found


def _may_run(module: Module, call: int, function: int) -> bool:
    """`super().__init__()` has a constructor's name, but mostly runs another."""
    terms = module.facts.terms
    is_init = terms[terms[call].inputs[0]].name == "__init__"
    return not is_init or any(resolved_calls(module.top, call, function))


def _imported_text(module: Module, index: int) -> str | None:
    """The string or the device that a constant of another of the project's modules holds."""
    value = module.top.value(index)
    if type(value) not in (Plain, Device) or not _is_imported(module, index):
        return None
    return value.type if type(value) is Device else str(constant_of(value))


class _Tracker:
    def __init__(self, module: Module, start: int, backend: str) -> None:
        self._module = module
        self._backend = backend
        self._terms = module.facts.terms
        self._start = start
        self._listed: set[str] = set()  # the backends that stand beside it in a table
        self._is_listed = False  # a list of devices offers them, and chooses none
        self._is_no_choice = False  # it is for another engine, or names where a file was saved
        self._pins_autocast = False
        self._labels: set[str] = set()  # the keys and options that it is given under
        self.takers: set[str] = set()
        self._compared: list[int] = []
        self._flow: ValueFlow = follow(module, start, self._carries)
        self._roles = {user: self._role(holder, user) for holder, user in self._flow.uses}
        self.used = sorted(user for user, role in self._roles.items() if role == "used")

    def spelling(self, literal: Term, guards: Sequence[Guard], purposes: Purposes) -> Spelling:
        module, term, flow, text = self._module, self._terms[self._start], self._flow, literal.name
        roles = set(self._roles.values())
        ends_here = roles == {"used"} and not flow.is_returned
        is_named = any(map(_SAYS_DEVICE.search, flow.names | self._labels))
        has_index = text.startswith(f"{self._backend}:") and not any(roles)
        if self._is_listed:
            roles.add("offered" if self._listed else None)
        elif (is_named or has_index) and not self._is_no_choice:
            roles.add("kept")
        elif flow.is_returned:
            roles.add("passed")
        role: Role = next((role for role in get_args(Role) if role in roles), "unclear")
        compares = [user for user, found in self._roles.items() if found == "tested"]
        outcomes = list(map(self._outcome, compares))
        other_backends = flow.other_backends.union(
            self._listed, *(outcome.other_backends for outcome in outcomes)
        )
        other_backends |= keys_beside(self._module, self._start)
        span, used = module.source.span, [self._terms[user] for user in self.used]
        as_default, default_of = _as_default(module, self._start)
        spelling = Spelling(
            span(term.start, term.end),
            backend=self._backend,
            kind="string",
            name=_as_cuda(text, self._backend),
            start=literal.start,
            end=literal.end,
            block=literal.block,
            guard=for_each_card(module, self._start, guards[term.block])._replace(
                beside=other_backends
            ),
            is_inert=role in ("offered", "unclear") or is_keyed_by_cuda(module, self._start),
            text=text,
            role=role,
            whole=(term.start, term.end),
            used_at=tuple(span(each.start, each.end) for each in used),
            destinations=frozenset(self._roles),
            takers=frozenset(self._origins() if role == "tested" else self.takers),
            used_under=frozenset(guards[each.block] for each in used if ends_here),
            is_only_compared=self._is_only_compared(),
            tests_pytorchs_answer=any(map(self._is_pytorchs_answer, self._compared)),
            pins_autocast=self._pins_autocast and not used,
            as_default=as_default,
            default_of=default_of,
        )
        purposes.describe(spelling, self._start)
        purposes.describe_test(spelling, self._start, outcomes)
        return spelling

    def _is_only_compared(self) -> bool:
        if self.takers != {MADE_DEVICE} or len(self.used) < len(self._roles):
            return False
        users = [self._module.index.users[device] for device in self.used]
        if not all(users) or any(self._terms[e].kind != "compare" for own in users for e in own):
            return False
        outcomes = (self._outcome(compare) for own in users for compare in own)
        refusing = self._module.index.tests_that_raise
        return not any(test in refusing for outcome in outcomes for test in outcome.tests)

    def _is_pytorchs_answer(self, side: int) -> bool:
        """As `x.device.type`, `str(x.device)` and `dist.get_backend()` are."""
        module = self._module

        def is_one(term: Term) -> bool:
            names = external_names(module, term.inputs[0]) if term.kind == "call" else []
            if names == ["builtins.str"] or term.matches("attribute", "type"):
                return is_a_device(module.top, term.inputs[-1])
            return any(name.startswith("torch.") for name in names)

        return any(is_one(self._terms[each]) for each in sources(module, side))

    def _outcome(self, compare: int) -> ValueFlow:
        return follow(self._module, compare, lambda _, user: user.kind == "unary")

    def _origins(self) -> Iterator[str]:
        """Of what it is compared with."""
        module, terms = self._module, self._terms
        if not self._compared:
            yield ANY_ANSWER
        for index in (each for side in self._compared for each in sources(module, side)):
            term = terms[index]
            if term.matches("attribute", "type"):
                made = (terms[each] for each in sources(module, term.inputs[0]))
                callees = (t.kind == "call" and external_names(module, t.inputs[0]) for t in made)
                yield MADE_DEVICE if all(each == [MADE_DEVICE] for each in callees) else ANY_ANSWER
            elif term.kind != "str" and not self._is_an_option(term):
                yield ANY_ANSWER

    def _is_an_option(self, term: Term) -> bool:
        """As `args.device` is, once `parse_args` has made `args`."""
        owners = sources(self._module, term.inputs[0]) if term.kind == "attribute" else ()
        calls = [self._terms[each] for each in owners]
        return bool(calls) and all(
            call.kind == "call" and library_function(self._module, call) == "parse_args"
            for call in calls
        )

    def _note_taker(self, names: Sequence[str], method: str, key: int | str) -> None:
        self.takers.update(each for each in names if each.startswith("torch."))
        if key == "accelerator" and any(map(settings_taken_by, names)):
            self.takers.add(ACCELERATOR)
        if not names and (method in _TAKES_DEVICE or key == "device"):
            name = f"torch.Tensor.{method}"
            self.takers.update([name] if self._module.atlas.lookup(name) else ())

    def _carries(self, holder: int, user: Term) -> bool:
        is_a_type = user.kind == "subscript" and self._terms[user.inputs[0]].name == "Literal"
        if user.kind in _CONTAINERS or is_a_type:
            self._is_listed = True
            self._note_neighbours(user.inputs)
            return True
        if user.kind == "pair" and holder == user.inputs[1]:
            self._labels.update(strings_in(self._module.top.value(user.inputs[0])))
            return True
        if user.kind in ("binary", "format", "subscript"):
            return holder == user.inputs[0] and user.name in ("", "+", "%")
        if user.kind == "attribute":
            return user.name in ("format", "lower", "get", "values")
        if user.kind == "call":
            return holder == user.inputs[0] or self._is_default(holder, user)
        return user.kind in _PARTS

    def _is_default(self, holder: int, call: Term) -> bool:
        """As in `os.getenv("DEVICE", "cuda")`."""
        arguments = call.inputs[1:]
        if len(arguments) < 2 or library_function(self._module, call) not in _HAS_DEFAULT:
            return False
        self._labels.update(strings_in(self._module.top.value(arguments[-2])))
        return holder == arguments[-1]

    def _note_neighbours(self, items: Sequence[int]) -> None:
        for term in map(self._terms.__getitem__, items):
            spelled = backend_spelled(term.name) or device_type(Plain("str", term.name))
            backend = spelled or "cpu" * (term.name == "gloo")
            if term.kind == "str" and backend and backend != self._backend:
                self._listed.add(backend)

    def _role(self, holder: int, user: int) -> Role | None:
        term = self._terms[user]
        if term.kind == "compare":
            others = [side for side in term.inputs if side != holder]
            self._compared += others
            is_test = term.name in ("==", "!=", "in", "not in") and not self._labels
            return "tested" if is_test and any(map(self._may_be_a_device, others)) else None
        if term.kind == "pair":  # a key: a table by backend has others beside it
            tables = self._module.index.users[user]
            if all(is_only_a_map_location(self._module, table) for table in tables):
                self._is_no_choice = True
                return None
            pairs = [self._terms[pair] for table in tables for pair in self._terms[table].inputs]
            self._note_neighbours([pair.inputs[0] for pair in pairs if pair.kind == "pair"])
            return "tested" if self._listed else None
        call, key = argument_of(self._module, holder, user)
        return None if call is None else self._role_in_call(call, key)

    def _may_be_a_device(self, index: int) -> bool:
        frame = self._module.top
        holds_one = any(map(device_type, options(frame.value(index))))
        return holds_one or is_a_device(frame, index) or len(self._terms[index].name) <= _SHORT_NAME

    def _role_in_call(self, call: int, key: int | str) -> Role | None:
        callee = self._terms[call].inputs[0]
        name = library_function(self._module, self._terms[call])
        names = external_names(self._module, callee)
        keywords = {self._terms[each].name for each in self._terms[call].inputs[1:]}
        self._pins_autocast |= "autocast" in name or keywords >= {"device_type", "enabled"}
        self._note_taker(names, name, key)
        if name == "startswith" or (name == "endswith" and names):  # of a module's name
            return "tested"
        if name in _TAKES_DEVICE or any(each.startswith("torch.") for each in names):
            is_registration = any(each.startswith("torch.library.") for each in names)
            return None if is_registration or key in ("name", "dispatch_key") else "used"
        if any(each.partition(".")[0] in libraries().engines for each in names):
            self._is_no_choice = True
            return "passed"
        if key in ("default", "const"):
            return "kept"
        function = runs_as(self._module, self._module.top.value(callee))
        parameter = parameter_for(self._module, function, key) if function else None
        if _SAYS_DEVICE.search(parameter.name if parameter else str(key)) and not self._is_listed:
            return "kept"
        if isinstance(key, str) or (parameter and _SAYS_TEXT.search(parameter.name)):
            return None
        is_text = _READS_TEXT.search(name) or any(n.startswith("builtins.") for n in names)
        return None if is_text or self._is_listed else "passed"
