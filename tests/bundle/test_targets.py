"""New targets from JSON and a CSV alone, as docs/training.md shows."""

import json
import math
import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner
from helpers import ROOT, contents, dice, metadata, rows, run, train, vessels

from monai_ext import load_model
from monai_ext.cli.main import app
from monai_ext.datasets.demo import synthetic_eye
from monai_ext.deploy.export import export
from monai_ext.formats.files import read_mask, write_png
from monai_ext.formats.tables import write_csv
from monai_ext.system.storage import file_digest

MANUAL = (ROOT / "docs/training.md").read_text()


def spotted_eye(number):
    """Return a photograph with yellow lesions and one blue spot, its vessels, its lesions, and the spot's place."""
    photograph, label = synthetic_eye(number, 160)
    lesions, (spot, *places) = np.zeros(label.shape, np.uint8), np.random.default_rng(number).integers(35, 125, (7, 2))
    for place in places:
        cv2.circle(lesions, place.tolist(), 6, 1, -1)
    photograph = np.where(lesions[..., None], np.uint8([250, 240, 90]), photograph)
    cv2.circle(photograph, spot.tolist(), 4, (40, 60, 250), -1)
    return photograph, label & (lesions == 0), lesions > 0, spot


@pytest.fixture(scope="module")
def listed(tmp_path_factory):
    """Of the training photographs, a third lack each mask. Each vessel label ignores its left half."""
    folder, table = tmp_path_factory.mktemp("spotted"), []
    for number in range(14):
        photograph, label, lesions, (x, y) = spotted_eye(number)
        is_test = number >= 12
        ignored = (np.arange(160) < 80) & (not is_test)
        pictures = {
            "image": photograph,
            "label": np.where(ignored, 255, label).astype(np.uint8),
            "lesions": lesions,
        }
        if not is_test:
            pictures.pop(["label", "lesions", ""][number % 3], None)
        for column, pixels in pictures.items():
            write_png(folder / column / f"{number}.png", pixels)
        files = {column: f"{column}/{number}.png" for column in pictures}
        table.append({"split": "test" if is_test else "train", **files, "spot_x": x, "spot_y": y})
    write_csv(folder / "list.csv", table)
    return folder / "list.csv"


@pytest.fixture(scope="module")
def two_classes(listed, tracking_uri):
    (overlay := listed.parent / "lesions.json").write_text(
        re.search(r'```json\n(\{\s*"targets".*?)```', MANUAL, re.S)[1]
    )
    overlays = ["labels_only.json", overlay]
    return train(listed, listed.parent / "run", "fundus_vessels", overlays, steps=300, learning_rate=0.02)


@pytest.mark.usefixtures("short_check")
def test_two_classes_are_learnt_from_partial_labels_evaluated_exported_and_segmented(two_classes, listed):
    stored = metadata(two_classes)
    assert (stored["format_version"], [each["name"] for each in stored["targets"]]) == (2, ["vessels", "lesions"])
    assert stored["threshold"] == pytest.approx(
        [stored["eval_metrics"][f"val_{name}_threshold"] for name in ("vessels", "lesions")]
    )
    scores = {
        row["target"]: float(row["f1"])
        for row in rows(run("evaluating", two_classes, listed, Path("scores")) / "metrics.csv")
    }
    assert scores["vessels"] > 0.45 and scores["lesions"] > 0.85

    export(two_classes, Path("export"))
    assert "within 0.001" in CliRunner().invoke(app, ["verify", "export"]).stdout
    assert vessels("segment", listed.parent / "image/13.png", "-o", "out", "--model", "export").returncode == 0
    _, label, lesions, _ = spotted_eye(13)
    # Had the ignored half been taken for background, the vessels there would be missed.
    assert read_mask(Path("out/masks/13.png"))[:, :80][label[:, :80]].mean() > 0.4
    assert dice(read_mask(Path("out/lesions/13.png")), lesions) > 0.85


