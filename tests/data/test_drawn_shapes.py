"""The shapes of labelling tools, against OpenCV, Shapely and pycocotools."""

import math

import cv2
import numpy as np
import pytest
import shapely
from pycocotools import mask as coco_masks

from fsdet.data.formats.masks import run_outline, unpack_runs
from fsdet.data.formats.shapes import four_corners
from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from tests.data.one_ship import UPRIGHT
from tests.data.samples import (
    DIAMOND,
    coco,
    cvat,
    cvat_shape,
    ids,
    labelme,
    labelme_shape,
    objects,
    only_object,
    rolabelimg_object,
    voc_object,
    write,
    write_image,
    xml,
)

# 60 x 20 about (100, 50), turned 30 degrees clockwise on screen, which is OpenCV's sense.
TURNED = cv2.boxPoints(((100, 50), (60, 20), 30))
OCTAGON = [20, 10, 40, 10, 50, 20, 50, 40, 40, 50, 20, 50, 10, 40, 10, 20]


def coco_object(**fields):
    return "labels.json", coco(annotations=[{"image_id": 0, "category_id": 7} | fields])


def distance(polygon, corners):
    shapes = (shapely.Polygon(np.reshape(points, (4, 2))) for points in (polygon, corners))
    return shapely.hausdorff_distance(*shapes)


@pytest.mark.parametrize(
    "file",
    [
        ("a.xml", xml(rolabelimg_object(box=(100, 50, 60, 20, math.pi / 6)))),
        ("a.xml", cvat(cvat_shape(xtl=70, ytl=40, xbr=130, ybr=60, rotation=30))),
        ("a.xml", cvat(cvat_shape("ellipse", cx=100, cy=50, rx=30, ry=10, rotation=30))),
        ("a.json", labelme(labelme_shape("rotation", TURNED.ravel().tolist()))),
        ("a.csv", "label,cx,cy,w,h,angle\nship,100,50,60,20,-30"),
        coco_object(bbox=[100, 50, 60, 20, -30]),
        coco_object(bbox=[70, 40, 60, 20], attributes={"rotation": 30.0}),
        coco_object(bbox=[70, 40, 60, 20, -0.52], segmentation=TURNED.tolist()),
        coco_object(
            segmentation=[[*TURNED[:2].ravel().tolist(), 100, 50], TURNED[2:].ravel().tolist()]
        ),
    ],
)
def test_each_tools_angle_turns_the_right_way(load, file):
    ship = only_object(load(*file, boxes="oriented"))
    assert distance(ship["polygon"], TURNED) < 1e-3 and "hull_only" not in ship


def test_detectron2s_five_numbers_need_no_guess_where_they_say_so(load):
    file = coco_object(bbox=[100, 50, 60, 20, 2], bbox_mode=4)
    polygon = only_object(load(*file, boxes="oriented"))["polygon"]
    assert distance(polygon, cv2.boxPoints(((100, 50), (60, 20), -2))) < 1e-3


@pytest.mark.parametrize(
    ("file", "hull_only"),
    [
        (("a.xml", xml(rolabelimg_object(box=(30, 40, 40, 40, 0)))), False),
        (("a.txt", "10 20 50 20 50 60 10 60 ship 0"), False),
        (("a.xml", cvat(cvat_shape(xtl=10, ytl=20, xbr=50, ybr=60, rotation="0.00"))), True),
        (("a.json", labelme(labelme_shape("polygon", [10, 20, 10, 60, 50, 60, 50, 20]))), True),
        (("a.json", labelme(labelme_shape("circle", [30, 40, 42, 56]))), True),
        (coco_object(bbox=[10, 20, 40, 40], segmentation=[[10, 20, 50, 20, 50, 60, 10, 60]]), True),
    ],
)
def test_only_a_format_that_states_an_angle_gives_an_angle_of_0(load, file, hull_only):
    ship = only_object(load(*file, boxes="oriented"))
    assert distance(ship["polygon"], [10, 20, 50, 20, 50, 60, 10, 60]) < 1e-9
    assert ship.get("hull_only", False) == hull_only
    assert only_object(load(*file)).keys() == {"id", "name", "bbox", "difficult"}


def test_rolabelimg_mixes_both_kinds_whichever_file_comes_first(tmp_path):
    write(tmp_path / "a.xml", xml(voc_object()))
    write(tmp_path / "b.xml", xml(rolabelimg_object(), voc_object()))
    records = load_dataset(tmp_path, "train", boxes="oriented").records
    assert [["hull_only" in a for a in r["annotations"]] for r in records] == [
        [True],
        [False, True],
    ]


def test_an_upright_box_hugs_the_shape_and_not_its_rectangle(load):
    ellipse = cvat_shape("ellipse", cx=100, cy=50, rx=30, ry=10, rotation=30)
    outline = cv2.ellipse2Poly((10_000, 5_000), (3_000, 1_000), 30, 0, 360, 1) / 100
    expected = [*outline.min(axis=0), *outline.max(axis=0)]
    assert only_object(load("a.xml", cvat(ellipse)))["bbox"] == pytest.approx(expected, abs=0.05)


