"""Change a model's classes. Rows move by class name, never by position."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from fsdet.checkpoint.model_file import (
    CLASSIFIER,
    PREDICTOR,
    ModelFile,
    default_thresholds,
    new_classes,
    set_classes,
)
from fsdet.data.names import class_key
from fsdet.errors import UserError
from fsdet.modeling.output_layers import BOX_ROW_STD, CLASS_ROW_STD

log = logging.getLogger(__name__)

# A new class's rows in each per-class tensor, as mean and standard deviation.
_NEW_ROWS = {
    f"{PREDICTOR}cls_score.weight": (0, CLASS_ROW_STD),
    f"{PREDICTOR}cls_score.bias": (0, 0),
    f"{PREDICTOR}bbox_pred.weight": (0, BOX_ROW_STD),
    f"{PREDICTOR}bbox_pred.bias": (0, 0),
    f"{CLASSIFIER}cbc.gain": (1, 0),
    f"{CLASSIFIER}cbc.means": (0, 0),
    f"{CLASSIFIER}cbc.seen": (0, 0),
}
_OF_ONE_RUN = (f"{CLASSIFIER}weightings.", f"{CLASSIFIER}further.")  # not of the model


def randinit(model: ModelFile, names: Sequence[str], seed: int = 0) -> ModelFile:
    """Add, as novel classes with random rows, those of `names` that the model lacks."""
    return _extend(model, new_classes(model, names), None, seed)


def combine(base: ModelFile, novel: ModelFile) -> ModelFile:
    """`base`, with `novel`'s rows for the classes that only `novel` has."""
    check_one_head(base)
    if not (names := new_classes(base, novel.classes)):
        raise UserError(f"{novel.name} has no class that {base.name} lacks.")
    last = f"roi_heads.box_head.fc{base.config.MODEL.ROI_BOX_HEAD.NUM_FC}.weight"
    if last not in novel.weights or not torch.equal(base.weights[last], novel.weights[last]):
        log.warning("%s has another box head, so its rows will need fine-tuning.", novel.name)
    return _extend(base, names, novel, seed=0)


def check_one_head(model: ModelFile) -> None:
    if model.config.MODEL.ADDED_HEADS or model.config.MODEL.DENSE.HEADS:
        raise UserError(
            f"{model.name} has heads that `fsdet adapt` added, which only `fsdet adapt` can train "
            "further. Use that, or start from the model that it was made from."
        )


def remove(model: ModelFile) -> ModelFile:
    """Drop the predictor, so that training makes a new one for its data's classes."""
    check_one_head(model)
    config = model.config.clone()
    set_classes(config, {}, ())
    weights = {k: v for k, v in model.weights.items() if not k.startswith((PREDICTOR, CLASSIFIER))}
    history = (*model.history, "predictor removed")
    return replace(model, config=config, weights=weights, thresholds={}, history=history)


def _extend(
    model: ModelFile, names: tuple[str, ...], donor: ModelFile | None, seed: int
) -> ModelFile:
    for source in filter(None, (model, donor)):
        check_one_head(source)
    if not model.classes:
        raise UserError(f"{model.name} has had its predictor removed, so has no rows to keep.")
    weights = {k: v for k, v in model.weights.items() if not k.startswith(_OF_ONE_RUN)}
    for key in _NEW_ROWS.keys() & weights.keys():
        if not (size := _rows_per_class(model, key)):
            continue
        tensor, end = weights[key], size * len(model.classes)
        if donor is not None and key in donor.weights:
            added = [_rows_of(donor, key, name, tensor[:size]) for name in names]
        else:
            added = [_random_rows(key, name, tensor[:size], seed) for name in names]
        weights[key] = torch.cat([tensor[:end], *added, tensor[end:]])  # background stays last

    config = model.config.clone()
    counts = {name: donor.counts[name] if donor else 0 for name in names}
    set_classes(config, model.counts | counts, (*model.novel, *names))
    step = f"{'combined' if donor else 'random'} rows for {', '.join(names)}"
    extended = replace(
        model,
        config=config,
        weights=weights,
        thresholds=default_thresholds(config) | model.thresholds,
        history=(*model.history, step) if names else model.history,
        trained_on=tuple(sorted({*model.trained_on, *(donor.trained_on if donor else ())})),
    )
    return replace(extended, held_out=new_classes(extended, model.held_out))


def _rows_per_class(model: ModelFile, key: str) -> int:
    """0 for a regressor that all classes share."""
    if ".bbox_pred." not in key:
        return 1
    head = model.config.MODEL.ROI_BOX_HEAD
    return 0 if head.CLS_AGNOSTIC_BBOX_REG else len(head.BBOX_REG_WEIGHTS)


def _rows_of(donor: ModelFile, key: str, name: str, like: Tensor) -> Tensor:
    size, position = _rows_per_class(donor, key), donor.classes.index(name)
    rows = donor.weights[key][position * size : (position + 1) * size]
    if rows.shape != like.shape:
        raise UserError(f"{donor.name} is another kind of model: its {key} does not fit.")
    return rows


def _random_rows(key: str, name: str, like: Tensor, seed: int) -> Tensor:
    """Seeded by the class's name, so that they do not depend on what is added beside it."""
    generator = torch.Generator().manual_seed(
        zlib.crc32(f"{seed}/{key}/{class_key(name)}".encode())
    )
    mean, std = _NEW_ROWS[key]
    return (mean + std * torch.randn(like.shape, generator=generator)).to(like.dtype)
