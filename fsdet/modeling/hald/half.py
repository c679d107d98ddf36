"""HALF, the hierarchical adaptive learning framework (HALD-FSOD, Section 3.3).

Each part of the detector learns at its own multiple of the rate. TFA is 0, 0, 0, 1.
"""

from fvcore.common.config import CfgNode


def rate_multipliers(cfg: CfgNode) -> dict[str, float]:
    """The multiplier of each part in `FewShotRCNN.parts`. FsDet's FREEZE keys mean 0."""
    model, multiplier = cfg.MODEL, cfg.SOLVER.MULTIPLIER
    return {
        "backbone": 0.0 if model.BACKBONE.FREEZE else multiplier.BACKBONE,
        "rpn": 0.0 if model.PROPOSAL_GENERATOR.FREEZE else multiplier.RPN,
        "box_head": 0.0 if model.ROI_HEADS.FREEZE_FEAT else multiplier.BOX_HEAD,
        "predictor": multiplier.PREDICTOR,
    }
