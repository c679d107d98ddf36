"""What the groups share: a scratch folder, and inputs that are made when first asked for."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from fsdet.data.loading import load_dataset
from fsdet.data.records import Dataset
from fsdet.data.scenes import generate_scenes
from tools.benchmark.commands import models
from tools.benchmark.commands.labels import Labelled, write_coco
from tools.benchmark.processes import Contest, Program, peer

SIDE = 400  # of an image, in pixels
_SCENES = 200


class Bench:
    def __init__(
        self, folder: Path, share: float = 1, rounds: int = 1, tasks: Sequence[Path] = ()
    ) -> None:
        """`share` shrinks every input and schedule, for a quick look. `tasks` are real data."""
        self.folder, self._share, self.tasks = folder, share, tasks
        self.out = folder / "out"
        self.rows = Contest(self.out, rounds).rows
        self._numbers = itertools.count()

    def scaled(self, count: int) -> int:
        return math.ceil(count * self._share)

    def new_folder(self) -> Path:
        (folder := self.folder / f"input_{next(self._numbers)}").mkdir()
        return folder

    @cached_property
    def scenes(self) -> Dataset:
        """Labelled images, no two alike."""
        count = max(8, self.scaled(_SCENES))
        folder = generate_scenes(self.new_folder(), train=count, test=1, size=SIDE)
        return load_dataset(folder, "train")

    @cached_property
    def paths(self) -> list[Path]:
        return [Path(record["file_name"]) for record in self.scenes.records]

    @cached_property
    def twins(self) -> Path:
        """The folder of `small` for each side."""
        models.save_small(folder := self.new_folder(), self.paths[0])
        return folder

    @property
    def model(self) -> Path:
        return self.twins / "model.pth"

    def images(self, paths: Iterable[Path]) -> Path:
        """A new folder with these images, numbered."""
        folder = self.new_folder()
        for number, path in enumerate(paths):
            (folder / f"{number:05}.jpg").hardlink_to(path)
        return folder

    def coco(self, images: Sequence[Labelled], classes: Sequence[str]) -> tuple[Path, Path]:
        """A new COCO file, and the folder of its images."""
        folder = self.images(Path(image.name) for image in images)
        named = [image._replace(name=f"{number:05}.jpg") for number, image in enumerate(images)]
        return write_coco(self.new_folder() / "labels.json", named, classes, SIDE), folder

    def detectors(
        self, *words: object, result: Callable[[str], float] | None = None
    ) -> list[Program]:
        """Both peers on one job of peers/jobs.py.

        torchvision rounds its anchors and pools half a pixel away, so its detections are not ours.
        """
        words = (self.twins, "--out", self.out, *words)
        return [
            peer("Detectron2", "with_detectron2", *words, result=result, tolerance=0.01),
            peer("torchvision", "with_torchvision", *words, result=result, tolerance=1),
        ]
