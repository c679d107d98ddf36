import subprocess
import sys

import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine
from pyproj import Transformer

from fsdet.data.georeference import read_area, read_georeference
from fsdet.data.imagery import read_image
from fsdet.data.layers import read_layer
from fsdet.errors import UserError
from tests.rasters import GRID, UTM, ground, noise, write_geojson, write_raster


@pytest.mark.parametrize(("name", "driver"), [("a.tif", "GTiff"), ("a.png", "PNG")])
def test_pixels_have_their_place(tmp_path, name, driver):
    place = read_georeference(write_raster(tmp_path / name, noise(9, 9), driver=driver))
    assert place.to_map(np.array([100, 200])).tolist() == [500_050, 3_999_900]
    degrees = Transformer.from_crs(UTM, 4326, always_xy=True).transform(500_050, 3_999_900)
    assert place.to_pixels(shapely.Point(degrees), 4326).distance(shapely.Point(100, 200)) < 1e-4


@pytest.mark.parametrize(
    ("crs", "grid", "metres"),
    [
        (UTM, GRID @ Affine.rotation(40), 0.5 / 0.9996),
        ("EPSG:2263", Affine(2, 0, 1_000_000, 0, -2, 200_000), 2 * 0.3048),
        ("EPSG:3857", Affine(1, 0, 0, 0, -1, 8_399_738), 0.5),  # at 60 degrees north
        ("EPSG:4326", Affine(2e-5, 0, 15, 0, -1e-5, 60), 1.115),
    ],
)
def test_a_pixels_size_is_in_ground_metres(tmp_path, crs, grid, metres):
    place = read_georeference(write_raster(tmp_path / "a.tif", noise(9, 9), crs, grid))
    assert place.metres == pytest.approx(metres, rel=3e-3)


@pytest.mark.parametrize("crs", [None, 'LOCAL_CS["site",UNIT["metre",1]]'])
def test_a_grid_that_is_tied_to_no_place_is_none(tmp_path, crs):
    assert read_georeference(write_raster(tmp_path / "a.tif", noise(9, 9), crs)) is None


def test_an_area_may_span_the_globe(tmp_path):
    image = write_raster(
        tmp_path / "a.tif", noise(100, 100), transform=GRID @ Affine.translation(-40, 0)
    )
    east = write_geojson(tmp_path / "a.geojson", [shapely.box(15, -85, 179, 85)], "EPSG:4326")
    assert read_area(east, image).hausdorff_distance(shapely.box(40, 0, 100, 100)) < 0.01
    far = write_geojson(tmp_path / "b.geojson", [shapely.box(-100, 0, -90, 9)], "EPSG:4326")
    assert read_area(far, image).is_empty
    with pytest.raises(UserError, match="no polygons"):
        read_area(write_geojson(tmp_path / "c.geojson", [shapely.Point(0, 0)]), image)


def test_several_layers_are_listed(tmp_path):
    path, shapes = tmp_path / "a.gpkg", shapely.to_wkb([ground(0, 0, 9, 9)])
    for name in ("ships", "tanks"):
        fields = [np.array([name], object)], ["kind"]
        pyogrio.raw.write(path, shapes, *fields, layer=name, geometry_type="Polygon", crs=UTM)
    with pytest.raises(UserError, match="--layer: ships, tanks"):
        read_layer(path)
    layer = read_layer(path, "tanks")
    assert (layer.ids.tolist(), layer.columns["kind"].tolist(), layer.crs) == ([1], ["tanks"], UTM)


def test_reading_a_layer_prints_nothing(tmp_path):
    path = write_geojson(tmp_path / "a.geojson", [ground(0, 0, 9, 9)])
    code = f"from fsdet.data.layers import *; read_layer(Path({str(path)!r}))"
    assert subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.STDOUT) == b""


def test_real_rasters(real_data):
    folder = real_data / "formats" / "geotiff"
    for name, bands, metres in [("sample_geotiff", (), 0.5), ("ms1", (3, 2, 1), 1)]:
        assert read_georeference(folder / f"{name}.tif").metres == pytest.approx(metres, rel=1e-3)
        pixels = read_image(folder / f"{name}.tif", bands)
        assert 0.015 < (pixels == 255).mean() < 0.025
