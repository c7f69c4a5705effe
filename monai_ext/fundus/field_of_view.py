"""Finding the part of a photograph that shows the retina."""

import cv2
import numpy as np

_SEARCH_SIZE = 384
# Grey levels by which the retina may differ from the surround: from a very dark rim to a scanned slide's haze.
_LEVELS = (2, 4, 7, 11, 16, 23, 33, 48)
_MIN_AREA = 0.1
_WHOLE = 0.98
_MIN_EDGE = 0.6
_EDGE_REACH = 3


def find_field_of_view(photograph: np.ndarray) -> np.ndarray:
    """Return a boolean mask for an 8-bit photograph; all of it where the retina fills the frame.

    The surround's colour is read in the corners. Each of several thresholds on the distance from that colour
    gives a region, and the one whose convex hull runs along the sharpest edge wins.
    """
    height, width = photograph.shape[:2]
    small = _reduced(photograph)
    distance = _distance_from_surround(small)
    contours = [contour for level in _LEVELS if (contour := _largest_region(distance > level)) is not None]
    edges = [_edge_strength(distance, cv2.convexHull(contour)) for contour in contours]
    if not contours or max(edges) < _MIN_EDGE:
        return np.ones((height, width), bool)

    outline = _outline(contours[int(np.argmax(edges))])
    last = np.array(small.shape[1::-1]) - 1
    points = (outline + 0.5) * np.array([width, height]) / (last + 1) - 0.5
    points = np.where(outline == 0, 0, np.where(outline == last, [width - 1, height - 1], points))
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [np.rint(points).astype(np.int32)], 1)
    return mask.view(bool)


def _reduced(photograph: np.ndarray) -> np.ndarray:
    height, width = photograph.shape[:2]
    scale = _SEARCH_SIZE / max(height, width)
    size = max(round(width * scale), 8), max(round(height * scale), 8)
    # Sampling at twice the size and averaging calms the noise without reading every pixel of a large photograph.
    doubled = cv2.resize(photograph, (2 * size[0], 2 * size[1]), interpolation=cv2.INTER_LINEAR)
    small = cv2.resize(doubled, size, interpolation=cv2.INTER_AREA)
    return cv2.cvtColor(small, cv2.COLOR_GRAY2RGB) if small.ndim == 2 else small


def _distance_from_surround(small: np.ndarray) -> np.ndarray:
    reach = max(min(small.shape[:2]) // 12, 2)
    ends = slice(reach // 3, reach), slice(-reach, -(reach // 3) - 1)
    corners = np.concatenate([small[rows, columns].reshape(-1, 3) for rows in ends for columns in ends])
    difference = small.astype(np.float32) - np.median(corners, axis=0).astype(np.float32)
    red, green, blue = difference[..., 0], difference[..., 1], difference[..., 2]
    if np.median(corners) < 40:
        # Nothing of the retina is darker than a dark surround, whose haze is seldom red.
        return np.maximum(np.maximum(red, 0.3 * np.maximum(green, blue)), 0)
    return np.maximum(np.abs(red), np.maximum(np.abs(green), np.abs(blue)))


def _largest_region(differs: np.ndarray) -> np.ndarray | None:
    """Return the contour of the largest region, without burnt-in text, if it is large enough."""
    solid = cv2.morphologyEx(differs.view(np.uint8), cv2.MORPH_OPEN, np.ones((13, 13), np.uint8))
    contours, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    large = [contour for contour in contours if cv2.contourArea(cv2.convexHull(contour)) > _MIN_AREA * differs.size]
    return max(large, key=cv2.contourArea, default=None)


def _outline(contour: np.ndarray) -> np.ndarray:
    """Return (x, y) points. The hull wins back a side lost in shadow, but beside a notch it takes in the surround."""
    hull = cv2.convexHull(contour)
    if cv2.contourArea(contour) < _WHOLE * cv2.contourArea(hull):
        return hull[:, 0]
    return np.mean([np.roll(contour[:, 0], shift, axis=0) for shift in range(-3, 4)], axis=0)


def _edge_strength(distance: np.ndarray, outline: np.ndarray) -> float:
    """Return the mean log ratio of the distance just inside the outline to that just outside."""
    line = np.zeros(distance.shape, np.uint8)
    cv2.polylines(line, [outline], True, 1)
    points = cv2.findNonZero(line).reshape(-1, 2)
    outwards = points - points.mean(axis=0)
    step = np.rint(_EDGE_REACH * outwards / np.linalg.norm(outwards, axis=1, keepdims=True)).astype(int)
    last = np.array(distance.shape[::-1]) - 1
    within = ((points > 0) & (points < last)).all(axis=1)
    if within.mean() < 0.1:
        return 0.0
    inner, outer = (np.clip(points + sign * step, 0, last)[within] for sign in (-1, 1))
    ratio = (distance[inner[:, 1], inner[:, 0]] + 3) / (distance[outer[:, 1], outer[:, 0]] + 3)
    return float(np.log(ratio).mean())
