"""PyTorch's rules for the dtype of a result. None is a dtype that is not known."""

from __future__ import annotations

from collections.abc import Sequence

from obelisk_lint.semantic.formulas import (
    COMPLEX_OF,
    REAL_PART,
    WIDTHS,
    following,
    is_floating,
    promote_all,
)
from obelisk_lint.semantic.inference.joins import tensor_in
from obelisk_lint.semantic.inference.values import (
    UNKNOWN,
    Array,
    DType,
    External,
    Flag,
    Items,
    Plain,
    Tensor,
    Value,
    constant_of,
    options,
)
from obelisk_lint.semantic.symbols import Symbol

TYPED_TENSORS = {
    "FloatTensor": "float32",
    "DoubleTensor": "float64",
    "HalfTensor": "float16",
    "BFloat16Tensor": "bfloat16",
    "LongTensor": "int64",
    "IntTensor": "int32",
    "ShortTensor": "int16",
    "CharTensor": "int8",
    "ByteTensor": "uint8",
    "BoolTensor": "bool",
}
# What Python's types, and NumPy's other names, mean as a `dtype` argument.
_OTHER_NAMES = {
    "float": "float64",
    "double": "float64",
    "float_": "float64",
    "single": "float32",
    "half": "float16",
    "int": "int64",
    "long": "int64",
    "bool_": "bool",
    "complex": "complex128",
}


def named_dtype(value: Value) -> str | None:
    """The dtype that a `dtype` argument gives, if it can give only one."""
    if named := {each.name for each in options(value) if type(each) is DType}:
        named = named - {None} or named  # a parameter's default stands for what it is given
        return named.pop() if len(named) == 1 else None
    spelled = value.name if type(value) is External else constant_of(value)
    if not isinstance(spelled, str):
        return None
    name = spelled.rpartition(".")[2]
    return name if name in WIDTHS else TYPED_TENSORS.get(name) or _OTHER_NAMES.get(name)


def dtype_given(value: Value, variable: Symbol | None) -> DType:
    """A `dtype` argument. `variable` is the parameter that it passes on, if it does."""
    formulas = {each.follows for each in options(value) if type(each) is DType} - {None}
    only = formulas.pop() if len(formulas) == 1 else None
    return DType(named_dtype(value), following(variable) if variable else only)


def dtype_of_data(data: Value, floating: str | None, nesting: int = 0) -> str | None:
    """The dtype that a tensor or an array takes from its data."""
    found = [_dtype_of_option(each, floating, nesting) for each in options(data)]
    return promote_all(found) if found and None not in found else None


def _dtype_of_option(data: Value, floating: str | None, nesting: int) -> str | None:
    if type(data) is Tensor or type(data) is Array:
        return data.dtype
    if type(data) is Items:
        return dtype_of_data(data.element, floating, nesting + 1) if nesting < 4 else None
    if type(data) is Plain:
        whole = COMPLEX_OF.get(floating or "")
        kinds = {"int": "int64", "shape": "int64", "float": floating, "complex": whole}
        return "bool" if data.kind == "bool" else kinds.get(data.kind)
    return "bool" if type(data) is Flag else None


def dtypes_side_by_side(tensors: Sequence[Tensor], kernel: str | None) -> Sequence[str | None]:
    """The dtype of each tensor of a call, or nothing if all that are known are the kernel's."""
    dtypes = [tensor.dtype for tensor in tensors]
    for made in (each.follows for each in tensors if each.follows and not each.dtype):
        if made.part == "complex":  # and what it was made of is taken to be real
            for position, tensor in enumerate(tensors):
                if not tensor.dtype and (own := tensor.follows) and own.operands == made.operands:
                    dtypes[position] = own.finish("float32")
    return () if {kernel, None}.issuperset(dtypes) else dtypes


def result_dtype(
    rule: str, tensors: Sequence[Tensor], others: Sequence[Value], default: str | None
) -> str | None:
    """Applies one of the atlas's rules. `others` are the operands that are not tensors."""
    first = tensors[0].dtype if tensors else None
    if rule in ("promote", "float"):
        promoted = _promote(tensors, others, default)
        return default if rule == "float" and not is_floating(promoted) else promoted
    by_rule = {
        "same": first,
        "sum": first if is_floating(first) else "int64",
        "real": REAL_PART.get(first or "", first),
        "default": default,
        "unknown": None,
        "untraced": None,
    }
    return by_rule.get(rule, rule)


def _promote(tensors: Sequence[Tensor], others: Sequence[Value], default: str | None) -> str | None:
    sized = [tensor.dtype for tensor in tensors if not tensor.scalar]
    dtypes = sized or [tensor.dtype for tensor in tensors]
    if None in dtypes and "float64" not in dtypes:
        return None
    is_complex = Plain("complex") in others
    if "float64" in dtypes and not any(name in REAL_PART for name in dtypes):
        return "complex128" if is_complex else "float64"  # whatever real dtype the others have
    if not dtypes or None in dtypes or any(UNKNOWN in options(other) for other in others):
        return None
    promoted = promote_all(dtypes)
    if is_floating(promoted):
        return COMPLEX_OF.get(promoted or "", promoted) if is_complex else promoted
    # A number, or a tensor made of one, only ever lifts the result to another kind.
    lifts = [dtype_of_data(tensor_in(other) or other, default) for other in [*others, *tensors]]
    if None in lifts:
        return None
    highest = promote_all(lifts)
    return highest if promoted == "bool" or is_floating(highest) else promoted
