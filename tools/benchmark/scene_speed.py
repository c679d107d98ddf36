"""Whole commands on a large GeoTIFF: SAHI over stock Detectron2, fsdet, and fsdet in int8.

The scene is a mosaic of labelled images, so that each command's AP is known too.
"""

import argparse
import itertools
import os
import platform
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np
import rasterio
from tabulate import tabulate

from fsdet.checkpoint.model_file import ModelFile
from fsdet.cli import console
from fsdet.data.imagery import read_image
from fsdet.data.loading import load_dataset
from fsdet.data.names import resolve_names
from fsdet.data.records import Dataset, Record
from fsdet.data.scenes import generate_scenes
from fsdet.data.zooms import Zoom
from fsdet.errors import UserError
from fsdet.evaluation.results import read_results
from fsdet.evaluation.scoring import score

TARGETS = {"fsdet, float32": 1.5, "fsdet, int8": 3}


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


def check_has_peer(file: ModelFile) -> None:
    model, card = file.config.MODEL, file.card()
    imagery, zooms = card.imagery, set(card.zooms.values())
    lacks = {
        "oriented boxes": card.boxes == "oriented",
        "added heads": model.ADDED_HEADS,
        "a second pass": model.ROI_HEADS.PASSES > 1,
        "RGAM or CBC": model.RGAM.ENABLED or model.CBC.ENABLED,
        "resizing": imagery.short_side or imagery.tile_scales != (1,) or zooms != {Zoom()},
        "whole images": not imagery.tile_size,
    }
    if used := [feature for feature, is_used in lacks.items() if is_used]:
        raise UserError(f"{file.name} uses {', '.join(used)}, and the peer does not.")


def processor() -> str:
    if not (info := Path("/proc/cpuinfo")).exists():
        return f"{platform.processor()}, {os.cpu_count()} CPUs"
    lines = (line.partition(":") for line in info.read_text().splitlines())
    facts = {key.strip(): value.strip() for key, _, value in lines}
    flags = [flag for flag in facts.get("flags", "").split() if "vnni" in flag or "int8" in flag]
    return (
        f"{facts.get('model name', platform.machine())} (family {facts.get('cpu family')}, model "
        f"{facts.get('model')}), {os.cpu_count()} CPUs, {' '.join(flags) or 'no VNNI'}"
    )


def timed(*words: object) -> tuple[float, float]:
    """The wall and CPU seconds of `python -m WORDS`."""
    start, used = time.perf_counter(), sum(os.times()[2:4])
    if subprocess.run([sys.executable, "-m", *map(str, words)], stdout=sys.stderr).returncode:
        raise UserError(f"{words[0]} failed.")
    return time.perf_counter() - start, sum(os.times()[2:4]) - used


def run(args: argparse.Namespace, folder: Path) -> None:
    check_has_peer(file := ModelFile.load(args.model))
    data = args.data or generate_scenes(folder / "scenes", train=64, test=100)
    source = load_dataset(data, "eval")
    known = resolve_names(file.classes, source.classes, source.source)
    labels = mosaic(source, args.side, scene := folder / "scene.tif")
    if not (int8 := args.int8):
        int8 = folder / "int8.onnx"
        timed("fsdet", "export", "--model", args.model, "--out", int8, "--int8", "--data", data)

    out, floor = folder / "found.json", file.card().scoring_floor
    predict = ["fsdet", "predict", scene, "--out", out, "--min-score", floor, "MODEL.DEVICE", "cpu"]
    commands = {
        "SAHI over Detectron2": ["tools.benchmark.sahi_predict", args.model, scene, out],
        "fsdet, float32": [*predict, "--model", args.model],
        "fsdet, int8": [*predict, "--model", int8],
    }
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    aps = {}
    for _, (name, command) in itertools.product(range(args.rounds), commands.items()):
        times[name].append(timed(*command))
        by_class = score(read_results(out, labels), labels, metric="voc12").classes
        aps[name] = [ap for c, ap in by_class.items() if ap is not None and c in known]
        out.unlink()

    seconds = {name: list(map(median, zip(*own, strict=True))) for name, own in times.items()}
    theirs = next(iter(seconds.values()))[0]
    rows = [
        [name, wall, cpu, theirs / wall, TARGETS.get(name), np.mean(aps[name])]
        for name, (wall, cpu) in seconds.items()
    ]
    header = ["Command", "Seconds", "CPU seconds", "Ratio", "At least", "AP50 (voc12)"]
    print(tabulate(rows, header, tablefmt="github", floatfmt=("", ".1f", ".1f", ".2f", "g", ".1f")))
    print(f"{args.side} px, {len(labels.records[0]['annotations'])} objects; {processor()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m tools.benchmark.scene_speed", description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="upright, such as `train` writes")
    parser.add_argument("--data", help="labelled images that suit it (default: generated scenes)")
    parser.add_argument("--int8", type=Path, help="its int8 export (default: made on --data)")
    parser.add_argument("--side", type=int, default=10_000, help="of the scene, in pixels")
    parser.add_argument("--rounds", type=int, default=1, help="turns to take the median of")
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(console.run(lambda: run(parser.parse_args(), Path(scratch)), "scene_speed"))
