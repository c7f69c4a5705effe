"""Checkpoints that survive a kill at any moment, and stopping on a signal."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from monai_ext.errors import UserError
from monai_ext.networks.weights import load_tensors, save_tensors
from monai_ext.training import ranks
from monai_ext.training.trainer import StagedTrainer, TrainerEvents

CHECKPOINT_VERSION = 1


class Stopped(UserError):
    """The run was asked to end, and has saved its state."""


class Checkpointer:
    """Saves every ``seconds``, after each stage, and before a requested stop."""

    def __init__(self, path: Path, seconds: float) -> None:
        self.path, self.seconds = path, seconds

    def resume(self, trainer: StagedTrainer) -> bool:
        """Restore the trainer if there is a checkpoint."""
        snapshot = ranks.from_first(load_tensors(self.path) if ranks.rank() == 0 and self.path.exists() else None)
        if snapshot is None:
            return False
        if snapshot.get("format_version") != CHECKPOINT_VERSION:
            raise UserError(
                f"{self.path} is of format {snapshot.get('format_version')}: upgrade monai-ext to resume it"
            )
        trainer.restore(snapshot)
        return True

    def attach(self, trainer: StagedTrainer) -> None:
        self._due = time.monotonic() + self.seconds
        trainer.add_event_handler(TrainerEvents.STAGE_COMPLETED, self._make_due)
        trainer.add_event_handler(TrainerEvents.RESUMABLE, self._save_if_due, trainer)

    def _make_due(self) -> None:
        self._due = 0

    def _save_if_due(self, trainer: StagedTrainer) -> None:
        if ranks.rank() == 0 and (trainer.agreed_stop or time.monotonic() >= self._due):
            save_tensors(self.path, {"format_version": CHECKPOINT_VERSION, **trainer.snapshot()})
            self._due = time.monotonic() + self.seconds
        if trainer.agreed_stop and not trainer.timeline.is_finished:
            # torchrun ends every rank when one exits, so the others wait for the save.
            ranks.largest(0)
            raise Stopped(
                f"stopped by {signal.Signals(trainer.agreed_stop).name} and saved at step "
                f"{trainer.timeline.position.step}"
            )


@contextmanager
def stopping_on_signals(trainer: StagedTrainer) -> Iterator[None]:
    """Turn SIGTERM and Ctrl-C into a request that the trainer honours after its current step."""

    def request_stop(number: int, _frame: object) -> None:
        trainer.stop_request = number

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, request_stop) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
