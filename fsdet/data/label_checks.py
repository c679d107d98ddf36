"""The check of labels against their images and each other, which every command shares."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import get_args

from fsdet.data.duplicates import drawn_twice
from fsdet.data.formats.faults import FileFault, listing
from fsdet.data.formats.shapes import hull, is_outside, is_speck
from fsdet.data.image_files import exif_orientation, image_exists, read_size
from fsdet.data.records import Annotation, Dataset, Misfit, Problem, Record
from fsdet.data.selection import distinct_objects, is_trainable
from fsdet.errors import UserError

# Resizing changes both sides. One side alone that is this little off is a slip, as in DIOR-R.
_SLIP = 0.025
_MOST_INSIDE_OUT = 0.1  # of all boxes; more than this is a convention, and no slip of the hand

Move = Callable[[float, float], tuple[float, float]]


def check_dataset(
    dataset: Dataset,
    misfit: Misfit | None = None,
    keep_objects: bool = False,
    is_published: bool = False,
) -> Dataset:
    """The dataset with its images' true sizes, and with a problem for each fault.

    Args:
        dataset: Labels in pixels. Only the headers of its images are read, where they exist.
        misfit: What to do with labels that do not fit their image. Without it they are fatal.
        keep_objects: Report copies and stray boxes, but do not take them out.
        is_published: As `keep_objects`, and stray boxes are not fatal, since nobody may mend them.
    """
    check_misfit(misfit)
    keep_objects = keep_objects or (is_published and not misfit)
    problems = list(dataset.problems)
    records = []
    for record in dataset.records:
        if "unplaced" not in record:
            record = _fitted(record, misfit, problems)
            record = _without_strays(record, bool(misfit or is_published), keep_objects, problems)
        records.append(record)
    distinct = [_without_copies(record, problems) for record in records]
    problems += _near_copies(distinct)
    problems += [] if misfit else _inside_out(dataset)
    problems += _classes_of_crowds(dataset)
    return replace(
        dataset,
        records=records if keep_objects else distinct,
        problems=list(dict.fromkeys(problems)),
        is_checked=True,
    )


def check_misfit(misfit: str | None) -> None:
    if misfit not in (None, *get_args(Misfit)):
        raise UserError(f"`misfit` must be scale, rotate or keep, not {misfit!r}.")


def size_problem(record: Record, width: int, height: int) -> Problem | None:
    """What is wrong if the record's image has this size."""
    stated, file = (record["width"], record["height"]), record["file_name"]
    if not all(stated) or stated == (width, height):
        return None
    fact = f"is {width}x{height}, but its labels say {stated[0]}x{stated[1]}"
    least, most = sorted([abs(stated[0] / width - 1), abs(stated[1] / height - 1)])
    if not (record["annotations"] or record.get("background")) or (not least and most <= _SLIP):
        return Problem(file, f"{fact}; its boxes are taken as they are")
    cures = ["--misfit scale to stretch the boxes to the image, as after resizing"]
    if stated == (height, width) and exif_orientation(Path(file)) > 4:
        cures.append("--misfit rotate if the labelling tool showed it without its EXIF rotation")
    cures.append("or --misfit keep if only the stated size is wrong")
    look = "`fsdet inspect --out` draws the result"
    return Problem(file, f"{fact}; pass {', '.join(cures)}. {look}", fatal=True)


def _fitted(record: Record, misfit: Misfit | None, problems: list[Problem]) -> Record:
    file = record["file_name"]
    if not image_exists(file):
        return record
    try:
        width, height = read_size(Path(file))
    except FileFault as fault:
        problems.append(Problem(file, str(fault), fatal=True))
        return record
    old_width, old_height = record["width"], record["height"]
    problem = size_problem(record, width, height)
    record = record | {"width": width, "height": height}
    if misfit == "scale" and problem:
        return _moved(record, lambda x, y: (x * width / old_width, y * height / old_height))
    if misfit == "rotate" and (orientation := exif_orientation(Path(file))) > 1:
        stored = (height, width) if orientation > 4 else (width, height)
        if stored == (old_width, old_height):
            return _moved(record, _as_shown(orientation, width, height))
    if problem and misfit != "keep":
        problems.append(problem)
    return record


