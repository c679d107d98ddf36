"""Where `predict`'s detections go: a table, a map layer, pictures, labels or a submission."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import numpy as np

from fsdet.api.prediction_folder import ResultFolder
from fsdet.checkpoint.card import ModelCard
from fsdet.data.imagery import image_size, read_image
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.label_files import LABEL_FORMATS, LabelFormatName, check_labels, write_labels
from fsdet.evaluation.map_layers import MAP_SUFFIXES, layer_crs, refuse_taken, write_layer
from fsdet.evaluation.results import RESULT_SUFFIXES, write_results
from fsdet.evaluation.submissions import write_dota_task1, write_fair1m
from fsdet.files import refuse_resume_with_overwrite
from fsdet.inference.planning import Plan
from fsdet.report.pictures import PICTURE_SUFFIXES, draw, save_picture

_LARGEST_PICTURE = 8192  # pixels a side


@dataclass(frozen=True)
class Output:
    """A file, written by its suffix, or with `format` a folder. One that is taken is refused."""

    path: Path
    format: str | None = None
    layer: str | None = None  # of a GeoPackage; its stem by default
    overwrite: bool = False
    resume: bool = False

    def __post_init__(self) -> None:
        path, suffixes = self.path, (*RESULT_SUFFIXES, *MAP_SUFFIXES, *PICTURE_SUFFIXES)
        refuse_resume_with_overwrite(self.resume, self.overwrite)
        if path.exists() and path.is_dir() != self._is_folder:
            raise UserError(f"{path}: --out is a folder with --format, and a file without.")
        if not self.format and self._suffix not in suffixes:
            raise UserError(
                f"{path} should end in one of {', '.join(suffixes)}, or be a folder with --format."
            )
        if self._folder:
            self._folder.refuse_others_work()
        is_unfinished = self.journal.exists()
        if is_unfinished and not (self.resume or self.overwrite):
            raise UserError(f"{path} has an unfinished run. Pass --resume or --overwrite.")
        refuse_taken(path, self.layer, self.overwrite or is_unfinished)

    @property
    def journal(self) -> Path:
        """Where progress is kept until the output is written."""
        if self._is_folder:
            return self.path / ".progress"
        return self.path.with_name(f".{self.path.name}.progress")

    @property
    def is_submission(self) -> bool:
        return self.format in ("dota", "fair1m")

    def prepare(self, images: Sequence[Path], card: ModelCard) -> dict[Path, Path]:
        """Refuse images that do not suit it. Returns where each one's picture goes, if any."""
        pictures = {}
        if self._suffix in MAP_SUFFIXES:
            layer_crs(self.path, images)
        elif self.format in LABEL_FORMATS:
            check_labels(images, card.classes, self.format, self.path)
        elif self.format == "pictures":
            pictures = self._pictures(images)
        elif self._suffix in PICTURE_SUFFIXES:
            if len(images) > 1:
                raise UserError(
                    f"{self.path} can show one image. For {len(images)}, pass --format pictures."
                )
            if self._suffix == ".bmp" and images[0].resolve().parent in self.path.resolve().parents:
                raise UserError(
                    f"{self.path} would later be taken for one of the images beside it, since a "
                    "BMP cannot be marked as a picture of detections. Write a .png instead."
                )
            pictures = {images[0]: self.path}
        if clashes := {p.resolve() for p in pictures.values()} & {i.resolve() for i in pictures}:
            raise UserError(
                f"A picture would replace the input {min(clashes)}. Choose another --out."
            )
        return pictures

    def write(self, detections: Detections, images: Sequence[Path], card: ModelCard) -> None:
        """All but pictures, which are drawn as each image is done."""
        pictures = self._pictures(images).values() if self.format == "pictures" else ()
        with self._folder.replacing(images, pictures) if self._folder else nullcontext():
            self._write(detections, images, card)

    def _pictures(self, images: Sequence[Path]) -> dict[Path, Path]:
        root = os.path.commonpath([image.resolve().parent for image in images])
        return {i: self.path / f"{i.resolve().relative_to(root)}.jpg" for i in images}

    def _write(self, detections: Detections, images: Sequence[Path], card: ModelCard) -> None:
        if self.format == "dota":
            write_dota_task1(detections, card.classes, self.path)
        elif self.format == "fair1m":
            write_fair1m(detections, list(map(str, images)), self.path)
        elif self.format in LABEL_FORMATS:
            sizes = {image: image_size(image) for image in images}
            kind = cast(LabelFormatName, self.format)
            write_labels(detections, sizes, card.classes, card.boxes, kind, self.path)
        elif self._suffix in MAP_SUFFIXES:
            write_layer(detections, self.path, self.layer, images, card.boxes)
        elif self._suffix in RESULT_SUFFIXES:
            write_results(detections, self.path)

    @property
    def _folder(self) -> ResultFolder | None:
        return ResultFolder(self.path, self.format) if self.format and self._is_folder else None

    @property
    def _is_folder(self) -> bool:
        return bool(self.format) and (self.format, self.path.suffix.lower()) != ("coco", ".json")

    @property
    def _suffix(self) -> str:
        return "" if self.format else self.path.suffix.lower()


def write_picture(found: Detections, image: Path, plan: Plan, card: ModelCard, path: Path) -> None:
    pixels = read_image(image, plan.bands, plan.stretch, _LARGEST_PICTURE)
    polygons = found.polygons * np.divide(pixels.shape[1::-1], image_size(image))
    picture = draw(pixels, polygons, found.classes.tolist(), found.scores, card.novel)
    save_picture(picture, path, is_drawn_on=True)
