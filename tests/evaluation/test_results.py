import csv
import json
import random

import pytest
from lxml import etree

from fsdet.data.formats.parsing import MAX_FILE_BYTES
from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from fsdet.evaluation.json_results import json_text
from fsdet.evaluation.results import read_results, write_results
from fsdet.evaluation.scoring import score
from fsdet.evaluation.submissions import write_dota_task1, write_fair1m
from tests.data.test_fuzz import ROUNDS, damaged_json, damaged_text
from tests.evaluation.helpers import BOX, assert_same, dataset_of, detections_of

DATASET = dataset_of({"a": []}, category_ids={3: "ship"})
DATASET.records[0]["coco_id"] = 0
SHIP = detections_of(("a", "ship", 0.5, [10.5, 10, 30, 40]))
HEADER = "image,class,score,x1,y1,x2,y2,x3,y3,x4,y4\n"
ROW = "a,ship,0.5,10.5,10,30,10,30,40,10.5,40\n"
AWKWARD = ["=1+1", "-x", "@a", "'quoted", "00012", "1e5", 'a,"b";c', "two\nlines", "船 é"]


def coco(**changes):
    item = {"image_id": 0, "category_id": 3, "score": 0.5, "bbox": [10.5, 10, 19.5, 30]}
    return json.dumps([item | changes])


def read(folder, name, text, dataset=DATASET):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_results(folder if name.lower().endswith(".txt") else folder / name, dataset)


@pytest.mark.parametrize("name", ["found.json", "found.CSV"])
@pytest.mark.parametrize("texts", [AWKWARD, []])
def test_what_is_written_reads_back(tmp_path, name, texts):
    detections = detections_of(*((text, text, 1 / 3, [-1 / 7, 2, 3, 4]) for text in texts))
    write_results(detections, tmp_path / name)
    assert_same(read_results(tmp_path / name, DATASET), detections)


def test_json_is_as_documented(tmp_path):
    write_results(SHIP, tmp_path / "found.json")
    polygon = [[10.5, 10], [30, 10], [30, 40], [10.5, 40]]
    assert json.loads((tmp_path / "found.json").read_text()) == [
        {"image": "a", "class": "ship", "score": 0.5, "polygon": polygon}
    ]


def test_a_spreadsheet_sees_no_formula_and_keeps_leading_zeros(tmp_path):
    write_results(
        detections_of(("007", "=A1", 1, BOX), ("1.jpg", "A1", 1, BOX)), tmp_path / "x.csv"
    )
    _, *rows = csv.reader((tmp_path / "x.csv").read_text("utf-8").splitlines())
    assert [row[:2] for row in rows] == [["'007", "'=A1"], ["1.jpg", "A1"]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("coco.json", coco()),
        ("coco.json", "\ufeff" + coco(image_id="0")),
        ("coco.json", coco(image_id=0.0, category_id=3.0)),  # as from an array of floats
        ("coco.json", coco(segmentation={"size": [9, 9]}, attributes={"score": 1})),
        ("coco.json", coco(source={"image": "b", "score": 1})),
        ("x.csv", HEADER + ROW),
        ("x.csv", f"\ufeffRun 1, May\n\n{HEADER.upper()},,,\n{ROW}\n".replace("\n", "\r\n")),
        ("x.csv", (HEADER + ROW).replace(",", ";").replace(".", ",")),
        ("x.csv", (HEADER + ROW).replace(",", "\t")),
        ("x.csv", (HEADER + ROW).replace(",", ", ")),
        ("x.csv", f",{HEADER}0,{ROW}"),
        ("x.csv", HEADER + HEADER + ROW),
        ("comp4_det_test_ship.txt", "a 0.5 11.5 11 30 40\n"),
        ("ship.TXT", "\ufeffimage score xmin ymin xmax ymax\r\n\r\na\t0,5\t11,5\t11\t30\t40\r\n"),
        ("Task1_ship.txt", "a 0.5 10.5 10 30 10 30 40 10.5 40"),
        ("Task2_ship.txt", "a,0.5,10.5,10,30,40"),
    ],
)
def test_every_form_gives_the_same_detection(tmp_path, name, text):
    (tmp_path / "._ship.txt").write_bytes(b"\x00\x05\x16\x07\xff")
    assert_same(read(tmp_path, name, text), SHIP)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.json", "[{", "not valid JSON"),
        ("x.json", '{"images": []}', "expected a list"),
        ("x.json", "[3]", "detection 1: expected"),
        ("x.json", '[{"image": "a"}]', "detection 1: expected"),
        ("x.json", coco(bbox=[1, 2, 3, 4, 5]), "bbox of four numbers"),
        ("x.json", coco(score=float("nan")), "not a finite number"),
        ("x.json", coco(parts=json.loads(coco())), "a detection holds another"),
        ("x.json", coco(image_id=8), "no image_id 8"),
        ("x.json", coco(category_id=1), "no category_id 1, only 3"),
        ("x.csv", ROW, "no row names the columns"),
        ("x.csv", HEADER + "a,ship,0.5\n", "line 2: '' is not a number"),
        ("x.csv", HEADER + ROW.replace(".", ","), "line 2: 14 cells"),
        ("x.csv", HEADER + ROW.replace("0.5", "high", 1), "line 2: 'high' is not a number"),
        ("x.csv", (HEADER + ROW).encode("utf-16"), "UTF-8"),
        ("Task1_ship.txt", "a 1 0 0 9 0 9 9 0 9\na 1 0 0 9 0", "line 2: expected"),
        ("x.pkl", "", "not a result file"),
    ],
)
def test_a_broken_file_is_named_with_its_fault(tmp_path, name, text, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read(tmp_path, name, text)


@pytest.mark.parametrize(
    ("name", "opening", "entry", "closing", "place"),
    [
        ("x.json", "[", coco()[1:-1] + ",", coco()[1:], "detection 5001"),
        ("x.csv", HEADER, ROW, ROW, "line 5002"),
        ("Task2_ship.txt", "# run 1\n", *["a 0.5 10.5 10 30 40\n"] * 2, "line 5002"),
    ],
)
def test_a_long_file_is_read_whole_or_its_fault_is_found(
    tmp_path, name, opening, entry, closing, place
):
    start = opening + entry * 5000
    assert_same(read(tmp_path, name, start + closing), SHIP[[0] * 5001])
    with pytest.raises(UserError, match=f"{place}: 20000000.0 is not a finite number within"):
        read(tmp_path, name, start + entry.replace("10.5", "2e7") + closing)


def test_a_class_file_may_be_larger_than_the_labels_of_an_image(tmp_path):
    assert_same(read(tmp_path, "ship.txt", "a 0.5 11.5 11 30 40\n" + " " * MAX_FILE_BYTES), SHIP)


def test_a_null_class_is_not_a_class_called_none(tmp_path):
    item = {"image": "a", "class": None, "score": 1, "polygon": [[0, 0]] * 4}
    with pytest.raises(UserError, match="have no class"):
        score(read(tmp_path, "x.json", json.dumps([item])), DATASET)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.json", coco()),
        ("x.json", json_text(SHIP[[0, 0]])),
        ("x.csv", HEADER + ROW * 2),
        ("ship.txt", "a 0.5 11.5 11 30 40\n" * 2),
    ],
)
def test_a_damaged_file_gives_scores_or_a_named_error(tmp_path, name, text):
    rng, refused = random.Random(text), 0
    for turn in range(ROUNDS):
        if name.endswith(".json") and turn % 2:
            damaged = json.dumps(damaged_json(json.loads(text), rng))
        else:
            damaged = damaged_text(text, rng)
        try:
            score(read(tmp_path, name, damaged), DATASET)
        except UserError:
            refused += 1
    assert 0 < refused < ROUNDS


