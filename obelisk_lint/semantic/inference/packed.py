"""Calls into the libraries that have a pack, and the objects that those build.

Only what the source gives is noted here. Which operators that leads to can depend on files and
options that are not the project's, so `pack_sites` works it out each time that a graph is read.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from obelisk_lint.atlas.model import Argument
from obelisk_lint.atlas.packs.calls import (
    LibraryCall,
    PackObject,
    PackOptions,
    builder_of,
    fixed,
    method_of,
    parts_of,
)
from obelisk_lint.atlas.packs.model import (
    CHECKPOINT,
    FORWARD,
    HOST_TENSOR,
    ITS_ARGUMENTS,
    ITSELF,
    PackEntry,
    Shape,
)
from obelisk_lint.semantic.formulas import is_floating
from obelisk_lint.semantic.guards import UNGUARDED
from obelisk_lint.semantic.inference import objects
from obelisk_lint.semantic.inference.classes import external_bases
from obelisk_lint.semantic.inference.dtypes import named_dtype
from obelisk_lint.semantic.inference.joins import fixed_items, join, tensor_in
from obelisk_lint.semantic.inference.modes import mode_at
from obelisk_lint.semantic.inference.operations import argument_for
from obelisk_lint.semantic.inference.records import Operation
from obelisk_lint.semantic.inference.solver import Call, Module
from obelisk_lint.semantic.inference.values import (
    CPU,
    NONE,
    UNKNOWN,
    UNPLACED,
    Built,
    DType,
    Instance,
    Items,
    Method,
    Output,
    Packed,
    Tensor,
    Value,
    options,
)
from obelisk_lint.semantic.model import Form, least_sure
from obelisk_lint.semantic.uses.callees import is_in_a_dataset
from obelisk_lint.semantic.uses.origins import Origins, Route

_DTYPE_KEYWORDS = ("dtype", "torch_dtype")
_MAX_NESTING = 4  # a loop may wrap a model again and again


def call_by_name(name: str, call: Call) -> Value | None:
    """None if no pack has the name."""
    builder = builder_of(call.frame.module.sources.packs, name)
    if builder is None:
        return None
    api, entry, loaded_by = builder
    given = _bound([loaded_by] if loaded_by else entry.parameters, call)
    if entry.role == "function":
        call = _with_data_alone(entry, call)
        _note(Packed(PackObject(api)), "", entry, given, call, "call")
        return _result(entry.returns, UNKNOWN, call)
    chosen = _options(given, call, (loaded_by, *entry.chosen_by, *parts_of(entry)))
    if loaded_by and not any(type(each) is Packed for each in options(given.get(loaded_by, NONE))):
        chosen |= PackOptions(((CHECKPOINT, dict(chosen.given).get(loaded_by, Argument())),))
    if entry.role == "settings":
        chosen = fixed(entry.implies) | chosen
    dtype = next((named_dtype(given[key]) for key in _DTYPE_KEYWORDS if key in given), None)
    origin = call.frame.module.symbols.references.get(call.index)
    built = Packed(PackObject(api, chosen), origin, DType(dtype) if dtype else None)
    note_built(built, call)
    wrapped = options(given.get(entry.wraps, NONE))
    return join([built, *(each for each in wrapped if isinstance(each, Instance | Built))])


def note_built(built: Packed, call: Call) -> None:
    """The graph's builder decides whether this place answers for what the object runs."""
    call.frame.record(call.index, Operation("module", call.confidence, "", (), packed=built))
    for part in (each for argument in call.arguments for each in _objects_in(argument)):
        call.frame.record(call.index, Operation("call", "possible", "", (), packed=part))


def attribute(module: Module, owner: Packed, name: str) -> Value:
    packs = module.sources.packs
    found = packs.lookup(owner.target.api)
    if found is None:
        return UNKNOWN
    if method_of(packs, owner.target, name):
        return Method(owner, name)
    if parts := owner.target.options.parts_called(name):
        return join(replace(owner, target=part) for part in parts)
    if kind := parts_of(found.entry).get(name):
        return replace(owner, target=PackObject(kind))
    return objects.module_attribute(owner, name) if found.entry.role == "module" else UNKNOWN


def call_method(receiver: Packed, name: str, call: Call) -> Value:
    entry = method_of(call.frame.module.sources.packs, receiver.target, name)
    if entry is None:
        return UNKNOWN if name == FORWARD else objects.call_method(receiver, name, call)
    form: Form = "module-call" if name == FORWARD else "method"
    _note(receiver, name, entry, _bound(entry.parameters, call), call, form)
    return _result(entry.returns, receiver, call)


def base_of(module: Module, instance: Instance) -> Packed | None:
    """The part of an instance that comes from a class in a pack."""
    for name in external_bases(module, instance.of):
        found = None if name.startswith("torch.") else module.sources.packs.lookup(name)
        if found and found.entry.role in ("module", "object"):
            return Packed(PackObject(name), instance.of.symbol, instance.cast)
    return None


