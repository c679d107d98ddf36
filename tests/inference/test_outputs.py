"""Map layers, label files and resuming, through the command with a stand-in network."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from PIL import Image
from pyproj import Geod, Transformer

from fsdet import Labels
from fsdet.api.detector import Detector
from fsdet.api.prediction_input import find_images
from fsdet.data.georeference import read_area
from fsdet.data.in_memory import dataset_from_boxes
from fsdet.data.layers import read_layer
from fsdet.data.loading import load_dataset
from fsdet.data.polygons import box_corners
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.map_layers import write_layer
from fsdet.evaluation.results import read_results
from fsdet.inference.journal import open_journal
from tests.inference.blobs import CLASSES, Blobs, blob_detector, boxes_of, paint
from tests.rasters import GRID, UTM, ground, write_geojson, write_raster
from tests.tiny import fsdet

SHIP = (100, 200, 180, 220)
FLEET = [(x, y, x + 70, y + 12) for x in range(5, 420, 83) for y in range(5, 280, 40)]


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """Runs the command in a folder that holds a.tif. Its `network` can be replaced."""

    def run(words):
        return fsdet(f"predict --model blobs {words}")

    run.network = Blobs()
    monkeypatch.setattr(Detector, "load", lambda *_: blob_detector(run.network))
    monkeypatch.chdir(tmp_path)
    write_raster(tmp_path / "a.tif", paint(300, 300, [SHIP]))
    return run


def test_a_geopackage_keeps_the_crs_and_geojson_is_in_wgs_84(predict, tmp_path):
    assert predict("a.tif --out found.gpkg") == predict("a.tif --out found.geojson") == 0
    layer = read_layer(tmp_path / "found.gpkg")
    assert layer.crs == UTM and layer.name == "found"
    assert layer.geometries[0].bounds == (500_050, 3_999_890, 500_090, 3_999_900)

    content = json.loads((tmp_path / "found.geojson").read_text())
    (feature,) = content["features"]
    shape = shapely.geometry.shape(feature["geometry"])
    back = Transformer.from_crs(4326, UTM, always_xy=True).transform(*shape.exterior.xy)
    assert "crs" not in content and shape.exterior.is_ccw
    assert shapely.Polygon(np.transpose(back)).hausdorff_distance(ground(*SHIP)) < 0.001
    assert " ".join(feature["properties"]) == "class score length_m width_m image"
    assert list(feature["properties"].values())[2:4] == pytest.approx([40, 10], rel=1e-3)


@pytest.mark.parametrize(
    ("crs", "grid"),
    [
        (UTM, GRID @ Affine.rotation(30)),
        ("EPSG:4326", Affine(1e-5, 0, 15, 0, -1e-5, 60)),
        ("EPSG:3857", Affine(1, 0, 1_670_000, 0, -1, 8_400_000)),
        ("EPSG:2263", Affine(2, 0, 1_000_000, 0, -2, 200_000)),
    ],
)
def test_sizes_and_headings_are_on_the_ground(tmp_path, crs, grid):
    path = write_raster(tmp_path / "a.tif", paint(300, 300, [SHIP]), crs, grid)
    found = Detections.from_columns([str(path)], ["ship"], [0.9], box_corners(SHIP))
    write_layer(found, tmp_path / "found.gpkg", boxes="oriented")
    columns = read_layer(tmp_path / "found.gpkg").columns
    to_degrees = Transformer.from_crs(crs, 4326, always_xy=True).transform
    corner, along, across = (to_degrees(*grid @ p) for p in [(100, 200), (180, 200), (100, 220)])
    bearing, _, length = Geod(ellps="WGS84").inv(*corner, *along)
    width = Geod(ellps="WGS84").inv(*corner, *across)[2]
    assert [*columns["length_m"], *columns["width_m"]] == pytest.approx([length, width], abs=0.01)
    assert columns["heading"] == pytest.approx([bearing % 180], abs=0.1)


def test_scenes_in_two_systems_share_a_layer_and_are_named(predict, tmp_path):
    grid = Affine(1.23e-5, 0, 15.5, 0, -1e-5, 36)  # square on the ground
    write_raster(tmp_path / "b.tif", paint(300, 300, [SHIP]), "EPSG:4326", grid)
    assert predict("a.tif b.tif --out found.gpkg") == 0
    layer = read_layer(tmp_path / "found.gpkg")
    assert layer.columns["image"].tolist() == ["a.tif", "b.tif"]
    centre = Transformer.from_crs(4326, UTM, always_xy=True).transform(*grid @ (140, 210))
    assert layer.geometries[1].centroid.distance(shapely.Point(centre)) < 0.01


def test_a_layer_of_one_scene_comes_back_as_labels_from_any_folder(predict, tmp_path):
    write_raster(tmp_path / "winter.tif", paint(300, 300))
    for layer in ("found.gpkg", "out/found.geojson"):
        assert predict(f"a.tif --out {layer}") == 0
        assert [r["file_name"] for r in load_dataset(layer, "train").records] == ["a.tif"]
        (record,) = load_dataset(layer, "train", images="winter.tif").records
        assert record["image_id"] == "winter"


def test_saving_a_layer_first_of_all_prints_nothing(tmp_path):
    code = "import fsdet, sys; fsdet.Detections.from_rows([]).save(sys.argv[1])"
    command = [sys.executable, "-c", code, tmp_path / "found.gpkg"]
    bare = {key: value for key, value in os.environ.items() if not key.startswith("PROJ_")}
    assert subprocess.run(command, capture_output=True, check=True, env=bare).stderr == b""


def test_only_an_angle_that_was_measured_is_a_heading(predict, tmp_path):
    def fields(name):
        return read_layer(tmp_path / name).columns

    blob_detector().predict("a.tif").save("saved.gpkg")
    assert predict("a.tif --out upright.gpkg") == 0
    assert "heading" not in fields("saved.gpkg").keys() | fields("upright.gpkg").keys()
    predict.network = Blobs("oriented")
    assert predict("a.tif --out oriented.gpkg") == 0
    assert fields("oriented.gpkg")["heading"] == pytest.approx([90])
    slanted = [[[10, 30], [30, 10], [32, 12], [12, 32]]]
    Detections.from_columns(["a.tif"], ["ship"], [0.9], slanted).save("slanted.gpkg")
    assert fields("slanted.gpkg")["heading"] == pytest.approx([45])


def test_a_broken_feature_of_an_area_or_of_detections_is_not_dropped(predict):
    path = write_geojson(Path("x.geojson"), [ground(*SHIP)] * 2, score=1, **{"class": "ship"})
    path.write_text(path.read_text().replace('"type": "Feature", ', "", 1))
    with pytest.raises(UserError, match="cannot be read"):
        read_area(path, Path("a.tif"))
    with pytest.raises(UserError, match="cannot be read"):
        read_results(path, dataset_from_boxes("a.tif", [SHIP], "ship"))


PAST_180 = [
    ("EPSG:4326", Affine(1e-5, 0, 200, 0, -1e-5, 1)),
    ("EPSG:4326", Affine(1e-5, 0, 179.9986, 0, -1e-5, 1)),  # the ship lies across it
    ("EPSG:3857", Affine(1, 0, 22_000_000, 0, -1, 100_000)),
    ("EPSG:32660", Affine(1, 0, 833_790, 0, -1, 110_000)),  # and here too
]


@pytest.mark.parametrize(("crs", "grid"), PAST_180)
def test_geojson_past_180_degrees_comes_back_as_detections_and_as_an_area(predict, crs, grid):
    path = write_raster(Path("b.tif"), paint(300, 300, [SHIP]), crs, grid)
    assert predict("b.tif --out found.geojson") == 0
    longitudes = shapely.get_coordinates(read_layer(Path("found.geojson")).geometries)[:, 0]
    assert np.abs(longitudes).max() <= 180 and longitudes.min() < -159
    found = read_results(Path("found.geojson"), dataset_from_boxes(path, [SHIP], "ship"))
    assert boxes_of(found) == [SHIP]
    area = read_area(Path("found.geojson"), path)
    assert area.symmetric_difference(shapely.box(*SHIP)).area < 1


@pytest.mark.parametrize(
    ("crs", "grid", "length"),
    [
        ('LOCAL_CS["quarry",UNIT["foot",0.3048]]', Affine(2, 0, 100, 0, -2, 900), 160 * 0.3048),
        ("IAU_2015:30110", Affine(2, 0, 100, 0, -2, 900), 160),  # on the Moon's equator
        ("IAU_2015:49900", Affine(1e-5, 0, 200, 0, -1e-5, 0), 3_396_190 * np.radians(80e-5)),
    ],
)
def test_a_local_or_planetary_crs_goes_into_a_geopackage(predict, capsys, crs, grid, length):
    write_raster("b.tif", paint(300, 300, [SHIP]), crs, grid)
    assert predict("b.tif --out x.geojson") == predict("a.tif b.tif --out x.gpkg") == 2
    assert "Write a .gpkg instead" in capsys.readouterr().err and predict.network.seen == []
    assert predict("b.tif --out x.gpkg") == predict("b.tif --out y.gpkg --area x.gpkg") == 0
    layer = read_layer(Path("y.gpkg"))
    assert layer.crs.equals(crs, ignore_axis_order=True)
    assert layer.columns["length_m"] == pytest.approx([length], abs=0.01)
    (record,) = load_dataset("y.gpkg", "train").records
    assert record["annotations"][0]["bbox"] == pytest.approx(SHIP, abs=0.01)
    assert predict("a.tif --out z.json --area x.gpkg") == 2
    assert "cannot be converted" in capsys.readouterr().err


def test_a_stretch_replaces_the_models(predict, capsys):
    decibels = np.full((300, 300, 3), -24, np.float32)
    decibels[200:220, 100:180, 0], decibels[:100, :, 0] = -10, np.linspace(-12, 30, 300)
    write_raster("b.tif", decibels)
    for words, expected in [("", False), ("--stretch -25,0", True), ("--stretch 0%,5%", True)]:
        assert predict(f"b.tif --out x.csv --overwrite {words}") == 0
        found = read_results(Path("x.csv"), None)
        assert (SHIP in boxes_of(found)) == expected
    assert SHIP in boxes_of(blob_detector().predict(decibels, stretch=(-25, 0)))
    assert SHIP in boxes_of(blob_detector(stretch=(-25, 0, 1)).predict("b.tif"))
    assert boxes_of(blob_detector(stretch=(-25, 0, 1)).predict("a.tif")) == [SHIP]
    for words, message in [("a.tif --stretch 0,9", "8-bit"), ("b.tif --stretch 9,0", "a lower")]:
        assert predict(f"{words} --out y.json") == 2 and message in capsys.readouterr().err


def test_scoring_takes_a_stretch_too(predict, capsys):
    values = paint(300, 300, [SHIP]).astype(np.uint16) * 10 + 100
    write_raster("b.tif", values)
    Path("b.csv").write_text("image,xmin,ymin,xmax,ymax,class\nb.tif,100,200,180,220,ship\n")
    detector = blob_detector()
    for high, found in [(4000, 1), (9000, 0)]:
        assert fsdet(f"eval --model m --data b.csv --stretch 0,{high} --json --out {high}") == 0
        assert json.loads(capsys.readouterr().out)["classes"]["ship"] == pytest.approx(100 * found)
        for image in ("b.tif", values):
            scores = detector.evaluate(Labels(image, [SHIP], "ship"), stretch=(0, high))
            assert scores.tally().found == found


def test_a_geopackages_other_layers_are_never_touched(predict, tmp_path):
    def counts():
        names = pyogrio.list_layers("b.gpkg")[:, 0]
        return {name: pyogrio.read_info("b.gpkg", layer=name)["features"] for name in names}

    assert predict("a.tif --out b.gpkg --layer mine") == 0
    assert predict("a.tif --out b.gpkg") == predict("a.tif --out b.gpkg --layer MINE") == 2
    assert predict("a.tif --out b.gpkg --layer more") == 0
    assert counts() == {"mine": 1, "more": 1}
    assert predict("a.tif --out b.gpkg --layer more --classes tank --overwrite") == 0
    assert counts() == {"mine": 1, "more": 0}
    (tmp_path / "b.gpkg-wal").touch()
    assert predict("a.tif --out b.gpkg --layer third") == 2


def test_mistakes_come_before_any_work_and_leave_nothing(predict, tmp_path, capsys):
    Image.fromarray(paint(300, 300, [SHIP])).save("plain.png")
    write_geojson(tmp_path / "far.geojson", [ground(900, 900, 950, 950)])
    before = set(tmp_path.iterdir())
    for words, message in [
        ("a.tif plain.png --out x.gpkg", "plain.png has no map coordinates"),
        ("a.tif --out x.json --area far.geojson", "touches none"),
        ("a.tif --out x.json --layer x", "names a layer of a .gpkg"),
        ("a.tif --out x.json --bands 4,3,2", "has no band 4"),
        ("a.tif --out x.json --scale 0", "limits"),
        ("a.tif --out x.json --min-score 50", "from 0 to 1"),
    ]:
        assert predict(words) == 2
        assert message in capsys.readouterr().err
    assert predict.network.seen == [] and set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("words", ["x --format yolo", "x --format coco", "x.json --format coco"])
def test_detections_come_back_as_labels(predict, words):
    assert predict(f"a.tif --out {words}") == 0
    (record,) = load_dataset(words.split()[0], "inspect").records
    assert [item["bbox"] for item in record["annotations"]] == [pytest.approx(SHIP, abs=0.01)]


class Interrupted(Blobs):
    def __call__(self, pixels, floor):
        if len(self.seen) == 2:
            raise KeyboardInterrupt
        return super().__call__(pixels, floor)


def test_a_run_stopped_again_and_again_does_each_tile_once(predict, tmp_path):
    write_raster(tmp_path / "b.tif", paint(500, 300, FLEET))
    assert predict("a.tif b.tif --out whole.json") == 0
    tiles, calls, status = len(predict.network.seen), 0, None
    while status != 0:
        predict.network = Interrupted()
        status = predict("a.tif b.tif --out parts.json --resume")
        calls += len(predict.network.seen)
        assert calls <= tiles and status in (0, 130)
    assert (tmp_path / "parts.json").read_text() == (tmp_path / "whole.json").read_text()
    assert tiles > 10 and not list(tmp_path.glob(".*"))


def test_a_resume_is_refused_if_anything_changed(predict, tmp_path, capsys):
    write_raster(tmp_path / "b.tif", paint(500, 300, FLEET))
    predict.network = Interrupted()
    assert predict("b.tif --out x.json") == 130
    predict.network = Blobs()
    assert predict("b.tif --out x.json") == predict("b.tif --out x.json --resume --scale 2") == 2
    write_raster(tmp_path / "b.tif", paint(500, 300, [SHIP]), compress="lzw")
    assert predict("b.tif --out x.json --resume") == 2
    errors = capsys.readouterr().err
    assert all(text in errors for text in ("unfinished", "options changed", "images changed"))
    assert predict("b.tif --out x.json --overwrite") == 0
    assert len(json.loads((tmp_path / "x.json").read_text())) == 1


def test_a_resume_cannot_turn_on_another_layer(predict):
    assert predict("a.tif --out x.gpkg --layer mine") == 0
    predict.network = Interrupted()
    assert predict("a.tif --out x.gpkg --layer new --scale 3") == 130
    assert predict("a.tif --out x.gpkg --layer mine --scale 3 --resume") == 2


def test_a_second_run_on_one_output_is_refused(predict, tmp_path, capsys):
    with open_journal(tmp_path / ".x.json.progress", {}, resume=False):
        assert predict("a.tif --out x.json --overwrite") == 2
    assert "Another run" in capsys.readouterr().err


_WITHOUT_PYTORCH = """
import os, sys
sys.modules.update(torch=None, detectron2=None, fcntl=None)
from fsdet import Detector
from fsdet.cli.main import main
from tests.inference.blobs import Blobs, blob_detector