def test_results_that_cannot_be_placed_are_refused(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        read_results(tmp_path / "gone.json", DATASET)
    with pytest.raises(UserError, match="no result files"):
        read_results(tmp_path, DATASET)
    with pytest.raises(UserError, match="the COCO labels"):
        read(tmp_path, "x.json", coco(), dataset_of({"a": []}))
    (tmp_path / "comp4_det_val_ship.txt").touch()
    with pytest.raises(UserError, match="results for one class"):
        read(tmp_path, "comp4_det_test_ship.txt", "")


def test_dota_submission_has_a_file_for_every_class(tmp_path):
    detections = detections_of(("scenes/P1.png", "Storage_Tank", 0.5, BOX))
    write_dota_task1(detections, ["ship", "storage tank"], tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "Task1_ship.txt": "",
        "Task1_storage-tank.txt": "P1 0.5 10.0 10.0 30.0 10.0 30.0 30.0 10.0 30.0\n",
    }


def test_fair1m_submission_reads_as_fair1m_labels(tmp_path):
    write_fair1m(detections_of(("images/7.tif", "Small Car", 0.5, BOX)), ["7", "8"], tmp_path)
    car, empty = load_dataset(tmp_path, "eval", boxes="oriented").records
    assert [(item["name"], item["bbox"]) for item in car["annotations"]] == [("Small Car", BOX)]
    assert empty["annotations"] == []
    item = etree.parse(tmp_path / "7.xml").find("objects/object")
    assert item.findtext("possibleresult/probability") == "0.5"
    assert len(item.findall("points/point")) == 5


@pytest.mark.parametrize(
    ("write", "images", "listed", "message"),
    [
        (write_dota_task1, ["a"], ["tank"], "no class 'ship'"),
        (write_dota_task1, ["a"], ["ship", "a/b"], "file's name"),
        (write_dota_task1, ["my scene.png"], ["ship"], "spaces"),
        (write_dota_task1, ["x/a.png", "y/a.png"], ["ship"], "both be submitted"),
        (write_fair1m, ["a"], ["b"], "not in the submission"),
    ],
)
def test_an_unfit_submission_writes_nothing(tmp_path, write, images, listed, message):
    with pytest.raises(UserError, match=message):
        write(detections_of(*((image, "ship", 1, BOX) for image in images)), listed, tmp_path)
    assert not any(tmp_path.iterdir())
