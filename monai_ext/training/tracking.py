"""One MLflow run for each training.

The stock ``MLFlowHandler`` adopts other runs that are unfinished, never marks one failed, and writes inside the step.
"""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import mlflow
import numpy as np
from filelock import FileLock
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException
from mlflow.telemetry import set_telemetry_client

from monai_ext.console import say
from monai_ext.errors import UserError, describe
from monai_ext.training.checkpoints import Stopped

EXPERIMENT = "retinal-vessels"
_SECONDS_PER_FLUSH = 5
_MAX_PARAM_LENGTH = 6000

# ``python -m monai.bundle`` imports MLflow before this package can switch telemetry off: drop the client it made.
set_telemetry_client()
# MLflow's defaults would retry a lost server for minutes.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")


class TrackedRun:
    """Writes to MLflow from a thread, so that neither a slow store nor a lost one holds training up."""

    def __init__(
        self, name: str, tags: Mapping[str, str], run_id: str | None = None, local_file: str | None = None
    ) -> None:
        """Start a run, or take up ``run_id`` if the store has it.

        The store is that of ``MLFLOW_TRACKING_URI``, else ``local_file`` if it exists, else ``mlflow.db`` here.
        """
        chosen = os.environ.get("MLFLOW_TRACKING_URI")
        file = Path(local_file) if local_file and Path(local_file).is_file() else Path.cwd() / "mlflow.db"
        self.local_file = None if chosen else str(file)
        self.uri = uri = chosen or f"sqlite:///{file.as_posix()}"
        logging.getLogger("mlflow.store").setLevel(logging.WARNING)
        logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
        # Two trainings that start together must not both create the tables.
        is_local = uri.startswith("sqlite:///") and Path(uri.removeprefix("sqlite:///")).parent.is_dir()
        try:
            with FileLock(uri.removeprefix("sqlite:///") + ".lock") if is_local else nullcontext():
                self.client = mlflow.MlflowClient(uri)
                self.id = self._reopen(run_id) or self._create(name, tags)
            logged = self.client.get_metric_history(self.id, "seconds")
        except Exception as error:
            raise UserError(f"cannot open the MLflow store: {describe(error).removeprefix('Error: ')}") from error
        if run_id not in (None, self.id):
            say(f"Warning: this MLflow store lacks the run {run_id}, so a new one takes over its history.")
        self._logged_until = max((metric.step for metric in logged), default=-1)
        self._metrics: deque[Metric] = deque()
        self._jobs: deque[Callable[[], object]] = deque()

    def _reopen(self, run_id: str | None) -> str | None:
        if run_id is None:
            return None
        try:
            if self.client.get_run(run_id).info.lifecycle_stage != "active":
                return None
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        self.client.update_run(run_id, status="RUNNING")
        return run_id

    def _create(self, name: str, tags: Mapping[str, str]) -> str:
        experiment_name = os.environ.get("MLFLOW_EXPERIMENT_NAME", EXPERIMENT)
        if self.client.get_experiment_by_name(experiment_name) is None:
            try:
                # The tag tells the UI that the experiment holds training runs, not traces.
                self.client.create_experiment(
                    experiment_name, tags={"mlflow.experimentKind": "custom_model_development"}
                )
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":
                    raise
        experiment: Any = self.client.get_experiment_by_name(experiment_name)
        return self.client.create_run(experiment.experiment_id, tags=dict(tags), run_name=name).info.run_id

    def log_params(self, values: Mapping[str, object]) -> None:
        """A resumed run keeps the values that it has, since MLflow refuses to change one."""

        def send() -> None:
            known = self.client.get_run(self.id).data.params
            new = [Param(key, str(value)[:_MAX_PARAM_LENGTH]) for key, value in values.items() if key not in known]
            self.client.log_batch(self.id, params=new)

        self._jobs.append(send)

    def log_metrics(self, values: Mapping[str, float], step: int, *, again: bool = False) -> None:
        """Steps that the store had before a resume are passed over, unless ``again``."""
        if again or step > self._logged_until:
            now = int(time.time() * 1000)
            self._metrics.extend(Metric(key, value, now, step) for key, value in values.items())

    def log_picture(self, name: str, pixels: np.ndarray) -> None:
        self._jobs.append(partial(self.client.log_image, self.id, pixels, artifact_file=f"pictures/{name}.png"))

    def log_json(self, name: str, content: dict[str, Any]) -> None:
        self._jobs.append(partial(self.client.log_dict, self.id, content, name))

    def log_file(self, path: Path) -> None:
        self._jobs.append(partial(self.client.log_artifact, self.id, str(path)))

    def _flush(self) -> Exception | None:
        """Send what waits. What fails stays for the next try."""
        failure = None
        metrics = [self._metrics.popleft() for _ in range(len(self._metrics))]
        try:
            # A lost store is waited for once, not once for each job.
            self.client.log_batch(self.id, metrics=metrics) if metrics else self.client.get_run(self.id)
        except Exception as error:
            self._metrics.extend(metrics)
            return error
        for job in [self._jobs.popleft() for _ in range(len(self._jobs))]:
            try:
                job()
            except Exception as error:
                failure = error
                self._jobs.append(job)
        return failure

    @contextmanager
    def active(self) -> Iterator[None]:
        """Keep the store up to date, and end the run as FINISHED, KILLED or FAILED."""
        done = threading.Event()

        def keep_flushing() -> None:
            self._flush()
            while not done.wait(_SECONDS_PER_FLUSH):
                self._flush()

        writer = threading.Thread(target=keep_flushing, daemon=True)
        writer.start()
        status = "FINISHED"
        try:
            yield
        except BaseException as error:
            status = "KILLED" if isinstance(error, Stopped | KeyboardInterrupt) else "FAILED"
            self._jobs.append(partial(self.client.set_tag, self.id, "reason", describe(error)[:1000]))
            raise
        finally:
            done.set()
            writer.join()
            failure = self._flush()
            try:
                self.client.set_terminated(self.id, status)
            except Exception as error:
                failure = error
            if failure is not None:
                say(f"Warning: MLflow's record is incomplete ({type(failure).__name__}): see the run's history.csv.")
