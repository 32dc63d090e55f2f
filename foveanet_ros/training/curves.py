"""A stage's curves, for TensorBoard."""

import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard.summary import scalar


class Curves:
    """`SummaryWriter` writes on a thread of its own, which a full disk ends with a traceback."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"events.out.tfevents.{time.time_ns()}"

    def forget_from(self, step: int) -> None:
        """Hides the points that an interrupted run drew after its last checkpoint."""
        self._append(step=step, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self._append(step=step, summary=scalar(name, value))

    def _append(self, **fields: Any) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            first = [] if file.tell() else [{"file_version": "brain.Event:2"}]
            for event in (*first, fields):
                RecordWriter(file).write(Event(wall_time=time.time(), **event).SerializeToString())
