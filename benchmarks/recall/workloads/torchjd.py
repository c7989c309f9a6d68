"""Jacobian descent: aggregators, scalarizers, and two engines that differentiate."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

WEIGHTS = torch.tensor([0.1, 0.2, 0.3, 0.4])
AGGREGATORS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("AlignedMTL", "ConFIG", "DualProj", "ExcessMTL", "GradDrop", "GradVac"), ()),
    **dict.fromkeys(("IMTLG", "Mean", "MGDA", "PCD", "PCGrad", "Random", "Sum", "UPGrad"), ()),
    "Constant": (WEIGHTS,),
    "FairGrad": (1.0,),
    "Krum": (1,),
    "TrimmedMean": (1,),
}
SCALARIZERS: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("DWA", "GeometricMean", "Mean", "Random", "Sum"), ()),
    **dict.fromkeys(("FAMO", "IMTLL", "UW"), (4,)),
    **dict.fromkeys(("COSMOS", "PBI", "STCH"), (0.5, WEIGHTS)),
    "Constant": (WEIGHTS,),
}


def aggregate(kind: Any, *args: Any, columns: int = 6) -> None:
    aggregator = kind(*args)
    for _ in range(2):
        aggregator(torch.randn(4, columns))


def scalarize(kind: Any, *args: Any) -> None:
    scalarizer = kind(*args)
    for _ in range(3):
        backward(scalarizer(leaf(4)))
        if hasattr(scalarizer, "step"):
            scalarizer.step()
        if hasattr(scalarizer, "update"):
            scalarizer.update(torch.rand(4))


def descend(autojac: ModuleType, aggregator: Any, **options: Any) -> None:
    shared, heads = torch.nn.Linear(3, 2), [torch.nn.Linear(2, 1) for _ in range(2)]
    parameters = list(shared.parameters())
    for _ in range(2):
        autojac.backward(shared(leaf(4, 3)).sum(1), inputs=parameters)
    autojac.jac_to_grad(parameters, aggregator(), **options)
    features = shared(torch.rand(4, 3))
    autojac.mtl_backward([head(features).mean() for head in heads], features=features)
    autojac.jac_to_grad(parameters, aggregator(), **options)
    autojac.jac(shared(leaf(3)), parameters, parallel_chunk_size=1)


def weigh(engine: Any, weighting: Any, batch_dim: int | None) -> None:
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ReLU(), torch.nn.Linear(4, 1))
    gramians = engine(model, batch_dim=batch_dim)
    losses = model(torch.rand(4, 3)).squeeze(1).square()
    losses.backward(weighting()(gramians.compute_gramian(losses)))


def cases(package: ModuleType) -> Iterator[Case]:
    aggregation, autogram, autojac, scalarization = (
        import_module(f"{package.__name__}.{name}")
        for name in ("aggregation", "autogram", "autojac", "scalarization")
    )
    for name, args in AGGREGATORS.items():
        yield partial(aggregate, getattr(aggregation, name), *args)
    yield partial(aggregate, aggregation.CRMOGMWeighting, aggregation.MeanWeighting())
    for kind in (aggregation.MoDoWeighting, aggregation.SDMGradWeighting):
        yield partial(aggregate, kind, columns=4)
    for name, args in SCALARIZERS.items():
        yield partial(scalarize, getattr(scalarization, name), *args)
    for optimize in (False, True):
        yield partial(descend, autojac, aggregation.UPGrad, optimize_gramian_computation=optimize)
    for batch_dim in (0, None):
        yield partial(weigh, autogram.Engine, aggregation.UPGradWeighting, batch_dim)
