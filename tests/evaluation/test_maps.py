"""Map layers as detections, and as the ground within which to score."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely

from fsdet.api.evaluating import Evaluation
from fsdet.errors import UserError
from fsdet.evaluation.areas import within_areas
from fsdet.evaluation.results import read_results, write_results
from fsdet.evaluation.scoring import score
from tests.evaluation.helpers import BOX, FAR, corners, dataset_of, detections_of, thing

rasterio, pyogrio, pyproj = map(pytest.importorskip, ("rasterio", "pyogrio.raw", "pyproj"))

UTM = "EPSG:32633"
EAST = {"a": 500_000, "b": 500_100}  # of two scenes side by side, with 0.5 m pixels
TURNED = [40, 10, 70, 40, 60, 50, 30, 20]


@pytest.fixture
def dataset(tmp_path):
    data = dataset_of(
        {"a": [thing("ship", BOX), thing("ship", FAR)], "b": [thing("tank", TURNED)]},
        boxes="oriented",
    )
    for record in data.records:
        record["file_name"] = str(tmp_path / f"{record['image_id']}.tif")
        grid = rasterio.Affine(0.5, 0, EAST[record["image_id"]], 0, -0.5, 4_000_000)
        with rasterio.open(record["file_name"], "w", "GTiff", 200, 200, 3, UTM, grid, "uint8") as f:
            f.write(np.full((3, 200, 200), 90, np.uint8))
    return data


def write_layer(path, shapes, crs=UTM, **columns):
    """`shapes` are pairs of a scene and corners in its pixels."""
    move = pyproj.Transformer.from_crs(UTM, crs, always_xy=True).transform
    rings = [corners(shape) * (0.5, -0.5) + (EAST[image], 4_000_000) for image, shape in shapes]
    polygons = shapely.to_wkb([shapely.Polygon(np.transpose(move(*ring.T))) for ring in rings])
    values = [
        np.array(v, dtype=float if name == "score" else object) for name, v in columns.items()
    ]
    pyogrio.write(path, polygons, values, list(columns), geometry_type="Polygon", crs=crs)
    return path


@pytest.mark.parametrize(("name", "crs"), [("found.gpkg", UTM), ("found.geojson", "EPSG:4326")])
@pytest.mark.parametrize(
    "images", [{}, {"image": ["in/a.tif", "in/b.tif"]}, {"image": ["mosaic.vrt"] * 2}]
)
def test_a_layer_comes_back_in_its_images_pixels(dataset, tmp_path, name, crs, images):
    fields = {"class": ["ship", "tank"], "score": [0.9, 0.8], **images}
    path = write_layer(tmp_path / name, [("a", BOX), ("b", TURNED)], crs, **fields)
    found = read_results(path, dataset)
    assert (found.images.tolist(), found.scores.tolist()) == (["a", "b"], [0.9, 0.8])
    np.testing.assert_allclose(found.polygons, [corners(BOX), corners(TURNED)], atol=0.05)


def test_a_layer_may_cover_more_scenes_than_the_labels(dataset, tmp_path):
    fields = {"class": ["ship"] * 2, "score": [0.9, 0.8], "image": ["a_in_winter.tif", "a.tif"]}
    path = write_layer(tmp_path / "found.gpkg", [("a", BOX), ("a", FAR)], **fields)
    assert read_results(path, dataset).scores.tolist() == [0.8]


@pytest.mark.parametrize(
    ("shape", "fields", "message"),
    [
        (BOX, {"class": ["ship"]}, "fields class and score; this has class"),
        (BOX, {"class": [None], "score": [1]}, "feature 1 has no class"),
        (BOX, {"class": ["ship"], "score": [np.nan]}, "feature 1 has no score"),
        ([900, 900, 920, 920], {"class": ["ship"], "score": [1]}, "No feature of .* lies on"),
    ],
)
def test_a_layer_that_is_not_of_these_detections_is_refused(
    dataset, tmp_path, shape, fields, message
):
    with pytest.raises(UserError, match=message):
        read_results(write_layer(tmp_path / "found.gpkg", [("a", shape)], **fields), dataset)


def test_an_area_gives_partial_labels_ap_and_precision(dataset, tmp_path):
    write_results(
        detections_of(
            ("a", "ship", 0.9, [150, 150, 170, 170]),  # outside
            ("b", "ship", 0.9, BOX),  # on a scene that the area does not touch
            ("a", "ship", 0.8, BOX),
            ("a", "ship", 0.7, [60, 10, 80, 30]),
        ),
        results := tmp_path / "found.json",
    )
    dataset = replace(dataset, coverage="partial")
    area = write_layer(tmp_path / "area.geojson", [("a", [0, 0, 100, 100])], "EPSG:4326")
    assert Evaluation().of_file(results, dataset).scores.ap50 is None
    scores = Evaluation("voc12", area=area, out=tmp_path / "out").of_file(results, dataset).scores
    saved = json.loads((tmp_path / "out" / "scores.json").read_text())
    assert saved == scores.to_json()
    keys = ("AP50", "recall", "precision", "false_alarms_per_image")
    assert [saved[key] for key in keys] == [50, 50, 50, 1]

    far = write_layer(tmp_path / "far.gpkg", [("a", [0, 900, 100, 1000])])
    with pytest.raises(UserError, match="touches no image"):
        Evaluation(area=far).of_file(results, dataset)


@pytest.mark.parametrize(("shift", "edge", "objects"), [(3, 21, 1), (-3, 19, 0)])
def test_an_edge_between_an_objects_centre_and_its_detections_is_no_mistake(shift, edge, objects):
    found = detections_of(("a", "ship", 0.9, corners(BOX) + np.array([shift, 0])))
    dataset = dataset_of({"a": [thing("ship", BOX)]})
    inside = within_areas(found, dataset, {"a": shapely.box(0, 0, edge, 100)})
    tally = score(*inside, thresholds=0).tally()
    assert (tally.objects, tally.found, tally.false_alarms) == (objects, objects, 0)
