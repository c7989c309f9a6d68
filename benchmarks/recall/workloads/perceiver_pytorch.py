"""Attention models written with einops, closures and cached layers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

LATENTS = {"depth": 2, "num_latents": 4, "latent_dim": 8, "latent_heads": 2}
HEADS = {"cross_dim_head": 4, "latent_dim_head": 4}
MASK = torch.arange(6).expand(2, 6) < 5


def classify(kind: Any, **options: Any) -> None:
    model = kind(num_freq_bands=2, max_freq=4.0, num_classes=3, **LATENTS, **HEADS, **options)
    backward(model(leaf(2, 2, 3, 3), mask=MASK))


def query(kind: Any, **options: Any) -> None:
    model = kind(dim=8, queries_dim=8, logits_dim=3, **LATENTS, **HEADS, **options)
    backward(model(leaf(2, 6, 8), mask=MASK, queries=leaf(3, 8)))


def predict(kind: Any) -> None:
    model = kind(dim=8, num_tokens=10, max_seq_len=6, **LATENTS, **HEADS)
    backward(model(torch.randint(10, (2, 6)), mask=MASK))


def cases(package: ModuleType) -> Iterator[Case]:
    yield partial(classify, package.Perceiver, attn_dropout=0.1, ff_dropout=0.1)
    yield partial(classify, package.Perceiver, weight_tie_layers=True, self_per_cross_attn=2)
    for name in ("gated", "mixed_latents"):
        yield partial(classify, import_module(f"{package.__name__}.{name}").Perceiver)
    yield partial(query, package.PerceiverIO)
    yield partial(query, package.PerceiverIO, decoder_ff=True, seq_dropout_prob=0.2)
    yield partial(predict, package.PerceiverLM)
