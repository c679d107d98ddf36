"""Pixels: whole images and windows of large ones, as (height, width, 3) RGB bytes."""

import hashlib
import importlib.util
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin

from fsdet.data.records import Dataset, Record
from fsdet.errors import UserError

MAX_PIXELS = 30_000**2
# Pillow warns from 89 million pixels and refuses twice that; FAIR1M has 100 million.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS


class Window(NamedTuple):
    x: int
    y: int
    width: int
    height: int


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            # Pillow opens a 16-bit colour TIFF as RGB, and keeps only the high bytes.
            bits = getattr(image, "tag_v2", {}).get(TiffImagePlugin.BITSPERSAMPLE, (8,))
            if image.mode.startswith(("I", "F")) or max(bits) > 8:
                raise UserError(f"{path} has more than 8 bits a band. Convert it to 8-bit first.")
            yield image
    except FileNotFoundError:
        raise UserError(f"The image {path} does not exist.") from None
    except Image.DecompressionBombError:
        raise UserError(f"{path} has more than {MAX_PIXELS:,} pixels. Cut it into parts.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(
            f"{path} is not a readable image ({error}). fsdet reads 8-bit grey and colour ones."
        ) from error


def check_header(path: Path) -> None:
    with _opened(path):
        pass


def read_image(path: Path) -> np.ndarray:
    """The image as a viewer shows it, so after a JPEG's EXIF rotation."""
    with _opened(path) as image:
        if image.format in ("JPEG", "MPO"):
            ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_window(path: Path, window: Window) -> np.ndarray:
    """Part of an image. Of a colour TIFF, rasterio decodes only that part."""
    with _opened(path) as image:
        is_whole = window.width * window.height == image.width * image.height
        is_windowed = image.format == "TIFF" and image.mode in ("RGB", "RGBA")
    if is_whole:
        return read_image(path)
    if is_windowed and importlib.util.find_spec("rasterio"):
        return _read_tiff_window(path, window)
    x, y, width, height = window
    return _decoded_scene(path, path.stat().st_mtime_ns)[y : y + height, x : x + width]


@lru_cache(maxsize=4)
def _decoded_scene(path: Path, modified: int) -> np.ndarray:
    return read_image(path)


def _read_tiff_window(path: Path, window: Window) -> np.ndarray:
    import rasterio

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.open(path, driver="GTiff") as scene:
            bands = scene.read((1, 2, 3), window=rasterio.windows.Window(*window))
    return bands.transpose(1, 2, 0)


def image_digest(path: Path) -> str:
    """Names an image by its bytes, wherever it lies."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def check_images(dataset: Dataset) -> tuple[Dataset, list[str]]:
    """Decode every image, so that a bad one stops a run before it starts.

    Returns the dataset with the images' true sizes, which labels often get wrong, and digests.
    """
    with ThreadPoolExecutor(4) as pool:
        checked = list(pool.map(_check_image, dataset.records))
    records = [record for record, _ in checked]
    return replace(dataset, records=records), [digest for _, digest in checked]


def _check_image(record: Record) -> tuple[Record, str]:
    path = Path(record["file_name"])
    if not path.is_file():
        raise UserError(f"The image {path} does not exist. Say where the images are with --images.")
    height, width = read_image(path).shape[:2]
    if width != height and (record["width"], record["height"]) == (height, width):
        raise UserError(
            f"{path} is {width} x {height}, but was labelled as {height} x {width}. "
            "If it has an EXIF rotation that the labelling tool ignored, remove that tag."
        )
    return record | {"height": height, "width": width}, image_digest(path)