def build_base(base: Packed, call: Call) -> None:
    """The constructor of a library's class runs for a subclass that the project defines.

    An instance does not keep its arguments, so this call always answers for what they run.
    """
    found = call.frame.module.sources.packs.lookup(base.target.api)
    given = _bound(found.entry.parameters if found else (), call)
    origin = call.frame.module.symbols.references.get(call.index)
    note_built(Packed(PackObject(base.target.api, _options(given, call)), origin), call)


def in_its_dtype(built: Packed) -> PackObject:
    return replace(built.target, dtype=built.cast.name) if built.cast else built.target


def _note(
    receiver: Packed,
    name: str,
    entry: PackEntry,
    given: Mapping[str, Value],
    call: Call,
    form: Form,
) -> None:
    frame = call.frame
    if not frame.records:
        return
    tensors = _tensors_given(call)
    dtype = next((each.dtype for each in tensors if each.dtype and is_floating(each.dtype)), None)
    may_train = form != "call" or not tensors or any(each.grad for each in tensors)
    gradients = may_train and mode_at(frame, call.index).gradients
    called = LibraryCall(in_its_dtype(receiver), name, _options(given, call), gradients, dtype)
    is_placed = any(each.device and not each.on_cpu for each in tensors)
    is_doubtful = (
        entry.on_host
        and not is_placed
        and (not any(each.sure for each in tensors) or is_in_a_dataset(frame.module, call.index))
    )
    operation = Operation(
        form,
        least_sure(call.confidence, "possible" if is_doubtful else "certain"),
        called.api,
        (),
        device=CPU if tensors and all(each.on_cpu for each in tensors) else None,
        packed=receiver,
        library=called,
    )
    frame.record(call.index, operation)


# Arguments


def _with_data_alone(entry: PackEntry, call: Call) -> Call:
    """After its image a transform takes sizes and angles, which may be mistaken for tensors."""
    is_a_transform = entry.on_host and call.positional
    return replace(call, positional=call.positional[:1], rest=None) if is_a_transform else call


def _bound(parameters: Sequence[str], call: Call) -> dict[str, Value]:
    return {**dict(zip(parameters, call.positional, strict=False)), **call.keywords}


def _options(given: Mapping[str, Value], call: Call, names: Sequence[str] = ()) -> PackOptions:
    """`names` may name a checkpoint, and are followed back to their defaults."""
    packs, settings = call.frame.module.sources.packs, PackOptions()
    own: list[tuple[str, Argument]] = []
    parts: list[tuple[str, PackObject]] = []
    for position, (name, value) in enumerate(given.items()):
        argument = argument_for(value)
        if name in names and not argument.constants:
            key = name if name in call.keywords else position
            argument = argument._replace(constants=_defaults(call, key))
        own.append((name, argument))
        for each in _objects_in(value):
            found = packs.lookup(each.target.api)
            if found and found.entry.role == "settings":
                settings |= each.target.options
            elif _nesting(each.target) < _MAX_NESTING:
                parts.append((name, in_its_dtype(each)))
    return settings | PackOptions(tuple(own), tuple(parts), call.more_keywords)


def _defaults(call: Call, key: int | str) -> tuple[str, ...]:
    module, term = call.frame.module, call.written(key)
    if term is None:
        return ()
    origins = Origins(module, [UNGUARDED] * len(module.facts.blocks))
    return tuple(dict.fromkeys(each.text for each in origins.constants(Route(term))))


def _nesting(target: PackObject) -> int:
    return 1 + max((_nesting(part) for _, part in target.options.parts), default=0)


def _objects_in(value: Value) -> Iterator[Packed]:
    for each in options(value):
        held = options(each.element) if type(each) is Items else (each,)
        yield from (one for one in held if type(one) is Packed)


def _tensors_given(call: Call) -> list[Tensor]:
    held = (each.element if type(each) is Items else each for each in call.arguments)
    return list(filter(None, map(tensor_in, held)))


# Results


def _result(shape: Shape, receiver: Value, call: Call) -> Value:
    """Options can change what is returned, so a tensor is sure only if one was given."""
    if shape == ITSELF:
        return receiver
    if shape == ITS_ARGUMENTS and call.rest is None:
        return call.first if len(call.positional) == 1 else fixed_items(call.positional)
    if shape == HOST_TENSOR:
        return Tensor(True, None, UNPLACED, False)
    if isinstance(shape, str) and shape.startswith("tensor"):
        dtype, tensors = shape.partition(":")[2], _tensors_given(call)
        device = tensors[0].device if tensors and all(each.on_cpu for each in tensors) else None
        grad = not dtype and mode_at(call.frame, call.index).gradients
        return Tensor(any(each.sure for each in tensors), dtype or None, device, grad)
    if isinstance(shape, dict):
        return Output(tuple((name, _result(each, UNKNOWN, call)) for name, each in shape.items()))
    if isinstance(shape, list):
        items = [_result(each, UNKNOWN, call) for each in shape]
        return Items(items[0]) if len(items) == 1 else fixed_items(items)
    return UNKNOWN
