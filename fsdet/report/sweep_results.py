"""A sweep's figures, and their statistics over seeds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, stdev
from typing import NamedTuple

FORMAT_VERSION = 1
BASE_ROW = "base model"
ALL_SPLITS = "mean"  # stands for a split: each seed's mean over all of them


@dataclass(frozen=True)
class CellResult:
    row: str
    split: str
    shots: int | None  # None: every label, or the untuned base model
    seed: int
    folder: str = ""  # within the sweep's
    failure: str | None = None
    ap: dict[str, float | None] = field(default_factory=dict)  # percent, by group of classes
    classes: dict[str, float | None] = field(default_factory=dict)  # percent
    false_alarms: dict[str, float | None] = field(default_factory=dict)  # an image: novel and all
    steps: int | None = None
    seconds: float | None = None  # of training; None for a run that was resumed
    cpu_seconds: float | None = None


Measure = Callable[[CellResult], float | None]


def ap_of(group: str) -> Measure:
    return lambda cell: cell.ap.get(group)


class Spread(NamedTuple):
    runs: int
    failed: int
    mean: float | None = None  # None if any run failed, or has no such figure
    deviation: float | None = None  # the sample's; None for one run
    margin: float | None = None  # half the width of the mean's 95% interval, by Student's t


def spread_of(values: Sequence[float | None], failed: int = 0) -> Spread:
    from scipy.special import stdtrit

    known = [value for value in values if value is not None]
    if failed or not known or len(known) < len(values):
        return Spread(len(values), failed)
    if (runs := len(known)) == 1:
        return Spread(1, 0, known[0])
    margin = float(stdtrit(runs - 1, 0.975)) * stdev(known) / math.sqrt(runs)
    return Spread(runs, 0, fmean(known), stdev(known), margin)


@dataclass(frozen=True)
class SweepResults:
    cells: list[CellResult]
    splits: dict[str, list[str]]  # the novel classes of each
    metric: str
    shots_from: str  # drawn, published lists, saved list or every label
    notes: list[str]
    source: str  # a digest of the code
    vary: dict[str, list[str]] = field(default_factory=dict)  # the grid: values by config key

    @property
    def failed(self) -> list[CellResult]:
        return [cell for cell in self.cells if cell.failure is not None]

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(cell.row for cell in self.cells if cell.row != BASE_ROW))

    @property
    def shot_counts(self) -> list[int | None]:
        counts = {cell.shots for cell in self.cells if cell.row != BASE_ROW}
        return sorted(counts, key=lambda count: count or 0)

    @property
    def lines(self) -> list[tuple[str, int | None]]:
        """A table's rows, as name and shots."""
        base: list[tuple[str, int | None]] = [(BASE_ROW, None)] * any(
            cell.row == BASE_ROW for cell in self.cells
        )
        return base + [(row, shots) for shots in self.shot_counts for row in self.methods]

    @property
    def split_names(self) -> list[str]:
        return [*self.splits, *[ALL_SPLITS] * (len(self.splits) > 1)]

    @property
    def groups(self) -> list[str]:
        """The means worth showing."""
        present = {
            key for cell in self.cells for key, value in cell.ap.items() if value is not None
        }
        if any(self.splits.values()):
            parts = ["base", "novel"]
        else:
            parts = ["head", "tail"] if "tail" in present else []
        return [*parts, *present & {"named"}, "all"]

    @property
    def measure_name(self) -> str:
        return "AP" if self.metric == "coco" else "AP50"

    def spread(self, row: str, split: str, shots: int | None, measure: Measure) -> Spread:
        values, failed = self._by_seed(row, split, shots, measure)
        return spread_of(list(values.values()), len(failed))

    def difference(
        self, row: str, other: str, split: str, shots: int | None, measure: Measure
    ) -> Spread:
        """`row` less `other`, seed by seed, and so on the same shots."""
        ours, our_failures = self._by_seed(row, split, shots, measure)
        theirs, their_failures = self._by_seed(other, split, shots, measure)
        pairs = [(ours[seed], theirs[seed]) for seed in ours]
        gaps = [None if a is None or b is None else a - b for a, b in pairs]
        return spread_of(gaps, len(our_failures | their_failures))

    def _by_seed(
        self, row: str, split: str, shots: int | None, measure: Measure
    ) -> tuple[dict[int, float | None], set[int]]:
        """Each seed's figure, and the seeds that failed."""
        values: dict[int, list[float | None]] = {}
        failed = set()
        for cell in self.cells:
            if (cell.row, cell.shots) == (row, shots) and split in (cell.split, ALL_SPLITS):
                values.setdefault(cell.seed, []).append(measure(cell))
                failed |= set() if cell.failure is None else {cell.seed}
        return {seed: spread_of(own).mean for seed, own in values.items()}, failed
