"""COCO JSON: one file for a whole set of images."""

import re
from pathlib import Path
from typing import Any

from fsdet.data.formats.base import ImageLabels, LabelFormat
from fsdet.data.formats.coco_shapes import add_shape, has_unexplained_angle, is_crowd
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.json_files import json_objects, read_json
from fsdet.data.formats.parsing import as_text, numbers
from fsdet.data.formats.shapes import refuse_radians
from fsdet.data.records import BoxKindName


class Coco(LabelFormat):
    name = "COCO"
    suffixes = (".json",)
    signature = re.compile(r'"(?:images|annotations|categories)"\s*:\s*\[')
    boxes = "upright"
    file_per_image = False

    def read(self, path: Path) -> list[ImageLabels]:
        content = read_json(path)
        names = _read_categories(json_objects(content, "categories"))
        images = _read_images(json_objects(content, "images"))
        for entry in content["images"]:
            if place := as_text(entry.get("path")):
                images[_id(entry, "id")].image = self.images.at(path, place)
        annotations = json_objects(content, "annotations") if "annotations" in content else []
        used = _add_objects(annotations, images, names, self.choices.boxes)

        # Some exporters list the classes' common parent as a category of its own.
        parents = {str(entry.get("supercategory")) for entry in content["categories"]}
        names = {key: name for key, name in names.items() if key in used or name not in parents}
        self.classes += names.values()
        self.category_ids |= {key: name for key, name in names.items() if isinstance(key, int)}
        return list({image.image_name: image for image in images.values()}.values())


def _id(entry: dict[str, Any], key: str) -> int | str:
    """An id, the same whether written 7, 7.0 or "7". Some tools use names as ids."""
    if type(value := entry.get(key)) is int:
        return value
    if value is None:
        raise FileFault(f'an entry has no "{key}"')
    text = as_text(value).removesuffix(".0")
    return int(text) if re.fullmatch(r"-?\d{1,30}", text) else text


def _name(entry: dict[str, Any], key: str) -> str:
    if not (name := as_text(entry.get(key))):
        raise FileFault(f'the entry with id {as_text(entry.get("id"))} has no "{key}"')
    return name


def _read_categories(entries: list[dict[str, Any]]) -> dict[int | str, str]:
    names: dict[int | str, str] = {}
    for entry in entries:
        key, name = _id(entry, "id"), _name(entry, "name")
        if names.setdefault(key, name) != name:
            raise FileFault(f"categories {names[key]!r} and {name!r} share the id {key}")
    return dict(sorted(names.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def _read_images(entries: list[dict[str, Any]]) -> dict[int | str, ImageLabels]:
    """The images by id. Entries for one file share their labels."""
    by_name: dict[str, ImageLabels] = {}
    by_id: dict[int | str, ImageLabels] = {}
    for entry in entries:
        key, name = _id(entry, "id"), _name(entry, "file_name")
        coco_id = key if isinstance(key, int) else None
        image = by_name.setdefault(name, ImageLabels(name, coco_id=coco_id))
        image.set_size(entry.get("width"), entry.get("height"))
        if by_id.setdefault(key, image) is not image:
            raise FileFault(f"images {by_id[key].image_name!r} and {name!r} share the id {key}")
    return by_id


def _add_objects(
    entries: list[dict[str, Any]],
    images: dict[int | str, ImageLabels],
    names: dict[int | str, str],
    boxes: BoxKindName,
) -> set[int | str]:
    """Give each image its objects, and return the ids of the categories that have any."""
    used, angles = set(), []
    only_masks = all(e.get("iscrowd") and isinstance(e.get("segmentation"), dict) for e in entries)
    for position, entry in enumerate(entries, 1):
        try:
            image_id, category_id = _id(entry, "image_id"), _id(entry, "category_id")
            if image_id not in images:
                raise FileFault(f"no image has the id {image_id}")
            if category_id not in names:
                raise FileFault(f"no category has the id {category_id}")
            crowd = is_crowd(entry, only_masks)
            shape_kind = "upright" if crowd else boxes
            annotation = add_shape(images[image_id], names[category_id], entry, shape_kind)
            if crowd:
                annotation["ignore"] = True
        except FileFault as error:
            raise FileFault(f"annotation {as_text(entry.get('id', position))}: {error}") from error
        used.add(category_id)
        if "polygon" in annotation and has_unexplained_angle(entry):
            angles.append(entry["bbox"][4])
        entry.clear()  # so that the objects take the memory that their entries had
    refuse_radians(numbers(angles), 'give the corners as "segmentation"')
    return used
