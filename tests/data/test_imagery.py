"""Every way of storing a scene gives the same pixels."""

import hashlib

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import ExifTags, Image

from fsdet.data import image_checks, imagery, sources
from fsdet.data.image_checks import image_digest
from fsdet.data.imagery import (
    check_header,
    image_size,
    open_image,
    read_image,
    read_window,
    read_windows,
)
from fsdet.data.raster_files import has_driver
from fsdet.data.sources import Window
from fsdet.data.tiling import cut_tiles
from fsdet.errors import UserError
from tests.rasters import noise, write_raster

WINDOW, PART = Window(30, 10, 40, 20), np.s_[10:30, 30:70]
TILED = {"tiled": True, "blockxsize": 32, "blockysize": 32}
STORAGE = {
    "striped.tif": {},
    "tiled.tif": TILED | {"compress": "deflate"},
    "planar.TIFF": {"interleave": "band", "bigtiff": "yes"},
    "cloud.tif": {"driver": "COG"},
    "plain.png": {"driver": "PNG"},
    "wavelet.jp2": {"driver": "JP2OpenJPEG", "reversible": "yes", "quality": 100},
}


def stretch(values, valid=np.s_[:]):
    low, high = np.percentile(values[valid].reshape(-1, values.shape[2]), (2, 98), axis=0)
    return ((values - low) / (high - low) * 255).clip(0, 255)


def is_near(pixels, expected, levels=0.51):
    return np.abs(pixels.astype(float) - expected).max() <= levels


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("name", STORAGE)
def test_a_window_has_the_whole_scenes_stretch(tmp_path, name, dtype):
    if not has_driver(STORAGE[name].get("driver", "GTiff")):
        pytest.skip("this GDAL lacks the driver")
    values = noise(60, 90, dtype="uint16" if dtype == "float32" else dtype)
    values[PART] //= 2
    if dtype == "float32" and "tif" in name.lower():
        values = values.astype(dtype) / 4000
    path = write_raster(
        tmp_path / name, values | 1 if dtype == "uint8" else values, **STORAGE[name]
    )
    expected = values | 1 if dtype == "uint8" else stretch(values)
    rasterio.shutil.copy(path, tmp_path / "view.vrt", driver="VRT")
    for file in (path, tmp_path / "view.vrt"):
        assert image_size(file) == (90, 60)
        assert is_near(read_window(file, WINDOW), expected[PART])


@pytest.mark.parametrize(
    ("dtype", "fill", "nodata"),
    [
        ("uint16", 0, None),
        ("uint16", 65535, 65535),
        ("int16", -9999, -9999),
        ("float32", np.nan, None),
        ("float32", np.finfo("float32").min, np.finfo("float32").min),
    ],
)
def test_a_border_is_black_and_does_not_count_in_the_stretch(tmp_path, dtype, fill, nodata):
    values = noise(60, 90, 1, dtype)
    expected = stretch(values[:, 40:])
    values[:, :40] = fill
    pixels = read_image(write_raster(tmp_path / "a.tif", values, nodata=nodata))
    assert not pixels[:, :40].any() and is_near(pixels[:, 40:], expected)


def test_what_alpha_or_a_mask_hides_is_black_but_white_nodata_leaves_roofs_alone(tmp_path):
    values = noise(60, 90, 4)
    values[:, 50:, 3] = 255  # feathered, as a mosaic's edge is
    values[:, :40, 3], values[50, 50] = 0, 255
    Image.fromarray(values).save(tmp_path / "alpha.png")
    write_raster(tmp_path / "alpha.tif", values)
    with rasterio.open(write_raster(tmp_path / "mask.tif", values[..., :3]), "r+") as raster:
        raster.write_mask(values[..., 3] > 0)
    for name in ("alpha.png", "alpha.tif", "mask.tif"):
        assert np.array_equal(read_image(tmp_path / name), values[..., :3] * (values[..., 3:] > 0))
    assert np.array_equal(read_image(tmp_path / "alpha.tif", (4, 1, 2)), values[..., [3, 0, 1]])
    white = write_raster(tmp_path / "white.tif", values[..., :3], nodata=255)
    assert np.array_equal(read_image(white), values[..., :3])


