import numpy as np
import pytest

from fsdet.api.evaluating import Evaluation
from fsdet.errors import UserError
from fsdet.evaluation.confusion import confusion_table
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.results import write_results
from fsdet.evaluation.scoring import score
from tests.evaluation.helpers import BOX, FAR, dataset_of, detections_of, random_case, thing

TWO = dataset_of({"a": [thing("plane", BOX), thing("ship", FAR)]})
PLANE = ("a", "plane", 0.9, BOX)


def plane_ap(things, shapes, metric="voc12", **fields):
    """AP of detections at `shapes`, the best first."""
    rows = [("a", "plane", -rank, shape) for rank, shape in enumerate(shapes)]
    scores = score(detections_of(*rows), dataset_of({"a": things}, **fields), metric=metric)
    return scores.measures["AP50"]["plane"]


def test_json_has_base_novel_and_null_without_truth():
    assert score(detections_of(PLANE), TWO, novel=["Ship"]).to_json() == {
        "AP50": 50,
        "bAP50": 100,
        "nAP50": 0,
        "classes": {"plane": 100, "ship": 0, "tank": None},
        "metric": "voc07",
        "boxes": "upright",
    }


@pytest.mark.parametrize("metric", ["voc07", "voc12", "coco"])
@pytest.mark.parametrize("boxes", ["upright", "oriented"])
def test_no_detections_score_zero_and_no_objects_score_nothing(metric, boxes):
    assert plane_ap([thing("plane", BOX)], [], metric, boxes=boxes) == 0
    assert plane_ap([], [BOX], metric, boxes=boxes) is None
    assert score(Detections.concatenate([]), dataset_of({}, boxes=boxes)).ap50 is None


def test_an_iou_of_exactly_one_half_is_a_hit_only_for_coco():
    half = [10, 10, 30, 20]
    assert plane_ap([thing("plane", BOX)], [half]) == 0
    assert plane_ap([thing("plane", BOX)], [half], "coco") == 100


def test_voc07_misses_the_point_at_a_recall_of_exactly_three_tenths():
    boxes = [[x, 0, x + 5, 5] for x in range(0, 100, 10)]
    things = [thing("plane", box) for box in boxes]
    assert plane_ap(things, boxes[:3], "voc07") == pytest.approx(100 * 3 / 11)


@pytest.mark.parametrize("metric", ["voc12", "coco"])
def test_crowds_and_difficult_objects_absorb_any_number_of_detections(metric):
    crowd = [thing("plane", BOX), thing("plane", [0, 0, 90, 90], ignore=True)]
    assert plane_ap(crowd, [FAR, FAR, BOX], metric) == 100
    difficult = [thing("plane", BOX), thing("plane", FAR, difficult=True)]
    assert plane_ap(difficult, [FAR, FAR, BOX], metric) == 100


def test_only_oriented_data_tells_crossed_boxes_apart():
    rising, falling = [0, 2, 2, 0, 20, 18, 18, 20], [0, 18, 18, 0, 20, 2, 2, 20]
    assert plane_ap([thing("plane", rising)], [falling]) == 100
    assert plane_ap([thing("plane", rising)], [falling], boxes="oriented") == 0


def test_bow_ties_match_and_flat_polygons_do_not():
    bow_tie, line, point = [10, 10, 30, 30, 30, 10, 10, 30], [10, 10, 30, 30] * 2, [20] * 8
    assert plane_ap([thing("plane", bow_tie)], [line, point, BOX, bow_tie], boxes="oriented") == (
        pytest.approx(100 / 3)
    )
    assert plane_ap([thing("plane", line)], [line], boxes="oriented") == 0


def test_a_huge_detection_reaches_no_other_image():
    crowd = thing("plane", BOX, ignore=True)
    dataset = dataset_of({"a": [thing("plane", BOX)], "b": [crowd]})
    detections = detections_of(("a", "plane", 1, [-1e9, -1e9, 1e9, 1e9]), PLANE)
    assert score(detections, dataset).ap50 == 50


def test_coco_says_when_its_cap_dropped_detections():
    crowded = detections_of(*[PLANE] * 103)
    assert "left out 3." in score(crowded, TWO, metric="coco").notes[0]
    assert not score(crowded[:100], TWO, metric="coco").notes


def test_classes_that_the_model_lacks_score_zero_and_are_named():
    detections = detections_of(("a", "PLANE", 0.9, BOX), ("a", "car", 0.9, FAR))
    scores = score(detections, TWO, classes=["PLANE", "tank", "car"])
    assert scores.classes == {"plane": 100, "ship": 0, "tank": None, "car": None}
    assert "lacks ship" in scores.to_json()["notes"][0]

    before = score(detections, TWO, classes=["PLANE", "tank", "car"], novel=["ship"])
    assert (before.novel_ap50, before.not_in_model, before.notes) == (0, ("ship",), ())


