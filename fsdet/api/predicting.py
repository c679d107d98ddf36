"""Images and folders in; a table of detections, pictures or a submission out."""

import os
from collections.abc import Sequence
from pathlib import Path

from fsdet.api.detector import Detector
from fsdet.data.image_files import is_image
from fsdet.data.imagery import check_header, read_image
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.results import RESULT_SUFFIXES, write_results
from fsdet.evaluation.submissions import write_dota_task1, write_fair1m
from fsdet.progress import progress_bar
from fsdet.report.pictures import PICTURE_SUFFIXES, draw, save_picture


def predict_to(
    detector: Detector,
    inputs: Sequence[Path],
    out: Path,
    folder_format: str | None = None,
    classes: Sequence[str] | None = None,
    min_score: float | None = None,
) -> Detections:
    """Write by `out`'s suffix, or fill it as a folder of "pictures", "dota" or "fair1m" files."""
    images = find_images(inputs, out)
    pictures = _picture_paths(images, out, folder_format)
    is_submission = folder_format in ("dota", "fair1m")
    if is_submission and min_score is None:
        min_score = detector.card.scoring_floor  # a server computes AP, which needs the faint ones
    parts = []
    for image in progress_bar(images, desc="Detecting", unit="image"):
        parts.append(found := detector.predict(image, min_score=min_score, classes=classes))
        if pictures:
            names = found.classes.tolist()
            picture = draw(
                read_image(image), found.polygons, names, found.scores, detector.file.novel
            )
            save_picture(picture, pictures[image])
    detections = Detections.concatenate(parts)
    if folder_format == "dota":
        write_dota_task1(detections, detector.classes, out)
    elif folder_format == "fair1m":
        write_fair1m(detections, list(map(str, images)), out)
    elif not pictures:
        write_results(detections, out)
    return detections


def find_images(inputs: Sequence[Path], out: Path) -> list[Path]:
    """Each file, and the images in and below each folder, once; all with a readable header."""
    images: dict[Path, Path] = {}
    for path in inputs:
        found = [path]
        if path.is_dir():
            found = sorted(p for p in path.rglob("[!.]*") if is_image(p.name) and p.is_file())
            if path.resolve() in out.resolve().parents:  # not an earlier run's pictures
                found = [image for image in found if out.resolve() not in image.resolve().parents]
        if not found:
            raise UserError(f"{path} holds no images.")
        for image in found:
            check_header(image)
            images.setdefault(image.resolve(), image)
    return list(images.values())


def _picture_paths(images: list[Path], out: Path, folder_format: str | None) -> dict[Path, Path]:
    """Where each image's picture goes; empty for another kind of output."""
    suffix, pictures = out.suffix.lower(), {}
    if out.exists() and out.is_dir() != bool(folder_format):
        raise UserError(f"{out}: --out is a folder with --format, and a file without.")
    if folder_format == "pictures":
        root = os.path.commonpath([image.resolve().parent for image in images])
        pictures = {image: out / f"{image.resolve().relative_to(root)}.jpg" for image in images}
    elif folder_format is None and suffix in PICTURE_SUFFIXES:
        if len(images) > 1:
            raise UserError(f"{out} can show one image. For {len(images)}, pass --format pictures.")
        pictures = {images[0]: out}
    elif folder_format is None and suffix not in RESULT_SUFFIXES:
        suffixes = ", ".join((*RESULT_SUFFIXES, *PICTURE_SUFFIXES))
        raise UserError(f"{out} should end in one of {suffixes}, or be a folder with --format.")
    if clashes := {path.resolve() for path in pictures.values()} & {i.resolve() for i in images}:
        raise UserError(f"A picture would replace the input {min(clashes)}. Choose another --out.")
    return pictures
