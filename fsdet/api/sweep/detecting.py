"""The scoring images through all of a sweep's models, a block at a time."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from fvcore.common.config import CfgNode

from fsdet.api.configuring import prediction_config
from fsdet.api.sweep.ensemble import Ensemble, sharing_key
from fsdet.api.sweep.folder import locked
from fsdet.api.sweep.runs import Run, describe
from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.records import Record
from fsdet.evaluation.detections import Detections
from fsdet.files import atomic_write
from fsdet.inference.network import Found
from fsdet.inference.predictor import Predictor
from fsdet.progress import progress_bar

log = logging.getLogger(__name__)

BLOCK = 32  # images; a killed sweep loses at most one block's work


@dataclass(frozen=True)
class Detection:
    """Each run's detections wait in its folder, a file a block, until it is scored."""

    records: Sequence[Record]
    key: str  # of the scoring set
    device: str
    memory_bytes: float  # for the heads of one pass

    @property
    def blocks(self) -> range:
        return range(0, len(self.records), BLOCK)

    def missing(self, run: Run, blocks: Sequence[int]) -> list[int]:
        return [block for block in blocks if not self._path(run, block).is_file()]

    def detect(self, runs: Sequence[Run], blocks: Sequence[int]) -> None:
        groups: dict[str, list[Run]] = {}
        longest_side = max((max(r["width"], r["height"]) for r in self.records), default=0)
        for run in runs:
            if self.missing(run, blocks):
                try:
                    key = sharing_key(*self._load(run), longest_side)
                except Exception as error:
                    run.fail(describe(error))
                else:
                    groups.setdefault(key, []).append(run)
        for group in groups.values():
            self._detect_together(group, blocks)

    def read(self, run: Run, classes: Sequence[str]) -> Detections:
        names, parts = np.array(classes), []
        for block in self.blocks:
            ids = np.array([record["image_id"] for record in self.records[block : block + BLOCK]])
            with np.load(self._path(run, block)) as saved:
                images, found = ids[saved["images"]], names[saved["classes"]]
                parts.append(
                    Detections.from_columns(images, found, saved["scores"], saved["polygons"])
                )
        return Detections.concatenate(parts)

    def discard(self, run: Run) -> None:
        shutil.rmtree(self._path(run, 0).parent, ignore_errors=True)

    def _detect_together(self, runs: Sequence[Run], blocks: Sequence[int]) -> None:
        """Where one model breaks the pass, halving the group finds it and spares the others."""
        try:
            for members, ensemble in self._passes([r for r in runs if self.missing(r, blocks)]):
                self._pass(members, ensemble, blocks)
            return
        except Exception as error:
            if len(runs) == 1:
                runs[0].fail(describe(error))
                return
        self._detect_together(runs[: len(runs) // 2], blocks)
        self._detect_together(runs[len(runs) // 2 :], blocks)

    def _passes(self, runs: Sequence[Run]) -> Iterator[tuple[list[Run], Ensemble]]:
        members, ensemble = [], Ensemble()
        for run in runs:
            members.append(run)
            ensemble.add(*self._load(run))
            if ensemble.head_bytes >= self.memory_bytes or run is runs[-1]:
                yield members, ensemble
                members = []
                ensemble.clear()

    def _pass(self, runs: list[Run], ensemble: Ensemble, blocks: Sequence[int]) -> None:
        predictor = Predictor(ensemble.loaded, ensemble.starts)
        wanted = sorted({block for run in runs for block in self.missing(run, blocks)})
        parts = [self.records[block : block + BLOCK] for block in wanted]
        images = [Path(record["file_name"]) for records in parts for record in records]
        log.info("Detecting on %d images with %d models on one backbone.", len(images), len(runs))
        results = predictor.run(list(map(ensemble.plan, images)), predictor.card.scoring_floor)
        with progress_bar(total=len(images), desc="Detecting", unit="image") as bar:
            for block, records in zip(wanted, parts, strict=True):
                found = []
                for together in islice(results, len(records)):
                    found.append(ensemble.separate(together))
                    bar.update()
                for run, own in zip(runs, zip(*found, strict=True), strict=True):
                    self._write(run, block, own)

    def _write(self, run: Run, block: int, found: Sequence[Found]) -> None:
        images = np.repeat(np.arange(len(found)), [len(one.scores) for one in found])
        columns = Found.join(found)._asdict()
        with locked(run.folder), atomic_write(self._path(run, block)) as stream:
            np.savez(stream, images=images, **columns)

    def _load(self, run: Run) -> tuple[ModelFile, CfgNode]:
        file = run.load()
        return file, prediction_config(file, ["MODEL.DEVICE", self.device])

    def _path(self, run: Run, block: int) -> Path:
        return run.folder / f"detections_{self.key}" / f"{block}.npz"
