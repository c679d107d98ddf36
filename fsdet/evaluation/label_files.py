"""Detections as labels, to be corrected in a labelling tool and fed in again."""

import filecmp
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml

from fsdet.data.formats.shapes import hull
from fsdet.data.names import class_key, index_by_key, resolve_names
from fsdet.data.records import BoxKindName
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.files import write_json, write_text

log = logging.getLogger(__name__)

LabelFormatName = Literal["coco", "dota-labels", "yolo"]
LABEL_FORMATS = ("coco", "dota-labels", "yolo")


class _Object(NamedTuple):
    number: int  # of its class
    score: float
    corners: list[float]


class _Image(NamedTuple):
    path: Path  # absolute
    name: Path  # below the folder that holds all of the images
    size: tuple[int, int]
    objects: list[_Object]


def write_labels(
    detections: Detections,
    sizes: Mapping[Any, tuple[int, int]],
    classes: Sequence[str],
    boxes: BoxKindName,
    label_format: LabelFormatName,
    out: Path,
) -> None:
    """Write labels that `load_dataset(out)` reads back, images included.

    Args:
        detections: Their images are named by the paths in `sizes`.
        sizes: Width and height by path, for every image that was searched.
        classes: In the order in which they are numbered.
        boxes: Oriented boxes are polygons in COCO, and make YOLO into YOLO-OBB.
        label_format: One of `LABEL_FORMATS`.
        out: A folder; for COCO, also a .json.
    """
    check_labels(list(sizes), classes, label_format, out)
    images = _images(detections, sizes, classes)
    if label_format == "coco":
        path = out if out.suffix.lower() == ".json" else out / "annotations.json"
        write_json(path, _coco(images, classes, boxes, path.parent.resolve()))
        return

    folder = out / ("labels" if label_format == "yolo" else "labelTxt")
    for image in images:
        lines = _yolo_lines(image, boxes) if label_format == "yolo" else _dota_lines(image, classes)
        write_text(folder / image.name.with_suffix(".txt"), "".join(f"{x}\n" for x in lines))
    if label_format == "yolo":
        content = {"train": "images", "val": "images", "names": dict(enumerate(classes))}
        write_text(out / "data.yaml", yaml.safe_dump(content, allow_unicode=True, sort_keys=False))
    _link_images(images, out / "images")


def check_labels(
    images: Sequence[str | Path], classes: Sequence[str], label_format: str, out: Path
) -> None:
    """Refuse what `write_labels` would, so that a caller can do so before it predicts."""
    if label_format not in LABEL_FORMATS:
        raise UserError(f"{label_format!r} is not one of {', '.join(LABEL_FORMATS)}.")
    if label_format == "coco":
        return
    if label_format == "dota-labels" and (unfit := [c for c in classes if {",", ";"} & set(c)]):
        raise UserError(f"DOTA's lines have no room for the class {unfit[0]!r}. Choose COCO.")
    by_stem: dict[Path, Path] = {}
    for path in map(_absolute, images):
        if (twin := by_stem.setdefault(path.with_suffix(""), path)) != path:
            raise UserError(f"{twin} and {path} would share a label file. Rename one.")
    for path, name in _names(list(by_stem.values())).items():
        other = out / "images" / name
        if other.is_file() and not other.is_symlink() and not filecmp.cmp(other, path):
            raise UserError(
                f"The labels of {path} would be read as those of {other}. Choose another --out."
            )


def _names(paths: Sequence[Path]) -> dict[Path, Path]:
    """Each absolute path below the folder that holds them all."""
    root = os.path.commonpath([path.parent for path in paths]) if paths else ""
    return {path: path.relative_to(root) for path in paths}


def _absolute(path: str | Path) -> Path:
    """Links to folders are followed, so that `..` means what it says. The name stays."""
    return Path(path).parent.resolve() / Path(path).name


def _images(
    detections: Detections, sizes: Mapping[Any, tuple[int, int]], classes: Sequence[str]
) -> list[_Image]:
    resolve_names(set(detections.classes.tolist()), classes, "The list of classes")
    numbers = index_by_key(classes)
    found = defaultdict(list)
    for image, name, score, corners in detections.rows():
        found[image].append(_Object(numbers[class_key(name)], score, corners))
    objects = {_absolute(image): items for image, items in found.items()}
    paths = {_absolute(path): size for path, size in sizes.items()}
    if unknown := sorted(objects.keys() - paths.keys()):
        raise UserError(f"{unknown[0]} has detections, but its size was not given.")
    return [
        _Image(path, name, paths[path], objects.get(path, []))
        for path, name in _names(list(paths)).items()
    ]


def _coco(
    images: list[_Image], classes: Sequence[str], boxes: BoxKindName, folder: Path
) -> dict[str, Any]:
    entries: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, image in enumerate(images, 1):
        width, height = map(int, image.size)
        names = {"file_name": image.name.as_posix(), "path": os.path.relpath(image.path, folder)}
        entries.append({"id": image_id, **names, "width": width, "height": height})
        for number, score, corners in image.objects:
            left, top, right, bottom = hull(corners)
            x1, y1, x2, y2, x3, y3, x4, y4 = corners
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": number + 1,
                    "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
                    "segmentation": [corners] if boxes == "oriented" else [],
                    "area": round(abs((x1 - x3) * (y2 - y4) - (y1 - y3) * (x2 - x4)) / 2, 2),
                    "iscrowd": 0,
                    "score": round(score, 4),
                }
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    return {"info": {}, "categories": categories, "images": entries, "annotations": annotations}


def _dota_lines(image: _Image, classes: Sequence[str]) -> Iterator[str]:
    for number, _, corners in image.objects:
        yield " ".join([*map(str, corners), "-".join(classes[number].split()), "0"])


def _yolo_lines(image: _Image, boxes: BoxKindName) -> Iterator[str]:
    for number, _, values in image.objects:
        if boxes == "upright":
            left, top, right, bottom = hull(values)
            values = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
        fractions = (value / image.size[axis % 2] for axis, value in enumerate(values))
        yield " ".join([str(number), *(f"{fraction:.7f}" for fraction in fractions)])


def _link_images(images: list[_Image], folder: Path) -> None:
    """Both formats expect the images beside the labels. A real file there is never replaced."""
    for image in images:
        link, target = folder / image.name, image.path.resolve()
        if link.resolve() == target or (link.is_file() and not link.is_symlink()):  # or a copy
            continue
        try:
            link.parent.mkdir(parents=True, exist_ok=True)
            if link.is_symlink():
                link.unlink()
            link.symlink_to(target)
        except OSError as error:
            cure = "Read these labels with --images."
            log.warning("Cannot link %s to %s (%s). %s", link, target, error.strerror, cure)
            return
