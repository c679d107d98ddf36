"""The one check of labels against their images, which every job shares."""

import itertools

import numpy as np
import pytest
import shapely
from PIL import ExifTags, Image, ImageOps

from fsdet.api.labels import Labels, to_dataset
from fsdet.cli.main import main
from fsdet.data.duplicates import MIN_IOU, drawn_twice
from fsdet.data.image_checks import check_images
from fsdet.data.in_memory import dataset_from_boxes
from fsdet.data.label_checks import check_dataset
from fsdet.data.loading import has_only_turned_boxes, load_dataset
from fsdet.data.selection import class_counts
from fsdet.errors import UserError
from tests.data.one_ship import DOTA_LINE, ORIENTED, UPRIGHT
from tests.data.samples import (
    coco,
    dataset_of,
    objects,
    only_object,
    voc_object,
    write,
    write_image,
    xml,
)
from tests.inference.blobs import blob_detector

TABLE = "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,ship,10,20,50,60"


def messages(dataset):
    return [problem.message for problem in dataset.problems]


@pytest.mark.parametrize("purpose", ["train", "eval"])
@pytest.mark.parametrize(
    "file", [*(UPRIGHT[name] for name in ("VOC", "COCO", "CVAT", "LabelMe")), ("a.csv", TABLE)]
)
def test_a_resized_image_stops_every_job_and_each_cure_works(tmp_path, file, purpose):
    write_image(tmp_path / "a.jpg", (100, 200))
    path = write(tmp_path / file[0], file[1])
    with pytest.raises(UserError, match=r"a\.jpg: is 100x200, but .* 200x100; pass --misfit scale"):
        load_dataset(path, purpose)
    for misfit, box in (("scale", (5, 40, 25, 120)), ("keep", (10, 20, 50, 60))):
        dataset = check_images(load_dataset(path, purpose, misfit=misfit))[0]
        assert (objects(dataset), dataset.problems) == ([("a", "ship", box)], [])


def test_a_dataset_made_by_a_program_is_checked_before_a_run(tmp_path):
    dataset = dataset_of({"a": [("ship", (10, 20, 50, 60))]})
    dataset.records[0]["file_name"] = str(write_image(tmp_path / "a.jpg", (100, 50)))
    with pytest.raises(UserError, match="is 100x50, but its labels say 200x100"):
        check_images(dataset)


def test_one_side_that_is_a_little_off_is_only_reported(load):
    dataset = load("a.xml", xml(voc_object(), size=(200, 102)))
    assert objects(dataset) == [("a", "ship", (10, 20, 50, 60))]
    assert "say 200x102" in messages(dataset)[0] and dataset.records[0]["height"] == 100
    with pytest.raises(UserError, match="say 204x102"):
        load("a.xml", xml(voc_object(), size=(204, 102)))


@pytest.mark.parametrize("orientation", range(2, 9))
def test_rotating_puts_a_box_where_pillow_puts_its_pixels(tmp_path, orientation):
    stored, exif = Image.new("L", (200, 100)), Image.Exif()
    stored.paste(255, (10, 20, 50, 60))
    exif[ExifTags.Base.Orientation] = orientation
    stored.save(tmp_path / "a.jpg", exif=exif, quality=100)
    shown = ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")).point(lambda v: v > 127)
    path = write(tmp_path / "a.json", coco())
    if orientation > 4:
        with pytest.raises(UserError, match=r"--misfit scale .* --misfit rotate"):
            load_dataset(path, "train")
    assert objects(load_dataset(path, "train", misfit="rotate"))[0][2] == shown.getbbox()


@pytest.mark.parametrize(
    ("boxes", "cause", "left"),
    [
        ([(11, 21, 50, 60), (201, 1, 240, 9)], "wholly outside its 200x100 pixels: 1 of 2", 1),
        ([(0.1, 0.2, 0.5, 0.6)], "smaller than a pixel", 0),
    ],
)
def test_boxes_that_cannot_be_in_pixels_are_fatal_unless_left_out(load, boxes, cause, left):
    text = xml(*(voc_object(box=box) for box in boxes))
    with pytest.raises(UserError, match=f"{cause}.*--misfit keep"):
        load("a.xml", text)
    dataset = load("a.xml", text, misfit="keep")
    assert len(objects(dataset)) == left and "left out" in messages(dataset)[0]


def test_sides_in_the_columns_of_corners_are_fatal(load):
    table = "class,xmin,ymin,xmax,ymax\nship,10,20,40,40\nship,90,20,40,40\nship,150,60,30,30"
    with pytest.raises(UserError, match="2 of 3 boxes end before they start"):
        load("a.csv", table)
    assert class_counts(load("a.csv", table, misfit="keep")) == {"ship": 1}


