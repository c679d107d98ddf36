"""`report.html`, and the command that writes it."""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from lxml import html
from PIL import Image

from fsdet.api.evaluating import Evaluation
from fsdet.errors import UserError
from fsdet.evaluation.results import write_results
from fsdet.report.markup import Table
from tests.data.samples import voc_object, write, xml
from tests.evaluation.helpers import dataset_of, detections_of, thing

HOSTILE = "</style><script>document.title=1</script><img src=x onerror=alert(1)>\"'&amp;{{7*7}}"


def box(place, shift=0):
    return [50 * place + 10 + shift, 40, 50 * place + 30 + shift, 60]


DATASET = dataset_of(
    {"a": [*(thing("ship", box(place)) for place in range(5)), thing(HOSTILE, box(5))]},
    ("ship", HOSTILE),
)
FOUND = detections_of(
    ("a", "ship", 0.99, box(0)),
    ("a", "ship", 0.9, box(0, 1)),
    ("a", "ship", 0.3, box(1)),
    ("a", HOSTILE, 0.8, box(2)),
    ("a", "ship", 0.7, box(3, 10)),
    ("a", HOSTILE, 0.95, box(5)),
    ("a", "ship", 0.6, box(6)),
)


def report(folder, found=FOUND, dataset=DATASET, **options):
    write_results(found, folder / "found.json")
    Evaluation(min_score=0.5, out=folder / "out", **options).of_file(folder / "found.json", dataset)
    return html.fromstring((folder / "out" / "report.html").read_text())


def texts(page, path):
    return [" ".join(element.text_content().split()) for element in page.xpath(path)]


def test_figures_and_causes_without_images(tmp_path):
    page = report(tmp_path)
    assert texts(page, "//dd/b")[1:] == ["33.3", "33.3", "4.00"]
    ship = texts(page, "//*[@id='classes']//tbody/tr[1]/*")
    assert ship[:7] == ["ship", "5", "34.5", "0.500", "20.0", "25.0", "3.00"]
    assert ship[7:] == ["0.300", "40.0", "40.0"]
    assert texts(page, "//*[@id='confusion']//tbody/tr[1]/td") == ["1", "1", "3"]
    assert texts(page, "//*[@id='misses']//*[@class='cause']") == [
        f"Taken for {HOSTILE} (0.80)",
        "Box is off (IoU 0.33)",
        "Nothing detected",
        "Scored only 0.30",
    ]
    assert texts(page, "//*[@id='false-alarms']//*[@class='cause']") == [
        "Second box on one object",
        "Labelled ship",
        "Box is off (IoU 0.33)",
        "Nothing labelled here",
    ]
    line = page.xpath("//polyline/@points")[0].split()
    assert (line[0], line[1], line[-1]) == ("0.0,100.0", "20.0,100.0", "40.0,40.0")
    assert not page.xpath("//image") and "--images" in page.text_content()


def test_a_crop_shows_its_object_under_its_outline(tmp_path):
    pixels = np.zeros((100, 235, 3), np.uint8)  # so that the crop must move off the edge
    pixels[40:60, 210:230] = 255
    Image.fromarray(pixels).save(tmp_path / "a.png")
    record = DATASET.records[0] | {"file_name": str(tmp_path / "a.png")}
    page = report(tmp_path, dataset=replace(DATASET, records=[record]))
    (figure,) = page.xpath("//figure[.//*[text()='Nothing detected']]")
    image = figure.find(".//image").attrib
    crop = np.asarray(Image.open(io.BytesIO(base64.b64decode(image["href"].partition(",")[2]))))
    y, x = np.nonzero(crop[..., 0] > 128)
    left, top = int(image["x"]), int(image["y"])
    assert [left + x.min(), top + y.min(), left + x.max() + 1, top + y.max() + 1] == box(4)
    assert figure.find(".//polygon").get("points").startswith("210.0,40.0 230.0,40.0")


