"""Scoring on the validation photographs, and keeping the best weights."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine
from ignite.metrics import Metric
from monai.engines import SupervisedEvaluator
from torch import nn

from monai_ext.networks.weights import weights_of
from monai_ext.scoring import metrics
from monai_ext.transforms.keys import PHOTOGRAPH_FOV, PHOTOGRAPH_LABEL, PRED
from monai_ext.transforms.preprocessing import to_pixels

THRESHOLD = "val_threshold"


class BestF1(Metric):
    """F1 at the best threshold, inside the field of view, on the photographs' own grids. It follows ``RestoreGridd``.

    Each data set counts equally, whatever its size and resolution. The threshold, the cross-entropy and the other
    metrics join the engine's as ``val_threshold``, ``val_loss`` and so on.
    """

    def reset(self) -> None:
        self._histograms: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((2, metrics.BINS)))

    def iteration_completed(self, engine: Engine) -> None:
        state: Any = engine.state
        for sample, output in zip(state.batch, state.output, strict=True):
            self.update(sample | output)

    def update(self, output: Any) -> None:
        inside = to_pixels(output[PHOTOGRAPH_FOV])
        probabilities, truth = to_pixels(output[PRED])[inside], to_pixels(output[PHOTOGRAPH_LABEL])[inside]
        self._histograms[output.get("set", "")] += metrics.probability_histogram(probabilities, truth)

    def compute(self) -> dict[str, float]:
        histogram = np.sum([counts / counts.sum() for counts in self._histograms.values()], axis=0)
        threshold = metrics.best_threshold(histogram)
        return {
            **metrics.confusion_metrics(metrics.confusion_at(histogram, threshold)),
            **metrics.ranking_metrics(histogram),
            "loss": metrics.cross_entropy(histogram),
            "threshold": threshold,
        }

    def completed(self, engine: Engine, name: str) -> None:
        scores = self.compute()
        engine.state.metrics.update({f"val_{key}": value for key, value in scores.items()}, **{name: scores["f1"]})


@dataclass
class Best:
    """The weights that have scored best so far."""

    step: int = 0
    metrics: dict[str, float] = field(default_factory=dict)
    weights: dict[str, torch.Tensor] = field(default_factory=dict)

    def consider(self, network: nn.Module, step: int, evaluator: SupervisedEvaluator) -> None:
        scores, key = scalar_metrics(evaluator), evaluator.state.key_metric_name
        is_better: Callable[[float, float], bool] = evaluator.metric_cmp_fn
        if not self.weights or np.isnan(self.metrics[key]) or is_better(scores[key], self.metrics[key]):
            self.step, self.metrics, self.weights = step, scores, weights_of(network)


def scalar_metrics(evaluator: SupervisedEvaluator) -> dict[str, float]:
    return {name: float(value) for name, value in evaluator.state.metrics.items() if isinstance(value, int | float)}
