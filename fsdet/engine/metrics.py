"""A run's losses: `metrics.json` as Detectron2 writes it, and TensorBoard's events."""

import json
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from fsdet.engine import run_folder
from fsdet.files import write_text

LOG_PERIOD = 20


def is_logged(step: int, steps: int) -> bool:
    """`step` counts from 0."""
    return (step + 1) % LOG_PERIOD == 0 or step + 1 == steps


class MetricsLog:
    def __init__(self, folder: Path) -> None:
        self._path, self._events = folder / run_folder.METRICS, folder / run_folder.EVENTS
        self.rows: list[dict[str, float]] = []

    def start(self) -> None:
        """Rewind both files to `rows`, which are a checkpoint's where a run resumes."""
        write_text(self._path, "")
        self._events.parent.mkdir(exist_ok=True)
        self._events.write_bytes(b"")
        self._add_event(Event(wall_time=time.time(), file_version="brain.Event:2"))
        for row in self.rows:
            self._write(row)

    def add(self, step: int, values: Mapping[str, float]) -> None:
        self.rows.append({"iteration": step, **{k: float(v) for k, v in values.items()}})
        self._write(self.rows[-1])

    def _write(self, row: dict[str, float]) -> None:
        with self._path.open("a") as stream:
            stream.write(json.dumps(row) + "\n")
        values = [{"tag": tag, "simple_value": row[tag]} for tag in row if tag != "iteration"]
        event = Event(wall_time=time.time(), step=int(row["iteration"]), summary={"value": values})
        self._add_event(event)

    def _add_event(self, event: Event) -> None:
        # TensorBoard's own file writer has a thread, which a full disk would kill unseen.
        with self._events.open("ab") as stream:
            RecordWriter(stream).write(event.SerializeToString())
