"""Peak memory and time of the whole `fsdet predict` command, on GeoTIFFs of several sizes."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from tabulate import tabulate

from fsdet.data.imagery import read_image
from fsdet.data.scenes import generate_scenes
from fsdet.data.sources import Window
from tools.benchmark.processes import fsdet

_PATCH = 512  # pixels


def write_scene(path: Path, patch: np.ndarray, side: int, is_striped: bool) -> None:
    """`patch` repeated, a strip at a time: a child's peak memory starts at its parent's."""
    grid = {"crs": "EPSG:32633", "transform": Affine(0.5, 0, 500_000, 0, -0.5, 4_000_000)}
    shape = {"width": side, "height": side, "count": 3, "dtype": "uint8"}
    layout = {"tiled": not is_striped, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    with (
        rasterio.Env(GDAL_CACHEMAX=2**25),
        rasterio.open(path, "w", "GTiff", **grid, **shape, **layout) as scene,
    ):
        columns = np.arange(side) % patch.shape[1]
        for _, y, _, height in Window(0, 0, side, side).strips():
            pixels = patch[np.arange(y, y + height) % len(patch)][:, columns]
            scene.write(pixels.transpose(2, 0, 1), window=((y, y + height), (0, side)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--sides", type=int, nargs="+", default=[2000, 20_000], metavar="PIXELS")
    parser.add_argument("--striped", action="store_true", help="the harder layout (default: tiled)")
    parser.add_argument("--image", type=Path, help="to repeat (default: a generated scene)")
    args = parser.parse_args()
    rows: list[list[float]] = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.image is None:
            generate_scenes(folder, train=1, test=1, size=_PATCH)
        patch = read_image(args.image or min(folder.glob("JPEGImages/*")))
        for side in args.sides:
            write_scene(scene := folder / "scene.tif", patch, side, args.striped)
            out = folder / f"{len(rows)}.gpkg"
            command = fsdet("predict", "predict", scene, "--model", args.model, "--out", out)
            seconds, _, peak, _ = command.run()
            ratio = peak / 1e9 / rows[0][3] if rows else 1
            rows.append([side, seconds, seconds / side**2 * 1e6, peak / 1e9, ratio])
    headers = ["Side", "Seconds", "Seconds a megapixel", "Peak GB", "Times the first"]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
