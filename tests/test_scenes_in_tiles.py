"""Merging tiles' detections, with a stand-in model that finds white blobs exactly."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from detectron2.structures import Instances

from fsdet.data.polygons import box_corners
from fsdet.geometry.kinds import BOX_KINDS
from fsdet.inference.predictor import Predictor
from tests.tiny import tiny_config


class BlobFinder(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.roi_heads = kind, SimpleNamespace(nms_threshold=0.5)

    def forward(self, inputs):
        (one,) = inputs
        mask = (one["image"][0] > 127).numpy().astype(np.uint8)
        blobs = cv2.connectedComponentsWithStats(mask)[2][1:]
        corners = box_corners(np.hstack([blobs[:, :2], blobs[:, :2] + blobs[:, 2:4]]))
        boxes = self.kind.from_polygons(
            torch.tensor(corners * one["width"] / mask.shape[1]).float()
        )
        found = Instances(
            (one["height"], one["width"]),
            pred_boxes=self.kind.container(boxes),
            scores=1 / torch.tensor(blobs[:, 4]).float(),  # pieces outscore the whole
            pred_classes=torch.zeros(len(boxes), dtype=torch.long),
        )
        return [{"instances": found}]


@pytest.mark.parametrize("scales", ["(1,)", "(1,0.5)"])
@pytest.mark.parametrize("boxes", BOX_KINDS)
def test_each_object_comes_out_once_and_whole_wherever_the_seams_fall(boxes, scales):
    scene, kind = np.zeros((500, 700, 3), np.uint8), BOX_KINDS[boxes]
    truth = [(x, y, x + 30, y + 20) for x in range(0, 670, 38) for y in range(0, 480, 34)]
    for x1, y1, x2, y2 in truth:
        scene[y1:y2, x1:x2] = 255
    cfg = tiny_config(
        "small", f"INPUT.TILE.SIZE 160 INPUT.TILE.OVERLAP 50 INPUT.TILE.SCALES {scales}"
    )
    found = Predictor(BlobFinder(kind), cfg)(scene)
    assert sorted(map(tuple, kind.hull(found.pred_boxes.tensor).round().tolist())) == truth


def test_a_piece_goes_where_the_last_tile_has_moved_back_over_the_whole_object():
    scene = np.zeros((100, 1400, 3), np.uint8)
    scene[20:60, 800:1300] = 255
    found = Predictor(BlobFinder(BOX_KINDS["upright"]), tiny_config())(scene)
    assert found.pred_boxes.tensor.tolist() == [[800, 20, 1300, 60]]
