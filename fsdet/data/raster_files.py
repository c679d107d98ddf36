"""Open rasters with GDAL, once it is sure that they lead it to no code and no network.

GDAL follows what a file names, and takes any format for what it follows. So each file that it
would reach is checked first, and is opened by the one driver that its first bytes call for.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from fsdet.data.vrt import changes_values, vrt_sources
from fsdet.errors import UserError

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

MAX_SIDE = 200_000  # pixels

_SIGNATURES = {
    "GTiff": (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"),
    "PNG": (b"\x89PNG\r\n\x1a\n\0",),
    "JPEG": (b"\xff\xd8\xff",),
    "JP2OpenJPEG": (b"\0\0\0\x0cjP  ", b"\xff\x4f\xff\x51\0"),
}
_JP2_MAP_BOXES = (b"uuid\xb1\x4b\xf8\xbd", b"gml.data")  # GeoJP2 and GMLJP2
_SIDECARS = (".ovr", ".OVR", ".msk", ".MSK")  # overviews and masks
_SETTINGS = {
    "GDAL_CACHEMAX": 64 * 2**20,  # by default it grows with the scene, to 5% of the memory
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # a dataset's folder may hold 100,000 files
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # else a cut-off JPEG ends in grey
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
}

warnings.filterwarnings("ignore", "Dataset has no geotransform", module="rasterio")


def driver_of(path: Path) -> str | None:
    """GDAL's name for the file's format, if that is one of those read through it."""
    try:
        with path.open("rb") as stream:
            start = stream.read(16)
    except FileNotFoundError:
        raise UserError(f"The image {path} does not exist.") from None
    except OSError as error:
        raise UserError(f"Cannot read the image {path}: {error.strerror}.") from error
    known = (name for name, signatures in _SIGNATURES.items() if start.startswith(signatures))
    return next(known, "VRT" if path.suffix.lower() == ".vrt" else None)


@cache
def has_driver(driver: str | None) -> bool:
    if driver is None:
        return False
    import rasterio

    with rasterio.Env() as gdal:
        return driver in gdal.drivers()


def stamp(path: Path) -> tuple[int, int]:
    """Changes when the file does, for caches."""
    status = path.stat()
    return status.st_mtime_ns, status.st_size


@contextmanager
def gdal_session(path: Path) -> Iterator[None]:
    """Surrounds every use of a raster: applies the settings, and names the file in errors."""
    import rasterio

    try:
        with rasterio.Env(**_SETTINGS):
            yield
    except rasterio.errors.RasterioError as error:
        raise UserError(f"{path} is not a readable image ({error.__cause__ or error}).") from error


def open_raster(path: Path) -> "DatasetReader":
    """Call within `gdal_session`."""
    raster_parts(path)
    raster = _open(path)
    if max(raster.shape) > MAX_SIDE:
        raster.close()
        raise UserError(f"{path} has more than {MAX_SIDE:,} pixels a side. Cut it into parts.")
    return raster


def refuse_pages(raster: "DatasetReader", path: Path) -> None:
    """Stop at a TIFF whose bands or dates are pages, of which only the first would be read."""
    size = f"({raster.width}P x {raster.height}L"  # as GDAL describes a page
    if (pages := sum(size in page for page in raster.tags(ns="SUBDATASETS").values())) > 1:
        raise UserError(
            f"{path} has {pages} pages of one size. Save them as the bands of one page, or take "
            f"one: gdal_translate GTIFF_DIR:1:{path} page.tif"
        )


def bit_depth(raster: "DatasetReader", band: int) -> int:
    """How many bits a band of bytes uses. A VRT that copies its sources' values has their depth."""
    if bits := raster.tags(band, ns="IMAGE_STRUCTURE").get("NBITS"):
        return min(int(bits), 8)
    if raster.driver != "VRT":
        return 8
    return _copied_depth(path := Path(raster.name), stamp(path))


@lru_cache(maxsize=256)
def _copied_depth(vrt: Path, changed: tuple[int, int]) -> int:
    """Of the first file behind it: the parts of a mosaic are alike."""
    for part in raster_parts(vrt):
        if driver_of(part) != "VRT":
            with _open(part) as raster:
                return bit_depth(raster, 1)
        if changes_values(part):
            break
    return 8


def is_plain_jpeg_2000(path: Path) -> bool:
    """Whether it has 8 bits a band and no map coordinates, so that Pillow loses nothing of it."""
    with path.open("rb") as stream:
        start = stream.read(2**20)
    # The first band's depth, less one, has a fixed place in the codestream's SIZ segment.
    place = start.find(_SIGNATURES["JP2OpenJPEG"][1]) + 42
    return start[place : place + 1] == b"\7" and not any(box in start for box in _JP2_MAP_BOXES)


def raster_parts(path: Path) -> tuple[Path, ...]:
    """`path`, and every raster that GDAL may open for it. An unsafe one raises `UserError`."""
    return _checked_parts(path.absolute(), stamp(path))


@lru_cache(maxsize=256)
def _checked_parts(path: Path, changed: tuple[int, int]) -> tuple[Path, ...]:
    parts = {path.resolve(): path}
    waiting = [path]
    while waiting:
        for part in _named_by(waiting.pop()):
            if part.resolve() not in parts:
                parts[part.resolve()] = part
                waiting.append(part)
    return tuple(parts.values())


def _named_by(path: Path) -> list[Path]:
    driver = driver_of(path)
    if driver is None:
        raise UserError(f"{path} is not a TIFF, JPEG 2000, PNG, JPEG or VRT. Convert or remove it.")
    if not has_driver(driver):
        raise UserError(
            f"{path} needs GDAL's {driver} driver. Install conda-forge's libgdal-jp2openjpeg."
        )
    named = [sidecar for end in _SIDECARS if (sidecar := Path(f"{path}{end}")).exists()]
    if driver == "VRT":
        return named + vrt_sources(path)
    with gdal_session(path), _open(path) as raster:
        if "OVERVIEW_FILE" in map(str.upper, raster.tags(ns="OVERVIEWS")):
            raise UserError(f"{path} names another file in its OVERVIEW_FILE tag. Remove that tag.")
    return named


def _open(path: Path) -> "DatasetReader":
    import rasterio

    return rasterio.open(path.absolute(), driver=driver_of(path))
