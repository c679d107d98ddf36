"""`adapt`, from labels in any form to a model that knows their classes."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from fvcore.common.config import CfgNode

from fsdet.api.configuring import asks_for_oriented, fine_tuning_config
from fsdet.api.labels import Data, LabelOptions, to_dataset
from fsdet.api.running import check_keeps, check_output
from fsdet.checkpoint.model_file import ModelFile, new_classes
from fsdet.data.records import Dataset
from fsdet.data.selection import without_unlabelled
from fsdet.data.shots import draw_shots, read_shot_list
from fsdet.data.stretch import asked_stretch
from fsdet.errors import UserError
from fsdet.evaluation.splits import check_split
from fsdet.inference.planning import MAX_SCALE, MIN_SCALE
from fsdet.options import with_bands, with_stretch

if TYPE_CHECKING:
    from fsdet.api.teaching import EncoderSource, Memory
    from fsdet.engine.features import FeatureStore

log = logging.getLogger(__name__)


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
    relearn: Sequence[str] = (),
    bands: Sequence[int] = (),
    stretch: Sequence[float] = (),
    config_file: str | Path | None = None,
    options: Sequence[str] = (),
    resume: bool = False,
    overwrite: bool = False,
    memory: "Memory | None" = None,
    **labels: Unpack[LabelOptions],
) -> ModelFile:
    """As the command and `Detector` ask for it."""
    check_output(out, resume, overwrite)
    options = with_stretch(with_bands(options, bands), asked_stretch(stretch))
    folder = (memory and memory.images) or out / "images"

    def read(boxes: str | None) -> tuple[CfgNode, Dataset]:
        cfg = fine_tuning_config(base, config_file, options, boxes)
        return cfg, to_dataset(data, "train", ModelFile(cfg, {}).card(), folder, labels)

    cfg, dataset = read(boxes)
    if base is None and asks_for_oriented(dataset, boxes, config_file, options):
        cfg, dataset = read("oriented")
    if base is not None:
        check_split(base.name, base.classes, (*base.novel, *base.held_out), dataset)
    dataset = choose_shots(dataset, shots, seed, shot_list)
    relearn = [relearn] if isinstance(relearn, str) else relearn
    run: dict[str, Any] = {"resume": resume, "overwrite": overwrite, "memory": memory}
    return adapt(cfg, base, dataset, out, scale=scale, relearn=relearn, **run)


def choose_shots(
    dataset: Dataset, shots: int | None, seed: int, shot_list: str | Path | None = None
) -> Dataset:
    """The objects that a list names, else `shots` of each class as `seed` draws them, else all."""
    if shot_list:
        return read_shot_list(dataset, Path(shot_list).expanduser(), shots, seed=0)
    return dataset if shots is None else draw_shots(without_unlabelled(dataset), shots, seed)


def adapt(
    cfg: CfgNode,
    base: ModelFile | None,
    shots: Dataset,
    out: Path,
    *,
    scale: float | None = None,
    relearn: Sequence[str] = (),
    resume: bool = False,
    overwrite: bool = False,
    features: "FeatureStore | None" = None,
    encoders: "EncoderSource | None" = None,
    memory: "Memory | None" = None,
) -> ModelFile:
    """Teach the classes of `shots` to `base`, or to a new model, by the method in `cfg`.

    `features` and `encoders` are what a sweep's runs share, and `memory` is for teaching again.
    """
    check_output(out, resume, overwrite)
    if not (shots := without_unlabelled(shots)).classes:
        raise UserError(f"{shots.source} has no objects to train on.")
    if scale is not None and not MIN_SCALE <= scale <= MAX_SCALE:
        raise UserError(f"--scale is {scale:g}, and must be from {MIN_SCALE:g} to {MAX_SCALE:g}.")
    if base is not None:
        check_keeps(base.name, out)
        log.info("Known classes: %s", ", ".join(base.classes))
        log.info("New classes: %s", ", ".join(new_classes(base, shots.classes)) or "none")
    run: dict[str, Any] = {"scale": scale, "resume": resume, "overwrite": overwrite}
    # Each way imports what only it needs: `best` its encoder's libraries, the papers Detectron2.
    if cfg.MODEL.ADD_HEAD:
        from fsdet.api.teaching import add_dense_head

        run |= {"relearn": relearn, "encoders": encoders, "memory": memory}
        return add_dense_head(cfg, base, shots, out, **run)
    if relearn:
        raise UserError("--relearn is for `best`. This method trains every class, so leave it out.")
    from fsdet.api.training import fine_tune

    return fine_tune(cfg, base, shots, out, features=features, **run)
