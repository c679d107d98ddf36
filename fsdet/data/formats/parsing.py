"""From files to lines, elements and numbers, for every format."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from lxml import etree

from fsdet.errors import UserError

T = TypeVar("T")

MAX_FILE_BYTES = 64 * 2**20
MAX_JSON_BYTES = 2**30  # one file holds a whole dataset
MAX_COORDINATE = 1e7

# For signatures: a number, and what parts two fields of a line.
NUMBER = r"[-+]?(?:\d+(?:[.,]\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
GAP = r"[ \t,;]+"

_XML_PARSER = etree.XMLParser(
    resolve_entities=False, remove_comments=True, remove_pis=True, remove_blank_text=True
)
_FLAGS = {"": False, "0": False, "false": False, "no": False}
_FLAGS |= {"1": True, "2": True, "true": True, "yes": True}


class FileFault(Exception):
    """What is wrong inside a file. Whoever opened the file adds its name."""


def parse_file(path: Path, parse: Callable[[Path], T]) -> T:
    """`parse(path)`, for a file without which nothing can go on."""
    try:
        return parse(path)
    except FileFault as error:
        raise UserError(f"{path}: {error}.") from error


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise FileFault(f"larger than the limit of {limit // 2**20:,} MB")
        return path.read_bytes()
    except OSError as error:
        raise FileFault(f"cannot be read ({error.strerror})") from error


def read_lines(path: Path) -> list[str]:
    """The lines that say something, stripped."""
    return [line for _, line in _numbered_lines(path)]


def for_each_line(path: Path, parse: Callable[[str], None]) -> None:
    """Call `parse` on each line that says something; its errors gain the line's number."""
    for line_number, line in _numbered_lines(path):
        try:
            parse(line)
        except FileFault as error:
            raise FileFault(f"line {line_number}: {error}") from error


def _numbered_lines(path: Path) -> list[tuple[int, str]]:
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FileFault("not UTF-8 text; save it as UTF-8") from error
    lines = (line.strip().strip(",;") for line in text.splitlines())
    return [(number, line) for number, line in enumerate(lines, 1) if line]


def split_fields(line: str, at_least: int) -> list[str]:
    """A line's fields. Commas part them only where spaces and semicolons give too few."""
    fields = [field.rstrip(",") for field in line.replace(";", " ").split()]
    return fields if len(fields) >= at_least else re.split(GAP, line)


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path, MAX_JSON_BYTES))
    except (ValueError, RecursionError) as error:
        raise FileFault(f"not valid JSON ({error})") from error


def read_xml(path: Path) -> etree._Element:
    """The file's <annotation> element."""
    try:
        root = etree.fromstring(read_bytes(path).lstrip(), _XML_PARSER)
    except etree.XMLSyntaxError as error:
        raise FileFault(f"not valid XML ({error.msg})") from error
    if root.getroottree().docinfo.internalDTD is not None:
        raise FileFault("XML with a DOCTYPE or entities is refused; remove the DOCTYPE")
    if root.tag != "annotation":
        raise FileFault(f"starts with <{root.tag}>, where a label file has <annotation>")
    return root


def numbers(values: Sequence[Any]) -> list[float]:
    try:
        parsed = list(map(float, values))
    except (ValueError, TypeError, OverflowError):
        parsed = list(map(_typed_number, values))
    for value in parsed:
        if not -MAX_COORDINATE <= value <= MAX_COORDINATE:  # so NaN fails too
            raise FileFault(f"{value} is not a finite number within {MAX_COORDINATE:,.0f} of 0")
    return parsed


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
