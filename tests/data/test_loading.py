import subprocess
import sys

import pytest
from PIL import ExifTags, Image

from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from tests.data.samples import coco, ids, objects, voc_object, write, write_image, write_voc, xml

SHIPS = {stem: ["ship"] for stem in "abc"}
DOTA_LINE = "30 10 50 30 30 50 10 30 ship 0\n"


@pytest.mark.parametrize(
    ("lists", "trains", "scores"),
    [
        ({}, "abc", "abc"),
        ({"trainval": "ab", "train": "a", "test": "c"}, "ab", "c"),
        ({"train": "a", "val": "b", "test": "c"}, "ab", "c"),
        ({"train": "a", "val": "b"}, "a", "b"),
        ({"train": "a", "Validation": "b", "test": "xyz"}, "a", "b"),
        ({"train": ["b.jpg", "", "images\\A.JPG", "a"], "val": "c"}, "ab", "c"),
    ],
)
def test_each_purpose_takes_its_subset(tmp_path, lists, trains, scores):
    write_voc(tmp_path, SHIPS, **lists)
    assert ids(load_dataset(tmp_path, "train")) == list(trains)
    assert ids(load_dataset(tmp_path, "eval")) == list(scores)
    assert ids(load_dataset(tmp_path, "inspect")) == list("abc")


def test_a_subset_by_name(tmp_path):
    write_voc(tmp_path, SHIPS, train="a", val="b", coast="c")
    assert ids(load_dataset(tmp_path, "train", subset="coast")) == ["c"]
    assert ids(load_dataset(tmp_path, "train", subset="all")) == list("abc")
    assert load_dataset(tmp_path, "eval", subset="trainval").source.endswith("(VOC, train + val)")
    with pytest.raises(UserError, match=r"no labelled subset 'tset'.*train, val, all"):
        load_dataset(tmp_path, "eval", subset="tset")


def test_scoring_never_falls_back_on_the_training_images(tmp_path):
    with pytest.raises(UserError, match="no labelled subset to score on"):
        load_dataset(write_voc(tmp_path, SHIPS, train="a"), "eval")


def test_two_lists_of_one_name_are_ambiguous(tmp_path):
    write(write_voc(tmp_path, SHIPS, train="a") / "train.txt", "b")
    with pytest.raises(UserError, match="both list the subset train"):
        load_dataset(tmp_path, "train")


def test_training_stops_at_what_inspection_collects(tmp_path):
    write_voc(tmp_path, SHIPS, train="abx", test="c")
    write(tmp_path / "Annotations" / "a.xml", "")
    with pytest.raises(UserError, match=r"a\.xml: not valid XML.*1 more"):
        load_dataset(tmp_path, "train")
    assert ids(load_dataset(tmp_path, "eval")) == ["c"]
    broken, unlabelled = load_dataset(tmp_path, "inspect").problems
    assert broken.fatal and unlabelled.fatal
    assert unlabelled.file.endswith("train.txt") and "'x'" in unlabelled.message


def test_a_training_list_that_fits_no_label_is_not_passed_over(tmp_path):
    with pytest.raises(UserError, match="no label file"):
        load_dataset(write_voc(tmp_path, SHIPS, train=["a 1"]), "train")


def test_repeated_stems_pair_by_path(tmp_path):
    for width, part in enumerate(["train/part1", "train/part2", "validation"], 101):
        write(tmp_path / part / "labelTxt" / "0.txt", DOTA_LINE)
        write_image(tmp_path / part / "images" / "0.tif", (width, 100))
    train = load_dataset(tmp_path, "train")
    assert [record["width"] for record in train.records] == [101, 102]
    assert ids(train) == ["part1/images/0.tif", "part2/images/0.tif"]
    assert ids(load_dataset(tmp_path, "eval")) == ["0"]
    assert load_dataset(tmp_path, "eval", subset="part2").records[0]["width"] == 102


def test_images_are_sought_beside_a_label_folder_but_not_beside_a_dataset(tmp_path):
    image = write_image(tmp_path / "images" / "a.jpg")
    for folder in ("labels", "other data"):
        write(tmp_path / folder / "a.txt", DOTA_LINE)
    assert load_dataset(tmp_path / "labels", "train").records[0]["file_name"] == str(image)
    assert load_dataset(tmp_path / "other data", "train").records[0]["file_name"] != str(image)