@pytest.mark.usefixtures("short_check")
def test_a_bundle_takes_another_models_output_and_keeps_that_model(two_classes, listed, tmp_path):
    export(two_classes, source := tmp_path / "lesion model")
    checksum = file_digest(source / "models/model.onnx")
    step = {"_target_": "monai_ext.transforms.ModelOutputd", "model": str(source), "target": "lesions"}
    config = json.loads((two_classes / "configs/train.json").read_text())
    overlay = {
        "targets": [{"name": "spot", "kind": "point"}, {"name": "copy", "column": "lesions", "within": "lesions"}],
        "preprocessing": [*config["preprocessing"][:-1], step, config["preprocessing"][-1]],
        "augmentation": config["augmentation"][:3],
        "network_def#in_channels": 4,
    }
    (tmp_path / "overlay.json").write_text(json.dumps(overlay))
    overlays = ["labels_only.json", tmp_path / "overlay.json"]
    bundle = train(listed, tmp_path / "run", "fundus_vessels", overlays, steps=150, learning_rate=0.02)
    assert [(each["target"], each["sha256"]) for each in metadata(bundle)["inputs"]] == [("lesions", checksum)]
    assert metadata(bundle)["eval_metrics"]["val_spot_error"] < 2

    photograph, _, _, spot = spotted_eye(12)
    lesions = load_model(source).segment(photograph).masks["lesions"]
    shutil.rmtree(source)
    export(moved := Path(shutil.move(bundle, tmp_path / "moved")), tmp_path / "export")
    assert not any(str(tmp_path).encode() in content for content in contents(moved).values())
    for model in (moved, tmp_path / "export/models/model.onnx"):
        found = load_model(model).segment(photograph)
        assert math.dist(found.points["spot"], spot) < 2
        assert dice(found.masks["copy"], lesions) > 0.9 and not (found.masks["copy"] & ~lesions).any()


def test_a_score_is_learnt_from_grades(tmp_path):
    table = []
    for number in range(12):
        photograph = synthetic_eye(number, 128)[0]
        write_png(tmp_path / f"{number}.png", cv2.GaussianBlur(photograph, (0, 0), 3) if number % 2 else photograph)
        table.append({"image": f"{number}.png", "grade": "Blurred" if number % 2 else "sharp"})
    write_csv(tmp_path / "list.csv", table[:10])
    target = {"name": "focus", "kind": "score", "column": "grade", "grades": {"sharp": 1, "blurred": 0}}
    settings = {"targets": [target], "steps": 100, "learning_rate": 0.02, "validation_fraction": 0.3}
    model = load_model(train(tmp_path / "list.csv", tmp_path / "run", "facb_unet", **settings))
    sharp, blurred = (model.segment(tmp_path / row["image"]).scores["focus"] for row in table[10:])
    assert sharp > 0.7 and blurred < 0.3


def test_a_network_with_too_few_channels_is_named(listed, tmp_path, refuses):
    with refuses("give it out_channels 2"):
        train(listed, tmp_path / "run", "facb_unet", ["stock_unet.json"], targets=["vessels", "lesions"], steps=2)


def test_fine_tuning_keeps_each_targets_channel(two_classes, listed, tmp_path, refuses):
    def tuned(*targets):
        settings = {"targets": list(targets), "init_from": two_classes, "steps": 1, "learning_rate": 1e-9}
        return train(listed, tmp_path / "run", "fundus_vessels", ["labels_only.json"], widen=False, **settings)

    for targets in (["lesions", "vessels"], ["lesions"]):
        with refuses("are for the targets vessels, lesions"):
            tuned(*targets)
    stored = metadata(tuned("vessels", "lesions", {"name": "spot", "kind": "point"}))
    assert stored["eval_metrics"]["val_lesions_f1"] > 0.8
    assert stored["intended_use"].startswith("Finding vessels, lesions, spot in")


def test_a_wrong_number_of_input_channels_is_named_and_leaves_no_run(listed, tmp_path, refuses):
    with refuses("give 1 channels, but the network's in_channels is 4"):
        train(listed, tmp_path / "run", targets=["lesions"], **{"network_def#in_channels": 4})
    assert not (tmp_path / "run").exists()
