"""A trained model, ready to predict and to be scored."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from fsdet.api.configuring import fine_tuning_config, prediction_config
from fsdet.api.evaluating import Evaluation, score_as_model
from fsdet.api.training import adapt
from fsdet.checkpoint.building import restore_model
from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.imagery import check_images
from fsdet.data.loading import load_dataset
from fsdet.data.names import resolve_names
from fsdet.data.records import BoxKindName, Dataset
from fsdet.data.selection import without_unlabelled
from fsdet.data.shots import draw_shots
from fsdet.data.subsets import Purpose
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.metrics import MetricName
from fsdet.evaluation.scoring import Scores
from fsdet.inference.predictor import Predictor
from fsdet.inference.torch_network import TorchNetwork
from fsdet.progress import progress_bar

log = logging.getLogger(__name__)


class Detector:
    """`options` are KEY VALUE pairs, such as `["MODEL.DEVICE", "cpu"]`."""

    def __init__(self, file: ModelFile, options: Sequence[str] = ()) -> None:
        self.file = file
        cfg = prediction_config(file, options)
        self.card = file.card(cfg)
        network = TorchNetwork(restore_model(file, cfg), cfg.INPUT.FORMAT)
        self._predictor = Predictor(network, self.card)

    @classmethod
    def load(cls, path: str | Path, options: Sequence[str] = ()) -> Self:
        return cls(ModelFile.load(Path(path)), options)

    def save(self, path: str | Path) -> None:
        self.file.save(Path(path))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.file.classes

    @property
    def boxes(self) -> BoxKindName:
        return self.file.config.MODEL.BOXES

    def predict(
        self,
        image: str | Path | np.ndarray,
        *,
        min_score: float | None = None,
        classes: Iterable[str] | None = None,
    ) -> Detections:
        """What a file, or (height, width, 3) RGB bytes, holds above each class's threshold."""
        wanted = resolve_names(classes or self.classes, self.classes, self.file.name)
        if min_score is not None and not 0 <= min_score <= 1:
            raise UserError(f"A score threshold is from 0 to 1, not {min_score}.")
        lowest = min(self.file.thresholds.values()) if min_score is None else min_score
        found = self._detect(image, "" if isinstance(image, np.ndarray) else str(image), lowest)
        found = found[np.isin(found.classes, wanted)]
        return self.confident(found) if min_score is None else found

    def confident(self, found: Detections) -> Detections:
        """The detections that reach their class's threshold."""
        return found[found.scores >= [self.file.thresholds[name] for name in found.classes]]

    def adapt(
        self,
        data: str | Path | Dataset,
        out: str | Path,
        *,
        shots: int | None = None,
        seed: int = 0,
        config_file: str | Path | None = None,
        options: Sequence[str] = (),
        resume: bool = False,
        overwrite: bool = False,
    ) -> Self:
        """A new detector that also knows `data`'s classes, as `fsdet adapt` makes it in `out`."""
        cfg = fine_tuning_config(self.file, config_file, options)
        dataset = self._read(data, "train")
        if shots is not None:
            dataset = draw_shots(without_unlabelled(dataset), shots, seed)
        adapted = adapt(cfg, self.file, dataset, Path(out), resume=resume, overwrite=overwrite)
        return type(self)(adapted, ["MODEL.DEVICE", cfg.MODEL.DEVICE])

    def evaluate(
        self,
        data: str | Path | Dataset,
        metric: MetricName = "voc07",
        *,
        min_score: float | None = None,
        area: str | Path | None = None,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> Scores:
        """AP on a dataset, or on the test images of a folder, label file or registered name.

        `area` is a map layer of fully labelled ground, and `out` a folder for `report.html`.
        """
        area, out = (Path(path) if path else None for path in (area, out))
        evaluation = Evaluation(metric, (), min_score, area, out=out, overwrite=overwrite)
        return evaluation.of_model(self, self._read(data, "eval")).scores

    def detect_dataset(self, dataset: Dataset) -> Detections:
        """Every detection that scoring takes, on each of the dataset's images."""
        dataset, digests = check_images(dataset)
        trained_on = set(self.file.trained_on)
        if seen := sum(digest in trained_on for digest in digests):
            log.warning("The model trained on %d of these %d images.", seen, len(digests))
        records = progress_bar(dataset.records, desc="Detecting", unit="image")
        return Detections.concatenate(
            self._detect(record["file_name"], record["image_id"], self.card.scoring_floor)
            for record in records
        )

    def score(
        self,
        detections: Detections,
        dataset: Dataset,
        metric: MetricName = "voc07",
        novel: Sequence[str] = (),
    ) -> Scores:
        """AP by this model's classes. Those that it was taught, or has yet to be, are novel."""
        return score_as_model(self.card, detections, dataset, metric, novel).scores

    def _read(self, data: str | Path | Dataset, purpose: Purpose) -> Dataset:
        return data if isinstance(data, Dataset) else load_dataset(data, purpose, boxes=self.boxes)

    def _detect(self, image: str | Path | np.ndarray, name: str, floor: float) -> Detections:
        found = self._predictor(image if isinstance(image, np.ndarray) else Path(image), floor)
        names = np.array(self.classes)[found.classes]
        return Detections.from_columns([name] * len(names), names, found.scores, found.polygons)
