"""Measurements of segments, the stretches of vessel between two branch or end points, from the mask's walls."""

import numpy as np

from monai_ext.measures.lines import Lines
from monai_ext.measures.paths import degrees
from monai_ext.measures.retina import Retina, known
from monai_ext.measures.tortuosity import SEGMENT_CAP, arc_over_chord, mean_tortuosity

# Curvature is read at steps above the scale of a mask's ragged edges: in spans for a mask, in calibres for a segment.
_MASK_STEP, _SEGMENT_STEP = 1 / 200, 0.75


def lengths(retina: Retina) -> np.ndarray:
    return np.maximum(retina.segments.lines.lengths, 1e-9)


def calibres(retina: Retina) -> np.ndarray:
    return retina.segments.bodies.means(retina.segments.calibres)


def tortuosities(retina: Retina) -> np.ndarray:
    segments = retina.segments
    return np.where(segments.nodes[:, 0] != segments.nodes[:, 1], arc_over_chord(segments.lines), np.nan)


def free_ends(retina: Retina) -> np.ndarray:
    return (degrees(retina.segments.nodes) == 1).sum(axis=1)


def _curvatures(bodies: Lines, steps: np.ndarray) -> np.ndarray:
    """Return each line's mean absolute curvature, in radians per pixel."""
    coarse, _ = bodies.resampled(steps)
    return coarse.sums(np.abs(coarse.smoothed(passes=4, rounds=1).bends())) / np.maximum(bodies.lengths, 1)


def own_curvatures(retina: Retina) -> np.ndarray:
    """Return each segment's mean absolute curvature times its own span, so that no other vessel changes it."""
    bodies = retina.segments.bodies
    spans = np.sqrt(8 * bodies.means(np.abs(bodies.points - bodies.each_point(bodies.means(bodies.points))) ** 2))
    return _curvatures(bodies, np.maximum(_SEGMENT_STEP * calibres(retina), 4)) * spans


def mean_curvature(retina: Retina) -> float:
    bodies, span = retina.segments.bodies, retina.sketch.span
    curvatures = _curvatures(bodies, np.full(len(bodies), max(_MASK_STEP * span, 2)))
    return float(np.average(curvatures, weights=bodies.lengths + 1e-9)) * span


def mean_calibre(retina: Retina) -> float:
    return float(np.average(calibres(retina), weights=lengths(retina)))


def calibre_percentiles(retina: Retina) -> dict[int, float]:
    bodies, ranks = retina.segments.bodies, (10, 50, 90)
    shares = bodies.each_point(lengths(retina) / bodies.counts)
    found = np.percentile(retina.segments.calibres, ranks, weights=shares, method="inverted_cdf")
    return dict(zip(ranks, found.tolist(), strict=True))


def tortuosity(retina: Retina) -> float:
    return known(mean_tortuosity(tortuosities(retina), lengths(retina), SEGMENT_CAP), "every vessel is a closed loop")


def branch_points(retina: Retina) -> int:
    return int((np.bincount(retina.segments.nodes.ravel()) > 2).sum())
