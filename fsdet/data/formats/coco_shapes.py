"""The ways in which a COCO annotation gives an object's shape."""

from typing import Any

from fsdet.data.formats.base import ImageLabels
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.masks import run_outline, unpack_runs
from fsdet.data.formats.parsing import flag, numbers, whole_numbers
from fsdet.data.formats.shapes import turned_corners
from fsdet.data.records import Annotation, BoxKindName

_XYXY_ABS, _XYWHA_ABS = 0, 4  # of Detectron2's BoxMode


def add_shape(
    labels: ImageLabels, name: str, entry: dict[str, Any], boxes: BoxKindName
) -> Annotation:
    bbox, difficult = entry.get("bbox") or [], flag(entry.get("difficult"))
    if not isinstance(bbox, list) or len(bbox) not in (0, 4, 5):
        raise FileFault('"bbox" must be [x, y, width, height], or [cx, cy, width, height, angle]')
    if len(bbox) != 4:
        # Tools disagree on what five numbers mean, and an outline beside them leaves no doubt.
        if outline := _outline(entry):
            annotation = labels.add_outline(name, outline, difficult)
            if bbox:
                annotation.pop("hull_only", None)
                labels.turned += 1
            return annotation
        if not bbox:
            raise FileFault('it has neither a "bbox" nor a "segmentation"')
        return labels.add_polygon(name, turned_corners(*numbers(bbox)), difficult)

    x, y, width, height = numbers(bbox)
    is_corners = entry.get("bbox_mode") == _XYXY_ABS
    bbox = [x, y, width, height] if is_corners else [x, y, x + width, y + height]
    attributes = entry.get("attributes")  # where CVAT exports a rotation
    is_mask = isinstance(entry.get("segmentation"), dict)  # whose pixels are turned already
    if isinstance(attributes, dict) and attributes.get("rotation") and not is_mask:
        (clockwise,) = numbers([attributes["rotation"]])
        return labels.add_turned_box(name, bbox, clockwise, difficult)
    if boxes == "oriented" and (outline := _outline(entry)):
        annotation = labels.add_outline(name, outline, difficult)
        annotation["bbox"] = bbox
        return annotation
    return labels.add_box(name, bbox, difficult)


def is_crowd(entry: dict[str, Any], only_masks: bool) -> bool:
    """CVAT sets `iscrowd` on every mask, and means only that it is one.

    Its `occluded` attribute gives it away, and so does a file of nothing but such masks.
    """
    if not flag(entry.get("iscrowd")):
        return False
    if not isinstance(entry.get("segmentation"), dict):
        return True
    attributes = entry.get("attributes")
    if isinstance(attributes, dict) and "occluded" in attributes:
        return flag(attributes.get("iscrowd"))  # an attribute that the project has added
    return not only_masks


def has_unexplained_angle(entry: dict[str, Any]) -> bool:
    """Whether the box has a fifth number whose meaning nothing else in the file bears out."""
    return (
        len(entry.get("bbox") or ()) == 5
        and not entry.get("segmentation")
        and entry.get("bbox_mode") != _XYWHA_ABS
    )


def _outline(entry: dict[str, Any]) -> list[float]:
    segmentation = entry.get("segmentation") or []
    if isinstance(segmentation, dict):
        return _mask_outline(segmentation.get("counts"), segmentation.get("size"))
    if not isinstance(segmentation, list):
        raise FileFault('"segmentation" must be a list of polygons, or a run-length mask')
    parts = (part if isinstance(part, list) else [part] for part in segmentation)
    return numbers([value for part in parts for value in part])


def _mask_outline(counts: Any, size: Any) -> list[float]:
    if not isinstance(counts, str | list) or not isinstance(size, list) or len(size) != 2:
        raise FileFault('a run-length mask needs "counts" and "size": [height, width]')
    runs = unpack_runs(counts) if isinstance(counts, str) else whole_numbers(counts)
    height, _ = whole_numbers(size)
    return numbers([value for y, x in run_outline(runs, height) for value in (x, y)])
