"""What labelling tools and datasets really write."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_masks

from fsdet.data.inspection import inspect_dataset
from fsdet.data.loading import load_dataset
from fsdet.data.selection import class_counts
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.scoring import score
from tests.data.one_ship import UPRIGHT, YOLO_LINE
from tests.data.samples import (
    coco,
    ids,
    label_studio,
    objects,
    only_object,
    voc_object,
    write,
    write_image,
    xml,
)
from tests.data.test_drawn_shapes import TURNED, distance

SHIP = (10, 20, 50, 60)


def test_cvats_voc_counts_from_0_and_turns(load):
    turn = "<attributes><attribute><name>rotation</name><value>{}</value></attribute></attributes>"
    text = xml(voc_object(box=(70, 40, 130, 60), extra=turn.format(30.0)))
    assert distance(only_object(load("a.xml", text, boxes="oriented"))["polygon"], TURNED) < 1e-3
    text = xml(voc_object(box=SHIP, extra=turn.format(0.0)))
    assert objects(load("a.xml", text)) == [("a", "ship", SHIP)]


def test_a_voc_box_at_the_edge_starts_at_0(load):
    assert only_object(load("a.xml", xml(voc_object(box=(0, 1, 9, 9)))))["bbox"] == [0, 0, 9, 9]


def test_cvats_masks_are_objects_and_cocos_crowds_are_not(load):
    mask = np.zeros((100, 200), np.uint8, order="F")
    mask[20:60, 10:50] = 1
    runs = {"counts": coco_masks.encode(mask)["counts"].decode(), "size": [100, 200]}
    box = {"image_id": 0, "category_id": 7, "bbox": [100, 20, 40, 40]}
    crowd = box | {"category_id": 3, "bbox": [10, 20, 40, 40], "segmentation": runs, "iscrowd": 1}
    cvats = crowd | {"attributes": {"occluded": False, "rotation": 30}}
    dataset = load("a.json", coco(annotations=[box, cvats]))
    assert class_counts(dataset) == {"tank": 1, "ship": 1} and objects(dataset)[1][2] == SHIP
    assert class_counts(load("a.json", coco(annotations=[crowd])))["tank"] == 1

    inspection = inspect_dataset(load("a.json", coco(annotations=[box, crowd])))
    assert (inspection.classes, inspection.ignored) == ({"tank": 0, "ship": 1}, 1)
    assert inspection.problems[0].message.endswith("will not train: tank")


def test_detectron2s_corner_mode(load):
    entry = {"image_id": 0, "category_id": 7, "bbox": SHIP, "bbox_mode": 0}
    assert objects(load("a.json", coco(annotations=[entry]))) == [("a", "ship", SHIP)]


def test_a_score_is_no_part_of_a_dota_class(load):
    assert load("a.txt", "30 10 50 30 30 50 10 30 ship 0.93").classes == ("ship",)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("0.xml", xml(voc_object("2", (0, 20.5, 50, 60)))),
        ("0.txt", "2 0 0 0 0.00 20.50 50.00 60.00 0 0 0 0 0 0 0\n"),
    ],
)
@pytest.mark.parametrize(
    ("side_file", "prefix"),
    [("esri_model_definition.emd", ""), ("esri_accumulated_stats.json", "Class")],
)
def test_arcgis_names_its_classes_in_a_side_file(tmp_path, name, text, side_file, prefix):
    classes = [{f"{prefix}Value": n, f"{prefix}Name": c} for n, c in ((1, "Yawl"), (2, "Ferry"))]
    write(tmp_path / side_file, json.dumps({"Classes": classes}))
    write(tmp_path / "map.txt", f"images\\0.tif  labels\\{name}\n")
    write(tmp_path / "labels" / name, text)
    write_image(tmp_path / "images" / "0.tif")
    dataset = load_dataset(tmp_path, "train")
    assert (dataset.classes, dataset.problems) == (("Yawl", "Ferry"), [])
    assert objects(dataset) == [("0", "Ferry", (0, 20.5, 50, 60))]


def test_label_studio_turns_a_rectangle_about_its_first_corner(load):
    x, y = (TURNED[TURNED[:, 1].argmin()] / (2, 1)).tolist()
    value = {"x": x, "y": y, "width": 30, "height": 20, "rotation": 30, "rectanglelabels": ["ship"]}
    ellipse = {"x": 50, "y": 50, "radiusX": 15, "radiusY": 10, "ellipselabels": ["ship"]}
    polygon = {"points": (TURNED / (2, 1)).tolist(), "polygonlabels": ["ship"]}
    short = {"image": "/data/local-files/?d=x/a.jpg", "label": [value | {"original_width": 200}]}
    for text in [*map(label_studio, (value, ellipse | {"rotation": 30}, polygon)), [short]]:
        text = text if isinstance(text, str) else json.dumps(text)
        ship = only_object(load("project.json", text, boxes="oriented"))
        assert distance(ship["polygon"], TURNED) < 1e-3


def test_label_studios_skipped_tasks_are_not_empty_images(tmp_path):
    (task,) = json.loads(UPRIGHT["Label Studio"][1])
    (done,) = task["annotations"]
    empty, skipped = {"result": []}, {"result": [], "was_cancelled": True}
    versions = {"a": [done, skipped], "b": [skipped], "c": [], "d%201": [empty]}
    tasks = [
        {"id": name, "annotations": annotations, "data": {"image": f"s3://x/{name}.jpg?key=1"}}
        for name, annotations in versions.items()
    ]
    dataset = load_dataset(write(tmp_path / "project.json", json.dumps(tasks)), "eval")
    assert (ids(dataset), objects(dataset)) == (["a", "d 1"], [("a", "ship", SHIP)])
    assert dataset.problems[0].message.endswith("left out: task b, task c")
    with pytest.raises(UserError, match="task 1: brush masks are not read"):
        load_dataset(write(tmp_path / "project.json", label_studio({"rle": [0]})), "train")


@pytest.mark.parametrize("name", ["0a1b2c3d-a.txt", "0a1b2c3d__a.txt", "a.jpg.txt"])
def test_a_label_file_finds_its_image_under_a_tools_name(load, name):
    assert ids(load(name, YOLO_LINE)) == ["a"]


def test_a_column_of_splits_gives_subsets(load, tmp_path):
    rows = "a.jpg,ship,1,2,3,4,train\nb.jpg,ship,1,2,3,4,Validation"
    assert ids(load("boxes.csv", f"image,class,xmin,ymin,xmax,ymax,split\n{rows}")) == ["a"]
    assert ids(load_dataset(tmp_path, "eval")) == ["b"]


def test_visdrones_folders_and_classes(tmp_path):
    for name in ("train", "val", "test-dev"):
        folder = tmp_path / f"VisDrone2019-DET-{name}"
        write(folder / "annotations" / f"{name}1.txt", "10,20,40,40,1,4,0,1,\n0,0,9,9,0,11,0,0\n")
        write_image(folder / "images" / f"{name}1.jpg")
    assert ids(load_dataset(tmp_path, "train")) == ["train1", "val1"]
    dataset = load_dataset(tmp_path, "eval")
    assert objects(dataset)[0] == ("test-dev1", "car", SHIP) and dataset.problems == []
    assert (inspect_dataset(dataset).objects, inspect_dataset(dataset).ignored) == (1, 1)


@pytest.mark.parametrize("boxes", ["upright", "oriented"])
@pytest.mark.parametrize(
    "text",
    [
        "10,20,40,40,1,4,0,1\n100,0,100,100,0,0,0,0\n",
        "10.0,20.0,40.0,40.0,1.0,4.0,0.0,1.0\n100.0,0.0,100.0,100.0,0.0,11.0,0.0,0.0\n",
        "car 0 0 0 10 20 50 60 0 0 0 0 0 0 0\nDontCare -1 -1 -10 100 0 200 100" + " -1" * 7,
    ],
)
def test_a_detection_in_an_ignored_region_is_no_false_alarm(load, text, boxes):
    corners = np.array([[10, 20], [50, 20], [50, 60], [10, 60]])
    dataset = load("a.txt", text, boxes=boxes)
    for shift, expected in ((120, 100), (50, 50)):
        shapes = [corners + np.array([shift, 0]), corners]
        found = Detections.from_columns(["a"] * 2, ["car"] * 2, [0.9, 0.8], shapes)
        assert score(found, dataset).to_json()["AP50"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("data", "options", "counts"),
    [
        ("layer-image-path", {}, {"may": 12, "june": 12}),
        ("csv-map-coordinates", {}, {"a": 15, "b": 13}),
        ("exif-swapped-size", {"misfit": "scale"}, {"a": 15}),
        ("yolo-polygons", {}, {"503": 15, "508": 13}),
        ("yolo-confidence", {}, {"a": 15}),
        ("world-file-prj", {}, {"a": 15}),
        ("csv-wkt", {}, {"a": 15}),
    ],
)
def test_reported_files(real_data, data, options, counts):
    dataset = load_dataset(real_data / "reported" / data, "train", **options)
    assert {r["image_id"]: len(r["annotations"]) for r in dataset.records} == counts
    assert objects(dataset)[0][2] == pytest.approx((62, 445, 106, 497), abs=0.01)
    assert dataset.problems == []