def test_labels_never_take_another_subsets_image(tmp_path):
    write(tmp_path / "labels" / "val" / "0.txt", DOTA_LINE)
    write_image(tmp_path / "images" / "train" / "0.png")
    assert load_dataset(tmp_path, "eval").records[0]["width"] == 0


def test_the_name_inside_the_file_comes_after_the_stem(tmp_path):
    write(tmp_path / "a.xml", xml(voc_object(), filename="other.png"))
    write(tmp_path / "b.xml", xml(voc_object(), filename="C:\\scans\\cote\u0301 1.png"))
    for name in ("a.JPG", "other.png", "coté 1.png"):
        write_image(tmp_path / name)
    dataset = load_dataset(tmp_path, "train")
    assert ids(dataset) == ["a", "coté 1"]
    assert "other.png" in dataset.problems[0].message


def test_two_images_for_one_label_file_are_ambiguous(tmp_path):
    write_voc(tmp_path, {"a": ["ship"]})
    for folder in ("summer", "winter"):
        write_image(tmp_path / folder / "a.jpg")
    with pytest.raises(UserError, match="fits both"):
        load_dataset(tmp_path, "train")
    dataset = load_dataset(tmp_path, "train", images=tmp_path / "winter")
    assert dataset.records[0]["file_name"] == str(tmp_path / "winter" / "a.jpg")


def test_two_label_files_for_one_image_must_agree(tmp_path):
    write_image(tmp_path / "images" / "a.png")
    for folder in ("v1", "v2"):
        write(tmp_path / folder / "a.txt", DOTA_LINE)
    assert len(objects(load_dataset(tmp_path, "train"))) == 1
    write(tmp_path / "v2" / "a.txt", DOTA_LINE.replace("ship", "tank"))
    with pytest.raises(UserError, match="other labels"):
        load_dataset(tmp_path, "train")


def test_coco_files_are_subsets_and_find_their_images(tmp_path):
    for name in ("train2017", "val2017"):
        path = write(tmp_path / "annotations" / f"instances_{name}.json", coco())
        image = write_image(tmp_path / name / "a.jpg")
    write(tmp_path / "annotations" / "image_info_test2017.json", coco(annotations=None))
    write(tmp_path / "metrics.json", '{"images": 3}')
    assert load_dataset(tmp_path, "eval").records[0]["file_name"] == str(image)
    assert load_dataset(path, "train").records[0]["file_name"] == str(image)
    assert len(load_dataset(tmp_path, "inspect").records) == 2


def test_yolo_images_without_objects_stay(tmp_path):
    write(tmp_path / "classes.txt", "ship")
    write(tmp_path / "labels" / "train" / "a.txt", "0 .5 .5 .1 .1")
    write(tmp_path / "labels" / "val" / "c.txt", "")
    for name in ("train/a", "train/b", "val/c", "test/d"):
        write_image(tmp_path / "images" / f"{name}.jpg")
    assert ids(load_dataset(tmp_path, "train")) == ["a", "b"]
    assert ids(load_dataset(tmp_path, "eval", subset="val")) == ["c"]


@pytest.mark.parametrize("withheld", ["", "imagesource:GoogleEarth\ngsd:0.1\n"])
def test_empty_test_labels_are_no_test_set(tmp_path, withheld):
    for name, text in (("train", DOTA_LINE), ("val", DOTA_LINE), ("test", withheld)):
        write(tmp_path / name / "annfiles" / f"{name}1.txt", text)
    assert ids(load_dataset(tmp_path, "train")) == ["train1"]
    assert ids(load_dataset(tmp_path, "eval")) == ["val1"]
    assert ids(load_dataset(tmp_path, "eval", subset="test")) == ["test1"]
    write(tmp_path / "test" / "annfiles" / "test2.txt", DOTA_LINE)
    assert ids(load_dataset(tmp_path, "train")) == ["train1", "val1"]
    assert ids(load_dataset(tmp_path, "eval")) == ["test1", "test2"]


def test_a_coco_test_file_without_objects_is_no_test_set(tmp_path):
    for name in ("train", "val", "test"):
        write(tmp_path / f"{name}.json", coco(annotations=[]) if name == "test" else coco())
    assert load_dataset(tmp_path, "train").source.endswith("(COCO, train)")
    assert load_dataset(tmp_path, "eval").source.endswith("(COCO, val)")


def test_val_does_not_train_where_it_is_also_the_test_set(tmp_path):
    write_voc(tmp_path, SHIPS, train="a", val="bc", test="bc")
    assert ids(load_dataset(tmp_path, "train")) == ["a"]


