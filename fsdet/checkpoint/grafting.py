"""Join models of one head each into one model, and part them again."""

from collections.abc import Sequence
from dataclasses import replace

from fvcore.common.config import CfgNode
from torch import Tensor

from fsdet.checkpoint.model_file import CLASSIFIER, DENSE, ENCODER, ModelFile, new_classes
from fsdet.config.defaults import has_rcnn
from fsdet.config.heads import added_configs, head_changes, without_rcnn

_ADDED, _HEAD = "added_heads.", ("proposal_generator.", "roi_heads.")
_DENSE_HEADS = f"{DENSE}heads."


def split_heads(model: ModelFile) -> list[ModelFile]:
    """A model for each head, oldest first, with the zooms of the classes that it answers for."""
    parts = _rcnn_heads(model) if has_rcnn(model.config) else []
    encoder = {name: value for name, value in model.weights.items() if name.startswith(ENCODER)}
    for number, entry in enumerate(model.config.MODEL.DENSE.HEADS):
        config = without_rcnn(model.config)
        config.MODEL.DENSE.HEADS = [entry]
        head = _moved(model.weights, f"{_DENSE_HEADS}{number}.", f"{_DENSE_HEADS}0.")
        parts.append(replace(model, config=config, weights=encoder | head))
    return [
        replace(part, zooms={n: model.zooms[n] for n in names if n in model.zooms})
        for part, names in zip(parts, answered_by(parts), strict=True)
    ]


def answered_by(heads: Sequence[ModelFile]) -> list[list[str]]:
    """Each head's classes, without those that a later one takes over."""
    last = {name: head for head in heads for name in head.classes}
    return [[name for name in head.classes if last[name] is head] for head in heads]


def is_dense(head: ModelFile) -> bool:
    return bool(head.config.MODEL.DENSE.HEADS)


def graft(heads: Sequence[ModelFile], newest: ModelFile) -> ModelFile:
    """One model of the `heads`, in which the last to know a class answers for it.

    R-CNN heads come first and share a backbone, and dense ones share an encoder. A head left with
    no class goes. `newest` is among them, and gives the settings and history.
    """
    answering = {name: head for head in heads for name in head.classes}
    heads = [head for head, names in zip(heads, answered_by(heads), strict=True) if names]
    if of_rcnn := [head for head in heads if not is_dense(head)]:
        config, weights = _joined_rcnn(of_rcnn, newest.config)
    else:
        config, weights = without_rcnn(newest.config), {}
    if dense := list(filter(is_dense, heads)):
        config.MODEL.DENSE = dense[-1].config.MODEL.DENSE.clone()
        config.MODEL.DENSE.HEADS = [head.config.MODEL.DENSE.HEADS[0] for head in dense]
        weights |= _moved(dense[-1].weights, ENCODER, ENCODER)
    for number, head in enumerate(dense):
        weights |= _moved(head.weights, f"{_DENSE_HEADS}0.", f"{_DENSE_HEADS}{number}.")
    model = replace(
        newest,
        config=config,
        weights=weights,
        thresholds={name: head.thresholds[name] for name, head in answering.items()},
        zooms={name: head.zooms[name] for name, head in answering.items() if name in head.zooms},
    )
    return replace(model, held_out=new_classes(model, newest.held_out))


def _rcnn_heads(model: ModelFile) -> list[ModelFile]:
    whole = model.config.clone()
    whole.MODEL.DENSE.HEADS = []
    added, whole.MODEL.ADDED_HEADS = added_configs(whole), []
    own = {k: v for k, v in model.weights.items() if not k.startswith((_ADDED, DENSE))}
    backbone = {name: value for name, value in own.items() if not name.startswith(_HEAD)}
    parts = [replace(model, config=whole, weights=own)]
    for number, config in enumerate(added):
        head = _moved(model.weights, f"{_ADDED}{number}.", "")
        parts.append(replace(model, config=config, weights=backbone | head))
    return parts


def _joined_rcnn(heads: Sequence[ModelFile], newest: CfgNode) -> tuple[CfgNode, dict[str, Tensor]]:
    first, *added = heads
    config, weights = newest.clone(), dict(first.weights)
    config.MODEL = first.config.MODEL.clone()
    config.TEST.MIN_SCORE = first.config.TEST.MIN_SCORE  # for when that head is trained again
    config.SOLVER.AMP = first.config.SOLVER.AMP.clone()  # likewise
    config.MODEL.IMPORTS, config.MODEL.DEVICE = newest.MODEL.IMPORTS, newest.MODEL.DEVICE
    for node in ("RPN", "ROI_HEADS"):
        for_prediction = {k: v for k, v in newest.MODEL[node].items() if k.endswith("_TEST")}
        config.MODEL[node].update(for_prediction)
    config.MODEL.ADDED_HEADS = [head_changes(config, head.config) for head in added]
    for number, head in enumerate(added):
        for name, tensor in head.weights.items():
            is_for_training = name.startswith(CLASSIFIER) and ".cbc." not in name
            if name.startswith(_HEAD) and not is_for_training:
                weights[f"{_ADDED}{number}.{name}"] = tensor
    return config, weights


def _moved(weights: dict[str, Tensor], old: str, new: str) -> dict[str, Tensor]:
    """The weights whose names start with `old`, with `new` in its place."""
    return {new + k.removeprefix(old): v for k, v in weights.items() if k.startswith(old)}
