"""Join models that share a backbone into one with several heads, and part them again."""

from collections.abc import Sequence
from dataclasses import replace

from fsdet.checkpoint.building import CLASSIFIER
from fsdet.checkpoint.model_file import ModelFile
from fsdet.checkpoint.surgery import new_classes
from fsdet.modeling.added_heads import added_configs, head_changes

_ADDED, _HEAD = "added_heads.", ("proposal_generator.", "roi_heads.")


def split_heads(model: ModelFile) -> list[ModelFile]:
    """A model for each head, the model's own first, with the zooms of the classes it answers."""
    config = model.config.clone()
    config.MODEL.ADDED_HEADS = []
    own = {name: value for name, value in model.weights.items() if not name.startswith(_ADDED)}
    backbone = {name: value for name, value in own.items() if not name.startswith(_HEAD)}
    parts = [replace(model, config=config, weights=own)]
    for number, config in enumerate(added_configs(model.config)):
        prefix = f"{_ADDED}{number}."
        head = {k.removeprefix(prefix): v for k, v in model.weights.items() if k.startswith(prefix)}
        parts.append(replace(model, config=config, weights=backbone | head))
    return [
        replace(part, zooms={n: model.zooms[n] for n in names if n in model.zooms})
        for part, names in zip(parts, answered_by(parts), strict=True)
    ]


def answered_by(heads: Sequence[ModelFile]) -> list[list[str]]:
    """Each head's classes, without those that a later one takes over."""
    last = {name: head for head in heads for name in head.classes}
    return [[name for name in head.classes if last[name] is head] for head in heads]


def graft(heads: Sequence[ModelFile], newest: ModelFile) -> ModelFile:
    """One model of the `heads`, in which the last to know a class answers for it.

    A head left with no class goes. `newest` is among them, and gives the settings and history.
    """
    answering = {name: head for head in heads for name in head.classes}
    first, *added = (head for head, names in zip(heads, answered_by(heads), strict=True) if names)
    config, weights = newest.config.clone(), dict(first.weights)
    config.MODEL = first.config.MODEL.clone()
    config.TEST.MIN_SCORE = first.config.TEST.MIN_SCORE  # for when that head is trained again
    config.MODEL.IMPORTS = newest.config.MODEL.IMPORTS
    for node in ("RPN", "ROI_HEADS"):
        for_prediction = {k: v for k, v in newest.config.MODEL[node].items() if k.endswith("_TEST")}
        config.MODEL[node].update(for_prediction)
    config.MODEL.ADDED_HEADS = [head_changes(config, head.config) for head in added]
    for number, head in enumerate(added):
        for name, tensor in head.weights.items():
            is_for_training = name.startswith(CLASSIFIER) and ".cbc." not in name
            if name.startswith(_HEAD) and not is_for_training:
                weights[f"{_ADDED}{number}.{name}"] = tensor
    model = replace(
        newest,
        config=config,
        weights=weights,
        thresholds={name: head.thresholds[name] for name, head in answering.items()},
        zooms={name: head.zooms[name] for name, head in answering.items() if name in head.zooms},
    )
    return replace(model, held_out=new_classes(model, newest.held_out))
