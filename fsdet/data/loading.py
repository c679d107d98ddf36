"""The one way in to labels: a folder, a label file or a registered name."""

from collections.abc import Mapping
from pathlib import Path

from fsdet.data.reading import read_labels
from fsdet.data.records import BoxKindName, Dataset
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
    if not Path(data).exists():
        raise UserError(f"{data} does not exist.")
    dataset = read_labels(Path(data), purpose, subset, images, boxes or "upright")
    if fatal := [p for p in dataset.problems if p.fatal and purpose != "inspect"]:
        raise UserError(f"{fatal[0].file}: {fatal[0].message}.")
    return rename_classes(dataset, rename) if rename else dataset
