"""Builds one file's operation graph, which is the same for every caller and every card."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain

from msgspec.structs import replace

from obelisk_lint.languages.python.facts import Term
from obelisk_lint.project.files import display_path
from obelisk_lint.semantic.call_edges import flows_of
from obelisk_lint.semantic.contexts import Inspected, guards_of, inspected_by_block
from obelisk_lint.semantic.flows import Flows, variables_in
from obelisk_lint.semantic.formulas import RankOf
from obelisk_lint.semantic.guards import Guard, OnBackend, negation
from obelisk_lint.semantic.inference.calls import visit_call
from obelisk_lint.semantic.inference.modes import mode_of
from obelisk_lint.semantic.inference.records import Operation
from obelisk_lint.semantic.inference.solver import Frame, Module
from obelisk_lint.semantic.inference.trials import TensorTrial, tensor_trials
from obelisk_lint.semantic.inference.values import CPU
from obelisk_lint.semantic.layouts import Layouts
from obelisk_lint.semantic.library_sites import pack_calls, purposes, unread_calls
from obelisk_lint.semantic.model import (
    Definition,
    Dependence,
    InputLayouts,
    Mention,
    ModuleGraph,
    PackCall,
    Site,
    Spelling,
    UnreadCall,
)
from obelisk_lint.semantic.reaches import forward_only
from obelisk_lint.semantic.shim_imports import lightning_device, shim_imports
from obelisk_lint.semantic.symbols import Symbol
from obelisk_lint.semantic.triton import kernel_members
from obelisk_lint.semantic.uses.base import BackendUse
from obelisk_lint.semantic.uses.builds import build_uses
from obelisk_lint.semantic.uses.callees import is_forward
from obelisk_lint.semantic.uses.cuda_home import cuda_home_uses
from obelisk_lint.semantic.uses.environment import environment_uses
from obelisk_lint.semantic.uses.flows import follow
from obelisk_lint.semantic.uses.python import python_members
from obelisk_lint.semantic.uses.settings import setting_uses
from obelisk_lint.source import Place, Span

_OPERATIONS = frozenset(
    {"call", "attribute", "subscript", "store_item", "element", "item"}
    | {"unary", "binary", "inplace", "compare"}
)


class GraphBuilder:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.guards = guards_of(module)
        self._inspected = inspected_by_block(module)
        self._graph = ModuleGraph(display_path(module.path))
        self._graph.top.scope = module.symbols.top
        self._dependences: dict[Dependence, Dependence] = {}  # the cache stores each object once
        self._trials: list[TensorTrial] = []
        self.owners = self._define()

    def build(self) -> tuple[ModuleGraph, Flows]:
        module, graph = self.module, self._graph
        self._add_sites()
        shims = shim_imports(module)
        members = list(python_members(module, self.guards))
        if lightning_device(module):  # its job is to turn the name of one device into another's
            members = [each for each in members if not isinstance(each[0], Spelling)]
        finders = environment_uses, setting_uses, build_uses, cuda_home_uses
        facts = chain.from_iterable(find(module, self.guards) for find in finders)
        members += ((member, block) for member, block in facts if self._runs(block))
        for member, block in members:
            if shims and isinstance(member, Mention | BackendUse):
                member.guard = member.guard._replace(shims=shims.before(block, member.start))
            graph.add(member, self.owners[block])
        for member, block in kernel_members(module, self.guards):
            graph.add(member, self.owners[block])
        imports = (m for m in graph.mentions if m.use == "import" and graph.owner(m) is graph.top)
        graph.sure_imports = tuple(each.name for each in imports if not each.guard.is_optional)
        graph.is_a_script = _is_a_script(module)
        graph.directives = tuple((start, text) for start, text in module.facts.directives)
        return graph, self._flows()

    def _add_sites(self) -> None:
        module, terms = self.module, self.module.facts.terms
        operations = self._operations(module.top, range(len(terms)))
        calls, layouts = _calls_by_origin(module, operations), Layouts(module.top, operations)
        for index, operation in operations:
            if operation.form == "module" and operation.built is not None:
                own = calls.get((operation.built.origin, operation.api), [])
                operation = self._as_called(index, operation, own)
            self._add_site(terms[index], operation, layouts=layouts.of_inputs(index, operation))
        for index, operation in purposes(module, operations):
            self._add_site(terms[index], operation)
        for index, operation in pack_calls(module, operations):
            self._add_pack_call(terms[index], operation)
        for index, package in unread_calls(module, operations):
            if self._runs(block := terms[index].block):
                unread = UnreadCall(self._span(terms[index]), package, self.guards[block])
                self._graph.add(unread, self.owners[block])
        known = {index for index, operation in operations if operation.confidence != "possible"}
        self._trials = list(tensor_trials(module))
        for variable, frame, body in self._trials:
            for index, operation in self._operations(frame, body):
                if index not in known and operation.confidence != "possible":
                    self._add_site(terms[index], replace(operation, confidence="likely"), variable)

    def _flows(self) -> Flows:
        graph = self._graph
        wanted = {switch.variable for guard in self.guards for switch in guard.switches}
        wanted.update(each.default_of for each in graph.spellings if each.default_of)
        for scope, depends in {(graph.owner(s).scope, s.depends) for s in graph.sites}:
            wanted.update(_variables_of(depends, scope) if depends else ())
        flows, blocks = flows_of(self.module, self.guards, self._trials, wanted)
        graph.parents = {symbol: node.parent for symbol, node in flows.nodes.items()}
        for edge, block in zip(flows.edges, blocks, strict=True):
            if edge.callee in flows.nodes:
                graph.calls.setdefault(edge.callee, []).append((edge.caller, self.guards[block]))
        return flows

    def _define(self) -> list[Definition]:
        """Adds the classes and functions, and returns the one that each block belongs to."""
        facts, top = self.module.facts, self._graph.top
        owners = [top]
        for number, block in enumerate(facts.blocks[1:], 1):
            owner = owners[block.parent]
            term = facts.terms[block.terms[0]] if block.kind in ("class", "function") else None
            if term is not None and term.name != "<lambda>":
                name = term.name if owner is top else f"{owner.name}.{term.name}"
                function = facts.functions.get(block.terms[0])
                span = self.module.source.span(term.start, function.stop if function else term.end)
                definition = Definition(span, name, "function" if function else "class")
                definition.scope = self.module.symbols.scopes[number]
                definition.is_forward = function is not None and is_forward(
                    self.module, block.terms[0]
                )
                owner = self._graph.add(definition, owner)
            owners.append(owner)
        return owners

    def _runs(self, block: int) -> bool:
        module = self.module
        is_annotation = module.facts.blocks[block].kind == "annotation"
        return not is_annotation and not mode_of(module, block).kernel

    def _operations(self, frame: Frame, indices: range) -> list[tuple[int, Operation]]:
        terms, recorded, found = frame.terms, frame.operations, []
        for index in indices:
            term = terms[index]
            # In source order, so that most inputs are known already.
            if term.kind == "call":
                visit_call(frame, index)
            elif term.kind in _OPERATIONS:
                frame.value(index)
            else:
                continue
            if (own := recorded.get(index)) and self._runs(term.block):
                for operation in dict.fromkeys(own) if len(own) > 1 else own:
                    found.append((index, operation))
        return found

    def _as_called(self, index: int, built: Operation, calls: list[Operation]) -> Operation:
        """Where a module is called in the same file, the calls say how it runs."""
        if not calls:
            return built
        if all(call.reaches == forward_only(call.reaches) for call in calls):
            built = replace(built, reaches=forward_only(built.reaches))
        if any(call.device != CPU for call in calls):
            return built
        flow = follow(
            self.module, index, lambda held, user: held in user.inputs[1:] and user.kind == "call"
        )
        terms = self.module.facts.terms
        is_moved = any(terms[user].name in ("to", "cuda") for _, user in flow.uses)
        return built if flow.is_returned or is_moved else replace(built, device=CPU)

    def _add_site(
        self,
        term: Term,
        operation: Operation,
        needs: Symbol | None = None,
        layouts: InputLayouts = (),
    ) -> None:
        depends = _dependence(operation, self._inspected[term.block], needs)
        if not (operation.reaches or operation.dtypes or (depends and depends.dtype)):
            return
        site = Site(
            self._span(term),
            operation.form,
            operation.confidence,
            operation.api,
            operation.reaches,
            operation.spells,
            operation.dtype,
            operation.dtypes,
            operation.device,
            _guard_of(operation, self.guards[term.block]),
            arguments=operation.arguments,
            converts=operation.converts,
            ranks=_only(operation.rank) if isinstance(operation.rank, int) else frozenset(),
            depends=depends and self._dependences.setdefault(depends, depends),
            inside=operation.inside,
            layouts=layouts,
        )
        if operation.built and operation.built.origin and operation.form != "module":
            self._place_origin(site, operation.built.origin)
        self._graph.add(site, self.owners[term.block])

    def _add_pack_call(self, term: Term, operation: Operation) -> None:
        assert operation.library is not None
        form, confidence, guard = operation.form, operation.confidence, self.guards[term.block]
        call = PackCall(
            self._span(term), form, confidence, operation.library, guard, operation.device
        )
        origin = operation.packed and operation.packed.origin
        if origin and form != "module" and self.module.owns(origin):
            built = self.module.facts.terms[self.module.term_of(origin)]
            call.built_at = Place(self._graph.path, self._span(built))
        self._graph.add(call, self.owners[term.block])

    def _place_origin(self, site: Site, origin: Symbol) -> None:
        """A graph holds no position of another file, or every edit of that would change it."""
        module = self.module
        if module.owns(origin):
            span = self._span(module.facts.terms[module.term_of(origin)])
            site.built_at = Place(self._graph.path, span)
        else:
            site.built_by = origin

    def _span(self, term: Term) -> Span:
        return self.module.source.span(term.start, term.end)


def _is_a_script(module: Module) -> bool:
    index, terms = module.index, module.facts.terms
    is_started = "argparse" in index.packages or index.has_a_main_test()
    has_tests = any(terms[each].name.startswith("test_") for each in module.facts.functions)
    return is_started and not has_tests and index.packages.isdisjoint(("pytest", "unittest"))


def _calls_by_origin(
    module: Module, operations: list[tuple[int, Operation]]
) -> dict[tuple[Symbol | None, str], list[Operation]]:
    calls: defaultdict[tuple[Symbol | None, str], list[Operation]] = defaultdict(list)
    for index, operation in operations:
        if operation.form == "module-call" and (built := operation.built) and built.origin:
            function = module.index.function_of(index)
            # One in a constructor is a trial run, to learn a shape.
            if function is None or module.facts.terms[function].name != "__init__":
                calls[built.origin, built.api].append(operation)
    return calls


def _dependence(
    operation: Operation, inspected: Inspected, needs: Symbol | None
) -> Dependence | None:
    """What a branch around the site has tested may be the very thing that does not get there."""
    dtype, rank = operation.follows, operation.rank
    if dtype and (inspected.dtype or not inspected.variables.isdisjoint(dtype.variables)):
        dtype = None
    follows_a_rank = rank if isinstance(rank, RankOf) and not inspected.rank else None
    device, options = operation.placed_by, operation.options
    if inspected.variables:
        options = tuple(each for each in options if each[1] not in inspected.variables)
    if not (dtype or device or follows_a_rank or options or needs):
        return None
    return Dependence(dtype, device, follows_a_rank, options, operation.has_gradients, needs)


def _variables_of(depends: Dependence, scope: Symbol) -> Iterator[Symbol]:
    yield from variables_in(depends.dtype, scope) if depends.dtype else ()
    yield from filter(None, (depends.device, depends.needs_a_tensor))
    yield from (variable for _, variable in depends.options)
    if depends.rank is not None:
        yield depends.rank.variable


@cache
def _only(rank: int) -> frozenset[int]:
    return frozenset({rank})


def _guard_of(operation: Operation, guard: Guard) -> Guard:
    for condition in operation.conditions:
        guard = guard.within(condition)
    return guard.within(negation(OnBackend(operation.spared))) if operation.spared else guard
