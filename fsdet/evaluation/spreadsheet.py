"""Detections as CSV, for a spreadsheet and back from one."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import chain
from operator import itemgetter
from pathlib import Path

from fsdet.data.formats.parsing import MAX_JSON_BYTES
from fsdet.data.formats.tables import read_table
from fsdet.evaluation.batches import convert_lines, number_table
from fsdet.evaluation.detections import Detections

COLUMNS = ("image", "class", "score", "x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")

# A spreadsheet would run these as formulas or, like the image 00012, turn them into numbers.
# An apostrophe in front keeps them text, so text that starts with one needs another.
_NEEDS_APOSTROPHE = re.compile(r"[=+\-@'\s]|[\d.,eE]*\d$")


def csv_text(detections: Detections) -> str:
    rows = (
        [protect(image), protect(name), score, *corners]
        for image, name, score, corners in detections.rows()
    )
    return spreadsheet_text(chain([COLUMNS], rows))


def spreadsheet_text(rows: Iterable[Iterable[object]]) -> str:
    stream = io.StringIO()
    csv.writer(stream).writerows(rows)
    # Without a byte order mark, Excel does not take the file for UTF-8.
    return "\N{BYTE ORDER MARK}" + stream.getvalue()


def read_csv(path: Path) -> Detections:
    """Columns are found by name, so they may be reordered, or stand among others."""

    def is_header(cells: list[str]) -> bool:
        return set(COLUMNS) <= set(map(str.lower, cells))

    header, lines = read_table(path, is_header, ", ".join(COLUMNS), MAX_JSON_BYTES)
    image, name, *others = map([title.lower() for title in header].index, COLUMNS)

    def convert(rows: list[list[str]]) -> Detections:
        table = number_table(list(map(itemgetter(*others), rows)), len(others))
        images, classes = [row[image] for row in rows], [row[name] for row in rows]
        return Detections.from_columns(images, classes, table[:, 0], table[:, 1:])

    return convert_lines(lines, convert)


def protect(text: str) -> str:
    return f"'{text}" if _NEEDS_APOSTROPHE.match(text) else text
