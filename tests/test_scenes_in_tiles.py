"""Merging tiles' detections, with a stand-in model that finds white blobs exactly."""

import cv2
import numpy as np
import pytest

from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.polygons import box_corners
from fsdet.evaluation.detections import hulls
from fsdet.geometry.kinds import BOX_KINDS
from fsdet.inference.network import Found
from fsdet.inference.predictor import Predictor
from tests.tiny import tiny_config


def find_blobs(pixels, floor):
    blobs = cv2.connectedComponentsWithStats((pixels[..., 0] > 127).astype(np.uint8))[2][1:]
    corners = box_corners(np.hstack([blobs[:, :2], blobs[:, :2] + blobs[:, 2:4]]))
    scores = (1 / blobs[:, 4]).astype(np.float32)  # pieces outscore the whole
    return Found(corners, scores, np.zeros(len(blobs), dtype=int))


def predict(cfg, scene):
    return hulls(Predictor(find_blobs, ModelFile(cfg, {}).card())(scene, 0).polygons)


@pytest.mark.parametrize("scales", ["(1,)", "(1,0.5)"])
@pytest.mark.parametrize("boxes", BOX_KINDS)
def test_each_object_comes_out_once_and_whole_wherever_the_seams_fall(boxes, scales):
    scene = np.zeros((500, 700, 3), np.uint8)
    truth = [(x, y, x + 30, y + 20) for x in range(0, 670, 38) for y in range(0, 480, 34)]
    for x1, y1, x2, y2 in truth:
        scene[y1:y2, x1:x2] = 255
    cfg = tiny_config(
        "small", f"INPUT.TILE.SIZE 160 INPUT.TILE.OVERLAP 50 INPUT.TILE.SCALES {scales}"
    )
    cfg.MODEL.BOXES = boxes
    assert sorted(map(tuple, predict(cfg, scene).round().tolist())) == truth


def test_a_piece_goes_where_the_last_tile_has_moved_back_over_the_whole_object():
    scene = np.zeros((100, 1400, 3), np.uint8)
    scene[20:60, 800:1300] = 255
    assert predict(tiny_config(), scene).tolist() == [[800, 20, 1300, 60]]
