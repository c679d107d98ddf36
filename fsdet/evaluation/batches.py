"""From the entries of a result file to columns, many entries at a time."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from fsdet.data.formats.faults import FileFault, within
from fsdet.data.formats.parsing import numbers
from fsdet.evaluation.detections import Detections

_BATCH = 2048  # so that the entries stay in the processor's cache


def in_batches(
    entries: Iterable[tuple[int, Any]], convert: Callable[[list[Any]], Detections], unit: str
) -> Detections:
    """`convert` over numbered entries. A fault says which `unit`, such as "line", has it."""
    parts, entries = [], iter(entries)
    while batch := list(islice(entries, _BATCH)):
        try:
            parts.append(convert([entry for _, entry in batch]))
        except FileFault:
            for number, entry in batch:
                with within(f"{unit} {number}"):
                    parts.append(convert([entry]))
    return Detections.concatenate(parts)


def number_table(rows: Sequence[Sequence[Any]], width: int) -> np.ndarray:
    """(N, width) floats. Raises ValueError where a row has another length."""
    if set(map(len, rows)) - {width}:
        raise ValueError(f"a row does not hold {width} values")
    values = numbers(list(chain.from_iterable(rows)))
    return np.fromiter(values, float, len(values)).reshape(-1, width)
