"""Labels drawn on their images, so that a wrong angle or offset shows before training."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fsdet.data.image_files import image_exists
from fsdet.data.imagery import image_size, read_window
from fsdet.data.polygons import box_corners, object_polygons
from fsdet.data.records import BoxKindName, Dataset, Record
from fsdet.data.sources import Window
from fsdet.errors import UserError
from fsdet.evaluation.detections import hulls
from fsdet.progress import progress_bar
from fsdet.report.pictures import draw, save_picture

log = logging.getLogger(__name__)

MAX_PICTURES = 300
_MAX_SIDE = 2048  # a larger image is shown as crops around its labels
_CELL, _MARGIN, _MIN_CROP = 1024, 64, 512  # labels whose centres share a cell share a crop
_ENLARGE_TO = 800


def drawable(dataset: Dataset) -> list[Record]:
    """The records whose boxes are in pixels, and whose images can be opened."""
    return [r for r in dataset.records if "unplaced" not in r and _opens(Path(r["file_name"]))]


def _opens(image: Path) -> bool:
    try:
        return image_exists(image) and bool(image_size(image))
    except UserError:
        return False


def draw_labels(dataset: Dataset, folder: Path, bands: Sequence[int] = ()) -> list[Path]:
    """Write pictures of the labelled images, or of an even sample of them, and list them."""
    if not dataset.records:
        raise UserError(f"{dataset.source} has no labelled image to draw on.")
    if not (records := drawable(dataset)):
        raise UserError(
            f"The images of {dataset.source} are absent, such as "
            f"{dataset.records[0]['file_name']}. Pass --images the folder that holds them."
        )
    labelled = [record for record in records if record["annotations"] or "background" in record]
    views = [
        (record, window)
        for record in _sample(labelled or records)
        for window in _windows(record, dataset.boxes)
    ]
    if max(len(labelled), len(views)) > MAX_PICTURES:
        log.info("Drawing an even sample of %d pictures; --subset narrows the data.", MAX_PICTURES)
    paths: list[Path] = []
    for record, window in progress_bar(_sample(views), desc="Drawing", unit="picture"):
        paths.append(_free_path(folder, record, window, paths))
        save_picture(_picture(record, dataset.boxes, window, bands), paths[-1], is_drawn_on=True)
    return paths


def _sample(items: list) -> list:
    count = min(len(items), MAX_PICTURES)
    return [items[step * len(items) // count] for step in range(count)]


def _shapes(record: Record, boxes: BoxKindName) -> tuple[np.ndarray, np.ndarray]:
    """Corners (N, 4, 2) and names (N,) of the objects, and of the ground marked as background."""
    objects, background = record["annotations"], record.get("background", [])
    names = ["ignored" if item.get("ignore") else item["name"] for item in objects]
    names += ["background"] * len(background)
    return np.vstack([object_polygons(objects, boxes), box_corners(background)]), np.array(names)


def _windows(record: Record, boxes: BoxKindName) -> Iterator[Window]:
    size = np.array(image_size(Path(record["file_name"])))
    if size.max() <= _MAX_SIDE:
        yield Window(0, 0, *size.tolist())
        return
    extents = hulls(_shapes(record, boxes)[0]).reshape(-1, 2, 2).clip(0, size)
    cells = extents.mean(axis=1) // _CELL
    for cell in np.unique(cells, axis=0):
        corners = extents[(cells == cell).all(axis=1)].reshape(-1, 2)
        low, high = corners.min(axis=0), corners.max(axis=0)
        sides = (high - low + 2 * _MARGIN).clip(min=_MIN_CROP).clip(max=size).astype(int)
        start = ((low + high - sides) // 2).clip(0, size - sides).astype(int)
        yield Window(*start.tolist(), *sides.tolist())


def _picture(
    record: Record, boxes: BoxKindName, window: Window, bands: Sequence[int]
) -> np.ndarray:
    start, sides = np.array(window[:2]), np.array(window[2:])
    scale = min(_MAX_SIDE / sides.max(), max(1, _ENLARGE_TO // sides.max()))
    width, height = np.ceil(sides * scale).astype(int).tolist()
    pixels = read_window(Path(record["file_name"]), window, bands, size=(width, height))
    polygons, names = _shapes(record, boxes)
    polygons = polygons - start
    shown = ((polygons.max(axis=1) > 0) & (polygons.min(axis=1) < sides)).all(axis=1)
    return draw(pixels, polygons[shown] * (width, height) / sides, names[shown].tolist())


def _free_path(folder: Path, record: Record, window: Window, taken: list[Path]) -> Path:
    """The name is never an image's own, so that no picture can replace one."""
    stem = re.sub(r"^[./]+|/", "_", record["image_id"])
    if window.x or window.y:
        stem += f"_x{window.x}_y{window.y}"
    while (path := folder / f"{stem}.labels.jpg") in taken:
        stem += "_"
    return path
