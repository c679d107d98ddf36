"""Stock Detectron2's and FsDet's Faster R-CNN, whose names are fsdet's own."""

from fsdet.checkpoint.foreign.base import Checkpoint, Converted, prediction_settings
from fsdet.checkpoint.model_file import PREDICTOR
from fsdet.errors import UserError

NAME, CLASSIFIER = "Detectron2", f"{PREDICTOR}cls_score.weight"
# Buffers that some versions of Detectron2 saved, and that the config determines.
_DERIVED = ("pixel_mean", "pixel_std", "proposal_generator.anchor_generator.cell_anchors")


def convert(checkpoint: Checkpoint) -> Converted:
    saved = checkpoint.path.with_name("config.yaml")
    if not (checkpoint.config_file or saved.is_file()):
        raise UserError(
            f"{checkpoint.path} has no config.yaml beside it. "
            "Give the yaml that it was trained with as --config-file."
        )
    weights = {k: v for k, v in checkpoint.weights.items() if not k.startswith(_DERIVED)}
    return Converted(prediction_settings(checkpoint.config_file or saved), weights)
