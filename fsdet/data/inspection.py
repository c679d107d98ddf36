"""What a dataset holds and what is wrong with it, for `fsdet inspect`."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from itertools import filterfalse, groupby
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from fsdet.collector import collector_paused
from fsdet.data.formats.faults import FileFault
from fsdet.data.image_files import image_exists, read_size
from fsdet.data.records import Annotation, Coverage, Dataset, Problem, Record
from fsdet.data.selection import distinct_objects, is_degenerate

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
    classes: dict[str, int]  # every object that the files list
    image_sizes: dict[str, int]  # "800x600": count, the commonest first
    box_sizes: dict[str, Spread]  # of each class's longer box sides, in pixels
    problems: list[Problem]  # the fatal ones first
    coverage: Coverage
    background: int  # boxes that mark ground without objects
    hull_only: int  # objects of oriented data whose angle is not known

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
    """Count and measure the labels, and check them against the images' headers."""
    objects = [annotation for record in dataset.records for annotation in record["annotations"]]
    counts = Counter(annotation["name"] for annotation in objects)
    sizes = Counter(f"{r['width']}x{r['height']}" for r in dataset.records if r["width"])
    found = [*dataset.problems, *_image_problems(dataset), *_box_problems(dataset)]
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
    )


def _box_sizes(dataset: Dataset) -> dict[str, Spread]:
    sides: dict[str, list[float]] = {name: [] for name in dataset.classes}
    for record in dataset.records:
        if "unplaced" not in record:
            for annotation in filterfalse(is_degenerate, record["annotations"]):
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


def _image_problems(dataset: Dataset) -> Iterator[Problem]:
    absent = []
    for record in dataset.records:
        file = record["file_name"]
        if not image_exists(file):
            absent.append(file)
            continue
        try:
            width, height = read_size(Path(file))
        except FileFault as fault:
            yield Problem(file, str(fault), fatal=True)
            continue
        if record["width"] and (width, height) != (record["width"], record["height"]):
            stated = f"{record['width']}x{record['height']}"
            yield Problem(file, f"is {width}x{height}, but its labels say {stated}")
    if absent:
        share = f"{len(absent):,} of {len(dataset.records):,} images are absent"
        yield Problem(absent[0], f"{share}, this one first; --images says where they are")


def _box_problems(dataset: Dataset) -> Iterator[Problem]:
    for record in dataset.records:
        annotations = record["annotations"]
        if len(annotations) > 1 and (
            copies := len(annotations) - len(distinct_objects(annotations))
        ):
            yield Problem(record["file_name"], f"objects that are listed again: {copies}")
        if record["width"] and (outside := _count_outside(record)):
            yield Problem(record["file_name"], f"objects wholly outside the image: {outside}")


def _count_outside(record: Record) -> int:
    """Boxes often overhang an edge, and that is no fault."""
    boxes = (annotation["bbox"] for annotation in record["annotations"])
    width, height = record["width"], record["height"]
    return sum(x1 > width or y1 > height or x2 < 0 or y2 < 0 for x1, y1, x2, y2 in boxes)
