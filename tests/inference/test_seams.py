"""Merging tiles' detections. The oracle is what was painted, or the same network on the whole."""

import cv2
import numpy as np
import pytest
import shapely

from fsdet.data.polygons import box_corners
from fsdet.data.tiling import cut_tiles
from fsdet.inference.crowds import CrowdNetwork
from fsdet.inference.network import Found
from fsdet.inference.seams import merge_tiles
from tests.inference.blobs import Blobs, blob_detector, boxes_of, paint

KINDS = ["upright", "oriented"]


def ious(found, truth):
    """For each true polygon, its best IoU."""
    a, b = shapely.polygons(found)[:, None], shapely.polygons(truth)
    return (shapely.area(shapely.intersection(a, b)) / shapely.area(shapely.union(a, b))).max(0)


@pytest.mark.parametrize("scales", [(1,), (1, 0.5)])
@pytest.mark.parametrize("boxes", KINDS)
def test_each_object_comes_out_once_and_whole_wherever_the_seams_fall(boxes, scales):
    truth = [(x, y, x + 30, y + 20) for x in range(0, 670, 38) for y in range(0, 480, 34)]
    found = blob_detector(Blobs(boxes), scales=scales).predict(paint(700, 500, truth))
    assert boxes_of(found) == truth


@pytest.mark.parametrize("overlap", [20, 50, 80, 120])
@pytest.mark.parametrize("boxes", KINDS)
def test_so_does_one_that_is_larger_than_the_overlap_or_the_tile(boxes, overlap):
    generator = np.random.default_rng(overlap)
    for _ in range(8):
        truth = []
        for _ in range(40):
            corner, sides = generator.integers(0, 480, 2), 6 + 400 ** generator.random(2)
            box = (*corner.tolist(), *np.minimum(corner + sides, 500).astype(int).tolist())
            if all(shapely.box(*box).distance(shapely.box(*other)) > 2 for other in truth):
                truth.append(box)
        found = blob_detector(Blobs(boxes), overlap=overlap).predict(paint(500, 500, truth))
        assert boxes_of(found) == sorted(truth)


@pytest.mark.parametrize("length", [40, 120, 380])
@pytest.mark.parametrize("angle", [0, 10, 30, 45, 75, 120])
def test_two_slanted_neighbours_on_a_seam_stay_two_with_their_angle(angle, length):
    across = 9 * np.array([-np.sin(np.radians(angle)), np.cos(np.radians(angle))])
    for centre in np.random.default_rng(angle).uniform(210, 290, (4, 2)):
        scene = paint(500, 500)
        for side in (across, -across):
            corners = cv2.boxPoints((tuple(centre + side), (length, 13), angle))
            cv2.fillConvexPoly(scene, (16 * corners).astype(np.int32), (255, 0, 0), shift=4)
        whole = Blobs("oriented")(scene, 0).polygons
        found = blob_detector(Blobs("oriented")).predict(scene).polygons
        assert len(found) == len(whole) == 2
        assert ious(found, whole).min() > 0.85


@pytest.mark.parametrize("end", [(420, 330), (430, 120), (200, 440)])
def test_the_upright_pieces_of_a_long_slanted_object_are_joined(end):
    scene = cv2.line(paint(500, 500), (40, 60), end, (255, 0, 0), 14)
    assert boxes_of(blob_detector().predict(scene)) == boxes_of(Blobs()(scene, 0))


def test_boxes_that_are_a_little_off_in_each_tile_are_neither_lost_nor_doubled():
    generator, tiles = np.random.default_rng(0), cut_tiles(1500, 1500, 400, 100, [1])
    starts = np.mgrid[5:1350:157, 5:1350:157].reshape(2, -1).T
    for _ in range(10):
        truth = np.hstack([starts, starts + generator.uniform(20, 145, starts.shape)])
        parts = []
        for x, y, width, height in (tile.window for tile in tiles):
            off = generator.uniform(-0.02, 0.02, truth.shape) * np.tile(truth[:, 2:] - starts, 2)
            seen = (truth + off).clip([x, y] * 2, [x + width, y + height] * 2)
            seen = seen[(seen[:, 2:] - seen[:, :2] > 5).all(axis=1)]
            scores = generator.random(len(seen))
            parts.append(Found(box_corners(seen), scores, np.zeros(len(seen), int)))
        found = merge_tiles(parts, tiles, "upright", 0.5).polygons
        assert len(found) == len(truth)
        assert ious(found, box_corners(truth)).min() > 0.85


def test_a_threshold_only_filters():
    scene, detector = paint(500, 200, [(20, 30, 400, 60), (150, 90, 160, 99)]), blob_detector()
    everything = detector.predict(scene, min_score=0.05)
    for least in np.linspace(0.6, 0.604, 9):
        expected = everything[everything.scores > least]
        assert boxes_of(detector.predict(scene, min_score=least)) == boxes_of(expected)


CROWD = [(x, y, x + 20, y + 14) for x in range(4, 1000, 40) for y in range(9, 1000, 50)]


def test_a_tile_with_500_objects_returns_them_all_from_a_network_with_room_for_120():
    found = blob_detector(Blobs(most=120), 1024, 200, crowd=100).predict(paint(1024, 1024, CROWD))
    assert boxes_of(found) == CROWD and len(CROWD) == 500


def test_one_models_crowd_is_not_anothers():
    network, scene = Blobs(), paint(1024, 1024, CROWD[:60], CROWD[60:120])
    card = blob_detector(network, 1024, crowd=100).card
    CrowdNetwork(network, card, starts=[0, 1])(scene, 0)
    assert len(network.seen) == 1
    CrowdNetwork(network, card)(scene, 0)
    assert len(network.seen) > 2
