"""Equivariant networks: rotations, spherical harmonics and generated tensor products."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

IRREPS = "2x0e + 2x1o"  # eight components


def run(kind: Any, *args: Any, sizes: tuple[int, ...] = (8,), **options: Any) -> None:
    backward(kind(*args, **options)(*(leaf(3, size) for size in sizes)))


def rotate(o3: Any) -> None:
    angles = [angle.requires_grad_() for angle in o3.rand_angles(3)]
    matrix, quaternion = o3.angles_to_matrix(*angles), o3.angles_to_quaternion(*angles)
    backward([o3.matrix_to_angles(matrix), o3.matrix_to_quaternion(matrix)])
    backward(o3.compose_quaternion(quaternion, o3.inverse_quaternion(quaternion)))
    backward([o3.quaternion_to_matrix(quaternion), o3.compose_angles(*angles, *angles)])
    backward(o3.Irreps(IRREPS).D_from_matrix(matrix))


def grid(o3: Any) -> None:
    for resolution in ((6, 5), (6, 8)):
        backward(o3.FromS2Grid(resolution, 2)(o3.ToS2Grid(2, resolution)(leaf(3, 9))))


def convert(io: Any) -> None:
    cartesian, spherical = io.CartesianTensor("ij=ji"), io.SphericalTensor(2, 1, -1)
    backward(cartesian.to_cartesian(cartesian.from_cartesian(leaf(3, 3))))
    signal = spherical.sum_of_diracs(leaf(2, 3), leaf(2))
    backward([spherical.signal_xyz(signal, leaf(4, 3)), spherical.norms(signal)])
    spherical.with_peaks_at(torch.randn(2, 3))


def cases(package: ModuleType) -> Iterator[Case]:
    o3, nn, io, math = (
        import_module(f"{package.__name__}.{name}") for name in ("o3", "nn", "io", "math")
    )
    yield partial(rotate, o3)
    yield partial(grid, o3)
    yield partial(convert, io)
    yield lambda: o3.Irreps(IRREPS).randn(3, -1, normalization="norm")
    yield lambda: backward(o3.spherical_harmonics([0, 1, 2, 3], leaf(4, 3), normalize=True))
    yield lambda: backward(o3.spherical_harmonics_alpha_beta([1, 2], leaf(4), leaf(4)))
    yield partial(run, o3.Linear, IRREPS, IRREPS, biases=True)
    yield partial(run, o3.FullyConnectedTensorProduct, IRREPS, IRREPS, IRREPS, sizes=(8, 8))
    for kind in (o3.FullTensorProduct, o3.ElementwiseTensorProduct):
        yield partial(run, kind, IRREPS, IRREPS, sizes=(8, 8))
    for kind in (o3.TensorSquare, o3.Norm, nn.BatchNorm):
        yield partial(run, kind, IRREPS)
    yield partial(run, nn.BatchNorm, IRREPS, instance=True, reduce="max")
    yield partial(run, nn.Dropout, IRREPS, 0.2)
    yield partial(run, nn.NormActivation, o3.Irreps(IRREPS), torch.sigmoid, bias=True)
    yield partial(run, nn.Activation, "4x0e + 4x0o", [torch.relu, torch.tanh])
    yield partial(run, nn.Gate, "4x0e", [torch.tanh], "0e", [torch.sigmoid], "1o")
    yield partial(run, nn.FullyConnectedNet, [8, 4, 2], torch.tanh)
    yield partial(run, nn.S2Activation, "0e + 1o", torch.tanh, 8, sizes=(4,), random_rot=True)
    yield partial(run, nn.SO3Activation, 1, 1, torch.tanh, 3, sizes=(10,))
    embed = partial(math.soft_one_hot_linspace, start=0.0, end=1.0, number=4, cutoff=True)
    for basis in ("gaussian", "cosine", "smooth_finite", "fourier", "bessel"):
        yield partial(lambda name: backward(embed(leaf(5), basis=name)), basis)
    yield lambda: math.complete_basis(torch.randn(2, 4))
