"""The half of a detector that finds objects, whatever runs its network."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import shapely

from fsdet.api.checks import check_area_layer, check_min_score
from fsdet.data.georeference import read_area
from fsdet.data.image_checks import check_images
from fsdet.data.names import resolve_names
from fsdet.data.records import BoxKindName, Dataset
from fsdet.data.stretch import asked_stretch
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.inference.caps import as_scored
from fsdet.inference.journal import Journal
from fsdet.inference.network import LoadedModel
from fsdet.inference.planning import Plan, Search, plan_search
from fsdet.inference.predictor import Predictor
from fsdet.progress import progress_bar

log = logging.getLogger(__name__)

Area: TypeAlias = str | Path | shapely.Geometry


class Finder:
    def __init__(self, model: LoadedModel) -> None:
        self.card, self._loaded, self._predictor = model.card, model, Predictor(model)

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
        stretch: Sequence[float] = (),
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
            stretch: The two values that become black and white, in an image of more than 8 bits,
                in place of the model's stretch.
        """
        plan = self.plan(image, classes, scale, bands, area, area_layer, stretch)
        (found,) = self.run([plan], min_score)
        return found

    def plan(
        self,
        image: str | Path | np.ndarray,
        classes: Iterable[str] | None = None,
        scale: float | None = None,
        bands: Sequence[int] = (),
        area: Area | None = None,
        area_layer: str | None = None,
        stretch: Sequence[float] = (),
    ) -> Plan:
        """The quick half of `predict`, which finds the mistakes."""
        image = image if isinstance(image, np.ndarray) else Path(image).expanduser()
        check_area_layer(area, area_layer)
        if isinstance(area, str | Path):
            if isinstance(image, np.ndarray):
                raise UserError("An array has no map coordinates. Give its area in pixels.")
            area = read_area(Path(area).expanduser(), image, area_layer)
        names = [classes] if isinstance(classes, str) else classes or ()
        wanted = resolve_names(names, self.classes, self.card.name)
        search = Search(wanted, scale, tuple(bands), area, asked_stretch(stretch))
        return plan_search(self.card, image, search)

    def run(
        self, plans: Sequence[Plan], min_score: float | None = None, journal: Journal | None = None
    ) -> Iterator[Detections]:
        """The slow half of `predict`, for one image after another."""
        check_min_score(min_score)
        names = [str(plan.image) if isinstance(plan.image, Path) else "" for plan in plans]
        floor = min(self.card.thresholds.values()) if min_score is None else min_score
        for found in self._detect(self._predictor, plans, names, floor, journal):
            yield self.confident(found) if min_score is None else found

    def confident(self, found: Detections) -> Detections:
        """The detections that reach their class's threshold."""
        return found[found.scores >= [self.card.thresholds[name] for name in found.classes]]

    def detect_dataset(
        self,
        dataset: Dataset,
        scale: float | None = None,
        bands: Sequence[int] = (),
        areas: Mapping[str, shapely.Geometry] | None = None,
        stretch: Sequence[float] = (),
    ) -> Detections:
        """Every detection above the scoring floor. `areas` are in pixels, by image id."""
        dataset, digests = check_images(dataset, bands or self.card.imagery.bands_for)
        trained_on = set(self.card.trained_on)
        if seen := sum(digest in trained_on for digest in digests):
            log.warning("The model trained on %d of these %d images.", seen, len(digests))
        files = {record["image_id"]: record["file_name"] for record in dataset.records}
        plans = [
            self.plan(file, scale=scale, bands=bands, area=(areas or {}).get(name), stretch=stretch)
            for name, file in files.items()
        ]
        predictor = Predictor(self._loaded._replace(card=as_scored(self.card)))
        return Detections.concatenate(
            self._detect(predictor, plans, files, self.card.scoring_floor, None)
        )

    def _detect(
        self,
        predictor: Predictor,
        plans: Sequence[Plan],
        names: Iterable[str],
        floor: float,
        journal: Journal | None,
    ) -> Iterator[Detections]:
        classes, total = np.array(self.classes), sum(plan.tile_count for plan in plans)
        with progress_bar(total=total, desc="Detecting", unit="tile") as bar:
            results = predictor.run(plans, floor, journal, bar.update)
            for name, (polygons, scores, places) in zip(names, results, strict=True):
                images = np.full(len(scores), name)
                yield Detections.from_columns(images, classes[places], scores, polygons)
