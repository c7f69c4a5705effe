"""Trainings as real processes: their command line, signals and ranks."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import mlflow
import pytest
import torch
from helpers import last_line, metadata, python, same_weights, train, training_arguments, weights

from monai_ext.formats.files import read_mask, write_png
from monai_ext.networks import weights as weight_files
from monai_ext.system.storage import read_json

posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def start(arguments, **options):
    return subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for_step(process, run, step):
    checkpoint, deadline = run / "training/checkpoint.pt", time.monotonic() + 200
    while not (checkpoint.exists() and torch.load(checkpoint)["position"]["step"] >= step):
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.1)


@posix_only
def test_a_run_killed_and_stopped_resumes_to_the_same_bits_in_the_same_mlflow_run(data, tmp_path, refuses):
    run, client = tmp_path / "run", mlflow.MlflowClient()
    arguments = training_arguments(data, run, steps=70, resume=True, checkpoint_seconds=0)
    run_ids, saved = set(), 0
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        process = start(arguments)
        wait_for_step(process, run, saved + 8)
        process.send_signal(number)
        errors = process.communicate()[1]
        assert process.returncode != 0
        run_ids.add(run_id := read_json(run / "training/record.json")["mlflow_run"])
        saved = torch.load(run / "training/checkpoint.pt")["position"]["step"]
        if number != signal.SIGKILL:
            assert f"stopped by {number.name} and saved at step {saved}" in errors.splitlines()[-1]
            assert client.get_run(run_id).info.status == "KILLED"

    with refuses("hard_weight was 1.0 and is now 3"):
        train(data, run, steps=70, resume=True, hard_weight=3)
    with refuses("steps was 70 and is now 300"):
        train(data, run, steps=300, resume=True)
    label = Path(shutil.copytree(data, "changed"), "train/labels/eye_02.png")
    write_png(label, read_mask(label)[::-1])
    with refuses("eye_02.png or its label is new or changed"):
        train("changed", run, steps=70, resume=True)

    train(data, run, steps=70, resume=True)
    assert same_weights(weights(run), weights(train(data, tmp_path / "alone", steps=70)))
    assert run_ids == {metadata(run)["training"]["mlflow_run"]}
    assert client.get_run(run_id).info.status == "FINISHED"
    steps = [metric.step for metric in client.get_metric_history(run_id, "val_f1")]
    assert len(steps) == len(set(steps)) >= 5


def test_a_full_disk_leaves_the_last_checkpoint_whole_to_resume_from_anywhere(data, tmp_path, refuses, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    saves = iter(range(100))

    def fsync(_descriptor):
        if next(saves) >= 3:
            raise OSError(28, "No space left on device")

    with pytest.MonkeyPatch.context() as patch, refuses("cannot write .*checkpoint.pt: No space left"):
        patch.setattr(os, "fsync", fsync)
        train(data, tmp_path / "run", checkpoint_seconds=0)
    assert weight_files.load_tensors(tmp_path / "run/training/checkpoint.pt")["position"]["step"] == 3
    run_id, alone = read_json(tmp_path / "run/training/record.json")["mlflow_run"], train(data, tmp_path / "alone")
    monkeypatch.chdir(alone / "docs")
    assert same_weights(weights(train(data, tmp_path / "run", resume=True)), weights(alone))
    assert metadata(tmp_path / "run")["training"]["mlflow_run"] == run_id
    assert str(tmp_path) not in (tmp_path / "run/training/record.json").read_text()


def test_two_trainings_started_together_keep_apart_in_a_new_store(data, tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    shutil.copytree(data, "2024_01")
    shutil.copytree(data, "a,b #1")
    processes = [
        start(training_arguments("2024_01", None, steps=10, resume="false")),
        start(training_arguments("a,b #1", None, max_minutes=0.02)),
    ]
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0, 0]
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}")
    records = [client.get_run(metadata(run)["training"]["mlflow_run"]) for run in Path("runs").iterdir()]
    assert {Path(record.data.params["dataset_dir"]).name for record in records} == {"2024_01", "a,b #1"}
    assert [record.info.status for record in records] == ["FINISHED"] * 2
    assert all(record.data.metrics["steps_taken"] >= 5 for record in records)


def test_data_faults_end_in_one_line_that_names_them_all(data, tmp_path):
    labels = Path(shutil.copytree(data, "eyes"), "train/labels")
    (labels / "eye_00.png").unlink()
    write_png(labels / "eye_01.png", read_mask(labels / "eye_01.png")[:100])
    process = python(*training_arguments("eyes", None))
    assert process.returncode == 1
    assert re.match("Error: 2 faults.*eye_00.png has no label.*eye_01.png is 160×100", last_line(process))
    assert "Traceback" not in process.stderr
    assert not list(tmp_path.glob("runs/*"))


WATCHED = """
import runpy, sys
attempts = []
sys.addaudithook(lambda event, args: event in ("socket.connect", "socket.getaddrinfo") and attempts.append(args))
sys.argv = sys.argv[2:]
runpy.run_module("monai.bundle", run_name="__main__", alter_sys=True)
from mlflow.telemetry import get_telemetry_client
assert get_telemetry_client() is None and not attempts, attempts
"""


def test_the_demo_says_so_first_is_marked_and_opens_no_connection(tmp_path):
    # MLflow turns its own telemetry off under pytest and CI, which would hide a fault here.
    environment = {key: os.environ[key] for key in ("PATH", "MLFLOW_TRACKING_URI", "SYSTEMROOT") if key in os.environ}
    process = python(
        "-c", WATCHED, *training_arguments(None, "run", demo_steps=7), env=environment | {"HOME": str(tmp_path)}
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.index("Demo:") < process.stdout.index("Training on")
    written = metadata(tmp_path / "run")
    assert (written["demo"], written["training"]["steps"]) == (True, 7)
    assert mlflow.MlflowClient().get_run(written["training"]["mlflow_run"]).data.tags["demo"] == "true"
    assert "A demo" in (tmp_path / "run/docs/README.md").read_text()


RANK_SPY = """
import hashlib, json, os, pathlib
from monai_ext.training.trainer import TrainerEvents

