"""Distance tortuosity and Grisan's tortuosity density of centre lines."""

import numpy as np

from monai_ext.measures.lines import Lines

# A turn ends only once the heading has swung back this far. The pixel grid sways a drawn arc's heading by less.
_HYSTERESIS = np.radians(10)
_LOWEST_CAP = 1.25
# The percentiles by length that cap a mean. One whole vessel can be a fifth of its kind's length.
SEGMENT_CAP, WHOLE_VESSEL_CAP = 90, 75


def arc_over_chord(lines: Lines) -> np.ndarray:
    """Return each line's length over the distance between its ends: 1 when straight, and NaN when closed."""
    return np.maximum(lines.lengths / np.where(lines.chords > 0, lines.chords, np.nan), 1)


def mean_tortuosity(ratios: np.ndarray, lengths: np.ndarray, cap_percentile: int) -> float | None:
    """Return the mean by length of capped ratios. Uncapped, one hairpin can move it by a tenth."""
    if not (is_open := ~np.isnan(ratios)).any():
        return None
    ratios, lengths = ratios[is_open], lengths[is_open]
    cap = max(_LOWEST_CAP, np.percentile(ratios, cap_percentile, weights=lengths, method="inverted_cdf"))
    return float(np.average(np.minimum(ratios, cap), weights=lengths))


def inflections(lines: Lines) -> np.ndarray:
    """Return which points end one turn and start the next, which bends the other way."""
    bends = lines.bends()
    headings = np.cumsum(bends)
    # Only the points at which the heading stops rising or falling can be the furthest of a swing.
    is_candidate = bends * np.roll(bends, -1) <= 0
    is_first = np.zeros(len(bends), bool)
    is_first[lines.ends[:, 0]] = True
    places = np.flatnonzero(is_candidate)

    found = np.zeros(len(bends), bool)
    way, low, high, furthest = 0, 0.0, 0.0, 0
    for place, heading, starts in zip(
        places.tolist(), headings[places].tolist(), is_first[places].tolist(), strict=True
    ):
        if starts:
            way, low, high = 0, heading, heading
        elif way <= 0 and heading > low + _HYSTERESIS:
            found[furthest] |= way != 0
            way, high, furthest = 1, heading, place
        elif way >= 0 and heading < high - _HYSTERESIS:
            found[furthest] |= way != 0
            way, low, furthest = -1, heading, place
        elif (way >= 0 and heading > high) or (way <= 0 and heading < low):
            low, high, furthest = min(low, heading), max(high, heading), place
    return found


def tortuosity_densities(lines: Lines, is_inflection: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each line's ``(n - 1) / n / length * sum(arc / chord - 1)`` over its turns, per pixel, and ``n``."""
    is_cut = is_inflection.copy()
    is_cut[lines.ends] = True
    cuts = np.flatnonzero(is_cut)
    numbers = lines.numbers[cuts]
    is_turn = numbers[1:] == numbers[:-1]
    arcs, chords = np.diff(lines.arc[cuts])[is_turn], np.abs(np.diff(lines.points[cuts]))[is_turn]
    turns = np.bincount(numbers[1:][is_turn])
    # A turn that closes on itself would count without limit.
    excess = np.bincount(numbers[1:][is_turn], (arcs / np.maximum(chords, 0.1 * arcs + 1e-9) - 1).clip(0))
    return (turns - 1) / turns * excess / np.maximum(lines.lengths, 1e-9), turns
