"""A trained model, ready to predict, to be scored and to learn more.

PyTorch and Detectron2 are imported only where they are used, so that other networks need neither.
"""

import logging
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeAlias, Unpack

import numpy as np
import shapely

from fsdet.api.evaluating import Evaluation, score_as_model
from fsdet.api.labels import AdaptOptions, Data, LabelOptions, Labels, to_dataset
from fsdet.data.georeference import read_area
from fsdet.data.image_checks import check_images
from fsdet.data.names import resolve_names
from fsdet.data.records import BoxKindName, Dataset
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.metrics import MetricName
from fsdet.evaluation.scores import Scores
from fsdet.inference.journal import Journal
from fsdet.inference.network import Found, LoadedModel
from fsdet.inference.planning import Plan, Search, plan_search
from fsdet.inference.predictor import Predictor
from fsdet.progress import progress_bar

if TYPE_CHECKING:
    from fsdet.api.exporting.judging import Comparison
    from fsdet.checkpoint.model_file import ModelFile

log = logging.getLogger(__name__)

Area: TypeAlias = str | Path | shapely.Geometry


class Detector:
    """`options` are KEY VALUE pairs, such as `["MODEL.DEVICE", "cpu"]`."""

    def __init__(self, model: "ModelFile | LoadedModel", options: Sequence[str] = ()) -> None:
        self._model, self.options = model, tuple(options)
        self.card, network = model if isinstance(model, LoadedModel) else _restore(model, options)
        self._predictor = Predictor(network, self.card)

    @classmethod
    def load(cls, path: str | Path, options: Sequence[str] = ()) -> Self:
        return cls(_read_model(Path(path).expanduser(), options), options)

    def save(self, path: str | Path) -> None:
        self.file.save(Path(path))

    @property
    def file(self) -> "ModelFile":
        if isinstance(self._model, LoadedModel):
            raise UserError(f"{self.card.name} can only predict. Use the .pth that it came from.")
        return self._model

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @property
    def boxes(self) -> BoxKindName:
        return self.card.boxes

    def predict(
        self,
        image: str | Path | np.ndarray,
        *,
        min_score: float | None = None,
        classes: Iterable[str] | None = None,
        scale: float | None = None,
        bands: Sequence[int] = (),
        area: Area | None = None,
        area_layer: str | None = None,
    ) -> Detections:
        """What an image holds, in its own pixels and by falling score.

        Args:
            image: A file of any size, or a (height, width, bands) array. Three bands of bytes
                are RGB.
            min_score: In place of each class's own threshold.
            classes: Only these.
            scale: How many times to enlarge the image, in place of each class's own zoom.
            bands: Red, green and blue, counted from 1, in place of the model's.
            area: A map layer, or a Shapely geometry in pixels, that holds the objects' centres.
            area_layer: Where that file has several.
        """
        plan = self.plan(image, classes, scale, bands, area, area_layer)
        with progress_bar(total=plan.tile_count, desc="Detecting", unit="tile") as bar:
            return self.run(plan, min_score, on_tile=bar.update)

    def plan(
        self,
        image: str | Path | np.ndarray,
        classes: Iterable[str] | None = None,
        scale: float | None = None,
        bands: Sequence[int] = (),
        area: Area | None = None,
        area_layer: str | None = None,
    ) -> Plan:
        """The quick half of `predict`, which finds the mistakes."""
        image = image if isinstance(image, np.ndarray) else Path(image).expanduser()
        if isinstance(area, str | Path):
            if isinstance(image, np.ndarray):
                raise UserError("An array has no map coordinates. Give its area in pixels.")
            area = read_area(Path(area), image, area_layer)
        elif area_layer:
            raise UserError("--area-layer names a layer of the file that --area gives.")
        names = [classes] if isinstance(classes, str) else classes or ()
        wanted = resolve_names(names, self.classes, self.card.name)
        return plan_search(self.card, image, Search(wanted, scale, tuple(bands), area))

    def run(
        self,
        plan: Plan,
        min_score: float | None = None,
        journal: Journal | None = None,
        on_tile: Callable[[], object] = lambda: None,
    ) -> Detections:
        """The slow half of `predict`."""
        found = self._predictor.run(plan, self.floor(min_score), journal, on_tile)
        named = self._named(found, str(plan.image) if isinstance(plan.image, Path) else "")
        return self.confident(named) if min_score is None else named

    def floor(self, min_score: float | None) -> float:
        """The lowest score that `predict` could return."""
        if min_score is not None and not 0 <= min_score <= 1:
            raise UserError(f"A score threshold is from 0 to 1, not {min_score}.")
        return min(self.card.thresholds.values()) if min_score is None else min_score

    def confident(self, found: Detections) -> Detections:
        """The detections that reach their class's threshold."""
        return found[found.scores >= [self.card.thresholds[name] for name in found.classes]]

    def adapt(self, data: Data, out: str | Path, **choices: Unpack[AdaptOptions]) -> Self:
        """A new detector that also knows `data`'s classes, as `fsdet adapt` makes it in `out`."""
        return self._adapted(self.file, data, Path(out), None, choices)

    @classmethod
    def learn(
        cls,
        data: Data,
        out: str | Path,
        *,
        boxes: BoxKindName | None = None,
        **choices: Unpack[AdaptOptions],
    ) -> Self:
        """A detector of `data`'s classes alone, as `fsdet adapt` makes it without `--model`."""
        return cls._adapted(None, data, Path(out), boxes, choices)

    @classmethod
    def _adapted(
        cls,
        base: "ModelFile | None",
        data: Data,
        out: Path,
        boxes: str | None,
        choices: AdaptOptions,
    ) -> Self:
        from fsdet.api.adapting import adapt_to

        model = adapt_to(base, data, out, boxes, **choices)
        return cls(model, ["MODEL.DEVICE", model.config.MODEL.DEVICE])

    def evaluate(
        self,
        data: Data,
        metric: MetricName = "voc07",
        *,
        min_score: float | None = None,
        scale: float | None = None,
        bands: Sequence[int] = (),
        area: str | Path | None = None,
        area_layer: str | None = None,
        out: str | Path | None = None,
        overwrite: bool = False,
        **labels: Unpack[LabelOptions],
    ) -> Scores:
        """AP on labels, or on the test images of a folder, label file or registered name.

        `area` is a map layer of fully labelled ground, and `out` a folder for `report.html`.
        """
        area, out = (Path(path) if path else None for path in (area, out))
        evaluation = Evaluation(
            metric, (), min_score, area, area_layer, out, overwrite, scale, bands
        )
        card = self.card
        if bands and not isinstance(data, str | Path | Dataset) and _has_only_arrays(data):
            card = replace(card, imagery=replace(card.imagery, bands=tuple(bands)))
            evaluation = replace(evaluation, bands=())  # arrays are saved in those colours
        with tempfile.TemporaryDirectory() as folder:
            dataset = to_dataset(data, "eval", card, Path(folder), labels)
            return evaluation.of_model(self, dataset).scores

    def export(
        self,
        path: str | Path,
        *,
        int8: Data | None = None,
        metric: MetricName = "voc07",
        max_loss: float = 1.0,
        overwrite: bool = False,
        **labels: Unpack[LabelOptions],
    ) -> "Comparison | None":
        """Write ONNX, as `fsdet export` does. `int8` is the data to calibrate and judge on."""
        from fsdet.api.exporting.calibration import split_data
        from fsdet.api.exporting.writing import Int8, export

        with tempfile.TemporaryDirectory() as folder:
            how = None
            if int8 is not None:
                is_bare = isinstance(int8, str | Path) and not {"subset", "images"} & labels.keys()
                read = partial(
                    to_dataset, int8, card=self.card, folder=Path(folder), options=labels
                )
                how = Int8(split_data(str(int8) if is_bare else None, read), metric, max_loss)
            return export(self, Path(path).expanduser(), how, overwrite)

    def detect_dataset(
        self,
        dataset: Dataset,
        scale: float | None = None,
        bands: Sequence[int] = (),
        areas: Mapping[str, shapely.Geometry] | None = None,
    ) -> Detections:
        """Every detection that scoring takes. `areas` are in pixels, by image id."""
        dataset, digests = check_images(dataset, bands or self.card.imagery.bands_for)
        trained_on = set(self.card.trained_on)
        if seen := sum(digest in trained_on for digest in digests):
            log.warning("The model trained on %d of these %d images.", seen, len(digests))
        files = {record["image_id"]: record["file_name"] for record in dataset.records}
        plans = {
            name: self.plan(file, scale=scale, bands=bands, area=(areas or {}).get(name))
            for name, file in files.items()
        }
        total, floor = sum(plan.tile_count for plan in plans.values()), self.card.scoring_floor
        with progress_bar(total=total, desc="Detecting", unit="tile") as bar:
            return Detections.concatenate(
                self._named(self._predictor.run(plan, floor, on_tile=bar.update), name)
                for name, plan in plans.items()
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

    def _named(self, found: Found, image: str) -> Detections:
        names = np.array(self.classes)[found.classes]
        return Detections.from_columns([image] * len(names), names, found.scores, found.polygons)


def _has_only_arrays(data: Labels | Sequence[Labels]) -> bool:
    given = [data] if isinstance(data, Labels) else data
    return all(isinstance(labels.image, np.ndarray) for labels in given)


def _read_model(path: Path, options: Sequence[str]) -> "ModelFile | LoadedModel":
    """The one place that tells kinds of model file apart. Any other gives a `LoadedModel`."""
    if path.suffix.lower() == ".onnx":
        from fsdet.api.exporting.loading import load_exported

        return load_exported(path, options)
    from fsdet.checkpoint.model_file import ModelFile

    return ModelFile.load(path)


def _restore(file: "ModelFile", options: Sequence[str]) -> LoadedModel:
    from fsdet.api.configuring import prediction_config
    from fsdet.checkpoint.building import restore_model
    from fsdet.inference.torch_network import TorchNetwork

    cfg = prediction_config(file, options)
    return LoadedModel(file.card(cfg), TorchNetwork(restore_model(file, cfg), cfg.INPUT.FORMAT))
