"""One training, from a bundle's config to a new bundle."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from monai_ext.bundle.config import Config, flattened
from monai_ext.bundle.data import adopt_listed_data
from monai_ext.bundle.input_models import input_records, input_sources
from monai_ext.bundle.metadata import source_metadata
from monai_ext.bundle.provenance import hardware, trained_metadata
from monai_ext.bundle.run_folder import RUNS, SCRIPTS, Record, RunFolder, data_digests
from monai_ext.bundle.run_log import follow, log_setup, open_run
from monai_ext.bundle.writer import check_source, inference_settings, resolved_settings, write_bundle
from monai_ext.datasets.splits import Split
from monai_ext.errors import UserError
from monai_ext.formats.tables import write_csv
from monai_ext.model.bundle_folder import (
    CARD,
    INFERENCE,
    METADATA,
    WEIGHTS,
    read_metadata,
    script_digests,
    weights_digest,
)
from monai_ext.networks.weights import load_weights
from monai_ext.system.console import say
from monai_ext.system.file_names import quoted
from monai_ext.system.storage import read_json
from monai_ext.targets import targets_of
from monai_ext.training import ranks
from monai_ext.training.checkpoints import Checkpointer, Stopped, stopping_on_signals
from monai_ext.training.progress import showing_progress
from monai_ext.training.trainer import StagedTrainer


def train(config: Config) -> None:
    adopt_listed_data(config)
    if config["dataset_dir"] is None:
        say("Demo: no --dataset_dir was given, so this trains on synthetic pictures. The model is not for real use.")
        if config["steps"] is None and config["max_minutes"] is None:
            config.set(steps=config["demo_steps"])
    if not (type(config["seed"]) is int and config["seed"] >= 0):
        raise UserError(f"seed must be a whole number from 0 up, not {config['seed']!r}")

    with ranks.joined(config["device"], config["distributed"]) as device, ExitStack() as held:
        folder = RunFolder(ranks.from_first(_claim_folder(config, held) if ranks.rank() == 0 else Path()))
        config.set(device=device, output_dir=folder.path if folder.path.is_dir() else None)
        torch.manual_seed(config["seed"])
        trainer: StagedTrainer = config["train#trainer"]
        if config["init_from"]:
            _start_from(config["init_from"], config, trainer)

        record = _record(config, trainer, folder)
        if record.finished:
            say(f"The run in {folder.path} is already finished.")
            return
        split: Split = config["split"]
        say(
            f"Training on {len(split.train)} photographs and validating on {len(split.validation)}, "
            + f"with {len(trainer.unlabelled_cases)} unlabelled ones, " * bool(trainer.unlabelled_cases)
            + "for "
            f"{_length(trainer)} on {hardware(device)}, into {folder.path}"
        )
        checkpointer = Checkpointer(folder.checkpoint, config["checkpoint_seconds"])
        if config["resume"] and checkpointer.resume(trainer):
            say(f"Resuming from step {trainer.timeline.position.step}.")
        trainer.prepare()
        checkpointer.attach(trainer)
        with stopping_on_signals(trainer):
            if ranks.rank() == 0:
                _run_and_write(config, trainer, folder, record)
            else:
                trainer.run()


def _claim_folder(config: Config, held: ExitStack) -> Path:
    check_source(config, config["output_dir"] or RUNS.absolute())
    name = source_metadata(config)["name"]
    folder = RunFolder(config["output_dir"]) if config["output_dir"] else RunFolder.by_default(name, config["resume"])
    held.enter_context(folder.claimed(config["resume"]))
    return folder.path


def _start_from(parent: Path, config: Config, trainer: StagedTrainer) -> None:
    learnt = [target.name for target in targets_of(read_metadata(parent).get("targets"))]
    wanted = [target.name for target in trainer.targets]
    if len(learnt) > len(wanted) or any(wanted.index(name) != learnt.index(name) for name in {*learnt} & {*wanted}):
        raise UserError(
            f"the weights in {parent} are for the targets {', '.join(learnt)}, and not {', '.join(wanted)}: "
            "keep their number and order, and add new ones at the end"
        )
    widen = len(learnt) < len(wanted) or config.get("widen")
    load_weights(trainer.model, parent / WEIGHTS, widen=widen)
    theirs, ours = (
        flattened(_as_weights_need(settings["preprocessing"]), "preprocessing")
        for settings in (read_json(parent / INFERENCE), inference_settings(config))
    )
    if key := next((key for key in theirs | ours if theirs.get(key) != ours.get(key)), None):
        raise UserError(
            f"the weights in {parent} do not match this preprocessing: {key} is {theirs.get(key)!r} there and "
            f"{ours.get(key)!r} here. Train from that bundle's own configs/train.json"
        )


def _as_weights_need(steps: Any) -> Any:
    """Leave out what weights carry over between: the removal of noise, the targets' columns, and an input's source."""
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        return steps
    kept = (step for step in steps if not str(step.get("_target_")).endswith(".SmoothColourd"))
    return [{key: value for key, value in step.items() if key not in ("floor", "targets", "model")} for step in kept]


def _length(trainer: StagedTrainer) -> str:
    total = trainer.timeline.total
    return f"{total / 60:g} minutes" if trainer.timeline.timed else f"{total:.0f} steps"


def _record(config: Config, trainer: StagedTrainer, folder: RunFolder) -> Record:
    """Describe this run, or return the folder's record of it if nothing has changed."""
    split: Split = config["split"]
    controls = {
        "steps": None if trainer.timeline.timed else int(trainer.timeline.total),
        "max_minutes": config["max_minutes"],
        "init_from": config["init_from"] and weights_digest(config["init_from"]),
        "ranks": ranks.world_size(),
    }
    settings = controls | flattened(resolved_settings(config)) | {SCRIPTS: script_digests(config.folder.parent)}
    # An input model counts by its digest, wherever it lies.
    sources = list(input_sources(config).values())
    settings = {key: value for key, value in settings.items() if value not in sources}
    settings |= {f"input.{each['target']}": each["method_digest"] for each in input_records(config)}
    record = Record(settings, data_digests(split, trainer.unlabelled_cases))
    earlier = ranks.from_first(folder.read_record() if ranks.rank() == 0 else None)
    if earlier is not None:
        earlier.refuse_differences(record, split.train + split.validation + trainer.unlabelled_cases, folder.path)
    return earlier or record


