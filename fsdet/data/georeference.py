"""Where a raster's pixels lie on the ground, and map layers in those pixels."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from shapely.affinity import translate

from fsdet.data.formats.faults import parse_file
from fsdet.data.formats.geojson import refuse_broken_features
from fsdet.data.layers import read_layer, stated_crs
from fsdet.data.photos import is_turned
from fsdet.data.raster_files import (
    driver_of,
    gdal_session,
    has_driver,
    is_plain_jpeg_2000,
    open_raster,
)
from fsdet.data.remembering import remembered
from fsdet.errors import UserError

if TYPE_CHECKING:
    from affine import Affine
    from pyproj import CRS, Transformer

WGS84 = "EPSG:4326"

_CRS_FILES = (".prj", ".PRJ", ".aux.xml", ".aux", ".AUX", ".tab", ".TAB")
_NO_PLACE = "Use an image with a CRS and a geotransform, or with a world file and a .prj."


@dataclass(frozen=True)
class Georeference:
    """Coordinates are always x first: easting or longitude.

    The CRS may be of the Earth, of another body, or a site's own grid.
    """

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
                if self._turn:  # 160 degrees west is 200 east, if that is where the raster is
                    turns = np.round((self._frame.centroid.x - placed[:, :1]) / self._turn)
                    placed = placed + turns * (self._turn, 0)
                return _apply(~self.transform, placed)

        return shapely.transform(geometries, convert)

    @property
    def footprint(self) -> shapely.Geometry:
        """Its ground in its own CRS, under each longitude that names that ground."""
        return _repeated(self._frame, self._turn)

    def converts_to(self, crs: Any) -> bool:
        """False between two planets, or between a site's own grid and any other CRS."""
        from pyproj.exceptions import ProjError

        try:
            _transformer(self.crs, self.crs if crs is None else crs)
        except ProjError:
            return False
        return True

    def measure(self, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Ground metres, and degrees clockwise from north, between (N, 2) pixels."""
        if self._degrees is None:
            east, north = (self.to_map(ends) - self.to_map(starts)).T
            unit = self.crs.axis_info[0].unit_conversion_factor
            return unit * np.hypot(east, north), np.degrees(np.arctan2(east, north))
        (x1, y1), (x2, y2) = (self.to_map(points, self._degrees).T for points in (starts, ends))
        azimuths, _, metres = self._degrees.get_geod().inv(*map(list, (x1, y1, x2, y2)))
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

    @cached_property
    def _frame(self) -> shapely.Polygon:
        return shapely.transform(shapely.box(0, 0, self.width, self.height), self.to_map)

    @cached_property
    def _degrees(self) -> Any:
        """Longitude and latitude on the body that it shows. None for a site's own grid."""
        from pyproj import CRS
        from pyproj.crs import GeographicCRS

        if self.converts_to(WGS84):
            return CRS(WGS84)
        body = self.crs.geodetic_crs
        return None if body is None else GeographicCRS(datum=body.datum)

    @cached_property
    def _turn(self) -> float:
        """How far x goes once around the globe, or 0 where x does not come round."""
        if self.crs.is_geographic or self._degrees is None:
            return _turn_of(self.crs)
        # A projection such as Mercator's gives back a corner beyond its edge a whole turn away.
        corners = shapely.get_coordinates(self._frame)
        back = reproject(reproject(corners, self.crs, self._degrees), self._degrees, self.crs)
        across, down = np.abs(back - corners).max(axis=0).tolist()
        return across if down < 1 and 1e6 < across < math.inf else 0.0


def read_georeference(path: Path) -> Georeference | None:
    """From the file, or its world file and `.prj` or `.aux.xml`. None without a CRS and a grid."""
    return place if isinstance(place := _place_or_cure(path), Georeference) else None


def require_georeference(path: Path, purpose: str, crs: Any = None) -> Georeference:
    """`purpose` names what needs it, for the message, and `crs` is what that is in."""
    if isinstance(place := _place_or_cure(path), str):
        raise UserError(f"{path} has no map coordinates, which {purpose} needs. {place}")
    if not place.converts_to(crs):
        from pyproj import CRS

        raise UserError(
            f"{path} is in {place.crs.name}, which cannot be converted to {CRS(crs).name}, the "
            f"CRS of {purpose}. Use a GeoPackage in the raster's own CRS."
        )
    return place


@remembered
def _place_or_cure(path: Path) -> Georeference | str:
    driver, names = driver_of(path), (path, path.with_suffix(""))
    if driver is None:
        return "Save it as a GeoTIFF."
    # Without the time that GDAL takes to load, and to open each photograph.
    has_crs_file = any(Path(f"{name}{end}").exists() for name in names for end in _CRS_FILES)
    if not has_crs_file and _cannot_hold_crs(path, driver):
        return _NO_PLACE
    from pyproj import CRS
    from pyproj.exceptions import ProjError

    with gdal_session(path), open_raster(path) as raster:
        if raster.transform.is_identity or raster.transform.is_degenerate:
            if raster.gcps[0] or raster.rpcs:
                return f"Warp it by its control points or RPCs: gdalwarp {path} warped.tif"
            return _NO_PLACE
        text = raster.crs.to_wkt() if raster.crs else _prj_text(path)
        grid = raster.transform, raster.width, raster.height
    if is_turned(path):
        return "Its world file is for the pixels as they are stored. Remove its orientation tag."
    assign = f"Give it the right one: gdal_translate -a_srs EPSG:CODE {path} placed.tif"
    try:
        if not text or (crs := stated_crs(CRS.from_wkt(text))) is None:
            return f"It has a grid and no CRS. {assign}"
        if (place := Georeference(crs, *grid)).metres > 0:
            return place
    except ProjError:
        return f"Its CRS cannot be read. {assign}"
    return f"Its grid lies outside its CRS, {crs.name}. {assign}"


def _cannot_hold_crs(path: Path, driver: str) -> bool:
    if driver == "JP2OpenJPEG":
        return not has_driver(driver) and is_plain_jpeg_2000(path)
    return driver in ("PNG", "JPEG")


def _prj_text(path: Path) -> str:
    """The CRS that Esri's programs keep beside a world file, and that GDAL does not look for."""
    files = (file for end in _CRS_FILES[:2] if (file := path.with_suffix(end)).is_file())
    return next((file.read_text("utf-8-sig", "replace").strip() for file in files), "")


def read_area(path: Path, image: Path, layer: str | None = None) -> shapely.Geometry:
    """The part of `image` that a layer's polygons cover, in pixels. It may be empty."""
    from fsdet.data.formats.kml import KML_SUFFIXES, read_kml

    is_kml = path.suffix.lower() in KML_SUFFIXES and path.is_file()
    read = read_kml if is_kml else read_layer
    area = parse_file(path, lambda path: read(path, layer, flag="--area-layer"))
    if path.suffix.lower() in (".geojson", ".json"):
        parse_file(path, refuse_broken_features)
    place = require_georeference(image, f"the area {path}", area.crs)
    shapes = shapely.make_valid(area.geometries[shapely.get_dimensions(area.geometries) == 2])
    if not len(shapes):
        raise UserError(f"{path} has no polygons, so it marks no area.")
    frame = shapely.box(0, 0, place.width, place.height)
    # Only the part near the scene is reprojected, in short edges, since long ones bend.
    around = shapely.transform(frame.buffer(max(place.width, place.height) / 20), place.to_map)
    crs = area.crs or place.crs
    near = shapely.box(*_bounds_in(crs, around.bounds, place.crs))
    shape = shapely.union_all(shapely.intersection(shapes, _repeated(near, _turn_of(crs))))
    pixels = place.to_pixels(shapely.get_parts(shape.segmentize(near.length / 400)), area.crs)
    return shapely.union_all(shapely.make_valid(pixels)).intersection(frame).buffer(0)


def _bounds_in(target: "CRS", bounds: tuple, source: "CRS") -> tuple[float, float, float, float]:
    """Bounds in another CRS. They take in a pole, and run on across the antimeridian."""
    if target == source:
        return bounds
    west, south, east, north = _transformer(source, target).transform_bounds(*bounds)
    return west, south, east + _turn_of(target) * (east < west), north


def _turn_of(crs: "CRS") -> float:
    """360 degrees in the units of a geographic CRS, and 0 for any other."""
    return round(math.tau / crs.axis_info[0].unit_conversion_factor, 9) if crs.is_geographic else 0


def _repeated(shape: shapely.Geometry, turn: float) -> shapely.Geometry:
    return shapely.union_all([translate(shape, x) for x in (-turn, 0, turn)]) if turn else shape


def reproject(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """(..., 2) points from one CRS in another."""
    x, y = points.reshape(-1, 2).T
    moved = _transformer(source, target).transform(x.tolist(), y.tolist())
    return np.transpose(moved).reshape(points.shape)


@lru_cache(maxsize=32)
def _transformer(source: Any, target: Any) -> "Transformer":
    from pyproj import CRS, Transformer

    if CRS(source).is_engineering and CRS(source) == target:  # PROJ refuses some, even so
        return Transformer.from_pipeline("+proj=noop")
    return Transformer.from_crs(source, target, always_xy=True)


def _apply(transform: "Affine", points: np.ndarray) -> np.ndarray:
    matrix = np.reshape(transform[:6], (2, 3))
    return np.asarray(points, dtype=float) @ matrix[:, :2].T + matrix[:, 2]
