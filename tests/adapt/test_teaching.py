"""The whole recipe: on awkward labels with a tiny encoder, and once with the real one."""

import cv2
import numpy as np
import pytest
import shapely

from fsdet import Detector, Labels
from fsdet.adapt import ground, recipe
from fsdet.dense.encoder import Encoder
from fsdet.errors import UserError
from tests.tiny import DENSE

GOOD = [[20, 20, 50, 50], [90, 30, 122, 58]]


@pytest.fixture
def pixels():
    """Noise, and from x = 200 a border without data."""
    noise = np.random.default_rng(0).integers(256, size=(200, 320, 3), dtype=np.uint8)
    noise[:, 200:] = 0
    return noise


def learn(labels, out, options=f"{DENSE} SOLVER.MAX_ITER 3", **choices):
    return Detector.learn(labels, out, coverage="partial", options=options.split(), **choices)


@pytest.mark.parametrize(
    ("boxes", "taught"),
    [
        (GOOD[:1], 1),
        (GOOD + GOOD[:1], 2),
        ([*GOOD, [250, 50, 280, 80]], 2),
        ([*GOOD, [60, 90, 92, 120], [100, 100, 101.5, 101.5], [0, 0, 199, 199]], 5),
    ],
    ids=["one box", "a box twice", "one on blank ground", "two of odd sizes"],
)
def test_awkward_boxes_give_a_model(pixels, tmp_path, boxes, taught):
    detector = learn(Labels(pixels, boxes, "tank"), tmp_path)
    assert detector.classes == ("tank",)
    assert f"of the {taught} boxes that taught it" in detector.report


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ([[250, 50, 280, 80]], "every box of tank lies on blank ground"),
        ([[5, 5, 9, 9], [0, 0, 190, 190]], "from 4 to 190 px across"),
        ([[5, 5, 6.5, 6.5]], "too small to learn from"),
    ],
)
def test_boxes_that_cannot_teach_get_the_cause(pixels, tmp_path, boxes, cause):
    with pytest.raises(UserError, match=cause):
        learn(Labels(pixels, boxes, "tank"), tmp_path)


def test_a_limit_on_chips_spares_the_rare_class(tmp_path, monkeypatch):
    monkeypatch.setattr(ground, "_MOST_CHIPS", 3)
    noise = np.random.default_rng(0).integers(256, size=(100, 8000, 3), dtype=np.uint8)
    boxes = [[x, 20, x + 40, 60] for x in range(0, 8000, 800)]
    said = learn(Labels(noise, boxes, ["tank"] * 9 + ["crane"]), tmp_path).report
    assert "of the 1 boxes" in said and "of the 2 boxes that taught it. It did not use 7" in said


def test_teaching_again_encodes_only_what_is_new(pixels, tmp_path, monkeypatch):
    first, encoded, forward = (
        learn(Labels(pixels, GOOD, "tank"), tmp_path / "1"),
        [],
        Encoder.forward,
    )
    monkeypatch.setattr(Encoder, "forward", lambda e, x: encoded.append(len(x)) or forward(e, x))
    changed = Labels(pixels, [GOOD[0], [60, 120, 90, 150], [140, 120, 170, 150]], "tank")
    second = first.teach_again(changed, tmp_path / "2", coverage="partial")
    assert second.card.counts == {"tank": 3} and sum(encoded) == 4, "two views of each new box"
    with pytest.raises(UserError, match="Go on from the newest"):
        first.teach_again(changed, tmp_path / "3")
    with pytest.raises(UserError, match="takes labels of tank"):
        second.teach_again(Labels(pixels, GOOD, "ship"), tmp_path / "3")
    with pytest.raises(UserError, match="Use `adapt`"):
        Detector.load(tmp_path / "2" / "model.pth").teach_again(changed, tmp_path / "3")


def test_teaching_again_forgets_a_dropped_image_and_a_deleted_box(pixels, tmp_path, monkeypatch):
    shown, targets_for = [], recipe.targets_for
    monkeypatch.setattr(recipe, "targets_for", lambda i, *r: shown.append(i) or targets_for(i, *r))
    both = [Labels(pixels, GOOD, "tank"), Labels(pixels[::-1], GOOD, "tank")]
    first = learn(both, tmp_path / "1")
    paths = {item.box.path for view in shown for item in view if item.box}
    views, shown[:] = len(shown) // 3, []
    first.teach_again(Labels(pixels, GOOD[:1], "tank"), tmp_path / "2")
    taught = {item.box.hull for view in shown for item in view if item.box and item.label == 0}
    ignored = {item.box.hull for view in shown for item in view if item.box and item.label < 0}
    assert len(paths) == 2 and 0 < len(shown) < views
    assert taught == {tuple(GOOD[0])} and tuple(GOOD[1]) in ignored


def test_an_added_class_cannot_change_how_the_old_ones_see_a_scene(tmp_path):
    deep = np.random.default_rng(0).integers(4000, size=(400, 400, 5), dtype=np.uint16)
    first = learn(Labels(deep, GOOD, "tank"), tmp_path / "1", bands=[1, 2, 3], scale=1)
    long, keys = Labels(deep, [[10, 10, 390, 60]], "pier"), f"{DENSE} SOLVER.MAX_ITER 1".split()
    for change in ({"bands": [4, 5, 4]}, {"stretch": [0, 2000]}):
        with pytest.raises(UserError, match="would change what the classes"):
            first.adapt(long, tmp_path / "2", options=keys, **change)
    second = first.adapt(long, tmp_path / "2", options=keys, scale=1.02)
    scene = np.zeros((100, 2600, 3), np.uint8)
    assert second.plan(scene).passes[0] == first.plan(scene).passes[0]
    assert len(second.plan(scene).passes) == 2


def harbour(seed):
    """Twelve slim boats at any heading, and round buoys that are as bright."""
    random = np.random.default_rng(seed)
    pixels, boats = random.normal(60, 6, (384, 512, 3)).astype(np.uint8), []
    for x in range(64, 512, 128):
        for y in range(64, 384, 128):
            length = random.uniform(50, 80)
            centre = x + random.uniform(-15, 15), y + random.uniform(-15, 15)
            boats.append(cv2.boxPoints((centre, (length, length / 4), random.uniform(0, 180))))
            cv2.fillConvexPoly(pixels, boats[-1].round().astype(int), (210, 205, 190))
            cv2.circle(pixels, (x + 60, y + 55), 9, (210, 205, 190), -1)
    return pixels, np.array(boats)


def test_five_upright_boxes_teach_turned_ones_with_the_real_encoder(tmp_path):
    pixels, boats = harbour(0)
    labels = Labels(pixels, shapely.bounds(shapely.polygons(boats[:5])), "boat")
    try:
        detector = learn(labels, tmp_path, "RECIPE.VIEWS 64 SOLVER.MAX_ITER 240", boxes="oriented")
    except UserError as error:
        if "Cannot fetch" not in str(error):
            raise
        pytest.skip("needs the encoder's weights")
    assert "finds 5 of the 5" in detector.report
    assert "5 boxes were drawn upright" in detector.report and "No outline" not in detector.report
    pixels, boats = harbour(1)
    found, truth = detector.predict(pixels).to_shapely()[:, None], shapely.polygons(boats)
    ious = shapely.area(shapely.intersection(found, truth)) / shapely.area(
        shapely.union(found, truth)
    )
    assert len(found) == 12 and ious.max(axis=0).min() > 0.6
