"""Inferring the targets from a list's columns, where no model names them."""

import re
from collections.abc import Sequence

from monai_ext.datasets.case import FILE_ROLES
from monai_ext.datasets.columns import names_a_picture, rank, snake_case
from monai_ext.errors import UserError
from monai_ext.targets import POINT, SCORE, VESSELS, Target, Targets, targets_of

ARTERY_VEIN = tuple(
    Target(name, column="artery_vein", values=(colour, "green"), unknown=("black", "white"), within=VESSELS.name)
    for name, colour in (("artery", "red"), ("vein", "blue"))
)
_USUAL = (
    VESSELS,
    *ARTERY_VEIN,
    Target("quality", SCORE, "eyeq", grades={"good": 1, "measurable": 1, "usable": 1, "reject": 0}),
)
# These have an x and a y, but are no places.
_NO_POINT = re.compile("size|spacing|resolution|scale|dpi|pix|dim")


def targets_in(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Targets:
    """Return vessels, arteries, veins and quality by their usual columns, and then the further masks and points.

    A further mask is a column of pictures, and a point is a pair of columns ``NAME_x`` and ``NAME_y``.
    """
    usual = [target for target in _USUAL if any(rank(typed, target.column) is not None for typed in header)]
    taken = {*FILE_ROLES, "mask", *(target.column for target in usual)}
    free = {
        snake_case(typed): place
        for place, typed in enumerate(header)
        if all(rank(typed, name) is None for name in taken)
    }
    masks = [name for name, place in free.items() if any(names_a_picture(row[place]) for row in rows)]
    points = [name[:-2] for name in free if name.endswith("_x") and f"{name[:-1]}y" in free]
    declared: list[str | dict[str, str]] = [*masks]
    declared += [
        {"name": f"{name}_centre" if name in masks else name, "kind": POINT, "column": name}
        for name in points
        if not _NO_POINT.search(name)
    ]
    targets = tuple(usual)
    for entry in declared:
        try:
            targets = targets_of([*targets, entry])
        except UserError:
            continue  # Its header could not name a target.
    return targets
