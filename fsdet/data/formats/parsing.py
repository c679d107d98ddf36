"""From files to lines, names and numbers, for every format."""

import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from fsdet.data.formats.faults import FileFault

MAX_FILE_BYTES = 64 * 2**20
MAX_SET_BYTES = 256 * 2**20  # one XML or CSV file holds a whole dataset
MAX_JSON_BYTES = 2**30
MAX_COORDINATE = 1e7

# For signatures: a number, and what parts two fields of a line.
NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
GAP = r"[ \t,;]+"

_FLAGS = {"": False, "0": False, "false": False, "no": False}
_FLAGS |= {"1": True, "2": True, "true": True, "yes": True}


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise FileFault(f"larger than the limit of {limit // 2**20:,} MB")


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb", buffering=0) as stream:
            check_size(os.fstat(stream.fileno()).st_size, limit)
            return stream.read()
    except OSError as error:
        raise FileFault(f"cannot be read ({error.strerror})") from error


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FileFault("not UTF-8 text; save it as UTF-8") from error


def read_lines(path: Path) -> list[str]:
    """The lines that say something, stripped."""
    return [line for _, line in numbered_lines(path)]


def for_each_line(path: Path, parse: Callable[[str], None]) -> None:
    """Call `parse` on each line that says something; its errors gain the line's number."""
    for line_number, line in numbered_lines(path):
        try:
            parse(line)
        except FileFault as error:
            raise FileFault(f"line {line_number}: {error}") from error


def numbered_lines(path: Path, limit: int = MAX_FILE_BYTES) -> list[tuple[int, str]]:
    lines = (line.strip().strip(",;") for line in read_text(path, limit).splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def split_fields(line: str, at_least: int) -> list[str]:
    """A line's fields. Commas part them only where spaces and semicolons give too few."""
    fields = line.replace(";", " ").split()
    if "," in line:
        fields = [field.rstrip(",") for field in fields]
    return fields if len(fields) >= at_least else re.split(GAP, line)


def as_text(value: Any) -> str:
    """A value that should be a name: empty for a null, and `7` for 7.0."""
    if isinstance(value, str) and value.isascii():
        return value.strip()
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    # JSON can spell half of a character, which could never be printed.
    return "" if value is None else str(value).encode(errors="replace").decode().strip()


def numbers(values: Sequence[Any], limit: float = MAX_COORDINATE) -> list[float]:
    try:
        parsed = list(map(float, values))
    except (ValueError, TypeError, OverflowError):
        parsed = list(map(_typed_number, values))
    if math.hypot(*parsed) <= limit:  # which vouches for all of them at once
        return parsed
    for value in parsed:
        if not abs(value) <= limit:  # so NaN fails too
            raise FileFault(f"{value} is not a finite number within {limit:,.0f} of 0")
    return parsed


def whole_numbers(values: Sequence[Any]) -> list[int]:
    """Counts of pixels, which may be far larger than a coordinate."""
    texts = [str(value).strip().removesuffix(".0") for value in values]
    if wrong := [text for text in texts if not re.fullmatch(r"-?[0-9]{1,18}", text)]:
        raise FileFault(f"{wrong[0][:40]!r} is not a whole number")
    return list(map(int, texts))


def _typed_number(value: Any) -> float:
    text = "" if value is None else str(value).strip()
    if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise FileFault(f"the comma in {text!r} may mark decimals or thousands; use a point")
    try:
        return float(text.replace(",", "."))
    except ValueError as error:
        raise FileFault(f"{text[:40]!r} is not a number") from error


def flag(value: Any) -> bool:
    """A yes or no, such as `difficult`, which DOTA also sets to 2."""
    try:
        return bool(value) and _FLAGS[str(value).strip().lower().removesuffix(".0")]
    except KeyError as error:
        raise FileFault(f"{value!r} stands where 0 or 1 belongs") from error


def class_by_number(text: str, classes: Sequence[str], first: int) -> str:
    (number,) = numbers([text])
    if not number.is_integer() or not first <= number < first + len(classes):
        raise FileFault(f"class {text} is not one of {first} to {first + len(classes) - 1}")
    return classes[int(number) - first]
