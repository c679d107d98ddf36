"""What quantising costs: AP on complete labels, else agreement with the float model."""

from dataclasses import dataclass
from statistics import fmean

from fsdet.api.detector import Detector
from fsdet.data.names import class_key
from fsdet.data.records import Annotation, Dataset
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections, hulls
from fsdet.evaluation.metrics import MetricName
from fsdet.evaluation.scores import Scores


@dataclass(frozen=True)
class Comparison:
    """Figures in percent, before and after, over the classes that the model knows."""

    figures: dict[str, tuple[float, float]]  # by title; the first is the one that is judged

    @property
    def loss(self) -> float:
        before, after = next(iter(self.figures.values()))
        return before - after


class Judge:
    """It runs the float model once, to compare any number of quantised ones with."""

    def __init__(self, detector: Detector, dataset: Dataset, metric: MetricName) -> None:
        self._detector, self._dataset, self._metric = detector, dataset, metric
        self._found = detector.detect_dataset(dataset)
        self._before = detector.score(self._found, dataset, metric)
        known = set(map(class_key, detector.classes))
        objects = self._before.objects
        self._labelled = [name for name in objects if objects[name] and class_key(name) in known]
        self._has_ap = bool(self._labelled) and dataset.coverage == "complete"
        if not self._has_ap and not len(detector.confident(self._found)):
            raise UserError(
                f"{detector.card.name} finds nothing in {dataset.source}, so what int8 loses "
                "cannot be measured. Pass --data with images that hold its objects."
            )

    def compare(self, quantised: Detector) -> Comparison:
        found = quantised.detect_dataset(self._dataset)
        runs = self._before, self._detector.score(found, self._dataset, self._metric)
        if self._has_ap:
            before, after = (fmean(run.classes[n] or 0 for n in self._labelled) for run in runs)
            return Comparison({f"{next(iter(runs[0].measures))} ({self._metric})": (before, after)})
        # All-point AP: on eleven points, the first miss of a perfect score would cost nine.
        truth = self._as_labels(self._found)
        before, after = (
            self._detector.score(detections, truth, "voc12").ap50 or 0
            for detections in (self._found, found)
        )
        figures = {"AP50 on the float32 model's own finds": (before, after)}
        if self._labelled:
            figures["Recall of the partial labels"] = self._recall(runs[0]), self._recall(runs[1])
        return Comparison(figures)

    def _recall(self, scores: Scores) -> float:
        return fmean(scores.tallies[name].recall or 0 for name in self._labelled)

    def _as_labels(self, found: Detections) -> Dataset:
        """Those under their class's threshold are difficult, so neither hits nor misses."""
        card, dataset = self._detector.card, self._dataset
        objects: dict[str, list[Annotation]] = {r["image_id"]: [] for r in dataset.records}
        boxes = hulls(found.polygons).tolist()
        for (image, name, score, corners), box in zip(found.rows(), boxes, strict=True):
            is_faint = score < card.thresholds[name]
            own = objects[image]
            own.append(
                Annotation(id=len(own), name=name, bbox=box, polygon=corners, difficult=is_faint)
            )
        records = [record.copy() for record in dataset.records]
        for record in records:
            record["annotations"] = objects[record["image_id"]]
        return Dataset(dataset.source, records, card.classes, card.boxes)
