"""A large GeoTIFF made of labelled images, so that its objects are known too."""

import itertools
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import rasterio

from fsdet.data.imagery import read_image
from fsdet.data.records import Dataset, Record


def mosaic(source: Dataset, side: int, path: Path) -> Dataset:
    """Write rows of `source`'s images, over and over. What the edge cuts is difficult."""
    pixels = np.zeros((side, side, 3), np.uint8)
    scene = Record(image_id=path.stem, file_name=str(path), height=side, width=side, annotations=[])
    records = itertools.cycle(random.Random(0).sample(source.records, len(source.records)))
    x = y = bottom = 0
    while y < side:
        record = next(records)
        image = read_image(Path(record["file_name"]))[: side - y, : side - x]
        pixels[y : y + image.shape[0], x : x + image.shape[1]] = image
        for original in record["annotations"]:
            moved = original.copy()
            moved["bbox"] = box = np.add(moved["bbox"], (x, y, x, y)).tolist()
            moved["difficult"] |= max(box) > side
            if max(box[:2]) < side:
                scene["annotations"].append(moved)
        x, bottom = x + image.shape[1], max(bottom, y + image.shape[0])
        x, y = (x, y) if x < side else (0, bottom)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 500000, 0, -0.5, 4000000)}
    layout = {"count": 3, "dtype": "uint8", "tiled": True, "compress": "deflate"}
    with rasterio.open(path, "w", "GTiff", side, side, **place, **layout) as raster:
        raster.write(pixels.transpose(2, 0, 1))
    return replace(source, records=[scene])
