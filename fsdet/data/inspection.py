"""What a dataset holds and what is wrong with it, for `fsdet inspect`."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import groupby
from statistics import median
from typing import Any, NamedTuple

from fsdet.collector import collector_paused
from fsdet.data.image_files import image_exists
from fsdet.data.records import Annotation, Coverage, Dataset, Problem
from fsdet.data.selection import is_trainable

MAX_PROBLEMS_SHOWN = 40
MAX_IMAGE_SIZES_SHOWN = 4


class Spread(NamedTuple):
    min: float
    median: float
    max: float


@dataclass(frozen=True)
class Inspection:
    source: str
    images: int
    empty_images: int
    classes: dict[str, int]  # every object that the files list, less those to ignore
    image_sizes: dict[str, int]  # "800x600": count, the commonest first
    box_sizes: dict[str, Spread]  # of each class's longer box sides, in pixels
    problems: list[Problem]  # the fatal ones first
    coverage: Coverage
    background: int  # boxes that mark ground without objects
    hull_only: int  # objects of oriented data whose angle is not known
    ignored: int  # crowds and regions that are neither object nor background

    @property
    def objects(self) -> int:
        return sum(self.classes.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "images": self.images,
            "empty_images": self.empty_images,
            "objects": self.objects,
            "classes": self.classes,
            "coverage": self.coverage,
            "background": self.background,
            "hull_only": self.hull_only,
            "ignored": self.ignored,
            "image_sizes": self.image_sizes,
            "box_sizes": {name: spread._asdict() for name, spread in self.box_sizes.items()},
            "problems": [asdict(problem) for problem in self.problems],
        }

    def to_text(self) -> str:
        sizes = [f"{size} ({count:,})" for size, count in self.image_sizes.items()]
        if len(sizes) > MAX_IMAGE_SIZES_SHOWN:
            sizes[MAX_IMAGE_SIZES_SHOWN:] = [f"and {len(sizes) - MAX_IMAGE_SIZES_SHOWN:,} more"]
        summary = [
            self.source,
            f"Images: {self.images:,} ({self.empty_images:,} empty)",
            f"Image sizes: {', '.join(sizes) or 'unknown'}",
            f"Objects: {self.objects:,}",
        ]
        if self.hull_only:
            summary.append(
                f"Upright rectangles, which give a hull and no angle: {self.hull_only:,}"
            )
        if self.ignored:
            summary.append(f"Crowds and regions to ignore: {self.ignored:,}")
        if self.background:
            summary.append(f"Boxes of background: {self.background:,}")
        if self.coverage == "partial":
            summary.append("Coverage: partial, so unlabelled ground may hold objects too")
        return "\n\n".join(map("\n".join, (summary, self._class_table(), self._problem_list())))

    def _class_table(self) -> Iterator[str]:
        width = max(map(len, ["Class", *self.classes]))
        yield f"{'Class':{width}}  {'Objects':>9}  Longer side in px: min, median, max"
        for name, count in self.classes.items():
            sides = "".join(f"{side:7.0f}" for side in self.box_sizes.get(name, ()))
            yield f"{name:{width}}  {count:9,}{sides}"

    def _problem_list(self) -> Iterator[str]:
        fatal = sum(problem.fatal for problem in self.problems)
        yield (
            f"Problems: {len(self.problems):,} ({fatal:,} fatal)"
            if self.problems
            else "No problems."
        )
        shown = self.problems[:MAX_PROBLEMS_SHOWN]
        for file, problems in groupby(shown, key=lambda problem: problem.file):
            yield file
            for problem in problems:
                yield f"  {'fatal: ' if problem.fatal else ''}{problem.message}"
        if hidden := len(self.problems) - len(shown):
            yield f"... and {hidden:,} more, which --json lists."


@collector_paused()
def inspect_dataset(dataset: Dataset) -> Inspection:
    """Count and measure the labels, which `load_dataset` has checked."""
    listed = [annotation for record in dataset.records for annotation in record["annotations"]]
    objects = [annotation for annotation in listed if not annotation.get("ignore")]
    regions = {
        (record["image_id"], *annotation["bbox"])
        for record in dataset.records
        for annotation in record["annotations"]
        if annotation.get("ignore")
    }
    counts = Counter(annotation["name"] for annotation in objects)
    sizes = Counter(f"{r['width']}x{r['height']}" for r in dataset.records if r["width"])
    found = [*dataset.problems, *_absent_images(dataset)]
    return Inspection(
        source=dataset.source,
        images=len(dataset.records),
        empty_images=sum(not record["annotations"] for record in dataset.records),
        classes={name: counts[name] for name in dataset.classes},
        image_sizes=dict(sizes.most_common()),
        box_sizes=_box_sizes(dataset),
        problems=sorted(dict.fromkeys(found), key=lambda problem: not problem.fatal),
        coverage=dataset.coverage,
        background=sum(len(record.get("background", ())) for record in dataset.records),
        hull_only=sum("hull_only" in annotation for annotation in objects),
        ignored=len(regions),
    )


def _box_sizes(dataset: Dataset) -> dict[str, Spread]:
    sides: dict[str, list[float]] = {name: [] for name in dataset.classes}
    for record in dataset.records:
        if "unplaced" not in record:
            for annotation in filter(is_trainable, record["annotations"]):
                sides[annotation["name"]].append(_longer_side(annotation))
    return {name: _spread(values) for name, values in sides.items() if values}


def _longer_side(annotation: Annotation) -> float:
    if polygon := annotation.get("polygon"):
        # From one corner the other three lie along the two sides and the diagonal.
        x, y, x2, y2, x3, y3, x4, y4 = polygon
        return sorted(map(math.hypot, (x2 - x, x3 - x, x4 - x), (y2 - y, y3 - y, y4 - y)))[1]
    left, top, right, bottom = annotation["bbox"]
    width, height = right - left, bottom - top
    return width if width > height else height


def _spread(values: list[float]) -> Spread:
    values.sort()
    return Spread(round(values[0], 1), round(median(values), 1), round(values[-1], 1))


def _absent_images(dataset: Dataset) -> Iterator[Problem]:
    """Not fatal, since scoring a file of detections needs none. Every other job stops at them."""
    if absent := [r["file_name"] for r in dataset.records if not image_exists(r["file_name"])]:
        share = f"{len(absent):,} of {len(dataset.records):,} images are absent"
        yield Problem(absent[0], f"{share}, this one first; --images says where they are")
