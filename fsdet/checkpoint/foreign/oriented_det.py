"""Oriented R-CNN from oriented-det. Where its config is silent, the defaults are its 0.4.1's."""

import json
from pathlib import Path
from typing import Any

from fsdet.checkpoint.building import PREDICTOR
from fsdet.checkpoint.foreign import oriented_rcnn as shared
from fsdet.checkpoint.foreign.base import Checkpoint, Converted, set_image_size
from fsdet.checkpoint.foreign.settings import Settings, read_settings
from fsdet.config.loading import merge
from fsdet.errors import UserError

NAME, CLASSIFIER = "oriented-det", "roi_head.fc_cls.weight"

_PREFIXES = {
    "backbone.body.": shared.TRUNK,
    **shared.pyramid_prefixes("backbone.fpn.inner_blocks.{}.0.", "backbone.fpn.layer_blocks.{}.0."),
    "rpn_head.rpn_conv.": f"{shared.RPN}conv.",
    "rpn_head.conv_cls.": f"{shared.RPN}objectness_logits.",
    "rpn_head.conv_bbox.": f"{shared.RPN}anchor_deltas.",
    "roi_head.fc6.": f"{shared.BOX_HEAD}fc1.",
    "roi_head.fc7.": f"{shared.BOX_HEAD}fc2.",
    "roi_head.fc_cls.": f"{PREDICTOR}cls_score.",
    "roi_head.fc_reg.": f"{PREDICTOR}bbox_pred.",
}
# Second names of the same layers.
_ALIASES = ("roi_head.shared_fcs.", "roi_head.cls_head.", "roi_head.bbox_head.")
_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def convert(checkpoint: Checkpoint) -> Converted:
    weights = {k: v for k, v in checkpoint.weights.items() if not k.startswith(_ALIASES)}
    weights = shared.converted_weights(weights, _PREFIXES, checkpoint.path)
    for name in weights:
        if name.startswith(f"{PREDICTOR}cls_score."):
            weights[name] = weights[name].roll(-1, 0)  # its background is the first row
    cfg = shared.config_from_shapes(weights, checkpoint.path)

    settings = read_settings(checkpoint.config_file or _saved_config(checkpoint.path), _parse_json)
    settings.require("model_type", "oriented_rcnn", default="oriented_rcnn")
    settings.require("model.roi_proj_xy", True, default=False)
    merge(cfg, _detector(settings), settings.origin)

    classes = settings.get("class_names", None)
    mode = settings.get("preprocessing.resize_mode", "fixed")
    side = max(settings.numbers("preprocessing.target_size", 1024))
    is_tile = mode == "crop" or (
        mode == "fixed" and shared.were_tiles(settings.get("dataset", None), classes)
    )
    set_image_size(cfg, (side, side), is_tile)
    return Converted(cfg, weights, classes)


def _saved_config(path: Path) -> Path:
    """Beside published weights, or in the folder of a training run."""
    folder = path.absolute().parent
    for saved in (path.with_suffix(".json"), folder / "config.json", folder.parent / "config.json"):
        if saved.is_file():
            return saved
    raise UserError(
        f"{path} has no {path.stem}.json or config.json beside it. "
        "Give the JSON config that it was trained with as --config-file."
    )


def _parse_json(text: bytes | str, origin: str) -> dict[str, Any]:
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{origin} is not valid JSON ({error}).") from error
    if not isinstance(values, dict):
        raise UserError(f"{origin} is not an oriented-det config.")
    return values


def _detector(settings: Settings) -> dict[str, Any]:
    def deployed(key: str, default: Any) -> Any:
        return settings.get(f"production.{key}", settings.get(f"model.{key}", default))

    def pixels(key: str) -> list[float]:
        shares = settings.numbers(f"preprocessing.normalize_{key}", _IMAGENET[key], count=3)
        return [255 * share for share in shares]

    if deployed("nms_class_agnostic", False):
        raise UserError(
            f"{settings.origin} sets nms_class_agnostic, and fsdet suppresses within each class. "
            "Set it to false to accept that."
        )
    scales = settings.numbers("model.anchor_scales", (8, 16, 32))  # by level; the last goes on
    scales += scales[-1:] * len(shared.STRIDES)
    ratios = settings.numbers("model.anchor_ratios", (0.5, 1, 2))  # width over height
    if min(ratios) <= 0:
        raise UserError(f"{settings.origin}: model.anchor_ratios must all be above 0.")
    # A null is radians, and no key at all is whole turns.
    is_set = "roi_norm_factor" in settings.get("model")
    angle_unit = settings.number("model.roi_norm_factor", 0 if is_set else 2)
    stds = (0.1, 0.1, 0.2, 0.2, 0.1)
    model = {
        "PIXEL_MEAN": pixels("mean"),
        "PIXEL_STD": pixels("std"),
        "ANCHOR_GENERATOR": {
            "SIZES": [[a * b] for a, b in zip(scales, shared.STRIDES, strict=False)],
            "ASPECT_RATIOS": [[1 / ratio for ratio in ratios]],
            "OFFSET": 0.5,
        },
        "RPN": {
            "ACROSS_LEVELS": True,
            "PRE_NMS_TOPK_TEST": deployed("rpn_pre_nms_top_n", 2000),
            "POST_NMS_TOPK_TEST": deployed("rpn_post_nms_top_n", 1000),
            "NMS_THRESH": deployed("rpn_nms_threshold", 0.7),
        },
        "ROI_BOX_HEAD": {
            "BBOX_REG_WEIGHTS": shared.coder_weights(settings, "model", stds, angle_unit),
            "POOLER_TYPE": "EdgeToEdge",
        },
        "ROI_HEADS": {
            "SCORE_THRESH_TEST": deployed("inference_pre_nms_score_threshold", 0.05),
            "NMS_THRESH_TEST": deployed("final_nms_iou_threshold", 0.5),
            "TOP_CLASS_ONLY": deployed("roi_inference_top_class_only", False),
        },
    }
    unless_deployed = settings.number("evaluation.val_score_threshold", 0.3)
    test = {
        "DETECTIONS_PER_IMAGE": deployed("max_detections_per_image", 100),
        "MIN_SCORE": settings.number("production.score_threshold", unless_deployed),
    }
    return {"MODEL": model, "INPUT": {"FORMAT": "RGB"}, "TEST": test}
