"""Typed optimizers with shared helpers and foreach paths, and losses."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

OPTIMIZERS = """
    AdaBelief AdaBound AdaFactor AdamP Adan AdEMAMix ADOPT DiffGrad Lamb LARS Lion MADGRAD NovoGrad
    Prodigy RAdam Ranger Shampoo SM3 SOAP StableAdamW Yogi
"""
BINARY = "BCELoss BCEFocalLoss FocalLoss SoftF1Loss TverskyLoss LovaszHingeLoss"
LABELS = torch.tensor([0, 2, 1, 2])


def loss_of(weights: list[torch.Tensor]) -> torch.Tensor:
    return (leaf(2, 4) @ weights[0] + weights[1]).pow(2).sum()


def descend(kind: Any, **options: Any) -> None:
    weights = [leaf(4, 3), leaf(3)]
    optimizer = kind(weights, lr=0.01, weight_decay=0.01, **options)
    for _ in range(7):  # rectified optimizers change course at the sixth step
        optimizer.zero_grad()
        backward(loss_of(weights))
        optimizer.step()


def sharpness(package: ModuleType) -> None:
    weights = [leaf(4, 3), leaf(3)]
    optimizer = package.SAM(weights, package.AdamP, adaptive=True)
    for step in (optimizer.first_step, optimizer.second_step):
        backward(loss_of(weights))
        package.clip_grad_norm(weights, 1.0)
        step(zero_grad=True)


def surgery(package: ModuleType) -> None:
    weights = [leaf(4, 3), leaf(3)]
    optimizer = package.PCGrad(package.Lion(weights))
    optimizer.pc_backward([loss_of(weights), -loss_of(weights)])
    optimizer.step()


def compare(kind: Any, shape: tuple[int, ...], target: torch.Tensor, *args: Any) -> None:
    backward(kind(*args)(leaf(*shape), target))


def cases(package: ModuleType) -> Iterator[Case]:
    for name in OPTIMIZERS.split():
        yield partial(descend, getattr(package, name))
    yield partial(descend, package.AdaBelief, foreach=False, rectify=True, ams_bound=True)
    yield partial(descend, lambda w, **options: package.Lookahead(package.Yogi(w, **options)))
    yield partial(sharpness, package)
    yield partial(surgery, package)
    for name in BINARY.split():
        yield partial(compare, getattr(package, name), (4, 3), torch.eye(4, 3))
    for kind in (package.DiceLoss, package.JaccardLoss):
        yield partial(compare, kind, (4, 3, 1, 1), LABELS.view(4, 1, 1), "multiclass")
    yield partial(compare, package.FocalCosineLoss, (4, 3), LABELS)
    yield partial(compare, package.LDAMLoss, (4, 3), LABELS, [1, 2, 3])
    yield partial(compare, package.BiTemperedLogisticLoss, (4, 3), LABELS, 0.8, 1.2, 0.1)
