"""Pictures of results."""

from pathlib import Path

import numpy as np

from monai_ext.scoring.metrics import curves, ranking_metrics
from monai_ext.storage import atomic_file

# True negative, false positive, false negative, true positive: the colours of Ortiz-Feregrino et al. 2023.
_ERROR_COLOURS = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0), (255, 255, 0)], np.uint8)
_OVERLAY_COLOUR = (0, 255, 255)


def error_picture(found: np.ndarray, truth: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Return true positives in yellow, false positives in red and false negatives in green."""
    return _ERROR_COLOURS.take((2 * truth.view(np.uint8) + found) * inside, axis=0)


def overlay(photograph: np.ndarray, mask: np.ndarray) -> np.ndarray:
    painted = photograph.copy()
    painted[mask] = _OVERLAY_COLOUR
    return painted


def plot_curves(folder: Path, histograms: dict[str, np.ndarray]) -> None:
    """Write ``roc.png`` and ``pr.png`` with one curve for each name."""
    roc, pr = {}, {}
    for name, histogram in histograms.items():
        false_rate, recall, precision = curves(histogram)
        areas = ranking_metrics(histogram)
        roc[f"{name}, AUC {areas['roc_auc']:.4f}"] = false_rate, recall
        pr[f"{name}, AUC {areas['pr_auc']:.4f}"] = recall, precision
    plot_lines(folder / "roc.png", "False positive rate", "Sensitivity", {"ROC curve": roc})
    plot_lines(folder / "pr.png", "Recall", "Precision", {"Precision-recall curve": pr})


def plot_lines(
    path: Path, x_label: str, y_label: str, panels: dict[str, dict[str, tuple[np.ndarray, np.ndarray]]]
) -> None:
    """Write panels side by side, each with a title and named lines."""
    from matplotlib.figure import Figure  # Slow to import, and most commands draw no plot.

    figure = Figure(figsize=(5.5 * len(panels), 4.5), dpi=100, layout="constrained")
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, lines) in zip(all_axes, panels.items(), strict=True):
        drawn = [axes.plot(x, y)[0] for x, y in lines.values()]
        axes.set(title=title, xlabel=x_label, ylabel=y_label)
        axes.grid(alpha=0.3)
        axes.legend(drawn, [name.replace("$", r"\$") for name in lines], fontsize="small")
    with atomic_file(path) as file:
        figure.savefig(file, format="png")
