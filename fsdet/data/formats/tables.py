"""CSV files as spreadsheets save them."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import MAX_SET_BYTES, read_text

_MAX_TITLE_ROWS = 50


def read_table(
    path: Path, is_header: Callable[[list[str]], bool], expected: str, limit: int = MAX_SET_BYTES
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """The header, and each row under it with its line's number and a cell for every column.

    The header shows the delimiter, and what stands above it is a title. `expected` names its
    columns for the message when no row passes `is_header`.
    """
    stream = io.StringIO(read_text(path, limit), newline="")
    for delimiter in ",;\t|":
        stream.seek(0)
        rows = _rows(stream, delimiter)
        for _, cells in islice(rows, _MAX_TITLE_ROWS):
            if is_header(cells):
                return cells, _under(cells, rows)
    raise FileFault(f"no row names the columns {expected}")


def _rows(stream: io.StringIO, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            # An apostrophe in front is how a spreadsheet is told to keep a cell as text.
            cells = [cell.strip().removeprefix("'") for cell in cells]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise FileFault(f"not valid CSV ({error})") from error


def _under(
    header: list[str], rows: Iterator[tuple[int, list[str]]]
) -> Iterator[tuple[int, list[str]]]:
    width = len(header)
    named = max(position for position, name in enumerate(header, 1) if name)
    for line, cells in rows:
        if any(cells[named:]):  # as where decimal commas have moved every later cell
            raise FileFault(f"line {line}: {len(cells)} cells, where the header has {named}")
        if cells != header:  # files joined end to end repeat it
            yield line, cells[:width] + [""] * (width - len(cells))
