"""DOTA: a line an object, as four corners, a class name and an optional `difficult`."""

import re
from pathlib import Path

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import GAP, NUMBER, flag, for_each_line, numbers, split_fields

# Metadata such as `gsd:0.25`, a comment, or a row of column names.
_HEADER = re.compile(r"[a-z_ ]+:|#|x1\b", re.IGNORECASE)
# Anything else at the end of a line belongs to the name, as in `Boeing 737`.
_FLAG = re.compile(r"[012](\.0)?|true|false", re.IGNORECASE)
_SCORE = re.compile(r"0\.\d*[1-9]\d*|1\.00+")  # of a detection, in the place of `difficult`


class Dota(LabelFormat):
    name = "DOTA"
    suffixes = (".txt",)
    signature = re.compile(
        rf"^[ \t]*(?:{NUMBER}{GAP}){{8}}(?:[\d_-]*[a-zA-Z?]|\d+{GAP}[012]\s*$)", re.M
    )
    boxes = "oriented"

    def read(self, path: Path) -> list[ImageLabels]:
        labels = ImageLabels()
        for_each_line(path, lambda line: _add_object(labels, line))
        return [labels]


def _add_object(labels: ImageLabels, line: str) -> None:
    if _HEADER.match(line):
        return
    fields = split_fields(line, at_least=9)
    if len(fields) < 9:
        raise FileFault("expected x1 y1 x2 y2 x3 y3 x4 y4 class difficult")
    words = fields[8:]
    if len(words) > 1 and _SCORE.fullmatch(words[-1]):
        words.pop()
    difficult = len(words) > 1 and _FLAG.fullmatch(words[-1]) is not None and flag(words.pop())
    labels.add_polygon(" ".join(words), numbers(fields[:8]), difficult)
