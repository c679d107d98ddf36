"""The one way in to labels: a folder, a label file or a registered name."""

import sys
from collections.abc import Mapping
from pathlib import Path

from fsdet.data.benchmarks import BENCHMARKS
from fsdet.data.reading import read_labels
from fsdet.data.records import BoxKindName, Dataset
from fsdet.data.registered import NAME_FORM, parse_name, read_registered
from fsdet.data.spelling import rename_classes
from fsdet.data.subsets import Purpose
from fsdet.errors import UserError


def load_dataset(
    data: str | Path,
    purpose: Purpose,
    *,
    subset: str | None = None,
    images: Path | None = None,
    boxes: BoxKindName | None = None,
    rename: Mapping[str, str] | None = None,
) -> Dataset:
    """Read labels. Images are opened only for a size that the labels do not give.

    Args:
        data: A folder, a label file, a benchmark's name or a name in `DatasetCatalog`.
        purpose: Chooses the subset unless `subset` does. A fatal problem raises `UserError`,
            except for "inspect", which leaves it in `Dataset.problems`.
        subset: The name of a list of images or of a subfolder, or "all".
        images: Where the images are, when they lie apart from the labels.
        boxes: The kind of box to read; upright by default.
        rename: New names for classes, by old name.
    """
    dataset = _read(str(data), purpose, subset, images, boxes or "upright")
    if purpose != "inspect":
        dataset.refuse_fatal_problems()
    return rename_classes(dataset, rename) if rename else dataset


def _read(
    data: str, purpose: Purpose, subset: str | None, images: Path | None, boxes: BoxKindName
) -> Dataset:
    if (path := Path(data).expanduser()).exists():
        return read_labels(path, purpose, subset, images, boxes)
    # A user's own names exist only in a program that has imported Detectron2 to register them.
    if "detectron2.data" in sys.modules:
        from fsdet.data import catalog

        if catalog.is_users(data):
            if subset or images:
                raise UserError(f"{data} is registered whole. Leave --subset and --images out.")
            return catalog.read(data, boxes)
    if name := parse_name(data):
        return read_registered(name, purpose, subset, images, boxes)
    raise UserError(
        f"{data} is not a file, a folder or a registered name. Names have the form "
        f"{NAME_FORM}, where the benchmark is one of {', '.join(BENCHMARKS)}."
    )
