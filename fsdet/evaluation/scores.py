"""The figures of one evaluation, by class and by group of classes."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from fsdet.data.records import BoxKindName, Coverage
from fsdet.evaluation.metrics import MetricName
from fsdet.evaluation.tallies import Tally

_JSON_PREFIXES = {"all": "", "base": "b", "novel": "n"}


@dataclass(frozen=True)
class Scores:
    """AP in percent. It is None on partial labels, and for a class or group without truth."""

    metric: MetricName
    # By measure, then class. The first measure is the metric's own: "AP" for COCO, else "AP50".
    measures: dict[str, dict[str, float | None]]
    objects: dict[str, int]  # by class, without difficult objects and crowds
    groups: dict[str, tuple[str, ...]]  # base, novel, perhaps head, tail and named, then all
    not_in_model: tuple[str, ...] = ()  # classes of the data that score 0 for that reason
    notes: tuple[str, ...] = ()  # what a reader of the figures should be told
    coverage: Coverage = "complete"
    # All by class, and empty unless thresholds were given. The best ones have the highest F1.
    thresholds: dict[str, float] = field(default_factory=dict)
    tallies: dict[str, Tally] = field(default_factory=dict)
    best_thresholds: dict[str, float | None] = field(default_factory=dict)
    boxes: BoxKindName = "upright"  # what IoU was measured between
    drawn_upright: int = 0  # objects of oriented data without an angle, compared as upright boxes
    left_out: int = 0  # detections past a cap, the model's or the metric's
    trained_on: int | None = None  # scored images that the model trained on; None if not known

    @property
    def compared(self) -> str:
        """A sentence on what IoU was measured between."""
        if self.boxes == "upright":
            return "IoU is between upright boxes."
        rest = f", or upright boxes for the {self.drawn_upright:,} drawn without an angle"
        return f"IoU is between oriented polygons{rest if self.drawn_upright else ''}."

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

    def threshold(self, name: str) -> float | None:
        return None if name in self.not_in_model else self.thresholds[name]

    def tally(self, group: str = "all") -> Tally:
        """Recall, precision and false alarms of a group's classes together, at `thresholds`."""
        members = self.groups.get(group, ())
        return Tally.pool([tally for name, tally in self.tallies.items() if name in members])

    def to_json(self) -> dict[str, Any]:
        """The means under FsDet's names (`AP50`, `bAP50`, `nAP50`), and `classes`."""
        result: dict[str, Any] = {
            _JSON_PREFIXES.get(group, group) + measure: self.mean(group, measure)
            for measure in self.measures
            for group in ("all", *self.groups)
        }
        result |= {"classes": self.classes, "metric": self.metric, "boxes": self.boxes}
        if self.tallies:
            result |= self.tally().to_json()
            result["at_thresholds"] = {
                "groups": {group: self.tally(group).to_json() for group in self.groups},
                "classes": {
                    name: tally.to_json()
                    | {"threshold": self.threshold(name), "best": self.best_thresholds[name]}
                    for name, tally in self.tallies.items()
                },
            }
        if self.coverage != "complete":
            result["coverage"] = "partial"
        if self.left_out:
            result["detections_left_out"] = self.left_out
        if self.trained_on is not None:
            result["images_trained_on"] = self.trained_on
        if self.notes:
            result["notes"] = list(self.notes)
        return result