def test_a_list_tells_images_of_one_stem_apart_by_their_folders(tmp_path):
    for site, name in (("north", "train"), ("south", "val")):
        write(tmp_path / "labelTxt" / site / "0.txt", DOTA_LINE)
        image = write_image(tmp_path / "images" / site / "0.png")
        write(tmp_path / f"{name}.txt", f"./images/{site}/0.png")
    assert [r["file_name"] for r in load_dataset(tmp_path, "eval").records] == [str(image)]


def test_images_labelled_only_in_another_format_are_reported(tmp_path):
    write_voc(tmp_path, {"a": ["ship"]})
    write(tmp_path / "labelTxt" / "a.txt", DOTA_LINE)
    assert load_dataset(tmp_path, "train").problems == []
    other = write(tmp_path / "labelTxt" / "b.txt", DOTA_LINE)
    (problem,) = load_dataset(tmp_path, "train").problems
    assert problem.file == str(other) and "not VOC are left out: 1" in problem.message


def test_boxes_choose_between_two_forms_that_share_the_lists(tmp_path):
    write_voc(tmp_path, SHIPS, train="a")
    write(tmp_path / "labelTxt" / "a.txt", DOTA_LINE)
    assert objects(load_dataset(tmp_path, "train")) == [("a", "ship", (10, 20, 50, 60))]
    oriented = load_dataset(tmp_path, "train", boxes="oriented")
    assert (oriented.boxes, objects(oriented)) == ("oriented", [("a", "ship", (10, 10, 50, 50))])


@pytest.mark.parametrize("size", [(200, 100), (0, 0)])
def test_an_unreadable_image_is_fatal_whether_or_not_its_size_is_stated(tmp_path, size):
    write(tmp_path / "a.jpg", "not an image")
    write(tmp_path / "a.xml", xml(voc_object(), size=size))
    with pytest.raises(UserError, match=r"a\.jpg: not a readable image"):
        load_dataset(tmp_path, "eval")


def test_size_follows_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    write_image(tmp_path / "a.jpg", (200, 100), exif=exif)
    (record,) = load_dataset(write(tmp_path / "a.txt", DOTA_LINE), "train").records
    assert (record["width"], record["height"]) == (100, 200)


def test_spellings_are_one_class_and_reported(tmp_path):
    write_voc(tmp_path, {"a": ["Oil_Tank", "A10"], "b": ["oil tank", "oil tank", "A2"]})
    dataset = load_dataset(tmp_path, "train")
    problem = dataset.problems[0]
    assert dataset.classes == ("A2", "A10", "oil tank")
    assert objects(dataset)[0][1] == "oil tank"
    assert "'oil tank' and 'Oil_Tank'" in problem.message and not problem.fatal


def test_rename_merges_classes_and_follows_coco_numbers(tmp_path):
    path = write(tmp_path / "labels.json", coco())
    dataset = load_dataset(path, "train", rename={"SHIP": "tank"})
    assert (dataset.classes, dataset.category_ids) == (("tank",), {3: "tank", 7: "tank"})
    assert objects(dataset)[0][1] == "tank"
    with pytest.raises(UserError, match="no class 'boat'"):
        load_dataset(path, "train", rename={"boat": "ship"})


def test_a_link_that_loops_is_walked_once(tmp_path):
    (write_voc(tmp_path, SHIPS) / "loop").symlink_to(tmp_path)
    assert ids(load_dataset(tmp_path, "train")) == list("abc")


def test_data_that_is_not_there(tmp_path):
    with pytest.raises(UserError, match="not a file, a folder or a registered name"):
        load_dataset(tmp_path / "absent", "train")
    with pytest.raises(UserError, match="no labelled object in a known format"):
        load_dataset(tmp_path, "train")
    with pytest.raises(UserError, match="holds no images"):
        load_dataset(write_voc(tmp_path, SHIPS), "train", images=tmp_path / "absent")


def test_any_module_of_the_readers_can_be_imported_first():
    code = """if True:
        import importlib, sys
        import fsdet.data.loading
        for name in [name for name in sys.modules if name.startswith("fsdet.data.")]:
            for loaded in [name for name in sys.modules if name.startswith("fsdet.data")]:
                del sys.modules[loaded]
            importlib.import_module(name)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_reading_labels_does_not_import_torch():
    modules = "sys, fsdet.data.loading, fsdet.data.inspection, fsdet.data.shots"
    code = f"import {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
