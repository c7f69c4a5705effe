"""Each stock MONAI part, swapped into a released config and run by MONAI's own ``run``."""

import logging
import shutil
from pathlib import Path

import mlflow
import monai.bundle
import numpy as np
import pytest
import torch
from helpers import BUNDLES, contents, dice, metadata, rows, run, same_weights, train, weights
from ignite.engine import Events
from sklearn.metrics import jaccard_score, roc_auc_score

from monai_ext import load_model
from monai_ext.bundle import TrainedModel, training_split
from monai_ext.deploy.export import export
from monai_ext.formats.files import read_mask
from monai_ext.system.storage import read_json

TINY = {"diameter": 64, "patch_size": 32, "batch_size": 2, "widths": [4, 4], "train#trainer#bfloat16": False}
ONE_STAGE = {"bundle": "dbfu_net", "overlays": ["single_branch.json"]}
PAIR = "$monai.handlers.from_engine(['pred', 'label'])"
DICE = {"_target_": "MeanDice", "output_transform": PAIR}
NEVER_BETTER = {"_target_": "EarlyStopHandler", "patience": 1, "score_function": "$lambda engine: np.float32(0)"}
HALVING = {"_target_": "torch.optim.lr_scheduler.StepLR", "optimizer": "@optimizer", "step_size": 2, "gamma": 0.5}
BUILT_SGD = {"_target_": "torch.optim.SGD", "params": "$@network_def.parameters()", "lr": 0.1, "momentum": 0.9}


def tiny(data, name="run", **settings):
    return train(data, Path(name).absolute() if isinstance(name, str) else name, **TINY | {"steps": 6} | settings)


def history(bundle, key):
    return [float(row[key]) for row in rows(bundle / "training/history.csv") if row.get(key)]


def listed(data, *numbers):
    return [{key: str(data / f"train/{key}s/eye_0{n}.png") for key in ("image", "label")} for n in numbers]


class Watcher:
    """A handler that calls ``look`` with the trainer at an event."""

    def __init__(self, look, event=Events.ITERATION_COMPLETED):
        self.look, self.event, self.seen = look, event, []

    def __deepcopy__(self, _memo):
        return self

    def __repr__(self):
        return "watcher"

    def attach(self, trainer):
        trainer.add_event_handler(self.event, lambda: self.seen.append(self.look(trainer)))


@pytest.fixture(scope="module")
def plain(data, tmp_path_factory):
    return tiny(data, tmp_path_factory.mktemp("plain") / "run", **ONE_STAGE)


def test_stock_metrics_score_the_masks_that_the_bundle_then_makes(data):
    others = {
        "iou": {"_target_": "MeanIoUHandler"},
        "auc": {"_target_": "ROCAUC", "output_transform": PAIR},
        "recall": {"_target_": "ignite.metrics.Recall", "output_transform": PAIR},
    }
    settings = {"validate#key_metric": {"dice": DICE}, "validate#additional_metrics": others}
    bundle = tiny(data, steps=40, learning_rate=0.03, **ONE_STAGE, **settings)
    (case,) = training_split(data, 0.1).validation
    result, truth, stored = load_model(bundle).segment(case.image), read_mask(case.label), metadata(bundle)
    scores, inside = stored["eval_metrics"], result.field_of_view
    assert stored["threshold"] == scores["val_threshold"] != 0.5
    assert 0.1 < scores["dice"] == pytest.approx(dice(result.mask, truth), abs=2e-3)
    assert scores["iou"] == pytest.approx(jaccard_score(truth.ravel(), result.mask.ravel()), abs=2e-3)
    assert scores["recall"] == pytest.approx(result.mask[truth].mean(), abs=2e-3)
    assert scores["auc"] == pytest.approx(roc_auc_score(truth[inside], result.probabilities[inside]), abs=2e-3)


