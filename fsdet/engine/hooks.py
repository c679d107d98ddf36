"""What happens around the training steps: progress, metrics and checkpoints."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from detectron2.engine import HookBase
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from fsdet.engine import run_folder
from fsdet.files import write_text
from fsdet.progress import progress_bar

LOG_PERIOD = 20


class Progress(HookBase):
    def before_train(self) -> None:
        trainer = self.trainer
        self._bar = progress_bar(
            desc="Training", unit="step", initial=trainer.start_iter, total=trainer.max_iter
        )

    def after_step(self) -> None:
        if self.trainer.iter % LOG_PERIOD == 0:
            loss = self.trainer.storage.history("total_loss").avg(LOG_PERIOD)
            self._bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
        self._bar.update()

    def after_train(self) -> None:
        self._bar.close()


class ClassWeights(HookBase):
    """Logs LADCW's weight for each class, and the size of CBC's shift."""

    def __init__(self, classes: list[str]) -> None:
        self._names = [*classes, "(background)"]

    def after_step(self) -> None:
        if not _is_logged(self.trainer):
            return
        classifier, storage = self.trainer.model.roi_heads.classifier, self.trainer.storage
        if "ladcw" in classifier.weightings:
            weights = classifier.weightings["ladcw"].weights.tolist()
            for name, weight in zip(self._names, weights, strict=True):
                storage.put_scalar(f"class_weight/{name}", weight, smoothing_hint=False)
        if classifier.shift_size is not None:
            storage.put_scalar("cbc_shift", classifier.shift_size.item(), smoothing_hint=False)


class Metrics(HookBase):
    """Detectron2's `metrics.json` and TensorBoard's events, but both rewound on resuming."""

    def __init__(self, folder: Path) -> None:
        self._path, self._events = folder / run_folder.METRICS, folder / run_folder.EVENTS
        self.rows: list[dict[str, float]] = []

    def before_train(self) -> None:
        write_text(self._path, "")
        self._events.parent.mkdir(exist_ok=True)
        self._events.write_bytes(b"")
        self._add_event(Event(wall_time=time.time(), file_version="brain.Event:2"))
        for row in self.rows:
            self._write(row)

    def after_step(self) -> None:
        if _is_logged(self.trainer):
            latest = self.trainer.storage.latest_with_smoothing_hint(LOG_PERIOD)
            row = {name: float(value) for name, (value, _) in latest.items()}
            self.rows.append({"iteration": self.trainer.iter, **row})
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


class Checkpoints(HookBase):
    """Calls `save` with the number of steps done, every so many steps or seconds."""

    def __init__(self, save: Callable[[int], None], steps: int, seconds: float) -> None:
        self._save, self._steps, self._seconds = save, steps, seconds
        self._saved_at = time.monotonic()

    def after_step(self) -> None:
        done = self.trainer.iter + 1
        is_due = done % self._steps == 0 or time.monotonic() - self._saved_at >= self._seconds
        if is_due and done < self.trainer.max_iter:
            self._save(done)
            self._saved_at = time.monotonic()


def _is_logged(trainer: Any) -> bool:
    return (trainer.iter + 1) % LOG_PERIOD == 0 or trainer.iter + 1 == trainer.max_iter
