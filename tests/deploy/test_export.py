import getpass
import os
import shutil
import sys
import zipfile
from pathlib import Path

import monai.bundle
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import (
    BUNDLE_NAMES,
    BUNDLES,
    ROOT,
    contents,
    dice,
    last_line,
    run,
    train,
    vessels,
    weights,
)

from monai_ext import load_model
from monai_ext.bundle import TrainedModel, conversion
from monai_ext.deploy import export as exporting
from monai_ext.deploy.export import export
from monai_ext.deploy.torchscript import open_torchscript
from monai_ext.formats.files import read_mask
from monai_ext.system.storage import read_json, write_json


def changed(bundle, **settings):
    copy = shutil.copytree(bundle, Path("changed"), dirs_exist_ok=True)
    write_json(copy / "configs/inference.json", read_json(bundle / "configs/inference.json") | settings)
    return copy


def test_every_format_gives_the_bundles_mask_with_nothing_else_beside_it(trained, exported, data, tmp_path):
    photograph = data / "test/images/eye_06.png"
    wanted = read_mask(run("inference", trained, photograph, tmp_path / "a") / "masks/eye_06.png")
    assert (read_mask(run("inference", exported, photograph, tmp_path / "b") / "masks/eye_06.png") == wanted).all()
    alone = shutil.copy(exported / "models/model.onnx", tmp_path)
    for model in (load_model(alone), load_model(exported), open_torchscript(exported / "models/model.ts")):
        assert dice(model.segment(photograph).mask, wanted) >= 0.999


def test_an_export_tells_nothing_of_this_machine(exported, tmp_path):
    with zipfile.ZipFile(exported / "models/model.ts") as archive:
        parts = [archive.read(name) for name in archive.namelist()]
    everything = b"".join([*contents(exported).values(), *parts])
    private = [ROOT, sys.prefix, tmp_path.parent, "site-packages", f"/{getpass.getuser()}/", "eye_0", '"eyes"']
    assert [word for word in private if str(word).encode() in everything] == []
    assert "own data 1" in (exported / "docs/README.md").read_text(encoding="utf-8")


def test_verify_passes_a_moved_export_and_names_a_changed_file(exported):
    copy = shutil.copytree(exported, Path("moved"))
    process = vessels("verify", copy)
    assert (process.returncode, "| ONNX" in process.stdout, "| TorchScript" in process.stdout) == (0, True, False)
    with (copy / "models/model.onnx").open("ab") as file:
        file.write(b"\0")
    assert "model.onnx has changed" in last_line(vessels("verify", copy))
    assert "model.onnx has changed" in last_line(
        vessels("segment", ROOT / "docs/pictures", "-o", "out", "--model", copy)
    )
    assert "not an export" in last_line(vessels("verify", "."))


@pytest.mark.usefixtures("short_check")
def test_a_tiled_stock_network_with_our_blocks_exports(data, tmp_path):
    inferer = {"_target_": "SlidingWindowInferer", "roi_size": [64, 96], "sw_batch_size": 3}
    bundle = train(data, tmp_path / "run", "facb_unet", ["stock_unet.json"], steps=2, **{"validate#inferer": inferer})
    assert {row["Format"] for row in export(bundle, Path("out"))} == {"ONNX", "TorchScript"}
    assert vars(load_model("out").description.tiling) == {"height": 64, "width": 96, "overlap": 0.25, "gaussian": False}


def test_what_cannot_be_carried_is_named(trained, data, refuses):
    settings = read_json(trained / "configs/inference.json")
    stock = {"_target_": "ScaleIntensityd", "keys": "image"}
    largest = {"_target_": "KeepLargestConnectedComponentd", "keys": "mask"}
    for message, change in {
        "cannot carry KeepLargest": {"postprocessing": [settings["postprocessing"], largest]},
        "cannot carry SliceInferer": {"inferer": {"_target_": "SliceInferer", "roi_size": [64, 64]}},
        "line \\d+ has a local path": {"output_dir": "C:\\Users\\anna"},
        "cannot carry ScaleIntensityd": {"preprocessing": [*settings["preprocessing"], stock]},
    }.items():
        with refuses(message):
            export(changed(trained, **change), Path("out"))
    assert os.listdir() == ["changed"]  # noqa: PTH208
    assert load_model("changed").segment(data / "test/images/eye_06.png").mask.shape == (160, 160)


def another_network():
    model = onnx.load(BUNDLES / "dbfu_net/models/model.onnx")
    del model.metadata_props[:]
    return model


def test_a_failed_check_leaves_the_earlier_export_whole_and_another_method_sets_it_aside(
    trained, exported, monkeypatch, refuses
):
    before = contents(shutil.copytree(exported, Path("out")))
    with monkeypatch.context() as patch, refuses("the ONNX model differs from the PyTorch network"):
        for exporter in ("_by_tracing", "_by_torch_export"):
            patch.setattr(conversion, exporter, lambda *_: another_network())
        export(trained, Path("out"))
    assert contents("out") == before

    export(trained, Path("out"))
    assert contents("out").keys() == before.keys()
    Path("out/notes.txt").touch()
    Path("out/LICENSE").write_text("mine")
    Path("out/SHA256SUMS").write_bytes(sums := Path("out/SHA256SUMS").read_bytes() + b"# Sent in May\n")
    export(trained, Path("out"))
    assert contents("out/set_aside/1") == {Path("LICENSE"): b"mine", Path("SHA256SUMS"): sums}
    assert Path("out/notes.txt").exists()

    export(changed(trained, threshold=0.25), Path("out"))
    assert Path("out/set_aside/2/models/model.onnx").read_bytes() == before[Path("models/model.onnx")]
    with refuses("is not an export"):
        export(trained, Path("changed"))
    with refuses("lie in one another"):
        export(trained, trained / "export")


@pytest.mark.parametrize(
    "text", ["/data", "$open('/home/a')", "~anna/eyes", "../../clinic", "D:/eyes", "\\\\nas\\eyes", "see /home/anna"]
)
def test_a_local_path_is_known_in_any_form(text):
    write_json(Path("config.json"), {"a": "$@steps /2", "b": "$@steps //2 + len('https://monai.io/a/b')", "c": text})
    assert exporting._line_with_path(Path("config.json")) == 4


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_weights_never_unpickle_an_object(trained, refuses):
    torch.save({"weight": Trap()}, changed(trained) / "models/model.pt")
    with refuses("more than tensors"):
        export(Path("changed"), Path("out"))
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_monais_own_tools_work(name):
    root = shutil.copytree(BUNDLES / name, Path(name))
    files = {"config_file": f"{root}/configs/inference.json", "ckpt_file": f"{root}/models/model.pt"}
    monai.bundle.ckpt_export("network_def", f"{root}/models/model.ts", bundle_root=str(root), **files)
    image = torch.rand(1, 3 if name == "fundus_vessels" else 1, 160, 160)
    wanted = TrainedModel(root).network(image)
    scripted, *_ = monai.bundle.load(name, bundle_dir=".", load_ts_module=True, device="cpu")
    assert torch.allclose(scripted(image), wanted, atol=1e-4)
    loaded = monai.bundle.load(name, bundle_dir=".", device="cpu")
    assert all(torch.equal(value, loaded.state_dict()[key]) for key, value in weights(root).items())
    if name == "facb_unet":
        monai.bundle.onnx_export("network_def", "bare.onnx", input_shape=image.shape, **files)
        session = onnxruntime.InferenceSession("bare.onnx")
        assert np.allclose(
            session.run(None, {session.get_inputs()[0].name: image.numpy()})[0], wanted.detach(), atol=1e-3
        )
