"""Which values become black and white, and which bands are colours."""

import subprocess
import sys

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import ExifTags, Image
from rasterio.vrt import WarpedVRT

from fsdet.data import georeference, imagery, raster_files
from fsdet.data.georeference import read_georeference
from fsdet.data.imagery import band_count, image_size, read_image
from fsdet.data.stretch import Stretch
from fsdet.errors import UserError
from tests.data.test_imagery import is_near, stretch
from tests.rasters import noise, write_raster

FILLS = [
    ("int16", -9999),
    ("uint16", 65535),
    ("int16", 32767),
    ("float32", -3.4e38),
    ("int32", -77),
]


@pytest.mark.parametrize(("dtype", "fill"), FILLS)
@pytest.mark.parametrize("share", [0.05, 0.9])
def test_an_undeclared_border_is_as_if_it_were_declared(tmp_path, dtype, fill, share):
    values, edge = noise(100, 200, 3, dtype), round(200 * share)
    expected = stretch(values[:, edge:])
    values[:, :edge] = fill
    for image in (values, write_raster(tmp_path / "a.tif", values)):
        pixels = read_image(image)
        assert not pixels[:, :edge].any() and is_near(pixels[:, edge:], expected)


def test_several_fills_count_for_nothing_wherever_they_lie():
    values, is_ground = noise(200, 200, 1, "int32"), np.ones((200, 200), bool)
    values[:30], is_ground[:30] = -9999, False
    values[90:130, 90:130], is_ground[90:130, 90:130] = 65535, False
    values[31::4, ::5], is_ground[31::4, ::5] = -1, False
    assert is_near(read_image(values)[is_ground], stretch(values, is_ground)[is_ground])


@pytest.mark.parametrize("nodata", [None, -9999])
def test_a_band_that_ends_before_the_others_keeps_its_stretch(tmp_path, nodata):
    values = noise(100, 200, 3, "int16")
    expected = stretch(values[:, 20:, :1])
    values[:, :20, 0] = -9999
    pixels = read_image(write_raster(tmp_path / "a.tif", values, nodata=nodata))
    assert is_near(pixels[:, 20:, :1], expected)


def test_a_thin_line_in_a_large_undeclared_fill_is_found():
    values = noise(1700, 1700, 1, "uint16")
    values[4:] = 65535
    pixels = read_image(values)
    assert is_near(pixels[:4], stretch(values[:4]), 4) and not pixels[4:].any()


def test_what_is_saturated_stays_white():
    values = noise(100, 100, 3, "uint16")
    values[:30, :30], values[50:70, 50:70] = 4095, 65535
    pixels = read_image(values)
    assert pixels[:30, :30].min() == pixels[50:70, 50:70].min() == 255


def test_calm_water_is_ground_and_flat_ships_stay_on_a_flat_sea():
    water = np.random.default_rng(0).normal(300, 1.5, (100, 100, 1)).round().astype("uint16")
    water[:20] = noise(20, 100, 1, "uint16")
    assert is_near(read_image(water), stretch(water))
    drawing = np.full((100, 100, 1), 100, "int16")
    drawing[:, :30], drawing[50:55, 50:60], drawing[70:75, 50:60] = -9999, 2650, 2100
    assert read_image(drawing)[[0, 0, 50, 70], [0, 99, 50, 50], 0].tolist() == [0, 0, 255, 200]


def test_a_range_maps_values_whatever_the_scene_holds(tmp_path):
    values = noise(60, 90, 3, "int16")
    path = write_raster(tmp_path / "a.tif", values)
    for image in (path, values):
        assert is_near(read_image(image, (), (2, 98)), stretch(values))
        assert is_near(
            read_image(image, (), Stretch(2, 98, True)), ((values - 2) * 2.65625).clip(0, 255)
        )
        assert is_near(read_image(image, (), [0.0, 5100.0, 1.0]), values / 20)  # as a config has it


@pytest.mark.parametrize(("factor", "high"), [(1 / 4000, 4000), (1, 0.3)])
def test_a_range_in_other_units_is_refused_but_shadow_and_cloud_are_not(factor, high):
    values = noise(60, 90, 1, "float32")
    with pytest.raises(UserError, match=r"leaves it blank.*--stretch"):
        read_image(values * factor, (), Stretch(0, high, True))
    assert not read_image(values, (), Stretch(4000, 9000, True)).any()
    assert read_image(values + 4000, (), Stretch(0, 1500, True)).min() == 255


