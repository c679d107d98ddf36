"""`adapt` as the command and `Detector` ask for it: from labels in any form, and their shots."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from fsdet.api.configuring import fine_tuning_config
from fsdet.api.labels import Data, LabelOptions, to_dataset
from fsdet.api.running import check_output
from fsdet.api.training import adapt
from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.records import Dataset
from fsdet.data.selection import without_unlabelled
from fsdet.data.shots import draw_shots, read_shot_list
from fsdet.options import with_bands


def adapt_to(
    base: ModelFile | None,
    data: Data,
    out: Path,
    boxes: str | None,
    *,
    shots: int | None = None,
    seed: int = 0,
    shot_list: str | Path | None = None,
    scale: float | None = None,
    bands: Sequence[int] = (),
    config_file: str | Path | None = None,
    options: Sequence[str] = (),
    resume: bool = False,
    overwrite: bool = False,
    **labels: Unpack[LabelOptions],
) -> ModelFile:
    check_output(out, resume, overwrite)
    cfg = fine_tuning_config(base, config_file, with_bands(options, bands), boxes)
    dataset = to_dataset(data, "train", ModelFile(cfg, {}).card(), out / "images", labels)
    dataset = choose_shots(dataset, shots, seed, shot_list)
    return adapt(cfg, base, dataset, out, scale=scale, resume=resume, overwrite=overwrite)


def choose_shots(
    dataset: Dataset, shots: int | None, seed: int, shot_list: str | Path | None = None
) -> Dataset:
    """The objects that a list names, else `shots` of each class as `seed` draws them, else all."""
    if shot_list:
        return read_shot_list(dataset, Path(shot_list).expanduser(), shots, seed=0)
    return dataset if shots is None else draw_shots(without_unlabelled(dataset), shots, seed)
