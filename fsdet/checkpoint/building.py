"""From a config and weights to a model. Where Detectron2 warns of a mismatch, this stops."""

import logging
from collections.abc import Mapping
from typing import Any

import torch
from detectron2.modeling import (
    BACKBONE_REGISTRY,
    META_ARCH_REGISTRY,
    PROPOSAL_GENERATOR_REGISTRY,
    ROI_HEADS_REGISTRY,
)
from fvcore.common.config import CfgNode
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fsdet.checkpoint.model_file import CLASSIFIER, DENSE, PREDICTOR, ModelFile
from fsdet.checkpoint.tensor_files import load_weights
from fsdet.config.checks import check_config, lookup
from fsdet.config.extensions import imported_modules
from fsdet.config.heads import added_configs
from fsdet.errors import UserError
from fsdet.modeling.classifier import LOSS_REGISTRY
from fsdet.modeling.meta_arch import FewShotRCNN
from fsdet.modeling.output_layers import OUTPUT_LAYER_REGISTRY
from fsdet.modeling.roi_heads import FewShotROIHeads
from fsdet.modeling.rpn import SparseRPN
from fsdet.runtime import choose_device

log = logging.getLogger(__name__)

# What a later stage of training may bring in or leave behind. All of it starts out harmless.
_MAY_COME = (CLASSIFIER, "attention.", f"{PREDICTOR}cls_score.bias")
_MAY_GO = (DENSE, CLASSIFIER, f"{PREDICTOR}cls_score.bias")
# Settings that change what weights mean without changing their shapes.
_BOUND_TO_WEIGHTS = """MODEL.BOXES MODEL.PIXEL_MEAN MODEL.PIXEL_STD INPUT.FORMAT
    MODEL.RESNETS.STRIDE_IN_1X1 MODEL.RPN.BBOX_REG_WEIGHTS MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS
    MODEL.ROI_BOX_HEAD.POOLER_TYPE"""
_DRAWS = {
    nn.init.kaiming_uniform_,
    nn.init.uniform_,
    nn.init.normal_,
    Tensor.uniform_,
    Tensor.normal_,
}
_PARTS = {
    "MODEL.META_ARCHITECTURE": (META_ARCH_REGISTRY, FewShotRCNN),
    "MODEL.BACKBONE.NAME": (BACKBONE_REGISTRY, None),
    "MODEL.PROPOSAL_GENERATOR.NAME": (PROPOSAL_GENERATOR_REGISTRY, SparseRPN),
    "MODEL.ROI_HEADS.NAME": (ROI_HEADS_REGISTRY, FewShotROIHeads),
    "MODEL.ROI_HEADS.OUTPUT_LAYER": (OUTPUT_LAYER_REGISTRY, None),
    "MODEL.ROI_HEADS.LOSSES": (LOSS_REGISTRY, None),
}


def build_model(cfg: CfgNode) -> FewShotRCNN:
    """A model on `cfg`'s device, with weights drawn from `cfg.SEED`."""
    check_config(cfg)
    for head in (cfg, *added_configs(cfg)):
        check_parts(head)
    device = choose_device(cfg.MODEL.DEVICE)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(cfg.SEED)
        try:
            model = META_ARCH_REGISTRY.get(cfg.MODEL.META_ARCHITECTURE)(cfg)
        except (AssertionError, KeyError, IndexError) as error:  # how Detectron2 checks configs
            raise UserError(
                f"The config does not describe a Faster R-CNN with an FPN ({error!r}). "
                "Start it from a shipped model, as with `_BASE_: small`."
            ) from error
    return model.to(device)


def build_for(cfg: CfgNode, weights: Mapping[str, Tensor]) -> FewShotRCNN:
    """A model to load `weights` into. Its parameters are drawn only if `weights` lacks one."""
    with _NoDrawing():
        model = build_model(cfg)
    is_covered = all(name in weights for name, _ in model.named_parameters())
    return model if is_covered else build_model(cfg)


class _NoDrawing(TorchFunctionMode):
    """Leaves a parameter's memory as it is, where it would be filled at random."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        target = args[0] if args else kwargs.get("tensor")
        if isinstance(target, nn.Parameter) and func in _DRAWS:
            return target
        return func(*args, **kwargs)


def check_parts(cfg: CfgNode) -> None:
    """Each part that the config names must be registered, and be of the kind that fits here."""
    for key, (registry, kind) in _PARTS.items():
        fitting = [name for name, part in registry if kind is None or _is_a(part, kind)]
        value = lookup(cfg, key)
        for name in value if isinstance(value, list) else [value]:
            if name in fitting:
                continue
            message = f"{key} is {name!r}, which is none of: {', '.join(fitting) or '(none)'}."
            imported = {module.name for module in imported_modules()}
            if lacking := [module for module in cfg.MODEL.IMPORTS if module not in imported]:
                message += (
                    f" The model was trained with the module {' and '.join(lacking)}, which is "
                    "never imported unasked. If you trust it, pass it with --import."
                )
            raise UserError(message)


def _is_a(part: object, kind: type) -> bool:
    return isinstance(part, type) and issubclass(part, kind)


def restore_model(file: ModelFile, cfg: CfgNode) -> FewShotRCNN:
    """The weights of `file`'s R-CNN, in the model that `cfg` describes."""
    if not file.classes and not cfg.MODEL.ROI_HEADS.CLASS_NAMES:
        raise UserError(f"{file.name} has had its predictor removed. Train it first.")
    for key in _BOUND_TO_WEIGHTS.split():
        if (theirs := lookup(file.config, key)) != (ours := lookup(cfg, key)):
            raise UserError(f"{file.name} was trained with {key} {theirs}; the config has {ours}.")
    if (layer := cfg.MODEL.ROI_HEADS.OUTPUT_LAYER) != file.config.MODEL.ROI_HEADS.OUTPUT_LAYER:
        log.info("The output layer changes to %s, from the same rows.", layer)
    model = build_for(cfg, file.weights)
    may_come = _MAY_COME if file.classes else (*_MAY_COME, PREDICTOR)
    load_weights(model, file.weights, file.name, may_come, _MAY_GO)
    return model
