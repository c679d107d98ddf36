"""K objects of each class: drawn by a seed, taken from the published lists, or read back."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fsdet.data.formats.faults import parse_file
from fsdet.data.formats.json_files import read_json
from fsdet.data.formats.parsing import read_lines
from fsdet.data.image_files import image_stem
from fsdet.data.names import class_key
from fsdet.data.records import Annotation, Coverage, Dataset, Problem, Record
from fsdet.data.selection import distinct_objects, is_trainable, without_classes
from fsdet.errors import UserError
from fsdet.files import write_json

FORMAT_VERSION = 1
_LIST_NAME = re.compile(r"box_(\d+)shot_(.+)_train\.txt", re.IGNORECASE)
_OTHER_DATA = "Use the data that the list was made for, or draw shots with --seed."


class _Shot(NamedTuple):
    image_id: str
    annotation: Annotation


def draw_shots(dataset: Dataset, k: int, seed: int) -> Dataset:
    """Exactly `k` objects of every class. With one seed, the 3 are among the 5."""
    _check_count(k)
    ranked = _ranked_objects(dataset.records, dataset.classes, seed)
    if short := {name: len(shots) for name, shots in ranked.items() if len(shots) < k}:
        counts = ", ".join(f"{name} has {count}" for name, count in short.items())
        raise UserError(
            f"{dataset.source} has too few objects for {k} shots: {counts}. Difficult, "
            "repeated and zero-area boxes do not count. Ask for fewer shots, or label more."
        )
    shots = [shot for shots in ranked.values() for shot in shots[:k]]
    return _keep_only(dataset, shots, f"{k} shots, seed {seed}")


def read_shot_list(dataset: Dataset, path: Path, k: int | None, seed: int) -> Dataset:
    """The shots in a folder of published lists, or in a file that `save_shots` wrote.

    The published lists name images, so `seed` picks among a listed image's objects.
    """
    if path.is_dir():
        return _read_published(dataset, path, k, seed)
    return _read_saved(dataset, path, k)


def save_shots(dataset: Dataset, path: Path) -> None:
    """Write down every object of `dataset`, so that `read_shot_list` finds them again."""
    shots = [
        {"image": record["image_id"], "class": annotation["name"], "box": _box(annotation)}
        for record in dataset.records
        for annotation in record["annotations"]
    ]
    write_json(path, {"format": FORMAT_VERSION, "source": dataset.source, "shots": shots})


def _check_count(k: int) -> None:
    if k < 1:
        raise UserError(f"The number of shots must be at least 1, not {k}.")


def _ranked_objects(
    records: Iterable[Record], classes: Iterable[str], seed: int
) -> dict[str, list[_Shot]]:
    """Each class's possible shots, in the order in which `seed` draws them.

    An object's rank is a hash of its image, its class and its place from the left among that
    class in the image. No other class, no order in a file and no library's generator enters.
    """
    ranked: dict[str, dict[bytes, _Shot]] = {name: {} for name in classes}
    for record in records:
        usable = [
            annotation
            for annotation in record["annotations"]
            if annotation["name"] in ranked
            and is_trainable(annotation)
            and not annotation["difficult"]
        ]
        places: Counter[str] = Counter()
        for annotation in sorted(distinct_objects(usable), key=_left_to_right):
            name = annotation["name"]
            places[name] += 1
            identity = f"{seed}/{class_key(name)}/{record['image_id']}/{places[name]}"
            rank = hashlib.sha256(identity.encode(errors="replace")).digest()
            ranked[name][rank] = _Shot(record["image_id"], annotation)
    return {name: [shots[rank] for rank in sorted(shots)] for name, shots in ranked.items()}


def _left_to_right(annotation: Annotation) -> tuple[float, ...]:
    # By the centre, which an object's upright and oriented boxes nearly share.
    left, top, right, bottom = annotation["bbox"]
    return (left + right, top + bottom, *_box(annotation))


def _box(annotation: Annotation) -> list[float]:
    return [round(value, 3) for value in annotation.get("polygon", annotation["bbox"])]


def _keep_only(dataset: Dataset, shots: Iterable[_Shot], note: str) -> Dataset:
    by_image: dict[str, dict[int, Annotation]] = {}
    for image_id, annotation in shots:
        by_image.setdefault(image_id, {})[annotation["id"]] = annotation
    records = [
        record | {"annotations": [kept[key] for key in sorted(kept)]}
        for record in dataset.records
        if (kept := by_image.get(record["image_id"], {})) or record.get("background")
    ]
    records.sort(key=lambda record: record["image_id"])
    coverage: Coverage = "partial" if dataset.coverage == "partial" else "shots"
    return replace(dataset, source=f"{dataset.source}, {note}", records=records, coverage=coverage)


def _read_published(dataset: Dataset, folder: Path, k: int | None, seed: int) -> Dataset:
    k, lists = _find_lists(folder, k)
    if missing := [name for name in dataset.classes if class_key(name) not in lists]:
        raise UserError(f"{folder} has no {k}-shot list for {', '.join(missing)}.")
    records = {record["image_id"]: record for record in dataset.records}
    shots, problems = [], []
    for name in dataset.classes:
        path = lists[class_key(name)]
        stems = dict.fromkeys(map(image_stem, parse_file(path, read_lines)))
        if absent := [stem for stem in stems if stem not in records]:
            raise UserError(
                f"{path} lists the image {absent[0]!r}, which {dataset.source} lacks. {_OTHER_DATA}"
            )
        found = _ranked_objects((records[stem] for stem in stems), [name], seed)[name][:k]
        if not found:
            raise UserError(f"{path} lists no usable {name} of {dataset.source}. {_OTHER_DATA}")
        if len(found) < k:
            problems.append(Problem(str(path), f"gives {len(found)} objects of {name}, not {k}"))
        shots += found
    dataset = replace(dataset, problems=dataset.problems + problems)
    return _keep_only(dataset, shots, f"{k}-shot lists in {folder}")


def _find_lists(folder: Path, k: int | None) -> tuple[int, dict[str, Path]]:
    """K, and each class's list for it, in `folder` or the folders right below it."""
    by_count: dict[int, dict[str, Path]] = {}
    for path in sorted([*folder.glob("*/*"), *folder.glob("*")]):
        if match := _LIST_NAME.fullmatch(path.name):
            by_count.setdefault(int(match[1]), {})[class_key(match[2])] = path
    if not by_count:
        raise UserError(
            f"{folder} holds no shot lists. "
            "They are named like benchmark_10shot/box_10shot_airplane_train.txt."
        )
    if k is None and len(by_count) == 1:
        (k,) = by_count
    if k is None or k not in by_count:
        counts = ", ".join(map(str, sorted(by_count)))
        raise UserError(f"{folder} has lists for {counts} shots. Pass --shots with one of those.")
    return k, by_count[k]


