"""What happens around the training steps: progress, metrics and checkpoints."""

import time
from collections.abc import Callable

from detectron2.engine import HookBase

from fsdet.engine.metrics import LOG_PERIOD, MetricsLog, is_logged
from fsdet.progress import progress_bar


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
        if not is_logged(self.trainer.iter, self.trainer.max_iter):
            return
        classifier, storage = self.trainer.model.roi_heads.classifier, self.trainer.storage
        if "ladcw" in classifier.weightings:
            weights = classifier.weightings["ladcw"].weights.tolist()
            for name, weight in zip(self._names, weights, strict=True):
                storage.put_scalar(f"class_weight/{name}", weight, smoothing_hint=False)
        if classifier.shift_size is not None:
            storage.put_scalar("cbc_shift", classifier.shift_size.item(), smoothing_hint=False)


class Metrics(HookBase):
    def __init__(self, metrics: MetricsLog) -> None:
        self._metrics = metrics

    def before_train(self) -> None:
        self._metrics.start()

    def after_step(self) -> None:
        if is_logged(self.trainer.iter, self.trainer.max_iter):
            latest = self.trainer.storage.latest_with_smoothing_hint(LOG_PERIOD)
            self._metrics.add(
                self.trainer.iter, {name: value for name, (value, _) in latest.items()}
            )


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
