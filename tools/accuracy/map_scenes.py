"""Give labelled images made-up map coordinates: a GeoTIFF and a GeoJSON of labels for each."""

import argparse
import logging
import sys
from pathlib import Path

import numpy as np
import rasterio
import shapely
from affine import Affine

from fsdet.cli import arguments, console
from fsdet.data.georeference import WGS84, require_georeference
from fsdet.data.imagery import read_image
from fsdet.data.loading import load_dataset
from fsdet.data.names import resolve_names
from fsdet.data.polygons import object_polygons
from fsdet.data.records import Annotation, BoxKindName
from fsdet.files import atomic_write, refuse_existing, write_json

log = logging.getLogger("fsdet")

CRS, ORIGIN = "EPSG:32633", (500_000, 4_000_000)
_GAP = 100  # metres between scenes, which lie one below another


def write_geotiff(path: Path, pixels: np.ndarray, grid: Affine) -> None:
    height, width, _ = pixels.shape
    shape = {"height": height, "width": width, "count": 3, "dtype": "uint8"}
    with (
        atomic_write(path) as stream,
        rasterio.open(stream, "w", "GTiff", crs=CRS, transform=grid, tiled=True, **shape) as scene,
    ):
        scene.write(pixels.transpose(2, 0, 1))


def write_geojson(scene: Path, objects: list[Annotation], boxes: BoxKindName) -> None:
    corners = require_georeference(scene, "labels").to_map(object_polygons(objects, boxes), WGS84)
    features = [
        {
            "type": "Feature",
            "properties": {"class": item["name"]},
            "geometry": shapely.geometry.mapping(shapely.geometry.polygon.orient(shape)),
        }
        for item, shape in zip(objects, shapely.polygons(corners), strict=True)
    ]
    write_json(scene.with_suffix(".geojson"), {"type": "FeatureCollection", "features": features})


def convert(args: argparse.Namespace) -> None:
    refuse_existing(args.out, args.overwrite)
    dataset = load_dataset(args.data, "eval", boxes=args.boxes)
    classes = resolve_names(args.classes or dataset.classes, dataset.classes, dataset.source)
    east, north = ORIGIN
    for record in dataset.records:
        objects = [item for item in record["annotations"] if item["name"] in classes]
        if len(objects) < args.at_least:
            continue
        pixels, scene = (
            read_image(Path(record["file_name"])),
            args.out / f"{record['image_id']}.tif",
        )
        write_geotiff(scene, pixels, Affine(args.metres, 0, east, 0, -args.metres, north))
        write_geojson(scene, objects[: args.keep], dataset.boxes)
        north -= len(pixels) * args.metres + _GAP
        log.info("%s: %d of %d objects labelled", scene, len(objects[: args.keep]), len(objects))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA")
    arguments.add_output(parser, "the folder to fill", required=True, metavar="DIR")
    arguments.add_boxes(parser)
    parser.add_argument("--metres", type=float, default=0.5, help="of ground in a pixel")
    parser.add_argument("--classes", type=arguments.names, metavar="A,B", help="label only these")
    parser.add_argument("--at-least", type=int, default=1, metavar="N", help="objects in a scene")
    parser.add_argument("--keep", type=int, metavar="K", help="label only a scene's first K")
    args = parser.parse_args(argv)
    return console.run(lambda: convert(args), "map_scenes")


if __name__ == "__main__":
    sys.exit(main())
