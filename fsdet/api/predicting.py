"""Images and folders in; detections out, in a run that can be resumed."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from fsdet.api.detector import Detector
from fsdet.api.prediction_output import Output, write_picture
from fsdet.data.image_files import is_image
from fsdet.data.raster_files import driver_of, raster_parts, stamp
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.inference.journal import open_journal
from fsdet.inference.planning import Plan
from fsdet.progress import progress_bar


def predict_to(
    detector: Detector,
    inputs: Sequence[Path],
    output: Output,
    *,
    min_score: float | None = None,
    classes: Sequence[str] | None = None,
    scale: float | None = None,
    bands: Sequence[int] = (),
    area: Path | None = None,
    area_layer: str | None = None,
) -> Detections:
    """The keywords are those of `Detector.predict`."""
    card, images = detector.card, find_images(inputs, output.path)
    plans = [detector.plan(image, classes, scale, bands, area, area_layer) for image in images]
    if area and not any(plan.area for plan in plans):
        raise UserError(f"The area {area} touches none of the images.")
    pictures = output.prepare(images, card)
    if output.is_submission and min_score is None:
        min_score = card.scoring_floor  # a server computes AP, which needs the faint ones
    detector.floor(min_score)  # refuses a bad one before a journal is left behind

    parts, total = [], sum(plan.tile_count for plan in plans)
    identity = _identity(detector, images, plans, (min_score, output.format, output.layer))
    with open_journal(output.journal, identity, output.resume) as journal:
        with progress_bar(total=total, desc="Detecting", unit="tile") as bar:
            for image, plan in zip(images, plans, strict=True):
                parts.append(detector.run(plan, min_score, journal, bar.update))
                if pictures:
                    write_picture(parts[-1], image, plan.bands, card, pictures[image])
        detections = Detections.concatenate(parts)
        output.write(detections, images, card)
    return detections


def find_images(inputs: Sequence[Path], out: Path) -> list[Path]:
    """Each file, and the images in and below each folder, once. A VRT stands for its parts."""
    images: dict[Path, Path] = {}
    for path in inputs:
        found = [path]
        if path.is_dir():
            found = sorted(p for p in path.rglob("[!.]*") if is_image(p.name) and p.is_file())
            if path.resolve() in out.resolve().parents:  # not an earlier run's pictures
                found = [image for image in found if out.resolve() not in image.resolve().parents]
            parts = {part.resolve() for image in found for part in _files_of(image)[1:]}
            found = [image for image in found if image.resolve() not in parts]
        if not found:
            raise UserError(f"{path} holds no images.")
        for image in found:
            images.setdefault(image.resolve(), image)
    return list(images.values())


def _files_of(image: Path) -> Sequence[Path]:
    return raster_parts(image) if driver_of(image) == "VRT" else [image]


def _identity(
    detector: Detector, images: list[Path], plans: list[Plan], options: tuple
) -> dict[str, str]:
    """What must stay the same for a run to be resumed. Files count by their size and time."""
    model = Path(detector.card.name)
    parts = {
        "model": (detector.card, detector.options, model.is_file() and stamp(model)),
        "images": [(image, list(map(stamp, _files_of(image)))) for image in images],
        "options": (options, [(p.bands, p.area and p.area.wkb, p.passes) for p in plans]),
    }
    return {name: hashlib.sha256(ascii(part).encode()).hexdigest() for name, part in parts.items()}
