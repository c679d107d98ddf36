"""Label a few objects of a class in a scene, adapt, and count how many of the rest are found."""

import argparse
import random
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

from affine import Affine
from tabulate import tabulate

from fsdet.cli import arguments, console
from fsdet.data.imagery import read_image
from fsdet.data.loading import load_dataset
from fsdet.data.names import resolve_names
from fsdet.data.records import Dataset, Record
from fsdet.evaluation.results import read_results
from fsdet.evaluation.scoring import score
from tools.accuracy.map_scenes import ORIGIN, write_geojson, write_geotiff


def teach(dataset: Dataset, record: Record, name: str, args: argparse.Namespace) -> Counter[str]:
    """The analyst's two commands on one scene. The labelled objects count neither way."""
    objects = [item for item in record["annotations"] if item["name"] == name]
    drawn = random.Random(0).sample(
        [item for item in objects if not item["difficult"]], args.labels
    )
    folder = args.out / f"{record['image_id']} {name}"
    scene, found = folder / "scene.tif", folder / "found.gpkg"
    grid = Affine(0.5, 0, ORIGIN[0], 0, -0.5, ORIGIN[1])
    write_geotiff(scene, read_image(Path(record["file_name"])), grid)
    write_geojson(scene, drawn, dataset.boxes)

    start = time.perf_counter()
    labels = ["--data", scene.with_suffix(".geojson"), "--images", scene]
    _run("adapt", *labels, "--out", folder / "run", *args.options)
    seconds = time.perf_counter() - start
    _run(
        "predict", "--model", folder / "run" / "model.pth", scene, "--classes", name, "--out", found
    )

    rest = [item | {"difficult": item["difficult"] or item in drawn} for item in objects]
    mapped = record | {"file_name": str(scene), "image_id": "scene", "annotations": rest}
    truth = replace(dataset, records=[mapped], classes=(name,))
    tally = score(read_results(found, truth), truth, thresholds=0.0).tally("all")
    return Counter(
        rest=tally.objects, hits=tally.found, false=tally.false_alarms or 0, seconds=round(seconds)
    )


def _run(*words: object) -> None:
    command = [sys.executable, "-m", "fsdet", *map(str, words), "--overwrite"]
    subprocess.run(command, check=True, stdout=sys.stderr)


def run(args: argparse.Namespace) -> None:
    dataset = load_dataset(args.data, "eval")
    counts = {
        f"{record['image_id']} {name}": teach(dataset, record, name, args)
        for record in dataset.records
        for name in resolve_names(args.novel, dataset.classes, dataset.source)
        if sum(a["name"] == name and not a["difficult"] for a in record["annotations"])
        >= 2 * args.labels
    }
    counts["All"] = sum(counts.values(), Counter[str]())
    rows = [
        [
            scene,
            n["rest"],
            n["hits"] / n["rest"],
            n["hits"] / max(1, n["hits"] + n["false"]),
            n["seconds"],
        ]
        for scene, n in counts.items()
    ]
    print(
        tabulate(rows, ["Scene", "Unlabelled", "Recall", "Precision", "Adapt, s"], floatfmt=".2f")
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA")
    parser.add_argument("--labels", type=int, default=5, help="a scene needs twice as many objects")
    parser.add_argument("--novel", type=arguments.names, required=True, metavar="A,B")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    words, options = arguments.split_options(sys.argv[1:])
    parsed = parser.parse_args(words, argparse.Namespace(options=options))
    sys.exit(console.run(lambda: run(parsed), "partial_labels"))
