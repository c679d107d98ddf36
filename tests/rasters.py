"""Generated rasters and map layers."""

import json

import numpy as np
import rasterio
import shapely
from affine import Affine

UTM = "EPSG:32633"
GRID = Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)


def noise(height, width, bands=3, dtype="uint8", seed=0):
    top = 256 if dtype == "uint8" else 4000
    return np.random.default_rng(seed).integers(1, top, (height, width, bands)).astype(dtype)


def write_raster(path, pixels, crs=UTM, transform=GRID, driver="GTiff", **profile):
    """`pixels` are (height, width, bands)."""
    height, width, count = pixels.shape
    shape = {"height": height, "width": width, "count": count, "dtype": pixels.dtype}
    with rasterio.open(path, "w", driver, crs=crs, transform=transform, **shape, **profile) as out:
        out.write(pixels.transpose(2, 0, 1))
    return path


def write_geojson(path, shapes, crs=UTM, **properties):
    features = [
        {"type": "Feature", "properties": properties, "geometry": shapely.geometry.mapping(shape)}
        for shape in shapes
    ]
    named = {"type": "name", "properties": {"name": crs}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": named, "features": features}))
    return path


def ground(x1, y1, x2, y2):
    """A box in the pixels of `GRID`, on the map."""
    return shapely.box(500_000 + x1 / 2, 4_000_000 - y2 / 2, 500_000 + x2 / 2, 4_000_000 - y1 / 2)
