"""Finds the uses of a backend by name: `torch.cuda.synchronize`, `x.cuda()`, `has_gpu()`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache

from obelisk_lint.backends import backends
from obelisk_lint.backends.names import SAY_ZERO_BYTES, accelerators, identify
from obelisk_lint.languages.python.facts import Term
from obelisk_lint.semantic.guards import Guard
from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.values import Flag, option
from obelisk_lint.semantic.uses.callees import external_names, library_function, sources
from obelisk_lint.semantic.uses.counts import only_asks_for_several
from obelisk_lint.semantic.uses.flows import divides_by, follow, for_each_card, is_last_resort
from obelisk_lint.semantic.uses.losses import holds_no_tensor
from obelisk_lint.semantic.uses.mentions import FoundMention, is_compared, is_operand
from obelisk_lint.semantic.uses.purposes import Purposes
from obelisk_lint.semantic.uses.records import Mention, NameUse, ResultRead

_METHODS = ("torch.Tensor.cuda", "torch.Tensor.is_cuda")
_VERSION = "torch.version.cuda"
# What these say of CUDA is true on any machine.
_ALWAYS_ANSWER = ("torch.cuda.is_available", "torch.cuda.device_count", "torch.Tensor.is_cuda")
_TESTS = (*_ALWAYS_ANSWER, _VERSION)  # what these give is followed to the branches that it decides
_CUDA_BY_DEFAULT = frozenset(
    {"torch.amp.GradScaler", "torch.GradScaler"}
    | {"torch.is_autocast_enabled", "torch.get_autocast_gpu_dtype"}
)
_GAP = r"(?:[\s\\]|#[^\r\n]*[\r\n])*"
_ALIAS = re.compile(rf"{_GAP}as\b{_GAP}(\w+)")


class NameFinder:
    def __init__(self, module: Module, guards: Sequence[Guard], purposes: Purposes) -> None:
        self._module = module
        self._terms = module.facts.terms
        self._guards = guards
        self._purposes = purposes

    def use_of(self, found: FoundMention) -> NameUse | None:
        """The use of a backend that a mention is, if it is one."""
        mention, index, call = found
        if type(mention) is ResultRead or (classified := _classify(mention)) is None:
            return None
        use = _use(mention, *classified, self._terms[index].block)
        if self._module.facts.blocks[use.block].kind == "annotation":
            use.is_inert = True
            # The offsets within a quoted annotation are not the file's.
            is_written = self._module.source.text.endswith(self._terms[index].name, 0, use.end)
            return use if is_written and call is None else None
        if use.kind == "import":
            return use
        self._purposes.describe(use, index)
        if call is not None and mention.name.startswith("torch.cuda."):
            use.guard = for_each_card(self._module, call, use.guard)
        if use.name == "torch.cuda" and is_last_resort(self._module, index):
            use.guard = use.guard._replace(recovers=True)
        if use.name == "torch.Tensor.cuda" and call is not None:
            use.is_moved_again = bool(use.guard.branches) and self._only_goes_to_type_as(call)
            use.moves_nothing = holds_no_tensor(self._module, index)
        if use.name in _TESTS:
            self._follow_test(use, index if call is None else call)
        if use.name in _ALWAYS_ANSWER or use.name.removeprefix("torch.cuda.") in SAY_ZERO_BYTES:
            self._purposes.describe_answer(use, index if call is None else call)
        mention.guard = use.guard
        if mention.compared_at:
            use.compared_for_a_message = self._purposes.tests_that_only_log(mention.compared_at)
        return use

    def predicate_call(self, call: int) -> NameUse | None:
        """The call of one of the project's functions, if it gives the truth of a test."""
        flag = option(self._module.top.value(call), Flag)
        tested = flag.condition.backends() if flag else frozenset()
        backend = next((each.device for each in accelerators() if each.device in tested), None)
        if backend is None:
            return None
        term = self._terms[call]
        callee = self._terms[term.inputs[0]].name
        mention = self._mention(term.start, term.end, callee, term.block)
        mention.use = "call"
        use = _use(mention, backend, "predicate", "torch.cuda.is_available", term.block)
        self._purposes.describe(use, call)
        self._follow_test(use, call)
        use.guard = use.guard._replace(beside=use.guard.beside | tested)
        return use

    def references(self, imports: Sequence[tuple[NameUse, int]]) -> Iterator[NameUse]:
        """Where imported names are read and not called, as `Stream` is in an annotation."""
        if not self._may_be_read([term for _, term in imports]):
            return
        # The facts have no term for the read of a variable, so the file is parsed once more.
        from obelisk_lint.languages.python.layout import read_layout

        text = self._module.source.text
        layout = read_layout(text)
        names = {b.term: b.name for statement in layout.imports for b in statement.bindings}
        for imported, term in (pair for pair in imports if pair[1] in names):
            for start, (variable, block) in layout.references.items():
                end = start + len(names[term])
                is_named = text.startswith(names[term], start) and not text[end : end + 1].isalnum()
                if not is_named or end in layout.calls or text.startswith((".", "_"), end):
                    continue
                held = set(sources(self._module, variable))
                if term in held and self._are_one_name(held):
                    mention = self._mention(start, end, imported.mention.name, block)
                    use = _use(mention, imported.backend, "reference", imported.name, block)
                    use.is_inert = True  # the import is reported in its place
                    imported.mended_at += (use.span,)
                    yield use

    def _may_be_read(self, imports: Sequence[int]) -> bool:
        """Going by the text. Most such names are only called, or looked into."""
        if not imports:
            return False
        text, bound = self._module.source.text, {}
        for term in (self._terms[index] for index in imports):
            alias = _ALIAS.match(text, term.end)
            bound[alias.start(1) if alias else term.start] = alias[1] if alias else term.name
        names = "|".join(map(re.escape, set(bound.values())))
        calls = {term.start for _, term in self._module.index.of_kind("call")}
        return any(
            found.start() not in bound and not (found[1] and found.start() in calls)
            for found in re.finditer(rf"(?<![\w.])(?:{names})(?![\w.])(\()?", text)
        )

    def _are_one_name(self, imports: set[int]) -> bool:
        """They are not where one import is the fallback for another."""
        return len({name for each in imports for name in external_names(self._module, each)}) == 1

    def _mention(self, start: int, end: int, name: str, block: int) -> Mention:
        span = self._module.source.span(start, end)
        return Mention(span, name, self._guards[block], start=start, end=end)

    def _follow_test(self, use: NameUse, result: int) -> None:
        module = self._module

        def carries(holder: int, user: Term) -> bool:
            is_cast = user.kind == "call" and library_function(module, user) in ("bool", "int")
            return is_cast or user.kind in ("unary", "compare")

        flow = follow(module, result, carries)
        use.guard = use.guard._replace(beside=flow.other_backends)
        self._purposes.describe_test(use, result, [flow])
        if use.decides is None:
            use.asks_for_several = only_asks_for_several(module, self._guards, result)
        if use.name == "torch.cuda.device_count" and self._purposes.only_log(flow.tests):
            use.is_a_divisor = any(
                module.index.origin(holder) == result
                and divides_by(module, holder, self._terms[user])
                and self._terms[user].block == use.block
                for holder, user in flow.uses
            )
        if use.name == _VERSION:
            is_read = is_operand(module, result) or is_compared(module, result)
            use.mention.is_operand = is_read or bool(flow.tests)
            use.is_a_truth = self._is_a_truth(result)
            use.is_predicate &= use.is_a_truth  # a comparison of None raises

    def _only_goes_to_type_as(self, value: int) -> bool:
        flow = follow(self._module, value, lambda holder, user: False)
        ends = {self._terms[user].name for _, user in flow.uses}
        return ends == {"type_as"} and not (flow.is_returned or flow.names)

    def _is_a_truth(self, value: int) -> bool:
        flow = follow(self._module, value, lambda holder, user: False)
        asked = (self._terms[user].name in ("is", "is not", "not") for _, user in flow.uses)
        users = (self._terms[user] for user in self._module.index.users[value])
        has_default = any(user.name == "or" and user.inputs[0] == value for user in users)
        return has_default or (bool(flow.uses or flow.tests) and all(asked))


def _classify(mention: Mention) -> tuple[str, str, str] | None:
    """Its backend, its kind of use, and its name as CUDA spells it."""
    is_import = mention.use == "import"
    if found := identify(mention.name):
        backend, name = found
        return backend, "import" if is_import else "method" if name in _METHODS else "name", name
    if owner := _packages().get(mention.name.partition(".")[0]):
        return owner, "import" if is_import else "name", mention.name
    if mention.name in _CUDA_BY_DEFAULT and mention.use == "call":
        names_a_device = mention.has_star or {0, "device", "device_type"} & mention.arguments.keys()
        return None if names_a_device else ("cuda", "default", mention.name)
    return ("cuda", "threshold", mention.name) if mention.compared_at else None


@cache
def _packages() -> dict[str, str]:
    return {package: name for name, each in backends().items() for package in each.packages}


def _use(mention: Mention, backend: str, kind: str, name: str, block: int) -> NameUse:
    return NameUse(
        mention.span,
        backend=backend,
        kind=kind,
        name=name,
        start=mention.start,
        end=mention.end,
        block=block,
        guard=mention.guard,
        is_inert=mention.is_keyed,
        mention=mention,
    )
