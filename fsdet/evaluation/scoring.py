"""AP for each class, and its means over base, novel and other groups of classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from fsdet.data.benchmarks import FAIR1M_UNSCORED
from fsdet.data.long_tail import tail_classes
from fsdet.data.names import class_key, index_by_key, resolve_names
from fsdet.data.records import BoxKindName, Dataset
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.matching import UNMATCHED, match
from fsdet.evaluation.metrics import METRICS, Metric, MetricName, average_precision
from fsdet.evaluation.overlap import find_overlaps
from fsdet.evaluation.pairing import Ranking, Truth, line_up

_JSON_PREFIXES = {"all": "", "base": "b", "novel": "n"}
_FAIR1M_CATCH_ALLS = set(map(class_key, FAIR1M_UNSCORED))


@dataclass(frozen=True)
class Scores:
    """AP in percent. A class without truth has None, and so has a mean over no classes."""

    metric: MetricName
    # By measure, then class. The first measure is the metric's own: "AP" for COCO, else "AP50".
    measures: dict[str, dict[str, float | None]]
    objects: dict[str, int]  # by class, without difficult objects and crowds
    groups: dict[str, tuple[str, ...]]  # base, novel, perhaps head, tail and named, then all
    not_in_model: tuple[str, ...] = ()  # classes of the data that score 0 for that reason
    notes: tuple[str, ...] = ()  # what a reader of the figures should be told

    @property
    def classes(self) -> dict[str, float | None]:
        """Each class's AP, by the metric's own measure."""
        return next(iter(self.measures.values()))

    @property
    def ap50(self) -> float | None:
        return self.mean("all")

    @property
    def base_ap50(self) -> float | None:
        return self.mean("base")

    @property
    def novel_ap50(self) -> float | None:
        return self.mean("novel")

    def mean(self, group: str, measure: str = "AP50") -> float | None:
        values = [self.measures[measure][name] for name in self.groups.get(group, ())]
        known = [value for value in values if value is not None]
        return fmean(known) if known else None

    def to_json(self) -> dict[str, Any]:
        """The means under FsDet's names (`AP50`, `bAP50`, `nAP50`), and `classes`."""
        result: dict[str, Any] = {
            _JSON_PREFIXES.get(group, group) + measure: self.mean(group, measure)
            for measure in self.measures
            for group in ("all", *self.groups)
        }
        result["classes"] = self.classes
        if self.notes:
            result["notes"] = list(self.notes)
        return result


def score(
    detections: Detections,
    dataset: Dataset,
    *,
    metric: MetricName = "voc07",
    novel: Sequence[str] = (),
    classes: Sequence[str] | None = None,
    counts: Mapping[str, int] | None = None,
) -> Scores:
    """Score `detections` against every image of `dataset`.

    Args:
        novel: the novel classes, else the dataset's own. All others are base classes.
        classes: the model's classes, where known. Those that only the data has score 0.
        counts: training objects by class, for the head and tail means.
    """
    if metric not in METRICS:
        raise UserError(f"There is no metric {metric!r}. Choose from: {', '.join(METRICS)}.")
    rules = METRICS[metric]
    names, ranking, truth = line_up(detections, dataset, classes)
    novel = resolve_names(novel or dataset.novel, names, dataset.source)
    objects = np.bincount(truth.classes[truth.required], minlength=len(names))
    notes = []

    in_model = index_by_key(names if classes is None else classes)
    not_in_model = tuple(name for name in names if class_key(name) not in in_model)
    if unforeseen := [name for name in not_in_model if name not in novel]:
        notes.append(f"The model lacks {', '.join(unforeseen)}: their objects count as missed.")

    if rules.max_detections is not None:
        kept = _places(ranking.images * len(names) + ranking.classes) < rules.max_detections
        ranking = ranking[kept]
        if not kept.all():
            notes.append(
                f"{metric} scores the best {rules.max_detections} detections of a class in an "
                f"image, which left out {(~kept).sum():,}. voc07 and voc12 score them all."
            )

    table = 100 * _average_precisions(ranking, truth, objects, dataset.boxes, rules)
    rows = {"AP50": table[0]}
    if len(table) > 1:
        rows = {"AP": table.mean(axis=0), **rows, "AP75": table[rules.iou_thresholds.index(0.75)]}
    return Scores(
        metric,
        measures={measure: _by_name(names, row) for measure, row in rows.items()},
        objects=dict(zip(names, objects.tolist(), strict=True)),
        groups=_groups(names, novel, counts),
        not_in_model=not_in_model,
        notes=tuple(notes),
    )


def _average_precisions(
    ranking: Ranking, truth: Truth, objects: np.ndarray, boxes: BoxKindName, rules: Metric
) -> np.ndarray:
    """AP in [0, 1] by IoU threshold and class, (T, C); NaN where a class has no `objects`."""
    choices = rules.choices(find_overlaps(ranking, truth, boxes), truth)
    members = {c: np.flatnonzero(ranking.classes == c) for c in np.flatnonzero(objects)}
    table = np.full((len(rules.iou_thresholds), len(objects)), np.nan)
    for row, threshold in zip(table, rules.iou_thresholds, strict=True):
        matches = match(choices[choices.ious >= threshold], truth, len(ranking.classes))
        matched = matches != UNMATCHED
        counted = ~matched
        counted[matched] = truth.required[matches[matched]]
        for c, rows in members.items():
            hits = matched[rows][counted[rows]]
            row[c] = average_precision(hits, objects[c], rules.recall_points)
    return table


def _places(groups: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its group come before it."""
    order = np.argsort(groups, kind="stable")
    places = np.empty_like(order)
    places[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return places


def _by_name(names: Sequence[str], values: np.ndarray) -> dict[str, float | None]:
    return {n: None if np.isnan(v) else float(v) for n, v in zip(names, values, strict=True)}


def _groups(
    names: tuple[str, ...], novel: tuple[str, ...], counts: Mapping[str, int] | None
) -> dict[str, tuple[str, ...]]:
    groups = {"base": tuple(name for name in names if name not in novel), "novel": novel}
    if counts:
        by_key = {class_key(name): count for name, count in counts.items()}
        head = by_key.keys() - tail_classes(by_key, set(map(class_key, novel)))
        groups["head"] = tuple(name for name in names if class_key(name) in head)
        groups["tail"] = tuple(name for name in names if class_key(name) not in head)
    named = tuple(name for name in names if class_key(name) not in _FAIR1M_CATCH_ALLS)
    if named != names:
        groups["named"] = named
    return {**groups, "all": names}
