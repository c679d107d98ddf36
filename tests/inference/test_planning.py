"""Which pixels the network is shown."""

import cv2
import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image

from fsdet import Detector, Labels
from fsdet.data.zooms import Zoom, scale_for, scales_for
from fsdet.errors import UserError
from tests.inference.blobs import Blobs, blob_detector, boxes_of, paint
from tests.rasters import GRID, ground, noise, write_geojson, write_raster
from tests.tiny import DENSE, fsdet

SHIP, TANK = (20, 20, 60, 40), (80, 52, 100, 80)
SCENE = paint(120, 100, [SHIP], [TANK])


def test_each_class_comes_from_the_pass_at_its_own_zoom():
    detector = blob_detector(network := Blobs(), 400, zooms={"tank": Zoom(2)})
    found = detector.predict(SCENE)
    assert network.seen == [(100, 120), (200, 240)]
    assert boxes_of(found) == [SHIP, TANK]
    assert boxes_of(detector.predict(SCENE, classes=["Tank"])) == [TANK]
    assert boxes_of(detector.predict(SCENE, scale=0.5)) == [SHIP, TANK]
    assert network.seen[2:] == [(200, 240), (50, 60)]


def test_like_zooms_share_a_pass_with_the_larger_overlap():
    plan = blob_detector(zooms={"tank": Zoom(1.03, overlap=80)}).plan(paint(400, 100))
    ((tiles, classes),) = plan.passes
    assert ([tile.window.x for tile in tiles], classes) == ([0, 80, 160, 240], [0, 1])
    assert {tile.scale for tile in tiles} == {(1, 1)}


@pytest.mark.parametrize(("metres", "scale"), [(0.25, 0.5), (0.51, 1), (1, 2), (1.48, 3)])
def test_ground_metres_decide_where_both_know_them(tmp_path, metres, scale):
    path = write_raster(tmp_path / "a.tif", SCENE, transform=GRID @ Affine.scale(2 * metres))
    assert scale_for(Zoom(3, 0.5), path) == pytest.approx(scale, rel=1e-3)
    assert scale_for(Zoom(3), path) == 3
    Image.fromarray(SCENE).save(tmp_path / "a.png")
    assert scale_for(Zoom(3, 0.5), tmp_path / "a.png") == scale_for(Zoom(3, 0.5), None) == 3


# On WGS 84 at 60 degrees north, a degree is 55,800 m eastwards and 111,412 m northwards.
DEGREES = "EPSG:4326", Affine(1e-5, 0, 15, 0, -1e-5, 60)


def test_pixels_that_are_not_square_on_the_ground_have_a_scale_for_each_axis(tmp_path):
    path = write_raster(tmp_path / "a.tif", SCENE, *DEGREES)
    assert scales_for(Zoom(1, 0.5), path) == pytest.approx((1.116, 2.228), rel=1e-3)
    assert scales_for(Zoom(2), path) == pytest.approx((2**0.5, 2 * 2**0.5), rel=1e-3)
    nearly = write_raster(tmp_path / "b.tif", SCENE, transform=GRID @ Affine.scale(1.03, 1))
    assert scales_for(Zoom(1, 0.5), nearly) == scales_for(Zoom(1, 0.5), None) == (1, 1)


@pytest.mark.parametrize("size", [0, 160])
def test_a_turned_ship_in_degrees_keeps_its_shape_on_the_ground(tmp_path, size):
    pixel = np.array([0.558, 1.11412])
    ship = cv2.boxPoints(((170, 160), (240, 30), 40)) / pixel
    scene = cv2.fillPoly(paint(600, 300), [(ship - 0.5).round().astype(np.int32)], (255, 0, 0))
    detector = blob_detector(network := Blobs("oriented"), size)
    (found,) = detector.predict(write_raster(tmp_path / "a.tif", scene, *DEGREES)).polygons
    assert set(network.seen) == {(160, 160) if size else (424, 425)}
    assert shapely.Polygon(found * pixel).hausdorff_distance(shapely.Polygon(ship * pixel)) < 3


def test_a_scene_far_too_coarse_is_refused(tmp_path):
    path = write_raster(tmp_path / "a.tif", SCENE, transform=GRID @ Affine.scale(60))
    with pytest.raises(UserError, match=r"resized 300 times to find tank.*--scale"):
        blob_detector(zooms={"tank": Zoom(1, 0.1)}).predict(path)


