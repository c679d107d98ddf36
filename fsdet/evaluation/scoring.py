"""AP for each class, and its means over base, novel and other groups of classes."""

from collections.abc import Mapping, Sequence

import numpy as np

from fsdet.data.benchmarks import FAIR1M_UNSCORED
from fsdet.data.long_tail import tail_classes
from fsdet.data.names import class_key, index_by_key, resolve_names
from fsdet.data.records import Dataset
from fsdet.evaluation.angles import labels_have_angles
from fsdet.evaluation.columns import places_in_groups
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.metrics import METRICS, MetricName, average_precision
from fsdet.evaluation.pairing import class_thresholds
from fsdet.evaluation.scores import Scores
from fsdet.evaluation.verdicts import Verdicts, judge

_FAIR1M_CATCH_ALLS = set(map(class_key, FAIR1M_UNSCORED))
_RECALL_ONLY = (
    "The labels are partial, so only recall is known. For AP and precision, mark fully labelled "
    "ground with --area, or pass --coverage complete if every object has a label."
)


def score(
    detections: Detections,
    dataset: Dataset,
    *,
    metric: MetricName = "voc07",
    novel: Sequence[str] = (),
    classes: Sequence[str] | None = None,
    counts: Mapping[str, int] | None = None,
    thresholds: Mapping[str, float] | float | None = None,
) -> Scores:
    """Score `detections` against every image of `dataset`.

    Args:
        novel: the novel classes, else the dataset's own. All others are base classes.
        classes: the model's classes, where known. Those that only the data has score 0.
        counts: training objects by class, for the head and tail means.
        thresholds: the least score, by class or for all, for recall, precision and false alarms.
    """
    return summarise(judge(detections, dataset, metric, classes), novel, counts, thresholds)


def summarise(
    verdicts: Verdicts,
    novel: Sequence[str] = (),
    counts: Mapping[str, int] | None = None,
    thresholds: Mapping[str, float] | float | None = None,
) -> Scores:
    """The second half of `score`, for a caller that keeps the verdicts."""
    dataset, names, classes = verdicts.dataset, verdicts.names, verdicts.model_classes
    novel = resolve_names(novel or dataset.novel, names, dataset.source)
    notes = []
    in_model = index_by_key(names if classes is None else classes)
    not_in_model = tuple(name for name in names if class_key(name) not in in_model)
    if unforeseen := [name for name in not_in_model if name not in novel]:
        notes.append(f"The model lacks {', '.join(unforeseen)}: their objects count as missed.")

    rules = METRICS[verdicts.metric]
    table = np.full((len(rules.iou_thresholds), len(names)), np.nan)
    left_out = 0
    if dataset.coverage != "complete":
        notes.append(_RECALL_ONLY)
    else:
        kept = _within_cap(verdicts, rules.max_detections)
        _fill_with_ap(table, verdicts, kept)
        if left_out := int((~kept).sum()):
            notes.append(
                f"{verdicts.metric} scores the best {rules.max_detections} detections of a class "
                f"in an image, which left out {left_out:,}. voc07 and voc12 score them all."
            )
    rows = {"AP50": table[0]}
    if len(table) > 1:
        rows = {"AP": table.mean(axis=0), **rows, "AP75": table[rules.iou_thresholds.index(0.75)]}

    least: dict[str, float] = {}
    if thresholds is not None:
        least = dict(zip(names, class_thresholds(thresholds, names), strict=True))
    is_oriented, truth = labels_have_angles(dataset), verdicts.truth
    return Scores(
        verdicts.metric,
        measures={measure: _by_name(names, row) for measure, row in rows.items()},
        objects=dict(zip(names, verdicts.objects, strict=True)),
        groups=_groups(names, novel, counts),
        not_in_model=not_in_model,
        notes=tuple(notes),
        coverage=dataset.coverage,
        thresholds=least,
        tallies={name: verdicts.curves[name].tally(least[name]) for name in least},
        best_thresholds={name: verdicts.curves[name].best_threshold() for name in least},
        boxes="oriented" if is_oriented else "upright",
        drawn_upright=int((truth.hull_only & truth.required).sum()) if is_oriented else 0,
        left_out=left_out,
    )


def _fill_with_ap(table: np.ndarray, verdicts: Verdicts, kept: np.ndarray) -> None:
    """Put AP in percent into `table` (T, C), for the classes that have objects."""
    points = METRICS[verdicts.metric].recall_points
    for row, hits, counted in zip(table, verdicts.hits, verdicts.counted & kept, strict=True):
        for c in np.flatnonzero(verdicts.objects):
            members = verdicts.members[c]
            ranked = hits[members[counted[members]]]
            row[c] = 100 * average_precision(ranked, verdicts.objects[c], points)


def _within_cap(verdicts: Verdicts, cap: int | None) -> np.ndarray:
    """(N,) bool. Those past the cap chose their objects last, so they changed no other match."""
    ranking = verdicts.ranking
    if cap is None:
        return np.ones(len(ranking.scores), dtype=bool)
    return places_in_groups(ranking.images * len(verdicts.names) + ranking.classes) < cap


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
