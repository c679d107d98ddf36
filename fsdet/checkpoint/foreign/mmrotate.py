"""Oriented R-CNN from MMRotate 0.x and 1.x."""

from typing import Any

from fvcore.common.config import CfgNode

from fsdet.checkpoint.building import PREDICTOR
from fsdet.checkpoint.foreign import oriented_rcnn as shared
from fsdet.checkpoint.foreign.base import Checkpoint, Converted, set_image_size
from fsdet.checkpoint.foreign.python_config import parse_python
from fsdet.checkpoint.foreign.settings import Settings, nested_values, read_settings
from fsdet.config.loading import merge
from fsdet.errors import UserError

NAME, CLASSIFIER = "MMRotate", "roi_head.bbox_head.fc_cls.weight"

_PREFIXES = {
    "backbone.": shared.TRUNK,
    **shared.pyramid_prefixes("neck.lateral_convs.{}.conv.", "neck.fpn_convs.{}.conv."),
    "rpn_head.rpn_conv.": f"{shared.RPN}conv.",
    "rpn_head.rpn_cls.": f"{shared.RPN}objectness_logits.",
    "rpn_head.rpn_reg.": f"{shared.RPN}anchor_deltas.",
    "roi_head.bbox_head.shared_fcs.0.": f"{shared.BOX_HEAD}fc1.",
    "roi_head.bbox_head.shared_fcs.1.": f"{shared.BOX_HEAD}fc2.",
    "roi_head.bbox_head.fc_cls.": f"{PREDICTOR}cls_score.",
    "roi_head.bbox_head.fc_reg.": f"{PREDICTOR}bbox_pred.",
}
_RPN, _HEAD = "model.rpn_head", "model.roi_head.bbox_head"
_ANCHORS, _POOLER = f"{_RPN}.anchor_generator", "model.roi_head.bbox_roi_extractor"

# What changes the arithmetic and not the shapes: MMRotate's default, and what fsdet does.
_FIXED: dict[str, tuple[Any, list[Any]]] = {
    "model.backbone.type": (None, ["ResNet"]),
    "model.backbone.style": ("pytorch", ["pytorch"]),
    "model.backbone.strides": ([1, 2, 2, 2], [[1, 2, 2, 2]]),
    "model.backbone.dilations": ([1, 1, 1, 1], [[1, 1, 1, 1]]),
    "model.backbone.norm_cfg.eps": (1e-5, [1e-5]),
    "model.backbone.conv_cfg": (None, [None]),
    "model.neck.type": (None, ["FPN"]),
    "model.neck.act_cfg": (None, [None]),
    "model.neck.upsample_cfg.mode": ("nearest", ["nearest"]),
    f"{_RPN}.type": (None, ["OrientedRPNHead"]),
    f"{_RPN}.bbox_coder.type": (None, ["MidpointOffsetCoder"]),
    f"{_ANCHORS}.type": (None, ["AnchorGenerator"]),
    f"{_ANCHORS}.strides": (None, [shared.STRIDES]),
    f"{_ANCHORS}.base_sizes": (None, [None]),
    f"{_POOLER}.featmap_strides": (None, [shared.STRIDES[:4]]),
    f"{_POOLER}.finest_scale": (56, [56]),
    f"{_POOLER}.roi_layer.type": (None, ["RoIAlignRotated"]),
    f"{_POOLER}.roi_layer.clockwise": (False, [True]),
    f"{_POOLER}.roi_layer.aligned": (True, [True]),
    f"{_HEAD}.type": (None, ["RotatedShared2FCBBoxHead", "Shared2FCBBoxHead"]),
    f"{_HEAD}.cls_predictor_cfg.type": ("Linear", ["Linear"]),
    f"{_HEAD}.loss_cls.use_sigmoid": (False, [False]),
    f"{_HEAD}.bbox_coder.type": (None, ["DeltaXYWHAOBBoxCoder", "DeltaXYWHTRBBoxCoder"]),
    f"{_HEAD}.bbox_coder.proj_xy": (False, [True]),
}


def convert(checkpoint: Checkpoint) -> Converted:
    meta = Settings({"meta": checkpoint.content.get("meta")}, str(checkpoint.path))
    weights = shared.converted_weights(checkpoint.weights, _PREFIXES, checkpoint.path)
    cfg = shared.config_from_shapes(weights, checkpoint.path)
    settings = _settings(checkpoint, meta)
    for key, (default, allowed) in _FIXED.items():
        settings.require(key, *allowed, default=default)
    # The convention decides which way up a proposal is pooled.
    angles = _spelling(settings, f"{_RPN}.bbox_coder", "angle_version", "angle_range")
    settings.require(angles, "le90", default="oc")
    merge(cfg, _detector(settings), settings.origin)

    keys = ("meta.CLASSES", "meta.dataset_meta.classes", "meta.dataset_meta.CLASSES")
    classes = next(filter(None, (meta.get(key, None) for key in keys)), None)
    _set_imagery(cfg, settings, classes)
    return Converted(cfg, weights, classes)


