"""One training of a sweep, in a folder named for all that decides its result."""

import json
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode

from fsdet.api.sweep.folder import locked
from fsdet.api.sweep.identity import file_digest
from fsdet.api.training import adapt, train
from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.records import Dataset
from fsdet.engine.features import FeatureStore
from fsdet.engine.run_folder import CHECKPOINT, MODEL
from fsdet.errors import UserError
from fsdet.files import write_json, write_text

log = logging.getLogger(__name__)

_CHANGES, _TRAINED, _FAILURE = "changes.pth", "trained.json", "failure.txt"


@dataclass(frozen=True)
class Run:
    """Fine-tuning if it has a `base`, else training. Without a `cfg`, it is `base` untouched."""

    title: str
    folder: Path
    cfg: CfgNode | None
    data: Dataset | None
    base: Path | None = None
    base_digest: str = ""
    left_out: tuple[str, ...] = ()  # classes, of a base training

    @property
    def is_trained(self) -> bool:
        if self.cfg is None:
            return True
        weights = self.folder / (_CHANGES if self.base else MODEL)
        return (self.folder / _TRAINED).is_file() and weights.is_file()

    @property
    def timing(self) -> dict[str, float | None]:
        path = self.folder / _TRAINED
        return json.loads(path.read_bytes()) if path.is_file() else {}

    @property
    def failure(self) -> str | None:
        path = self.folder / _FAILURE
        return path.read_text(encoding="utf-8") if path.is_file() else None

    def fail(self, cause: str) -> None:
        log.error("%s failed: %s", self.title, cause)
        write_text(self.folder / _FAILURE, cause)

    def forget_failure(self) -> None:
        (self.folder / _FAILURE).unlink(missing_ok=True)

    def load(self) -> ModelFile:
        """The trained model. Of a fine-tuned one, only the tensors that changed are on disk."""
        if self.base is None:
            return ModelFile.load(self.folder / MODEL)
        base = _load_base(self.base, self.base_digest)
        if self.cfg is None:
            return base
        changes = ModelFile.load(self.folder / _CHANGES)
        kept = json.loads((self.folder / _TRAINED).read_bytes())["unchanged"]
        return replace(changes, weights={key: base.weights[key] for key in kept} | changes.weights)


def train_runs(runs: Sequence[Run], folder: Path) -> None:
    """Train each in turn. A failure is written down, and the others go on."""
    assert runs[0].cfg is not None
    with FeatureStore(runs[0].cfg, folder) as features:
        for number, run in enumerate(runs, 1):
            with locked(run.folder):  # a worker may have outlived a killed sweep
                if run.is_trained:
                    continue
                log.info("\nTraining %d of %d: %s", number, len(runs), run.title)
                try:
                    _train(run, features)
                except Exception as error:
                    run.fail(describe(error))


def describe(error: Exception) -> str:
    if isinstance(error, UserError | OSError):
        return str(error)
    log.error("An unexpected error:", exc_info=error)
    return f"{type(error).__name__}: {error}"


def _train(run: Run, features: FeatureStore) -> None:
    assert run.cfg is not None and run.data is not None
    is_resumed = any((run.folder / name).is_file() for name in (CHECKPOINT, MODEL))
    base = _load_base(run.base, run.base_digest) if run.base else None
    start, cpu_start = time.perf_counter(), time.process_time()
    if base:
        cfg = run.cfg.clone()
        cfg.MODEL.WEIGHTS = base.name  # it was planned before there was a file
        model = adapt(cfg, base, run.data, run.folder, resume=True, features=features)
    else:
        model = train(run.cfg, run.data, run.folder, novel=run.left_out, resume=True)
    record: dict[str, Any] = {"steps": model.config.SOLVER.MAX_ITER}
    if not is_resumed:  # else part of the time went uncounted
        record["seconds"] = time.perf_counter() - start
        record["cpu_seconds"] = time.process_time() - cpu_start
    if base:
        changed = {
            key: tensor
            for key, tensor in model.weights.items()
            if key not in base.weights or not torch.equal(tensor.cpu(), base.weights[key])
        }
        record["unchanged"] = [key for key in model.weights if key not in changed]
        replace(model, weights=changed).save(run.folder / _CHANGES)
    write_json(run.folder / _TRAINED, record)
    if base:
        (run.folder / MODEL).unlink()


@lru_cache(maxsize=1)
def _load_base(path: Path, digest: str) -> ModelFile:
    model = ModelFile.load(path)
    if file_digest(path) != digest:
        raise UserError(f"{path} has changed since the sweep started. Run the sweep again.")
    return model
