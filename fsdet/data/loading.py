"""The one way in to labels: a folder, a label file or a registered name."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from fsdet.collector import collector_paused
from fsdet.data.benchmarks import BENCHMARKS
from fsdet.data.formats.base import Choices
from fsdet.data.label_checks import check_dataset, check_misfit
from fsdet.data.reading import read_labels
from fsdet.data.records import BoxKindName, Coverage, Dataset, Misfit
from fsdet.data.registered import NAME_FORM, parse_name, read_registered
from fsdet.data.spelling import name_every_object, rename_classes, set_background_apart
from fsdet.data.subsets import Purpose
from fsdet.errors import UserError


def load_dataset(
    data: str | Path,
    purpose: Purpose,
    *,
    subset: str | None = None,
    images: str | Path | None = None,
    boxes: BoxKindName | None = None,
    rename: Mapping[str, str] | None = None,
    class_name: str | None = None,
    class_field: str | None = None,
    layer: str | None = None,
    coverage: Coverage | None = None,
    misfit: Misfit | None = None,
) -> Dataset:
    """Read labels, and check them against each other and the headers of their images.

    Args:
        data: A folder, a label file, a benchmark's name or a name in `DatasetCatalog`.
        purpose: Chooses the subset unless `subset` does. A fatal problem raises `UserError`,
            except for "inspect", which leaves it in `Dataset.problems`.
        subset: The name of a list of images or of a subfolder, or "all".
        images: Where the images are, when they lie apart from the labels.
        boxes: The kind of box to read; upright by default.
        rename: New names for classes, by old name.
        class_name: The class of every object, except those labelled `background`.
        class_field: The column that holds the classes, in a CSV file or a map layer.
        layer: The layer to read, in a file that has several.
        coverage: Whether every object is labelled; "partial" by default only for map layers.
        misfit: For labels of another size than their image: "scale" the boxes, "rotate" them by
            its EXIF tag, or "keep" them. With any of these, boxes outside it are left out.
    """
    check_misfit(misfit)
    if coverage not in (None, *get_args(Coverage)):
        raise UserError(f"The coverage must be partial or complete, not {coverage!r}.")
    if class_name is not None and not (class_name := " ".join(class_name.split())):
        raise UserError("The name given for every object is empty.")
    choices = Choices(boxes or "upright", class_name, class_field, layer)
    place = None if images is None else Path(images).expanduser()
    with collector_paused():
        dataset = _read(str(data), purpose, subset, place, choices)
    if purpose != "inspect":
        dataset.refuse_fatal_problems()
    if class_name:
        dataset = name_every_object(dataset, class_name)
    if rename:
        dataset = rename_classes(dataset, rename)
    dataset = replace(set_background_apart(dataset), coverage=coverage or dataset.coverage)
    # A registered name keeps its objects as published, so that its figures compare with others'.
    is_registered = not Path(data).expanduser().exists()
    with collector_paused():
        dataset = check_dataset(dataset, misfit, purpose == "inspect", is_registered)
    if purpose != "inspect":
        dataset.refuse_fatal_problems()
    return dataset


def has_only_turned_boxes(data: str | Path, purpose: Purpose = "train", **options: Any) -> bool:
    """Whether every object is a box with an angle, with no upright labels beside them.

    Outlines and masks are not boxes. `options` are those of `load_dataset`, less `boxes`.
    """
    return load_dataset(data, purpose, boxes="upright", **options).only_turned


def _read(
    data: str, purpose: Purpose, subset: str | None, images: Path | None, choices: Choices
) -> Dataset:
    if (path := Path(data).expanduser()).exists():
        return read_labels(path, purpose, subset, images, choices)
    # A user's own names exist only in a program that has imported Detectron2 to register them.
    if "detectron2.data" in sys.modules:
        from fsdet.data import catalog

        if catalog.is_users(data):
            if subset or images:
                raise UserError(f"{data} is registered whole. Leave --subset and --images out.")
            choices.refuse_unused(data)
            return catalog.read(data, choices.boxes)
    if name := parse_name(data):
        choices.refuse_unused(data)
        return read_registered(name, purpose, subset, images, choices.boxes)
    raise UserError(
        f"{data} is not a file, a folder or a registered name. Names have the form "
        f"{NAME_FORM}, where the benchmark is one of {', '.join(BENCHMARKS)}."
    )
