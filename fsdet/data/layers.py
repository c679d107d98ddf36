"""Read a GeoJSON, GeoPackage or Shapefile, and nothing that it names."""

import json
import warnings
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import shapely

from fsdet.data.raster_files import has_driver
from fsdet.errors import UserError

if TYPE_CHECKING:
    from pyproj import CRS

# GDAL goes by content, and some of its formats run commands or call servers.
_SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}

# GDAL mends these faults, or leaves an empty shape that its reader reports.
warnings.filterwarnings(
    "ignore",
    "Non closed ring|Several features with id|Unsupported geometry type|Measured .M. geometry",
    module="pyogrio",
)


class Layer(NamedTuple):
    name: str
    geometries: np.ndarray  # (N,) of Shapely's, in two dimensions; None where a feature has none
    ids: np.ndarray  # (N,) as a GIS shows them
    columns: dict[str, np.ndarray]  # an empty cell is None, or NaN among numbers
    crs: "CRS | None"


def list_layers(path: Path) -> dict[str, bool]:
    """Whether each layer has geometry, which a table such as QGIS's styles has not."""
    return _layers(_vetted(path), path)


def read_layer(path: Path, layer: str | None = None, flag: str = "--layer") -> Layer:
    """The file's only layer, or the one named. `flag` is how the user names one."""
    source, pyogrio = _vetted(path), load_pyogrio()
    from pyproj import CRS

    names = [name for name, has_shapes in _layers(source, path).items() if has_shapes]
    if not names:
        raise UserError(f"{path} has no layer with shapes.")
    if layer not in names and (layer is not None or len(names) > 1):
        lack = "several layers" if layer is None else f"no layer {layer!r}"
        raise UserError(f"{path} has {lack}. Choose with {flag}: {', '.join(names)}.")
    name = layer or names[0]
    try:
        about, ids, shapes, values = pyogrio.raw.read(
            source, layer=name, force_2d=True, return_fids=True, datetime_as_string=True
        )
        crs = stated_crs(CRS.from_user_input(about["crs"])) if about["crs"] else None
    except (RuntimeError, UnicodeError) as error:
        raise UserError(f"{path} is not a readable map layer ({error}).") from error
    columns = dict(zip(about["fields"].tolist(), values, strict=True))
    return Layer(name, shapely.from_wkb(shapes, on_invalid="fix"), ids, columns, crs)


def stated_crs(crs: "CRS") -> "CRS | None":
    """None for what a GeoPackage or a GeoTIFF holds in place of a CRS."""
    name = crs.name.lower()
    is_blank = crs.is_engineering and name.startswith(("unknown", "unnamed"))
    return None if is_blank or name.startswith("undefined") else crs


def load_pyogrio() -> ModuleType:
    # rasterio goes first: outside an activated conda environment it finds PROJ's data quietly,
    # whereas pyogrio prints an error on the way.
    has_driver("GTiff")
    import pyogrio.raw

    return pyogrio


def _layers(source: str, path: Path) -> dict[str, bool]:
    try:
        return {name: bool(geometry) for name, geometry in load_pyogrio().list_layers(source)}
    except RuntimeError as error:
        raise UserError(f"{path} is not a readable map layer ({error}).") from error


def _vetted(path: Path) -> str:
    """What to hand to GDAL so that it reads the file as the format that its suffix names."""
    if not path.is_file():
        raise UserError(f"{path} does not exist, or is not a file.")
    suffix = path.suffix.lower()
    if suffix in (".geojson", ".json"):
        try:
            json.loads(path.read_bytes(), object_pairs_hook=_refuse_links, strict=False)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path} is not a readable map layer ({error}).") from error
        return f"GeoJSON:{path.absolute()}"
    with path.open("rb") as stream:
        if suffix not in _SIGNATURES or not stream.read(16).startswith(_SIGNATURES[suffix]):
            raise UserError(f"{path} is not a GeoJSON, a GeoPackage or a Shapefile.")
    name = str(path.absolute())
    if not set(name) & set("!;?"):
        return name
    # pyogrio would split it as the address of an archive, but passes GDAL's own forms on.
    quoted = name.replace("\\", "\\\\").replace('"', '\\"')
    return f'GPKG:"{quoted}"' if suffix == ".gpkg" else f"/vsisubfile/0,{name}"


def _refuse_links(members: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Older GeoJSON may give its CRS as an address, which GDAL would fetch."""
    for key, value in members:
        if key.lower().startswith("crs") and isinstance(value, list):
            for member in value:
                match member:
                    case (str(name), str(kind)) if name.lower().startswith("type"):
                        if kind.lower().startswith(("link", "url")):
                            raise ValueError("its crs is a link; name it, as in EPSG:4326")
    return members
