"""Pixels: whole images and windows of large ones, as (height, width, 3) RGB bytes."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import numpy as np

from fsdet.data.photos import check_fits, is_turned, oriented, read_header, read_photo
from fsdet.data.raster_files import (
    driver_of,
    gdal_session,
    has_driver,
    is_plain_jpeg_2000,
    open_raster,
    raster_parts,
    stamp,
)
from fsdet.data.sources import ArraySource, RasterSource, Source, Window, alpha_band
from fsdet.data.stretch import STRETCH
from fsdet.data.transforms import resize
from fsdet.errors import UserError

Size = tuple[int, int]  # width and height

LARGE_PIXELS = 5000**2  # a larger image is read by window, if its format allows
_ONE_LARGE = threading.Lock()  # decoding takes several times the memory of its result


def image_size(path: Path) -> Size:
    """Width and height as a viewer shows them, so after an EXIF rotation."""
    driver = driver_of(path)
    if driver != "VRT":
        try:
            header = read_header(path)
            if header.orientation == 1 or header.is_turned or not _is_windowed(path):
                return header.width, header.height
        except UserError:  # as with most TIFFs of many bands
            if driver in ("PNG", "JPEG") or not has_driver(driver):
                raise
    raster_parts(path)
    with gdal_session(path), open_raster(path) as raster:
        return raster.width, raster.height


def has_bands(path: Path) -> bool:
    """Whether `bands` applies to the file. A photograph is always taken in its own colours."""
    return driver_of(path) not in (None, "PNG", "JPEG") and _is_windowed(path)


def band_count(image: Path | np.ndarray) -> int:
    """Of an array or a raster, less its transparency; 0 where `bands` does not apply."""
    if isinstance(image, np.ndarray):
        return np.atleast_3d(image).shape[2]
    if not has_bands(image):
        return 0
    with gdal_session(image), open_raster(image) as raster:
        return raster.count - bool(alpha_band(image, [tag.name for tag in raster.colorinterp]))


def is_deep(image: Path | np.ndarray, bands: Sequence[int] = ()) -> bool:
    """Whether `stretch` applies to the image, as it does to all but bytes and palettes."""
    if isinstance(image, np.ndarray):
        return image.dtype != np.uint8
    if not _is_windowed(image):
        return False
    with closing(RasterSource(image, bands if has_bands(image) else ())) as source:
        return source.is_deep


def open_image(
    image: Path | np.ndarray, bands: Sequence[int] = (), stretch: Sequence[float] = STRETCH
) -> closing[Source]:
    """For a `with` block. `bands` count from 1, and `stretch` is for more than 8 bits.

    `stretch` is two percentiles, or the numbers of a `Stretch`.
    """
    if isinstance(image, np.ndarray):
        return closing(ArraySource(image, bands, stretch))
    if not _is_windowed(image):
        return closing(ArraySource(_decoded(image, stamp(image))))
    bands = tuple(bands) if has_bands(image) else ()
    if is_turned(image):
        return closing(ArraySource(_turned(image, stamp(image), bands, tuple(stretch))))
    return closing(RasterSource(image, bands, stretch))


def check_header(path: Path, bands: Sequence[int] = ()) -> Size:
    """The image's size, once all but its pixels is known to be in order."""
    size = image_size(path)
    if _is_windowed(path):
        RasterSource(path, bands if has_bands(path) else ()).close()
    else:
        check_fits(path, *size)
    return size


def read_image(
    image: Path | np.ndarray,
    bands: Sequence[int] = (),
    stretch: Sequence[float] = STRETCH,
    max_side: int = 0,
) -> np.ndarray:
    """The whole image as a viewer shows it, reduced to `max_side` if that is given."""
    with open_image(image, bands, stretch) as source:
        whole = Window(0, 0, source.width, source.height)
        scale = min(1, max_side / max(whole)) if max_side else 1
        size = max(1, round(whole.width * scale)), max(1, round(whole.height * scale))
        check_fits(image if isinstance(image, Path) else "The array", *size)
        return next(read_windows(source, [(whole, size)]))


def read_window(
    path: Path,
    window: Window,
    bands: Sequence[int] = (),
    stretch: Sequence[float] = STRETCH,
    size: Size | None = None,
) -> np.ndarray:
    """Part of an image under the whole scene's stretch, resized to `size` if that is given."""
    with open_image(path, bands, stretch) as source:
        return next(read_windows(source, [(window, size or window[2:])]))


def read_windows(source: Source, wanted: Sequence[tuple[Window, Size]]) -> Iterator[np.ndarray]:
    """Each window at its size, without ever holding a large one unreduced.

    Windows side by side in a striped file are read together, so that no row is decoded for each.
    """
    if not source.is_striped:
        rows = [[item] for item in wanted]
    else:
        rows = [list(row) for _, row in groupby(wanted, lambda item: (item[0].y, item[0].height))]
    for row in rows:
        parts = _narrowed(source, row)
        for _, size in row:
            yield resize(parts.pop(0), size)


def _narrowed(source: Source, row: list[tuple[Window, Size]]) -> list[np.ndarray]:
    """Windows at their final width. Pillow resizes across first, so strips change no pixel."""
    left, right = min(w.x for w, _ in row), max(w.x + w.width for w, _ in row)
    span = row[0][0]._replace(x=left, width=right - left)
    strips = list(span.strips())
    if len(row) == len(strips) == 1:
        return [source.read(span)]
    parts = [np.empty((span.height, size[0], 3), np.uint8) for _, size in row]
    for strip in strips:
        pixels, top = source.read(strip), strip.y - span.y
        for part, (window, size) in zip(parts, row, strict=True):
            piece = pixels[:, window.x - left : window.x - left + window.width]
            part[top : top + strip.height] = resize(piece, (size[0], strip.height))
    return parts


def _is_windowed(path: Path) -> bool:
    """Whether GDAL reads the file. If not, Pillow decodes it whole."""
    driver = driver_of(path)
    if driver == "VRT":
        raster_parts(path)
        return True
    try:
        header = read_header(path)
    except UserError:
        if has_driver(driver):
            return True
        raise
    if driver == "JP2OpenJPEG" and not has_driver(driver) and not is_plain_jpeg_2000(path):
        raster_parts(path)  # names the missing driver
    if header.is_deep:
        if driver is None:
            raise UserError(f"{path} has more than 8 bits a band. Save it as a TIFF.")
        return True
    is_small_photo = driver in ("PNG", "JPEG") and header.width * header.height <= LARGE_PIXELS
    is_whole = header.is_turned or is_small_photo or not header.is_streamable
    return not is_whole and has_driver(driver)


@lru_cache(maxsize=4)
def _decoded(path: Path, changed: tuple[int, int]) -> np.ndarray:
    width, height = image_size(path)
    with _ONE_LARGE if width * height > LARGE_PIXELS else nullcontext():
        pixels = read_photo(path)
    pixels.flags.writeable = False
    return pixels


@lru_cache(maxsize=4)
def _turned(
    path: Path, changed: tuple[int, int], bands: tuple[int, ...], stretch: tuple[float, ...]
) -> np.ndarray:
    """A TIFF that is too deep for Pillow, with the orientation that GDAL ignores."""
    with closing(RasterSource(path, bands, stretch)) as source:
        check_fits(path, source.width, source.height)
        whole = Window(0, 0, source.width, source.height)
        pixels = next(read_windows(source, [(whole, whole[2:])]))
    return oriented(pixels, read_header(path).orientation)
