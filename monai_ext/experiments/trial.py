"""The process of one trial: an ordinary bundle run, then its evaluation."""

import gc
import signal
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import monai.bundle

from monai_ext.bundle.config import Config
from monai_ext.bundle.evaluation import evaluate
from monai_ext.bundle.trained import TrainedModel
from monai_ext.datasets.case import Case
from monai_ext.datasets.checks import refuse_faults
from monai_ext.datasets.sources import find_cases
from monai_ext.experiments.overlap import hard_mask_overlap
from monai_ext.networks.plug_in import output_names
from monai_ext.scoring.report import MODEL, scores_to_log
from monai_ext.system.parallel import thread_map
from monai_ext.system.storage import read_json, write_json
from monai_ext.tracking.tracked_run import TrackedRun
from monai_ext.training.best_f1 import thresholds_in
from monai_ext.training.validation import Validation

FINAL = "final"


def run_trial(folder: Path) -> None:
    """Train and score as the folder's ``order.json`` and lists say, and write ``result.json`` there."""
    order = read_json(folder / "order.json")
    bundle, scores_folder, device = Path(order["bundle"]), Path(order["scores"]), order["settings"]["device"]
    monai.bundle.run(
        "training",
        config_file=order["config_files"],
        dataset_dir=folder / "train.csv",
        output_dir=bundle,
        resume=True,
        # MONAI drops an override whose value is None.
        **{key: "null" if value is None else value for key, value in order["settings"].items()},
    )

    model = TrainedModel(bundle, device)
    cases = refuse_faults(find_cases(folder / "test.csv", model.targets)).cases
    rows = _scores(model, cases, scores_folder, FINAL)
    training = model.metadata["training"]
    for name in dict.fromkeys(row["tested_on"] for row in rows):
        own = [case for case in cases if case.set == name]
        costs = {key: training[key] for key in ("parameters", "seconds", "peak_memory_gb", "hardware")}
        costs["seconds_per_photograph"] = _seconds_per_photograph(model, own[:5])
        costs |= hard_mask_overlap(model, bundle, own) if order["hard_mask_overlap"] else {}
        rows = [row | costs if row["tested_on"] == name else row for row in rows]

    if order["score_each_output"]:
        for output in output_names(model.network)[:-1]:
            rows += _scores(_for_output(bundle, device, output, folder), cases, scores_folder, output)

    tracked = TrackedRun(bundle.name, {}, training["mlflow_run"])
    with tracked.active():
        for row in rows:
            tracked.log_metrics(scores_to_log(row, row["tested_on"], row["output"]), training["steps"], again=True)
    write_json(folder / "result.json", {"recipe": order["recipe"], "rows": rows})


def _scores(model: TrainedModel, cases: Sequence[Case], folder: Path, output: str) -> list[dict[str, Any]]:
    sets = {case.set for case in cases}
    return [
        {"tested_on": row["set"], "output": output}
        | {key: value for key, value in row.items() if key not in ("set", "rater")}
        for row in evaluate(model, cases, folder / output)
        if row["rater"] == MODEL and row["set"] in sets
    ]


def _for_output(bundle: Path, device: str, output: str, folder: Path) -> TrainedModel:
    """Open a side output with a threshold of its own, chosen on the same validation photographs."""
    config = Config.read(bundle / "configs" / "train.json")
    config.set(dataset_dir=folder / "train.csv", device=device)
    model = TrainedModel(bundle, device, output=output)
    scores = Validation(config["validate#evaluator"], model.targets).run(model.network)
    return TrainedModel(bundle, device, thresholds_in(scores, model.targets), output)


def _seconds_per_photograph(model: TrainedModel, cases: Sequence[Case]) -> float:
    started = time.perf_counter()
    for sample in thread_map(model.prepare, (Case(case.image, case.name, fov=case.fov).as_sample() for case in cases)):
        model.predict(sample)
    return (time.perf_counter() - started) / len(cases)


def _stop_without(file: Path) -> None:
    """Wait until a file is gone, and then act as on SIGTERM: a training saves its state, and anything else ends."""
    while file.exists():
        time.sleep(0.2)
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    # Else each full collection, and the exit, walks through all that MONAI has imported.
    gc.freeze()
    threading.Thread(target=_stop_without, args=[Path(sys.argv[2])], daemon=True).start()
    run_trial(Path(sys.argv[1]))
