"""Which of a dataset's images a detection names."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from fsdet.data.image_files import image_stem, stem_key
from fsdet.data.records import Record
from fsdet.errors import UserError
from fsdet.evaluation.columns import distinct
from fsdet.evaluation.detections import Detections


def image_positions(detections: Detections, records: Sequence[Record], source: str) -> np.ndarray:
    """(N,) int: the position in `records` of each detection's image."""
    names, rows = distinct(detections.images)
    return np.array(_find_images(names, records, source), dtype=int)[rows]


def names_a_record(detections: Detections, records: Sequence[Record]) -> np.ndarray:
    """(N,) bool: whether each detection's image is among `records`."""
    names, rows = distinct(detections.images)
    return np.array(list(map(bool, _candidates(names, records).values())), dtype=bool)[rows]


def _candidates(names: Sequence[str], records: Sequence[Record]) -> dict[str, list[int]]:
    """The positions in `records` that each name fits: an image's id, path, file name or stem.

    A path belongs to the record whose own path ends most like it, so data may have moved.
    """
    by_id = {record["image_id"]: position for position, record in enumerate(records)}
    if all(name in by_id for name in names):
        return {name: [by_id[name]] for name in names}

    by_ending = defaultdict(list)
    for position, record in enumerate(records):
        for ending in _endings(record["file_name"]):
            by_ending[ending].append(position)

    def candidates(name: str) -> list[int]:
        if name in by_id:
            return [by_id[name]]
        return next((by_ending[end] for end in _endings(name) if end in by_ending), [])

    return {name: candidates(name) for name in names}


def _find_images(names: Sequence[str], records: Sequence[Record], source: str) -> list[int]:
    """The one position in `records` of each name."""
    found = _candidates(names, records)
    if unknown := [name for name in names if not found[name]]:
        raise UserError(
            f"{source} lacks {len(unknown)} of the {len(names)} images with detections, such as "
            f"{unknown[0]!r}. Choose the --data and --subset that the detections were made on."
        )
    claimed: dict[int, str] = {}
    for name, (position, *others) in found.items():
        if others:
            raise UserError(
                f"The detections' image {name!r} could be {records[position]['file_name']} or "
                f"{records[others[0]]['file_name']}. Name images with their folders."
            )
        rival = claimed.setdefault(position, name)
        if rival != name and not (_is_ending(name, rival) or _is_ending(rival, name)):
            raise UserError(
                f"The detections' images {rival!r} and {name!r} both fit "
                f"{records[position]['file_name']}. Keep only the detections on {source}."
            )
    return [found[name][0] for name in names]


def _is_ending(short: str, long: str) -> bool:
    return _endings(short)[0] in _endings(long)


def _endings(path: str) -> list[tuple[str, ...]]:
    """From the longest down: `a/B.jpg` gives (a, b.jpg), (a, b), (b.jpg,) and (b,)."""
    file = PurePosixPath(stem_key(path).replace("\\", "/"))
    folders = file.parent.parts
    return [
        (*folders[start:], name)
        for start in range(len(folders) + 1)
        for name in (file.name, image_stem(file.name))
    ]
