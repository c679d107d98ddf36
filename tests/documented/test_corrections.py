"""The counting and correcting behind the tutorial's table, on boxes with known overlaps."""

import numpy as np

from fsdet.data.polygons import box_corners
from tools.accuracy.corrections import corrected, overlaps, right_finds

TRUTH = box_corners([[20 * place, 0, 20 * place + 10, 10] for place in range(15)])
# Right, a second box on the same object, too loose, and on empty ground.
FOUND = box_corners([[21, 0, 31, 10], [20, 0, 30, 10], [45, 0, 55, 10], [0, 50, 10, 60]])


def test_an_object_is_found_once_and_by_its_best_scoring_box():
    iou = overlaps(FOUND, TRUTH)
    np.testing.assert_allclose(iou.max(axis=1), [9 / 11, 1, 1 / 3, 0])
    assert right_finds(iou) == {1: 0}


def test_correcting_keeps_what_is_right_and_adds_ten_misses():
    boxes, background = corrected(FOUND, TRUTH, given={0})
    np.testing.assert_array_equal(boxes.pop(1), FOUND[0])
    assert len(boxes) == 11 and 0 in boxes
    assert all((corners == TRUTH[row]).all() for row, corners in boxes.items())
    np.testing.assert_array_equal(background, FOUND[3:])