def test_stock_postprocessing_leaves_the_threshold_sound_and_a_distance_is_best_when_least(data, plain):
    steps = [{"_target_": "Activationsd", "keys": "pred", "sigmoid": True}]
    settings = {
        "validate#postprocessing": {"_target_": "Compose", "transforms": steps},
        "validate#key_metric": {"error": {"_target_": "MeanSquaredError", "output_transform": PAIR}},
        "validate#evaluator#additional_metrics": {"dice": DICE},
        "train#handlers": [{"_target_": "ValidationHandler", "validator": "@validate#evaluator", "interval": 1}],
    }
    bundle = tiny(data, **ONE_STAGE, **settings)
    errors = history(bundle, "error")
    assert len(set(errors)) == 6
    assert metadata(bundle)["eval_metrics"]["error"] == pytest.approx(min(errors), abs=1e-5)
    assert history(bundle, "val_threshold")[-1] == metadata(plain)["threshold"]
    assert history(bundle, "val_f1")[-1] == history(plain, "val_f1")[-1]


def test_a_key_train_metric_scores_the_clean_patches_and_stats_are_printed(data, caplog):
    def patch_dice(trainer):
        labels = trainer.state.batch["label"].numpy() >= 0.5
        pairs = zip(trainer.state.output, labels, strict=True)
        return np.mean([dice(output["pred"].numpy() >= 0, label) for output, label in pairs if label.any()])

    stats = {"_target_": "StatsHandler", "output_transform": "$monai.handlers.from_engine(['loss'], first=True)"}
    watcher, logger = Watcher(patch_dice), monai.apps.get_logger("monai.handlers.StatsHandler")
    settings = {
        "train#trainer#key_train_metric": {"train_dice": DICE},
        "train#handlers": [stats, watcher],
        "validate#handlers": [{"_target_": "StatsHandler", "iteration_log": False}],
    }
    logger.addHandler(caplog.handler)
    logger.disabled = False
    with caplog.at_level(logging.INFO):
        bundle = tiny(data, bundle="fundus_vessels", logging_file=False, **settings)
    logger.removeHandler(caplog.handler)
    assert history(bundle, "train_dice") == pytest.approx(watcher.seen, abs=1e-5)
    assert max(watcher.seen) > 0
    assert f"Iter: 6/6 -- Loss: {history(bundle, 'train_loss')[-1]:.4f}" in caplog.text
    assert f"val_f1: {history(bundle, 'val_f1')[-1]:.4f}" in caplog.text


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"learning_rate": 0.1}, [0.1, 0.1, 0.05, 0.05, 0.025 / 2, 0.025, 0.0125 / 5]),
        ({"optimizer": BUILT_SGD}, [0.1, 0.1, 0.05, 0.05, 0.025, 0.025, 0.0125]),
    ],
)
def test_a_scheduler_sets_the_rate_in_every_stage(data, settings, expected):
    watcher = Watcher(lambda trainer: trainer.optimizer.param_groups[0]["lr"], Events.ITERATION_COMPLETED)
    handlers = [watcher, {"_target_": "LrScheduleHandler", "lr_scheduler": HALVING, "epoch_level": False}]
    tiny(data, steps=7, **settings, **{"train#handlers": handlers})
    assert watcher.seen == pytest.approx(expected)


def test_an_early_stop_ends_each_stage_and_still_writes_a_whole_bundle(data):
    bundle = tiny(data, steps=168, **{"validate#handlers": [NEVER_BETTER | {"trainer": "@train#trainer"}]})
    assert [stage["steps"] for stage in metadata(bundle)["training"]["stage_steps"]] == [8] * 5
    assert read_json(bundle / "training/record.json")["finished"]
    assert rows(run("evaluating", bundle, data, Path("out")) / "metrics.csv")


def test_a_handler_that_terminates_the_run_still_gets_a_bundle(data):
    watcher = Watcher(lambda trainer: trainer.state.iteration == 3 and trainer.terminate())
    assert metadata(tiny(data, steps=500, **ONE_STAGE, **{"train#handlers": [watcher]}))["training"]["best_step"] == 3


