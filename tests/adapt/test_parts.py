"""The stages of the default recipe, one by one."""

from pathlib import Path

import numpy as np
import pytest
import shapely
import torch

from fsdet.adapt import views
from fsdet.adapt.checks import report
from fsdet.adapt.chips import BACKGROUND, IGNORED, Box, Chip, Instance
from fsdet.adapt.labels import unlabelled
from fsdet.adapt.scale import choose_zooms
from fsdet.adapt.training import targets_for
from fsdet.config.defaults import plain_config
from fsdet.data.in_memory import dataset_from_boxes
from fsdet.data.polygons import box_corners
from fsdet.data.sources import Window
from fsdet.dense import shapes
from fsdet.dense.detector import Objects
from fsdet.report.pictures import save_picture


def instance(label, *box):
    (corners,) = box_corners(box)
    return Instance(label, corners, corners)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    save_picture(np.zeros((700, 700, 3), np.uint8), path := tmp_path_factory.mktemp("a") / "a.png")
    return path


@pytest.mark.parametrize(
    ("sides", "asked", "scales"),
    [
        ([60], None, [1]),
        ([28], None, [2**0.5]),
        ([14], None, [2]),
        ([3], None, [4]),
        ([600], None, [1 / 8]),
        ([60], 3, [3]),
        ([28, 55], None, [2**0.5, 2**0.5]),
        ([280, 40], None, [1 / 4, 1]),
    ],
)
def test_the_scale_suits_the_boxes_and_like_classes_share_it(image, sides, asked, scales):
    names = ["a", "b"][: len(sides)]
    labels = dataset_from_boxes(image, [[0, 0, side, side] for side in sides], names)
    zooms = list(choose_zooms(labels, names, 40, asked).values())
    assert [zoom.scale for zoom in zooms] == pytest.approx(scales)
    assert all(z.overlap > side * z.scale for z, side in zip(zooms, sides, strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_a_views_labels_lie_on_its_objects(seed):
    pixels, item = np.zeros((500, 600, 3), np.uint8), instance(0, 280, 240, 330, 260)
    pixels[240:260, 280:330] = 255
    chip, recipe = (
        Chip(Path(), Window(0, 0, 600, 500), (1, 1), pixels, [item]),
        plain_config().RECIPE,
    )
    view, shown = views.draw_view(chip, item, [(chip, item)], recipe, np.random.default_rng(seed))
    assert view.pasted
    outlines = shapely.union_all([shapely.Polygon(one.outline) for one in view.instances()])
    x, y = np.meshgrid(*[np.arange(views.SIDE) + 0.5] * 2)
    labelled, bright = (
        shapely.contains_xy(outlines, x, y),
        shown[..., 1] > 0.7 * shown[..., 1].max(),
    )
    assert (labelled & bright).sum() / (labelled | bright).sum() > 0.85


def test_classes_get_as_many_views_as_each_other():
    labels = [("chip", instance(label, 0, 0, 9, 9)) for label in [0] * 20 + [1, BACKGROUND]]
    anchors = views.anchors_for(labels, 40, np.random.default_rng(0))
    shown = [item and item.label for _, item in anchors]
    assert [shown.count(label) for label in (0, 1, None, BACKGROUND)] == [16, 16, 8, 1]


def test_a_large_box_of_background_is_seen_part_by_part_at_the_usual_scale():
    item, random = instance(BACKGROUND, 0, 0, 900, 900), np.random.default_rng(0)
    chip = Chip(Path(), Window(0, 0, 900, 900), (1, 1), np.zeros((900, 900, 3), np.uint8), [item])
    anchors = views.anchors_for([(chip, item)], 240, random)
    drawn = [views.draw_view(*anchor, [], plain_config().RECIPE, random)[0] for anchor in anchors]
    assert len(drawn) == 1 + 900**2 // 224**2
    assert min(abs(np.linalg.det(view.affine[:, :2])) for view in drawn) >= 0.5**2


def test_targets_tell_objects_from_known_unknown_and_ignored_ground():
    labels = [instance(1, 16, 24, 56, 48), instance(IGNORED, 100, 100, 140, 140)]
    labels += [instance(BACKGROUND, 160, 16, 200, 56), instance(0, 216, 180, 260, 220)]
    wanted = targets_for(labels, classes=2, ground_weight=0.25)

    def at(values, x, y):
        return values[y // 8 * 28 + x // 8].tolist()

    assert at(wanted.centres, 36, 36) == [0, 1] and wanted.centres[:, 0].max() == 0
    assert at(wanted.centres, 44, 36)[1] == pytest.approx(np.exp(-((8 / (40 / 6)) ** 2) / 2))
    assert wanted.foreground[:, 1].sum() == 5 * 3
    assert at(wanted.boxes, 36, 36) == [16, 24, 56, 48]
    places = [(36, 36), (120, 120), (180, 36), (220, 200), (20, 200)]
    assert [at(wanted.weights, *place) for place in places] == [1, 0, 1, 0, 0.25]
    assert not targets_for([], 1, 0.25).box_weights.any()


def test_a_pseudo_label_never_overrules_the_user():
    boxes = torch.tensor([[x, 0.0, x + 20, 20] for x in (0, 30, 60, 90)])
    scores, classes = torch.tensor([0.9, 0.9, 0.8, 0.2]), torch.tensor([0, 0, 1, 1])
    found = Objects(torch.empty(0), scores, classes, shapes.ellipses_in(boxes))
    given = [instance(1, 2, 2, 21, 21), instance(BACKGROUND, 25, 0, 55, 30)]
    kept = [(round(item.hull[0]), round(score, 1)) for item, score in unlabelled(found, given)]
    assert kept == [(60, 0.8), (90, 0.2)]


def test_the_report_counts_each_class_and_says_what_would_help():
    ships, tanks = ([Box(Path(), label, (n,), ()) for n in range(10)] for label in (0, 1))
    lines = report(
        ["ship", "tank"], [10, 5], ships + tanks[:4], ships + tanks[:1], ships[:3], ships[:1]
    )
    assert "finds 10 of the 10" in lines[0] and "without 3 of them, and found 1" in lines[0]
    assert "More boxes" in lines[0]
    assert "finds 1 of the 4" in lines[1] and "did not use 1" in lines[1] and "tight" in lines[1]
