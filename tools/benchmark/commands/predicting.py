"""`predict` on images, and on a scene that takes many tiles."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path

from fsdet.checkpoint.model_file import ModelFile
from tools.benchmark.commands.bench import Bench
from tools.benchmark.processes import Program, api, fsdet, peer
from tools.benchmark.rows import Row


def predict(bench: Bench) -> Iterator[Row]:
    out = bench.out / "found.json"
    for count in (1, bench.scaled(200)):
        images, found = bench.images(bench.paths[:count]), _counter(out)
        words = ["predict", images, "--model", bench.model, "--out", out]
        yield from bench.rows(
            fsdet("`predict`", *words, result=found),
            api("predict", bench.model, images, out, result=found),
            *bench.detectors("--predict", images, result=found),
            on="one image" if count == 1 else f"{count} images",
            limit=6 if count == 1 else None,
        )


def predict_scene(bench: Bench) -> Iterator[Row]:
    from tools.benchmark.mosaic import mosaic  # which needs rasterio

    out, file = bench.out / "found.json", ModelFile.load(bench.model)
    for pixels in (1500**2, 6000**2):
        side, scene = math.isqrt(bench.scaled(pixels)), bench.new_folder() / "scene.tif"
        mosaic(bench.scenes, side, scene)
        words = ["predict", scene, "--model", bench.model, "--out", out]
        yield from bench.rows(
            fsdet("`predict`", *words, result=_counter(out)),
            sahi(file, bench.twins, scene, out),
            on=f"a GeoTIFF of {side:,} px",
        )


def sahi(file: ModelFile, twins: Path, scene: Path, out: Path) -> Program:
    """With `file`'s tiles and score floor. It joins tiles otherwise, so its count is only near."""
    card = file.card()
    settings = [card.imagery.tile_size, card.imagery.tile_overlap, card.scoring_floor]
    words = [twins, scene, out, *settings, *card.classes]
    return peer("SAHI", "with_sahi", *words, result=_counter(out), package="sahi", tolerance=0.15)


def _counter(path: Path) -> Callable[[str], float]:
    return lambda _: len(json.loads(path.read_text()))
