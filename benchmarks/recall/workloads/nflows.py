"""Normalizing flows without annotations: splines, couplings and linear maps."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

SPLINES = "Linear RationalQuadratic"
MASK = [1, 0, 1, 0]


def invert(kind: Any, *args: Any, shape: tuple[int, ...] = (6, 4), **options: Any) -> None:
    transform = kind(*args, **options)
    outputs, log_det = transform(leaf(*shape))
    backward([outputs, log_det])
    transform.eval()
    backward(transform(leaf(*shape)))
    backward(transform.inverse(outputs))


def fit(build: Any, context: torch.Tensor | None = None) -> None:
    distribution = build()
    backward(distribution.log_prob(leaf(6, 4), context))
    distribution.eval()
    backward(distribution.sample(3, context))
    backward(distribution.sample_and_log_prob(3, context))


def transform_cases(maps: Any, nets: Any) -> Iterator[Case]:
    dense = partial(nets.ResidualNet, hidden_features=8, use_batch_norm=True)
    conv = partial(nets.ConvResidualNet, hidden_channels=4, dropout_probability=0.1)
    image = partial(invert, shape=(2, 4, 4, 4))
    for name in SPLINES.split():
        coupling = getattr(maps, f"Piecewise{name}CouplingTransform")
        masked = getattr(maps, f"MaskedPiecewise{name}AutoregressiveTransform")
        yield partial(invert, coupling, MASK, dense, apply_unconditional_transform=True)
        yield partial(image, coupling, MASK, conv, tails="linear", tail_bound=0.8)
        yield partial(invert, masked, num_bins=4, features=4, hidden_features=8)
    for kind in (maps.AffineCouplingTransform, maps.AdditiveCouplingTransform):
        yield partial(invert, kind, MASK, dense)
    yield partial(invert, maps.MaskedAffineAutoregressiveTransform, 4, 8, use_residual_blocks=False)
    yield partial(invert, maps.LULinear, 4, using_cache=True)
    for kind in (maps.QRLinear, maps.SVDLinear):
        yield partial(invert, kind, 4, 2)
    for kind in (maps.ActNorm, maps.BatchNorm, maps.RandomPermutation, maps.ReversePermutation):
        yield partial(invert, kind, 4)
    for kind in (maps.Tanh, maps.LogTanh, maps.LeakyReLU, maps.Sigmoid, maps.Logit):
        yield partial(invert, kind)
    yield partial(invert, maps.PointwiseAffineTransform, 1.0, 2.0)
    yield partial(invert, maps.IdentityTransform)
    yield partial(image, maps.OneByOneConvolution, 4)
    yield partial(image, maps.ActNorm, 4)
    yield partial(image, maps.SqueezeTransform)


def cases(package: ModuleType) -> Iterator[Case]:
    maps, nets, flows, laws = (
        import_module(f"{package.__name__}.{name}")
        for name in ("transforms", "nn.nets", "flows", "distributions")
    )
    yield from transform_cases(maps, nets)

    def multiscale() -> Any:
        transform = maps.MultiscaleCompositeTransform(2)
        transform.add_transform(maps.LULinear(4), (4,))
        transform.add_transform(maps.LULinear(2), (2,))
        return transform

    def conditional() -> Any:
        transform = maps.MaskedAffineAutoregressiveTransform(4, 8, context_features=2)
        base = laws.ConditionalDiagonalNormal([4], nets.MLP([2], [8], [8, 8]))
        return flows.Flow(transform, base)

    yield partial(invert, multiscale)
    yield partial(fit, conditional, leaf(6, 2))
    yield partial(fit, partial(laws.ConditionalIndependentBernoulli, [4]), leaf(6, 4))
    for kind in (flows.MaskedAutoregressiveFlow, flows.SimpleRealNVP):
        yield partial(fit, partial(kind, 4, 8, 2, 1, batch_norm_between_layers=True))
