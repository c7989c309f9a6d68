"""Robotics: Lie groups as a tensor subclass, second-order optimizers, filters and control."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

KERNELS = ("Huber", "PseudoHuber", "Cauchy")


def group(pp: ModuleType, name: str) -> None:
    tangent = getattr(pp, f"randn_{name.lower()}")(2, requires_grad=True)
    x = tangent.Exp()
    backward([x.Log(), x.Inv() * x, x.Act(leaf(2, 3)), x.Adj(tangent), x.Retr(tangent)])
    pp.from_matrix(x.matrix().detach(), x.ltype).euler()


def geometry(pp: ModuleType) -> None:
    points, camera = leaf(8, 3), torch.eye(3)
    pixels = pp.point2pixel(points, camera)
    backward([pp.pixel2point(pixels, leaf(8), camera), pp.reprojerr(points, pixels, camera)])
    backward([pp.euler2SO3(points), pp.chspline(points, 0.5)])
    pp.module.ICP()(torch.rand(1, 8, 3), torch.rand(1, 8, 3))


def optimize(pp: ModuleType, kind: Any, **options: Any) -> None:
    class Residual(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.pose = pp.Parameter(pp.randn_se3(2))

        def forward(self, x: Any) -> Any:
            return (self.pose.Exp() @ x).Log().tensor()

    optimizer = kind(Residual(), **options)
    pp.optim.scheduler.StopOnPlateau(optimizer, steps=2).optimize(pp.randn_SE3(2))


def track(pp: ModuleType, kind: Any) -> None:
    class Drift(pp.module.NLS):  # type: ignore[name-defined,misc]
        def state_transition(self, state: Any, control: Any, t: Any = None) -> Any:
            return state.cos() + control

        observation = state_transition

    noise = torch.eye(2)
    backward(kind(Drift(), noise, noise)(leaf(2), leaf(2), leaf(2), noise))


def regulate(module: ModuleType) -> None:
    system = module.LTI(*(leaf(1, 2, 2) for _ in range(4)))
    backward(module.LQR(system, torch.eye(4).repeat(1, 3, 1, 1), leaf(1, 3, 4), 3)(leaf(1, 2)))


def integrate(module: ModuleType) -> None:
    backward(module.IMUPreintegrator()(leaf(1, 3, 1), leaf(1, 3, 3), leaf(1, 3, 3)))


def cases(package: ModuleType) -> Iterator[Case]:
    optim, module = package.optim, package.module
    for name in ("SO3", "SE3"):
        yield partial(group, package, name)
    yield partial(geometry, package)
    yield partial(optimize, package, optim.GN)
    for name in KERNELS:
        yield partial(optimize, package, optim.LM, kernel=getattr(optim.kernel, name)())
    for kind in (module.EKF, module.UKF):
        yield partial(track, package, kind)
    yield partial(regulate, module)
    yield partial(integrate, module)
