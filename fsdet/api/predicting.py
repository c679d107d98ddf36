"""Images and folders in; detections out, in a run that can be resumed."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from fsdet.api.checks import check_min_score
from fsdet.api.detector import Detector
from fsdet.api.prediction_input import files_of, find_images
from fsdet.api.prediction_output import Output, write_picture
from fsdet.data.raster_files import stamp
from fsdet.data.remembering import remembering
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.inference.journal import open_journal
from fsdet.inference.planning import Plan


@remembering()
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
    stretch: Sequence[float] = (),
) -> Detections:
    """The keywords are those of `Detector.predict`."""
    check_min_score(min_score)
    card, images = detector.card, find_images(inputs, output.path)
    plans = [
        detector.plan(image, classes, scale, bands, area, area_layer, stretch) for image in images
    ]
    if area and not any(plan.area for plan in plans):
        raise UserError(f"The area {area} touches none of the images.")
    pictures = output.prepare(images, card)
    if output.is_submission and min_score is None:
        min_score = card.scoring_floor  # a server computes AP, which needs the faint ones

    parts = []
    identity = _identity(detector, images, plans, (min_score, output.format, output.layer))
    with open_journal(output.journal, identity, output.resume) as journal:
        results = detector.run(plans, min_score, journal)
        for image, plan, found in zip(images, plans, results, strict=True):
            parts.append(found)
            if pictures:
                write_picture(found, image, plan, card, pictures[image])
        detections = Detections.concatenate(parts)
        output.write(detections, images, card)
    return detections


def _identity(
    detector: Detector, images: list[Path], plans: list[Plan], options: tuple
) -> dict[str, str]:
    """What must stay the same for a run to be resumed. Files count by their size and time."""
    model = Path(detector.card.name)
    parts = {
        "model": (detector.card, detector.options, model.is_file() and stamp(model)),
        "images": [(image, list(map(stamp, files_of(image)))) for image in images],
        "options": (
            options,
            [(p.bands, p.stretch, p.area and p.area.wkb, p.passes) for p in plans],
        ),
    }
    return {name: hashlib.sha256(ascii(part).encode()).hexdigest() for name, part in parts.items()}
