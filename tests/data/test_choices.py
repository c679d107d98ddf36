"""--class, --class-field, --coverage and background, in files and in arrays."""

import numpy as np
import pytest

from fsdet.data.in_memory import dataset_from_boxes
from fsdet.data.inspection import inspect_dataset
from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from tests.data.one_ship import ORIENTED, UPRIGHT, YOLO_LINE
from tests.data.samples import DIAMOND, coco, objects, only_object, write, write_image, write_voc


def table(header, *rows):
    lines = [f"{row},{at},0,9,9" for at, row in enumerate(rows)]
    return "a.csv", "\n".join([f"{header},xmin,ymin,xmax,ymax", *lines])


def names(dataset):
    return [name for _, name, _ in objects(dataset)]


@pytest.mark.parametrize("format", UPRIGHT | ORIENTED)
def test_one_name_for_every_object(load, format):
    dataset = load(*(UPRIGHT | ORIENTED)[format], class_name=" oil  rig", coverage="partial")
    assert (dataset.classes, names(dataset), dataset.coverage) == (
        ("oil rig",),
        ["oil rig"],
        "partial",
    )


def test_yolo_needs_no_names_when_one_is_given(tmp_path):
    write_image(tmp_path / "a.png")
    assert load_dataset(write(tmp_path / "a.txt", YOLO_LINE), "train", class_name="x").classes == (
        "x",
    )


@pytest.mark.parametrize("class_name", [None, "boat"])
def test_background_is_no_class_and_its_image_stays(tmp_path, class_name):
    write_voc(tmp_path, {"a": ["Background", "ship"], "b": ["background"], "c": ["ship"]})
    dataset = load_dataset(tmp_path, "train", class_name=class_name)
    a, b, c = dataset.records
    assert (dataset.classes, dataset.problems) == ((class_name or "ship",), [])
    assert a["background"] == b["background"] == [[10, 20, 50, 60]] and "background" not in c
    assert ([item["id"] for item in a["annotations"]], b["annotations"]) == ([1], [])
    assert "Boxes of background: 2" in inspect_dataset(dataset).to_text()


def test_a_class_can_be_renamed_to_background(load):
    dataset = load("a.json", coco(), rename={"ship": "background"})
    assert (dataset.classes, dataset.category_ids) == (("tank",), {3: "tank"})
    assert dataset.records[0]["background"] == [[10, 20, 50, 60]]


def test_any_column_may_say_background_under_one_name(load):
    dataset = load(*table("note,by", ",ann", "BACKGROUND,bo"), class_name="ship")
    assert (names(dataset), dataset.records[0]["background"]) == (["ship"], [[1, 0, 9, 9]])


@pytest.mark.parametrize(
    ("file", "field", "expected"),
    [
        (table("Name,Class", "Aurora,ship"), None, "ship"),
        (table("class,type", ",ship"), None, "ship"),
        (table("class,label", "ship,ship"), None, "ship"),
        (table("class,Hull Form", "ship,mono"), "hull form", "mono"),
    ],
)
def test_the_column_of_classes(load, file, field, expected):
    assert names(load(*file, class_field=field)) == [expected]


@pytest.mark.parametrize(
    ("file", "options", "message"),
    [
        (
            table("class,label", "1,ship"),
            {},
            r"'class' or 'label'.*one of: class \(1\), label \(ship\)",
        ),
        (table("by,note", "ann,"), {}, r"no filled column.*--class NAME.*one of: by \(ann\)\.$"),
        (table("by", "ann"), {"class_field": "kind"}, "no column 'kind'"),
        (table("by", "ann", ""), {"class_field": "by"}, "empty for 1 of 2"),
        (table("class", "ship"), {"layer": "a"}, "has no layers"),
        (UPRIGHT["VOC"], {"class_field": "name"}, r"\(VOC\) has no columns"),
        (UPRIGHT["VOC"], {"class_name": " "}, "is empty"),
        (UPRIGHT["VOC"], {"coverage": "some"}, "partial or complete"),
    ],
)
def test_an_unclear_choice_stops_with_the_options(load, file, options, message):
    with pytest.raises(UserError, match=message):
        load(*file, **options)


def test_arrays_give_the_same_records_as_files(load, tmp_path):
    for boxes in ("upright", "oriented"):
        expected = load(*UPRIGHT["VOC"], boxes=boxes).records
        given = dataset_from_boxes(
            tmp_path / "a.jpg", np.array([[10, 20, 50, 60]]), "ship", boxes=boxes
        )
        assert (given.records, given.classes, given.boxes) == (expected, ("ship",), boxes)
    corners = np.reshape(DIAMOND * 2, (2, 4, 2))
    given = dataset_from_boxes(
        tmp_path / "a.jpg", corners, ["ship", "background"], boxes="oriented"
    )
    assert only_object(given)["polygon"] == DIAMOND and "hull_only" not in only_object(given)
    assert given.records[0]["background"] == [[10, 10, 50, 50]]


@pytest.mark.parametrize(
    ("shapes", "given_names", "cause"),
    [
        ([1, 2, 3, 4], "ship", r"not \(4,\)"),
        ([[1, 2, 3, 4], [1]], "ship", "not an array of numbers"),
        ([[1, 2, 3, 4]], ["a", "b"], "as many names"),
        ([[1, 2, 3, np.nan]], "ship", "not a finite"),
        ([[50, 50, 10, 10]], "ship", "box 0 has no area"),
    ],
)
def test_wrong_arrays_are_refused(tmp_path, shapes, given_names, cause):
    with pytest.raises(UserError, match=cause):
        dataset_from_boxes(write_image(tmp_path / "a.png"), shapes, given_names)
