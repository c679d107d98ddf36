"""From the entries of a result file to columns, many entries at a time."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from fsdet.data.formats.faults import FileFault, within
from fsdet.data.formats.parsing import numbers
from fsdet.evaluation.detections import Detections

Convert = Callable[[list[Any]], Detections]

_BATCH = 1024  # so that the entries stay in the processor's cache


class Batches:
    """Calls `convert` as entries come in. A fault says which `unit`, such as "line", has it."""

    def __init__(self, convert: Convert, unit: str) -> None:
        self._convert, self._unit = convert, unit
        self._waiting: dict[int, Any] = {}
        self._parts: list[Detections] = []

    def add(self, number: int, entry: Any) -> None:
        self._waiting[number] = entry
        if len(self._waiting) == _BATCH:
            self._convert_waiting()

    def finish(self) -> Detections:
        if self._waiting:
            self._convert_waiting()
        return Detections.concatenate(self._parts)

    def _convert_waiting(self) -> None:
        try:
            self._parts.append(self._convert(list(self._waiting.values())))
        except FileFault:
            for number, entry in self._waiting.items():
                with within(f"{self._unit} {number}"):
                    self._parts.append(self._convert([entry]))
        self._waiting.clear()


def convert_lines(lines: Iterable[tuple[int, Any]], convert: Convert) -> Detections:
    batches = Batches(convert, "line")
    for number, line in lines:
        batches.add(number, line)
    return batches.finish()


def number_table(rows: Sequence[Sequence[Any]], width: int) -> np.ndarray:
    """(N, width) floats. Raises ValueError where a row has another length."""
    if set(map(len, rows)) - {width}:
        raise ValueError(f"a row does not hold {width} values")
    values = numbers(list(chain.from_iterable(rows)))
    return np.fromiter(values, float, len(values)).reshape(-1, width)
