"""What an image's name and header tell, without its pixels."""

import os
import re
import unicodedata
from pathlib import Path

from PIL import ExifTags, Image

from fsdet.data.formats.parsing import FileFault

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jp2", ".vrt")
_QUARTER_TURNS = (5, 6, 7, 8)  # of EXIF's orientations


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_image_folder(name: str) -> bool:
    """Whether datasets keep images under such a name: `images`, `JPEGImages-test`, `img`."""
    return re.match(r"(jpeg|png|positive )?(images?|imgs?)\b", name.lower()) is not None


def image_stem(name: str) -> str:
    """The stem of an image as lists and labels name it: with or without folders and suffix."""
    name = name.replace("\\", "/").rpartition("/")[2]
    return name.rpartition(".")[0] if is_image(name) else name


def stem_key(stem: str) -> str:
    """What a stem keeps on its way through Windows and macOS, which alter case and accents."""
    return unicodedata.normalize("NFC", stem).lower()


def image_exists(path: str | Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - pathlib raises on a name as long as a URL


def image_size(path: Path) -> tuple[int, int]:
    """Width and height as a viewer shows them, so after a JPEG's EXIF rotation."""
    # Pillow's limit guards decoding, and would refuse the header of a large scene.
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path) as image:
            is_jpeg = image.format in ("JPEG", "MPO")
            if is_jpeg and image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS:
                return image.height, image.width
            return image.size
    except (OSError, ValueError, SyntaxError) as error:
        raise FileFault("not a readable image") from error
    finally:
        Image.MAX_IMAGE_PIXELS = limit
