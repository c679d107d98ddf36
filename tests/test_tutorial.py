"""The commands of docs/tutorial.md, on a generated scene with a tiny model and short schedules."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyogrio.raw
import shapely

from fsdet import Detector
from fsdet.data.layers import read_layer
from tests.documented.pages import examples
from tests.rasters import UTM, ground
from tests.tiny import DENSE, fsdet
from tools.accuracy import map_scenes

# A barely trained model is sure of nothing.
QUICK = f"{DENSE} SOLVER.MAX_ITER 2 TEST.MIN_SCORE 0.001"


def draw(path, shapes, crs=UTM, **columns):
    cells = [np.array(values, dtype=object) for values in columns.values()]
    shapes, kind = shapely.to_wkb(shapes), {"geometry_type": "Polygon", "crs": crs}
    pyogrio.raw.write(path, shapes, cells, list(columns), **kind)


def correct(path):
    """Keep one find, and draw an object and some background, which name no image."""
    found = read_layer(path)
    shapes = [found.geometries[0], ground(60, 60, 90, 90), ground(90, 10, 120, 40)]
    names, images = ["airplane", "airplane", "background"], [found.columns["image"][0], None, None]
    draw(path, shapes, **{"class": names, "image": images})


def test_the_commands_run(scenes, base_model, tmp_path, monkeypatch, eager):
    monkeypatch.chdir(tmp_path)
    shutil.copy(base_model, "base.pth")
    assert map_scenes.main([str(scenes), "--out", "maps", "--classes", "airplane"]) == 0
    scene = min(Path("maps").glob("*.tif"))
    planes = read_layer(scene.with_suffix(".geojson")).geometries
    scene.rename("scene.tif")
    draw("boxes.gpkg", planes[:1], "EPSG:4326", **{"class": ["airplane"]})
    draw("truth.gpkg", planes, "EPSG:4326", **{"class": ["airplane"] * len(planes)})
    draw("area.gpkg", [ground(0, 0, 128, 128)])
    draw("hangars.gpkg", [ground(10, 10, 40, 40)])

    commands = [example.words for example in examples("docs/tutorial.md") if not example.is_python]
    for command in (" ".join(words) for program, *words in commands if program == "fsdet"):
        if "--data found.gpkg" in command:
            correct(Path("found.gpkg"))
        assert fsdet(f"{command} {QUICK if command.startswith('adapt') else ''}") == 0, command

    assert Path("look/scene.labels.jpg").is_file() and Path("report/report.html").is_file()
    assert json.loads(Path("report/scores.json").read_text())["precision"] is not None
    assert set(read_layer(Path("found2.gpkg")).columns["class"]) == {"airplane"}
    counts = Detector.load("model.onnx").card.counts
    assert list(counts.items())[-2:] == [("airplane", 2), ("hangar", 1)]
    everything = read_layer(Path("all.gpkg"))
    assert {"airplane", "hangar"} <= set(everything.columns["class"])
    assert shapely.intersects(everything.geometries, ground(0, 0, 128, 128)).all()
