"""Detections as CSV, for a spreadsheet and back from one."""

import csv
import io
import re
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import MAX_JSON_BYTES, numbers
from fsdet.data.formats.tables import read_table
from fsdet.evaluation.detections import Detections, Row

COLUMNS = ("image", "class", "score", "x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")

# A spreadsheet would run these as formulas or, like the image 00012, turn them into numbers.
# An apostrophe in front keeps them text, so text that starts with one needs another.
_NEEDS_APOSTROPHE = re.compile(r"[=+\-@'\s]|[\d.,eE]*\d$")


def csv_text(detections: Detections) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream)
    writer.writerow(COLUMNS)
    for image, name, score, corners in detections.rows():
        writer.writerow([protect(image), protect(name), score, *corners])
    # Without a byte order mark, Excel does not take the file for UTF-8.
    return "\N{BYTE ORDER MARK}" + stream.getvalue()


def read_csv(path: Path) -> Detections:
    """Columns are found by name, so they may be reordered, or stand among others."""
    return Detections.from_rows(_rows(path))


def _rows(path: Path) -> Iterator[Row]:
    def is_header(cells: list[str]) -> bool:
        return set(COLUMNS) <= set(map(str.lower, cells))

    header, table = read_table(path, is_header, ", ".join(COLUMNS), MAX_JSON_BYTES)
    pick = itemgetter(*map([name.lower() for name in header].index, COLUMNS))
    for line, cells in table:
        image, name, *values = pick(cells)
        try:
            score, *corners = numbers(values)
        except FileFault as error:
            raise FileFault(f"line {line}: {error}") from error
        yield image, name, score, corners


def protect(text: str) -> str:
    return f"'{text}" if _NEEDS_APOSTROPHE.match(text) else text
