"""Any timm model as the trunk of a feature pyramid. timm is slow to import, so waits until used."""

import math
from contextlib import suppress
from typing import Any

import torch
import torch.nn.functional as F
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY, FPN, Backbone
from detectron2.modeling.backbone.fpn import LastLevelMaxPool
from fvcore.common.config import CfgNode
from torch import Tensor

from fsdet.errors import UserError

_STRIDES = {"res2": 4, "res3": 8, "res4": 16, "res5": 32}
# Transformers take other sizes than their training size only when asked, each in its own words.
_ANY_SIZE_OPTIONS: tuple[dict[str, Any], ...] = (
    {"dynamic_img_size": True, "dynamic_img_pad": True},
    {"strict_img_size": False},
    {},
)


def create_features(name: str, **options: Any) -> Any:
    """timm's feature extractor `name`, with its batch norm frozen. `options` choose weights."""
    import timm

    is_fixed_size = _recipe(name).fixed_input_size
    for any_size in _ANY_SIZE_OPTIONS if is_fixed_size else ({},):
        # Which option a model knows shows only by trying: some pass over unknown ones.
        with suppress(TypeError, AssertionError, RuntimeError):
            model = timm.create_model(name, features_only=True, **any_size).eval()
            if is_fixed_size:
                model(torch.zeros(1, 3, 96, 160))
            break
    else:
        raise UserError(f"MODEL.TIMM.NAME: {name} gives no feature maps for images of any size.")
    if options:
        model = timm.create_model(name, features_only=True, **any_size, **options)
    return timm.layers.freeze_batch_norm_2d(model.train())


def pixel_statistics(name: str) -> tuple[list[float], list[float]]:
    """The RGB mean and standard deviation, from 0 to 255, that go with `name`'s weights."""
    recipe = _recipe(name)
    return [255 * value for value in recipe.mean], [255 * value for value in recipe.std]


def _recipe(name: str) -> Any:
    import timm

    try:
        recipe = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # a known model with an unknown tag
        recipe = None
    if recipe is None:
        raise UserError(
            f"MODEL.TIMM.NAME: timm has no model {name!r}. "
            "`timm.list_pretrained()` gives the names, such as resnet18.tv_in1k."
        )
    return recipe


class TimmTrunk(Backbone):
    """Maps at strides 4 to 32, named as Detectron2's ResNet names them.

    A model that lacks a stride, as a plain ViT does, has its nearest map resampled.
    """

    def __init__(self, name: str, freeze_at: int) -> None:
        super().__init__()
        self.body = create_features(name)
        info = self.body.feature_info
        strides, channels = info.reduction(), info.channels()
        self._sources = {
            level: min(
                reversed(range(len(strides))), key=lambda i: abs(math.log(strides[i] / stride))
            )
            for level, stride in _STRIDES.items()
        }
        self._out_features = list(_STRIDES)
        self._out_feature_strides = _STRIDES
        self._out_feature_channels = {level: channels[i] for level, i in self._sources.items()}
        stages = zip(info.module_name(), strides, strict=True)
        if frozen := [stage for stage, stride in stages if stride <= 2**freeze_at]:
            self._freeze_through(frozen[-1])

    def _freeze_through(self, stage: str) -> None:
        # timm flattens `stages.0` to `stages_0` in some feature extractors.
        names = [name.replace("_", ".") + "." for name, _ in self.body.named_modules()]
        inside = [
            i for i, name in enumerate(names) if name.startswith(stage.replace("_", ".") + ".")
        ]
        for module in list(self.body.modules())[: max(inside, default=-1) + 1]:
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.body(images)
        if getattr(self.body, "output_fmt", None) == "NHWC":
            maps = [features.permute(0, 3, 1, 2) for features in maps]
        levels = {}
        for level, stride in _STRIDES.items():
            features = maps[self._sources[level]]
            size = (images.shape[2] // stride, images.shape[3] // stride)
            if features.shape[2:] != size:
                features = F.interpolate(features, size, mode="bilinear")
            levels[level] = features
        return levels


@BACKBONE_REGISTRY.register()
def build_timm_fpn_backbone(cfg: CfgNode, input_shape: ShapeSpec) -> FPN:
    return FPN(
        bottom_up=TimmTrunk(cfg.MODEL.TIMM.NAME, cfg.MODEL.BACKBONE.FREEZE_AT),
        in_features=cfg.MODEL.FPN.IN_FEATURES,
        out_channels=cfg.MODEL.FPN.OUT_CHANNELS,
        norm=cfg.MODEL.FPN.NORM,
        top_block=LastLevelMaxPool(),
        fuse_type=cfg.MODEL.FPN.FUSE_TYPE,
    )
