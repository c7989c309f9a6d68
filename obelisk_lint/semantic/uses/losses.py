"""Finds the modules that `.cuda()` leaves as they are, and on which it therefore cannot fail."""

from __future__ import annotations

from obelisk_lint.semantic.inference.solver import Module
from obelisk_lint.semantic.inference.values import Built, Value, options

# These hold only what they are given. A test holds the list against PyTorch.
PLAIN_LOSSES = frozenset(
    f"torch.nn.{name}Loss"
    for name in {"BCE", "BCEWithLogits", "CTC", "CosineEmbedding", "CrossEntropy", "GaussianNLL"}
    | {"HingeEmbedding", "Huber", "KLDiv", "L1", "MSE", "MarginRanking", "MultiLabelMargin"}
    | {"MultiLabelSoftMargin", "MultiMargin", "NLL", "PoissonNLL", "SmoothL1", "SoftMargin"}
    | {"TripletMargin", "TripletMarginWithDistance"}
)
_CONSTANTS = frozenset({"int", "float", "bool", "str", "none"})


def holds_no_tensor(module: Module, method: int) -> bool:
    """Of the object that a method is looked up on."""
    term = module.facts.terms[method]
    receivers = options(module.top.value(term.inputs[0])) if term.kind == "attribute" else ()
    return bool(receivers) and all(map(_is_a_plain_loss, receivers))


def _is_a_plain_loss(value: Value) -> bool:
    if type(value) is not Built or value.arguments is None or value.api not in PLAIN_LOSSES:
        return False
    positional, keywords, *has_more = value.arguments
    given = (*positional, *(argument for _, argument in keywords))
    return not any(has_more) and all(each.kinds and each.kinds <= _CONSTANTS for each in given)
