"""Tensor methods: factorized tensors, the layers made of them, and their regularizers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

FORMS = ("cp", "tucker", "tt")
MATRICES = ("cp", "tucker", "blocktt")
IMPLEMENTATIONS = ("factorized", "reconstructed")


def factorize(tl: Any, form: str) -> None:
    tensor = tl.FactorizedTensor.new((4, 3, 4), rank=2, factorization=form)
    tl.tensor_init(tensor)
    backward([tensor.to_tensor(), tensor[:2, 1].to_tensor(), tensor[0, 1, 2]])
    backward(tl.FactorizedTensor.from_tensor(torch.rand(4, 3, 4), 2, form).to_tensor())


def regularize(tl: Any, form: str) -> None:
    tensor = tl.FactorizedTensor.new((5, 5, 5), rank=4, factorization=form).normal_()
    backward(tl.tensor_dropout(tensor, p=0.5)().to_tensor())
    tl.remove_tensor_dropout(tensor)
    lasso = tl.tensor_lasso(form)
    lasso.apply(tensor)
    backward([tensor().to_tensor(), lasso.loss])
    lasso.remove(tensor)


def layer(kind: Any, shape: tuple[int, ...], *args: Any, **options: Any) -> None:
    module = kind(*args, **options)
    module.reset_parameters()
    backward(module(leaf(*shape)))


def regress(tl: Any, form: str) -> None:
    module = tl.TRL((3, 4), (2,), bias=True, factorization=form, rank=2)
    module.init_from_random()
    backward(module(leaf(2, 3, 4)))


def embed(tl: Any, form: str) -> None:
    module = tl.FactorizedEmbedding(16, 16, n_tensorized_modes=2, factorization=form, rank=2)
    backward(module(torch.randint(16, (2, 3))))


def compress(tl: Any, form: str, matrix: str) -> None:
    conv, linear = torch.nn.Conv2d(4, 4, 3), torch.nn.Linear(16, 16)
    backward(tl.FactorizedConv.from_conv(conv, 2, factorization=form)(leaf(2, 4, 5, 5)))
    module = tl.FactorizedLinear.from_linear(linear, 2, n_tensorized_modes=2, factorization=matrix)
    backward(module(leaf(2, 16)))


def cases(package: ModuleType) -> Iterator[Case]:
    conv = partial(layer, package.FactorizedConv, (2, 4, 5, 5), 4, 3, (3, 3), rank=2, bias=True)
    linear = partial(layer, package.FactorizedLinear, (2, 12), (3, 4), (2, 3), rank=2)
    for form, matrix in zip(FORMS, MATRICES, strict=True):
        yield partial(factorize, package, form)
        yield partial(regularize, package, form)
        yield partial(regress, package, form)
        yield partial(embed, package, matrix)
        yield partial(compress, package, form, matrix)
        for implementation in IMPLEMENTATIONS:
            yield partial(conv, factorization=form, implementation=implementation)
            yield partial(linear, factorization=matrix, implementation=implementation)
    yield partial(conv, factorization="cp", implementation="mobilenet")
    yield partial(layer, package.TCL, (2, 3, 4), (3, 4), (2, 2))
