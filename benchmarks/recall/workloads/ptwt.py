"""Wavelet transforms: padded convolutions, sparse matrices and packet trees."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.recall.workloads import Case, backward, leaf

SHAPES = {"": (2, 17), "2": (2, 12, 13), "3": (2, 8, 8, 9)}


def convolve(analyse: Any, synthesise: Any, shape: tuple[int, ...], **options: Any) -> None:
    backward(synthesise(analyse(leaf(*shape), "db2", level=2, **options), "db2"))


def multiply(analysis: Any, synthesis: Any, shape: tuple[int, ...], **options: Any) -> None:
    coefficients = analysis("db2", level=2, **options)(leaf(*shape))
    backward(synthesis("db2", **options)(coefficients))


def split(kind: Any, shape: tuple[int, ...]) -> None:
    tree = kind(leaf(*shape), "db2", maxlevel=1)
    backward([tree[key] for key in ("ad" if len(shape) == 2 else "ahvd")])
    backward(tree.reconstruct()[""])


def learn(kind: Any) -> None:
    wavelet = kind(leaf(4), leaf(4), leaf(4), leaf(4))
    backward(wavelet.wavelet_loss())


def cases(package: ModuleType) -> Iterator[Case]:
    names = vars(package)
    for rank, shape in SHAPES.items():
        pair = names[f"wavedec{rank}"], names[f"waverec{rank}"]
        for mode in ("reflect", "zero", "constant", "periodic", "symmetric"):
            yield partial(convolve, *pair, shape, mode=mode)
        if rank:
            yield partial(convolve, names[f"fswavedec{rank}"], names[f"fswaverec{rank}"], shape)
        pair = names[f"MatrixWavedec{rank}"], names[f"MatrixWaverec{rank}"]
        yield partial(multiply, *pair, shape)
    matrices = package.MatrixWavedec, package.MatrixWaverec
    yield partial(multiply, *matrices, (2, 16), orthogonalization="gramschmidt")
    matrices = package.MatrixWavedec2, package.MatrixWaverec2
    yield partial(multiply, *matrices, (2, 8, 8), separable=False)
    yield partial(convolve, package.swt, package.iswt, (2, 16))
    yield partial(split, package.WaveletPacket, (2, 16))
    yield partial(split, package.WaveletPacket2D, (2, 8, 8))
    for wavelet in ("mexh", "cmor1.5-1.0"):
        yield partial(lambda w: backward(package.cwt(leaf(2, 32), np.arange(1, 4), w)), wavelet)
    learnable = import_module(f"{package.__name__}.wavelets_learnable")
    for kind in (learnable.ProductFilter, learnable.SoftOrthogonalWavelet):
        yield partial(learn, kind)
