import copy
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from helpers import metadata, same_weights, small_config, train
from ignite.engine import Events

from monai_ext.datasets.checks import sound_data
from monai_ext.datasets.demo import synthetic_eye
from monai_ext.datasets.splits import split_cases
from monai_ext.datasets.unlabelled import find_unlabelled
from monai_ext.formats.files import write_png
from monai_ext.networks import ResidualUNet
from monai_ext.networks.weights import load_weights, save_tensors, weights_of
from monai_ext.system.storage import read_json
from monai_ext.training import Consistency, VesselLoss


@pytest.fixture(scope="module")
def other_eyes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    for seed in range(100, 104):
        write_png(folder / f"{seed}.png", synthetic_eye(seed, 160)[0])
    return folder


def test_unlabelled_photographs_of_held_out_subjects_and_splits_stay_out(data, other_eyes):
    held_out = [replace(case, subject="anna") for case in split_cases(sound_data(data).cases).test]
    shutil.copytree(other_eyes, ".", dirs_exist_ok=True)
    shutil.copy(held_out[0].image, "copy.png")
    lines = ["100.png;;1", "101.png;Test;2", "102.png;train;2", "103.png;train;Anna", "copy.png;train;3"]
    Path("list.csv").write_text("\n".join(["Image;Split;Patient ID", *lines]))
    assert [case.name for case in find_unlabelled("list.csv", held_out)] == ["100"]


def test_a_trained_bundle_records_its_unlabelled_photographs_but_not_their_folder(data, other_eyes, tmp_path):
    run = train(data, tmp_path / "run", "fundus_vessels", steps=2, unlabelled_dir=other_eyes)
    assert [(source["train"], source.get("unlabelled")) for source in metadata(run)["data"]] == [(5, None), (4, True)]
    assert len(metadata(run)["seen_photographs"]) == 10
    assert read_json(run / "configs/train.json")["unlabelled_dir"] is None


def test_labelled_and_unlabelled_photographs_share_memory_gb(data, other_eyes):
    def pools(**settings):
        config = small_config(data, "fundus_vessels", unlabelled_dir=other_eyes, **settings)
        return [config[f"train#{name}"].pool for name in ("sampler", "unlabelled")]

    room_for_the_labelled = pools()[0].pixels.nbytes
    assert sum(pool.pixels.nbytes for pool in pools(memory_gb=room_for_the_labelled / 2**30)) <= room_for_the_labelled


def pull(consistency, clean, degraded):
    """Return the loss, and its gradients on the two outputs, with nothing from the label."""
    logits = torch.cat([clean, degraded]).requires_grad_()
    loss = consistency.loss(logits, {"label": clean[:1]}, lambda _: torch.tensor(0.0))
    return loss.item(), *torch.autograd.grad(loss, logits)[0].chunk(2)


def test_the_pull_is_the_share_of_the_vessels_on_which_the_outputs_disagree():
    clean = torch.full((2, 1, 50, 50), -20.0)
    clean[..., :20] = 20
    degraded = clean.clone()
    assert pull(Consistency(move=False), clean, degraded)[0] == 0
    degraded[1, ..., :10] = -20
    assert pull(Consistency(weight=2, move=False), clean, degraded)[0] == pytest.approx(0.5, rel=1e-3)


def test_clean_pull_scales_only_the_clean_copys_gradient():
    outputs = torch.randn(2, 3, 1, 8, 8)
    (_, clean, degraded), (_, less, same) = (pull(Consistency(clean_pull=share), *outputs) for share in (1, 0.25))
    assert torch.allclose(less, clean / 4) and torch.allclose(same, degraded) and clean.any()


def test_a_moved_copy_is_moved_back():
    consistency, image = Consistency(), torch.randn(6, 1, 8, 9)
    inputs = consistency.inputs({"image": image, "degraded": image})
    assert (any(map(torch.equal, inputs[6:], image)), pull(consistency, *inputs.chunk(2))[0]) == (False, 0)


def test_skeleton_recall_is_the_share_of_the_centre_lines_that_is_missed():
    label = torch.zeros(1, 1, 9, 1000)
    label[..., [2, 6], :] = 1
    logits = 40 * label - 20
    logits[..., 6, :500] = -20
    extra = VesselLoss(skeleton_weight=2)(logits, label, skeleton=label) - VesselLoss()(logits, label)
    assert extra == pytest.approx(0.5, rel=1e-3)


def test_a_widened_network_starts_with_the_same_output_and_learns_in_its_new_channels(tmp_path, refuses):
    narrow, wide, image = ResidualUNet(widths=[4, 6]), ResidualUNet(widths=[6, 9]).eval(), torch.randn(2, 1, 20, 28)
    narrow(image)
    save_tensors(tmp_path / "narrow.pt", weights_of(narrow))
    load_weights(wide, tmp_path / "narrow.pt", widen=True)
    assert torch.allclose(wide(image), narrow.eval()(image), atol=1e-5)
    wide(image).sum().backward()
    assert wide.decoder.head.conv.weight.grad[:, 4:].any()
    with refuses("do not match"):
        load_weights(ResidualUNet(widths=[4, 5]), tmp_path / "narrow.pt", widen=True)


def test_frozen_statistics_stay_while_the_weights_move(data):
    trainer = small_config(data, "fundus_vessels", steps=3, **{"stages#0#freeze_statistics": True})["train#trainer"]
    before = weights_of(trainer.model)
    trainer.run()
    changed = {name.rpartition(".")[2] for name, now in weights_of(trainer.model).items() if now.ne(before[name]).any()}
    assert changed == {"weight", "bias"}


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_resumed_run_with_unlabelled_photographs_is_exact(data, other_eyes, bfloat16):
    def trainer():
        torch.manual_seed(0)
        settings = {"steps": 6, "unlabelled_dir": other_eyes, "train#trainer#max_epochs": 2, "batch_size": 4}
        config = small_config(data, "fundus_vessels", **settings)
        config.set(**{"train#trainer#bfloat16": bfloat16})
        return config["train#trainer"]

    whole, resumed = trainer(), trainer()
    whole.add_event_handler(Events.EPOCH_COMPLETED(once=1), lambda: resumed.restore(copy.deepcopy(whole.snapshot())))
    whole.run()
    resumed.run()
    assert same_weights(weights_of(whole.model), weights_of(resumed.model))
    assert [len(whole.state.batch[key]) for key in ("image", "degraded", "label")] == [5, 5, 4]
    assert whole.state.output["pred"].dtype == (torch.bfloat16 if bfloat16 else torch.float32)