@pytest.mark.parametrize("optimizer", [{}, {"optimizer": BUILT_SGD}])
def test_a_run_with_a_scheduler_and_an_early_stop_resumes_to_the_same_bits(data, refuses, optimizer):
    cycle = {"_target_": "torch.optim.lr_scheduler.OneCycleLR", "optimizer": "@optimizer", "max_lr": 0.02}
    handlers = [
        {"_target_": "LrScheduleHandler", "lr_scheduler": cycle | {"total_steps": 20}, "epoch_level": False},
        NEVER_BETTER | {"patience": 5, "epoch_level": False},
        watcher := Watcher(lambda trainer: None),
    ]
    settings = {**ONE_STAGE, **optimizer, "steps": 20, "train#trainer#max_epochs": 2, "train#handlers": handlers}
    whole = tiny(data, "whole", **settings)
    watcher.look = lambda trainer: trainer.state.iteration == 3 and setattr(trainer, "stop_request", 15)
    with refuses("saved at step 3"):
        tiny(data, **settings)
    resumed = tiny(data, resume=True, **settings)
    assert metadata(resumed)["training"]["steps"] == 6
    assert same_weights(weights(resumed), weights(whole))


def test_listed_dictionaries_are_the_data_of_record_and_leave_no_path(data, capsys):
    settings = {"mine": listed(data, 0, 1, 2), "train#dataset#data": "@mine", "validate#dataset#data": listed(data, 2)}
    bundle = tiny(None, **ONE_STAGE, **settings)
    stored = metadata(bundle)
    assert (stored["demo"], stored["data"][0]["train"], stored["data"][0]["validation"]) == (False, 2, 1)
    assert "Left out of training: 1 photograph" in capsys.readouterr().out
    assert not any(b"eye_0" in content for content in contents(bundle).values())

    scored = rows(run("evaluating", bundle, listed(data, 1, 2, 3), Path("scores")) / "per_image.csv")
    assert [row["image"] for row in scored] == ["eye_03"]
    run("inference", bundle, None, Path("masks"), **{"dataset#data": [{"image": listed(data, 3)[0]["image"]}]})
    assert contents("masks/masks") == contents("scores/masks") != {}


def test_a_cache_dataset_trains_to_the_same_bits(data, plain):
    cached = {
        "_target_": "CacheDataset",
        "data": "$@split.validation",
        "transform": "@preprocessing",
        "progress": False,
    }
    bundle = tiny(data, **ONE_STAGE, **{"train#dataset#_target_": "CacheDataset", "validate#dataset": cached})
    assert same_weights(weights(bundle), weights(plain))
    assert history(bundle, "val_f1") == pytest.approx(history(plain, "val_f1"), abs=5e-3)


@pytest.mark.parametrize(("amp", "kind"), [(True, torch.bfloat16), (False, torch.float32)])
def test_amp_chooses_the_precision(data, monkeypatch, amp, kind):
    monkeypatch.setattr("monai_ext.training.trainer.has_bfloat16", lambda device: True)
    watcher = Watcher(lambda trainer: trainer.state.output["pred"].dtype)
    network = {"_target_": "torch.nn.Conv2d", "in_channels": 1, "out_channels": 1, "kernel_size": 1}
    settings = {"amp": amp, "train#trainer#bfloat16": "null", "train#handlers": [watcher], "network_def": network}
    tiny(data, steps=1, **ONE_STAGE, **settings)
    assert watcher.seen == [kind]


def test_stock_tracking_makes_one_run_and_tells_a_server_no_name(data, plain, tracking_uri, monkeypatch):
    monkeypatch.setattr("monai_ext.tracking.tracked_run.takes_private_data", lambda uri: False)
    uri = f"sqlite:///{shutil.copy(tracking_uri.removeprefix('sqlite:///'), Path.cwd())}"
    client, wish = mlflow.MlflowClient(uri), {"tracking": "mlflow", "tracking_uri": uri, "experiment_name": "stock"}
    experiment = client.create_experiment("stock")
    other = client.create_run(experiment, run_name="mine").info.run_id

    files = str(BUNDLES / "dbfu_net/configs/train.json"), str(BUNDLES / "dbfu_net/configs/single_branch.json")
    settings = {**TINY, **wish, "device": "cpu", "steps": 6, "dataset_dir": str(data), "run_name": "mine"}
    monai.bundle.run("training", config_file=files, output_dir="smith", **settings)
    assert same_weights(weights(Path("smith")), weights(plain))
    assert contents("smith").keys() == {*contents(plain), Path("models/model.onnx")}
    assert read_json(Path("smith/configs/train.json")) == read_json(plain / "configs/train.json")
    run("evaluating", Path("smith"), str(data), "scores", **wish)
    run("inference", Path("smith"), str(data / "test/images"), "masks", **wish)

    inferred, evaluated, trained, untouched = client.search_runs([experiment])
    assert (untouched.info.run_id, untouched.info.status, untouched.data.metrics) == (other, "RUNNING", {})
    assert (trained.info.run_id, trained.info.run_name) == (metadata(Path("smith"))["training"]["mlflow_run"], "mine")
    wanted = float(rows("scores/metrics.csv")[0]["f1"])
    assert evaluated.data.metrics == {"test_f1/own_data_1/final": pytest.approx(wanted, abs=1e-5)}
    for record in (inferred, evaluated, trained):
        assert record.info.status == "FINISHED"
        assert not any(word in str(record.data) for word in ("smith", "eyes", str(Path.cwd())))


