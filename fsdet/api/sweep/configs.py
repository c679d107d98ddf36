"""The configs of a sweep's base training and of its rows."""

from pathlib import Path

from detectron2.config import CfgNode

from fsdet.api.configuring import fine_tuning_config, training_config
from fsdet.api.sweep.request import Recipe, Sweep
from fsdet.checkpoint.model_file import ModelFile
from fsdet.checkpoint.pretrained import adopt_pixel_statistics
from fsdet.config.checks import check_config
from fsdet.config.loading import merge_file, merge_options
from fsdet.errors import UserError


def base_config(sweep: Sweep) -> CfgNode:
    if sweep.base is None:
        return ModelFile.load(sweep.models[0]).config
    options = [*sweep.options, *sweep.base.options]
    return training_config(sweep.base.config_file, options, sweep.boxes)


def row_config(sweep: Sweep, base: CfgNode, row: Recipe, is_fine_tuning: bool) -> CfgNode:
    """The row's file, then the sweep's keys, then the row's own."""
    if is_fine_tuning:
        options = [*sweep.options, *row.options]
        cfg = fine_tuning_config(ModelFile(base, {}), row.config_file, options)
    else:
        assert sweep.base is not None
        cfg = base.clone()
        if row.config_file:
            merge_file(cfg, row.config_file)
        is_frozen = cfg.SOLVER.MULTIPLIER.BACKBONE == 0 != base.SOLVER.MULTIPLIER.BACKBONE
        merge_options(cfg, [*sweep.options, *sweep.base.options, *row.options])
        if is_frozen and not Path(cfg.MODEL.WEIGHTS).is_file():
            raise UserError(f"{row.name} fine-tunes a trained model, so needs --shots or --model.")
        check_config(cfg)
        adopt_pixel_statistics(cfg)
    if cfg.MODEL.BOXES != base.MODEL.BOXES:
        raise UserError(
            f"{row.name} is for {cfg.MODEL.BOXES} boxes, and the base for {base.MODEL.BOXES} "
            "ones. A sweep has one kind of box: pass --boxes."
        )
    return cfg