def _run_and_write(config: Config, trainer: StagedTrainer, folder: RunFolder, record: Record) -> None:
    tracked = open_run(config, folder.path.name, record)
    with tracked.active():
        record.mlflow_run, record.mlflow_file = tracked.id, tracked.local_file
        folder.write_record(record)
        log_setup(tracked, config, trainer, record)
        follow(tracked, trainer)
        try:
            with showing_progress(trainer):
                trainer.run()
        except Stopped as stop:
            advice = f"to go on, run the same command with --resume True --output_dir {quoted(folder.path)}"
            raise Stopped(f"{stop}: {advice}") from stop.__cause__
        finally:
            write_csv(folder.history, trainer.history)

        metadata = trained_metadata(config, trainer, config["split"], record)
        write_bundle(config, folder.path, trainer.best.weights, metadata)
        steps = trainer.timeline.position.step
        best = {f"best_{name}": value for name, value in trainer.best.metrics.items()}
        tracked.log_metrics(best | {"steps_taken": steps, "best_step": trainer.best.step}, steps, again=True)
        tracked.log_file(folder.path / METADATA)
        tracked.log_file(folder.path / CARD)
    record.finished, record.mlflow_file = True, None
    folder.write_record(record)
    folder.checkpoint.unlink(missing_ok=True)
    key = trainer.validation.key
    say(f"Took {steps} steps. Best {key} {trainer.best.metrics[key]:.4f}, at threshold {metadata['threshold']}.")
    say(f"The trained bundle is in {folder.path}")