def _read_saved(dataset: Dataset, path: Path, k: int | None) -> Dataset:
    if not (entries := _saved_entries(path)):
        raise UserError(f"{path} lists no shots.")
    images = {image_id for image_id, _, _ in entries}
    objects = {
        (record["image_id"], class_key(annotation["name"]), _key(_box(annotation))): annotation
        for record in dataset.records
        if record["image_id"] in images
        for annotation in reversed(record["annotations"])
    }
    shots = []
    for image_id, name, box in entries:
        if (annotation := objects.get((image_id, class_key(name), _key(box)))) is None:
            raise UserError(
                f"{path} has a {name} at {list(box)} in the image {image_id}, which is not in "
                f"{dataset.source}. Use the labels that the shots came from, or draw new shots."
            )
        shots.append(_Shot(image_id, annotation))
    most = max(Counter(name for _, name, _ in entries).values())
    if k is not None and most != k:
        raise UserError(f"{path} holds {most} shots a class, not {k}. Leave --shots out.")
    unlisted = set(dataset.classes) - {shot.annotation["name"] for shot in shots}
    return _keep_only(without_classes(dataset, unlisted), shots, f"shots in {path}")


def _key(box: Iterable[float]) -> tuple[float, ...]:
    """Saved lists may have -1 for a VOC box that starts at the image's edge."""
    return tuple(max(value, 0) for value in box)


def _saved_entries(path: Path) -> list[tuple[str, str, tuple[float, ...]]]:
    saved: Any = parse_file(path, read_json)
    try:
        if saved["format"] != FORMAT_VERSION:
            raise UserError(
                f"{path} is a shot list of format {saved['format']}, and this version of fsdet "
                f"reads format {FORMAT_VERSION}. Upgrade fsdet."
            )
        return [
            (str(shot["image"]), str(shot["class"]), tuple(map(float, shot["box"])))
            for shot in saved["shots"]
        ]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise UserError(f"{path} is not a shot list. Pass the shots.json of a run.") from error
