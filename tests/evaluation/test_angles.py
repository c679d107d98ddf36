"""Polygons are compared where both sides have angles, and the result says what was compared."""

import json
from dataclasses import replace

import pytest

from fsdet.cli.main import main
from fsdet.evaluation.results import write_results
from fsdet.evaluation.scoring import score
from tests.data.samples import voc_object, write, xml
from tests.evaluation.helpers import BOX, FAR, dataset_of, detections_of, thing
from tests.inference.blobs import blob_detector

# Two thin boxes that cross, and have one hull.
RISING, FALLING = [10, 86, 86, 10, 90, 14, 14, 90], [14, 10, 90, 86, 86, 90, 10, 14]
HULL, NEARLY_HULL = [10, 10, 90, 90], [10, 10.02, 90, 10, 90.02, 90, 10, 90]


@pytest.mark.parametrize(
    ("labels", "found", "flags", "ap", "boxes"),
    [
        ("dota", RISING, "", 100, "oriented"),
        ("dota", FALLING, "", 0, "oriented"),
        ("dota", NEARLY_HULL, "", 100, "upright"),
        ("voc", FALLING, "", 100, "upright"),
        ("voc", FALLING, "--boxes oriented", 100, "upright"),
        ("dota", FALLING, "--boxes upright", 100, "upright"),
        ("dota", HULL, "--boxes oriented", 0, "oriented"),
    ],
)
def test_the_command_chooses_from_both_sides(tmp_path, capsys, labels, found, flags, ap, boxes):
    write(tmp_path / "dota" / "a.txt", f"{' '.join(map(str, RISING))} ship 0\n")
    write(tmp_path / "voc" / "a.xml", xml(voc_object("ship", (11, 11, 90, 90))))
    write_results(detections_of(("a", "ship", 0.9, found)), tmp_path / "found.json")
    words = f"eval --predictions {tmp_path}/found.json --data {tmp_path}/{labels} --json {flags}"
    assert main(words.split()) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["AP50"], result["boxes"]) == (pytest.approx(ap), boxes)


def test_dota_results_get_the_devkits_figure_unasked(real_data, capsys):
    root = real_data / "formats" / "dota-task1"
    assert main(f"eval --predictions {root}/detections --data {root} --json".split()) == 0
    expected = json.loads((root / "expected.json").read_text())["AP50_11_point"]
    classes = json.loads(capsys.readouterr().out)["classes"]
    assert classes == pytest.approx({name: 100 * ap for name, ap in expected.items()}, abs=0.15)


def test_an_upright_model_is_scored_on_the_hulls_of_oriented_labels():
    dataset = dataset_of({"a": [thing("ship", RISING)]}, ("ship",), boxes="oriented")
    scores = blob_detector().score(detections_of(("a", "ship", 0.9, HULL)), dataset)
    assert (scores.ap50, scores.boxes) == (pytest.approx(100), "upright")


def test_objects_without_an_angle_are_counted():
    dataset = dataset_of({"a": [thing("ship", BOX), thing("ship", FAR, hull_only=True)]})
    assert score(detections_of(), replace(dataset, boxes="oriented")).compared == (
        "IoU is between oriented polygons, or upright boxes for the 1 drawn without an angle."
    )
