"""What `train_net.py` scores: a stored model, under the settings that a config states for it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fvcore.common.config import CfgNode

from fsdet.api.configuring import PREDICTION_KEYS
from fsdet.api.run_identity import is_made_by
from fsdet.checkpoint.model_file import ModelFile, default_thresholds
from fsdet.config.checks import lookup
from fsdet.config.loading import find_config, merge_options, read_layers, stated_keys
from fsdet.engine.run_folder import CONFIG, MODEL, saved_identity
from fsdet.errors import UserError

# All that change detections, and leave the weights their meaning.
_SETTABLE = f"""{PREDICTION_KEYS} MODEL.RPN.NMS_THRESH MODEL.RPN.ACROSS_LEVELS INPUT.STRETCH
    MODEL.PROPOSAL_GENERATOR.MIN_SIZE MODEL.ROI_HEADS.TOP_CLASS_ONLY TEST.MIN_SCORE""".split()
_NOT_OF_THE_MODEL = ("MODEL.WEIGHTS", "MODEL.DEVICE", "TEST.METRIC")


def finished_model(folder: Path) -> ModelFile:
    """The model of the folder's run. One that stopped early leaves its forerunner's in place."""
    if not is_of_run(model := ModelFile.load(folder / MODEL), folder):
        raise UserError(
            f"{model.name} is not from the run that {folder / CONFIG} describes, which did not "
            "finish. Resume that run or train again, or score the earlier model with "
            f"MODEL.WEIGHTS {model.name}."
        )
    return model


def is_of_run(model: ModelFile, folder: Path) -> bool:
    if Path(model.name).resolve() != (folder / MODEL).resolve():
        return False
    identity = saved_identity(folder)
    return not identity or is_made_by(model, identity)


def changed_settings(
    model: ModelFile, cfg: CfgNode, config_file: str | Path, options: Sequence[str]
) -> dict[str, Any]:
    """The keys for prediction that the file or `options` set to other values than the model's."""

    def differs(key: str) -> bool:
        if key not in stated_keys(model.config):  # an R-CNN's, and this model has none
            return False
        # As JSON, since a model file keeps no tuples.
        ours, theirs = (json.dumps(lookup(config, key)) for config in (cfg, model.config))
        return ours != theirs and key not in _NOT_OF_THE_MODEL

    for key in options[::2]:
        if key.startswith(("MODEL.", "INPUT.", "TEST.")) and key not in _SETTABLE and differs(key):
            raise UserError(
                f"{model.name} was trained with {key} {lookup(model.config, key)}, which scoring "
                f"cannot change. Leave it out, or train again. These can: {', '.join(_SETTABLE)}."
            )
    layers = read_layers(find_config(config_file))
    stated = {*options[::2], *(key for _, settings in layers for key in stated_keys(settings))}
    return {key: lookup(cfg, key) for key in _SETTABLE if key in stated and differs(key)}


def with_settings(model: ModelFile, settings: Mapping[str, Any]) -> ModelFile:
    config, thresholds = model.config.clone(), model.thresholds
    merge_options(config, [word for key, value in settings.items() for word in (key, str(value))])
    if "INPUT.BANDS" in settings:  # they are then for whatever is scored
        config.INPUT.BANDS_OF = 0
    if "TEST.MIN_SCORE" in settings:
        thresholds = dict.fromkeys(thresholds, config.TEST.MIN_SCORE) | default_thresholds(config)
    return replace(model, config=config, thresholds=thresholds)
