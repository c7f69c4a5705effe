import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import BUNDLES, contents, last_line, python, vessels

from monai_ext.formats.files import read_mask, write_png
from monai_ext.formats.tables import write_csv


def scores(folder):
    return next(csv.DictReader(Path(folder, "metrics.csv").open()))


def test_check_prints_the_total_and_the_split(data):
    process = vessels("check", data)
    assert process.returncode == 0
    assert process.stdout.splitlines()[:2] == ["9 photographs", "  eyes: 5 train, 1 validation, 3 test"]


def test_a_suspicion_exits_0_and_a_fault_exits_1(data):
    shutil.copytree(data / "test", "eyes/test")
    process = vessels("check", "eyes")
    assert (process.returncode, "test-only" in process.stdout) == (0, True)
    Path("eyes/test/labels/eye_06.png").unlink()
    process = vessels("check", "eyes")
    assert (process.returncode, "eye_06.png has no label" in last_line(process)) == (1, True)


def test_score_takes_masks_and_probability_maps(data):
    for path in (data / "test/labels").iterdir():
        write_png(Path("masks/any", path.name), read_mask(path).astype(np.uint8))
        write_png(Path("maps", path.name), np.where(read_mask(path), 100, np.arange(160) % 50).astype(np.uint8))
    assert "1.0000 (1.000 to 1.000)" in vessels("score", "masks", "--dataset", data, "--output", "a").stdout
    assert "roc_auc" not in scores("a")
    vessels("score", "maps", "--dataset", data, "--output", "b")
    assert (float(scores("b")["f1"]), float(scores("b")["roc_auc"])) == pytest.approx((0, 1))
    vessels("score", "maps", "--dataset", data, "--output", "c", "--threshold", 0.3)
    assert float(scores("c")["f1"]) == 1
    assert "from 0 to 1" in last_line(vessels("score", "maps", "--dataset", data, "--threshold", "nan"))


def test_score_names_missing_and_misshapen_masks(data):
    write_png(Path("masks/eye_06.png"), np.zeros((10, 20), bool))
    process = vessels("score", "masks", "--dataset", data)
    assert process.returncode == 1
    assert "no results for 2 of the 3 test photographs" in last_line(process) and "--partial" in last_line(process)
    assert "eye_06.png is 20×10" in last_line(vessels("score", "masks", "--dataset", data, "--partial"))


def test_one_mask_never_stands_for_two_photographs(data):
    for name in "AB":
        shutil.copytree(data / "test", Path("sets", name))
    assert "cannot be the mask of both" in last_line(vessels("score", "sets/A/labels", "--dataset", "sets"))


def test_the_light_commands_import_no_torch(data):
    imported = python(
        "-X", "importtime", "-m", "monai_ext.cli", "score", data / "test/labels", "--dataset", data
    ).stderr
    assert "monai_ext.scoring" in imported
    assert not {line.split("|")[-1].strip() for line in imported.splitlines()} & {"torch", "monai", "mlflow"}


def test_a_name_stays_text_in_a_spreadsheet():
    write_csv(Path("t.csv"), [{"image": "=1+1", "mcc": -0.5, "f1": float("nan")}])
    assert Path("t.csv").read_text().splitlines()[1] == "'=1+1,-0.5,"


def test_init_copies_a_whole_bundle_and_overwrites_nothing():
    assert vessels("init", "dbfu_net", "my bundle").returncode == 0
    assert contents("my bundle") == contents(BUNDLES / "dbfu_net")
    assert "already exists" in last_line(vessels("init", "facb_unet", "my bundle"))
    Path("linked").mkdir()
    Path("linked/data").symlink_to(BUNDLES, target_is_directory=True)
    assert "already exists" in last_line(vessels("init", "facb_unet", "linked"))
    assert "none of the shipped bundles artery_vein, dbfu_net" in last_line(vessels("init", "unet", "other"))
    assert contents("my bundle") == contents(BUNDLES / "dbfu_net")


def test_segment_loads_no_heavy_library_and_opens_no_socket(data):
    script = """
import sys
sys.addaudithook(lambda event, _: print(event) if event.startswith("socket.") else None)
from monai_ext.cli.main import app
app(sys.argv[1:], standalone_mode=False)
print(sorted({"torch", "monai", "mlflow", "pandas", "scipy", "matplotlib", "pydicom"} & sys.modules.keys()))
"""
    process = python("-c", script, "segment", data / "test/images/eye_06.png", "--output", "out")
    assert (process.returncode, process.stdout.splitlines()[-1], "socket." in process.stdout) == (0, "[]", False)
    assert read_mask(Path("out/masks/eye_06.png")).any()


def test_a_failed_picture_exits_1_and_one_to_review_exits_0():
    write_png(Path("in/blank.png"), np.zeros((64, 64), np.uint8))
    process = vessels("segment", "in", "--output", "out")
    assert (process.returncode, "0 ok, 1 review" in process.stdout) == (0, True)
    Path("in/broken.jpg").write_text("no")
    process = vessels("segment", "in", "--output", "out")
    assert (process.returncode, last_line(process)) == (1, "Error: 1 of 2 pictures failed: see results.csv")
    assert "0 ok, 1 review, 1 failed" in process.stdout
