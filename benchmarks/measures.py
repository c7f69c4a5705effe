"""Time ``measure`` beside PVBM on the same labels, in CPU time on one thread. PVBM is yours to install.

python -m benchmarks.measures DATA
python -m benchmarks.measures DATA --anatomy    # ours alone: every column, from labelled arteries, veins and discs
"""

import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import cv2
import numpy as np
import pandas as pd
import typer
from skimage.morphology import skeletonize

from monai_ext.datasets.sources import find_cases
from monai_ext.datasets.splits import cases_to_score
from monai_ext.formats.files import read_mask, read_photograph
from monai_ext.formats.tables import markdown_table
from monai_ext.fundus.frame import Frame
from monai_ext.measures import Disc, find_kinds, kinds_of_colours, measure, measure_graph, trace


def ours(mask: np.ndarray) -> None:
    measure(mask, np.ones_like(mask))


def pvbm_geometry(mask: np.ndarray) -> None:
    """Area, length, tortuosity, branch and end points. PVBM's newer class needs the disc, and adds angles."""
    from PVBM.GeometricalAnalysis import GeometricalVBMs

    geometry = GeometricalVBMs()
    skeleton = skeletonize(mask).astype(int)
    geometry.area(mask)
    geometry.compute_particular_points(skeleton)
    geometry.compute_tortuosity_length(skeleton)


def pvbm_dimension(mask: np.ndarray) -> None:
    """The least that gives a box-counting dimension. PVBM's default is five dimensions at 25 rotations."""
    from PVBM.FractalAnalysis import MultifractalVBMs

    MultifractalVBMs().get_multi_fractal_dimension(mask.astype(float), 0)


def milliseconds(function: Callable[[np.ndarray], None], mask: np.ndarray) -> float:
    start = time.process_time()
    function(mask)
    return 1000 * (time.process_time() - start)


def stage_times(colours: Path) -> np.ndarray:
    """Return the milliseconds for tracing, kinds and columns. Disc and fovea are put where all columns have work."""
    labelled = kinds_of_colours(read_photograph(colours))
    assert labelled is not None
    (height, width), mask = labelled.shape, labelled > 0
    field_of_view = np.ones_like(mask)
    frame = Frame.around(field_of_view, 512)
    artery, vein = (frame.enter(labelled & kind > 0) for kind in (1, 2))
    times = [time.process_time()]
    graph = trace(mask, Disc(0.3 * width, height / 2, height / 7))
    times.append(time.process_time())
    kinds = find_kinds(graph, artery, vein, frame)
    times.append(time.process_time())
    measure_graph(graph, field_of_view, kinds=kinds, fovea=(0.3 * width + height / 3, height / 2))
    return 1000 * np.diff([*times, time.process_time()])


def print_stages(data: Path, masks: int) -> None:
    rows = []
    for name, labels in pd.read_csv(data / "anatomy.csv").dropna(subset="artery_vein").groupby("set"):
        times = np.median([stage_times(data / path) for path in labels["artery_vein"][:masks]], axis=0).round()
        rows.append({"set": name, **dict(zip(("trace_ms", "kinds_ms", "columns_ms"), times.astype(int), strict=True))})
    print(markdown_table(rows))


def main(
    data: Path, masks: Annotated[int, typer.Option(min=1, help="Labels of each set.")] = 3, anatomy: bool = False
) -> None:
    cv2.setNumThreads(1)
    if anatomy:
        print_stages(data, masks)
        return
    sys.setrecursionlimit(100_000)  # PVBM follows a vessel by recursion.
    warnings.simplefilter("ignore")
    cases = cases_to_score(find_cases(data).cases)
    rows = []
    for name in dict.fromkeys(case.set for case in cases):
        labels = [read_mask(path) for path in [case.label for case in cases if case.set == name and case.label][:masks]]
        for function in (ours, pvbm_geometry, pvbm_dimension):  # So that no import is timed.
            function(np.eye(200, dtype=bool))
        own, geometry, dimension = (
            statistics.mean(milliseconds(function, label) for label in labels)
            for function in (ours, pvbm_geometry, pvbm_dimension)
        )
        times = {"ours_ms": own, "pvbm_geometry_ms": geometry, "pvbm_dimension_ms": dimension}
        times["times_as_fast"] = (geometry + dimension) / own
        rows.append({"set": name, **{key: f"{value:.0f}" for key, value in times.items()}})
    print(markdown_table(rows))


if __name__ == "__main__":
    typer.run(main)