def digest(tensors):
    return hashlib.sha256(b"".join(tensor.contiguous().numpy().tobytes() for tensor in tensors)).hexdigest()

class Spy:
    def attach(self, trainer):
        rows = []
        @trainer.on(TrainerEvents.STAGE_COMPLETED)
        def note():
            rows.append([trainer.state.iteration, digest(trainer.model.state_dict().values()), digest([trainer.state.batch["image"]])])
            pathlib.Path(f"rank{os.environ['RANK']}.json").write_text(json.dumps(rows))
"""  # noqa: E501


@posix_only
def test_two_ranks_draw_apart_learn_together_and_write_one_run(data, tmp_path):
    (tmp_path / "spy.py").write_text(RANK_SPY)
    settings = {"max_minutes": 0.06, "train#handlers": "[{'_target_': 'spy.Spy'}]"}
    arguments = training_arguments(data, None, ["multi_gpu_train.json"], **settings)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    # torchrun listens on every interface, so give it a network of its own where that is allowed.
    private = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    is_allowed = shutil.which("unshare") and subprocess.run([*private, "true"], capture_output=True).returncode == 0
    process = subprocess.run(
        [*(private if is_allowed else []), *launch, *arguments], capture_output=True, text=True, timeout=300
    )
    assert process.returncode == 0, process.stderr

    first, second = (read_json(tmp_path / f"rank{rank}.json") for rank in (0, 1))
    assert len(first) == 5
    assert [row[:2] for row in first] == [row[:2] for row in second]
    assert all(ours[2] != theirs[2] for ours, theirs in zip(first, second, strict=True))
    (run,) = Path("runs").iterdir()
    experiment = mlflow.get_experiment_by_name("retinal-vessels").experiment_id
    (record,) = mlflow.MlflowClient().search_runs([experiment], "params.ranks = '2'")
    assert (record.info.run_id, record.info.status) == (metadata(run)["training"]["mlflow_run"], "FINISHED")
