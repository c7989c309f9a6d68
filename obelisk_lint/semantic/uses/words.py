"""Finds the uses of a backend that are single words, with no value to follow."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec.structs import replace

from obelisk_lint.backends import Backend
from obelisk_lint.backends.names import accelerators, as_cuda
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.uses.callees import library_function, logs
from obelisk_lint.semantic.uses.flows import argument_of
from obelisk_lint.semantic.uses.records import PythonUse

_PROGRAM = r"(python|torchrun|accelerate|deepspeed|nohup|srun|bash|sh|\{)"


def word_uses(module: Module, guards: Sequence[Guard]) -> Iterator[PythonUse]:
    text = module.source.text
    strings = [index for index, _ in module.index.of_kind("str")]
    for backend in accelerators():
        finder = _WordFinder(module, guards, backend)
        if backend.device in text:
            yield from finder.definitions()
            yield from finder.attributes(strings)
        if any(name in text for name in backend.variable_names):
            yield from finder.selectors()


class _WordFinder:
    def __init__(self, module: Module, guards: Sequence[Guard], backend: Backend) -> None:
        self._module = module
        self._terms = module.facts.terms
        self._guards = guards
        self._backend = backend

    def definitions(self) -> Iterator[PythonUse]:
        facts = self._module.facts
        for index, cls in facts.classes.items():
            term = self._terms[cls.members.get(self._backend.method, index)]
            if term.kind == "function":
                yield self._use("override", "torch.Tensor.cuda", term)
        for term in (self._terms[index] for index in facts.star_imports):
            if name := as_cuda(term.name, self._backend):
                yield self._use("star", name, term)

    def attributes(self, strings: Sequence[int]) -> Iterator[PythonUse]:
        """`getattr(x, "is_cuda")`, and the columns of a profiler's table."""
        device = self._backend.device
        for index in strings:
            term = self._terms[index]
            if device in term.name and _attribute_pattern(device).fullmatch(term.name):
                callees = (library_function(self._module, call) for call in self._calls(index))
                if any(name in ("getattr", "hasattr", "table") for name in callees):
                    yield self._use("attribute", term.name.replace(device, "cuda"), term)

    def selectors(self) -> Iterator[PythonUse]:
        """The name is taken wherever it stands, so that reads and writes change together."""
        names, text = self._backend.visible_devices, self._module.source.text
        command = re.compile(rf"\b({'|'.join(names)})=\S* +(\w+=\S* +)*{_PROGRAM}")
        variables = self._backend.variable_names
        for index, term in self._module.index.of_kind("str", "format", "keyword"):
            is_text = term.kind != "keyword"
            if term.name in variables and (
                self._fills_a_table(index) or (is_text and not self._is_only_shown(index))
            ):
                yield self._use("selector", "CUDA_VISIBLE_DEVICES", term)
            elif is_text and (found := command.search(text, term.start, term.end)):
                word = replace(term, start=found.start(1), end=found.end(1))
                if not self._is_only_shown(index):
                    yield self._use("command", "CUDA_VISIBLE_DEVICES", word)

    def _fills_a_table(self, index: int) -> bool:
        """`dict(NAME=...)` and `update(NAME=...)`, and not a parameter of the user's."""
        users = (self._terms[user] for user in self._module.index.users[index])
        return self._terms[index].kind == "keyword" and any(
            call.kind == "call" and library_function(self._module, call) in ("dict", "update")
            for call in users
        )

    def _is_only_shown(self, index: int) -> bool:
        """Whether a string is a docstring, a message, or a part of one."""
        module, term = self._module, self._terms[index]
        users = module.index.users[index]
        if not users:
            return self._stands_alone(term)
        if self._terms[users[0]].kind == "format":
            return self._is_only_shown(users[0])
        return any(logs(module, call) or self._is_raised(call) for call in self._calls(index))

    def _stands_alone(self, string: Term) -> bool:
        """Whether it is a statement, and not the value of a variable that nothing reads."""
        column = self._module.source.text.rfind("\n", 0, string.start) + 1
        return not self._module.source.text[column : string.start].strip()

    def _is_raised(self, call: Term) -> bool:
        return any(term.kind == "raise" and term.start == call.end for term in self._terms)

    def _calls(self, index: int) -> Iterator[Term]:
        """Those that are given a term."""
        calls = (argument_of(self._module, index, u)[0] for u in self._module.index.users[index])
        return (self._terms[call] for call in calls if call is not None)

    def _use(self, kind: str, name: str, term: Term) -> PythonUse:
        return PythonUse(
            self._module.source.span(term.start, term.end),
            backend=self._backend.device,
            kind=kind,
            name=name,
            start=term.start,
            end=term.end,
            block=term.block,
            guard=self._guards[term.block],
            is_inert=True,
        )


@cache
def _attribute_pattern(device: str) -> re.Pattern[str]:
    return re.compile(rf"is_{device}|(self_)?{device}_(time|memory)(_total|_usage)?")
