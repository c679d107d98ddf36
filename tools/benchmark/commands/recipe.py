"""The default recipe from a few boxes, beside version 0.3.0, which is taken from git's history."""

import io
import math
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fsdet import Detector
from fsdet.data.loading import load_dataset
from fsdet.data.records import Dataset
from fsdet.data.selection import class_counts, without_classes
from fsdet.data.shots import draw_shots
from fsdet.errors import UserError
from tools.benchmark.commands.bench import SIDE, Bench
from tools.benchmark.commands.labels import from_record, write_coco
from tools.benchmark.mosaic import mosaic
from tools.benchmark.processes import ROOT, Program, fsdet
from tools.benchmark.rows import Row

RELEASE, _COMMIT = "0.3.0", "5105f8d"
_PRECISIONS = {"": [], " in fp32": ["SOLVER.AMP.ENABLED", "False"]}


class Task(NamedTuple):
    name: str
    ten: Path  # COCO labels of ten boxes
    thirty: Path
    images: Path
    searched: Dataset


def recipe(bench: Bench) -> Iterator[Row]:
    """On the real tasks of `--tasks`, or else on generated scenes."""
    released, tasks = _released(bench.new_folder()), list(_tasks(bench))
    side, scene = math.isqrt(bench.scaled(10_000**2)), bench.new_folder() / "scene.tif"
    # The first task's objects are sought on the ground of the others, where there are none.
    ground = [record for task in tasks[1:] or tasks for record in task.searched.records]
    mosaic(replace(tasks[0].searched, records=ground + tasks[0].searched.records[:1]), side, scene)

    def row(work: str, at_least: float, ours: list[object], theirs: list[object]) -> Row:
        new = fsdet(work, *ours, "--overwrite").run()
        old = Program(RELEASE, ["-c", released, *theirs, "--overwrite"]).run()
        peak = f"peak {new.peak_bytes / 1e9:.1f} GB"
        return Row(work, RELEASE, old.seconds, new.seconds, at_least, note=peak)

    for precision, keys in _PRECISIONS.items():
        for task in tasks:
            runs, on = [bench.new_folder(), bench.new_folder()], f"{precision}, {task.name}"
            labels = ["--data", task.ten, "--images", task.images, "--coverage", "partial"]
            yield row(f"`adapt`{on}", 1, *(["adapt", *labels, *keys, "--out", r] for r in runs))
            inputs = {on: (1 / 3, [record["file_name"] for record in task.searched.records])}
            if task is tasks[0]:
                inputs[f"{on} in a scene of {side:,} px"] = 1 / 1.5, [str(scene)]
            for about, (at_least, images) in inputs.items():
                words = [["predict", *images, "--model", r / "model.pth"] for r in runs]
                out = ["--out", bench.new_folder() / "found.json"]
                yield row(f"`predict`{about}", at_least, words[0] + out, words[1] + out)
        yield _teach_again(tasks[0], bench, precision, keys)


def _teach_again(task: Task, bench: Bench, precision: str, keys: list[str]) -> Row:
    ten, more = (
        load_dataset(path, "train", images=task.images, coverage="partial")
        for path in (task.ten, task.thirty)
    )
    detector = Detector.learn(ten, bench.new_folder(), options=keys)
    # The thirty include the ten. Corrections lie where the first boxes do.
    added = {record["file_name"]: record["annotations"] for record in more.records}
    records = [
        record | {"annotations": added.get(record["file_name"], record["annotations"])}
        for record in ten.records
    ]
    start = time.perf_counter()
    (count,) = detector.teach_again(
        replace(ten, records=records), bench.new_folder()
    ).card.counts.values()
    work = f"`Detector.teach_again`{precision}, {task.name}, from {count} boxes"
    return Row(work, None, None, time.perf_counter() - start, limit=5)


def _released(folder: Path) -> str:
    """Python code that runs the release's command line."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", _COMMIT], capture_output=True)
    if archive.returncode:
        raise UserError(f"Version {RELEASE} is not in this clone's history. Clone it in full.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "fsdet"], check=True)
    place = f"import sys; sys.path.insert(0, {str(folder)!r})"
    return f"{place}; from fsdet.cli.main import main; sys.exit(main())"


def _tasks(bench: Bench) -> Iterator[Task]:
    for task in bench.tasks:
        shots, images = task.parent / "shots" / task.name, task / "images"
        searched = load_dataset(task / "val.json", "eval", images=images)
        yield Task(task.name, shots / "10_0.json", shots / "30_0.json", images, searched)
    if not bench.tasks:
        planes = without_classes(bench.scenes, set(bench.scenes.classes) - {"airplane"})
        (most,) = class_counts(planes).values()
        files = [_as_coco(draw_shots(planes, min(k, most), 0), bench) for k in (10, 30)]
        searched = replace(bench.scenes, records=bench.scenes.records[-24:])
        yield Task("generated airplanes", files[0], files[1], bench.paths[0].parent, searched)


def _as_coco(shots: Dataset, bench: Bench) -> Path:
    images = [from_record(record, shots.classes) for record in shots.records]
    named = [image._replace(name=Path(image.name).name) for image in images]
    return write_coco(bench.new_folder() / "labels.json", named, shots.classes, SIDE)
