"""Results as VOC and DOTA keep them: a folder with a text file for each class."""

import re
from itertools import dropwhile
from pathlib import Path

import numpy as np

from fsdet.data.formats.faults import FileFault, parse_file
from fsdet.data.formats.parsing import MAX_JSON_BYTES, numbered_lines, split_fields
from fsdet.data.names import class_key
from fsdet.data.polygons import box_corners
from fsdet.errors import UserError
from fsdet.evaluation.batches import convert_lines, number_table
from fsdet.evaluation.detections import Detections

# What comes before the class in `comp4_det_test_ship.txt` and `Task1_ship.txt`.
_CLASS_FILE_PREFIX = re.compile(r"(comp\d_(.+_)?)?det_[^_]+_|task[12]_", re.IGNORECASE)
_UPRIGHT, _ORIENTED = 6, 10  # fields on a line


def read_class_files(folder: Path) -> Detections:
    files: dict[str, Path] = {}
    for path in sorted(folder.glob("[!.]*.[tT][xX][tT]")):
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
    # VOC counts pixels from 1; DOTA's upright task keeps its labels' coordinates.
    origin = 0 if path.name.lower().startswith("task") else 1
    lines = [entry for entry in numbered_lines(path, MAX_JSON_BYTES) if entry[1][0] != "#"]
    lines = list(dropwhile(lambda entry: _is_header(entry[1]), lines))
    width = len(split_fields(lines[0][1], _UPRIGHT)) if lines else 0

    def convert(batch: list[str]) -> Detections:
        rows = [split_fields(line, _UPRIGHT) for line in batch]
        if width not in (_UPRIGHT, _ORIENTED) or set(map(len, rows)) != {width}:
            raise FileFault("expected image score x1 y1 x2 y2, or four corners, on every line")
        images = [row.pop(0) for row in rows]
        table = number_table(rows, width - 1)
        scores, corners = table[:, 0], table[:, 1:]
        if width == _UPRIGHT:
            corners = box_corners(corners - (origin, origin, 0, 0))
        return Detections.from_columns(images, np.full(len(rows), _class_of(path)), scores, corners)

    return convert_lines(lines, convert)


def _is_header(line: str) -> bool:
    _, *values = split_fields(line, _UPRIGHT)
    return re.search("score|conf", " ".join(values), re.IGNORECASE) is not None
