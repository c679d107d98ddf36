"""The optimiser, and the rate at each step."""

import math
from typing import Any

import torch
from fvcore.common.config import CfgNode

from fsdet.errors import UserError
from fsdet.modeling.hald.half import rate_multipliers
from fsdet.modeling.meta_arch import FewShotRCNN

PAPER_PARAMETERS = 60e6  # of HALD-FSOD's ResNet-101 model


def fit_schedule(cfg: CfgNode, images: int, parameters: int) -> None:
    """Put the schedule into steps, shortened for small data and small models.

    The rule: take `PASSES` over the images, times the square root of the model's size relative
    to the paper's, but at least `MIN_ITER` and at most `MAX_ITER` steps. Warm-up and drops keep
    their places. The rate rises as many times as the run is shortened, up to `MAX_LR`.
    Values that the user set stay as they are.
    """
    solver, scale = cfg.SOLVER, cfg.SOLVER.SCALE
    steps, steps_a_pass = solver.MAX_ITER, images / solver.IMS_PER_BATCH
    if solver.EPOCHS and "MAX_ITER" not in scale.KEEP:
        steps = math.ceil(solver.EPOCHS * steps_a_pass)
        if "STEPS" in scale.KEEP:
            solver.STEPS = tuple(round(drop * steps_a_pass) for drop in solver.STEPS)
    elif scale.PASSES and "MAX_ITER" not in scale.KEEP:
        passes = scale.PASSES * min(1, math.sqrt(parameters / PAPER_PARAMETERS))
        steps = min(steps, max(scale.MIN_ITER, round(passes * steps_a_pass)))

    full = scale.FULL_EPOCHS or scale.FULL_ITER or steps
    fitted: dict[str, Any] = {
        "STEPS": tuple(max(1, round(drop * steps / full)) for drop in solver.STEPS)
    }
    if scale.FULL_EPOCHS:  # such a recipe gives its warm-up in steps, for data of any size
        fitted["WARMUP_ITERS"] = min(solver.WARMUP_ITERS, steps // 4)
    elif steps < full:
        fitted["WARMUP_ITERS"] = round(solver.WARMUP_ITERS * steps / full)
        if scale.PASSES:
            fitted["BASE_LR"] = max(
                solver.BASE_LR, min(scale.MAX_LR, solver.BASE_LR * full / steps)
            )
    solver.update({key: value for key, value in fitted.items() if key not in scale.KEEP})
    solver.update(MAX_ITER=steps, EPOCHS=0.0)
    scale.update(PASSES=0.0, KEEP=[], FULL_ITER=0, FULL_EPOCHS=0.0)


def learning_rate(solver: CfgNode, step: int) -> float:
    """The rate before HALF's multipliers. It keeps no state, so a resumed run cannot lose it."""
    if solver.LR_SCHEDULER_NAME == "WarmupCosineLR":
        decay = (1 + math.cos(math.pi * step / solver.MAX_ITER)) / 2
    else:
        decay = solver.GAMMA ** sum(step >= drop for drop in solver.STEPS)
    warmed = min(1, step / solver.WARMUP_ITERS) if solver.WARMUP_ITERS else 1
    return solver.BASE_LR * decay * (solver.WARMUP_FACTOR * (1 - warmed) + warmed)


def build_optimizer(cfg: CfgNode, model: FewShotRCNN) -> torch.optim.Optimizer:
    """Groups carry HALF's "multiplier". A frozen part has no group, so no decay and no state."""
    solver = cfg.SOLVER
    groups: dict[tuple[float, float], list[torch.nn.Parameter]] = {}
    trunk = set(getattr(model.backbone, "bottom_up", model.backbone).modules())
    for part, multiplier in rate_multipliers(cfg).items():
        for module in model.parts[part].modules():
            rate = multiplier * (solver.MULTIPLIER.TRUNK if module in trunk else 1)
            is_norm = "Norm" in type(module).__name__
            for name, parameter in module.named_parameters(recurse=False):
                decay = solver.WEIGHT_DECAY_NORM if is_norm else solver.WEIGHT_DECAY
                decay = 0.0 if name in getattr(module, "undecayed", ()) else decay
                if parameter.requires_grad:
                    groups.setdefault((rate, decay), []).append(parameter)
    if not groups:
        raise UserError("Every part of the model is frozen. Raise a key of SOLVER.MULTIPLIER.")
    options = {"momentum": solver.MOMENTUM, "nesterov": solver.NESTEROV}
    return getattr(torch.optim, solver.OPTIMIZER)(
        [
            {"params": parameters, "multiplier": multiplier, "weight_decay": decay}
            for (multiplier, decay), parameters in groups.items()
        ],
        lr=solver.BASE_LR,
        fused=True,
        **options if solver.OPTIMIZER == "SGD" else {"betas": (solver.MOMENTUM, 0.999)},
    )
