"""Signal processing: resampling, FFT convolutions and filter banks."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

FILTERS: dict[str, tuple[Any, ...]] = {
    "lowpass_filter": (0.25,),
    "lowpass_filters": ([0.1, 0.25],),
    "highpass_filter": (0.25,),
    "highpass_filters": ([0.1, 0.25],),
    "bandpass_filter": (0.1, 0.25),
    "split_bands": (8000, 3),
}


def apply(function: Any, *args: Any, **options: Any) -> None:
    backward(function(leaf(2, 2, 128), *args, **options))


def layer(kind: Any, *args: Any, **options: Any) -> None:
    backward(kind(*args, **options)(leaf(2, 2, 128)))


def utilities(core: Any) -> None:
    x = leaf(2, 32)
    backward([core.sinc(x), core.volume(x), core.pad_to(x, 40), core.unfold(x, 5, 2)])
    backward(core.mel_to_hz(core.hz_to_mel(x)))
    core.pure_tone(4)


def cases(package: ModuleType) -> Iterator[Case]:
    for name, args in FILTERS.items():
        for fft in (False, True):
            yield partial(apply, getattr(package, name), *args, fft=fft)
    yield partial(apply, package.resample_frac, 4, 5, full=True)
    yield partial(apply, package.resample_frac, 3, 2, output_length=80)
    yield partial(apply, package.fft_conv1d, torch.ones(3, 2, 8), stride=2)
    yield partial(layer, package.ResampleFrac, 5, 4)
    yield partial(layer, package.FFTConv1d, 2, 3, 8, padding=2)
    yield partial(layer, package.LowPassFilter, 0.25, stride=2)
    yield partial(layer, package.HighPassFilter, 0.25, stride=2, pad=False)
    yield partial(layer, package.BandPassFilter, 0.1, 0.25, pad=False)
    yield partial(layer, package.SplitBands, 8000, cutoffs=[500, 2000])
    yield partial(utilities, package.core)
