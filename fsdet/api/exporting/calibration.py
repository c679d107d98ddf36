"""Which of the user's images calibrate an int8 model, and which judge it."""

import random
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fsdet.api.labels import Data, LabelOptions, to_dataset
from fsdet.api.prediction_input import find_images
from fsdet.checkpoint.card import ModelCard
from fsdet.data.image_checks import check_images
from fsdet.data.image_files import is_image
from fsdet.data.records import Dataset, Record
from fsdet.data.subsets import NoLabels, Purpose
from fsdet.data.tiling import tile_boxes
from fsdet.errors import UserError
from fsdet.inference.network import Found, LoadedModel
from fsdet.inference.planning import Pass, Plan, Search, plan_search
from fsdet.inference.predictor import Predictor

MOST_TILES, MOST_PIXELS = 64, 2**25  # to calibrate on
_MOST_UNLABELLED = 200  # images to judge on


class Split(NamedTuple):
    calibration: Dataset
    judging: Dataset  # the same, only if there is just one image


def split_labels(data: Data, card: ModelCard, folder: Path, options: LabelOptions) -> Split:
    """`split_data` of what `to_dataset` takes."""
    may_be_bare = isinstance(data, str | Path) and not (
        options.get("subset") or options.get("images")
    )
    return split_data(
        str(data) if may_be_bare else None,
        lambda purpose: to_dataset(data, purpose, card, folder, options),
    )


def split_data(data: str | Path | None, read: Callable[[Purpose], Dataset]) -> Split:
    """`train` and `eval`'s subsets where they differ. Else a quarter of the images calibrates.

    `read` gives a purpose's labels. Where there are none, `data` may name bare images.
    """
    found: list[Dataset] = []
    for purpose in ("train", "eval"):
        with suppress(NoLabels):
            found.append(read(purpose))
    if not found:
        if data is None or not (images := _images_in(Path(data).expanduser())):
            read("eval")  # to say what is missing
        records = [
            Record(image_id=str(path), file_name=str(path), height=0, width=0, annotations=[])
            for path in _shuffled(images)[: MOST_TILES + _MOST_UNLABELLED]
        ]
        found = [Dataset(f"{data} (no labels)", records, (), coverage="partial")]
    training, judging = found[0], found[-1]

    judged = {record["file_name"] for record in judging.records}
    apart = _shuffled([r for r in training.records if r["file_name"] not in judged])
    if not apart:
        records = _shuffled(judging.records)
        count = min(MOST_TILES, max(1, len(records) // 4))
        apart, judging = records[:count], replace(judging, records=records[count:] or records)
    return Split(replace(training, records=apart[:MOST_TILES]), judging)


def calibration_tiles(dataset: Dataset, card: ModelCard) -> list[np.ndarray]:
    """Tiles just as prediction would show them. Those with labels and the rest take turns."""
    with_objects: list[Plan] = []
    others: list[Plan] = []
    for record in check_images(dataset, card.imagery.bands_for)[0].records:
        plan = plan_search(card, Path(record["file_name"]), Search())
        objects = np.array([one["bbox"] for one in record["annotations"]]).reshape(-1, 2, 2)
        centres = objects.mean(axis=1)
        for tiles, classes in plan.passes:
            for tile, frame in zip(tiles, tile_boxes(tiles), strict=True):
                has_object = ((frame[:2] <= centres) & (centres < frame[2:])).all(axis=1).any()
                single = plan._replace(passes=[Pass([tile], classes)])
                (with_objects if has_object else others).append(single)
    turns = [*enumerate(_shuffled(with_objects)), *enumerate(_shuffled(others))]

    shown: list[np.ndarray] = []

    def keep(pixels: np.ndarray, floor: float, classes: Sequence[int] = ()) -> Found:
        shown.append(pixels.copy())
        return Found.join([])

    predictor = Predictor(LoadedModel(card, keep, keep))
    for _, single in sorted(turns, key=lambda turn: turn[0]):
        list(predictor.run([single], card.scoring_floor))
        if len(shown) >= MOST_TILES or sum(tile[..., 0].size for tile in shown) >= MOST_PIXELS:
            break
    if not shown:
        raise UserError(f"The images of {dataset.source} are blank. Calibrate on real ones.")
    return shown


def _images_in(path: Path) -> list[Path]:
    return find_images([path], path) if path.is_dir() else [path] * is_image(path.name)


def _shuffled(items: list) -> list:
    return random.Random(0).sample(items, len(items))
