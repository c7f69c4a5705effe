import json
import shutil
from pathlib import Path

import cv2
import mlflow
import numpy as np
import pytest
import skimage.data
from helpers import (
    BUNDLE_NAMES,
    BUNDLES,
    assert_is_consistent,
    assert_meets_monais_checks,
    contents,
    metadata,
    rows,
    run,
    same_weights,
    small_config,
    train,
    weights,
)
from sklearn.metrics import f1_score

from monai_ext.bundle import TrainedModel
from monai_ext.bundle.config import RUN_CONTROLS
from monai_ext.datasets.demo import synthetic_eye, write_synthetic_set
from monai_ext.formats.files import read_mask, read_photograph, write_png
from monai_ext.fundus.field_of_view import find_field_of_view
from monai_ext.model.bundle_folder import weights_digest
from monai_ext.system.storage import read_json


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_a_run_is_a_bundle_that_works_wherever_it_is_moved(name, data, tmp_path):
    source = contents(BUNDLES / name)
    moved = Path(shutil.move(train(data, tmp_path / "run", name), tmp_path / "moved #1"))
    assert contents(BUNDLES / name) == source
    assert_meets_monais_checks(moved)
    assert not any(str(tmp_path.parent).encode() in content for content in contents(moved).values())

    evaluated = run("evaluating", moved, data, tmp_path / "scores")
    inferred = run("inference", moved, data / "test/images", tmp_path / "masks")
    assert contents(evaluated / "masks/test/images") == contents(inferred / "masks") != {}
    assert metadata(train(data, tmp_path / "again", moved, steps=5))["training"]["steps"] == 5


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_a_shipped_bundle_is_consistent_and_its_weights_find_vessels(name, tmp_path):
    assert_is_consistent(BUNDLES / name)
    photograph, label = synthetic_eye(0)
    write_png(tmp_path / "eye.png", photograph)
    found = read_mask(run("inference", BUNDLES / name, tmp_path / "eye.png", tmp_path / "out") / "masks/eye.png")
    assert f1_score(label.ravel(), found.ravel()) > 0.7


def test_the_written_configs_keep_the_method_and_drop_the_run(data, tmp_path):
    bundle = train(data, tmp_path / "run", overlays=["single_branch.json"], regulariser="l2", checkpoint_seconds=5)
    training = read_json(bundle / "configs/train.json")
    assert training | {key: RUN_CONTROLS[key] for key in RUN_CONTROLS.keys() & training} == training
    assert (training["regulariser"], training["diameter"]) == ("l2", 128)
    assert type(TrainedModel(bundle).network).__name__ == "ResidualUNet"
    assert small_config(data, bundle)["optimizer"].keywords["weight_decay"] > 0


def test_rca_and_facb_train_and_predict_inside_a_stock_network(data, tmp_path):
    bundle = train(data, tmp_path / "run", "facb_unet", overlays=["stock_unet.json"], steps=2)
    kinds = {type(module).__name__ for module in TrainedModel(bundle).network.modules()}
    assert {"BasicUNet", "FACB", "RandomChannelAttention"} <= kinds


def test_evaluation_reports_what_its_masks_score(trained, data, tmp_path):
    shutil.copytree(shutil.copytree(data, "eyes") + "/test/labels", "eyes/test/second_labels")
    output = run("evaluating", trained, "eyes", tmp_path / "out")
    truths, founds = [], []
    for image in sorted((data / "test/images").iterdir()):
        inside = find_field_of_view(read_photograph(image))
        truths.append(read_mask(data / "test/labels" / image.name)[inside])
        founds.append(read_mask(output / "masks/test/images" / image.name)[inside])
    model, observer = rows(output / "metrics.csv")
    assert float(model["f1"]) == pytest.approx(f1_score(np.concatenate(truths), np.concatenate(founds)), abs=1e-6)
    assert float(model["f1"]) > 0.5
    assert float(model["threshold"]) == metadata(trained)["threshold"]
    assert (observer["rater"], observer["f1"], observer["roc_auc"]) == ("second observer", "1.0", "")
    each = [float(row["f1"]) for row in rows(output / "per_image.csv")]
    assert each == pytest.approx(list(map(f1_score, truths, founds)), abs=1e-6)
    assert {"roc.png", "pr.png", "eye_06_errors.png"} <= {path.name for path in output.rglob("*.png")}