def test_partial_labels_show_no_precision(tmp_path):
    page = report(tmp_path, dataset=replace(DATASET, coverage="partial"))
    assert texts(page, "//*[@id='classes']//thead//th") == [
        "Class",
        "Objects",
        "Threshold",
        "Recall",
    ]
    assert texts(page, "//dt") == ["Recall, %"]
    assert "background" not in texts(page, "//*[@id='confusion']//th")


@pytest.mark.parametrize("metric", ["voc07", "coco"])
@pytest.mark.parametrize("labels", [DATASET, dataset_of({"a": []}, ())])
def test_nothing_detected_or_labelled_still_gives_a_page(tmp_path, metric, labels):
    page = report(tmp_path, FOUND[:0], labels, metric=metric)
    assert texts(page, "//*[@id='false-alarms']/p") == ["None."]


def assert_inert(page):
    assert HOSTILE in texts(page, "//*[@class='name']") and HOSTILE in page.xpath("//@title")
    assert not page.xpath("//script | //img | //link | //@onerror | //@src | //@href")


def test_a_hostile_class_name_stays_text(tmp_path):
    assert_inert(report(tmp_path))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_reads_it_the_same(tmp_path):
    report(tmp_path)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
        "--dump-dom",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={tmp_path}/profile"]
    command = ["chromium", *flags, (tmp_path / "out" / "report.html").as_uri()]
    page = html.fromstring(subprocess.run(command, capture_output=True, timeout=120).stdout)
    assert_inert(page)
    assert texts(page, "//title") == ["Evaluation of found.json"]


def test_the_command_counts_a_whole_file_and_needs_no_torch(tmp_path):
    write(tmp_path / "labels" / "a.xml", xml(*(voc_object("ship", box(at)) for at in (0, 1))))
    write_results(FOUND[:3], tmp_path / "found.json")
    code = "import sys; sys.modules['torch'] = None; import fsdet.__main__"
    words = f"eval --predictions {tmp_path}/found.json --data {tmp_path}/labels --json --out"
    command = [sys.executable, "-c", code, *words.split(), tmp_path / "out"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (result["recall"], result["false_alarms_per_image"]) == (100, 1)
    assert (tmp_path / "out" / "report.html").is_file()


@pytest.mark.parametrize(("here", "shown"), [(".", "my runs/"), ("elsewhere", "")])
def test_no_report_shows_the_folders_above_its_files(tmp_path, monkeypatch, here, shown):
    for name in ("my runs", "elsewhere"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / here)
    folder = tmp_path / "my runs"
    source = f"nwpu_test in {folder}/NWPU v2 (VOC, a/b), within {folder}/area.gpkg"
    expected = f"nwpu_test in {shown}NWPU v2 (VOC, a/b), within {shown}area.gpkg"
    page = report(folder, dataset=replace(DATASET, source=source))
    assert texts(page, "//header/p/bdi") == [f"{shown}found.json", expected]
    table = Table(
        "AP", ["Cause"], [[f"No {folder}/a.jpg"]], [source, "a / b /c/c" + "c" * 300 + "/"]
    )
    for text in (table.latex(), table.markdown()):
        assert f"No {shown}a.jpg" in text and expected[10:] in text and "a / b /c/c" in text


def test_a_folder_that_cannot_be_written_is_refused_before_detecting(tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    with pytest.raises(UserError, match=r"Cannot write to .*report: Not a directory"):
        Evaluation(out=tmp_path / "file" / "report")
    Evaluation(out=tmp_path / "new" / "report")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_scoring_a_reports_own_detections_leaves_them_as_they_are(tmp_path):
    report(tmp_path)
    path = tmp_path / "out" / "detections.json"
    path.write_text(text := path.read_text().replace('"score"', '"note": 1, "score"'))
    Evaluation(out=path.parent, overwrite=True).of_file(path, DATASET)
    assert path.read_text() == text