def _settings(checkpoint: Checkpoint, meta: Settings) -> Settings:
    if checkpoint.config_file:
        return read_settings(checkpoint.config_file, parse_python)
    text = meta.get(_spelling(meta, "meta", "cfg", "config"), None)
    if not isinstance(text, str):
        raise UserError(
            f"{checkpoint.path} does not hold its config. Give MMRotate's .py file for it as "
            "--config-file; it is read, never run."
        )
    origin = f"The config in {checkpoint.path}"
    return Settings(parse_python(text, origin), origin)


def _spelling(settings: Settings, prefix: str, new: str, old: str) -> str:
    """The key that is set, of two that versions use for one thing."""
    return f"{prefix}.{old if settings.get(f'{prefix}.{new}', None) is None else new}"


def _detector(settings: Settings) -> dict[str, Any]:
    rpn, rcnn, coder = "model.test_cfg.rpn", "model.test_cfg.rcnn", f"{_HEAD}.bbox_coder"
    scale = settings.number(f"{_ANCHORS}.scales")
    samples = _spelling(settings, f"{_POOLER}.roi_layer", "sampling_ratio", "sample_num")
    angle_unit = settings.number(f"{coder}.norm_factor", 0)
    model = {
        "ANCHOR_GENERATOR": {
            "SIZES": [[scale * stride] for stride in shared.STRIDES],
            "ASPECT_RATIOS": [settings.numbers(f"{_ANCHORS}.ratios")],
            "OFFSET": settings.number(f"{_ANCHORS}.center_offset", 0),
        },
        "PROPOSAL_GENERATOR": {"MIN_SIZE": settings.number(f"{rpn}.min_bbox_size", 0)},
        "RPN": {
            "BBOX_REG_WEIGHTS": shared.coder_weights(settings, f"{_RPN}.bbox_coder", [1] * 6),
            "PRE_NMS_TOPK_TEST": settings.number(f"{rpn}.nms_pre"),
            "POST_NMS_TOPK_TEST": settings.number(f"{rpn}.max_per_img"),
            "NMS_THRESH": settings.number(f"{rpn}.nms.iou_threshold"),
        },
        "ROI_BOX_HEAD": {
            "BBOX_REG_WEIGHTS": shared.coder_weights(settings, coder, [1] * 5, angle_unit),
            "POOLER_SAMPLING_RATIO": settings.number(samples, 0),
        },
        "ROI_HEADS": {
            "SCORE_THRESH_TEST": settings.number(f"{rcnn}.score_thr"),
            "NMS_THRESH_TEST": settings.number(
                _spelling(settings, f"{rcnn}.nms", "iou_threshold", "iou_thr")
            ),
        },
    }
    return {
        "MODEL": model,
        "TEST": {"DETECTIONS_PER_IMAGE": settings.number(f"{rcnn}.max_per_img")},
    }


def _set_imagery(cfg: CfgNode, settings: Settings, classes: Any) -> None:
    if settings.get("model.data_preprocessor", None):  # 1.x
        data = settings.get("test_dataloader", None) or settings.get("val_dataloader")
        pixels = Settings(settings.get("model.data_preprocessor"), settings.origin)
        is_rgb, size_key = pixels.get("bgr_to_rgb", False), "scale"
    else:
        data = settings.get("data.test")
        pixels = _step(data, "mean", settings.origin)
        is_rgb, size_key = pixels.get("to_rgb", True), "img_scale"
    cfg.MODEL.PIXEL_MEAN = pixels.numbers("mean", count=3)
    cfg.MODEL.PIXEL_STD = pixels.numbers("std", count=3)
    cfg.INPUT.FORMAT = "RGB" if is_rgb else "BGR"
    size = _step(data, size_key, settings.origin).numbers(size_key, count=2)
    set_image_size(cfg, size, shared.were_tiles(data, classes))


def _step(data: Any, key: str, origin: str) -> Settings:
    """The step of the test pipeline that sets `key`."""
    steps = (step for step in nested_values(data) if isinstance(step, dict) and step.get(key))
    return Settings(next(steps, {}), f"{origin}, in its test pipeline,")
