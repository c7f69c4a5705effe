"""Writing ``report.html``. Rows stream into it in blocks, column by column, and its script draws them."""

import base64
import hashlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from monai_ext.formats.tables import Row
from monai_ext.outputs.result_folder import REPORT
from monai_ext.report.colours import KIND_KEY, OUTCOME_KEY
from monai_ext.report.packing import packed_numbers, packed_texts
from monai_ext.report.previews import preview_key
from monai_ext.system.storage import atomic_file

if TYPE_CHECKING:
    import jinja2

_BLOCK_ROWS = 1024
# They become one script, in this order.
_SCRIPTS = (
    *("elements", "storage", "csv", "typed_numbers", "columns", "image_index", "verdicts", "files", "search"),
    *("listing", "header", "filters", "chooser", "groups", "distributions", "table"),
    *("pane", "stage", "viewer", "keys", "main"),
)
_SCORE_HEADLINES = (
    *("set", "target", "f1", "precision", "sensitivity", "cl_dice", "thin_f1", "second_observer_f1"),
    *("class_accuracy", "error", "annotation", "score"),
)


class PageColumn(NamedTuple):
    """A column of the page's table.

    Attributes:
        is_measure: Whether its cells are numbers. Others are text, which may spell numbers.
        is_own: Whether it comes from the user's list.
    """

    name: str
    unit: str
    meaning: str
    source: str = ""
    is_measure: bool = False
    is_own: bool = False


class PageRow(NamedTuple):
    """A row of the page's table.

    Attributes:
        name: What its previews were written under, if it has any.
        eye: Text that it shares with the other photographs of the same eye, if that is known.
    """

    cells: Row
    name: str | None = None
    eye: str | None = None


def write_cohort_page(
    folder: Path,
    rows: Iterable[PageRow],
    columns: Sequence[PageColumn],
    title: str,
    headlines: Sequence[Sequence[str]],
    review: Mapping[str, Any],
) -> None:
    """Write the page for the rows of results.csv, which are read once and not kept.

    Args:
        headlines: After the user's own columns, it starts with the first of each of these that has any value.
        review: The folder's verdicts, and how a user's cells may be spelt, from ``cohort.page.review_of``.
    """
    about = {"headlines": headlines, "key": KIND_KEY, "review": review}
    _write_page(folder, rows, columns, about, title=title, errors=False)


def write_score_page(
    folder: Path,
    rows: Iterable[PageRow],
    columns: Sequence[PageColumn],
    title: str,
    pooled: Sequence[Row],
    curves: Sequence[str],
    remark: str = "",
) -> None:
    """Write the page for scored photographs, in the order given, under a table of pooled scores.

    Args:
        columns: Those of the rows, and of the pooled scores.
        pooled: Each cell is two texts: a value and its interval.
        curves: Pictures in the folder.
        remark: A sentence above the pooled scores.
    """
    about = {"headlines": [[name] for name in _SCORE_HEADLINES], "key": OUTCOME_KEY, "review": None}
    context = {"title": title, "pooled": pooled, "curves": curves, "remark": remark}
    meanings = {column.name: column.meaning + f" ({column.unit})" * column.is_measure for column in columns}
    _write_page(folder, rows, columns, about, errors=True, meanings=meanings, **context)


def _write_page(
    folder: Path, rows: Iterable[PageRow], columns: Sequence[PageColumn], about: Row, *, errors: bool, **context: Any
) -> None:
    sizes: list[int] = []

    def blocks() -> Iterator[list[dict[str, Any] | None]]:
        remaining, names = iter(rows), [column.name for column in columns]
        while block := list(itertools.islice(remaining, _BLOCK_ROWS)):
            sizes.append(len(block))
            by_column = zip(*(map(row.cells.get, names) for row in block), strict=True)
            keys = [None if row.name is None else preview_key(row.name, errors=errors) for row in block]
            yield [
                *((packed_numbers if column.is_measure else packed_texts)(next(by_column)) for column in columns),
                *map(packed_texts, (keys, [row.name for row in block], [row.eye for row in block])),
            ]

    parts = page_template().generate(
        context,
        errors=errors,
        blocks=blocks(),
        # The template writes this after the last block, when ``sizes`` is complete.
        about={**about, "columns": [column._asdict() for column in columns], "sizes": sizes},
        style=_asset("page.css") + _asset("viewer.css"),
        script='"use strict";\n' + "".join(_asset(f"{name}.js") for name in _SCRIPTS),
    )
    with atomic_file(folder / REPORT) as file:
        file.writelines(part.encode(errors="replace") for part in parts)


@cache
def page_template() -> "jinja2.Template":
    import jinja2  # Slow to import, and worker processes write previews alone.

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["sha256"] = _sha256
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(_asset("page.html"))


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _sha256(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
