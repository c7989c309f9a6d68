"""Distributions and learned transforms that extend torch.distributions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

# The number of parameters, each a vector in (0, 1).
LAWS = {
    "AsymmetricLaplace": 3,
    "SoftLaplace": 2,
    "Logistic": 2,
    "SkewLogistic": 3,
    "InverseGamma": 2,
    "GammaPoisson": 2,
    "BetaBinomial": 2,
    "DirichletMultinomial": 1,
    "ProjectedNormal": 1,
}
FLOWS = "affine_autoregressive affine_coupling batchnorm householder permute planar radial spline"
INVERTIBLE = ("affine_autoregressive", "affine_coupling", "batchnorm", "householder", "spline")


def draw(build: Any) -> None:
    law = build()
    value = law.rsample((2,)) if law.has_rsample else law.sample((2,))
    backward([value, law.log_prob(value)])


def flow(laws: Any, build: Any, invert: bool = False) -> None:
    transform = build()
    base = laws.Normal(torch.zeros(4), 1.0).to_event(1)
    draw(partial(laws.TransformedDistribution, base, [transform]))
    if invert:
        backward(transform.inv(leaf(2, 4)))


def structured_cases(laws: Any) -> Iterator[Case]:
    def normal(size: int) -> Any:
        return laws.MultivariateNormal(leaf(size), torch.eye(size))

    def hidden_markov() -> None:
        discrete = laws.DiscreteHMM(leaf(2), leaf(2, 2), laws.Normal(leaf(2), 1.0))
        gaussian = laws.GaussianHMM(normal(2), leaf(2, 2), normal(2), leaf(2, 1), normal(1))
        backward([discrete.log_prob(leaf(3)), gaussian.log_prob(leaf(3, 1))])

    yield hidden_markov
    yield partial(draw, lambda: laws.ZeroInflatedPoisson(leaf(3), gate=leaf(3)))
    yield partial(draw, lambda: laws.MultivariateStudentT(3.0, leaf(2), leaf(2, 2).tril()))
    yield partial(draw, lambda: laws.OrderedLogistic(leaf(3), leaf(3).cumsum(0)))
    yield partial(draw, lambda: laws.FoldedDistribution(laws.Normal(leaf(3), 1.0)))
    yield partial(draw, lambda: laws.Delta(leaf(3)))
    yield partial(draw, lambda: laws.LKJ(3, leaf(1)))


def cases(package: ModuleType) -> Iterator[Case]:
    laws = package.distributions
    maps = laws.transforms
    for name, count in LAWS.items():
        yield partial(draw, partial(getattr(laws, name), *(leaf(3) for _ in range(count))))
    yield from structured_cases(laws)
    for name in FLOWS.split():
        yield partial(flow, laws, partial(getattr(maps, name), 4), name in INVERTIBLE)
    for kind in (maps.DiscreteCosineTransform, maps.HaarTransform, maps.OrderedTransform):
        yield partial(flow, laws, kind, True)
    yield partial(flow, laws, lambda: maps.conditional_planar(4, 2).condition(leaf(2)))
