"""`eval --model` on rasters and map layers, with a stand-in network."""

import json

import numpy as np
import pytest
import shapely
from affine import Affine

import fsdet
from fsdet.api.detector import Detector
from fsdet.cli.main import main
from tests.inference.blobs import Blobs, blob_detector, paint
from tests.rasters import GRID, ground, write_geojson, write_raster

SHIP, DECOY = (20, 20, 60, 30), (20, 60, 60, 70)


@pytest.fixture
def evaluate(tmp_path, monkeypatch, capsys):
    """Runs the command on a layer that labels `SHIP`, and returns its JSON and its log."""

    def run(words):
        assert main(f"eval --model blobs --data boxes.geojson --json {words}".split()) == 0
        printed = capsys.readouterr()
        return json.loads(printed.out), printed.err

    run.network = Blobs()
    monkeypatch.setattr(Detector, "load", lambda *_: blob_detector(run.network))
    monkeypatch.chdir(tmp_path)
    write_geojson(tmp_path / "boxes.geojson", [ground(*SHIP)], label="ship")
    return run


def test_only_the_tiles_near_an_area_are_searched(evaluate, tmp_path):
    everywhere = [(x, y, x + 9, y + 9) for x in range(90, 900, 90) for y in range(90, 900, 90)]
    write_raster(tmp_path / "a.tif", paint(900, 900, [SHIP, DECOY, *everywhere]))
    write_geojson(tmp_path / "area.geojson", [ground(0, 0, 80, 80)])
    scores, _ = evaluate("--area area.geojson")
    assert (scores["recall"], scores["precision"]) == (100, 50)
    assert len(evaluate.network.seen) == 4  # of 64


def test_false_alarms_count_on_a_tile_of_the_area_that_has_no_label(evaluate, tmp_path):
    write_raster(tmp_path / "a.tif", paint(100, 100, [SHIP]))
    for name, left in (("b.tif", 100), ("beyond.tif", 900)):
        grid = GRID @ Affine.translation(left, 0)
        write_raster(tmp_path / name, paint(100, 100, [DECOY]), transform=grid)
    write_geojson(tmp_path / "area.geojson", [ground(0, 0, 200, 100)])
    scores, _ = evaluate("--area area.geojson --out report")
    assert (scores["precision"], scores["false_alarms_per_image"]) == (50, 0.5)


def test_labels_that_are_left_out_are_named(evaluate, tmp_path):
    write_raster(tmp_path / "a.tif", paint(100, 100, [SHIP]))
    shapes = [ground(*SHIP), ground(*SHIP).centroid, shapely.box(0, 0, 9, 9)]
    write_geojson(tmp_path / "boxes.geojson", shapes, label="ship")
    _, log = evaluate("")
    assert "empty shapes are left out: feature 1" in log and "raster are left out: feature 2" in log


def test_bands_and_scale_are_as_in_prediction(evaluate, tmp_path):
    pixels = np.dstack([paint(60, 60), paint(60, 60, [SHIP])[..., 0]]).astype("uint16") + 1
    write_raster(tmp_path / "a.tif", pixels)
    assert evaluate("--bands 4,2,1 --scale 2")[0]["recall"] == 100
    assert evaluate.network.seen == [(120, 120)]
    assert evaluate("--bands 3,2,1 --out report")[0]["recall"] == 0
    assert "data:image/jpeg" in (tmp_path / "report" / "report.html").read_text()
    for image in (pixels, "a.tif"):
        labels = fsdet.Labels(image, [SHIP], "ship")
        assert blob_detector().evaluate(labels, bands=(4, 2, 1)).ap50 == pytest.approx(100)


def test_three_bands_of_sixteen_bits_are_inspected_and_scored(evaluate, tmp_path):
    write_raster(tmp_path / "a.tif", paint(60, 60, [SHIP]).astype("uint16") * 9 + 1)
    assert evaluate("")[0]["recall"] == 100
    assert main(["inspect", "boxes.geojson", "--out", "look"]) == 0
    assert (tmp_path / "look" / "a.labels.jpg").is_file()