def _as_shown(orientation: int, width: int, height: int) -> Move:
    """From a photo's stored pixels to those of its EXIF orientation, which are this size."""

    def move(x: float, y: float) -> tuple[float, float]:
        x, y = (y, x) if orientation > 4 else (x, y)
        return (
            width - x if orientation in (2, 3, 6, 7) else x,
            height - y if orientation in (3, 4, 7, 8) else y,
        )

    return move


def _moved(record: Record, move: Move) -> Record:
    def points(values: list[float]) -> list[float]:
        return [value for point in map(move, values[0::2], values[1::2]) for value in point]

    def moved(item: Annotation) -> Annotation:
        item = item | {"bbox": hull(points(item["bbox"]))}
        return item | {"polygon": points(item["polygon"])} if "polygon" in item else item

    record = record | {"annotations": list(map(moved, record["annotations"]))}
    if "background" in record:
        record["background"] = [hull(points(box)) for box in record["background"]]
    return record


def _without_strays(
    record: Record, allowed: bool, keep_objects: bool, problems: list[Problem]
) -> Record:
    """Boxes off the image, or all under a pixel, mean that the others cannot be trusted either."""
    width, height, file = record["width"], record["height"], record["file_name"]
    objects = list(filter(is_trainable, record["annotations"]))
    if objects and all(is_speck(item["bbox"]) for item in objects):
        strays, fact = objects, "every box is smaller than a pixel"
    else:
        strays = [item for item in objects if width and is_outside(item["bbox"], width, height)]
        fact = f"boxes wholly outside its {width}x{height} pixels: {len(strays)} of {len(objects)}"
    if not strays:
        return record
    fact += f", such as ({', '.join(f'{value:.9g}' for value in strays[0]['bbox'])})"
    if not allowed:
        cure = "give the labels in this image's pixels, or pass --misfit keep to leave these out"
        problems.append(Problem(file, f"{fact}; {cure}", fatal=True))
        return record
    problems.append(Problem(file, fact if keep_objects else f"{fact}; they are left out"))
    return record if keep_objects else _without(record, strays)


def _without_copies(record: Record, problems: list[Problem]) -> Record:
    objects = [item for item in record["annotations"] if not item.get("ignore")]
    if len(objects) < 2 or len(distinct := distinct_objects(objects)) == len(objects):
        return record
    first = set(map(id, distinct))
    copies = [item for item in objects if id(item) not in first]
    problems.append(Problem(record["file_name"], f"objects that are listed again: {len(copies)}"))
    return _without(record, copies)


def _without(record: Record, objects: list[Annotation]) -> Record:
    gone = set(map(id, objects))
    return record | {"annotations": [a for a in record["annotations"] if id(a) not in gone]}


def _near_copies(records: list[Record]) -> Iterator[Problem]:
    for file, pairs in drawn_twice(records).items():
        named = [" and ".join(f"{a['id'] + 1} ({a['name']})" for a in pair) for pair in pairs]
        yield Problem(file, f"objects that seem to be drawn twice: {listing(named, 5)}")


def _inside_out(dataset: Dataset) -> Iterator[Problem]:
    """Widths and heights read as far corners spoil the boxes that stay the right way out too."""
    boxes = [item["bbox"] for record in dataset.records for item in record["annotations"]]
    count = sum(right < left or bottom < top for left, top, right, bottom in boxes)
    if count > max(1, _MOST_INSIDE_OUT * len(boxes)):
        message = (
            f"{count:,} of {len(boxes):,} boxes end before they start, as when a width and height "
            "stand where a corner belongs; correct them, or pass --misfit keep to use the others"
        )
        yield Problem(dataset.source, message, fatal=True)


def _classes_of_crowds(dataset: Dataset) -> Iterator[Problem]:
    objects = [item for record in dataset.records for item in record["annotations"]]
    crowds = Counter(item["name"] for item in objects if "ignore" in item and "region" not in item)
    if crowds and (names := crowds.keys() - {a["name"] for a in objects if "ignore" not in a}):
        message = "classes whose every object is marked as a crowd, and will not train"
        yield Problem(dataset.source, f"{message}: {listing(sorted(names))}")