def test_an_unknown_class_is_refused_where_it_may_be_a_misspelling():
    boat = ("a", "boat", 0.9, FAR)
    with pytest.raises(UserError, match=r"no class 'boat'.*'ship'"):
        score(detections_of(PLANE, boat), TWO)
    complete = detections_of(PLANE, boat, ("a", "ship", 0.5, FAR))
    assert score(complete, TWO).classes["boat"] is None


@pytest.mark.parametrize(
    ("detections", "options", "message"),
    [
        ([("z", "plane", 1, BOX)], {}, "such as 'z'"),
        ([("a", "plane", np.nan, BOX)], {}, "not a finite number"),
        ([("x/a.jpg", "plane", 1, BOX), ("y/a.jpg", "plane", 1, BOX)], {}, "both fit"),
        ([("a", " ", 1, BOX)], {}, "have no class"),
        ([PLANE], {"novel": ["boat"]}, "no class 'boat'"),
        ([PLANE], {"metric": "voc"}, "voc07, voc12, coco"),
    ],
)
def test_mistakes_are_named(detections, options, message):
    with pytest.raises(UserError, match=message):
        score(detections_of(*detections), TWO, **options)


@pytest.mark.parametrize("name", ["p.1", "P.1", "p.1.jpg", "/data/p.1.jpg", r"D:\moved\P.1.PNG"])
def test_an_image_goes_by_id_path_or_name(name):
    dataset = dataset_of({"p": [], "p.1": [thing("plane", BOX)]})
    assert score(detections_of((name, "plane", 1, BOX)), dataset).ap50 == 100


def test_folders_settle_a_shared_file_name():
    dataset = dataset_of({"day/1": [], "night/1": [thing("plane", BOX)]})
    assert score(detections_of(("copy/night/1.jpg", "plane", 1, BOX)), dataset).ap50 == 100
    with pytest.raises(UserError, match=r"could be .*day.* or .*night"):
        score(detections_of(("1.jpg", "plane", 1, BOX)), dataset)


def test_the_tail_lies_below_the_mean_count():
    result = score(detections_of(PLANE), TWO, counts={"Plane": 5, "ship": 1, "tank": 9}).to_json()
    assert (result["headAP50"], result["tailAP50"]) == (100, 0)


def test_fair1m_is_also_scored_without_its_catch_all_classes():
    things = [thing("plane", BOX), thing("other-ship", FAR)]
    scores = score(detections_of(PLANE), dataset_of({"a": things}, ("plane", "other-ship")))
    assert (scores.ap50, scores.to_json()["namedAP50"]) == (50, 100)


def test_confusion_counts_mistakes_misses_and_false_alarms():
    dataset = dataset_of(
        {
            "a": [thing("plane", BOX), thing("ship", FAR)],
            "b": [thing("tank", BOX), thing("tank", FAR, difficult=True)],
        }
    )
    detections = detections_of(
        PLANE,
        ("a", "ship", 0.4, FAR),
        ("a", "tank", 0.8, FAR),
        ("b", "tank", 0.4, BOX),  # under the threshold
        ("a", "tank", 0.95, BOX),  # outscores the plane's own detection, which is still right
        ("b", "plane", 0.9, FAR),  # on a difficult object of another class
        ("b", "tank", 0.9, FAR),  # and of its own
    )
    assert confusion_table(detections, dataset, 0.5).counts.tolist() == [
        [1, 0, 0, 0],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
        [1, 0, 1, 0],
    ]


@pytest.mark.parametrize("metric", ["voc07", "coco"])
@pytest.mark.parametrize("boxes", ["upright", "oriented"])
@pytest.mark.parametrize("min_score", [None, 0.3])
def test_the_confusion_table_adds_up_to_the_headline(tmp_path, metric, boxes, min_score):
    for seed in range(5):
        detections, dataset = random_case(seed, boxes)
        write_results(detections, tmp_path / "found.json")
        outcome = Evaluation(metric, min_score=min_score).of_file(tmp_path / "found.json", dataset)
        counts = outcome.confusion.counts
        for c, tally in enumerate(outcome.scores.tallies.values()):
            assert counts[c, c] == tally.found and counts[c].sum() == tally.objects
            assert counts[:, c].sum() - counts[c, c] == tally.false_alarms
