"""Data sets given as a list: a CSV table or a Decathlon-style JSON file."""

import csv
import io
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from monai_ext.datasets.case import FILE_ROLES, SPLIT_NAMES, Case, Findings, name_under
from monai_ext.datasets.layouts import subject_by_name
from monai_ext.errors import UserError
from monai_ext.fundus.files import stem
from monai_ext.storage import read_json, write_text

COLUMNS = ("set", "split", *FILE_ROLES, "subject")
# Where a row is in its file, and its cells by column.
_Row = tuple[str, dict[str, str]]


def read_csv(path: Path) -> Findings:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8'") from error
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise UserError(f"{path}, line {reader.line_num}: {error}") from error
        for start, (_, cells) in enumerate(lines):
            if {"image", "label"} <= set(_column_names(cells)):
                return _cases(path, _table_rows(path, _column_names(cells), lines[start + 1 :]))
    raise UserError(f"{path} has no header row with the columns 'image' and 'label'")


def _column_names(cells: list[str]) -> list[str]:
    names = (re.sub(r"[\s_-]+", "_", cell.lower()) for cell in cells)
    return [re.sub(r"^(image|label|second_label|subject|split|set)s?(?:_id|_path|_file)?$", r"\1", n) for n in names]


def _table_rows(path: Path, header: list[str], lines: list[tuple[int, list[str]]]) -> list[_Row]:
    if repeated := [column for column in COLUMNS if header.count(column) > 1]:
        raise UserError(f"{path} has more than one '{repeated[0]}' column")
    rows = [
        (f"line {number}", dict(zip(header, cells, strict=False)))
        for number, cells in lines
        if any(cells) and _column_names(cells) != header
    ]
    for column in () if "split" in header else header:
        values = {cells.get(column, "").lower() for _, cells in rows} - {""}
        if values and values <= SPLIT_NAMES.keys():
            raise UserError(f"{path}: the column '{column}' holds splits, so name it 'split'")
    return rows


def read_decathlon(path: Path) -> Findings:
    content = read_json(path)
    if not isinstance(content, dict) or not SPLIT_NAMES.keys() & {key.lower() for key in content}:
        raise UserError(f"{path} is not a Decathlon-style list: it has no 'training' or 'test' key")
    rows: list[_Row] = []
    unlabelled = 0
    for split, entries in content.items():
        if split.lower() not in SPLIT_NAMES:
            continue
        if not isinstance(entries, list):
            raise UserError(f"{path}: '{split}' must be a list")
        for index, entry in enumerate(entries, 1):
            fields = entry if isinstance(entry, dict) else {"image": entry}
            cells = {key.lower(): str(value).strip() for key, value in fields.items() if value is not None}
            # The Decathlon lists test images alone.
            if split.lower().startswith("test") and "label" not in cells:
                unlabelled += 1
            else:
                rows.append((f"{split} entry {index}", {**cells, "split": split}))
    findings = _cases(path, rows)
    if unlabelled:
        findings.suspicions.append(f"{path}: {unlabelled} test entries have no label, and are left out")
    return findings


def _key(name: str) -> str:
    """Return what is the same in every way of typing a name."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _cases(path: Path, rows: Iterable[_Row]) -> Findings:
    findings = Findings()
    spellings: dict[str, str] = {}
    folder = Path(os.path.abspath(path.parent))  # noqa: PTH100 (resolve() would follow links)
    for place, cells in rows:
        files = {
            role: Path(os.path.normpath(folder / Path(cells[role].replace("\\", "/")).expanduser()))
            for role in FILE_ROLES
            if cells.get(role)
        }
        split = cells.get("split", "").lower()
        faults = [f"no {role} is given" for role in ("image", "label") if role not in files]
        faults += [f"{role} {file} does not exist" for role, file in files.items() if not os.path.isfile(file)]  # noqa: PTH113
        if split and split not in SPLIT_NAMES:
            faults.append(f"split '{cells['split']}' is none of train, validation and test")
        findings.faults += [f"{path}, {place}: {fault}" for fault in faults]
        if not faults:
            image, typed_set = files["image"], cells.get("set") or path.stem
            set_name = spellings.setdefault(_key(typed_set), typed_set)
            findings.cases.append(
                Case(
                    image,
                    name_under(folder if image.is_relative_to(folder) else image.parent, image),
                    files["label"],
                    files.get("second_label"),
                    files.get("fov"),
                    set=set_name,
                    split=SPLIT_NAMES.get(split),
                    subject=_key(cells.get("subject", "")) or subject_by_name(set_name, stem(image)),
                )
            )
    if not findings.cases and not findings.faults:
        raise UserError(f"{path} lists no photographs")
    return findings


def write_case_list(path: Path, cases: Sequence[Case]) -> None:
    """Write cases as a CSV that ``read_csv`` reads back."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for case in cases:
        cells = (getattr(case, column) for column in COLUMNS)
        writer.writerow(cell.absolute() if isinstance(cell, Path) else cell for cell in cells)
    write_text(path, text.getvalue())