@pytest.mark.parametrize("bits", [1, 2, 4, 7])
def test_bytes_of_fewer_bits_span_black_to_white(tmp_path, bits):
    values = noise(60, 90, 3) >> (8 - bits)
    path = write_raster(tmp_path / "a.tif", values, nbits=bits)
    rasterio.shutil.copy(path, tmp_path / "copy.vrt", driver="VRT")
    with rasterio.open(path) as raster, WarpedVRT(raster) as warped:
        rasterio.shutil.copy(warped, tmp_path / "warp.vrt", driver="VRT")
    for name in ("a.tif", "copy.vrt", "warp.vrt"):
        assert is_near(read_image(tmp_path / name), values / (2**bits - 1) * 255)


def test_a_vrt_that_scales_few_bits_is_not_scaled_again(tmp_path):
    write_raster(tmp_path / "a.tif", values := noise(9, 9, 1) >> 4, nbits=4)
    (tmp_path / "a.vrt").write_text(
        '<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand dataType="Byte" band="1">'
        '<ComplexSource><SourceFilename relativeToVRT="1">a.tif</SourceFilename>'
        "<ScaleRatio>17</ScaleRatio></ComplexSource></VRTRasterBand></VRTDataset>"
    )
    assert is_near(read_image(tmp_path / "a.vrt"), values * 17)


@pytest.mark.parametrize("water", [40, 90])
def test_near_infrared_that_is_tagged_as_alpha_hides_nothing(tmp_path, water):
    values = noise(60, 90, 4)
    values[:, :water, 3] = 0
    path = write_raster(tmp_path / "a.tif", values)
    with rasterio.open(path) as raster:
        assert raster.colorinterp[3].name == "alpha"
    assert np.array_equal(read_image(path), values[..., :3]) and band_count(path) == 4


def test_a_deep_tiffs_orientation_is_applied_but_not_a_geotiffs(tmp_path):
    values, exif = noise(60, 90, 1, "uint16"), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(values[..., 0])).save(path := tmp_path / "a.tif", exif=exif)
    assert image_size(path) == (90, 60) and is_near(read_image(path), stretch(values))
    exif[34735] = (1, 1, 0, 1, 1024, 0, 1, 1)  # GeoTIFF's keys
    Image.fromarray(values[..., 0]).save(path := tmp_path / "b.tif", exif=exif)
    assert image_size(path) == (90, 60) and is_near(read_image(path), stretch(values))


def test_a_stack_of_pages_is_refused_but_a_thumbnail_is_not(tmp_path):
    first, second = (Image.fromarray(noise(60, 90, seed=seed)) for seed in range(2))
    first.save(tmp_path / "a.tif", save_all=True, append_images=[second])
    with pytest.raises(UserError, match=r"a\.tif has 2 pages"):
        read_image(tmp_path / "a.tif")
    first.save(tmp_path / "b.tif", save_all=True, append_images=[second.reduce(3)])
    assert np.array_equal(read_image(tmp_path / "b.tif"), first)


@pytest.mark.skipif(not raster_files.has_driver("JP2OpenJPEG"), reason="it writes the files")
def test_without_gdals_driver_only_a_plain_jpeg_2000_is_read(tmp_path, monkeypatch):
    lossless = {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100}
    Image.fromarray(values := noise(60, 90)).save(plain := tmp_path / "plain.jp2")
    placed = write_raster(tmp_path / "placed.jp2", values, **lossless)
    deep = write_raster(tmp_path / "deep.jp2", values.astype("uint16"), None, None, **lossless)
    for module in (georeference, imagery, raster_files):
        monkeypatch.setattr(module, "has_driver", lambda driver: driver != "JP2OpenJPEG")
    assert np.array_equal(read_image(plain), values) and read_georeference(plain) is None
    for path in (placed, deep):
        with pytest.raises(UserError, match="Install conda-forge's libgdal-jp2openjpeg"):
            read_image(path)


def test_reading_a_raster_of_many_bands_prints_nothing(tmp_path):
    path = write_raster(tmp_path / "a.tif", noise(9, 9, 8, "uint16"))
    code = f"from fsdet.data.imagery import *; read_image(Path({str(path)!r}), (3, 2, 1))"
    assert subprocess.check_output([sys.executable, "-c", code], stderr=subprocess.STDOUT) == b""
