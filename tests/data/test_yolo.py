"""YOLO datasets as Ultralytics reads them."""

import cv2
import numpy as np
import pytest

from fsdet.data.loading import has_only_turned_boxes, load_dataset
from fsdet.errors import UserError
from tests.data.one_ship import YOLO_LINE
from tests.data.samples import ids, objects, only_object, write, write_image
from tests.data.test_drawn_shapes import TURNED, distance

NAMES = "names: [tank, ship]\n"


def write_set(root, *names):
    for name in names:
        write_image(root / f"{name}.jpg")
        write(root / f"{name.replace('images', 'labels')}.txt", YOLO_LINE)


def row(points):
    return "1 " + " ".join(map(str, (np.reshape(points, (-1, 2)) / (200, 100)).ravel())) + "\n"


def test_the_named_yaml_gives_the_names_and_a_folder_its_data_yaml(tmp_path):
    write_set(tmp_path, "images/a")
    write(tmp_path / "coco.yaml", "names: [person, bicycle]")
    ships = write(tmp_path / "ships.yaml", NAMES)
    assert load_dataset(ships, "train").classes == ("tank", "ship")
    with pytest.raises(UserError, match="name different classes"):
        load_dataset(tmp_path, "train")
    ships.rename(tmp_path / "data.yaml")
    assert load_dataset(tmp_path, "train").classes == ("tank", "ship")


@pytest.mark.parametrize("by_folder", [False, True])
@pytest.mark.parametrize(
    "paths",
    [
        "train: [north/images, south/images]\nval: coast/images\ntest: # optional",
        "path: /stale\ntrain: [../north/images, ../south/images]\nval: ../coast/images\ntest: ../x",
        "train: [/content/set/north/images, 'D:\\set\\south\\images']\nvalidation: coast/images",
        "path: .\nTrain: fold1.txt\nValidation: lists/held.txt",
        "train: fold1.txt\nval: coast/images\ntest: coast/images",
    ],
)
def test_the_yamls_folders_and_lists_are_the_subsets(tmp_path, paths, by_folder):
    write_set(tmp_path, "north/images/a", "south/images/b", "coast/images/c", "old/images/d")
    write_image(tmp_path / "south" / "images" / "empty.jpg")
    lines = ["./north/images/a.jpg", "data/south/images/b.jpg", tmp_path / "south/images/empty.jpg"]
    write(tmp_path / "fold1.txt", "\n".join(map(str, lines)))
    write(tmp_path / "lists" / "held.txt", "coast/images/c.jpg")
    yaml = write(tmp_path / "data.yaml", f"{paths}\n{NAMES}")
    data = tmp_path if by_folder else yaml
    assert ids(load_dataset(data, "train")) == ["a", "b", "empty"]
    assert objects(load_dataset(data, "eval")) == [("c", "ship", pytest.approx((10, 20, 50, 60)))]


def test_a_yaml_leads_elsewhere_but_a_copied_folder_stays_itself(tmp_path):
    write_set(tmp_path / "first", "images/train/a")
    write_set(tmp_path / "copy", "images/train/b")
    text = f"path: {tmp_path / 'first'}\ntrain: images/train\n{NAMES}"
    assert ids(load_dataset(write(tmp_path / "copy" / "data.yaml", text), "train")) == ["a"]
    assert ids(load_dataset(tmp_path / "copy", "train")) == ["b"]


def test_a_listed_folder_that_is_missing_is_fatal(tmp_path):
    write_set(tmp_path, "north/images/a")
    yaml = write(tmp_path / "data.yaml", f"train: [north/images, south/images]\n{NAMES}")
    with pytest.raises(UserError, match="lists 'south/images', which does not exist"):
        load_dataset(yaml, "train")


def test_autosplits_lists_need_no_yaml(tmp_path):
    write_set(tmp_path, "images/a", "images/b")
    write(tmp_path / "classes.txt", "tank\nship")
    write(tmp_path / "autosplit_train.txt", "./images/a.jpg\n")
    write(tmp_path / "autosplit_val.txt", "./images/b.jpg\n")
    assert [ids(load_dataset(tmp_path, job)) for job in ("train", "eval")] == [["a"], ["b"]]


@pytest.mark.parametrize("confidence", ["", " 0.5"])
def test_a_polygons_rectangle_is_fitted_in_pixels(load, tmp_path, confidence):
    outline = np.insert(TURNED, 1, TURNED[:2].mean(axis=0), axis=0)
    ship = only_object(load("a.txt", row(outline).strip() + confidence, boxes="oriented"))
    assert distance(ship["polygon"], cv2.boxPoints(cv2.minAreaRect(outline))) < 1e-3
    assert not has_only_turned_boxes(tmp_path)


@pytest.mark.parametrize("boxes", ["upright", "oriented"])
def test_no_subset_is_lost_for_the_kind_of_its_first_row(tmp_path, boxes):
    write_set(tmp_path, "images/train/a", "images/val/b")
    write(tmp_path / "labels" / "val" / "b.txt", row(TURNED) + YOLO_LINE)
    assert len(objects(load_dataset(tmp_path, "inspect", class_name="ship", boxes=boxes))) == 3


def test_keypoints_are_not_taken_for_a_polygon(load, tmp_path):
    write(tmp_path / "data.yaml", f"kpt_shape: [2, 2]\n{NAMES}")
    ship = only_object(load("a.txt", YOLO_LINE.strip() + " 0.1 0.3 0.2 0.5"))
    assert ship["bbox"] == pytest.approx([10, 20, 50, 60])


def test_an_angle_is_not_taken_for_a_confidence(load):
    with pytest.raises(UserError, match=r"1\.57, is no confidence"):
        load("a.txt", YOLO_LINE.strip() + " 1.57")
