"""AP against other people's answers, and against the VOC rules as a plain loop."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from shapely import Polygon

from fsdet.data.loading import load_dataset
from fsdet.evaluation import overlap
from fsdet.evaluation.detections import Detections, hulls
from fsdet.evaluation.results import read_results
from fsdet.evaluation.scoring import score
from tests.evaluation.helpers import CLASSES, FAR, detections_of, random_case


def voc_by_loop(detections, dataset, name, metric):
    things = {
        record["image_id"]: [item for item in record["annotations"] if item["name"] == name]
        for record in dataset.records
    }
    total = sum(not item["difficult"] for items in things.values() for item in items)
    own = detections[detections.classes == name]
    found, counted, curve = set(), 0, []
    for i in sorted(range(len(own)), key=lambda i: (-own.scores[i], own.images[i])):
        image, shape = own.images[i], Polygon(own.polygons[i])
        others = [Polygon(np.reshape(item["polygon"], (4, 2))) for item in things[image]]
        ious = [(shape & other).area / (shape | other).area for other in others]
        if max(ious, default=0) > 0.5:
            if things[image][np.argmax(ious)]["difficult"]:
                continue
            found.add((image, np.argmax(ious)))
        counted += 1
        curve.append((len(found) / total, len(found) / counted))
    points = np.arange(0, 1.1, 0.1) if metric == "voc07" else np.arange(1, total + 1) / total
    return 100 * np.mean([max((p for r, p in curve if r >= point), default=0) for point in points])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("boxes", ["upright", "oriented"])
@pytest.mark.parametrize("metric", ["voc07", "voc12"])
def test_voc_equals_a_plain_loop(monkeypatch, metric, boxes, seed):
    monkeypatch.setattr(overlap, "_DETECTIONS_AT_ONCE", 10 + 20 * seed)
    detections, dataset = random_case(seed, boxes)
    expected = {name: voc_by_loop(detections, dataset, name, metric) for name in CLASSES}
    assert score(detections, dataset, metric=metric).classes == pytest.approx(expected)


def pycocotools_precision(detections, dataset):
    """Percent, by IoU threshold, recall point and class."""
    ids = {record["image_id"]: record["coco_id"] for record in dataset.records}

    def entry(image, name, box, **more):
        bbox = [box[0], box[1], box[2] - box[0], box[3] - box[1]]
        return {"image_id": ids[image], "category_id": CLASSES.index(name), "bbox": bbox, **more}

    things = [(r["image_id"], item) for r in dataset.records for item in r["annotations"]]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": number} for number in ids.values()],
        "categories": [{"id": number} for number in range(len(CLASSES))],
        "annotations": [
            entry(image, item["name"], item["bbox"], id=number, area=1, iscrowd=item["ignore"])
            for number, (image, item) in enumerate(things, 1)
        ],
    }
    truth.createIndex()
    results = [
        entry(image, name, box, score=value)
        for (image, name, value, _), box in zip(
            detections.rows(), hulls(detections.polygons), strict=True
        )
    ]
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    return 100 * evaluation.eval["precision"][..., 0, -1]


@pytest.mark.parametrize("seed", range(12))
def test_coco_equals_pycocotools_with_crowds_ties_and_the_cap(seed):
    detections, dataset = random_case(seed, flag="ignore")
    for record, number in zip(dataset.records, [7, 3, 9, 0, 4], strict=True):
        record["coco_id"] = number
    flood = detections_of(*[("b", "ship", 0.5, FAR)] * 99 * (seed % 2))
    detections = Detections.concatenate([flood, detections])

    precision = pycocotools_precision(detections, dataset)
    result = score(detections, dataset, metric="coco", novel=["tank"]).to_json()

    assert [*result["classes"].values()] == pytest.approx(precision.mean(axis=(0, 1)), abs=1e-6)
    for key, part in {
        "AP": precision,
        "AP50": precision[0],
        "AP75": precision[5],
        "bAP": precision[..., :2],
        "nAP": precision[..., 2],
    }.items():
        assert result[key] == pytest.approx(part.mean(), abs=1e-6)


@pytest.mark.parametrize("run", ["run1", "run2"])
def test_published_nwpu_runs_land_within_their_bounds(unpacked, run):
    root = next(unpacked("nwpu-detections").rglob("expected.json")).parent
    bounds = json.loads((root / "expected.json").read_text())[run]["AP_bounds_over_tie_orders"]
    dataset = load_dataset(root / "ground truth", "eval")
    scores = score(read_results(root / "detections" / run, dataset), dataset, metric="voc12")
    for name, (low, high) in bounds.items():
        assert low - 1e-9 <= scores.classes[name] / 100 <= high + 1e-9, name


def test_oriented_ap_equals_the_dota_devkit_for_some_order_of_tied_scores(real_data):
    root = real_data / "formats" / "dota-task1"
    dataset = load_dataset(root / "labelTxt", "eval", boxes="oriented")
    detections = read_results(root / "detections", dataset)

    def figures(scores):
        ranked = replace(detections, scores=scores)
        eleven, every = (score(ranked, dataset, metric=m).classes for m in ("voc07", "voc12"))
        return {(name, round(eleven[name] / 100, 4), round(every[name] / 100, 4)) for name in every}

    # The devkit leaves ties to an unstable sort, whose order differs between processors.
    jitters = (1e-6 * np.random.default_rng(seed).random(len(detections)) for seed in range(48))
    reachable = set().union(*(figures(detections.scores + jitter) for jitter in jitters))
    expected = json.loads((root / "expected.json").read_text())
    for name, *ours in figures(detections.scores):
        theirs = expected["AP50_11_point"][name], expected["AP50_all_point"][name]
        assert (name, *theirs) in reachable
        assert ours == pytest.approx(theirs, abs=0.0015)
