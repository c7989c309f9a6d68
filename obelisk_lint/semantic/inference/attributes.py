"""What `owner.name` is, for each kind of owner."""

from __future__ import annotations

from msgspec.structs import replace

from obelisk_lint.atlas import Entry
from obelisk_lint.atlas.packs.calls import builder_of, method_of
from obelisk_lint.semantic.inference import foreign, objects, packed, registries
from obelisk_lint.semantic.inference.annotations import annotated
from obelisk_lint.semantic.inference.binding import summary_of
from obelisk_lint.semantic.inference.classes import (
    class_facts,
    computes_with_tensors,
    external_bases,
    inherits,
    is_distribution,
    owner_of,
    stored_value,
)
from obelisk_lint.semantic.inference.functions import call_function, refined
from obelisk_lint.semantic.inference.hooks import PROPERTY_MARKERS
from obelisk_lint.semantic.inference.joins import escaped, join, join_two
from obelisk_lint.semantic.inference.names import external
from obelisk_lint.semantic.inference.operations import apply
from obelisk_lint.semantic.inference.placement import MOVING_METHODS
from obelisk_lint.semantic.inference.solver import Call, Frame, Module
from obelisk_lint.semantic.inference.summaries import Export, MemberSummary, SummariseMember
from obelisk_lint.semantic.inference.symbolic import in_model
from obelisk_lint.semantic.inference.values import (
    BOOL,
    CPU,
    INT,
    NONE,
    NOTHING,
    OTHER,
    SHAPE,
    STR,
    TORCH_VERSION,
    UNKNOWN,
    Array,
    Built,
    Class,
    Device,
    DType,
    Either,
    External,
    Foreign,
    Function,
    Instance,
    Items,
    Method,
    Namespace,
    Output,
    Packed,
    Partial,
    Plain,
    Registry,
    Table,
    Tensor,
    Value,
    options,
)
from obelisk_lint.semantic.symbols import Symbol

_ARRAY_PROPERTIES: dict[str, Value] = {"shape": SHAPE, "ndim": INT, "size": INT, "dtype": OTHER}


def attribute(frame: Frame, index: int, owner: Value, name: str) -> Value:
    # A `match` would be several times as slow, and this runs for every attribute.
    if type(owner) is External:
        return external(f"{owner.name}.{name}")
    if type(owner) is Instance:
        return _of_instance(frame, index, owner, name)
    if type(owner) is Tensor:
        return _of_tensor(frame, index, owner, name)
    if type(owner) is Either:
        return _of_any(frame, index, owner, name)
    if type(owner) is Namespace:
        return frame.module.ask(Export(Symbol(owner.path, name)))
    if type(owner) is Class:
        return _of_class(frame, index, owner, name)
    if type(owner) is Built:
        return objects.attribute(frame, index, owner, name)
    if type(owner) is Foreign:
        return foreign.attribute(frame, index, owner, name)
    if type(owner) is Packed:
        return packed.attribute(frame.module, owner, name)
    if type(owner) is Registry:
        return registries.attribute(frame, index, owner, name)
    return UNKNOWN if owner is UNKNOWN else _of_simple_value(owner, name)


def _of_any(frame: Frame, index: int, owner: Either, name: str) -> Value:
    """Leaves out the numbers and the None that code tests for before it asks for an attribute."""
    able = [e for e in owner.options if type(e) is not Plain or (hasattr(str, name) and e != NONE)]
    return join([attribute(frame, index, each, name) for each in able or owner.options])


def _of_simple_value(owner: Value, name: str) -> Value:
    match owner:
        case Items() if owner.fixed is not None and name in owner.fields:
            return owner.fixed[owner.fields.index(name)]
        case Table() if name in owner.entries and not hasattr(dict, name):  # of an nn.ModuleDict
            return owner.entries[name]
        case Output():
            return owner.get(name)
        case Items() | Table():
            return Method(owner, name)
        case Array() if name in ("values", "iloc", "loc"):
            return Array()
        case Array():
            return _ARRAY_PROPERTIES.get(name) or (owner if name == "T" else Method(owner, name))
        case Plain():
            return UNKNOWN if owner.kind in ("none", "other") else Method(owner, name)
        case Device():
            return (Plain("str", owner.type) if owner.type else STR) if name == "type" else INT
    return owner if owner is TORCH_VERSION else UNKNOWN


def _of_tensor(frame: Frame, index: int, tensor: Tensor, name: str) -> Value:
    atlas = frame.atlas
    match name:
        case "shape":
            return SHAPE
        case "ndim":
            return INT
        case "dtype":
            return DType(tensor.dtype, tensor.follows)
        case "device":
            return Device(CPU if tensor.on_cpu else tensor.device, placed_by=tensor.placed_by)
        case "data" | "grad":
            return replace(tensor, grad=False)
    entry = atlas.lookup(f"torch.Tensor.{name}")
    if entry is not None and entry.role == "property":
        return apply(entry, Call(frame, index, (tensor,)), "method")
    if entry is not None or name in MOVING_METHODS:
        return Method(tensor, name)
    return BOOL if name.startswith("is_") or name == "requires_grad" else UNKNOWN