class Killed(Blobs):
    def __call__(self, pixels, floor):
        if len(self.seen) == int(sys.argv[1]):
            os.kill(os.getpid(), 9)
        return super().__call__(pixels, floor)

Detector.load = lambda *_: blob_detector(Killed())
sys.exit(main(sys.argv[2:]))
"""


def test_a_killed_process_resumes_and_needs_neither_pytorch_nor_posix(tmp_path, request):
    def run(calls, words):
        command = [sys.executable, "-c", _WITHOUT_PYTORCH, calls, *words.split(), "--model", "m"]
        return subprocess.run(command, cwd=request.config.rootpath, stdout=subprocess.PIPE)

    scene, out = write_raster(tmp_path / "b.tif", paint(500, 300, FLEET)), tmp_path / "x.gpkg"
    assert run("8", f"predict {scene} --out {out}").returncode == -signal.SIGKILL
    assert run("8", f"predict {scene} --out {out} --resume").returncode == 0
    found = shapely.bounds(read_layer(out).geometries)
    assert sorted(map(tuple, found)) == sorted(ground(*box).bounds for box in FLEET)

    (tmp_path / "b.csv").write_text("image,xmin,ymin,xmax,ymax,class\nb.tif,5,5,75,17,ship\n")
    assert "ship" in json.loads(run("-1", f"eval --data {tmp_path}/b.csv --json").stdout)["classes"]


def test_results_convert_to_shapely(tmp_path):
    scene = paint(300, 300, [SHIP])
    found = blob_detector().predict(write_raster(tmp_path / "a.tif", scene))
    assert found.to_shapely()[0].equals(shapely.box(*SHIP))
    assert found.to_shapely(UTM)[0].equals(ground(*SHIP))
    with pytest.raises(UserError, match="An array has no map coordinates"):
        blob_detector().predict(scene).save(tmp_path / "x.geojson")


def test_results_convert_to_supervision():
    supervision = pytest.importorskip("supervision")
    scene = paint(300, 300, tanks=[SHIP])
    found = blob_detector().predict(scene)
    converted = found.to_supervision(CLASSES)
    assert list(map(tuple, converted.xyxy.tolist())) == boxes_of(found) == [SHIP]
    assert (converted.class_id.tolist(), converted["class_name"].tolist()) == ([1], ["tank"])
    assert (supervision.OrientedBoxAnnotator().annotate(scene.copy(), converted) != scene).any()
    assert len(found[:0].to_supervision()) == 0


def test_an_area_may_be_a_kml_with_holes_and_folders(predict, capsys):
    def ring(side, box):
        points = shapely.get_coordinates(ground(*box))
        degrees = Transformer.from_crs(UTM, 4326, always_xy=True).itransform(points)
        text = " ".join(f"{x},{y},0" for x, y in degrees)
        inside = f"<LinearRing><coordinates>{text}</coordinates></LinearRing>"
        return f"<{side}BoundaryIs>{inside}</{side}BoundaryIs>"

    shell, hole = ring("outer", (50, 50, 250, 250)), ring("inner", SHIP)
    folders = [
        f"<Folder><name>{name}</name><Placemark><Polygon>{rings}</Polygon></Placemark></Folder>"
        for name, rings in (("whole", shell), ("holed", shell + hole))
    ]
    Path("area.kml").write_text(f"<kml><Document>{''.join(folders)}</Document></kml>")
    for folder, count in (("whole", 1), ("holed", 0)):
        assert predict(f"a.tif --area area.kml --area-layer {folder} --out {folder}.json") == 0
        assert len(json.loads(Path(f"{folder}.json").read_text())) == count
    assert predict("a.tif --area area.kml --area-layer other --out no.json") == 2
    assert "area.kml: has no folder 'other'; choose with --area-layer" in capsys.readouterr().err


def test_the_pictures_of_inspect_are_not_searched(predict):
    write_geojson(Path("labels.geojson"), [ground(*SHIP)], **{"class": "ship"})
    assert fsdet("inspect labels.geojson --images a.tif --out drawn") == 0
    assert any(Path("drawn").glob("*.jpg"))
    assert predict(". --out found.json") == 0
    assert find_images([Path()], Path("found.json")) == [Path("a.tif")]
