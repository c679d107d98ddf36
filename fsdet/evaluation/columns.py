"""Grouping the rows of long columns."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def places_in_groups(groups: np.ndarray) -> np.ndarray:
    """For each row, how many rows of its group come before it."""
    order = np.argsort(groups, kind="stable")
    places, in_order = np.empty_like(order), groups[order]
    places[order] = np.arange(len(order)) - np.searchsorted(in_order, in_order)
    return places


def distinct(column: np.ndarray) -> tuple[list[str], np.ndarray]:
    """A column's values, and each row's position among them. `np.unique` sorts, which is slow."""
    starts_run = np.ones(len(column), dtype=bool)  # equal values mostly come in runs
    starts_run[1:] = column[1:] != column[:-1]
    values, positions = numbered(column[starts_run].tolist())
    return values, positions[starts_run.cumsum() - 1]


def numbered(values: Sequence[T]) -> tuple[list[T], np.ndarray]:
    """The values without repeats, and each one's position (N,) among those."""
    positions = {value: position for position, value in enumerate(dict.fromkeys(values))}
    return list(positions), np.fromiter(map(positions.__getitem__, values), int, len(values))
