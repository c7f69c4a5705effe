import json
import shutil
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
import skimage.data
import torch
from helpers import BUNDLE_NAMES, BUNDLES, dice, metadata, redescribed, run
from hypothesis import given
from hypothesis import strategies as st
from monai.inferers import sliding_window_inference

from monai_ext import load_model
from monai_ext.bundle.torch_model import TorchModel
from monai_ext.formats.files import read_mask, read_photograph, write_png
from monai_ext.model.array_model import DescribedModel
from monai_ext.model.batching import Batched
from monai_ext.model.preparation import Scene
from monai_ext.model.tiling import Tiling
from monai_ext.system.storage import file_digest, read_json, write_json, write_text


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_a_shipped_onnx_file_is_current_and_matches_the_inference_config(name, tmp_path):
    photograph = skimage.data.retina()[300:1100:2, ::2]
    write_png(Path("eye.png"), photograph)
    wanted = read_mask(run("inference", BUNDLES / name, "eye.png", tmp_path / "out") / "masks/eye.png")
    model = load_model(name)
    assert (type(model), model.checksum) == (DescribedModel, file_digest(BUNDLES / name / "models/model.onnx"))
    found = model.segment("eye.png")
    assert dice(found.mask, wanted) >= 0.999
    assert np.array_equal(found.mask, found.probabilities >= metadata(BUNDLES / name)["threshold"])
    assert not found.probabilities[~found.field_of_view].any()


def test_a_bundle_without_onnx_runs_by_its_config(trained, data, tmp_path):
    photograph = data / "test/images/eye_06.png"
    wanted = read_mask(run("inference", trained, photograph, tmp_path / "out") / "masks/eye_06.png")
    assert dice(load_model(trained).segment(photograph).mask, wanted) >= 0.999


def test_an_outdated_onnx_file_is_not_used():
    bundle = shutil.copytree(BUNDLES / "fundus_vessels", Path("bundle"))
    assert load_model(bundle).checksum == file_digest(bundle / "models/model.onnx")
    (bundle / "configs/metadata.json").write_text(json.dumps(metadata(bundle) | {"threshold": 0.9}))
    model = load_model(bundle)
    assert (model.checksum, model.description.thresholds) == (file_digest(bundle / "models/model.pt"), [0.9])


@pytest.mark.parametrize("tta", [False, True])
def test_in_pytorch_a_model_shares_its_steps_and_finds_what_its_transforms_do(trained, data, tta, monkeypatch):
    scene = Scene(read_photograph(data / "test/images/eye_06.png"))
    wanted = TorchModel(trained, tta=tta).segment(scene.photograph)
    model = load_model(trained, tta=tta)
    model.predict(scene)
    monkeypatch.delattr("monai_ext.model.preparation.apply_step")
    assert np.allclose(model.predict(scene).probabilities("vessels"), wanted.probabilities, atol=1e-5)


def test_a_folder_here_never_replaces_the_default_model():
    shutil.copytree(BUNDLES / "dbfu_net", "fundus_vessels")
    Path("facb_unet/masks").mkdir(parents=True)
    assert [load_model(name).name for name in (None, "fundus_vessels", "facb_unet")] == [
        "fundus_vessels",
        "dbfu_net",
        "facb_unet",
    ]


def test_a_bundles_own_scripts_are_found_and_count_as_its_method(trained, monkeypatch, refuses):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    bundle = shutil.copytree(trained, Path("bundle"))
    settings = read_json(config := bundle / "configs/inference.json")
    write_json(config, settings | {"inferer": {"_target_": "scripts.own.Inferer"}})
    with refuses("cannot use .*inference.json.*scripts"):
        load_model(bundle, trust_code=True)
    digests = set()
    for comment in "ab":
        write_text(bundle / "scripts/own.py", f"from monai.inferers import SimpleInferer as Inferer  # {comment}")
        digests.add(load_model(bundle, trust_code=True).method_digest)
    assert len(digests) == 2


