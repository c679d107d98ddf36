"""The examples in docs/labels.md."""

import re
import shlex
from pathlib import Path

from fsdet.cli.main import main
from fsdet.data import layout
from tests.data.samples import ids, objects
from tests.data.test_map_labels import BOX, write_layer, write_raster

PAGE = (Path(__file__).parents[2] / "docs" / "labels.md").read_text()


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_command_and_the_calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_raster(tmp_path / "scene.tif")
    write_layer(tmp_path / "boxes.geojson", [BOX], id=[1])
    assert main(shlex.split(blocks("sh")[0])[1:]) == 0
    assert (tmp_path / "look" / "scene.labels.jpg").is_file()
    exec(blocks("python")[0], made := {})
    assert objects(made["drawn"]) == [("scene", "ship", BOX.bounds)]
    assert objects(made["given"]) == [("scene", "ship", (10, 20, 50, 60))]


def test_the_table(load):
    assert ids(load("boxes.csv", blocks("csv")[0])) == ["a", "b"]


def test_a_format_takes_one_class_and_one_registration(load, monkeypatch):
    exec(blocks("python")[1], made := {})
    monkeypatch.setattr(layout, "FORMATS", (*layout.FORMATS, made["Boxes"]))
    dataset = load("a.box", "ship: 10 20 50 60\nbackground: 0 0 5 5", boxes="oriented")
    assert objects(dataset) == [("a", "ship", (10, 20, 50, 60))]
    assert dataset.records[0]["background"] == [[0, 0, 5, 5]]
