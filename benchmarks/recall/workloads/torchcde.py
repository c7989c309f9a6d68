"""Controlled differential equations: interpolations of irregular series, and solvers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

PATHS = {
    "linear_interpolation_coeffs": "LinearInterpolation",
    "natural_cubic_coeffs": "CubicSpline",
    "natural_cubic_spline_coeffs": "CubicSpline",
    "hermite_cubic_coefficients_with_backward_differences": "CubicSpline",
}


class Field(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(leaf(3))

    def forward(self, _: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        return z.unsqueeze(-1).tanh() * self.weight


def series(length: int, missing: bool) -> torch.Tensor:
    """Time is the first channel, and is never missing."""
    x = leaf(2, length, 3).cumsum(1)
    if missing:
        x[0, 0, 1] = x[0, -1, 2] = x[1, 1:3, 1] = torch.nan
    return x


def interpolate(fit: Any, kind: Any, length: int, missing: bool, **options: Any) -> None:
    path = kind(fit(series(length, missing), **options))
    times = torch.tensor([0.2, 0.9])
    backward([path.evaluate(times), path.derivative(0.5), path.interval, path.grid_points])


def solve(package: ModuleType, **options: Any) -> None:
    path = package.CubicSpline(package.natural_cubic_coeffs(series(3, False)))
    backward(package.cdeint(path, Field(), leaf(2, 4), path.interval, **options))


def pair(package: ModuleType) -> None:
    path = package.LinearInterpolation(package.linear_interpolation_coeffs(series(3, False)))
    control = package.TupleControl(path, path)
    backward([control.evaluate(0.5), control.derivative(0.5), control.grid_points])


def cases(package: ModuleType) -> Iterator[Case]:
    for fit, kind in PATHS.items():
        case = partial(interpolate, getattr(package, fit), getattr(package, kind))
        yield partial(case, 2, False)
        yield partial(case, 5, False, t=torch.linspace(0, 1, 5))
        yield partial(case, 5, True)
    linear = package.linear_interpolation_coeffs, package.LinearInterpolation
    yield partial(interpolate, *linear, 5, True, rectilinear=0)
    for adjoint in (False, True):
        yield partial(solve, package, adjoint=adjoint, method="rk4")
        yield partial(solve, package, adjoint=adjoint, backend="torchsde", method="midpoint", dt=1)
    yield partial(pair, package)