def test_test_photographs_have_no_say_in_the_weights_or_the_threshold(data, tmp_path):
    with_test, without = train(data, tmp_path / "a"), train(data / "train", tmp_path / "b")
    assert same_weights(weights(with_test), weights(without))
    assert metadata(with_test)["threshold"] == metadata(without)["threshold"]
    assert not same_weights(weights(with_test), weights(train(data, tmp_path / "c", seed=1)))


def test_fine_tuning_starts_from_the_weights_and_inherits_what_they_have_seen(trained, data, tmp_path, capsys, refuses):
    tuned = train(data / "test", tmp_path / "tuned", init_from=trained, learning_rate=1e-9)
    name = "encoder.levels.0.0.0.weight"
    assert np.allclose(weights(tuned)[name], weights(trained)[name], atol=1e-6)

    mixed = write_synthetic_set(tmp_path / "mixed", train=10, test=0, size=160) / "train"
    cv2.imwrite(str(mixed / "images/eye_00.jpg"), cv2.imread(str(mixed / "images/eye_00.png")))
    (mixed / "images/eye_00.png").unlink()
    assert [row["image"] for row in rows(run("evaluating", tuned, mixed, tmp_path / "out") / "per_image.csv")] == [
        "images/eye_09"
    ]
    assert "Left out 9 photographs" in capsys.readouterr().out
    with refuses("has seen all 3"):
        run("evaluating", tuned, data, tmp_path / "out")


def test_any_bundle_widens_and_its_card_names_the_weights_that_it_started_from(trained, data, tmp_path):
    settings = {"init_from": trained, "widen": True, "widths": [8, 8, 16], "learning_rate": 1e-9, "steps": 2}
    wide = train(data, tmp_path / "wide", overlays=["upright.json"], **settings)
    name = "encoder.levels.2.0.0.weight"
    assert len(weights(wide)[name]) == 16
    assert np.allclose(weights(wide)[name][:8], weights(trained)[name], atol=1e-6)
    assert metadata(wide)["threshold"] == 0.475
    assert weights_digest(trained)[:16] in (wide / "docs/README.md").read_text("utf-8")
    assert "| Started from | random weights |" in (trained / "docs/README.md").read_text("utf-8")


def test_fine_tuning_never_falls_back_to_scratch(trained, data, tmp_path, refuses):
    with refuses("do not match"):
        train(data, tmp_path / "run", init_from=trained, widths=[8, 8, 16])
    with refuses("diameter is 128 there and 96 here"):
        train(data, tmp_path / "run", init_from=trained, diameter=96)
    with refuses("nowhere does not exist"):
        train(data, tmp_path / "run", init_from="nowhere")
    with refuses("not a trained bundle"):
        train(data, tmp_path / "run", init_from=data)
    assert not (tmp_path / "run").exists()


def test_nothing_is_overwritten(trained, data, tmp_path, refuses):
    before = contents(trained)
    with refuses("already exists and holds a run"):
        train(data, trained)
    with refuses("inside the bundle being read"):
        train(data, trained / "nested", trained)
    with refuses("already exists and is not empty"):
        train(data, data, resume=True)
    assert contents(trained) == before


@pytest.mark.parametrize("command", ["inference", "evaluating"])
def test_results_replace_results_but_not_someones_labels(command, trained, data, tmp_path, refuses):
    source = data if command == "evaluating" else data / "test/images"
    for _ in range(2):
        run(command, trained, source, tmp_path / "out")
    labels = shutil.copytree(data / "test/labels", tmp_path / "project/masks")
    with refuses("masks already exists and is not an earlier result"):
        run(command, trained, source, tmp_path / "project")
    assert contents(labels) == contents(data / "test/labels")


def test_a_broken_photograph_fails_alone(trained, data, tmp_path, refuses):
    photographs = Path(shutil.copytree(data / "test/images", "in"))
    (photographs / "=broken.jpg").write_text("no")
    with refuses("cannot read .*broken.jpg"):
        run("inference", trained, photographs, tmp_path / "out", overlays=True)
    results = rows(tmp_path / "out/results.csv")
    assert [row["status"] for row in results] == ["failed", "review", "review", "review"]
    assert all(read_mask(tmp_path / "out" / row["mask"]).shape == (160, 160) for row in results[1:])
    assert len(list((tmp_path / "out/overlays").iterdir())) == 3