def test_the_models_bands_are_for_rasters_and_may_be_overridden(tmp_path):
    stack = np.dstack([SCENE[..., ::-1], SCENE[..., :1]]).astype(np.uint16) * 9 + 50
    raster, detector = write_raster(tmp_path / "a.tif", stack), blob_detector(bands=(3, 2, 1))
    Image.fromarray(SCENE).save(tmp_path / "a.png")
    for image in (raster, stack, SCENE, tmp_path / "a.png"):
        assert boxes_of(detector.predict(image, classes="ship")) == [SHIP]
    assert boxes_of(detector.predict(raster, classes="ship", bands=(2, 3, 1))) == [TANK]
    with pytest.raises(UserError, match="own colours"):
        detector.predict(tmp_path / "a.png", bands=(2, 3, 1))
    with pytest.raises(UserError, match="Transpose"):
        detector.predict(stack.transpose(2, 0, 1))


def test_bands_chosen_from_one_sensor_are_not_applied_to_another(tmp_path):
    stack = np.dstack([SCENE[..., ::-1], SCENE, SCENE[..., :2]]).astype(np.uint16) * 9 + 50
    detector = blob_detector(bands=(3, 2, 1), bands_of=4)
    for image in (stack, write_raster(tmp_path / "8.tif", stack)):
        with pytest.raises(UserError, match=r"bands 3, 2, 1 of 4, and .* has 8.*--bands"):
            detector.predict(image)
        assert boxes_of(detector.predict(image, classes="ship", bands=(4, 5, 6))) == [SHIP]
    stack[..., 4] = 65535
    with rasterio.open(warped := write_raster(tmp_path / "5.tif", stack[..., :5]), "r+") as raster:
        raster.colorinterp = [*raster.colorinterp[:4], rasterio.enums.ColorInterp.alpha]
    assert boxes_of(detector.predict(warped, classes="ship")) == [SHIP]


@pytest.mark.parametrize("border", [0, 255])
def test_tiles_of_nothing_are_skipped(border):
    scene = np.full((160, 2000, 3), border, np.uint8)
    scene[:100, :100] = SCENE[:, :100]
    blob_detector(network := Blobs()).predict(scene)
    assert len(network.seen) == 1


def test_an_area_spares_tiles_and_keeps_what_has_its_centre_within(tmp_path):
    ships = [(x, 40, x + 30, 60) for x in range(0, 1950, 50)]
    path = write_raster(tmp_path / "a.tif", paint(2000, 100, ships))
    area = write_geojson(tmp_path / "area.geojson", [ground(510, -50, 710, 500)])
    detector = blob_detector(network := Blobs())
    assert boxes_of(detector.predict(path, area=area)) == ships[10:14]
    assert len(network.seen) == 4
    assert boxes_of(detector.predict(path, area=shapely.box(510, 0, 710, 99))) == ships[10:14]


def test_bands_chosen_for_a_multispectral_scene_leave_a_colour_one_alone(base_model, tmp_path):
    stack = np.dstack([SCENE[..., ::-1], SCENE[..., :1]]).astype(np.uint16) * 9 + 50
    four, three = write_raster(tmp_path / "4.tif", stack), write_raster(tmp_path / "3.tif", SCENE)
    once = {"options": f"{DENSE} SOLVER.MAX_ITER 1".split()}
    base = Detector.load(base_model)
    model = base.adapt(Labels(four, [SHIP], "pier"), tmp_path / "a", bands=(3, 2, 1), **once)
    assert (model.plan(four).bands, model.plan(three).bands) == ((3, 2, 1), ())
    with pytest.raises(UserError, match=r"bands 3, 2, 1 of 4, and .*3.tif has 3"):
        model.adapt(Labels(three, [SHIP], "crane"), tmp_path / "b", **once)
    model = base.adapt(Labels(three, [SHIP], "pier"), tmp_path / "c", bands=(3, 2, 1), **once)
    assert model.plan(three).bands == (3, 2, 1)


def test_a_scene_is_not_shrunk_away_and_both_cures_work(base_model, tmp_path, capsys):
    write_raster(tmp_path / "a.tif", noise(100, 2200))
    command = f"predict --model {base_model} {tmp_path}/a.tif --out {tmp_path}/a.json --overwrite"
    whole = "INPUT.TILE.SIZE 0 INPUT.MIN_SIZE_TEST 100 INPUT.MAX_SIZE_TEST"
    assert fsdet(f"{command} {whole} 440") == 0
    assert fsdet(f"{command} {whole} 200") == 2
    message = capsys.readouterr().err
    assert "a.tif is 2200x100" in message and "only 200x9 pixels" in message
    tiles = message.split("in tiles, add ")[1].split(". ")[0]
    assert fsdet(f"{command} {whole} 200 {tiles}") == 0
    assert fsdet(f"{command} --scale 1 {whole} 200") == 0
