"""Lists and folders with other targets than vessels."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import rows

from monai_ext.datasets.case import Case
from monai_ext.datasets.checks import check_data, sound_data
from monai_ext.datasets.credits import known_credit
from monai_ext.datasets.demo import write_annotated_set
from monai_ext.datasets.evident import ARTERY_VEIN
from monai_ext.datasets.lists import write_case_list
from monai_ext.datasets.sources import evident_targets, find_cases
from monai_ext.datasets.splits import cases_to_score
from monai_ext.formats.files import write_png
from monai_ext.formats.tables import write_csv
from monai_ext.targets import VESSELS_ONLY, Target, targets_of

QUALITY = {"name": "quality", "kind": "score", "column": "eyeq", "grades": {"good": 1, "usable": 1, "reject": 0}}
TARGETS = targets_of(["disc", {"name": "fovea", "kind": "point"}])


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return write_annotated_set(tmp_path_factory.mktemp("annotated") / "eyes", train=6, test=2, size=96)


@pytest.fixture
def table(written):
    """The rows of a list whose files lie here. The fourth and the last have only a grade."""
    shutil.copytree(written.parent, ".", dirs_exist_ok=True)
    return rows(written)


def listed(table, name="list.csv"):
    write_csv(Path(name), table)
    return name


def test_a_table_a_json_list_and_dictionaries_give_the_same_cases(table):
    from monai_ext.bundle.monai_datalist import Datalist

    entries = [
        {key: float(cell) if key[-2:] in ("_x", "_y") else cell for key, cell in row.items() if cell} for row in table
    ]
    Path("list.json").write_text(json.dumps({"training": entries[:6], "test": entries[6:]}))
    found = [
        sound_data(listed(table), TARGETS),
        sound_data("list.json", TARGETS),
        Datalist.of(entries).findings(TARGETS),
    ]
    for findings in found:
        assert [(case.image, case.cells, case.left_out) for case in findings.cases] == [
            (
                Path(row["image"]).absolute(),
                {"disc": Path(row["disc"]).absolute(), "fovea_x": row["fovea_x"], "fovea_y": row["fovea_y"]}
                if row["disc"]
                else {},
                not row["disc"],
            )
            for row in table[:3] + table[4:]
        ]
        assert [line.partition(": ")[2] for line in findings.suspicions] == [
            "left out 2 photographs with no label for any target"
        ]
    write_case_list(Path("again.csv"), found[0].cases)
    assert sound_data("again.csv", TARGETS).cases == found[0].cases


@pytest.mark.parametrize("targets", [TARGETS, VESSELS_ONLY])
def test_a_test_row_without_labels_keeps_its_subject_and_copies_out_of_training(table, targets):
    from monai_ext.bundle.data import training_split

    table[0]["subject"] = table[7]["subject"] = "anna"
    shutil.copy(table[1]["image"], "copy.png")
    split = training_split(listed([*table, {"set": "eyes", "split": "test", "image": "copy.png"}]), 0.1, targets)
    assert sorted(case.image.stem for case in split.train + split.validation) == ["eye_02", "eye_04", "eye_05"]
    assert [case.image.stem for case in cases_to_score(split.test)] == ["eye_06"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"fovea_y": "NA"}, "'fovea_y' is empty"),
        ({"fovea_x": "left"}, "'fovea_x' must be a number of pixels, not 'left'"),
        ({"fovea_x": "1,024"}, "thousands or decimals"),
        ({"fovea_x": "0.5", "fovea_y": "0.4"}, "give pixels"),
        ({"eyeq": "god"}, "'eyeq' must be 'good' or 'usable' or 'reject' or a number from 0 to 1, not 'god'"),
        ({"eyeq": "2"}, "a number from 0 to 1, not '2'"),
        ({"disc": "none.png"}, "none.png does not exist"),
        ({"disc": "small.png"}, "small.png is 9×5, but its photograph is of size 96×96"),
        ({"artery_vein": "train/labels/eye_01.png"}, "eye_01.png is grey"),
    ],
)
def test_a_fault_names_its_line(table, cells, message):
    write_png(Path("small.png"), np.eye(5, 9, dtype=bool))
    table[1] |= cells
    (fault,) = check_data(listed(table), targets_of([*TARGETS, *ARTERY_VEIN, QUALITY])).faults
    assert fault.startswith("list.csv, line 3: ") and message in fault


@pytest.mark.parametrize(
    ("renamed", "message"),
    [
        ({"disc": "disk"}, "list.csv: no photograph is labelled for the target 'disc'"),
        ({"disc": "Discs"}, "list.csv has no column 'disc', but 'Discs'"),
        ({"fovea_y": "fovae_y"}, "list.csv has no column 'fovea_y', but 'fovae_y'"),
        ({"fovea_y": "row"}, "list.csv, line 2: 'fovea_y' is empty"),
    ],
)
def test_a_missing_or_misspelt_column_is_refused(table, refuses, renamed, message):
    renamed = renamed | {"disc_x": "a", "disc_y": "b"}
    with refuses(message):
        sound_data(listed([{renamed.get(key, key): cell for key, cell in row.items()} for row in table]), TARGETS)


def test_a_target_that_training_would_never_see_is_refused(table, refuses):
    from monai_ext.bundle.data import training_split

    with refuses("no training photograph is labelled for the target 'disc'"):
        training_split(listed([row | {"disc": ""} for row in table[:6]] + table[6:]), 0.1, TARGETS)
    with refuses("no label in 'disc' holds 1, which marks 'cup'"):
        training_split(listed(table), 0.1, [Target("cup", column="disc", values=(1,))])


def test_a_grade_may_be_a_word_that_otherwise_means_empty(table):
    target = Target("disease", "score", "eyeq", grades={"none": 0, "severe": 1})
    graded = [row | {"eyeq": grade} for row, grade in zip(table, ["None", "n/a", "severe"], strict=False)]
    assert [case.cells["eyeq"] for case in find_cases(listed(graded), (target,)).cases] == ["None", "severe"]


def test_a_lists_columns_tell_its_targets(table):
    more = {"Hard exudates": "a.png", "FOV mask": "a.png", "spacing_x": 1, "spacing_y": 1}
    assert [(each.name, each.columns) for each in evident_targets(listed([row | more for row in table]))] == [
        ("vessels", ("label",)),
        *((name, ("artery_vein",)) for name in ("artery", "vein")),
        ("quality", ("eyeq",)),
        *((name, (name,)) for name in ("disc", "hard_exudates")),
        ("disc_centre", ("disc_x", "disc_y")),
        ("fovea", ("fovea_x", "fovea_y")),
    ]


@pytest.mark.parametrize("grade", ["good", "measurable", "usable", "reject"])
def test_each_grade_of_the_quality_bundle_is_known_without_a_model(table, grade):
    path = listed([row | {"eyeq": grade} for row in table])
    assert check_data([path], evident_targets(path)).faults == []


def touch(*files):
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()


def test_own_folders_have_a_folder_for_each_mask(refuses):
    touch(*(f"own/images/{name}.jpg" for name in "abc"), "own/labels/a.png", "own/labels/b.png")
    touch("own/Lesions/B.png", "own/Lesions/c.png")
    both, lesions = (find_cases("own", targets_of(names)) for names in (["vessels", "lesions"], ["lesions"]))
    assert [list(case.cells) for case in both.cases] == [["label"], ["label", "lesions"], ["lesions"]]
    assert ([case.name for case in lesions.cases], lesions.faults) == (["images/b", "images/c"], [])
    assert lesions.suspicions == ["own: left out 1 photograph with no label for any target"]
    touch("own/Lesions/d.png", "own/images/e.jpg")
    assert find_cases("own", targets_of(["lesions"])).faults == [
        "own/Lesions/d.png has no photograph",
        "own/images/e.jpg has no label",
    ]
    with refuses("own is a folder, but points and scores need a list"):
        find_cases("own", TARGETS[1:])


# Each download's photograph, its labels by column, and its other files.
DOWNLOADS = {
    "DRIVE": (
        "AV_groundTruth/test/images/01_test.tif",
        {"artery_vein": "AV_groundTruth/test/av/01_test.png"},
        "AV_groundTruth/test/vessel/01_test.png",
    ),
    "HRF": ("images/06_dr.JPG", {"artery_vein": "HRF_AV_GT/06_dr_AVmanual.png"}, "manual1/06_dr.tif"),
    "LES-AV": (
        "images/15.png",
        {"artery_vein": "arteries-and-veins/15.png"},
        "vessel-segmentations/15.png",
        "arteries/15.png",
    ),
    "IOSTAR": (
        "image/STAR 34_ODC.jpg",
        {"artery_vein": "AV_GT/STAR 34_ODC_AV.tif", "disc": "mask_OD/STAR 34_ODC_ODMask.tif"},
        "GT/STAR 34_ODC_GT.tif",
    ),
}


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_download_gives_its_arteries_veins_and_discs(name):
    image, labels, *others = DOWNLOADS[name]
    touch(*(f"data/a/{file}" for file in (image, *labels.values(), *others)), "data/im0001.ppm", "data/im0001.ah.ppm")
    findings = find_cases("data", (*ARTERY_VEIN, TARGETS[0]))
    assert [(case.set, case.split, case.cells) for case in findings.cases] == [
        (name, "test", {column: Path("data/a", file) for column, file in labels.items()})
    ]
    touch("STARE/im0001.ppm", "STARE/im0001.ah.ppm")
    assert len(find_cases(["data/a", "STARE"], ARTERY_VEIN).cases) == 1
    assert (findings.faults, evident_targets("data/a")) == ([], ARTERY_VEIN if name == "DRIVE" else VESSELS_ONLY)


def test_those_who_made_a_sets_further_labels_are_credited_where_they_are_used():
    case = Case(Path("a.png"), "a", set="HRF", annotations=(("artery_vein", Path("b.png")),))
    assert known_credit("HRF", [case]) == (
        "Budai et al. 2013; arteries and veins: Hemelings et al. 2019",
        "CC BY 4.0; research use only",
    )
    assert known_credit("DRIVE", [case]) == ("Staal et al. 2004", "research use only")
