"""One training of a sweep, in a folder named for all that decides its result."""

import json
import logging
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from fvcore.common.config import CfgNode

from fsdet.api.adapting import adapt
from fsdet.api.sweep.encoders import SharedEncoders, stored_encoder
from fsdet.api.sweep.folder import locked
from fsdet.api.sweep.identity import file_digest
from fsdet.checkpoint.model_file import ENCODER, ModelFile
from fsdet.data.records import Dataset
from fsdet.engine.run_folder import CHECKPOINT, MODEL
from fsdet.errors import UserError
from fsdet.files import write_json, write_text

if TYPE_CHECKING:
    from fsdet.engine.features import FeatureStore

log = logging.getLogger(__name__)

_CHANGES, _TRAINED, _FAILURE = "changes.pth", "trained.json", "failure.txt"


@dataclass(frozen=True)
class Run:
    """Adapting if it has a `base` or is of `best`, else training.

    Without a `cfg`, it is `base` untouched.
    """

    title: str
    folder: Path
    cfg: CfgNode | None
    data: Dataset | None
    base: Path | None = None
    base_digest: str = ""
    left_out: tuple[str, ...] = ()  # classes, of a base training

    @property
    def is_adapted(self) -> bool:
        return bool(self.base or (self.cfg and self.cfg.MODEL.ADD_HEAD))

    @property
    def is_trained(self) -> bool:
        if self.cfg is None:
            return True
        weights = self.folder / (_CHANGES if self.is_adapted else MODEL)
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
        """The trained model. Of an adapted one, only the tensors that changed are in its folder."""
        if not self.is_adapted:
            return ModelFile.load(self.folder / MODEL)
        base = _load_base(self.base, self.base_digest) if self.base else None
        if base and self.cfg is None:
            return base
        changes = ModelFile.load(self.folder / _CHANGES)
        record = json.loads((self.folder / _TRAINED).read_bytes())
        weights = {key: base.weights[key] for key in record["unchanged"]} if base else {}
        if "encoder" in record:
            weights |= stored_encoder(self.folder / record["encoder"])
        return replace(changes, weights=weights | changes.weights)


def train_runs(runs: Sequence[Run], folder: Path) -> None:
    """Train each in turn. A failure is written down, and the others go on."""
    encoders, features = SharedEncoders(folder), None
    with ExitStack() as stack:
        if of_rcnn := [run.cfg for run in runs if run.cfg and not run.cfg.MODEL.ADD_HEAD]:
            from fsdet.engine.features import FeatureStore

            features = stack.enter_context(FeatureStore(of_rcnn[0], folder))
        for number, run in enumerate(runs, 1):
            with locked(run.folder):  # a worker may have outlived a killed sweep
                if run.is_trained:
                    continue
                log.info("\nTraining %d of %d: %s", number, len(runs), run.title)
                try:
                    _train(run, features, encoders)
                except Exception as error:
                    run.fail(describe(error))


def describe(error: Exception) -> str:
    if isinstance(error, UserError | OSError):
        return str(error)
    log.error("An unexpected error:", exc_info=error)
    return f"{type(error).__name__}: {error}"


def _train(run: Run, features: "FeatureStore | None", encoders: SharedEncoders) -> None:
    assert run.cfg is not None and run.data is not None
    is_resumed = any((run.folder / name).is_file() for name in (CHECKPOINT, MODEL))
    base = _load_base(run.base, run.base_digest) if run.base else None
    start, cpu_start = time.perf_counter(), time.process_time()
    if run.is_adapted:
        cfg = run.cfg.clone()
        cfg.MODEL.WEIGHTS = base.name if base else ""  # it was planned before there was a file
        shared: dict[str, Any] = {"features": features, "encoders": encoders.load}
        model = adapt(cfg, base, run.data, run.folder, resume=True, **shared)
    else:
        from fsdet.api.training import train

        model = train(run.cfg, run.data, run.folder, novel=run.left_out, resume=True)
    record: dict[str, Any] = {"steps": model.config.SOLVER.MAX_ITER}
    if not is_resumed:  # else part of the time went uncounted
        record["seconds"] = time.perf_counter() - start
        record["cpu_seconds"] = time.process_time() - cpu_start
    if run.is_adapted:
        before = base.weights if base else {}
        changed = {
            key: tensor
            for key, tensor in model.weights.items()
            if key not in before or not torch.equal(tensor.cpu(), before[key])
        }
        record["unchanged"] = [key for key in model.weights if key not in changed]
        if encoder := {key: changed.pop(key) for key in [*changed] if key.startswith(ENCODER)}:
            record["encoder"] = os.path.relpath(encoders.store(encoder), run.folder)
        replace(model, weights=changed).save(run.folder / _CHANGES)
    write_json(run.folder / _TRAINED, record)
    if run.is_adapted:
        (run.folder / MODEL).unlink()


@lru_cache(maxsize=1)
def _load_base(path: Path, digest: str) -> ModelFile:
    model = ModelFile.load(path)
    if file_digest(path) != digest:
        raise UserError(f"{path} has changed since the sweep started. Run the sweep again.")
    return model