def test_a_trained_bundle_runs_without_an_id(data, plain):
    def bare(name, source, **settings):
        file = str(plain / f"configs/{name}.json")
        monai.bundle.run(config_file=file, dataset_dir=source, output_dir=name, device="cpu", **settings)
        return Path(name)

    assert same_weights(weights(bare("train", data, steps=6)), weights(plain))
    masks = contents(bare("inference", data / "test/images") / "masks")
    assert masks == contents(bare("evaluate", data) / "masks/test/images") != {}


LEVELS = {"kernel_size": [3] * 4, "strides": [1, 2, 2, 2], "upsample_kernel_size": [2] * 3, "filters": [4] * 4}


@pytest.mark.parametrize(
    ("network", "main", "side"),
    [
        ({"_target_": "BasicUNetPlusPlus", "features": [2] * 6, "deep_supervision": True}, -1, "final_conv_0_1"),
        ({"_target_": "DynUNet", "deep_supervision": True, **LEVELS}, None, "deep_supervision_heads.0"),
        (
            {"_target_": "SegResNetDS", "init_filters": 2, "blocks_down": [1] * 3, "dsdepth": 2},
            None,
            "up_layers.0.head",
        ),
    ],
    ids=["BasicUNetPlusPlus", "DynUNet", "SegResNetDS"],
)
@pytest.mark.usefixtures("short_check")
def test_a_network_with_deep_supervision_trains_every_head_and_is_used_by_its_main_one(data, network, main, side):
    def learning(trainer):
        return all(each.grad.any() for each in trainer.model.get_submodule(side).parameters())

    settings = {"network_def": network | {"spatial_dims": 2, "in_channels": 3, "out_channels": 1}, "patch_size": 64}
    watcher = Watcher(learning)
    bundle = tiny(data, bundle="fundus_vessels", steps=2, **settings, **{"train#handlers": [watcher]})
    assert watcher.seen == [True, True]

    model, image = TrainedModel(bundle), torch.randn(1, 3, 64, 64)
    output = model.config["network_def"](image)
    assert torch.equal(model.network(image), output if main is None else output[main])
    (case,) = training_split(data, 0.1).validation
    mask = read_mask(run("inference", bundle, case.image, Path("out")) / f"masks/{case.image.name}")
    assert dice(mask, read_mask(case.label)) == pytest.approx(metadata(bundle)["eval_metrics"]["val_f1"], abs=5e-3)
    export(bundle, Path("export"))
    for source in (bundle, "export/models/model.onnx"):
        assert dice(load_model(source).segment(case.image).mask, mask) > 0.99


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train#trainer#_target_": "SupervisedTrainer"}, "use monai_ext.training.StagedTrainer"),
        ({"train#trainer#accumulation_steps": 2}, "raise batch_size"),
        ({"train#dataset#_target_": "SmartCacheDataset", "train#dataset#cache_num": 2}, "use Dataset.*memory_gb"),
        ({"train#handlers": [{"_target_": "ValidationHandler", "interval": 2, "epoch_level": False}]}, "val_interval"),
        ({"train#dataset#data": [{"image": "no.png", "label": "no.png"}]}, "listed data.*no.png does not exist"),
    ],
)
def test_what_cannot_go_with_stages_is_refused_with_the_alternative(data, refuses, settings, message):
    with refuses(message):
        tiny(data, **settings)
    assert not Path("run").exists()
