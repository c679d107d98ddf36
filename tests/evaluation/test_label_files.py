import json

import numpy as np
import pytest
from pycocotools.coco import COCO

from fsdet.data.loading import load_dataset
from fsdet.data.names import class_key
from fsdet.data.polygons import box_corners, object_polygons
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.label_files import LABEL_FORMATS, write_labels
from fsdet.evaluation.results import write_results
from tests.data.samples import DIAMOND, write_image

CLASSES = ["unseen", "Boeing 737", "no", "échelle"]
SIZES = {"in/test.png": (200, 100), "in/b/test.png": (90, 120), "in/côte 1.jpg": (64, 64)}


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [write_image(tmp_path / name, size) for name, size in SIZES.items()]


def detections(boxes):
    polygons = (
        np.reshape(DIAMOND, (4, 2)) if boxes == "oriented" else box_corners([3, 4, 50, 60])[0]
    )
    names = ["in/test.png", "in/test.png", "in/b/test.png"]
    shifted = [polygons + shift for shift in (0, 20.25, -12)]
    return Detections.from_columns(names, CLASSES[1:], [0.9, 0.8, 0.7], shifted)


def assert_read_back(out, found, images, boxes):
    dataset = load_dataset(out, "train", boxes=boxes)
    assert dataset.problems == [] and len(dataset.records) == len(images)
    for name, image in zip(SIZES, images, strict=False):
        (record,) = [r for r in dataset.records if image.samefile(r["file_name"])]
        expected, objects = found[found.images == name], record["annotations"]
        assert (record["width"], record["height"]) == SIZES[name]
        assert [class_key(o["name"]) for o in objects] == list(map(class_key, expected.classes))
        assert object_polygons(objects, boxes) == pytest.approx(expected.polygons, abs=1e-3)
        assert not any(item.get("hull_only") for item in objects)


@pytest.mark.parametrize("boxes", ["upright", "oriented"])
@pytest.mark.parametrize("label_format", LABEL_FORMATS)
def test_written_labels_read_back_with_their_images(tmp_path, images, label_format, boxes):
    for _ in range(2):  # the second time over the first
        write_labels(detections(boxes), SIZES, CLASSES, boxes, label_format, tmp_path / "out")
    assert_read_back(tmp_path / "out", detections(boxes), images, boxes)


@pytest.mark.parametrize("boxes", ["upright", "oriented"])
@pytest.mark.parametrize("name", ["found.json", "out/found.json", "out/found.csv"])
def test_result_files_read_back_as_labels(tmp_path, images, name, boxes):
    write_results(detections(boxes), tmp_path / name)
    assert_read_back(tmp_path / name, detections(boxes), images[:2], boxes)
    record = load_dataset(tmp_path / name, "train", boxes="oriented").records[0]
    assert record["annotations"][0].get("hull_only", False) == (boxes == "upright")


def test_pycocotools_reads_the_coco_file(tmp_path, images):
    write_labels(detections("oriented"), SIZES, CLASSES, "oriented", "coco", tmp_path / "a.json")
    coco = COCO(tmp_path / "a.json")
    first = coco.anns[1]
    assert (coco.cats[first["category_id"]]["name"], first["area"]) == ("Boeing 737", 800)
    assert coco.annToMask(first).sum() == pytest.approx(800, rel=0.05)
    names = [
        image["file_name"] for image in json.loads((tmp_path / "a.json").read_text())["images"]
    ]
    assert names == ["test.png", "b/test.png", "côte 1.jpg"]


def test_images_that_are_already_in_place_are_left_alone(tmp_path):
    image = write_image(tmp_path / "images" / "a.png")
    other = write_image(tmp_path / "other" / "a.png", (5, 5))
    write_labels(Detections.from_rows([]), {image: (9, 9)}, ["a"], "upright", "yolo", tmp_path)
    with pytest.raises(UserError, match="would be read as those of"):
        write_labels(Detections.from_rows([]), {other: (5, 5)}, ["a"], "upright", "yolo", tmp_path)
    assert image.is_file() and not image.is_symlink()


def test_two_images_cannot_share_a_label_file(tmp_path):
    sizes = {"a.png": (9, 9), "a.jpg": (9, 9)}
    with pytest.raises(UserError, match="would share a label file"):
        write_labels(Detections.from_rows([]), sizes, ["a"], "upright", "yolo", tmp_path)