def test_an_overhang_is_usable_and_a_copy_counts_once(load, tmp_path):
    dataset = load("a.xml", xml(*[voc_object(box=(191, 91, 260, 160))] * 2))
    assert only_object(dataset)["bbox"] == [190, 90, 260, 160]
    assert messages(dataset) == ["objects that are listed again: 1"]
    given = dataset_from_boxes(tmp_path / "a.jpg", [[190, 90, 260, 160]] * 2, "ship")
    assert objects(given) == objects(dataset)
    with pytest.raises(UserError, match="box 0 is outside its 200x100 pixels"):
        dataset_from_boxes(tmp_path / "a.jpg", [[200, 90, 260, 160]], "ship")


def test_a_benchmark_keeps_its_objects_as_published(tmp_path, monkeypatch):
    ships = [voc_object(), voc_object(), voc_object(box=(201, 1, 240, 9))]
    write(tmp_path / "DIOR" / "Annotations" / "a.xml", xml(*ships))
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    dataset = load_dataset("dior", "eval")
    assert (len(objects(dataset)), len(dataset.problems)) == (3, 2)


def test_inspect_names_a_box_drawn_twice_and_fails_only_on_what_is_fatal(tmp_path, capsys):
    write(tmp_path / "a.xml", xml(voc_object(), voc_object("boat", (12, 22, 51, 59))))
    write_image(tmp_path / "a.jpg")
    assert main(["inspect", str(tmp_path)]) == 0
    assert "drawn twice: 1 (ship) and 2 (boat)" in capsys.readouterr().out
    write_image(tmp_path / "a.jpg", (400, 200))
    assert main(["inspect", str(tmp_path), "--out", str(tmp_path / ".look")]) == 2
    assert (tmp_path / ".look" / "a.labels.jpg").is_file()
    assert main(["inspect", str(tmp_path), "--misfit", "scale"]) == 0


def test_boxes_drawn_twice_are_those_that_shapely_finds():
    random = np.random.default_rng(0)
    images, expected = {}, set()
    for image in "abc":
        starts, sides = random.uniform(0, 900, (60, 2)), random.uniform(10, 90, (60, 2))
        boxes = np.hstack([starts, starts + sides])
        boxes = np.vstack([boxes, boxes + random.uniform(-4, 4, boxes.shape)])
        images[image] = [("ship", box) for box in boxes.tolist()]
        for (i, a), (j, b) in itertools.combinations(enumerate(shapely.box(*boxes.T)), 2):
            if a.intersects(b) and (a & b).area >= MIN_IOU * (a | b).area:
                expected.add((f"{image}.jpg", i, j))
    found = drawn_twice(dataset_of(images).records)
    assert {(file, a["id"], b["id"]) for file in found for a, b in found[file]} == expected
    assert 50 < len(expected) < 170


def test_ships_side_by_side_on_a_diagonal_are_not_one(load):
    lines = [f"{x} 2 {x + 2} 0 {x + 92} 90 {x + 90} 92 ship 0\n" for x in (0, 5)]
    assert load("a.txt", "".join(lines), boxes="oriented").problems == []


@pytest.mark.parametrize("format", UPRIGHT | ORIENTED)
def test_only_boxes_with_an_angle_are_turned_boxes(tmp_path, format):
    write_image(tmp_path / "a.jpg")
    name, text = (UPRIGHT | ORIENTED)[format]
    turned = ("oriented VOC", "FAIR1M", "DOTA", "YOLO-OBB", "roLabelImg", "CSV: corners")
    path = write(tmp_path / name, text)
    assert has_only_turned_boxes(path, class_name="ship") == (format in turned)


def test_upright_labels_among_or_beside_turned_ones_choose_nothing(tmp_path):
    path = write(tmp_path / "labelTxt" / "a.txt", "10 20 50 20 50 60 10 60 ship 0\n")
    assert not has_only_turned_boxes(tmp_path)
    write(path, path.read_text() + DOTA_LINE)
    assert has_only_turned_boxes(tmp_path)
    write(tmp_path / "Annotations" / "a.xml", xml(voc_object()))
    assert not has_only_turned_boxes(tmp_path)


def test_labels_from_a_program_get_the_same_check_as_files(tmp_path):
    def checked(data, **options):
        return to_dataset(data, "train", blob_detector().card, tmp_path, options)

    box, image = (10, 20, 50, 40), write_image(tmp_path / "a.jpg", (100, 50))
    assert messages(checked(Labels(image, [box, box], "ship"))) == [
        "objects that are listed again: 1"
    ]
    dataset = dataset_of({"a": [("ship", box)]})
    dataset.records[0]["file_name"] = str(image)
    with pytest.raises(UserError, match="is 100x50, but its labels say 200x100"):
        checked(dataset)
    assert objects(checked(dataset, misfit="scale")) == [("a", "ship", (5, 10, 25, 20))]
    published = check_dataset(dataset_of({"b": [("ship", box)] * 2}), is_published=True)
    assert len(objects(checked(published))) == 2
