"""Rasters and layers run no code, and call no server. The server here is the test's own."""

import json
import socket

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import Image
from rasterio.vrt import WarpedVRT

from fsdet.data.georeference import read_georeference
from fsdet.data.imagery import read_image
from fsdet.data.layers import read_layer
from fsdet.errors import UserError
from tests.rasters import noise, write_raster

VRT = '<VRTDataset rasterXSize="9" rasterYSize="9"><VRTRasterBand dataType="Byte" band="1" {}>{}'
VRT += "</VRTRasterBand></VRTDataset>"
SOURCE = '<SimpleSource><SourceFilename relativeToVRT="1">{}</SourceFilename></SimpleSource>'


@pytest.fixture
def address(monkeypatch):
    """Of a local server, which fails the test if anything connects to it."""
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}/a.tif"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_vrt_may_name_only_local_rasters(tmp_path, address):
    remote = VRT.format("", SOURCE.format(f"/vsicurl/{address}"))
    (tmp_path / "inner.vrt").write_text(remote)
    (tmp_path / "disguised.tif").write_text(remote)
    for text in [
        remote,
        remote.replace("SourceFilename", "sourcefilename"),
        VRT.format("", SOURCE.format(address)),
        VRT.format("", f'<SimpleSource SourceFilename="{address}"/>'),
        VRT.format("", SOURCE.format("inner.vrt")),
        VRT.format("", f"<DEMPath>{address}</DEMPath>"),
        VRT.format("", SOURCE.format("disguised.tif")),
        f'<!DOCTYPE a [<!ENTITY b SYSTEM "{address}">]>' + VRT.format("", SOURCE.format("&b;")),
    ]:
        (tmp_path / "a.vrt").write_text(text)
        for read in (read_image, read_georeference):
            with pytest.raises(UserError, match=r"fsdet reads only|is not a TIFF"):
                read(tmp_path / "a.vrt")
    with pytest.raises(UserError, match="not a readable image"):
        read_image(tmp_path / "disguised.tif")


def test_a_vrts_python_is_not_run_even_if_the_environment_allows_it(tmp_path, monkeypatch):
    monkeypatch.setenv("GDAL_VRT_ENABLE_PYTHON", "YES")
    code = f"""<PixelFunctionType>f</PixelFunctionType>
        <PixelFunctionLanguage>Python</PixelFunctionLanguage>
        <PixelFunctionCode>def f(*a, **k): open("{tmp_path}/ran", "w")</PixelFunctionCode>"""
    (tmp_path / "a.vrt").write_text(VRT.format('subClass="VRTDerivedRasterBand"', code))
    with pytest.raises(UserError, match="VRTDerivedRasterBand"):
        read_image(tmp_path / "a.vrt")
    assert not (tmp_path / "ran").exists()


def test_a_tiffs_side_files_are_vetted_too(tmp_path, address):
    masked = write_raster(tmp_path / "a.tif", noise(9, 9))
    (tmp_path / "a.tif.msk").write_text(VRT.format("", SOURCE.format(address)))
    with pytest.raises(UserError, match=r"a\.tif\.msk is not a TIFF"):
        read_image(masked)
    with rasterio.open(write_raster(tmp_path / "b.tif", noise(9, 9)), "r+") as raster:
        raster.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=address)
    with pytest.raises(UserError, match="OVERVIEW_FILE"):
        read_image(tmp_path / "b.tif")


def test_a_warp_is_read_and_a_loop_is_an_error(tmp_path):
    path = write_raster(tmp_path / "a.tif", noise(40, 40))
    with rasterio.open(path) as raster, WarpedVRT(raster, crs="EPSG:3857") as warped:
        rasterio.shutil.copy(warped, tmp_path / "warp.vrt", driver="VRT")
        expected = warped.read().transpose(1, 2, 0)
    assert np.array_equal(read_image(tmp_path / "warp.vrt"), expected)
    (tmp_path / "loop.vrt").write_text(VRT.format("", SOURCE.format("loop.vrt")))
    with pytest.raises(UserError, match="not a readable image"):
        read_image(tmp_path / "loop.vrt")


def test_postscript_is_not_run(tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.jpg", "EPS")
    with pytest.raises(UserError, match="PostScript"):
        read_image(tmp_path / "a.jpg")


def test_a_layer_is_only_what_its_suffix_says_and_links_to_nothing(tmp_path, address):
    source = f"<SrcDataSource>{address}</SrcDataSource>"
    virtual = f'<OGRVRTDataSource><OGRVRTLayer name="a">{source}</OGRVRTLayer></OGRVRTDataSource>'
    crs = {"type": "link", "properties": {"href": address}}
    files = dict.fromkeys(["a.gpkg", "a.shp", "a.geojson", "a.vrt"], virtual)
    files["b.geojson"] = json.dumps({"type": "FeatureCollection", "crs": crs, "features": []})
    for name, text in files.items():
        (tmp_path / name).write_text(text)
        with pytest.raises(UserError, match=f"{name} is not a"):
            read_layer(tmp_path / name)