def test_many_bands_need_tags_or_naming(tmp_path):
    values = noise(60, 90, 5, "uint16")
    path = write_raster(tmp_path / "a.tif", values)
    with pytest.raises(UserError, match=r"a\.tif has 5 bands.*--bands"):
        check_header(path)
    assert is_near(read_image(path, (5, 3, 2)), stretch(values[..., [4, 2, 1]]))
    assert np.array_equal(read_image(values, (5, 3, 2)), read_image(path, (5, 3, 2)))
    with rasterio.open(path, "r+") as raster:
        tags = rasterio.enums.ColorInterp
        raster.colorinterp = [tags.undefined, tags.blue, tags.green, tags.red, tags.undefined]
    assert np.array_equal(read_image(path), read_image(path, (4, 3, 2)))


def test_a_large_scenes_stretch_is_near_the_true_one_even_on_a_thin_line(tmp_path):
    values = noise(1700, 1700, 1, "uint16")
    assert is_near(read_image(values), stretch(values), 1)
    values[4:] = 0
    assert is_near(read_image(values)[:4], stretch(values[:4]), 4)


@pytest.mark.parametrize("name", ["striped.tif", "tiled.tif", "plain.png"])
@pytest.mark.parametrize("side", [20, 50, 75])
def test_tiles_read_in_strips_are_as_if_resized_whole(tmp_path, monkeypatch, name, side):
    monkeypatch.setattr(sources, "STRIP_PIXELS", 900)
    monkeypatch.setattr(imagery, "LARGE_PIXELS", 900)
    path = write_raster(tmp_path / name, pixels := noise(110, 130), **STORAGE[name])
    windows = [tile.window for tile in cut_tiles(130, 110, 50, 10, [1])]
    with open_image(path) as source:
        tiles = list(read_windows(source, [(window, (side, side)) for window in windows]))
    for (x, y, *_), tile in zip(windows, tiles, strict=True):
        part = Image.fromarray(pixels[y : y + 50, x : x + 50])
        assert np.array_equal(tile, part.resize((side, side), Image.Resampling.BILINEAR))


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize(
    "name", ["L.jpg", "CMYK.jpg", "P.png", "1.png", "LA.png", "P.tif", "CMYK.tif", "RGB.jp2"]
)
def test_grey_palette_and_cmyk_look_as_in_a_viewer(tmp_path, monkeypatch, name, is_large):
    monkeypatch.setattr(imagery, "LARGE_PIXELS", 100 if is_large else 10**6)
    Image.fromarray(noise(60, 90)).convert(name.split(".")[0]).save(path := tmp_path / name)
    assert is_near(read_window(path, WINDOW), np.array(Image.open(path).convert("RGB"))[PART], 1)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_an_orientation_tag_is_applied(tmp_path, monkeypatch, name, orientation, turns):
    monkeypatch.setattr(imagery, "LARGE_PIXELS", 100)
    shown, exif = np.zeros((64, 96, 3), np.uint8), Image.Exif()
    shown[8:24, 32:48], exif[ExifTags.Base.Orientation] = 255, orientation
    Image.fromarray(np.rot90(shown, turns)).save(path := tmp_path / name, exif=exif)
    assert image_size(path) == (96, 64)
    assert is_near(read_window(path, WINDOW), shown[PART], 2)


@pytest.mark.parametrize("name", ["a.tif", "a.jpg", "a.png"])
def test_a_file_cut_short_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(imagery, "LARGE_PIXELS", 100)
    Image.fromarray(noise(200, 200)).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(UserError, match="not a readable image"):
        read_window(path, Window(199, 199, 1, 1))


def test_the_pixel_limit_is_found_from_the_header(tmp_path):
    shape = {"width": 200_001, "height": 16, "count": 1, "dtype": "uint8", "sparse_ok": True}
    rasterio.open(tmp_path / "a.tif", "w", "GTiff", **shape).close()
    with pytest.raises(UserError, match="200,000 pixels a side"):
        check_header(tmp_path / "a.tif")


def test_a_digest_is_of_the_bytes_and_a_vrts_covers_its_source(tmp_path, monkeypatch):
    path = write_raster(tmp_path / "a.tif", noise(90, 90))
    assert image_digest(path) == hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    monkeypatch.setattr(image_checks, "_LARGE_BYTES", 20_000)
    rasterio.shutil.copy(path, tmp_path / "a.vrt", driver="VRT")
    before = image_digest(tmp_path / "a.vrt")
    write_raster(path, noise(90, 90, seed=1))
    assert image_digest(tmp_path / "a.vrt") != before
