"""The configs of a sweep's base training and of its rows."""

from pathlib import Path

from fvcore.common.config import CfgNode

from fsdet.api.configuring import DEFAULT_METHOD, fine_tuning_config, is_best, training_config
from fsdet.api.sweep.request import Recipe, Sweep
from fsdet.checkpoint.model_file import ModelFile
from fsdet.config.checks import check_config
from fsdet.config.loading import merge_file, merge_options
from fsdet.errors import UserError


def base_config(sweep: Sweep) -> CfgNode:
    """With no base model or config, it is that of `best` alone."""
    if sweep.models:
        return ModelFile.load(sweep.models[0]).config
    if sweep.base is None:
        return fine_tuning_config(None, None, sweep.options, sweep.boxes)
    options = [*sweep.options, *sweep.base.options]
    return training_config(sweep.base.config_file, options, sweep.boxes)


def row_config(sweep: Sweep, base: CfgNode, row: Recipe, is_fine_tuning: bool) -> CfgNode:
    """The row's file, then the sweep's keys, then the row's own."""
    options = [*sweep.options, *row.options]
    if not sweep.has_base:
        if not is_best(row.config_file or DEFAULT_METHOD, options):
            raise UserError(f"{row.name} needs a base model. Give --model, or --base-config.")
        cfg = fine_tuning_config(None, row.config_file, options, base.MODEL.BOXES)
    elif is_fine_tuning:
        cfg = fine_tuning_config(ModelFile(base, {}), row.config_file, options)
    else:
        assert sweep.base is not None
        if is_best(row.config_file, options):
            raise UserError(f"{row.name} adds to a trained model, so needs --shots or --model.")
        cfg = base.clone()
        if row.config_file:
            merge_file(cfg, row.config_file)
        is_frozen = cfg.SOLVER.MULTIPLIER.BACKBONE == 0 != base.SOLVER.MULTIPLIER.BACKBONE
        merge_options(cfg, [*sweep.options, *sweep.base.options, *row.options])
        if is_frozen and not Path(cfg.MODEL.WEIGHTS).is_file():
            raise UserError(f"{row.name} fine-tunes a trained model, so needs --shots or --model.")
        from fsdet.checkpoint.pretrained import adopt_pixel_statistics

        check_config(cfg)
        adopt_pixel_statistics(cfg)
    if cfg.MODEL.BOXES != base.MODEL.BOXES:
        raise UserError(
            f"{row.name} is for {cfg.MODEL.BOXES} boxes, and the base for {base.MODEL.BOXES} "
            "ones. A sweep has one kind of box: pass --boxes."
        )
    return cfg
