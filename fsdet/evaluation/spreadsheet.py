"""Detections as CSV, for a spreadsheet and back from one."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from fsdet.data.formats.parsing import MAX_JSON_BYTES, FileFault, numbers, read_bytes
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
    try:
        return Detections.from_rows(_rows(read_bytes(path, MAX_JSON_BYTES).decode("utf-8-sig")))
    except UnicodeDecodeError as error:
        raise FileFault("not UTF-8 text; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise FileFault(f"not valid CSV ({error})") from error


def _rows(text: str) -> Iterator[Row]:
    header = re.search(r"""[,;\t][ "]*[xy][1-4]\b""", text, re.IGNORECASE)
    delimiter = header[0][0] if header else ","
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    # Whatever stands above the header is a title.
    for cells in reader:
        names = [cell.strip().lower() for cell in cells]
        if set(COLUMNS) <= set(names):
            break
    else:
        raise FileFault(f"no row names the columns {', '.join(COLUMNS)}")
    positions = [names.index(column) for column in COLUMNS]

    for cells in reader:
        if not "".join(cells).strip():
            continue
        try:
            if len(cells) <= max(positions) or "".join(cells[len(names) :]).strip():
                raise FileFault(f"{len(cells)} cells, where the header has {len(names)}")
            image, name, *values = (cells[position] for position in positions)
            score, *corners = numbers(values)
        except FileFault as error:
            raise FileFault(f"line {reader.line_num}: {error}") from error
        yield _restore(image), _restore(name), score, corners


def protect(text: str) -> str:
    return f"'{text}" if _NEEDS_APOSTROPHE.match(text) else text


def _restore(cell: str) -> str:
    return cell.strip().removeprefix("'")
