"""`adapt` on labels as a program gives them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from fsdet.api.configuring import fine_tuning_config
from fsdet.api.labels import Data, LabelOptions, to_dataset
from fsdet.api.training import adapt
from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.selection import without_unlabelled
from fsdet.data.shots import draw_shots
from fsdet.engine.run_folder import check_available


def adapt_to(
    base: ModelFile | None,
    data: Data,
    out: Path,
    boxes: str | None,
    *,
    shots: int | None = None,
    seed: int = 0,
    scale: float | None = None,
    bands: Sequence[int] = (),
    config_file: str | Path | None = None,
    options: Sequence[str] = (),
    resume: bool = False,
    overwrite: bool = False,
    **labels: Unpack[LabelOptions],
) -> ModelFile:
    check_available(out, resume, overwrite)
    if bands:
        options = [*options, "INPUT.BANDS", str(tuple(map(int, bands)))]
    cfg = fine_tuning_config(base, config_file, options, boxes)
    dataset = to_dataset(data, "train", ModelFile(cfg, {}).card(), out / "images", labels)
    if shots is not None:
        dataset = draw_shots(without_unlabelled(dataset), shots, seed)
    return adapt(cfg, base, dataset, out, scale=scale, resume=resume, overwrite=overwrite)