@pytest.mark.parametrize("name", ["fundus_vessels", "artery_vein", "photo_quality"])
def test_inference_asks_for_the_review_of_a_photograph_that_is_too_dark(name):
    write_png(Path("in/a.png"), retina := skimage.data.retina()[::2, ::2])
    write_png(Path("in/b.png"), retina // 12)
    good, dark = rows(run("inference", BUNDLES / name, "in", Path("out")) / "results.csv")
    assert (good["status"], good["reason"], dark["status"]) == ("ok", "", "review")
    assert dark["reason"] == "too dark" or (name == "photo_quality" and dark["reason"])


def test_a_newer_bundle_format_is_refused(trained, tmp_path, refuses):
    copy = shutil.copytree(trained, tmp_path / "copy")
    (copy / "configs/metadata.json").write_text(json.dumps(metadata(copy) | {"format_version": 3}))
    with refuses("format 3: upgrade"):
        TrainedModel(copy)


def test_mlflow_has_one_complete_run(trained):
    client, training = mlflow.MlflowClient(), metadata(trained)["training"]
    record = client.get_run(training["mlflow_run"])
    assert record.info.status == "FINISHED"
    expected = {"learning_rate": "0.02", "steps": "250", "stages.3.trains": "['fusion']", "epoch_length": "600"}
    assert (expected | {"data_fingerprint": training["data_fingerprint"]}).items() <= record.data.params.items()
    assert "version.monai" in record.data.params

    def history(key):
        return sorted((metric.step, metric.value) for metric in client.get_metric_history(record.info.run_id, key))

    stages = [value for _, value in history("stage")]
    assert stages == sorted(stages)
    assert set(stages) == {1, 2, 3, 4, 5}
    assert {step for step, _ in history("val_f1")} <= {step for step, _ in history("train_loss")}
    assert history("val_f1")[-1][0] == 250
    assert len(client.list_artifacts(record.info.run_id, "pictures")) == 10
    assert "resolved_config.json" in {file.path for file in client.list_artifacts(record.info.run_id)}


def test_a_nan_loss_stops_the_run_and_marks_it_failed(data, tmp_path, refuses):
    with refuses("loss became NaN.*first decoder"):
        train(data, tmp_path / "run", learning_rate=1e30, steps=100)
    run_id = read_json(tmp_path / "run/training/record.json")["mlflow_run"]
    assert mlflow.MlflowClient().get_run(run_id).info.status == "FAILED"
    assert not (tmp_path / "run/models").exists()


def test_a_lost_tracking_server_costs_no_training(data, tmp_path, monkeypatch, capsys):
    def lost(*_, **__):
        raise ConnectionError

    for method in ("log_batch", "log_image", "log_dict", "log_artifact", "set_terminated"):
        monkeypatch.setattr(mlflow.MlflowClient, method, lost)
    assert rows(train(data, tmp_path / "run") / "training/history.csv")[-1]["step"] == "10"
    assert "MLflow's record is incomplete" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stepz": 5}, "unknown setting 'stepz'; did you mean 'steps'"),
        ({"validate#inferrer": 5}, "unknown setting 'validate#inferrer'"),
        ({"my_widths": [8, 8], "widths": "%my_widths"}, "unknown setting 'my_widths'.*macro must start with _"),
        ({"resume": "perhaps"}, "resume must be True or False"),
        ({"device": "cuda:99"}, "not available"),
        ({"seed": -1}, "seed must be"),
        ({"init_id": "b.json"}, "stray argument 'b.json'"),
        ({"distributed": True}, "needs torchrun"),
    ],
)
def test_a_bad_override_is_refused(data, tmp_path, refuses, settings, message):
    with refuses(message):
        train(data, tmp_path / "run", **settings)


def test_a_setting_for_a_macro_takes_effect(data):
    bundle = train(data, Path("run"), _shape=[6, 6], widths="%_shape")
    assert read_json(bundle / "configs/train.json")["widths"] == [6, 6]
