"""From what the user typed as DATA to cases."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monai_ext.datasets.case import Case, Findings, distinct_names, name_under
from monai_ext.datasets.folders import read_folder
from monai_ext.datasets.lists import read_csv, read_decathlon
from monai_ext.errors import UserError
from monai_ext.fundus.files import is_picture, pictures_under
from monai_ext.result_folder import is_result

Sources = str | Path | Sequence[str | Path]


def paths_of(sources: Sources) -> list[Path]:
    paths = [Path(source).expanduser() for source in ([sources] if isinstance(sources, str | Path) else sources)]
    for path in paths:
        if not path.exists():
            raise UserError(f"{path} does not exist")
    return list({path.resolve(): path for path in paths}.values())


def find_cases(sources: Sources) -> Findings:
    """List the labelled photographs of one or several data sets, without opening any."""
    paths = paths_of(sources)
    findings = Findings()
    for path in paths:
        found = _read(path)
        if len(paths) > 1:
            found.cases = [replace(case, name=f"{path.resolve().stem}/{case.name}") for case in found.cases]
        findings.extend(found)
    findings.cases = _named_apart(findings.cases)
    return findings


def _read(path: Path) -> Findings:
    if (path / "dataset.json").is_file() and (path / "imagesTr").is_dir():
        return read_decathlon(path / "dataset.json")
    if path.is_dir():
        return read_folder(path)
    if path.suffix.lower() == ".json":
        return read_decathlon(path)
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return read_csv(path)
    raise UserError(f"{path} is not a folder, a CSV file or a JSON list")


def find_photographs(sources: Sources, output_dir: Path) -> list[Case]:
    """List unlabelled photographs, passing over results that lie among them."""
    cases = []
    for path in paths_of(sources):
        if path.is_dir():
            pictures = [picture for picture in pictures_under(path) if not is_result(picture, output_dir)]
            cases += [Case(picture, name_under(path, picture)) for picture in pictures]
        elif is_result(path, output_dir):
            raise UserError(f"{path} lies among the results in {output_dir}: choose another output folder")
        elif is_picture(path):
            cases.append(Case(path, name_under(path.parent, path)))
        else:
            raise UserError(f"{path} is not a picture in a known format")
    if not cases:
        raise UserError(f"no photographs in {', '.join(map(str, paths_of(sources)))}")
    return _named_apart(cases)


def _named_apart(cases: list[Case]) -> list[Case]:
    names = distinct_names([case.name for case in cases], [case.image for case in cases])
    return [replace(case, name=name) for case, name in zip(cases, names, strict=True)]
