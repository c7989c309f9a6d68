"""Survival analysis: likelihoods, and metrics with their confidence intervals."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

EVENT = torch.tensor([1, 0, 1, 1, 0, 1, 1, 1, 0, 1], dtype=torch.bool)
TIME = torch.tensor([3.0, 5, 1, 8, 2, 6, 4, 7, 10, 9])
NEW_TIME = torch.tensor([2.5, 4.5, 6.5])


def proportional(cox: ModuleType, time: torch.Tensor, **options: Any) -> None:
    backward(cox.neg_partial_log_likelihood(leaf(10, 1), EVENT, time, **options))


def baseline(cox: ModuleType, strata: torch.Tensor | None) -> None:
    survival = cox.baseline_survival_function(leaf(10), EVENT, TIME, strata)
    backward(cox.survival_function_cox(survival, leaf(10), NEW_TIME, strata))


def parametric(weibull: ModuleType, parameters: int) -> None:
    x = leaf(10, parameters)
    backward(weibull.neg_log_likelihood_weibull(x, EVENT, TIME))
    backward([weibull.log_hazard(x, NEW_TIME), weibull.survival_function_weibull(x, NEW_TIME)])


def flexible(survival: ModuleType) -> None:
    grid = torch.linspace(0, 10, 6)
    backward(survival.neg_log_likelihood(leaf(10, 6), EVENT, TIME, grid))
    backward(survival.survival_function(leaf(10, 6), NEW_TIME, grid))


def train(loss: ModuleType) -> None:
    model = loss.Momentum(torch.nn.Linear(3, 1), loss.cox.neg_partial_log_likelihood)
    for _ in range(2):
        backward(model(leaf(10, 3), EVENT, TIME))
    model.infer(leaf(10, 3))


def measure(kind: Any, *shape: int) -> None:
    metric = kind()
    metric(torch.rand(shape), EVENT, TIME)
    metric.confidence_interval()
    if hasattr(metric, "integral"):
        metric.integral()


def estimate(stats: ModuleType) -> None:
    curve = stats.KaplanMeierEstimator()
    curve(EVENT, TIME)
    curve.predict(NEW_TIME)
    stats.get_ipcw(EVENT, TIME, NEW_TIME)


def cases(package: ModuleType) -> Iterator[Case]:
    loss, metrics, stats = (
        import_module(f"{package.__name__}.{name}") for name in ("loss", "metrics", "stats")
    )
    yield partial(proportional, loss.cox, TIME)
    for method in ("efron", "breslow"):
        yield partial(proportional, loss.cox, TIME // 2 + 1, ties_method=method, reduction="sum")
    for strata in (None, torch.arange(10) % 2):
        yield partial(baseline, loss.cox, strata)
    for parameters in (1, 2):
        yield partial(parametric, loss.weibull, parameters)
    yield partial(flexible, loss.survival)
    yield partial(train, loss)
    yield partial(measure, metrics.ConcordanceIndex, 10)
    yield partial(measure, metrics.Auc, 10)
    yield partial(measure, metrics.BrierScore, 10, 10)
    yield partial(estimate, stats)
