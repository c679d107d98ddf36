"""Recall, precision and false alarms, on complete and partial labels."""

from dataclasses import replace

import numpy as np
import pytest

from fsdet.evaluation.scoring import score
from tests.evaluation.helpers import BOX, FAR, dataset_of, detections_of, random_case, thing

ELSEWHERE = [100, 100, 120, 120]
DATASET = dataset_of(
    {
        "a": [thing("ship", BOX), thing("ship", FAR), thing("plane", ELSEWHERE, difficult=True)],
        "b": [thing("plane", BOX)],
    }
)
FOUND = detections_of(
    ("a", "ship", 0.9, BOX),
    ("a", "ship", 0.6, BOX),  # a second one
    ("a", "ship", 0.3, FAR),
    ("a", "plane", 0.9, ELSEWHERE),  # on a difficult object
    ("b", "plane", 0.4, BOX),
    ("b", "tank", 0.8, FAR),
    ("b", "bridge", 0.8, FAR),  # which nobody labelled
)
THRESHOLDS = {"Ship": 0.5, "plane": 0.4, "tank": 0.5, "bridge": 0.5}


def test_each_class_is_counted_at_its_own_threshold():
    scores = score(FOUND, DATASET, novel=["plane"], thresholds=THRESHOLDS)
    counts = {name: (t.found, t.false_alarms) for name, t in scores.tallies.items()}
    assert counts == {"plane": (1, 0), "ship": (1, 1), "tank": (0, 1), "bridge": (0, None)}
    result = scores.to_json()
    assert result["recall"] == pytest.approx(200 / 3)
    assert (result["precision"], result["false_alarms_per_image"]) == (50, 1)
    novel = {"recall": 100, "precision": 100, "false_alarms_per_image": 0}
    assert result["at_thresholds"]["groups"]["novel"] == novel
    assert result["at_thresholds"]["classes"]["plane"] == novel | {"threshold": 0.4, "best": 0.4}


def test_the_best_threshold_lies_midway_between_right_and_wrong():
    found = detections_of(("b", "plane", 0.9, BOX), ("b", "plane", 0.3, FAR))
    best = score(found, DATASET, thresholds=0.5).best_thresholds
    assert best == pytest.approx({"plane": 0.6, "ship": None, "tank": None}, abs=0.0011)


def test_partial_labels_give_recall_only():
    result = score(FOUND, replace(DATASET, coverage="partial"), thresholds=THRESHOLDS).to_json()
    assert result["recall"] == pytest.approx(200 / 3)
    unknown = [result[key] for key in ("AP50", "bAP50", "precision", "false_alarms_per_image")]
    assert {*unknown, *result["classes"].values()} == {None}
    assert result["at_thresholds"]["classes"]["ship"]["best"] is None
    assert "--area" in result["notes"][0]


def test_cocos_cap_does_not_limit_recall():
    boxes = [[30 * i, 0, 30 * i + 20, 20] for i in range(150)]
    dataset = dataset_of({"a": [thing("ship", box) for box in boxes]})
    found = detections_of(*(("a", "ship", 0.9, box) for box in boxes))
    scores = score(found, dataset, metric="coco", thresholds=0.5)
    assert scores.tally().recall == 100 and scores.ap50 < 70


@pytest.mark.parametrize("seed", range(4))
def test_a_threshold_equals_dropping_detections_and_the_best_has_the_highest_f1(seed):
    found, dataset = random_case(seed)
    best = score(found, dataset, thresholds=0).best_thresholds["ship"]

    def f1(threshold):
        tally = score(found[found.scores >= threshold], dataset, thresholds=0).tallies["ship"]
        assert tally == score(found, dataset, thresholds=threshold).tallies["ship"]
        return 2 * tally.found / (tally.objects + tally.found + tally.false_alarms)

    assert f1(best) == max(map(f1, np.unique(found.scores))) > 0


def test_an_object_without_an_angle_is_compared_with_the_hull():
    diagonal = detections_of(("a", "ship", 0.9, [12, 10, 30, 28, 28, 30, 10, 12]))
    for hull_only, ap in ((True, 100), (False, 0)):
        dataset = dataset_of({"a": [thing("ship", BOX, hull_only=hull_only)]}, boxes="oriented")
        assert score(diagonal, dataset).ap50 == ap
