"""Sparse alternatives to softmax and their losses, as custom autograd functions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

ACTIVATIONS = ("Sparsemax", "Entmax15", "SparsemaxBisect", "EntmaxBisect", "NormmaxBisect")


def activate(function: Any, **options: Any) -> None:
    backward(function(leaf(3, 6), **options))


def layer(kind: Any, **options: Any) -> None:
    activate(kind(**options))


def loss(kind: Any, **options: Any) -> None:
    backward(kind(**options)(leaf(3, 6), torch.tensor([0, 2, 5])))


def cases(package: ModuleType) -> Iterator[Case]:
    for name in ACTIVATIONS:
        options = {"n_iter": 10} if name.endswith("Bisect") else {"k": 2}
        criterion = getattr(package, f"{name}Loss")
        yield partial(layer, getattr(package, name), **options)
        yield partial(loss, criterion, **options)
        yield partial(loss, criterion, ignore_index=0, reduction="sum")
    yield partial(layer, package.BudgetBisect, n_iter=10)
    for function in (package.sparsemax, package.entmax15):
        yield partial(activate, function, dim=0)
    yield partial(activate, package.entmax_bisect, alpha=torch.tensor(1.3, requires_grad=True))
    yield partial(activate, package.normmax_bisect, alpha=5)
    yield partial(activate, package.budget_bisect, budget=3)
