import pytest

from fsdet.data.formats import base, parsing
from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from tests.data.one_ship import DOTA_LINE, ORIENTED, UPRIGHT, YOLO_LINE
from tests.data.samples import (
    DIAMOND,
    coco,
    fair1m_object,
    ids,
    objects,
    only_object,
    voc_object,
    write,
    write_image,
    xml,
)

SAVED_AS = {
    "clean": lambda name, text: (name, text),
    "windows": lambda name, text: (name.upper(), "\ufeff" + text.replace("\n", "\r\n")),
    "old mac": lambda name, text: (name, text.replace("\n", "\r")),
    "blank lines": lambda name, text: (name, "\n" + text.replace("\n", "\n \n")),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("format", UPRIGHT | ORIENTED)
def test_every_format_gives_the_same_ship(load, tmp_path, format, saved_as):
    oriented = format in ORIENTED
    name, text = SAVED_AS[saved_as](*(UPRIGHT | ORIENTED)[format])
    dataset = load(name, text, boxes="oriented" if oriented else None)

    (record,), ship = dataset.records, only_object(dataset)
    assert f"({format.partition(':')[0]}, all)" in dataset.source
    assert record["file_name"] == str(tmp_path / "a.jpg")
    assert (record["width"], record["height"]) == (200, 100)
    assert (ship["name"], ship["difficult"], dataset.problems) == ("ship", False, [])
    assert ship["bbox"] == pytest.approx([10, 10, 50, 50] if oriented else [10, 20, 50, 60])
    assert ship.get("polygon") == (pytest.approx(DIAMOND) if oriented else None)
    assert "hull_only" not in ship and dataset.coverage == "complete"


def test_oriented_labels_give_hulls_by_default(load):
    ship = only_object(load("a.txt", DOTA_LINE))
    assert ship == {"id": 0, "name": "ship", "bbox": [10, 10, 50, 50], "difficult": False}


@pytest.mark.parametrize("format", UPRIGHT)
def test_upright_labels_give_an_oriented_model_only_the_hull(load, format):
    ship = only_object(load(*UPRIGHT[format], boxes="oriented"))
    assert ship["hull_only"] and ship["polygon"] == pytest.approx([10, 20, 50, 20, 50, 60, 10, 60])


@pytest.mark.parametrize(
    ("line", "name", "difficult"),
    [
        ("30,10,50,30,30,50,10,30,ship,2", "ship", True),
        ("30, 10, 50, 30, 30, 50, 10, 30, ship, 1", "ship", True),
        ("30,0;10,0;50,0;30;30;50;10;30;ship;0;;", "ship", False),
        ("30\t10\t50\t30\t30\t50\t10\t30\tsmall car", "small car", False),
        ("30 10 50 30 30 50 10 30 Boeing 737", "Boeing 737", False),
        ("30 10 50 30 30 50 10 30 Boeing 737 1", "Boeing 737", True),
        ("30 10 50 30 30 50 10 30 échelle 0", "échelle", False),
        ("30 10 50 30 30 50 10 30 5 0", "5", False),
    ],
)
def test_dota_lines_as_people_write_them(load, line, name, difficult):
    found = only_object(load("a.txt", line, boxes="oriented"))
    assert (found["polygon"], found["name"], found["difficult"]) == (DIAMOND, name, difficult)


def test_voc_takes_the_objects_box_and_not_its_parts(load):
    part = voc_object("mast", (1, 1, 5, 5)).replace("object", "part")
    ship = only_object(load("a.xml", xml(voc_object(extra=f"<difficult>True</difficult>{part}"))))
    assert (ship["name"], ship["bbox"], ship["difficult"]) == ("ship", [10, 20, 50, 60], True)


def test_a_voc_box_without_width_is_kept_and_named(load):
    dataset = load("a.xml", xml(voc_object(box=(11, 21, 11, 60))))
    (problem,) = dataset.problems
    assert only_object(dataset)["bbox"] == [11, 20, 11, 60]
    assert problem.file.endswith("a.xml") and "no area" in problem.message and not problem.fatal


def test_coco_keeps_its_numbers_and_ignores_crowds(load):
    crowd = {"image_id": "0", "category_id": 3.0, "bbox": [1, 2, 3, 4], "iscrowd": 1}
    dataset = load("labels.json", coco(annotations=[crowd]))
    assert (dataset.classes, dataset.category_ids) == (("tank", "ship"), {3: "tank", 7: "ship"})
    assert dataset.records[0]["coco_id"] == 0
    assert only_object(dataset)["ignore"]


def test_coco_merges_the_entries_of_one_image(load):
    images = [{"id": number, "file_name": "a.jpg"} for number in (1, 2)]
    annotations = [{"image_id": n, "category_id": 7, "bbox": [n, 0, 5, 5]} for n in (1, 2)]
    dataset = load("labels.json", coco(images=images, annotations=annotations))
    assert (ids(dataset), len(objects(dataset))) == (["a"], 2)


def test_coco_drops_a_category_that_is_only_the_others_parent(load):
    categories = [{"id": 0, "name": "things"}, {"id": 7, "name": "ship", "supercategory": "things"}]
    assert load("labels.json", coco(categories=categories)).classes == ("ship",)


def test_nwpu_negatives_are_empty_images_despite_their_stems(tmp_path):
    write(tmp_path / "ground truth" / "001.txt", "(10,20),(50,60),10")
    write_image(tmp_path / "positive image set" / "001.jpg")
    write_image(tmp_path / "negative image set" / "001.jpg", (30, 40))
    dataset = load_dataset(tmp_path, "eval")
    assert [(r["image_id"], r["width"]) for r in dataset.records] == [
        ("001", 200),
        ("negative image set/001", 30),
    ]
    assert objects(dataset) == [("001", "vehicle", (9, 19, 50, 60))]


@pytest.mark.parametrize("names", ["[no, 737]", "{1: 737, 0: no}"])
def test_yolo_names_come_from_the_yaml_as_typed(tmp_path, names):
    yaml = write(tmp_path / "data.yaml", f"path: /stale\nnames: {names}\n")
    write(tmp_path / "labels" / "train" / "a.txt", YOLO_LINE)
    write_image(tmp_path / "images" / "train" / "a.png")
    assert load_dataset(yaml, "train").classes == ("no", "737")


def test_yolo_needs_names_and_images(tmp_path):
    labels = write(tmp_path / "set" / "labels" / "a.txt", YOLO_LINE).parent
    with pytest.raises(UserError, match="nothing names their classes"):
        load_dataset(labels, "train")
    write(labels / "classes.txt", "tank\nship")
    with pytest.raises(UserError, match=r"a\.txt.*--images"):
        load_dataset(labels, "eval")
    assert len(objects(load_dataset(labels, "inspect"))) == 1


def coco_with(**changes):
    return coco(annotations=[{"image_id": 0, "category_id": 7, "bbox": [1, 2, 3, 4]} | changes])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.xml", xml(voc_object())[:-20], "not valid XML"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]>' + xml(voc_object("&e;")), "DOCTYPE"),
        ("a.xml", '<!DOCTYPE annotation SYSTEM "a.dtd">' + xml(voc_object()), "DOCTYPE"),
        ("a.xml", xml(voc_object(box=(1, 2, "nan", 4))), "object 1: nan is not a finite"),
        ("a.xml", xml(voc_object(box=(1, 2, "", 4))), "'' is not a number"),
        ("a.xml", xml(voc_object(box=(1, 2, "1,234", 4))), "decimals or thousands"),
        ("a.xml", xml(voc_object(), "<object><name>a</name></object>"), "object 2: <bndbox>"),
        ("a.xml", xml(voc_object("")), "no class name"),
        ("a.xml", xml(voc_object(extra="<difficult>hard</difficult>")), "'hard'"),
        ("a.xml", xml(fair1m_object(polygon=DIAMOND).replace("10,30", "10")), "four corners"),
        ("a.txt", DOTA_LINE + "1 2 3 ship", "line 2: expected x1"),
        ("a.txt", DOTA_LINE + DOTA_LINE.replace("50", "inf"), "line 2: inf"),
        ("a.txt", DOTA_LINE.encode("utf-16"), "save it as UTF-8"),
        ("a.txt", "(1,2),(3,4),11", "class 11 is not one of 1 to 10"),
        ("a.txt", YOLO_LINE + "2 .1 .1 .1 .1", "line 2: class 2 is not one of 0 to 1"),
        ("a.txt", YOLO_LINE + "0 15 40 20 40", "not pixels"),
        ("labels.json", coco()[:-9], "not valid JSON"),
        ("labels.json", coco(categories=None), '"categories" must be a list'),
        ("labels.json", coco_with(image_id=5), "no image has the id 5"),
        ("labels.json", coco_with(category_id=[]), "no category has the id"),
        ("labels.json", coco_with(category_id="\ud800"), "no category has the id ?"),
        ("labels.json", coco_with(bbox=[1, 2, 3]), '"bbox" must be'),
        ("labels.json", coco_with(bbox=[1, 2, 3, 10**400]), "not a finite"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(load, tmp_path, name, text, cause):
    with pytest.raises(UserError) as error:
        load(name, text)
    assert str(error.value).startswith(str(tmp_path / name)) and cause in str(error.value)


def test_an_oversized_file_is_refused_unread(tmp_path):
    path = write(tmp_path / "a.txt", DOTA_LINE)
    with path.open("ab") as stream:
        stream.truncate(parsing.MAX_FILE_BYTES + 1)
    with pytest.raises(UserError, match="limit of 64 MB"):
        load_dataset(path, "train")


def test_too_many_objects_are_refused(load, monkeypatch):
    monkeypatch.setattr(base, "MAX_OBJECTS", 2)
    with pytest.raises(UserError, match="line 3: an image has over 2 objects"):
        load("a.txt", DOTA_LINE * 3)
