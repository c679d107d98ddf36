"""What scoring checks of a model, and says of it."""

import json
from dataclasses import replace

import pytest
from PIL import Image

import fsdet
from fsdet.data.benchmarks import BENCHMARKS
from fsdet.data.image_checks import image_digest
from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from tests.data.samples import write_voc
from tests.evaluation.helpers import detections_of
from tests.inference.blobs import blob_detector, paint

ALL, (NOVEL, OTHER) = BENCHMARKS["nwpu"].classes, BENCHMARKS["nwpu"].splits
BASE = tuple(name for name in ALL if name not in NOVEL)
SHIP = (20, 20, 60, 30)
# Of split 1: the classes, the novel ones, and those held out.
MODELS = {
    "base": (BASE, (), NOVEL),
    "tuned": (BASE + NOVEL, NOVEL, ()),
    "novel rows": (NOVEL, NOVEL, NOVEL),
    "novel from scratch": (NOVEL, (), BASE),
    "imported base": (BASE, (), ()),
    "joint": (ALL, (), ()),
    "dense alone": (ALL, ALL, ()),
}


@pytest.fixture
def scored(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    write_voc(tmp_path / "NWPU", {"a": ALL}, test="a")

    def score(model, data, novel=()):
        detector, (classes, taught, held_out) = blob_detector(), MODELS[model]
        counts = dict.fromkeys(classes, 0)
        detector.card = replace(detector.card, counts=counts, novel=taught, held_out=held_out)
        return detector.score(detections_of(), load_dataset(data, "eval"), novel=novel)

    return score


@pytest.mark.parametrize("model", ["base", "tuned", "novel rows", "imported base"])
@pytest.mark.parametrize("part", ["all", "base", "novel"])
def test_a_model_is_scored_only_under_its_own_split(scored, model, part):
    scored(model, f"nwpu_test_{part}1")
    if (model, part) != ("imported base", "novel"):  # which shows nothing of what it lacks
        with pytest.raises(UserError, match=f"novel classes {', '.join(OTHER)}, but those of"):
            scored(model, f"nwpu_test_{part}2")


@pytest.mark.parametrize(
    ("model", "data", "asked", "novel"),
    [
        ("joint", "nwpu_test_all2", (), OTHER),
        ("dense alone", "nwpu_test_all2", (), OTHER),
        ("tuned", "nwpu_test", (), NOVEL),
        ("tuned", "nwpu_test_all2", ("ship",), ("ship",)),
        ("novel from scratch", "nwpu_test_novel1", (), NOVEL),
    ],
)
def test_without_two_splits_there_is_no_conflict(scored, model, data, asked, novel):
    assert scored(model, data, asked).groups["novel"] == novel


def test_images_that_trained_the_model_are_counted_in_the_files(tmp_path):
    paths = [tmp_path / f"{side}.png" for side in (80, 90, 100)]
    for path in paths:
        Image.fromarray(paint(int(path.stem), 80, [SHIP])).save(path)
    detector, labels = blob_detector(), [fsdet.Labels(path, [SHIP], "ship") for path in paths]
    assert detector.evaluate(labels).trained_on is None
    detector.card = replace(detector.card, trained_on=tuple(map(image_digest, paths[1:])))
    assert detector.evaluate(labels[0]).to_json()["images_trained_on"] == 0
    detector.evaluate(labels, out=tmp_path / "out")
    assert json.loads((tmp_path / "out" / "scores.json").read_text())["images_trained_on"] == 2
    assert "trained on 2 of these 3 images" in (tmp_path / "out" / "report.html").read_text()
