"""Running a study's trials, each in a process of its own, under one MLflow parent."""

import hashlib
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from monai_ext.bundle.config import default_device
from monai_ext.bundle.run_folder import file_digest
from monai_ext.console import say
from monai_ext.datasets.checks import sound_data
from monai_ext.datasets.lists import write_case_list
from monai_ext.datasets.sources import Sources
from monai_ext.errors import UserError, count
from monai_ext.experiments.study import Study, Trial
from monai_ext.experiments.summary import write_summary
from monai_ext.storage import PARTIAL_SUFFIX, read_json, write_json
from monai_ext.training.tracking import TrackedRun

STUDY_VERSION = 1


def run_study(study: Study, data: Sources, output: Path, *, jobs: int = 1, device: str | None = None) -> str:
    """Run the trials that ``output`` does not hold yet, write the tables, and return the Markdown one."""
    trials = study.trials(sound_data(data).cases)
    output = output.absolute()
    state_file = output / "study.json"
    others = output.is_file() or any(path.suffix != PARTIAL_SUFFIX for path in output.glob("*"))
    if others and not state_file.exists():
        raise UserError(f"{output} already exists and is not a study's folder: choose another")
    state: dict[str, Any] = read_json(state_file) if state_file.exists() else {"format_version": STUDY_VERSION}
    if state.get("format_version") != STUDY_VERSION:
        raise UserError(f"{state_file} is not a study's record of format {STUDY_VERSION}")
    device = device or default_device()
    kind = device.partition(":")[0]
    if state.setdefault("device", kind) != kind:
        raise UserError(
            f"the study in {output} began on {state['device']}, where patches and batches differ from {kind}"
        )

    tags = {"mlflow.note.content": study.description}
    parent = TrackedRun(study.path.stem, tags, state.get("mlflow_run"), state.get("mlflow_file"))
    with parent.active():
        write_json(state_file, state | {"mlflow_run": parent.id, "mlflow_file": parent.local_file})
        parent.log_params({"steps": study.steps, "seeds": study.seeds, "arms": list(study.arms)})
        parent.log_file(study.path)
        left = [trial for trial in trials if not _is_finished(study, trial, output)]
        say(f"{count(len(trials), 'trial')} of {study.steps} steps; {len(trials) - len(left)} already finished.")
        orders = [_write_order(study, trial, output, parent.id, device) for trial in left]
        _Processes(jobs, parent.uri).run_all(orders)

        results = {trial.name: read_json(_folder(trial, output) / "result.json")["rows"] for trial in trials}
        table = write_summary(output, study, trials, results)
        for name in ("results.csv", "results.md", "losses.png"):
            parent.log_file(output / name)
    return table


def _folder(trial: Trial, output: Path) -> Path:
    return output / "trials" / trial.name


def _recipe(study: Study, trial: Trial) -> str:
    """Digest all that a trial's result depends on, so that a changed study is never taken for a finished one."""
    parts = [
        [read_json(file) for file in trial.config_files],
        trial.settings,
        [[(case.fingerprint, case.split) for case in cases] for cases in (trial.train, trial.test)],
        [file_digest(path) for case in trial.train + trial.test for path in (case.label, case.fov) if path],
        study.score_each_output,
        study.hard_mask_overlap,
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _is_finished(study: Study, trial: Trial, output: Path) -> bool:
    result = _folder(trial, output) / "result.json"
    return result.exists() and read_json(result)["recipe"] == _recipe(study, trial)


def _write_order(study: Study, trial: Trial, output: Path, parent_run: str, device: str) -> Path:
    folder = _folder(trial, output)
    write_case_list(folder / "train.csv", trial.train)
    write_case_list(folder / "test.csv", trial.test)
    order: dict[str, Any] = {
        "recipe": _recipe(study, trial),
        "config_files": list(map(str, trial.config_files)),
        "settings": trial.settings | {"parent_run": parent_run, "device": device},
        "bundle": str(trial.bundle_in(output)),
        "score_each_output": study.score_each_output,
        "hard_mask_overlap": study.hard_mask_overlap,
    }
    write_json(folder / "order.json", order)
    return folder


class _Processes:
    """At most ``jobs`` trials at a time. A failure or an interruption stops the others, which save first."""

    def __init__(self, jobs: int, tracking_uri: str) -> None:
        self.jobs = jobs
        threads = {"OMP_NUM_THREADS": str(max((os.cpu_count() or 1) // jobs, 1))} if jobs > 1 else {}
        self._environment = {**threads, **os.environ, "MLFLOW_TRACKING_URI": tracking_uri}
        self._started: list[subprocess.Popen] = []
        self._starting = threading.Lock()
        self._stopping = False

    def run_all(self, folders: list[Path]) -> None:
        with ThreadPoolExecutor(self.jobs) as pool:
            try:
                for finished in as_completed([pool.submit(self._run, folder) for folder in folders]):
                    finished.result()
            finally:
                with self._starting:
                    self._stopping = True
                    for process in self._started:
                        process.terminate()

    def _run(self, folder: Path) -> None:
        log = folder / "log.txt"
        with self._starting, log.open("ab") as file:
            if self._stopping:
                return
            command = [sys.executable, "-m", "monai_ext.experiments.trial", str(folder)]
            process = subprocess.Popen(command, stdout=file, stderr=file, env=self._environment)
            self._started.append(process)
        if process.wait() != 0:
            self._stopping = True
            last_line = log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise UserError(f"trial {folder.name} failed (see {log}): {last_line.removeprefix('Error: ')}")
        say(f"Finished {folder.name}")
