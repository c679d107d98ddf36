from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from fsdet.data.polygons import box_corners
from fsdet.errors import UserError
from fsdet.evaluation.confusion import confusion_table
from fsdet.evaluation.scoring import score
from fsdet.report.pictures import class_colour, draw, save_picture, side_by_side
from fsdet.report.tables import confusion_text, scores_table
from tests.evaluation.helpers import BOX, FAR, dataset_of, detections_of, thing

DATASET = dataset_of({"a": [thing("007", BOX), thing("ship", FAR)]}, ("007", "ship", "tank"))
FOUND = detections_of(("a", "007", 0.9, BOX), ("a", "ship", 0.8, FAR))
BLACK = np.zeros((120, 160, 3), np.uint8)


def cells(table):
    return [" ".join(line.split()) for line in table.splitlines() if not line.startswith("--")]


def test_scores_table_lists_classes_then_means_then_notes():
    assert cells(scores_table(score(FOUND[:1], DATASET, classes=["007", "tank"]))) == [
        "class (voc07) objects AP50",
        "007 1 100.0",
        "ship 1 0.0",
        "tank 0 -",
        "all 2 50.0",
        "IoU is between upright boxes.",
        "The model lacks ship: their objects count as missed.",
    ]


def test_confusion_text_numbers_its_columns():
    assert cells(confusion_text(confusion_table(FOUND, DATASET, 0.85)))[:5] == [
        "1 2 3 missed",
        "1 007 1 . . .",
        "2 ship . . . 1",
        "3 tank . . . .",
        "background . . . .",
    ]


def test_a_class_keeps_its_colour_however_it_is_spelt():
    picture = draw(
        BLACK, box_corners([40, 40, 80, 80]), ["Storage-Tank"], highlight=["storagetank"]
    )
    assert tuple(picture[60, 40]) == class_colour("storage tank") != class_colour("ship")
    assert not BLACK.any()


def test_labels_cover_no_object_in_a_dense_block():
    boxes = [[x, y, x + 12, y + 12] for x in range(20, 130, 14) for y in range(30, 90, 14)]
    picture = draw(BLACK, box_corners(boxes), ["car"] * len(boxes), np.linspace(1, 0, len(boxes)))
    assert not any(picture[y + 4 : y + 8, x + 4 : x + 8].any() for x, y, _, _ in boxes)
    assert picture[:26].any()


@pytest.mark.parametrize("name", ["船", "é\nß", "x" * 300])
def test_any_name_is_drawn_even_off_the_edge(name):
    assert draw(BLACK, box_corners([-50, -50, -20, -20]), [name]).any()


def test_nothing_to_draw_leaves_the_image_alone():
    assert np.array_equal(draw(BLACK, np.zeros((0, 4, 2)), []), BLACK)


def test_panels_of_unequal_size_are_saved_in_order_as_rgb(tmp_path):
    red, blue = (
        np.full((50, 70, 3), (255, 0, 0), np.uint8),
        np.full((90, 40, 3), (0, 0, 255), np.uint8),
    )
    save_picture(side_by_side({"before": red, "après": blue}), tmp_path / "both.PNG")
    saved = np.asarray(Image.open(tmp_path / "both.PNG"))
    reds, blues = (np.nonzero((saved == panel[0, 0]).all(axis=2))[1] for panel in (red, blue))
    assert (len(reds), len(blues)) == (50 * 70, 90 * 40)
    assert reds.max() < blues.min()
    with pytest.raises(UserError, match=r"\.png"):
        save_picture(red, tmp_path / "red.txt")


def test_scores_table_adds_rates_at_thresholds_and_drops_what_partial_labels_cannot_tell():
    assert cells(scores_table(score(FOUND, DATASET, thresholds=0.85)))[::4] == [
        "class (voc07) objects AP50 threshold recall precision false/image",
        "all 2 100.0 50.0 100.0 0.00",
    ]
    partial = score(FOUND, replace(DATASET, coverage="partial"), thresholds=0.85)
    assert cells(scores_table(partial))[:2] == [
        "class objects threshold recall",
        "007 1 0.850 100.0",
    ]
