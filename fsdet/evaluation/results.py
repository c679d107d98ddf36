"""Result files: ours (.json, .csv), COCO's, map layers, and folders of VOC's or DOTA's."""

import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from fsdet.data.collector import collector_paused
from fsdet.data.formats.faults import FileFault, parse_file
from fsdet.data.formats.json_files import read_json
from fsdet.data.formats.parsing import for_each_line, numbers, split_fields
from fsdet.data.names import class_key
from fsdet.data.records import Dataset
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections, Row
from fsdet.evaluation.layer_results import read_layer_results
from fsdet.evaluation.spreadsheet import csv_text, read_csv
from fsdet.files import write_text

RESULT_SUFFIXES = (".json", ".csv")

# What comes before the class in `comp4_det_test_ship.txt` and `Task1_ship.txt`.
_CLASS_FILE_PREFIX = re.compile(r"(comp\d_(.+_)?)?det_[^_]+_|task[12]_", re.IGNORECASE)


def write_results(detections: Detections, path: Path) -> None:
    """Write a .json or a .csv, with corners to a hundredth of a pixel."""
    suffix = path.suffix.lower()
    if suffix not in RESULT_SUFFIXES:
        raise UserError(f"{path} is not a result file's name. End it in .json or .csv.")
    write_text(path, csv_text(detections) if suffix == ".csv" else _json_text(detections))


@collector_paused()
def read_results(path: Path, dataset: Dataset, layer: str | None = None) -> Detections:
    """The detections in a file or folder. `dataset` explains COCO's ids and map coordinates."""
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_dir():
        return _read_folder(path)
    match path.suffix.lower():
        case ".json":
            return parse_file(path, partial(_read_json, dataset=dataset))
        case ".csv":
            return parse_file(path, read_csv)
        case ".geojson" | ".gpkg" | ".shp":
            return parse_file(path, partial(read_layer_results, dataset=dataset, layer_name=layer))
    raise UserError(
        f"{path} is not a result file. Give a .json, a .csv, a map layer, or the folder that "
        "holds VOC or DOTA result files."
    )


def _json_text(detections: Detections) -> str:
    lines = []
    for image, name, score, corners in detections.rows():
        polygon = list(zip(corners[::2], corners[1::2], strict=True))
        item = {"image": image, "class": name, "score": score, "polygon": polygon}
        lines.append(json.dumps(item, ensure_ascii=False))
    return "[\n" + ",\n".join(lines) + "\n]\n"


def _read_json(path: Path, dataset: Dataset) -> Detections:
    items = read_json(path)
    if not isinstance(items, list):
        raise FileFault("expected a list of detections, as `fsdet predict` and COCO tools write")
    return Detections.from_rows(_json_rows(items, dataset))


def _json_rows(items: list[Any], dataset: Dataset) -> Iterator[Row]:
    images = {str(r["coco_id"]): r["image_id"] for r in dataset.records if "coco_id" in r}
    classes = {str(number): name for number, name in dataset.category_ids.items()}
    for position, item in enumerate(items, 1):
        try:
            yield _coco_row(item, images, classes) if "category_id" in item else _own_row(item)
        except FileFault as error:
            raise FileFault(f"detection {position}: {error}") from error
        except (KeyError, TypeError, ValueError) as error:
            raise FileFault(
                f"detection {position}: expected image, class, score and a polygon of four [x, y], "
                "or COCO's image_id, category_id, score and a bbox of four numbers"
            ) from error


def _own_row(item: dict[str, Any]) -> Row:
    (x1, y1), (x2, y2), (x3, y3), (x4, y4) = item["polygon"]
    score, *corners = numbers([item["score"], x1, y1, x2, y2, x3, y3, x4, y4])
    return str(item["image"]), str(item["class"]), score, corners


def _coco_row(item: dict[str, Any], images: dict[str, str], classes: dict[str, str]) -> Row:
    if not classes:
        raise FileFault("COCO results number their classes; give --data the COCO labels")
    image, category = str(item["image_id"]), str(item["category_id"])
    if category not in classes:
        raise FileFault(f"the data has no category_id {category}, only {', '.join(classes)}")
    if images and image not in images:
        raise FileFault(f"the data has no image_id {image}; check --data and --subset")
    score, x, y, width, height = numbers([item["score"], *item["bbox"]])
    corners = _box_corners(x, y, x + width, y + height)
    return images.get(image, image), classes[category], score, corners


def _read_folder(folder: Path) -> Detections:
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*.txt", case_sensitive=False)):
        twin = files.setdefault(class_key(_class_of(path)), path)
        if twin != path:
            raise UserError(f"{twin} and {path} are results for one class. Keep one of them.")
    if not files:
        raise UserError(
            f"{folder} holds no result files, such as comp4_det_test_ship.txt or Task1_ship.txt."
        )
    return Detections.concatenate(parse_file(path, _read_class_file) for path in files.values())


def _class_of(path: Path) -> str:
    prefix = _CLASS_FILE_PREFIX.match(path.stem)
    return path.stem[prefix.end() if prefix else 0 :]


def _read_class_file(path: Path) -> Detections:
    """A line a detection: the image, the score, and an upright box or four corners."""
    name = _class_of(path)
    # VOC counts pixels from 1; DOTA's upright task keeps its labels' coordinates.
    origin = 0 if path.name.lower().startswith("task") else 1
    rows: list[Row] = []
    widths = {6, 10}

    def add_row(line: str) -> None:
        image, *values = fields = split_fields(line, at_least=6)
        if line.startswith("#") or (not rows and re.search("score|conf", " ".join(values), re.I)):
            return
        widths.intersection_update({len(fields)})
        if not widths:
            raise FileFault("expected image score x1 y1 x2 y2, or four corners, on every line")
        score, *corners = numbers(values)
        if len(corners) == 4:
            x1, y1, x2, y2 = corners
            corners = _box_corners(x1 - origin, y1 - origin, x2, y2)
        rows.append((image, name, score, corners))

    for_each_line(path, add_row)
    return Detections.from_rows(rows)


def _box_corners(x1: float, y1: float, x2: float, y2: float) -> list[float]:
    return [x1, y1, x2, y1, x2, y2, x1, y2]
