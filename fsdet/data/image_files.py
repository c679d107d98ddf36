"""What an image's name and header tell, without its pixels."""

import os
import re
import unicodedata
from pathlib import Path

from fsdet.errors import UserError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".jp2", ".vrt")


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


def exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 - as above


def original_stem(stem: str) -> str:
    """Without the eight hex digits that Label Studio puts before the name of an upload."""
    return re.sub(r"^[0-9a-f]{8}(-|__)", "", stem)


def exif_orientation(path: Path) -> int:
    """A photo's orientation tag, from 1 to 8. From 5 on, width and height change places."""
    from PIL import ExifTags, Image

    try:
        with Image.open(path, formats=("JPEG", "TIFF")) as image:
            orientation = image.getexif().get(ExifTags.Base.Orientation)
    except (OSError, ValueError, SyntaxError):
        return 1
    return int(orientation) if orientation and orientation in range(1, 9) else 1


def read_size(path: Path) -> tuple[int, int]:
    """`imagery.image_size`, for a reader that collects faults."""
    from fsdet.data.formats.faults import FileFault
    from fsdet.data.imagery import image_size

    try:
        return image_size(path)
    except UserError as error:
        cause = str(error).removeprefix(f"{path} ").removeprefix("is ").removesuffix(".")
        raise FileFault(cause) from error
