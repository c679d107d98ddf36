"""Where a raster's pixels lie on the ground, and map layers in those pixels."""

import logging
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from fsdet.data.layers import read_layer
from fsdet.data.photos import read_header
from fsdet.data.raster_files import (
    INSTALL_MAPS,
    driver_of,
    gdal_session,
    has_driver,
    open_raster,
    raster_parts,
)
from fsdet.data.remembering import remembered
from fsdet.errors import UserError

if TYPE_CHECKING:
    from affine import Affine
    from pyproj import CRS, Transformer


log = logging.getLogger(__name__)

WGS84 = "EPSG:4326"


@dataclass(frozen=True)
class Georeference:
    """Coordinates are always x first: easting or longitude."""

    crs: "CRS"
    transform: "Affine"  # from pixels, whose corners are whole numbers, to `crs`
    width: int
    height: int

    def to_map(self, points: np.ndarray, crs: Any = None) -> np.ndarray:
        """(..., 2) pixels in the raster's CRS, or in `crs`."""
        placed = _apply(self.transform, points)
        return placed if crs is None else reproject(placed, self.crs, crs)

    def to_pixels(self, geometries: Any, crs: Any = None) -> Any:
        """Shapely geometries in `crs`, or in the raster's own, as geometries in pixels.

        A point that the raster's CRS cannot hold comes out not finite.
        """

        def convert(points: np.ndarray) -> np.ndarray:
            placed = points if crs is None else reproject(points, crs, self.crs)
            with np.errstate(invalid="ignore"):
                return _apply(~self.transform, placed)

        return shapely.transform(geometries, convert)

    def measure(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ground metres, and degrees clockwise from true north, between (N, 2) pixels."""
        from pyproj import Geod

        (x1, y1), (x2, y2) = (self.to_map(points, WGS84).T for points in (starts, ends))
        azimuths, _, metres = Geod(ellps="WGS84").inv(x1.tolist(), y1.tolist(), list(x2), list(y2))
        return np.array(metres), np.array(azimuths)

    @property
    def metres(self) -> float:
        """The side of a square with the ground area of the central pixel."""
        sides, azimuths = self._central_pixel
        return math.sqrt(sides.prod() * abs(math.sin(math.radians(azimuths[1] - azimuths[0]))))

    @property
    def aspect(self) -> float:
        """The central pixel's width on the ground, over its height."""
        width, height = self._central_pixel[0].tolist()
        return width / height

    @cached_property
    def _central_pixel(self) -> tuple[np.ndarray, np.ndarray]:
        centre = np.full((2, 2), (self.width / 2, self.height / 2))
        return self.measure(centre, centre + np.eye(2))


@remembered
def read_georeference(path: Path) -> Georeference | None:
    """From the file, or its world file and `.aux.xml`. None without both a CRS and a grid."""
    driver = driver_of(path)
    if driver in ("PNG", "JPEG") and not _has_crs_file(path):
        return None  # without the time that GDAL takes to load, and to open each photograph
    if not has_driver(driver):
        if driver == "JP2OpenJPEG" or (driver == "GTiff" and read_header(path).is_geotiff):
            log.warning("%s: any map coordinates go unread without GDAL's %s driver.", path, driver)
        return None
    from pyproj import CRS
    from pyproj.exceptions import ProjError

    with gdal_session(path), open_raster(path) as raster:
        if not raster.crs or raster.transform.is_identity or raster.transform.is_degenerate:
            return None
        crs = CRS.from_wkt(raster.crs.to_wkt())
        place = Georeference(crs, raster.transform, raster.width, raster.height)
    if driver == "JPEG" and read_header(path).is_turned:
        return None  # the grid is of the pixels before they were turned
    try:
        return place if place.metres > 0 else None
    except ProjError:  # a site's own grid, which is tied to no place on Earth
        return None


def _has_crs_file(path: Path) -> bool:
    """Whether a PNG or JPEG has one of the side files from which GDAL takes its CRS."""
    ends = (".aux.xml", ".aux", ".AUX", ".tab", ".TAB")
    return any(
        Path(f"{start}{end}").exists() for start in (path, path.with_suffix("")) for end in ends
    )


def require_georeference(path: Path, purpose: str) -> Georeference:
    """`purpose` names what needs it, for the message."""
    if place := read_georeference(path):
        return place
    if not has_driver("VRT"):
        raise UserError(f"{purpose} needs map coordinates. {INSTALL_MAPS}.")
    if driver_of(path):
        raster_parts(path)  # names a missing driver
    raise UserError(
        f"{path} has no map coordinates, which {purpose} needs. Use an image with a CRS and a "
        "geotransform; gdalwarp makes one from control points or RPCs."
    )


def read_area(path: Path, image: Path, layer: str | None = None) -> shapely.Geometry:
    """The part of `image` that a layer's polygons cover, in pixels. It may be empty."""
    place = require_georeference(image, f"the area {path}")
    area = read_layer(path, layer, flag="--area-layer")
    shapes = shapely.make_valid(area.geometries[shapely.get_dimensions(area.geometries) == 2])
    if not len(shapes):
        raise UserError(f"{path} has no polygons, so it marks no area.")
    frame = shapely.box(0, 0, place.width, place.height)
    # Only the part near the scene is reprojected, in short edges, since long ones bend.
    side = max(place.width, place.height)
    around = shapely.get_coordinates(frame.buffer(side / 20).segmentize(side / 20))
    near = shapely.box(*shapely.multipoints(place.to_map(around, area.crs)).bounds)
    shape = shapely.union_all(shapely.intersection(shapes, near)).segmentize(near.length / 400)
    return shapely.make_valid(place.to_pixels(shape, area.crs)).intersection(frame).buffer(0)


def reproject(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """(..., 2) points from one CRS in another."""
    x, y = points.reshape(-1, 2).T
    moved = _transformer(source, target).transform(x.tolist(), y.tolist())
    return np.transpose(moved).reshape(points.shape)


@lru_cache(maxsize=32)
def _transformer(source: Any, target: Any) -> "Transformer":
    from pyproj import Transformer

    return Transformer.from_crs(source, target, always_xy=True)


def _apply(transform: "Affine", points: np.ndarray) -> np.ndarray:
    matrix = np.reshape(transform[:6], (2, 3))
    return np.asarray(points, dtype=float) @ matrix[:, :2].T + matrix[:, 2]
