"""`--overwrite` replaces an earlier prediction, all of it, and nothing else."""

from pathlib import Path

import numpy as np
import pyogrio.raw
import pytest
import shapely
from PIL import Image

from fsdet.api import prediction_output
from fsdet.api.prediction_input import find_images
from fsdet.data.layers import read_layer
from fsdet.data.loading import load_dataset
from tests.inference.blobs import paint
from tests.inference.test_outputs import SHIP, predict  # noqa: F401 - a fixture
from tests.rasters import UTM, ground, write_raster
from tests.tiny import fsdet

pytestmark = pytest.mark.usefixtures("predict")


def run(words):
    return fsdet(f"predict --model blobs {words}")


def files(folder):
    paths = Path(folder).rglob("[!.]*")
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in paths}


@pytest.mark.parametrize("name", ["boxes.gpkg", "boxes.geojson"])
@pytest.mark.parametrize("columns", [{"class": ["a", "a"]}, {"score": [0.9, np.nan]}])
def test_a_layer_that_was_drawn_on_is_never_replaced(name, columns, capsys):
    shapes, values = shapely.to_wkb([ground(0, 0, 9, 9)] * 2), list(map(np.array, columns.values()))
    pyogrio.raw.write(name, shapes, values, list(columns), geometry_type="Polygon", crs=UTM)
    before = Path(name).read_bytes()
    assert run(f"a.tif --out {name}") == run(f"a.tif --out {name} --overwrite") == 2
    assert "--overwrite" not in capsys.readouterr().err and Path(name).read_bytes() == before


def test_a_geopackages_table_is_kept_and_its_detections_replaced_in_any_case(capsys):
    pyogrio.raw.write("x.gpkg", None, [np.array([7])], ["count"], layer="notes")
    assert run("a.tif --out x.gpkg --layer notes --overwrite") == 2
    assert run("a.tif --out x.gpkg --layer found") == 0
    assert run("a.tif --out x.gpkg --layer FOUND") == 2
    assert "--overwrite to replace it" in capsys.readouterr().err
    assert run("a.tif --out x.gpkg --layer FOUND --classes tank --overwrite") == 0
    assert len(read_layer(Path("x.gpkg")).ids) == 0
    assert pyogrio.raw.read("x.gpkg", layer="notes")[3] == [7]


FORMATS = ["yolo", "dota-labels", "coco", "dota", "fair1m", "pictures"]


@pytest.mark.parametrize(("first", "then"), [*zip(FORMATS, FORMATS, strict=True), ("yolo", "coco")])
def test_an_overwritten_folder_is_as_if_it_were_new(first, then):
    write_raster("b.tif", paint(300, 300, tanks=[SHIP]))
    assert run(f"a.tif b.tif --out again --format {first}") == 0
    Path("again/notes.md").write_text("mine")
    assert run(f"b.tif --out again --format {then} --overwrite") == 0
    assert run(f"b.tif --out fresh --format {then}") == 0
    assert files("again") == files("fresh") | {Path("notes.md"): b"mine"}
    assert Path("a.tif").is_file()


@pytest.mark.parametrize(("name", "fault"), [("a", "has been edited"), ("mine", "is not known")])
def test_labels_that_a_person_made_or_corrected_are_kept(name, fault, capsys):
    assert run("a.tif --out x --format yolo") == 0
    Path(f"x/labels/{name}.txt").write_text("1 0.5 0.5 0.1 0.1\n")
    before = files("x")
    assert run("a.tif --out x --format yolo --overwrite") == 2
    assert f"{name}.txt {fault}" in capsys.readouterr().err and files("x") == before


def test_a_submission_never_replaces_a_datasets_labels_and_holds_nothing_else():
    assert run("a.tif --out x --format fair1m") == 0
    assert list(Path("x").iterdir()) == [Path("x/a.xml")]
    Path("x/a.xml").write_text("<annotation><provider>FAIR1M</provider></annotation>")
    assert run("a.tif --out x --format fair1m --overwrite") == 2


def test_a_label_folders_own_images_can_be_searched_again():
    assert run("a.tif --out x --format yolo") == 0
    assert run("x/images --out x --format yolo --overwrite") == 0
    (record,) = load_dataset("x", "inspect").records
    assert Path(record["file_name"]).samefile("a.tif")


def test_a_run_that_is_stopped_while_it_writes_can_be_resumed(monkeypatch):
    def stopped(*arguments):
        write_labels(*arguments)
        raise KeyboardInterrupt

    write_labels = prediction_output.write_labels
    with monkeypatch.context() as patch:
        patch.setattr(prediction_output, "write_labels", stopped)
        assert run("a.tif --out x --format yolo") == 130
    assert run("a.tif --out x --format yolo --resume") == run("a.tif --out y --format yolo") == 0
    assert files("x") == files("y")


def test_what_a_run_leaves_among_the_images_is_not_searched(capsys):
    for name in ("found.png", "found.jpg", "found.tif", "found.webp"):
        assert run(f". --out {name}") == 0
    for words in ("shown --format pictures", ". --format pictures --overwrite", "0 --format yolo"):
        assert run(f". --out {words}") == 0
    Path(".ipynb_checkpoints").mkdir()
    Image.fromarray(paint(9, 9)).save(".ipynb_checkpoints/copy.png")
    Image.fromarray(paint(9, 9)).save("shown/real.png")
    assert find_images([Path()], Path("shown")) == [Path("a.tif"), Path("shown/real.png")]
    assert find_images([Path("found.png")], Path("x.json")) == [Path("found.png")]
    assert run("a.tif --out found.bmp") == 2 and "Write a .png" in capsys.readouterr().err


def test_no_command_replaces_its_own_input(capsys):
    Path("weights.pth").write_bytes(b"theirs")
    Path("link.pth").symlink_to("weights.pth")
    assert fsdet("import link.pth --out weights.pth --overwrite") == 2
    assert fsdet("import weights.pth --out weights.pth") == run("a.tif --out a.tif") == 2
    errors = capsys.readouterr().err
    assert errors.count("would replace the input") == 3 and "--overwrite" not in errors
