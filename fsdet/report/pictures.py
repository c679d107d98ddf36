"""Boxes drawn on images. Every picture is an RGB array, (H, W, 3) uint8."""

import colorsys
import unicodedata
import zlib
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageDraw, ImageFont

from fsdet.data.names import class_key
from fsdet.data.photos import DRAWN_BY
from fsdet.errors import UserError
from fsdet.evaluation.detections import hulls
from fsdet.files import atomic_write

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")

_SUBPIXEL_BITS = 4
_INK = (16, 16, 16)
_PAPER = (255, 255, 255)
_COLOUR_SEED = 16050  # keeps the hues of the demo's classes apart, and those of NWPU's
_MOST_LABELS = 1000  # each is placed against every object
_GAP = 6  # pixels between panels


def class_colour(name: str) -> tuple[int, int, int]:
    """A bright colour that depends only on the class, so that it is the same in every picture."""
    digest = zlib.crc32(class_key(name).encode(), _COLOUR_SEED)
    hue, saturation = digest % 360 / 360, (0.45, 0.7)[digest // 360 % 2]
    red, green, blue = (round(255 * value) for value in colorsys.hsv_to_rgb(hue, saturation, 1))
    return red, green, blue


def draw(
    image: np.ndarray,
    polygons: np.ndarray,
    names: Sequence[str],
    scores: Sequence[float] | np.ndarray | None = None,
    highlight: Collection[str] = (),
) -> np.ndarray:
    """A copy of `image` with `polygons` (N, 4, 2) outlined and labelled.

    The classes in `highlight` get a heavier line and the first pick of places for labels, then
    the best scores do. A label that would cover another object or label is left out, unless it
    is its class's first.
    """
    import cv2

    picture = np.array(image, order="C")
    polygons = np.asarray(polygons, dtype=float).reshape(-1, 4, 2)
    scale = max(1, round(max(image.shape[:2]) / 1200))
    highlighted_keys = {class_key(name) for name in highlight}
    highlighted = [class_key(name) in highlighted_keys for name in names]
    order = sorted(
        range(len(polygons)),
        key=lambda i: (not highlighted[i], 0 if scores is None else -scores[i]),
    )
    # OpenCV puts whole numbers at the centres of pixels; polygons put them at the corners.
    outlines = np.round((polygons - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    for i in reversed(order):
        width = scale + highlighted[i]
        colour = class_colour(names[i])
        cv2.polylines(picture, [outlines[i]], True, colour, width, cv2.LINE_AA, _SUBPIXEL_BITS)

    canvas = Image.fromarray(picture)
    corners = polygons.round()
    occupied = hulls(corners)
    labelled = set()
    for rank, i in enumerate(order):
        if rank >= _MOST_LABELS and names[i] in labelled:
            continue
        text = names[i] if scores is None else f"{names[i]} {scores[i]:.2f}"
        tag = _tag(text, 11 * scale, class_colour(names[i]))
        place, covered = _best_place(tag.size, corners[i], occupied, canvas.size)
        if not covered or names[i] not in labelled:
            canvas.paste(tag, (int(place[0]), int(place[1])))
            occupied = np.vstack([occupied, place])
            labelled.add(names[i])
    return np.array(canvas)


def side_by_side(panels: Mapping[str, np.ndarray]) -> np.ndarray:
    """The pictures in a row, each under its title."""
    height = max(panel.shape[0] for panel in panels.values())
    font_size = max(13, height // 32)
    columns = []
    for title, panel in panels.items():
        tag = _tag(title, font_size, _PAPER)
        top = tag.height + _GAP
        column = Image.new("RGB", (max(panel.shape[1], tag.width) + _GAP, top + height), _PAPER)
        column.paste(tag, (0, _GAP // 2))
        column.paste(Image.fromarray(panel), (0, top))
        columns.append(np.asarray(column))
    return np.hstack(columns)[:, :-_GAP].copy()


def save_picture(picture: np.ndarray, path: Path, *, is_drawn_on: bool = False) -> None:
    """Write `picture` as the suffix says. `predict` passes over one that is marked as drawn on."""
    suffix = path.suffix.lower()
    if suffix not in PICTURE_SUFFIXES:
        raise UserError(f"{path} is not a picture's name. End it in {', '.join(PICTURE_SUFFIXES)}.")
    tags = Image.Exif()
    tags[ExifTags.Base.Software] = DRAWN_BY
    mark = {"exif": tags} if is_drawn_on else {}
    with atomic_write(path) as stream:
        kind = Image.registered_extensions()[suffix]
        Image.fromarray(picture).save(stream, kind, quality=92, **mark)


def _best_place(
    size: tuple[int, int], corners: np.ndarray, occupied: np.ndarray, canvas_size: tuple[int, int]
) -> tuple[np.ndarray, bool]:
    """The box at one of `corners` that covers least of `occupied` (M, 4), and if it covers any."""
    width, height = size
    corners = corners[np.lexsort(corners.T)]  # so that ties go to the top, then the left
    (left, top), (right, bottom) = corners[corners.argmin(axis=0)], corners[corners.argmax(axis=0)]
    starts = np.array(
        [
            (max(left[0], top[0] - width // 2), top[1] - height),
            (max(left[0], bottom[0] - width // 2), bottom[1]),
            right,
            (left[0] - width, left[1]),
        ]
    )
    starts = np.minimum(starts, np.subtract(canvas_size, size)).clip(min=0)
    places = np.hstack([starts, starts + size])
    # Lying on an object many times its own size, such as a harbour, a label hides little.
    small = occupied[(occupied[:, 2:] - occupied[:, :2]).prod(axis=1) < 12 * width * height]
    near = np.maximum(places[:, None, :2], small[:, :2])
    far = np.minimum(places[:, None, 2:], small[:, 2:])
    covered = (far - near).clip(min=0).prod(axis=2).sum(axis=1)
    return places[covered.argmin()], bool(covered.min())


def _tag(text: str, font_size: int, colour: tuple[int, int, int]) -> Image.Image:
    font = _font(font_size)
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    tag = Image.new("RGB", (round(font.getlength(text)) + 4, round(font_size * 1.2)), colour)
    ImageDraw.Draw(tag).text((2, tag.height / 2), text, _INK, font, anchor="lm")
    return tag


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        return ImageFont.load_default(size)  # always there, but it has only ASCII
