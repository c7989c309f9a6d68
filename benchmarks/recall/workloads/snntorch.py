"""Spiking networks: neurons that keep state, and surrogate gradients."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

NEURONS: dict[str, dict[str, Any]] = {
    "Leaky": {"beta": 0.9, "learn_beta": True, "learn_threshold": True},
    "Synaptic": {"alpha": 0.9, "beta": 0.8, "learn_alpha": True},
    "Alpha": {"alpha": 0.9, "beta": 0.8},
    "Lapicque": {"beta": 0.9},
    "RLeaky": {"beta": 0.9, "linear_features": 4},
    "RSynaptic": {"alpha": 0.9, "beta": 0.8, "all_to_all": False, "V": 0.5},
    "SLSTM": {"input_size": 4, "hidden_size": 4},
}
SURROGATES = "atan fast_sigmoid sigmoid triangular straight_through_estimator spike_rate_escape SFS"
LOSSES = """
    ce_rate_loss ce_count_loss ce_max_membrane_loss mse_count_loss mse_membrane_loss
    mse_temporal_loss ce_temporal_loss
"""
LABELS = torch.tensor([0, 1, 1])


def simulate(kind: Any, shape: tuple[int, ...] = (3, 4), **options: Any) -> None:
    neuron = kind(**options)
    backward([neuron(leaf(*shape)) for _ in range(3)])


def spikes() -> torch.Tensor:
    return (leaf(6, 3, 4) > 0.6).float().requires_grad_()


def encoding_cases(spikegen: Any) -> Iterator[Case]:
    yield partial(spikegen.rate, leaf(3, 4), num_steps=5, gain=0.5, first_spike_time=1)
    latency = partial(spikegen.latency, leaf(3, 4).detach(), num_steps=8, normalize=True)
    yield partial(latency, clip=True)
    yield partial(latency, linear=True, interpolate=True)
    yield partial(spikegen.delta, leaf(6, 4), padding=True, off_spike=True)
    yield partial(spikegen.delta, leaf(6, 4))
    targets = partial(spikegen.targets_convert, LABELS, 4, num_steps=8)
    yield partial(targets, code="rate", on_target=2, off_target=0.1)
    yield partial(spikegen.target_rate_code, 8, rate=0.5, firing_pattern="uniform")
    yield partial(targets, code="latency", normalize=True, linear=True)
    yield lambda: spikegen.from_one_hot(spikegen.to_one_hot(LABELS, 4))


def cases(package: ModuleType) -> Iterator[Case]:
    surrogate, functional, spikegen, quant = (
        import_module(f"{package.__name__}.{name}")
        for name in ("surrogate", "functional", "spikegen", "functional.quant")
    )
    for name, options in NEURONS.items():
        for reset in ("subtract", "zero", "none"):
            yield partial(simulate, getattr(package, name), reset_mechanism=reset, **options)
    leaky = partial(simulate, package.Leaky, beta=0.9)
    yield partial(leaky, init_hidden=True, inhibition=True)
    yield partial(leaky, reset_delay=False, graded_spikes_factor=2.0)
    yield lambda: leaky(state_quant=quant.state_quant(num_bits=4, uniform=False))
    for name in SURROGATES.split():
        yield partial(leaky, spike_grad=getattr(surrogate, name)())
    convolution = {"in_channels": 2, "out_channels": 2, "kernel_size": 3}
    for pool in ("max_pool", "avg_pool"):
        yield partial(simulate, package.SConv2dLSTM, (1, 2, 4, 4), **convolution, **{pool: 2})
    sequence = partial(simulate, shape=(6, 3, 4))
    yield partial(sequence, package.LeakyParallel, input_size=4, hidden_size=4, beta=0.9)
    yield partial(sequence, package.StateLeaky, beta=0.9, channels=4)
    yield partial(sequence, package.LinearLeaky, beta=0.9, in_features=4, out_features=4)
    yield lambda: backward([norm(leaf(3, 4)) for norm in package.BatchNormTT1d(4, 2)])
    for name in LOSSES.split():
        yield partial(lambda loss: backward(loss()(spikes(), LABELS)), getattr(functional, name))
    population = {"population_code": True, "num_classes": 2}
    yield lambda: backward(functional.ce_count_loss(**population)(spikes(), LABELS))
    yield lambda: backward(functional.l1_rate_sparsity()(spikes()))
    yield lambda: functional.accuracy_rate(spikes(), LABELS, **population)
    yield lambda: functional.accuracy_temporal(spikes(), LABELS)
    yield from encoding_cases(spikegen)