def test_an_array_and_its_file_give_one_mask(quick_model):
    photograph, model = skimage.data.retina()[::4, ::4], load_model(quick_model)
    write_png(Path("eye.png"), photograph)
    wanted = model.segment("eye.png").mask
    assert wanted.any()
    assert np.array_equal(model.segment(photograph).mask, wanted)
    assert np.array_equal(model.segment(photograph / 255).mask, wanted)


def test_tta_treats_mirror_images_alike(quick_model):
    image = np.random.default_rng(0).standard_normal((1, 3, 64, 96), np.float32)
    plain, averaged = load_model(quick_model), load_model(quick_model, tta=True)
    assert np.allclose(averaged._logits(image[..., ::-1].copy())[..., ::-1], averaged._logits(image), atol=1e-4)
    assert not np.allclose(plain._logits(image), averaged._logits(image), atol=1e-2)


def test_what_is_no_model_is_named(quick_model, data, refuses):
    Path("cut.onnx").write_bytes(quick_model.read_bytes()[:9999])
    bare = onnx.load(quick_model)
    del bare.metadata_props[:]
    onnx.save(bare, "bare.onnx")
    for model, message in {
        "cut.onnx": "cannot open .*cut.onnx",
        "bare.onnx": "bare.onnx does not describe",
        redescribed(quick_model, "new.onnx", format_version=3): "format 3: upgrade",
        BUNDLES / "dbfu_net/models/model.pt": "model.pt is not a model",
        data: "not a trained bundle",
        "nowhere": "nowhere does not exist",
    }.items():
        with refuses(message):
            load_model(model)
    with refuses("device must be"):
        load_model(device="gpu")
    with refuses("not available"):
        load_model(device="cuda:99")
    with refuses("unknown preprocessing step.*sharpen"):
        load_model(redescribed(quick_model, "odd.onnx", preprocessing=[{"step": "sharpen"}])).segment(np.eye(40))


@given(st.integers(1, 70), st.integers(1, 70), st.integers(4, 32), st.sampled_from([0, 0.25, 0.6]), st.booleans())
def test_tiling_is_monais_sliding_window_on_arrays_and_tensors(height, width, side, overlap, gaussian):
    def network(tiles):
        return tiles[:, :1] * 2 + tiles[:, 1:, :1, :1]

    images = torch.rand(2, 2, height, width)
    mode, tiling = "gaussian" if gaussian else "constant", Tiling(side, side + 3, overlap, gaussian)
    wanted = sliding_window_inference(images, (side, side + 3), 5, network, overlap, mode)
    assert torch.allclose(tiling.run(network, images, torch), wanted, atol=1e-4)
    assert np.allclose(tiling.run(network, images.numpy()), wanted, atol=1e-4)


def test_waiting_inputs_of_one_size_share_a_call_and_each_gets_its_own_output():
    sizes, go = [], threading.Event()

    def network(images):
        go.wait()
        sizes.append(len(images))
        if images.shape[-1] == 3:
            raise ValueError("odd")
        return -images

    batched = Batched(network, max_inputs=4)
    inputs = [np.full((1, 1, 2, 2 + (number % 5 == 4)), number) for number in range(10)]
    with ThreadPoolExecutor(10) as pool:
        futures = [pool.submit(batched, each) for each in inputs]
        while len(batched._waiting) < 6:
            time.sleep(0.01)
        go.set()
    for each, future in zip(inputs, futures, strict=True):
        assert isinstance(future.exception(), ValueError) if each.shape[-1] == 3 else (future.result() == -each).all()
    assert (sum(sizes), 1 < max(sizes) <= 4) == (10, True)


def test_more_networks_take_no_more_working_memory():
    pytest.importorskip("onnxruntime")
    first, *others = (load_model().network for _ in range(4))
    image = np.zeros((1, 3, 1024, 1024), np.float32)
    first(image)
    before = psutil.Process().memory_info().rss
    for network in others:
        network(image)
    assert psutil.Process().memory_info().rss - before < 64 * 2**20
