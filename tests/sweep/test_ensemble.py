"""Models that share stages find what each finds alone, also across tiles."""

from dataclasses import replace

import numpy as np
import pytest

from fsdet.api.sweep.ensemble import Ensemble, sharing_key
from fsdet.checkpoint.building import restore_model
from fsdet.checkpoint.model_file import ModelFile, default_thresholds, set_classes
from fsdet.config.heads import head_changes
from fsdet.data.zooms import Zoom
from fsdet.inference.network import LoadedModel
from fsdet.inference.planning import Search, plan_search
from fsdet.inference.predictor import Predictor
from fsdet.inference.torch_network import TorchNetwork
from tests.tiny import tiny_config, tiny_model

OPTIONS = "INPUT.TILE.SIZE 96 INPUT.TILE.OVERLAP 32 TEST.DETECTIONS_PER_IMAGE 20"


def member(files="small", options="", nudged=""):
    cfg = tiny_config(files, f"{OPTIONS} {options}")
    added = cfg.clone()
    set_classes(added, {"airplane": 10}, ("airplane",))
    cfg.MODEL.ADDED_HEADS = [head_changes(cfg, added)]
    weights = tiny_model(cfg).state_dict()
    if nudged:
        weights[nudged] = weights[nudged].flip(0)
    return ModelFile(cfg, weights, default_thresholds(cfg))


@pytest.mark.parametrize("files", ["small", "small oriented"])
def test_each_member_finds_what_it_finds_alone(files):
    members = [
        member(files),
        member(files, "MODEL.ROI_HEADS.PASSES 2"),
        member(files, "MODEL.RPN.NMS_THRESH 0.2"),
        member(files, nudged="roi_heads.box_predictor.cls_score.weight"),
        member(files, nudged="roi_heads.box_head.fc2.weight"),
        member(files, nudged="added_heads.0.proposal_generator.rpn_head.conv.weight"),
    ]
    assert len({sharing_key(file, file.config) for file in members}) == 1
    ensemble, sizes = Ensemble(), []
    for file in members:
        ensemble.add(file, file.config)
        sizes.append(ensemble.head_bytes)
    assert sizes[3] - sizes[2] < sizes[0] / 20  # only a predictor is its own

    image = np.random.default_rng(0).integers(256, size=(96, 150, 3), dtype=np.uint8)
    together = ensemble.separate(Predictor(ensemble.loaded, ensemble.starts)(image, 0.05))
    for file, ours in zip(members, together, strict=True):
        network = TorchNetwork(restore_model(file, file.config), file.config.INPUT.FORMAT)
        alone = Predictor(LoadedModel(file.card(), network))(image, 0.05)
        assert all(map(np.array_equal, ours, alone))
    assert len({found.scores.tobytes() for found in together}) == len(members)


def test_another_backbone_or_other_tiles_take_another_pass():
    members = [
        member(),
        member(nudged="backbone.fpn_output2.weight"),
        member(options="INPUT.MIN_SIZE_TEST 64"),
        member(options="MODEL.ROI_HEADS.SCORE_THRESH_TEST 0.2"),
    ]
    assert len({sharing_key(file, file.config) for file in members}) == 4


@pytest.mark.parametrize(
    ("overlaps", "longest_side", "passes"),
    [((0, 20, 32), 150, 1), ((20, 40, 50), 96, 1), ((20, 40, 50), 97, 3)],
)
def test_the_shots_sizes_part_models_only_where_they_move_the_tiles(overlaps, longest_side, passes):
    file = member()
    files = [replace(file, zooms={"airplane": Zoom(overlap=overlap)}) for overlap in overlaps]
    assert len({sharing_key(file, file.config, longest_side) for file in files}) == passes
    image = np.zeros((64, longest_side, 3), np.uint8)
    plans = [plan_search(file.card(), image, Search()).passes for file in files]
    assert passes > 1 or plans[0] == plans[1] == plans[2]
