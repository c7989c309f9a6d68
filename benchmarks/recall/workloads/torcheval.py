"""Metrics: each is updated, merged and computed, and some are also called as functions."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from benchmarks.recall.workloads import Case, backward, leaf

BINARY = """
    BinaryAccuracy BinaryAUPRC BinaryAUROC BinaryBinnedAUPRC BinaryBinnedAUROC BinaryF1Score
    BinaryConfusionMatrix BinaryPrecision BinaryPrecisionRecallCurve BinaryRecall
    WeightedCalibration WindowedBinaryAUROC
"""
MULTICLASS = "Accuracy AUPRC AUROC BinnedAUPRC ConfusionMatrix F1Score Precision Recall"
REAL = """
    AUC BinaryNormalizedEntropy MeanSquaredError PeakSignalNoiseRatio R2Score
    WindowedMeanSquaredError
"""
TEXT = ("WordErrorRate", "WordInformationLost", "WordInformationPreserved")
FUNCTIONS = ("auc", "mean_squared_error", "peak_signal_noise_ratio", "r2_score")


def measure(kind: Any, *batch: Any, **options: Any) -> None:
    first, second = (kind(**options).update(*batch) for _ in range(2))
    first.merge_state([second]).compute()
    first.reset()


def differentiate(function: Any) -> None:
    backward(function(leaf(6), leaf(6)))


def cases(package: ModuleType) -> Iterator[Case]:
    metrics = import_module(f"{package.__name__}.metrics")
    torch.manual_seed(0)
    scores, classes = torch.rand(6, 3), torch.arange(6) % 3
    labels = torch.nn.functional.one_hot(classes)
    for name in BINARY.split():
        yield partial(measure, getattr(metrics, name), scores[:, 0], labels[:, 0])
    for name in MULTICLASS.split():
        kind = getattr(metrics, f"Multiclass{name}")
        options = {} if name == "ConfusionMatrix" else {"average": "macro"}
        yield partial(measure, kind, scores, classes, num_classes=3, **options)
    for name in REAL.split():
        yield partial(measure, getattr(metrics, name), scores[:, 0], scores[:, 1])
    for name in ("Max", "Mean", "Min", "Sum"):
        yield partial(measure, getattr(metrics, name), scores)
    for name in TEXT:
        yield partial(measure, getattr(metrics, name), ["the cat sat"], ["a cat sat down"])
    yield partial(measure, metrics.BLEUScore, ["the cat sat"], [["a cat sat down"]], n_gram=2)
    yield partial(measure, metrics.Perplexity, scores[None], classes[None], ignore_index=0)
    yield partial(measure, metrics.MultilabelAccuracy, scores, labels)
    yield partial(measure, metrics.MultilabelAUPRC, scores, labels, num_labels=3)
    yield partial(measure, metrics.TopKMultilabelAccuracy, scores, labels, criteria="overlap", k=2)
    yield partial(measure, metrics.HitRate, scores, classes, k=2)
    yield partial(measure, metrics.ReciprocalRank, scores, classes, k=2)
    yield partial(measure, metrics.RetrievalPrecision, scores[:, 0], labels[:, 0], k=2)
    yield partial(measure, metrics.ClickThroughRate, labels[:, 0])
    for name in FUNCTIONS:
        yield partial(differentiate, getattr(metrics.functional, name))
