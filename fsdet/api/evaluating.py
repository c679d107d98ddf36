"""A model or a file of detections, and labels, in; scores and a report out.

What needs pixels or a map is imported where it is used: most files are scored without either.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from fsdet.api.checks import check_area_layer, check_min_score, check_writable
from fsdet.data.names import class_key, index_by_key, resolve_names
from fsdet.data.records import BoxKindName, Dataset
from fsdet.data.stretch import STRETCH, asked_stretch
from fsdet.errors import UserError
from fsdet.evaluation.angles import detections_have_angles, labels_have_angles
from fsdet.evaluation.areas import scored_ground, with_spare_images, within_areas
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.metrics import MetricName, metric_named
from fsdet.evaluation.outcome import Outcome
from fsdet.evaluation.results import read_results
from fsdet.evaluation.scoring import summarise
from fsdet.evaluation.splits import check_split
from fsdet.evaluation.verdicts import judge
from fsdet.files import refuse_existing

if TYPE_CHECKING:
    from fsdet.api.finder import Finder
    from fsdet.checkpoint.card import Imagery, ModelCard
    from fsdet.data.sources import Window
    from fsdet.inference.planning import Search

log = logging.getLogger(__name__)

LabelReader = Callable[[BoxKindName], Dataset]  # the same labels, as either kind of box


@dataclass(frozen=True)
class Evaluation:
    """How to score, and where to keep the result."""

    metric: MetricName = "voc07"
    novel: Sequence[str] = ()  # else the model's, or the data's
    min_score: float | None = None  # in place of the model's thresholds
    area: Path | None = None  # a map layer of fully labelled ground, within which to score
    area_layer: str | None = None
    out: Path | None = None  # a folder for the report, scores and detections
    overwrite: bool = False
    scale: float | None = None  # these three as in prediction; the last two also serve the crops
    bands: Sequence[int] = ()
    stretch: Sequence[float] = ()

    def __post_init__(self) -> None:
        metric_named(self.metric)
        check_min_score(self.min_score)
        asked_stretch(self.stretch)
        check_area_layer(self.area, self.area_layer)
        if self.out and self.out.is_file():
            raise UserError(f"{self.out} is a file. --out is a folder, for report.html and more.")
        if self.out:
            refuse_existing(self.out, self.overwrite)
            check_writable(self.out)

    def of_model(self, model: "Finder", dataset: Dataset) -> Outcome:
        from fsdet.inference.planning import Search

        card, search = model.card, Search(scale=self.scale, bands=tuple(self.bands))
        novel = resolve_names(self.novel, dataset.classes, dataset.source)
        dataset, areas = self._prepare(for_model(card, dataset, novel))
        ground = {
            record["image_id"]: scored_ground(record, area, dataset.boxes)
            for record in dataset.records
            if (area := areas.get(record["image_id"]))
        }
        if ground:
            dataset = replace(
                dataset, records=[r for r in dataset.records if r["image_id"] in ground]
            )
        detections = model.detect_dataset(dataset, self.scale, self.bands, ground, self.stretch)
        detections, dataset = self._within(areas, detections, dataset)
        outcome = score_as_model(
            card, detections, dataset, self.metric, novel, self.min_score, search
        )
        self._save(outcome, card.imagery)
        return outcome

    def of_file(
        self, path: Path, labels: Dataset | LabelReader, layer: str | None = None
    ) -> Outcome:
        """Without `min_score`, recall and precision count every detection in the file.

        From a reader, the labels are oriented if both they and the detections have angles.
        """
        if self.scale is not None:
            raise UserError(f"No model runs to score {path}. Leave --scale out.")
        dataset = labels("upright") if callable(labels) else labels
        detections = read_results(path, with_spare_images(dataset) if self.area else dataset, layer)
        if callable(labels) and detections_have_angles(detections):
            dataset = turned if labels_have_angles(turned := labels("oriented")) else dataset
        dataset, areas = self._prepare(dataset)
        detections, dataset = self._within(areas, detections, dataset)
        least = self.min_score
        if least is None:
            least = float(detections.scores.min(initial=0))
        verdicts = judge(detections, dataset, self.metric)
        scores = summarise(verdicts, self.novel, thresholds=least)
        outcome = Outcome(str(path), detections, verdicts, scores)
        self._save(outcome)
        return outcome

    def _prepare(self, dataset: Dataset) -> tuple[Dataset, dict[str, shapely.Geometry]]:
        """The data, and the area in pixels by the id of each image that it touches."""
        log.info("Data: %s: %d images", dataset.source, len(dataset.records))
        dataset.log_problems()
        if self.area is None:
            return dataset, {}
        from fsdet.data.georeference import read_area

        dataset = with_spare_images(dataset)  # false alarms count on a tile without objects too
        areas = {
            record["image_id"]: area
            for record in dataset.records
            if (area := read_area(self.area, Path(record["file_name"]), self.area_layer))
        }
        if not areas:
            raise UserError(f"The area {self.area} touches no image of {dataset.source}.")
        return dataset, areas

    def _within(
        self, areas: dict[str, shapely.Geometry], detections: Detections, dataset: Dataset
    ) -> tuple[Detections, Dataset]:
        if not areas:
            return detections, dataset
        detections, dataset = within_areas(detections, dataset, areas)
        return detections, replace(dataset, source=f"{dataset.source}, within {self.area}")

    def _save(self, outcome: Outcome, imagery: "Imagery | None" = None) -> None:
        """The report's crops look as they did to the model, if one ran."""
        if not self.out:
            return
        from fsdet.data.imagery import read_window
        from fsdet.report.evaluation import save_evaluation

        def as_seen(path: Path, window: "Window", **options: Any) -> np.ndarray:
            stretch = asked_stretch(self.stretch)
            if imagery is None:
                return read_window(path, window, self.bands, stretch or STRETCH, **options)
            bands = self.bands or imagery.bands_for(path)
            return read_window(path, window, bands, stretch or imagery.stretch, **options)

        log.info("Report: %s", save_evaluation(self.out, outcome, as_seen))


