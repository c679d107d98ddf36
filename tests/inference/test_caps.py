"""Prediction loses no object to a cap. Scoring keeps to a paper's, and says what that cost."""

import json
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
from PIL import Image

from fsdet import Detector, Labels
from fsdet.data.imagery import read_image
from fsdet.data.loading import load_dataset
from tests.inference.blobs import Blobs, blob_detector, boxes_of, paint
from tests.tiny import fsdet

SHIPS = [(x, y, x + 20, y + 14) for x in range(4, 600, 40) for y in range(9, 500, 50)]


def capped(detector, most):
    detector.card = replace(detector.card, max_detections=most)
    return detector


@pytest.fixture
def labels(tmp_path):
    Image.fromarray(paint(600, 500, SHIPS)).save(tmp_path / "a.png")
    return Labels(tmp_path / "a.png", SHIPS, "ship")


def test_a_whole_image_is_searched_again_in_prediction_and_not_in_scoring(labels):
    detector = capped(blob_detector(Blobs(most=120), 0, crowd=100), 100)
    assert boxes_of(detector.predict(labels.image)) == SHIPS and len(SHIPS) == 150
    scores = detector.evaluate(labels)
    assert (scores.tally().found, scores.to_json()["detections_left_out"]) == (100, 20)
    assert "best 100 detections, which left out 20" in scores.notes[0]


@pytest.mark.parametrize(("scale", "tiles"), [(None, 2), (0.5, 1)])
def test_a_scene_has_the_cap_once_for_each_tile(labels, scale, tiles):
    scores = capped(blob_detector(size=500), 60).evaluate(labels, scale=scale)
    assert (scores.tally().found, scores.left_out) == (60 * tiles, 150 - 60 * tiles)


def test_scoring_takes_what_detectron2s_cap_would_leave(base_model, scenes, tmp_path):
    detector = Detector.load(base_model, ["TEST.DETECTIONS_PER_IMAGE", "3"])
    dataset, network = load_dataset(scenes, "eval"), detector._predictor.network
    image = Path(dataset.records[0]["file_name"])
    everything = detector.predict(image, min_score=0.05)
    assert len(everything) == len(Detector.load(base_model).predict(image, min_score=0.05)) > 3

    detector.evaluate(dataset, out=tmp_path / "out")
    scored = json.loads((tmp_path / "out" / "detections.json").read_text())
    _, expected, _ = network.model.detect(network.extract(read_image(image)))
    assert [one["score"] for one in scored if one["image"] == image.stem] == expected.tolist()

    detector.export(tmp_path / "model.onnx")
    exported = Detector.load(tmp_path / "model.onnx")
    assert len(exported.predict(image, min_score=0.05)) == len(everything)
    assert exported.card.max_detections == 3


def test_an_export_whose_graph_holds_a_papers_cap_takes_a_full_tile_for_a_crowd(tmp_path):
    proto = onnx.load(Path(__file__).parents[1] / "fixtures" / "onnx1" / "model.onnx")
    (entry,) = (entry for entry in proto.metadata_props if entry.key == "fsdet_card")
    card = json.loads(entry.value)
    card["imagery"] |= {"tile_size": 0, "crowd": 200}
    entry.value = json.dumps(card)
    onnx.save(proto, tmp_path / "model.onnx")
    assert Detector.load(tmp_path / "model.onnx").card.imagery.crowd == 100


def test_a_sweep_scores_under_the_cap_and_says_so(base_model, scenes, tmp_path):
    words = f"sweep --model {base_model} --data {scenes} --shots 1 --seeds 1 --out {tmp_path}"
    keys = "SOLVER.MAX_ITER 1 TEST.DETECTIONS_PER_IMAGE 2"
    assert fsdet(f"{words} --keep-models --config-file tfa_fc {keys}") == 0
    cell = json.loads((tmp_path / "results.json").read_text())["cells"][-1]
    scores = Detector.load(tmp_path / cell["folder"] / "model.pth").evaluate(scenes)
    assert cell["classes"] == scores.classes and scores.left_out
    for name in ("tables.md", "tables.tex"):
        text = (tmp_path / name).read_text()
        assert f"left out up to {scores.left_out:,} in a run" in text and scores.compared in text
        assert scenes.name in text and scenes.parent.name not in text
