"""Ordinary 8-bit images, which Pillow decodes whole."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin

from fsdet.data.raster_files import MAX_SIDE
from fsdet.data.remembering import remembered
from fsdet.errors import UserError

MAX_PIXELS = 30_000**2  # of an image that is held whole
# Pillow would refuse even the header of a large scene. `check_fits` guards decoding.
Image.MAX_IMAGE_PIXELS = MAX_SIDE**2

# Pillow complains of TIFFs whose header alone it is asked for, and which GDAL then reads.
logging.getLogger("PIL.TiffImagePlugin").addFilter(
    lambda record: not record.getMessage().startswith("More samples per pixel")
)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")

DRAWN_BY = "fsdet detections"  # the Software tag of a picture on which boxes were drawn
_GEO_KEYS = 34735  # the TIFF tag that makes a GeoTIFF
_QUARTER_TURNS = (5, 6, 7, 8)  # of EXIF's orientations


class Header(NamedTuple):
    width: int  # as a viewer shows it
    height: int
    is_deep: bool  # more than 8 bits a band, which Pillow would cut off
    orientation: int  # EXIF's, from 1 to 8, which GDAL ignores
    is_streamable: bool  # GDAL gives the same colours, without holding the whole image
    is_geotiff: bool
    is_drawn_on: bool  # a picture that `predict`, `inspect` or `demo` drew

    @property
    def is_turned(self) -> bool:
        """Whether the orientation applies. A GeoTIFF's pixels must stay on their grid."""
        return self.orientation in range(2, 9) and not self.is_geotiff


@remembered
def read_header(path: Path) -> Header:
    with _opened(path) as image:
        tags, (width, height) = getattr(image, "tag_v2", {}), image.size
        orientation = tags.get(ExifTags.Base.Orientation, 1)  # Pillow applies a TIFF's by itself
        if _is_jpeg(image):
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
            if orientation in _QUARTER_TURNS:
                width, height = height, width
        is_deep = (
            image.mode.startswith(("I", "F"))
            or max(tags.get(TiffImagePlugin.BITSPERSAMPLE, (8,))) > 8
            or (image.format == "PNG" and ";16" in str(image.tile[0][3]))
        )
        is_streamable = image.mode not in ("1", "CMYK", "LAB") and "progressive" not in image.info
        is_drawn_on = tags.get(ExifTags.Base.Software) == DRAWN_BY or (
            DRAWN_BY.encode() in image.info.get("exif", b"")
        )
        return Header(
            width, height, is_deep, orientation, is_streamable, _GEO_KEYS in tags, is_drawn_on
        )


def is_turned(path: Path) -> bool:
    """Whether an orientation tag makes the pixels that are read differ from those stored."""
    return (header := _header_if_any(path)) is not None and header.is_turned


def is_drawn_on(path: Path) -> bool:
    """Whether the file is a picture that `predict`, `inspect` or `demo` drew."""
    return (header := _header_if_any(path)) is not None and header.is_drawn_on


def _header_if_any(path: Path) -> Header | None:
    try:
        return read_header(path)
    except UserError:  # a VRT, a TIFF of many bands, or a fault that reading it will name
        return None


def read_photo(path: Path) -> np.ndarray:
    """(height, width, 3) RGB bytes as a viewer shows them. What is transparent is black."""
    with _opened(path) as image:
        check_fits(path, *image.size)
        if _is_jpeg(image):
            ImageOps.exif_transpose(image, in_place=True)
        if image.has_transparency_data:
            pixels = np.asarray(image.convert("RGBA"))
            return pixels[..., :3] * (pixels[..., 3:] > 0)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def oriented(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """RGB bytes as they are stored, turned as an orientation tag asks."""
    image = Image.fromarray(pixels)
    image.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image)


def check_fits(name: Path | str, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UserError(
            f"{name} has more than {MAX_PIXELS:,} pixels, and would be held whole. "
            "Save it as a GeoTIFF and set INPUT.TILE.SIZE, or cut it into parts."
        )


def _is_jpeg(image: Image.Image) -> bool:
    return image.format in ("JPEG", "MPO")


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    try:
        with Image.open(path) as image:
            if image.format == "EPS":  # Pillow would hand it to Ghostscript
                raise ValueError("it is a PostScript program")
            yield image
    except Image.DecompressionBombError:
        raise UserError(f"{path} has more than {MAX_SIDE:,} pixels a side.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise UserError(f"{path} is not a readable image ({error}).") from error