def for_model(card: "ModelCard", dataset: Dataset, novel: Sequence[str] = ()) -> Dataset:
    """The labels as this model is scored on them. Naming the `novel` classes sets a split aside."""
    if not novel:
        check_split(card.name, card.classes, (*card.novel, *card.held_out), dataset)
    return replace(dataset, boxes="upright") if card.boxes == "upright" else dataset


def score_as_model(
    card: "ModelCard",
    detections: Detections,
    dataset: Dataset,
    metric: MetricName = "voc07",
    novel: Sequence[str] = (),
    min_score: float | None = None,
    search: "Search | None" = None,
) -> Outcome:
    """By a model's thresholds and cap. Classes that it was taught, or has yet to be, are novel.

    `search` is how the detections were made, where that was not as the model would choose.
    """
    from fsdet.inference.caps import within_cap

    dataset, count = for_model(card, dataset, novel), len(detections)
    detections = within_cap(card, detections, dataset, search)
    in_data = index_by_key(dataset.classes)
    awaited = [name for name in card.held_out if class_key(name) in in_data]
    thresholds = {
        name: max(card.scoring_floor, own if min_score is None else min_score)
        for name, own in card.thresholds.items()
    }
    verdicts = judge(detections, dataset, metric, card.classes)
    counts = card.counts if any(card.counts.values()) else None
    novel = novel or dataset.novel or (*card.novel, *awaited)
    scores = summarise(verdicts, novel, counts, thresholds)
    notes = list(scores.notes)
    if past_cap := count - len(detections):
        each = " for each of its tiles" if card.imagery.tile_size else ""
        notes.append(
            f"TEST.DETECTIONS_PER_IMAGE scores an image's best {card.max_detections:,} detections"
            f"{each}, which left out {past_cap:,}. `predict` has no cap."
        )
    if trained_on := _images_trained_on(card, dataset):
        notes.append(
            f"The model trained on {trained_on:,} of these {len(dataset.records):,} images, "
            "so expect less from it on others."
        )
    left_out = scores.left_out + past_cap
    scores = replace(scores, notes=tuple(notes), left_out=left_out, trained_on=trained_on)
    return Outcome(card.name, detections, verdicts, scores)


def _images_trained_on(card: "ModelCard", dataset: Dataset) -> int | None:
    """None where the model does not record its images, or these are not at hand."""
    from fsdet.data.image_checks import image_digest

    paths, known = [Path(record["file_name"]) for record in dataset.records], set(card.trained_on)
    if not known or not all(path.is_file() for path in paths):
        return None
    return sum(image_digest(path) in known for path in paths)
