"""The whole way in one go: a few boxes, teaching, AP and pictures."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fsdet.api.adapting import adapt
from fsdet.api.configuring import asks_for_oriented, fine_tuning_config
from fsdet.api.detector import Detector
from fsdet.data import scenes
from fsdet.data.image_checks import check_images
from fsdet.data.imagery import read_image
from fsdet.data.loading import load_dataset
from fsdet.data.names import class_key, resolve_names
from fsdet.data.polygons import object_polygons
from fsdet.data.records import Dataset, Record
from fsdet.data.selection import without_classes, without_unlabelled
from fsdet.data.shots import draw_shots
from fsdet.evaluation.scores import Scores
from fsdet.files import refuse_existing, write_json
from fsdet.report.pictures import draw, save_picture, side_by_side

log = logging.getLogger(__name__)

_PICTURES_A_CLASS = 3


def demo(
    out: Path,
    data: str | None = None,
    novel: Sequence[str] = (),
    shots: int = 10,
    boxes: str | None = None,
    options: Sequence[str] = (),
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> tuple[Scores, Path]:
    """The scores of a model that is taught `novel`, else every class, and its pictures' folder."""
    refuse_existing(out, overwrite or resume)
    cfg = fine_tuning_config(None, None, options, boxes)
    if data is None:
        log.info("No data given: generating scenes in %s", out / "scenes")
        data = str(scenes.generate_scenes(out / "scenes", train=60, test=30))
    training = load_dataset(data, "train", boxes=cfg.MODEL.BOXES)
    if asks_for_oriented(training, boxes, None, options):
        cfg = fine_tuning_config(None, None, options, "oriented")
        training = load_dataset(data, "train", boxes="oriented")
    training = without_unlabelled(training)
    test, _ = check_images(load_dataset(data, "eval", boxes=cfg.MODEL.BOXES), cfg.INPUT.BANDS)
    names = resolve_names(novel or training.novel, training.classes, training.source)
    if names:
        training, test = (_of_classes(dataset, names) for dataset in (training, test))

    log.info("\n1/2 Teaching %s from %d boxes a class", ", ".join(training.classes), shots)
    few = draw_shots(training, shots, seed=0)
    model = adapt(cfg, None, few, out / "adapted", resume=resume, overwrite=overwrite)
    log.info("\n2/2 Scoring it on %s", test.source)
    detector = Detector(model, ["MODEL.DEVICE", cfg.MODEL.DEVICE])
    scores = detector.score(detector.detect_dataset(test), test)
    write_json(out / "scores.json", scores.to_json())
    for number, record in enumerate(_showcase(test, detector.classes), start=1):
        path = out / "pictures" / f"{number:02}.jpg"
        save_picture(_compare(record, detector), path, is_drawn_on=True)
    return scores, out / "pictures"


def _of_classes(dataset: Dataset, names: Sequence[str]) -> Dataset:
    others = [name for name in dataset.classes if class_key(name) not in map(class_key, names)]
    return without_classes(dataset, others, keep_images=True)


def _showcase(test: Dataset, classes: Sequence[str]) -> list[Record]:
    """Test images of each class, evenly spread, and chosen without regard to the result."""
    chosen: dict[str, Record] = {}
    for name in classes:
        records = [r for r in test.records if any(a["name"] == name for a in r["annotations"])]
        spread = records[:: max(1, len(records) // _PICTURES_A_CLASS)][:_PICTURES_A_CLASS]
        chosen |= {record["image_id"]: record for record in spread}
    return list(chosen.values())


def _compare(record: Record, detector: Detector) -> np.ndarray:
    path, objects, imagery = Path(record["file_name"]), record["annotations"], detector.card.imagery
    pixels, found = (
        read_image(path, imagery.bands_for(path), imagery.stretch),
        detector.predict(path),
    )
    labels = object_polygons(objects, detector.boxes), [item["name"] for item in objects]
    finds = draw(pixels, found.polygons, found.classes.tolist(), found.scores)
    return side_by_side({"Labels": draw(pixels, *labels), "Found": finds})
