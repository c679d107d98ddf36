"""Trying a dataset's images before a run, and naming each by its bytes."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fsdet.data import imagery
from fsdet.data.label_checks import size_problem
from fsdet.data.raster_files import (
    driver_of,
    raster_parts,
)
from fsdet.data.records import Dataset, Record
from fsdet.data.sources import Window
from fsdet.errors import UserError

_LARGE_BYTES, _PROBES, _PROBE_BYTES = 2**28, 1024, 2**14  # a larger file's digest is of samples

Bands = Sequence[int] | Callable[[Path], Sequence[int]]  # for all files, or for each


def image_digest(path: Path) -> str:
    """Names an image by its bytes, wherever it lies. A VRT's include those of its sources."""
    digest = hashlib.sha256()
    for part in raster_parts(path) if driver_of(path) == "VRT" else [path]:
        size = part.stat().st_size
        with part.open("rb") as stream:
            if size <= _LARGE_BYTES:
                hashlib.file_digest(stream, lambda: digest)
                continue
            digest.update(str(size).encode())
            for start in np.linspace(0, size - _PROBE_BYTES, _PROBES):
                stream.seek(int(start))
                digest.update(stream.read(_PROBE_BYTES))
    return digest.hexdigest()[:16]


def check_images(dataset: Dataset, bands: Bands = ()) -> tuple[Dataset, list[str]]:
    """Decode every image, or the end of a large one, so that a bad one stops a run early.

    Returns the dataset with the images' true sizes, which labels often get wrong, and digests.
    """
    with ThreadPoolExecutor(4) as pool:
        checked = list(pool.map(partial(_check_image, bands=bands), dataset.records))
    records = [record for record, _ in checked]
    return replace(dataset, records=records), [digest for _, digest in checked]


def _check_image(record: Record, bands: Bands) -> tuple[Record, str]:
    path = Path(record["file_name"])
    if not path.is_file():
        raise UserError(f"The image {path} does not exist. Say where the images are with --images.")
    with imagery.open_image(path, bands(path) if callable(bands) else bands) as source:
        width, height = source.width, source.height
        is_large = width * height > imagery.LARGE_PIXELS
        tried = Window(width - 1, height - 1, 1, 1) if is_large else Window(0, 0, width, height)
        for strip in tried.strips():
            source.read(strip)
    if (problem := size_problem(record, width, height)) and problem.fatal:
        raise UserError(f"{problem.file}: {problem.message}.")
    return record | {"height": height, "width": width}, image_digest(path)