def _of_instance(frame: Frame, index: int, instance: Instance, name: str) -> Value:
    module, key = frame.module, ("attribute", instance, name)
    found: Value | None = module.notes.get(key)
    if found is not None:
        return found
    stored, owner = stored_value(module, instance, name), owner_of(module, instance, name)
    stored = stored and in_model(stored, instance)
    if owner is None:
        if not stored:
            return _inherited(frame, index, instance, name)
        found = _unless_only_none(stored)
    elif (member := module.ask(SummariseMember(owner.symbol, name))).annotation is not None:
        # A dataclass's default is only one of the values that its field takes.
        promised = member.annotation
        found = refined(stored, promised) if stored else join((member.value, promised))
    else:
        bound = _bound(frame, index, member.value, Instance(instance.of, cast=instance.cast))
        found = _unless_only_none(join_two(bound, stored or NOTHING))
        if any(_is_a_property(module, each) for each in options(member.value)):
            return found  # which is a call, made here
    if not module.reentered:  # or else it may yet turn out to be more
        module.notes[key] = found
    return found


def _is_a_property(module: Module, member: Value) -> bool:
    markers = summary_of(module, member).markers if type(member) is Function else frozenset()
    return not markers.isdisjoint(PROPERTY_MARKERS)


def summarise_member(module: Module, query: SummariseMember) -> MemberSummary:
    index = class_facts(module, query.symbol).members.get(query.member)
    if index is None:
        return MemberSummary()
    term = module.facts.terms[index]
    annotation = annotated(module.top, term.inputs[0]) if term.kind == "declared" else None
    return MemberSummary(escaped(module.top.value(index)), annotation)


def _unless_only_none(value: Value) -> Value:
    return join((NONE, UNKNOWN)) if value == NONE else value  # other code fills it in


def _bound(frame: Frame, index: int, member: Value, receiver: Instance | Class) -> Value:
    """A class's member, as its instance or the class itself gives it out."""
    found: list[Value] = []
    for each in options(member):
        if type(each) is not Function:
            found.append(each)
            continue
        decorators = summary_of(frame.module, each).markers
        if "classmethod" in decorators:
            found.append(replace(each, receiver=getattr(receiver, "of", receiver)))
        elif "staticmethod" in decorators or type(receiver) is Class:
            found.append(each)
        elif not _is_a_property(frame.module, each):
            found.append(replace(each, receiver=receiver))
        else:
            found.append(call_function(replace(each, receiver=receiver), Call(frame, index)))
    return join(found)


def torch_base(frame: Frame, cls: Class) -> Entry | None:
    """The class of PyTorch's, with operators of its own, that a class extends."""
    entries = (frame.atlas.lookup(name) for name in external_bases(frame.module, cls))
    return next((entry for entry in entries if entry and entry.api != "torch.nn.Module"), None)


def _inherited(frame: Frame, index: int, instance: Instance, name: str) -> Value:
    if name == "__class__":
        return instance.of
    if name in objects.OPTIMIZER_STATE and inherits(frame.module, instance.of, "torch.optim."):
        return objects.OPTIMIZER_STATE[name]
    if name == "__init__" or (
        name == "_validate_sample" and is_distribution(frame.module, instance.of)
    ):
        return Method(instance, name)
    base = torch_base(frame, instance.of)
    inherited = objects.attribute(frame, index, Built(base.api), name) if base else UNKNOWN
    own = (
        objects.module_attribute(instance, name)
        if computes_with_tensors(frame.module, instance.of)
        else UNKNOWN
    )
    if own is UNKNOWN and (of_a_pack := packed.base_of(frame.module, instance)):
        own = packed.attribute(frame.module, of_a_pack, name)
        if type(own) is Method and not method_of(
            frame.module.sources.packs, of_a_pack.target, name
        ):
            own = Method(instance, name)  # `to` and its kin give back the subclass's instance
    own = foreign.inherited(frame, index, instance, name) if own is UNKNOWN else own
    return inherited if own is UNKNOWN else own


def _of_class(frame: Frame, index: int, cls: Class, name: str) -> Value:
    if name == "apply" and inherits(frame.module, cls, "torch.autograd."):
        return Partial(_of_class(frame, index, cls, "forward"), (UNKNOWN,))
    owner = owner_of(frame.module, Instance(cls), name)
    base = packed.base_of(frame.module, Instance(cls)) if owner is None else None
    if base and builder_of(frame.module.sources.packs, f"{base.target.api}.{name}"):
        return Method(cls, name)  # such as `from_pretrained`
    if owner is None:
        return STR if name == "__name__" else UNKNOWN
    return _bound(frame, index, frame.module.ask(SummariseMember(owner.symbol, name)).value, cls)
