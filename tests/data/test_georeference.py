import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine
from PIL import Image
from pyproj import CRS, Transformer
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from fsdet.data.georeference import read_area, read_georeference, require_georeference
from fsdet.data.imagery import read_image
from fsdet.data.layers import read_layer
from fsdet.errors import UserError
from tests.rasters import GRID, UTM, ground, noise, write_geojson, write_raster

GDALWARP = shutil.which("gdalwarp", path=Path(sys.executable).parent) or shutil.which("gdalwarp")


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


@pytest.mark.parametrize(
    ("crs", "grid", "cure"),
    [
        (None, None, "Use an image with a CRS"),
        (None, GRID, "a grid and no CRS"),
        ('LOCAL_CS["unnamed",UNIT["unknown",1]]', GRID, "a grid and no CRS"),
        ("EPSG:4326", GRID, "outside its CRS, WGS 84"),
    ],
)
def test_a_raster_without_a_place_is_told_what_it_lacks(tmp_path, crs, grid, cure):
    path = write_raster(tmp_path / "a.tif", noise(9, 9), crs, grid)
    assert read_georeference(path) is None
    with pytest.raises(UserError, match=cure):
        require_georeference(path, "a test")


@pytest.mark.parametrize(("name", "world"), [("a.jpg", "a.jgw"), ("a.tif", "a.tfw")])
def test_a_world_file_takes_its_crs_from_a_prj(tmp_path, name, world):
    Image.fromarray(noise(9, 9)).save(tmp_path / name)
    (tmp_path / world).write_text("0.5\n0\n0\n-0.5\n500000.25\n3999999.75\n")
    (tmp_path / "a.prj").write_text(CRS(UTM).to_wkt("WKT1_ESRI"))
    place = read_georeference(tmp_path / name)
    assert (place.crs.to_epsg(), place.transform) == (32633, GRID)


@pytest.mark.skipif(not GDALWARP, reason="GDAL's programs are not installed")
@pytest.mark.parametrize("words", ["", "-tps", "-order 2", "-order 2 -refine_gcps 9 6", "-rpc"])
def test_what_gdalwarp_makes_of_control_points_or_rpcs_is_read(tmp_path, words):
    def term(place, factor=1):
        return (factor * np.eye(20)[place]).tolist()

    spots = [(x, y) for x in (0, 20, 40) for y in (0, 20, 40)]
    points = [GroundControlPoint(y, x, *GRID @ (x + y * y / 400, y)) for x, y in spots]
    rpcs = RPC(0, 9, 36, 1e-3, term(0), term(2, -1), 20, 20, 15, 1e-3, term(0), term(1), 20, 20)
    given = {"crs": None, "rpcs": rpcs} if words == "-rpc" else {"gcps": points}
    path = write_raster(tmp_path / "raw.tif", noise(40, 40), transform=None, **given)
    with pytest.raises(UserError, match="gdalwarp"):
        require_georeference(path, "a test")
    for name in ("a.vrt", "a.tif"):
        subprocess.run([GDALWARP, "-q", *words.split(), path, tmp_path / name], check=True)
    assert np.array_equal(read_image(tmp_path / "a.vrt"), read_image(tmp_path / "a.tif"))
    assert read_georeference(tmp_path / "a.vrt").crs == (4326 if words == "-rpc" else UTM)


@pytest.mark.parametrize("name", ["new!/a.gpkg", "a!;b.gpkg", "new!/a.shp", "a!.geojson"])
def test_a_layers_path_may_hold_any_character(tmp_path, name):
    path, shapes = tmp_path / name, shapely.to_wkb([ground(0, 0, 9, 9)])
    draft = tmp_path / f"draft{path.suffix}"
    pyogrio.raw.write(draft, shapes, [np.array([7])], ["kind"], geometry_type="Polygon", crs=UTM)
    path.parent.mkdir(exist_ok=True)
    for part in tmp_path.glob("draft.*"):
        part.rename(path.with_suffix(part.suffix))
    layer = read_layer(path)
    assert layer.geometries[0].equals(ground(0, 0, 9, 9))
    assert (layer.columns["kind"].tolist(), layer.crs) == ([7], UTM)


def test_an_area_may_hold_the_pole(tmp_path):
    grid = Affine(100, 0, -5000, 0, -100, 5000)
    image = write_raster(tmp_path / "a.tif", noise(100, 100), "EPSG:3031", grid)
    cap = write_geojson(tmp_path / "a.geojson", [shapely.box(-180, -90, 180, -80)], "EPSG:4326")
    assert read_area(cap, image).area == pytest.approx(100 * 100, rel=1e-3)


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
    path = write_geojson(tmp_path / "a.geojson", [ground(0, 0, 9, 9)] * 2, id=1)
    code = f"from fsdet.data.layers import *; read_layer(Path({str(path)!r}))"
    assert subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.STDOUT) == b""


def test_real_rasters(real_data):
    folder = real_data / "formats" / "geotiff"
    for name, bands, metres in [("sample_geotiff", (), 0.5), ("ms1", (3, 2, 1), 1)]:
        assert read_georeference(folder / f"{name}.tif").metres == pytest.approx(metres, rel=1e-3)
        pixels = read_image(folder / f"{name}.tif", bands)
        assert 0.015 < (pixels == 255).mean() < 0.025
