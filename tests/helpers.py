"""Running the real configs, made small. What needs PyTorch imports it late, so that the other tests run without it."""

import csv
import json
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import psutil
import pydicom

from monai_ext.model.seal import sealed_onnx
from monai_ext.system.storage import read_json

ROOT = Path(__file__).parents[1]
BUNDLES = ROOT / "bundles"
BUNDLE_NAMES = ["dbfu_net", "facb_unet", "fundus_vessels"]
ANATOMY_BUNDLES = sorted({path.name for path in BUNDLES.iterdir()} - set(BUNDLE_NAMES))
SMALL = {"diameter": 128, "patch_size": 64, "batch_size": 4, "widths": [8, 8, 8], "device": "cpu"}
ELASTIC = {
    "_target_": "Rand2DElasticd",
    "keys": ["image", "label"],
    "spacing": 16,
    "magnitude_range": [0.3, 0.6],
    "prob": 1,
}


def config_files(bundle, *overlays):
    configs = (BUNDLES / bundle if isinstance(bundle, str) else bundle) / "configs"
    return [str(configs / name) for name in ("train.json", *overlays)]


def train(data, output, bundle="dbfu_net", overlays=(), *, with_onnx=False, **settings):
    """Train a small bundle. Its conversion to ONNX would take longer than that, and is left out unless asked for."""
    import monai.bundle

    settings = {**SMALL, **({} if "max_minutes" in settings else {"steps": 10}), **settings}
    # None keeps the bundle's own size.
    settings = {key: value for key, value in settings.items() if value is not None or key not in SMALL}
    files = config_files(bundle, *overlays)
    with nullcontext() if with_onnx else patch("monai_ext.bundle.writer._add_onnx"):
        monai.bundle.run("training", config_file=files, dataset_dir=data, output_dir=output, **settings)
    return output


def run(command, bundle, data, output, **settings):
    import monai.bundle

    file = bundle / "configs" / {"evaluating": "evaluate.json", "inference": "inference.json"}[command]
    monai.bundle.run(command, config_file=str(file), dataset_dir=data, output_dir=output, device="cpu", **settings)
    return output


def small_config(data, bundle="dbfu_net", overlays=(), **settings):
    import monai.bundle

    from monai_ext.bundle.config import Config

    files = config_files(bundle, *overlays)
    config = Config(monai.bundle.ConfigParser.load_config_files(files), Path(files[0]).parent)
    config.set(**{**SMALL, "dataset_dir": data, "steps": 20, **settings})
    return config


def training_arguments(data, output, overlays=(), **settings):
    settings = {**SMALL, "dataset_dir": data, "output_dir": output, **settings}
    options = [f"--{key}={value}" for key, value in settings.items() if value is not None]
    return [
        "-m",
        "monai.bundle",
        "run",
        "training",
        "--config_file",
        str(config_files("dbfu_net", *overlays)),
        *options,
    ]


def python(*arguments, executable=sys.executable, **options):
    return subprocess.run([executable, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def vessels(*arguments, **options):
    return python("-m", "monai_ext.cli", *arguments, **options)


def shortened_check():
    """Have an export checked on one small photograph. The three others would take ten seconds more."""
    from monai_ext.bundle import agreement

    return patch.object(agreement, "check_photographs", return_value=agreement.check_photographs()[2:3])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, **options):
    """Start a server, wait until it listens on loopback, and end it with all its children."""
    server = psutil.Popen(command, **options)
    try:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield
    finally:
        for process in [*server.children(recursive=True), server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


def request(port, path, body):
    """Post JSON, and return the status and the answer."""
    posted = urllib.request.Request(f"http://127.0.0.1:{port}/{path}", body, {"Content-Type": "application/json"})
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(posted) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, json.load(error)


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (np.count_nonzero(first) + np.count_nonzero(second))


def redescribed(source, target, **changes):
    """Copy an exported ONNX file with another description."""
    model = onnx.load(source)
    entry = model.metadata_props[0]
    entry.value = json.dumps(json.loads(entry.value) | changes)
    del model.metadata_props[1:]
    Path(target).write_bytes(sealed_onnx(model))
    return target


def last_line(process):
    return process.stderr.strip().splitlines()[-1]


def metadata(bundle):
    return json.loads((bundle / "configs" / "metadata.json").read_text())


def weights(bundle):
    import torch

    return torch.load(bundle / "models" / "model.pt", weights_only=True)


def same_weights(first, second):
    return first.keys() == second.keys() and all(first[name].equal(second[name]) for name in first)


def assert_meets_monais_checks(bundle):
    import monai.bundle

    for name, kind in (("train.json", "train"), ("inference.json", "infer")):
        file = str(bundle / "configs" / name)
        workflow = monai.bundle.ConfigWorkflow(file, workflow_type=kind)
        workflow.initialize()
        assert workflow.check_properties() == []
        monai.bundle.verify_net_in_out("network_def", str(bundle / "configs/metadata.json"), file, n=2, device="cpu")


def assert_is_consistent(bundle):
    from monai_ext.bundle.config import RUN_CONTROLS, Config
    from monai_ext.bundle.writer import inference_settings

    configs = bundle / "configs"
    assert_meets_monais_checks(bundle)
    training = read_json(configs / "train.json")
    assert training | {key: RUN_CONTROLS[key] for key in RUN_CONTROLS.keys() & training} == training
    assert inference_settings(Config(training, configs)) == read_json(configs / "inference.json")
    assert (bundle / "models/model.pt").stat().st_size < 8 * 2**20


def dicom_content(file):
    """Return a DICOM file's elements at any depth, but for the time at which it was made."""
    elements = pydicom.dcmread(file).iterall()
    return [(each.tag, each.value) for each in elements if each.VR not in ("SQ", "DA", "TM", "DT")]
