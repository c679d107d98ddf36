"""Both ways between our datasets and Detectron2's `DatasetCatalog`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from fsdet.data.formats.base import ImageLabels
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import numbers
from fsdet.data.gathering import keep_box_kind, lengthen_shared_ids
from fsdet.data.names import class_key
from fsdet.data.records import Annotation, BoxKindName, Dataset, Record
from fsdet.data.registered import RegisteredName, parse_name, read_registered
from fsdet.data.spelling import unify_spellings
from fsdet.data.subsets import Purpose
from fsdet.errors import UserError
from fsdet.geometry.oriented import to_polygons


def register(name: str, classes: Sequence[str] = ()) -> None:
    """Put a benchmark's name into the catalogs. Its files are read when it is first asked for.

    Detectron2 matches classes by number. They are numbered as a model's `classes`, where those
    are given, and else as surgery leaves them: the base classes, then the novel ones.
    """
    if is_users(name):
        if classes:
            raise UserError(f"{name} is your own. Number its classes where you register it.")
        return
    if name in DatasetCatalog and not classes:
        return
    if not (parsed := parse_name(name)):
        raise UserError(f"{name} is not the name of a benchmark, such as dior_trainval_base1.")
    # A class keeps its first place, and takes the benchmark's spelling.
    numbered = list({class_key(item): item for item in (*classes, *parsed.classes)}.values())
    if name in DatasetCatalog:
        DatasetCatalog.remove(name)
        MetadataCatalog.remove(name)
    DatasetCatalog.register(name, lambda: _to_detectron2(parsed, numbered))
    MetadataCatalog.get(name).set(
        thing_classes=numbered,
        base_classes=[item for item in parsed.classes if item not in parsed.novel],
        novel_classes=[item for item in parsed.classes if item in parsed.novel],
        is_fsdet_benchmark=True,
    )


def is_users(name: str) -> bool:
    """Whether someone other than `register` put this name into the catalog."""
    return name in DatasetCatalog and not MetadataCatalog.get(name).get("is_fsdet_benchmark")


def read(name: str, boxes: BoxKindName) -> Dataset:
    """A user's registered dataset, as our records."""
    entries = DatasetCatalog.get(name)  # first, since loaders such as COCO's fill in the metadata
    metadata = MetadataCatalog.get(name)
    if not (classes := metadata.get("thing_classes")):
        raise UserError(f"{name} has no class names. Set its `thing_classes` in MetadataCatalog.")
    records = []
    for position, entry in enumerate(entries):
        try:
            records.append(_record(entry, classes, boxes))
        except KeyError as error:
            raise UserError(f"{name}: record {position} lacks {error}.") from error
        except FileFault as fault:
            raise UserError(f"{name}: record {position}: {fault}.") from fault
    records = _merged_by_image(records)
    lengthen_shared_ids(records)
    keep_box_kind(records, boxes)
    positions = metadata.get("thing_dataset_id_to_contiguous_id", {})
    dataset = Dataset(
        source=f"{name} (DatasetCatalog)",
        records=records,
        classes=tuple(classes),
        boxes=boxes,
        novel=tuple(item for item in classes if item in metadata.get("novel_classes", ())),
        category_ids={key: classes[position] for key, position in positions.items()},
    )
    return unify_spellings(dataset, name)


def _to_detectron2(name: RegisteredName, classes: list[str]) -> list[dict[str, Any]]:
    purpose: Purpose = "eval" if name.is_for_scoring else "train"
    dataset = read_registered(name, purpose, None, None, name.benchmark.boxes)
    dataset.refuse_fatal_problems()
    positions = {item: position for position, item in enumerate(classes)}

    def numbered(annotation: Annotation) -> dict[str, Any]:
        # A crowd is all that COCO has for an object that is neither a hit nor a miss.
        is_crowd = annotation.get("ignore") or (annotation["difficult"] and name.is_for_scoring)
        return {
            **annotation,
            "category_id": positions[annotation["name"]],
            "bbox_mode": BoxMode.XYXY_ABS,
            "iscrowd": int(bool(is_crowd)),
        }

    return [
        {**record, "annotations": list(map(numbered, record["annotations"]))}
        for record in dataset.records
    ]


def _record(entry: dict[str, Any], classes: Sequence[str], boxes: BoxKindName) -> Record:
    labels = ImageLabels()
    labels.set_size(entry.get("width"), entry.get("height"))
    if isinstance(entry.get("image_id"), int):
        labels.coco_id = entry["image_id"]
    for item in entry.get("annotations", ()):
        if not 0 <= item["category_id"] < len(classes):
            raise FileFault(f"category_id {item['category_id']} is not in `thing_classes`")
        name, difficult = classes[item["category_id"]], bool(item.get("difficult"))
        if boxes == "oriented" and (polygon := _polygon(item)):
            labels.add_polygon(name, polygon, difficult)
        else:
            bbox = BoxMode.convert(numbers(item["bbox"]), item["bbox_mode"], BoxMode.XYXY_ABS)
            labels.add_box(name, numbers(bbox), difficult)
        if item.get("iscrowd"):
            labels.annotations[-1]["ignore"] = True
    return labels.to_record(Path(entry["file_name"]))


def _polygon(item: dict[str, Any]) -> list[float]:
    if "polygon" in item:
        return numbers(item["polygon"])
    if item["bbox_mode"] != BoxMode.XYWHA_ABS:
        return []
    box = torch.tensor([numbers(item["bbox"])], dtype=torch.float64)
    return to_polygons(box).flatten().tolist()


def _merged_by_image(records: list[Record]) -> list[Record]:
    """One record an image. FsDet's shot sets repeat the image for each of its objects."""
    merged: dict[str, Record] = {}
    for record in records:
        first = merged.setdefault(record["file_name"], record)
        if first is not record:
            for annotation in record["annotations"]:
                first["annotations"].append(annotation | {"id": len(first["annotations"])})
    return list(merged.values())
