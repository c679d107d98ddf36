import json

import numpy as np
import pytest
import rasterio
from PIL import Image

from fsdet.cli.main import main
from fsdet.report import label_pictures
from tests.data.one_ship import DOTA_LINE
from tests.data.samples import write, write_image
from tests.data.test_map_labels import BOX, GRID, UTM, write_layer, write_raster


def inspect(*words):
    return main(["inspect", *map(str, words)])


def is_drawn(picture, x, y):
    """Whether anything coloured lies within two pixels, on a grey image."""
    return np.ptp(picture[y - 2 : y + 3, x - 2 : x + 3], axis=2).max() > 30


def test_labels_are_drawn_with_their_angles_and_never_over_an_output(tmp_path, capsys):
    write_image(tmp_path / "data" / "a.png")
    labels, out = write(tmp_path / "data" / "a.txt", DOTA_LINE), tmp_path / "out"
    assert inspect(labels, "--out", out, "--json") == 0
    assert json.loads(capsys.readouterr().out)["objects"] == 1
    picture = np.array(Image.open(out / "a.labels.jpg"))
    assert picture.shape == (400, 800, 3)
    assert is_drawn(picture, 160, 160) and not is_drawn(picture, 200, 200)

    assert inspect(labels, "--out", out) == 2
    assert inspect(labels, "--out", out, "--overwrite", "--boxes", "upright") == 0
    picture = np.array(Image.open(out / "a.labels.jpg"))
    assert is_drawn(picture, 200, 200) and not is_drawn(picture, 160, 160)


def test_a_huge_scene_is_shown_as_crops_around_its_labels(tmp_path):
    size = {"width": 60_000, "height": 60_000, "count": 3, "dtype": "uint8"}
    layout = {"tiled": True, "sparse_ok": True, "crs": UTM, "transform": GRID}
    with rasterio.open(tmp_path / "a.tif", "w", **size, **layout) as scene:
        scene.write(
            np.full((3, 40, 60), 128, np.uint8), window=((50_000, 50_040), (30_000, 30_060))
        )
    rows = "ship,30000,50000,30060,50040\nbackground,59990,0,60010,20"
    labels = write(tmp_path / "a.csv", f"class,xmin,ymin,xmax,ymax\n{rows}")
    assert inspect(labels, "--out", tmp_path / "out") == 0

    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["a_x29774_y49764.labels.jpg", "a_x59488_y0.labels.jpg"]
    picture = np.array(Image.open(tmp_path / "out" / names[0]))
    assert picture[256, 256] == pytest.approx([128] * 3, abs=5) and is_drawn(picture, 256, 276)


def test_a_raster_of_many_bands_needs_them_named(tmp_path, capsys):
    write_raster(tmp_path / "scene.tif", bands=5)
    layer = write_layer(tmp_path / "a.gpkg", [BOX])
    assert inspect(layer, "--out", tmp_path / "out") == 2 and "--bands" in capsys.readouterr().err
    assert inspect(layer, "--out", tmp_path / "out", "--bands", "3,2,1") == 0


def test_many_images_give_an_even_sample_without_the_broken_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(label_pictures, "MAX_PICTURES", 2)
    for stem in "abcde":
        write(tmp_path / f"{stem}.txt", DOTA_LINE)
        write_image(tmp_path / f"{stem}.png")
    write(tmp_path / "a.png", "not an image")
    assert inspect(tmp_path, "--out", tmp_path / "out") == 2
    assert sorted(path.name[0] for path in (tmp_path / "out").iterdir()) == ["b", "d"]


def test_a_layer_of_points_says_so_and_does_not_ask_for_images(tmp_path, capsys):
    scene = write_raster(tmp_path / "scene.tif")
    layer = write_layer(tmp_path / "a.gpkg", [BOX.centroid])
    assert inspect(layer, "--images", scene, "--out", tmp_path / "out") == 2
    said = capsys.readouterr().err
    assert "only points" in said and "--images" not in said
