"""`train`, `adapt` and `sweep`, for as many steps as their peers, and `demo`."""

from collections.abc import Iterator
from itertools import cycle, islice, product
from pathlib import Path

from fsdet.data.scenes import BASE_CLASSES, NOVEL_CLASSES
from fsdet.data.shots import draw_shots
from tools.benchmark.commands.bench import SIDE, Bench
from tools.benchmark.commands.labels import from_record, write_coco
from tools.benchmark.commands.models import RATE
from tools.benchmark.processes import api, fsdet
from tools.benchmark.rows import Row

_CLASSES = BASE_CLASSES + NOVEL_CLASSES
_FP32 = ["SOLVER.AMP.ENABLED", "False"]
# The peers have no clipping of the whole gradient, and no vertical flips.
_BASE = "--config-file small  SOLVER.CLIP_GRADIENTS.ENABLED False  INPUT.RANDOM_FLIP horizontal"
# HALD's rates with a linear classifier, which is as much of it as the peers have.
_HALF = ["tfa_fc", "SOLVER.MULTIPLIER.RPN", "1.0", "SOLVER.MULTIPLIER.BOX_HEAD", "0.1", *_FP32]

_TINY_ENCODER = """MODEL.DENSE.TRUNKS test_resnet  MODEL.DENSE.SAM ''
    MODEL.DENSE.WEIGHTS random  RECIPE.VIEWS 8"""


def train(bench: Bench) -> Iterator[Row]:
    scenes = [from_record(record, BASE_CLASSES) for record in bench.scenes.records]
    for is_large, size in enumerate([(20, 3), (2000, 30)]):
        count, steps = map(bench.scaled, size)
        labels, images = bench.coco(list(islice(cycle(scenes), count)), BASE_CLASSES)
        words = ["train", "--data", labels, "--images", images, "--out", bench.out / "run"]
        words += [*_BASE.split(), "MODEL.WEIGHTS", bench.model, *_schedule(steps)]
        yield from bench.rows(
            fsdet("`train` in fp32", *words, *_FP32),
            *[fsdet("`train` in its default precision", *words)] * is_large,
            *bench.detectors("--train", labels, "--images", images, "--steps", steps),
            on=f"{steps} steps on {count:,} images",
        )


def adapt(bench: Bench) -> Iterator[Row]:
    data, out = bench.paths[0].parents[1], bench.out / "run"
    for size in ((1, 5), (100, 50)):
        shots, steps = map(bench.scaled, size)
        method = [*_HALF, *_schedule(steps)]
        words = ["adapt", "--model", bench.model, "--data", data, "--shots", shots, "--out", out]
        lists = [_shot_file(bench, shots, seed=0)]
        yield from bench.rows(
            fsdet("`adapt`", *words, "--config-file", *method),
            api("adapt", bench.model, data, shots, out, *method),
            *bench.detectors("--adapt", *lists, "--images", data / "JPEGImages", "--steps", steps),
            on=f"{steps} steps at K = {shots}",
        )


def sweep(bench: Bench) -> Iterator[Row]:
    """A peer fine-tunes and scores cell after cell, in one process."""
    data, steps = bench.paths[0].parents[1], bench.scaled(4)
    test = [from_record(record, _CLASSES) for record in bench.scenes.records[-bench.scaled(8) :]]
    labels = write_coco(bench.new_folder() / "test.json", test, _CLASSES, SIDE)
    for shots, seeds in (([1], 1), ([1, 3], bench.scaled(5))):
        words = ["sweep", "--model", bench.model, "--data", data, "--test-data", labels]
        words += ["--shots", *shots, "--seeds", seeds, "--metric", "coco", "--out", bench.out / "s"]
        lists = [_shot_file(bench, count, seed) for count, seed in product(shots, range(seeds))]
        job = ["--adapt", *lists, "--images", data / "JPEGImages", "--steps", steps]
        yield from bench.rows(
            fsdet("`sweep`", *words, "--config-file", *_HALF, *_schedule(steps)),
            *bench.detectors(*job, "--score", labels),
            on=f"{len(lists)} x ({steps} steps and {len(test)} test images)",
        )


def demo(bench: Bench) -> Iterator[Row]:
    """On its own scenes, which have one size."""
    steps = bench.scaled(10)
    words = ["demo", "--out", bench.out / "demo", "SOLVER.MAX_ITER", steps, *_TINY_ENCODER.split()]
    yield from bench.rows(fsdet("`demo`", *words), on=f"{steps} steps on a tiny encoder")


def _schedule(steps: int) -> list[object]:
    return ["SOLVER.MAX_ITER", steps, "SOLVER.BASE_LR", f"{RATE:f}"]


def _shot_file(bench: Bench, shots: int, seed: int) -> Path:
    """The shots that fsdet draws, ready for a peer."""
    records = draw_shots(bench.scenes, shots, seed).records
    images = [from_record(record, _CLASSES) for record in records]
    return write_coco(bench.new_folder() / f"shots_{shots}_{seed}.json", images, _CLASSES, SIDE)
