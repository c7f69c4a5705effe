"""A bundle runs code of its own only when asked to."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from helpers import BUNDLE_NAMES, BUNDLES, config_files
from monai.bundle import ConfigParser

from monai_ext import load_model
from monai_ext.bundle.config import Config
from monai_ext.bundle.trust import harmless_settings
from monai_ext.bundle.writer import inference_settings
from monai_ext.cli.main import app
from monai_ext.cohort.models import Models
from monai_ext.deploy.checksums import write_checksums
from monai_ext.formats.files import write_png
from monai_ext.model.bundle_folder import copy_shipped
from monai_ext.system.storage import read_json, write_json, write_text

SETTINGS = read_json(BUNDLES / "fundus_vessels/configs/inference.json")
TOUCH = "open('ran', 'w').close()"


def checked(**settings):
    write_json(Path("inference.json"), SETTINGS | settings)
    return harmless_settings(Path("inference.json"))


def bundle_with(**settings):
    copy_shipped("fundus_vessels", bundle := Path("bundle"))
    (bundle / "models/model.onnx").unlink()
    small = {"_target_": "monai_ext.transforms.WorkingFramed", "diameter": 64}
    steps = [small if step["_target_"] == small["_target_"] else step for step in SETTINGS["preprocessing"]]
    write_json(bundle / "configs/inference.json", SETTINGS | {"preprocessing": steps} | settings)
    return bundle


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_whatever_a_shipped_config_or_overlay_trains_needs_no_trust(name):
    configs = BUNDLES / name / "configs"
    overlays = {path.name for path in configs.glob("*.json")} - {"inference.json", "evaluate.json", "metadata.json"}
    for overlay in overlays:
        settings = ConfigParser.load_config_files(config_files(name, overlay))
        assert "network" in checked(**inference_settings(Config(settings, configs)))


@pytest.mark.parametrize(
    "value",
    [
        "$256 if torch.device(@device).type == 'cuda' else max(@network_def#widths[0], 2) // 2",
        "$[int(width * 1.5) for width in @network_def#widths[:3]] + [2**6]",
        "$1e-4 if str(@device).lower() == 'l2' else 0",
        {"_target_": "torch.nn.Conv2d", "in_channels": 1},
        {"_target_": "monai.networks.nets.SegResNet"},
        {"_target_": "EnsureTyped", "keys": "image", "dtype": "$torch.float32"},
        {"_target_": "SlidingWindowInferer", "roi_size": "@#size"},
    ],
)
def test_arithmetic_and_stock_classes_need_no_trust(value):
    assert checked(extra=value)["extra"] == value


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (f"${TOUCH}", "open"),
        ("$import os", "import os"),
        ("$import monai_ext.bundle as bundle; import os", "import os"),
        ("$from os import system as bundle", "system"),
        ("$torch.load('weights')", "torch.load"),
        ("$bundle.training()", "bundle.training"),
        ("$bundle.inference()", "bundle.inference"),
        ("$@device.__class__", "__class__"),
        ("$str(1).format", "format"),
        ("$min(['1'], key=eval)", "eval"),
        ("$[[0 for eval in []], eval]", "eval"),
        ("$[f(1) for f in [@network]]", "f\\(1\\)"),
        ("$lambda x: x", "lambda"),
        ("$f'{1}'", "f'"),
        ("$1 + @#other", "other"),
        ("$'@open'", "@open"),
        ("%other.json#inferer", "macro '%other.json"),
        ({"_target_": "os.system", "_mode_": "callable"}, "os.system"),
        ({"_target_": "@name"}, "@name"),
        ({"_target_": ["Compose"]}, "Compose"),
        ({"_target_": "Compose", "_mode_": "debug"}, "_mode_ 'debug'"),
        ({"_target_": "Compose", "_debug_": True}, "_debug_"),
        ({"_target_": "run"}, "'run'"),
        ({"_target_": "monai.transforms.io.array.locate"}, "locate"),
        ({"_target_": "monai_ext.networks.weights.Path"}, "Path"),
        ({"_target_": "monai_ext.bundle.TrainedModel"}, "TrainedModel"),
        ({"_target_": "torch.load"}, "torch.load"),
        *(
            ({"_target_": name}, name)
            for name in ("Lambdad", "LoadImaged", "SaveImage", "PatchInferer", "ConfigParser")
        ),
    ],
)
def test_any_other_code_is_named(value, named, refuses):
    with refuses(f"inference.json would run code.*{named}.*--trust-code"):
        checked(extra=[{"deep": value}])


def test_what_only_the_inference_command_builds_is_dropped_and_still_checked(refuses):
    assert "handlers" not in checked(handlers=[{"_target_": "LogfileHandler", "output_dir": "logs"}])
    with refuses("os.system"):
        checked(handlers=[{"_target_": "os.system"}])


@pytest.mark.parametrize("command", ["segment eye.png -o out --model", "export -o out", "verify"])
def test_each_command_refuses_before_anything_runs_and_obeys_the_flag(command):
    bundle = bundle_with(threshold=f"${TOUCH} or stop")
    if command == "verify":
        (bundle / "models/model.ts").touch()
        (bundle / "models/model.onnx").touch()
        write_checksums(bundle)
    write_png(Path("eye.png"), np.eye(9) > 0)
    error = CliRunner().invoke(app, [*command.split(), "bundle"]).exception
    assert TOUCH in str(error) and not Path("ran").exists() and not Path("out").exists()
    CliRunner().invoke(app, [*command.split(), "bundle", "--trust-code"])
    assert Path("ran").exists()


def test_scripts_are_neither_imported_nor_put_on_the_path(monkeypatch, refuses):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    before, bundle = sys.path.copy(), bundle_with()
    write_text(bundle / "scripts/__init__.py", TOUCH)
    load_model(bundle)
    write_json(bundle / "configs/inference.json", SETTINGS | {"inferer": {"_target_": "scripts.own.Inferer"}})
    with refuses("scripts.own.Inferer"):
        load_model(bundle)
    assert sys.path == before and not Path("ran").exists()


def test_a_clusters_worker_trusts_only_what_the_job_does(refuses):
    bundle = bundle_with(threshold="$float('0.5'.strip())")
    model = load_model(bundle, trust_code=True)

    sent = Models(bundle, "cpu", False, True, 1, True)
    assert pickle.loads(pickle.dumps(sent)).pipeline(False).main.method_digest == model.method_digest
    sent.options["trust_code"] = False
    with refuses("a worker cannot load the model.*strip"):
        pickle.loads(pickle.dumps(sent)).pipeline(False)
