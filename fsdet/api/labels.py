"""Labels as a program gives them: a path or name, a `Dataset`, or boxes in arrays."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from fsdet.checkpoint.card import Imagery, ModelCard
from fsdet.data.imagery import read_image
from fsdet.data.in_memory import dataset_from_boxes
from fsdet.data.label_checks import check_dataset
from fsdet.data.loading import load_dataset
from fsdet.data.records import Coverage, Dataset, Misfit
from fsdet.data.spelling import unify_spellings
from fsdet.data.subsets import Purpose
from fsdet.errors import UserError
from fsdet.report.pictures import save_picture


@dataclass(frozen=True, eq=False)
class Labels:
    """The objects of one image."""

    image: str | Path | np.ndarray  # a file, or (height, width, bands) values
    boxes: ArrayLike  # in pixels: (N, 4) as x1, y1, x2, y2, or (N, 4, 2) corners
    classes: str | Sequence[str]  # one for all, or one each; `background` marks what is no object


class LabelOptions(TypedDict, total=False):
    """As the commands' flags of the same names. `class_name` is `--class`."""

    images: str | Path
    subset: str
    class_name: str
    class_field: str
    layer: str
    coverage: Coverage
    misfit: Misfit
    rename: Mapping[str, str]


class AdaptOptions(LabelOptions, total=False):
    """As `fsdet adapt`'s flags. `options` are its KEY VALUE pairs."""

    shots: int | None
    seed: int
    shot_list: str | Path | None
    scale: float | None
    relearn: Sequence[str]
    bands: Sequence[int]
    stretch: Sequence[float]
    config_file: str | Path | None
    options: Sequence[str]
    resume: bool
    overwrite: bool


Data = str | Path | Dataset | Labels | Sequence[Labels]


def to_dataset(
    data: Data, purpose: Purpose, card: ModelCard, folder: Path, options: LabelOptions
) -> Dataset:
    """Arrays are saved in `folder`, since training and scoring read files."""
    if isinstance(data, str | Path):
        return load_dataset(data, purpose, boxes=card.boxes, **options)
    taken = {"coverage", "misfit"} if isinstance(data, Dataset) else {"coverage"}
    if unused := sorted(options.keys() - taken):
        raise UserError(f"{unused[0]} is for labels that are read from files.")
    if options.get("coverage", "partial") not in ("partial", "complete"):
        raise UserError(f"The coverage must be partial or complete, not {options['coverage']!r}.")
    if not isinstance(data, Dataset):
        data = _from_arrays([data] if isinstance(data, Labels) else data, card, folder)
    elif options.get("misfit") or not data.is_checked:  # a second check would alter a benchmark
        data = check_dataset(data, options.get("misfit"))
    data.refuse_fatal_problems()
    return replace(data, coverage=options.get("coverage", data.coverage))


def _from_arrays(given: Sequence[Labels], card: ModelCard, folder: Path) -> Dataset:
    records, problems = {}, []
    for labels in given:
        path = _as_file(labels.image, card.imagery, folder)
        one = dataset_from_boxes(path, labels.boxes, labels.classes, boxes=card.boxes)
        (record,) = one.records
        problems += one.problems
        if path.resolve() in records:
            raise UserError(f"{path} is given twice. Put all of its boxes in one `Labels`.")
        records[path.resolve()] = record
    if not records:
        raise UserError("No labels were given.")
    if len({record["image_id"] for record in records.values()}) < len(records):
        for record in records.values():
            record["image_id"] = record["file_name"]
    source = "The given boxes"
    dataset = Dataset(source, list(records.values()), (), card.boxes, problems=problems)
    return unify_spellings(dataset, source)


def _as_file(image: str | Path | np.ndarray, imagery: Imagery, folder: Path) -> Path:
    if not isinstance(image, np.ndarray):
        return Path(image).expanduser()
    pixels = np.ascontiguousarray(read_image(image, imagery.bands_for(image), imagery.stretch))
    digest = hashlib.sha256(pixels.data).hexdigest()[:16]
    save_picture(pixels, path := folder / f"{digest}_{len(pixels)}.png")
    return path
