"""Probabilistic models: distributions, mixtures, Markov models and Bayesian networks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

PARTS = "distributions bayes_classifier bayesian_network gmm hmm kmeans markov_chain"
CONTINUOUS = ("Exponential", "Gamma", "Normal", "Uniform")
DISCRETE = ("Bernoulli", "Categorical", "Poisson")


def bits(*shape: int) -> torch.Tensor:
    return torch.randint(2, shape)


def estimate(kind: Any, discrete: bool, **options: Any) -> None:
    x = bits(24, 2) if discrete else leaf(24, 2)
    model = kind(**options).fit(x.detach())
    backward(model.probability(x))
    model.sample(2)


def inflate(pg: Any) -> None:
    pg.distributions.ZeroInflated(pg.distributions.Poisson(), max_iter=2).fit(bits(12, 2))


def mix(pg: Any) -> None:
    x, parts = leaf(24, 2), [pg.distributions.Exponential() for _ in range(2)]
    pg.kmeans.KMeans(2, max_iter=2).fit_predict(x.detach())
    model = pg.gmm.GeneralMixtureModel(parts, max_iter=2).fit(x.detach())
    backward([model.log_probability(x), model.predict_proba(x), model.predict(x)])
    model.sample(3)


def classify(pg: Any) -> None:
    x, parts = leaf(24, 2), [pg.distributions.Normal() for _ in range(2)]
    model = pg.bayes_classifier.BayesClassifier(parts).fit(x.detach(), torch.arange(24) % 2)
    backward(model.predict_proba(x))


def decode(pg: Any, kind: Any) -> None:
    states = [pg.distributions.Exponential([scale]) for scale in (0.3, 0.8)]
    model, x = kind(states, max_iter=2), leaf(3, 4, 1)
    for state in states:
        model.add_edge(model.start, state, 0.5)
        model.add_edge(state, model.end, 0.2)
        for successor in states:
            model.add_edge(state, successor, 0.4)
    model.fit(x.detach())
    model.predict(x.detach())
    model.viterbi(x.detach())
    backward(model.log_probability(x))


def chain(pg: Any) -> None:
    x, model = bits(24, 4, 1), pg.markov_chain.MarkovChain(k=1)
    model.fit(x)
    model.log_probability(x)
    model.sample(2)


def network(pg: Any, algorithm: str) -> None:
    x = bits(24, 3).cumsum(1).clamp(max=1)
    model = pg.bayesian_network.BayesianNetwork(algorithm=algorithm, max_iter=2).fit(x)
    model.log_probability(x)
    model.predict(torch.masked.MaskedTensor(x[:2], torch.eye(2, 3) == 0))
    model.sample(2)


def cases(package: ModuleType) -> Iterator[Case]:
    for part in PARTS.split():
        import_module(f"{package.__name__}.{part}")
    for name in CONTINUOUS + DISCRETE:
        yield partial(estimate, getattr(package.distributions, name), name in DISCRETE)
    yield partial(estimate, package.distributions.Normal, False, covariance_type="diag")
    yield partial(estimate, package.distributions.StudentT, False, dofs=3)
    yield partial(
        estimate, package.distributions.LogNormal, False, means=[0.0, 0.0], covs=torch.eye(2)
    )
    yield partial(estimate, package.distributions.JointCategorical, True, probs=[[0.25] * 2] * 2)
    for case in (inflate, mix, classify, chain):
        yield partial(case, package)
    for kind in (package.hmm.DenseHMM, package.hmm.SparseHMM):
        yield partial(decode, package, kind)
    for algorithm in ("chow-liu", "exact"):
        yield partial(network, package, algorithm)
