"""The whole method in one go: base training, a few shots, fine-tuning, AP and pictures."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fsdet.api.configuring import fine_tuning_config, training_config
from fsdet.api.detector import Detector
from fsdet.api.training import adapt, train
from fsdet.data import scenes
from fsdet.data.image_checks import check_images
from fsdet.data.imagery import read_image
from fsdet.data.loading import load_dataset
from fsdet.data.names import resolve_names
from fsdet.data.polygons import object_polygons
from fsdet.data.records import Dataset, Record
from fsdet.data.selection import without_unlabelled
from fsdet.data.shots import draw_shots
from fsdet.errors import UserError
from fsdet.evaluation.scores import Scores
from fsdet.evaluation.scoring import score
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
) -> tuple[dict[str, Scores], Path]:
    """The scores "before" and "after" teaching `novel`, and the folder of pictures."""
    refuse_existing(out, overwrite or resume)
    cfg = training_config(None, options, boxes)
    if data is None:
        log.info("No data given: generating scenes in %s", out / "scenes")
        data = str(scenes.generate_scenes(out / "scenes", train=240, test=80))
        novel = novel or scenes.NOVEL_CLASSES
    training = without_unlabelled(load_dataset(data, "train", boxes=cfg.MODEL.BOXES))
    test, _ = check_images(load_dataset(data, "eval", boxes=cfg.MODEL.BOXES))
    if not (novel := resolve_names(novel or training.novel, training.classes, training.source)):
        raise UserError(
            f"Name the classes to teach with --novel, from: {', '.join(training.classes)}."
        )
    few, _ = check_images(draw_shots(training, shots, seed=0))
    rerun: dict[str, Any] = {"resume": resume, "overwrite": overwrite}

    log.info("\n1/3 Training a base detector without %s", ", ".join(novel))
    base = train(cfg, training, out / "base", novel=novel, **rerun)
    log.info("\n2/3 Teaching it from %d boxes a class", shots)
    adapted = adapt(fine_tuning_config(base, None, options), base, few, out / "adapted", **rerun)
    log.info("\n3/3 Scoring both on %s", test.source)
    device = ["MODEL.DEVICE", cfg.MODEL.DEVICE]
    detectors = {"before": Detector(base, device), "after": Detector(adapted, device)}
    scores = {
        when: score(detector.detect_dataset(test), test, novel=novel, classes=detector.classes)
        for when, detector in detectors.items()
    }
    write_json(out / "scores.json", {when: result.to_json() for when, result in scores.items()})
    for number, record in enumerate(_showcase(test, novel), start=1):
        save_picture(_compare(record, detectors, novel), out / "pictures" / f"{number:02}.jpg")
    return scores, out / "pictures"


def _showcase(test: Dataset, novel: Sequence[str]) -> list[Record]:
    """Test images of each novel class, evenly spread, and chosen without regard to the result."""
    chosen: list[Record] = []
    for name in novel:
        records = [r for r in test.records if any(a["name"] == name for a in r["annotations"])]
        chosen += records[:: max(1, len(records) // _PICTURES_A_CLASS)][:_PICTURES_A_CLASS]
    return chosen


def _compare(record: Record, detectors: dict[str, Detector], novel: Sequence[str]) -> np.ndarray:
    pixels, objects = read_image(Path(record["file_name"])), record["annotations"]
    polygons = object_polygons(objects, detectors["after"].boxes)
    names = [item["name"] for item in objects]
    panels = {"Labels": draw(pixels, polygons, names, highlight=novel)}
    for when, detector in detectors.items():
        found = detector.predict(pixels)
        panels[when.title()] = draw(
            pixels, found.polygons, found.classes.tolist(), found.scores, novel
        )
    return side_by_side(panels)
