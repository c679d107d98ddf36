import json
import re

import pytest

from fsdet.data.inspection import inspect_dataset
from fsdet.data.loading import load_dataset
from tests.data.samples import oriented_object, voc_object, write, write_image, write_voc, xml


def inspect(folder, **options):
    return inspect_dataset(load_dataset(folder, "inspect", **options))


def test_counts_and_sizes(tmp_path):
    ships = [voc_object(box=(1, 1, width, 5)) for width in (10, 20, 90, 1)]
    write(tmp_path / "a.xml", xml(*ships))
    write(tmp_path / "b.xml", xml())
    inspection = inspect(tmp_path)
    report = json.loads(json.dumps(inspection.to_json()))
    assert (report["images"], report["empty_images"], report["objects"]) == (2, 1, 4)
    assert (report["classes"], report["image_sizes"]) == ({"ship": 4}, {"200x100": 2})
    assert report["box_sizes"] == {"ship": {"min": 10, "median": 20, "max": 90}}
    assert ["ship", "4", "10", "20", "90"] in map(str.split, inspection.to_text().splitlines())


def test_an_oriented_box_is_measured_along_its_own_side(tmp_path):
    write(tmp_path / "a.xml", xml(oriented_object(polygon=[4, 0, 34, 40, 30, 43, 0, 3])))
    assert inspect(tmp_path, boxes="oriented").box_sizes["ship"].max == 50


_RING = [[15.0, 54.0], [15.001, 54.0], [15.001, 54.001], [15.0, 54.0]]
_FEATURE = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [_RING]}}


@pytest.mark.parametrize(
    ("name", "text"), [("a.geojson", json.dumps(_FEATURE)), ("a.txt", "0 0.5 0.5 0.2 0.1")]
)
def test_boxes_that_need_an_absent_image_have_no_size(tmp_path, name, text):
    inspection = inspect(write(tmp_path / name, text), class_name="ship")
    assert (inspection.classes, inspection.box_sizes) == ({"ship": 1}, {})
    assert ["ship", "1"] in map(str.split, inspection.to_text().splitlines())
    assert inspection.problems[0].fatal


def test_problems_are_named_by_file_with_the_fatal_first(tmp_path):
    write(tmp_path / "a.xml", xml(voc_object(), voc_object(), voc_object(box=(300, 1, 310, 9))))
    write_image(tmp_path / "a.jpg", (100, 200))
    write(tmp_path / "b.xml", xml(voc_object(), size=(0, 0)))
    write(tmp_path / "b.jpg", "not an image")
    lines = inspect(tmp_path).to_text().split("\n\n")[-1].splitlines()
    assert [re.split(r" \(cannot|; |, such", line)[0] for line in lines] == [
        "Problems: 4 (3 fatal)",
        str(tmp_path / "b.jpg"),
        "  fatal: not a readable image",
        str(tmp_path / "a.jpg"),
        "  fatal: is 100x200, but its labels say 200x100",
        "  fatal: boxes wholly outside its 100x200 pixels: 1 of 3",
        "  objects that are listed again: 1",
    ]


def test_absent_images_are_one_problem(tmp_path):
    (problem,) = inspect(write_voc(tmp_path, {stem: ["ship"] for stem in "abc"})).problems
    assert "3 of 3 images are absent" in problem.message


def test_the_text_shortens_a_flood_of_problems(tmp_path):
    write(tmp_path / "a.xml", xml(*(voc_object(box=(x, 1, x, 9)) for x in range(99))))
    inspection = inspect(tmp_path)
    assert len(inspection.to_json()["problems"]) == 100
    assert inspection.to_text().endswith("... and 60 more, which --json lists.")
