"""An R-CNN and dense heads in one model: neither changes what the other sees or finds."""

import pytest
from PIL import Image

from fsdet import Detector, Labels
from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.zooms import Zoom
from fsdet.inference.journal import open_journal
from fsdet.inference.network import LoadedModel
from tests.inference.blobs import Blobs, boxes_of, paint
from tests.tiny import tiny_config

SHIPS = [(20, 300, 60, 340), (200, 300, 240, 340)]
TANKS = [(x, y, x + 8, y + 8) for x in range(10, 390, 20) for y in range(10, 200, 20)]
SCENE = paint(400, 400, SHIPS, TANKS)


def two_parts(options="", scale=1.0):
    """Ships are the R-CNN's, and tanks a dense head's. Also gives the two networks."""
    cfg = tiny_config("small", options)
    cfg.MODEL.ROI_HEADS.update(CLASS_NAMES=["ship"], CLASS_COUNTS=[9], NOVEL_CLASSES=[])
    cfg.MODEL.DENSE.HEADS = [{"CLASS_NAMES": ["tank"], "CLASS_COUNTS": [9], "NOVEL_CLASSES": []}]
    file = ModelFile(cfg, {}, {"ship": 0.5, "tank": 0.5}, zooms={"tank": Zoom(scale)})
    rcnn, dense = Blobs(), Blobs()

    def ships(pixels, floor):
        return (found := rcnn(pixels, floor)).take(found.classes == 0)

    model = LoadedModel(file.card(), ships, lambda pixels, floor, _: dense(pixels, floor))
    return Detector(model), rcnn, dense


def test_a_part_runs_only_where_its_classes_are_wanted_and_at_their_scale():
    detector, rcnn, dense = two_parts(scale=2)
    assert boxes_of(detector.predict(SCENE, classes=["tank"])) == sorted(TANKS)
    assert (rcnn.seen, dense.seen) == ([], [(800, 800)])
    assert boxes_of(detector.predict(SCENE, classes=["ship"])) == SHIPS
    assert (rcnn.seen, dense.seen) == ([(400, 400)], [(800, 800)])


def test_a_crowd_of_dense_classes_is_searched_once_and_starts_no_search_of_the_rcnn():
    detector, rcnn, dense = two_parts()
    assert len(detector.predict(SCENE)) == len(SHIPS + TANKS) > detector.card.imagery.crowd
    assert rcnn.seen == dense.seen == [(400, 400)]


def test_dense_classes_are_not_resized_as_the_rcnns_are_and_are_always_tiled():
    options = "INPUT.MIN_SIZE_TEST 100 INPUT.TILE.SIZE 0 INPUT.TILE.SCALES (1,2)"
    detector, rcnn, dense = two_parts(options)
    detector.predict(paint(1100, 400, SHIPS, [(1050, 9, 1090, 49)]))
    assert (rcnn.seen, dense.seen) == ([(100, 275), (200, 550)], [(400, 1024)] * 2)


def test_in_scoring_each_part_has_its_own_cap(tmp_path):
    Image.fromarray(SCENE).save(tmp_path / "a.png")
    labels = Labels(tmp_path / "a.png", SHIPS + TANKS, ["ship"] * 2 + ["tank"] * len(TANKS))
    scores = two_parts("TEST.DETECTIONS_PER_IMAGE 50")[0].evaluate(labels)
    assert (scores.tallies["ship"].found, scores.tallies["tank"].found) == (2, 50)


def test_a_resumed_prediction_keeps_the_parts_of_one_tile_apart(tmp_path):
    Image.fromarray(SCENE).save(image := tmp_path / "a.png")
    detector, rcnn, dense = two_parts()
    plans, path = [detector.plan(image)], tmp_path / "journal"
    with pytest.raises(KeyboardInterrupt), open_journal(path, {"run": "1"}, False) as journal:
        (whole,) = detector.run(plans, journal=journal)
        raise KeyboardInterrupt
    with open_journal(path, {"run": "1"}, True) as journal:
        (again,) = detector.run(plans, journal=journal)
    assert list(again.rows()) == list(whole.rows()) and len(rcnn.seen + dense.seen) == 2
