"""Pixels and labels stay together through tiling, resizing, flips and turns."""

from collections import Counter

import cv2
import numpy as np
import pytest
from affine import Affine
from PIL import Image

from fsdet.data.image_checks import check_images
from fsdet.data.imagery import Window, read_image, read_window
from fsdet.data.in_memory import dataset_from_boxes
from fsdet.data.polygons import box_corners
from fsdet.data.records import Dataset
from fsdet.data.tiling import cut_tiles, share_out
from fsdet.data.training_set import TrainingSet
from fsdet.data.transforms import View, show
from fsdet.data.zooms import Zoom
from tests.rasters import write_raster
from tests.tiny import tiny_config


def scene(path, polygons, size=(300, 200)):
    pixels = np.zeros((size[1], size[0], 3), np.uint8)
    objects = []
    for number, polygon in enumerate(np.array(polygons, float).reshape(-1, 4, 2)):
        cv2.fillPoly(pixels, [np.round((polygon - 0.5) * 16).astype(int)], (255, 0, 0), shift=4)
        bbox = [*polygon.min(axis=0), *polygon.max(axis=0)]
        objects.append(
            {
                "id": number,
                "name": "ship",
                "bbox": bbox,
                "difficult": False,
                "polygon": polygon.ravel().tolist(),
            }
        )
    Image.fromarray(pixels).save(path)
    record = {"image_id": path.stem, "file_name": str(path), "height": 0, "width": 0}
    return check_images(Dataset("scene", [record | {"annotations": objects}], ("ship",)))[0]


@pytest.mark.parametrize("degrees", [0, 90, 180, 270, 30, 135])
@pytest.mark.parametrize("flips", [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("short_side", [0, 100])
def test_a_point_stays_on_its_pixels(degrees, flips, short_side):
    pixels = np.zeros((50, 80, 3), np.uint8)
    pixels[10:20, 50:60] = 255
    shown, point = show(pixels, np.array([55.0, 15.0]), View(short_side, 999, *flips, degrees))
    ys, xs = np.indices(shown.shape[:2]) + 0.5
    centre = [np.average(axis, weights=shown[..., 0]) for axis in (xs, ys)]
    assert point == pytest.approx(centre, abs=0.1)


def test_training_shows_square_pixels_under_a_configs_range(tmp_path):
    values = np.full((100, 200, 3), 1000, np.uint16)
    values[40:60, 80:120] = 4000  # 22.3 m square, in degrees at 60 north
    path = write_raster(tmp_path / "a.tif", values, "EPSG:4326", Affine(1e-5, 0, 15, 0, -1e-5, 60))
    dataset = check_images(dataset_from_boxes(path, [[80, 40, 120, 60]], "ship"))[0]
    data = TrainingSet(dataset, tiny_config("small", "INPUT.STRETCH (0,5100,1)"), Zoom(1, 0.5))
    inputs = data.load(data.draw(0, 1)[0])
    ((x1, y1, x2, y2),) = inputs["instances"].gt_boxes.tensor.tolist()
    assert (x2 - x1, y2 - y1) == pytest.approx((44.6, 44.6), abs=0.2)
    assert (inputs["image"].min(), inputs["image"].max()) == (50, 200)


def test_oriented_boxes_cover_their_objects_in_every_view_and_tile(tmp_path):
    dataset = scene(tmp_path / "a.png", [[130, 90, 170, 60, 179, 72, 139, 102]])
    options = (
        "INPUT.ROTATIONS 8 INPUT.TILE.SIZE 160 INPUT.TILE.OVERLAP 100 INPUT.TILE.SCALES (1,0.5)"
    )
    data = TrainingSet(dataset, tiny_config("small oriented", options))
    assert {tile.tile.scale for tile in data.tiles} == {(1, 1), (0.5, 0.5)}
    for sample in data.draw(0, 60):
        inputs = data.load(sample)
        ((x, y, width, height, degrees),) = inputs["instances"].gt_boxes.tensor.tolist()
        assert width / height == pytest.approx(50 / 15, rel=0.02)
        along = np.array([np.cos(np.radians(degrees)), -np.sin(np.radians(degrees))])
        for share in (-0.25, 0, 0.25):
            column, row = ((x, y) + along * width * share).astype(int)
            assert inputs["image"][0, row, column] > 200


def test_tiles_cover_the_scene_without_padding():
    windows = [tile.window for tile in cut_tiles(2000, 500, 1024, 200, [1])]
    assert windows == [(0, 0, 1024, 500), (824, 0, 1024, 500), (976, 0, 1024, 500)]
    assert [tile.window for tile in cut_tiles(2000, 500, 0, 200, [1])] == [(0, 0, 2000, 500)]


def test_every_object_is_some_tiles_own_however_large():
    generator = np.random.default_rng(0)
    corners = generator.uniform(-5, 990, (500, 2))
    polygons = box_corners(np.hstack([corners, corners + 6 + 600 ** generator.random((500, 2))]))
    shares = share_out(polygons, cut_tiles(1000, 1000, 256, 50, [1]))
    assert set(np.concatenate([own for own, _ in shares])) == set(range(500))


def test_a_cut_object_is_ignored_and_a_scenes_empty_tiles_go(tmp_path):
    dataset = scene(
        tmp_path / "a.png", box_corners([[10, 10, 30, 30], [90, 10, 130, 30]]), (400, 100)
    )
    data = TrainingSet(dataset, tiny_config("small", "INPUT.TILE.SIZE 100 INPUT.TILE.OVERLAP 40"))
    assert [(tile.tile.window.x, tile.classes.tolist()) for tile in data.tiles] == [
        (0, [0, -1]),
        (60, [0]),
    ]


def test_each_pass_shows_every_tile_once_in_an_order_that_the_seed_decides(tmp_path):
    dataset = scene(tmp_path / "a.png", box_corners([[10, 10, 30, 30]]))
    dataset.records[:] *= 7
    data, other = (TrainingSet(dataset, tiny_config("small", f"SEED {seed}")) for seed in (0, 1))
    samples = [sample for step in range(7) for sample in data.draw(step, 4)]
    assert Counter(sample.tile for sample in samples) == dict.fromkeys(range(7), 4)
    assert samples == data.draw(0, 28) != other.draw(0, 28)


@pytest.mark.parametrize("name", ["a.tif", "a.png"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P"])
def test_a_window_is_that_part_of_the_whole(tmp_path, name, mode):
    pixels = np.random.default_rng(0).integers(256, size=(60, 90, 3), dtype=np.uint8)
    Image.fromarray(pixels).convert(mode).save(tmp_path / name)
    whole = read_image(tmp_path / name)
    assert np.array_equal(read_window(tmp_path / name, Window(30, 10, 40, 20)), whole[10:30, 30:70])