def test_the_least_rectangle_is_opencvs():
    random = np.random.default_rng(0)
    for _ in range(200):
        points = random.uniform(0, 50, (random.choice([3, 5, 30]), 2)).astype(np.float32)
        corners = np.reshape(
            four_corners((points.astype(float) + 150_000).ravel().tolist()), (4, 2)
        )
        rectangle = shapely.Polygon(corners - 150_000)
        assert rectangle.area == pytest.approx(math.prod(cv2.minAreaRect(points)[1]), rel=1e-3)
        assert rectangle.buffer(1e-6).contains(shapely.multipoints(points))


def test_run_lengths_give_the_hull_of_pycocotools_mask():
    random = np.random.default_rng(0)
    for _ in range(200):
        height, width = random.integers(1, 40, 2)
        ends = np.sort(random.choice(height * width + 1, 2 * random.integers(1, 5)))
        inside = np.searchsorted(ends, np.arange(height * width), side="right") % 2
        mask = inside.astype(np.uint8).reshape(width, height).T
        runs = unpack_runs(coco_masks.encode(mask)["counts"].decode())
        y, x = np.nonzero(mask)
        expected = shapely.union_all(shapely.box(y, x, y + 1, x + 1)).convex_hull
        assert shapely.MultiPoint(run_outline(runs, height)).convex_hull.equals(expected)


def test_masks_of_coco_and_cvat_agree(load):
    mask = cv2.fillPoly(np.zeros((100, 200), np.uint8), [np.round(TURNED - 0.5).astype(int)], 1)
    counts = coco_masks.encode(np.asfortranarray(mask))["counts"].decode()
    file = coco_object(segmentation={"counts": counts, "size": [100, 200]})
    from_coco = only_object(load(*file, boxes="oriented"))

    changes = np.flatnonzero(np.diff(mask[20:, 60:].ravel(), prepend=0, append=2))
    runs = ", ".join(map(str, np.diff(changes, prepend=0)))
    shape = cvat_shape("mask", rle=runs, left=60, top=20, width=140, height=80)
    from_cvat = load("a.xml", cvat(shape), boxes="oriented", subset="all")
    assert "CVAT" in from_cvat.source
    assert distance(only_object(from_cvat)["polygon"], from_coco["polygon"]) < 1e-6
    assert distance(from_coco["polygon"], TURNED) < 2


def test_labelme_joins_a_group_and_reports_points(load):
    parts = [labelme_shape("polygon", OCTAGON[at : at + 8], group_id=0) for at in (0, 8)]
    text = labelme(parts[0], labelme_shape("point", [1, 2]), parts[1])
    dataset = load("a.json", text)
    assert objects(dataset) == [("a", "ship", (10, 10, 50, 50))]
    assert dataset.problems[0].message == "shapes that are points or lines are left out: 2"


def test_a_whole_set_exported_among_single_files_is_left_out(load, tmp_path):
    write(tmp_path / "export.json", coco())
    dataset = load(*UPRIGHT["LabelMe"])
    assert len(objects(dataset)) == 1 and "holds COCO" in dataset.problems[0].message


def test_a_cvat_project_finds_each_subsets_image_and_reports_lines(tmp_path):
    shapes = cvat_shape() + cvat_shape("polyline", points="1,2;3,4") + "<tag label='day'/>"
    images = [f'<image name="a.jpg" subset="{name}">{shapes}</image>' for name in ("Train", "Test")]
    write(tmp_path / "annotations.xml", f"<annotations>{''.join(images)}</annotations>")
    for name in ("Train", "Test"):
        write_image(tmp_path / "images" / name / "a.jpg")
    dataset = load_dataset(tmp_path, "inspect")
    assert ids(dataset) == ["Train/a.jpg", "Test/a.jpg"]
    assert "<polyline> on line 2" in dataset.problems[0].message
    for purpose, name in (("train", "Train"), ("eval", "Test")):
        (record,) = load_dataset(tmp_path, purpose).records
        assert record["file_name"] == str(tmp_path / "images" / name / "a.jpg")


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (coco_object(bbox=[100, 50, 60, 20, 0.52]), "may be radians"),
        (coco_object(), 'neither a "bbox"'),
        (coco_object(segmentation=[[1, 2, 3]]), "pairs of x and y"),
        (coco_object(segmentation={"counts": "~", "size": [9, 9]}), "compressed runs"),
        (coco_object(segmentation={"counts": [0, 10**17], "size": [9, 9]}), "within 10,000,000"),
        (("a.json", labelme(labelme_shape("cuboid", DIAMOND))), "shape 1: a 'cuboid' of 4 points"),
        (("a.json", labelme(labelme_shape("polygon", DIAMOND, label=None))), "no class name"),
        (("a.xml", cvat(cvat_shape(xtl=1))), "<box> on line 5: ytl is missing"),
        (("a.xml", cvat(cvat_shape("polygon", points="1,5,2,5;3,4"))), "x,y;x,y"),
        (("a.xml", "<annotations><track/></annotations>"), "CVAT for images"),
        (("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]>' + cvat(cvat_shape(label="&e;"))), "DOCTYPE"),
    ],
)
def test_a_broken_shape_is_named_with_its_cause(load, tmp_path, file, cause):
    with pytest.raises(UserError) as error:
        load(*file)
    assert str(error.value).startswith(str(tmp_path / file[0])) and cause in str(error.value)
