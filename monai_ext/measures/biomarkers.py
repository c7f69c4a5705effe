"""Biomarkers of whole vessels. Each function returns one value, in square pixels, or raises ``Gap``."""

import math

import cv2
import numpy as np

from monai_ext.measures.calibre import typical
from monai_ext.measures.colours import ANY_KIND, ARTERY, VEIN
from monai_ext.measures.fractal import boxes_of
from monai_ext.measures.lines import Lines
from monai_ext.measures.regions import REGION_NAMES, region_of
from monai_ext.measures.retina import Gap, Retina, known
from monai_ext.measures.tortuosity import WHOLE_VESSEL_CAP, arc_over_chord, mean_tortuosity, tortuosity_densities
from monai_ext.measures.walls import nearest

PLURALS = {ANY_KIND: "vessels", ARTERY: "arteries", VEIN: "veins"}
# How far a fork's arms are followed: in calibres of the trunk, and at least in pixels.
_ARM, _MIN_ARM = 3.0, 15.0
# The circles on which the arcades are sought, in distances from the disc to the fovea.
_ARCADE_CIRCLES = np.linspace(0.67, 0.79, 5)
_MIN_ARCADE_VISIBLE = 0.9
_SPARSITY_GRID = 512


def _of_kind(retina: Retina, kind: int) -> np.ndarray:
    return retina.vessels.kinds & retina.told(kind) > 0


def _too_few(kind: int, region: str) -> str:
    return f"{REGION_NAMES[region]} holds too few {PLURALS[kind]}"


def _stretches(retina: Retina, kind: int, region: str) -> tuple[Lines, np.ndarray]:
    """Return the stretches of whole vessels that lie in a region, and which points of the courses they are."""
    lines = retina.courses.lines
    chosen = lines.each_point(_of_kind(retina, kind)) & region_of(retina, region).holds
    return known(lines.runs(chosen), _too_few(kind, region))


def density(retina: Retina, kind: int, region: str) -> float:
    return region_of(retina, region).density(retina.told(kind))


def fractal_dimension(retina: Retina, kind: int, region: str) -> float:
    return known(region_of(retina, region).boxes.dimension(retina.told(kind)), _too_few(kind, region))


def calibre(retina: Retina, kind: int, region: str) -> float:
    widths, lines = retina.courses.calibres[retina.told(kind)], retina.courses.lines
    if not (counts := (widths > 0) & region_of(retina, region).holds).any():
        raise Gap(_too_few(kind, region))
    return float(np.average(widths[counts], weights=lines.each_point(lines.lengths / lines.counts + 1e-9)[counts]))


def tortuosity(retina: Retina, kind: int, region: str) -> float:
    lines, _ = retina.once(_stretches, kind, region)
    return known(mean_tortuosity(arc_over_chord(lines), lines.lengths, WHOLE_VESSEL_CAP), _too_few(kind, region))


def tortuosity_density(retina: Retina, kind: int, region: str) -> float:
    lines, places = retina.once(_stretches, kind, region)
    densities, _ = tortuosity_densities(lines, retina.courses.is_inflection[places])
    return float(np.average(densities, weights=lines.lengths + 1e-9))


def length(retina: Retina, kind: int) -> float:
    return float(retina.courses.lines.lengths[_of_kind(retina, kind)].sum())


def trunks(retina: Retina, kind: int) -> int:
    chosen, _ = _of_kind(retina, kind), retina.disc_radius
    return int((retina.vessels.from_disc & chosen).sum())


def crossings(retina: Retina) -> int:
    joints, lines = retina.vessels.joints, retina.segments.lines
    off_disc = ~retina.graph.on_disc(lines.points[lines.ends.ravel()])
    return len(np.unique(joints.junctions[off_disc & (joints.through[joints.junctions] > 1)]))


def _forks(retina: Retina, kind: int) -> np.ndarray:
    return retina.vessels.forks[retina.vessels.fork_kinds & retina.told(kind) > 0]


def forks(retina: Retina, kind: int) -> int:
    return len(_forks(retina, kind))


def _arms(retina: Retina, kind: int) -> np.ndarray:
    """Return places along the trunk and both daughters of each fork, as (forks, 3, 9) on the bodies' ``arc``."""
    ends, bodies = _forks(retina, kind), retina.segments.bodies
    wanted = np.maximum(_ARM * retina.graph.arms.calibres[ends[:, :1]], _MIN_ARM)
    reach = np.minimum(wanted, bodies.lengths[ends // 2])
    # An arm that soon meets another junction shows neither its heading nor its width.
    if not (is_clear := (reach > wanted / 3).all(axis=1)).any():
        raise Gap(f"the {PLURALS[kind]} have no clear fork")
    steps = (reach * (1 - 2 * (ends % 2)))[..., None] * np.linspace(0, 1, 9)
    return (bodies.arc[bodies.ends.ravel()[ends]][..., None] + steps)[is_clear]


def branching_angle(retina: Retina, kind: int) -> float:
    bodies = retina.segments.bodies
    points = np.interp(_arms(retina, kind), bodies.arc, bodies.points)
    headings = points @ np.linspace(-1, 1, points.shape[-1])
    return float(np.degrees(np.abs(np.angle(headings[:, 1] * headings[:, 2].conj())).mean()))


def area_ratio(retina: Retina, kind: int) -> float:
    widths = np.interp(_arms(retina, kind), retina.segments.bodies.arc, retina.calibres[kind])
    areas = typical(widths.reshape(-1, widths.shape[-1])).reshape(-1, 3) ** 2
    if not len(areas := areas[areas.all(axis=1)]):
        raise Gap(f"the {PLURALS[kind]} have no clear fork")
    return float(np.median(areas[:, 1:].sum(axis=1) / areas[:, 0]))


def temporal_angle(retina: Retina, kind: int) -> float:
    kind, centre, axis = retina.told(kind), retina.disc_centre, retina.to_fovea
    half_circle = centre + _ARCADE_CIRCLES[-1] * axis * np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 90))
    if nearest(retina.in_view, half_circle).mean() < _MIN_ARCADE_VISIBLE:
        raise Gap("the temporal arcades are not all in the picture")
    angles = []
    for points, *_ in retina.courses.on_circles(kind, centre, _ARCADE_CIRCLES * abs(axis), 0.1 * abs(axis)):
        bearings = np.degrees(np.angle((points - centre) / axis))
        one, other = (side[(side > 0) & (side < 90)] for side in (bearings, -bearings))
        if len(one) and len(other):
            angles.append(one[0] + other[0])
    if 2 * len(angles) < len(_ARCADE_CIRCLES):
        raise Gap(f"an arcade of the {PLURALS[kind]} is missing")
    return float(np.median(angles))


def sparsity(retina: Retina) -> float:
    in_view, _ = retina.in_view, retina.segments
    side = math.ceil(max(in_view.shape) / _SPARSITY_GRID)
    is_clear = (boxes_of(retina.classes, side) == 0).view(np.uint8)
    distances = cv2.distanceTransform(is_clear, cv2.DIST_L2, cv2.DIST_MASK_5)[in_view[::side, ::side]]
    return float(known(distances if distances.size else None, "the field of view is empty").mean()) * side
