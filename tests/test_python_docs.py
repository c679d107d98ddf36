"""The examples of docs/python.md, with a tiny model and short schedules."""

import importlib.util
import shutil
from pathlib import Path

import numpy as np

from fsdet.api import adapting
from fsdet.data.layers import read_layer
from fsdet.data.loading import load_dataset
from tests.documented.pages import examples
from tests.tiny import DENSE
from tools.accuracy import map_scenes


def test_the_examples_run(scenes, base_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(scenes)
    shutil.copytree(base_model.parent, "runs/base")
    assert map_scenes.main(["data", "--out", "maps", "--classes", "airplane"]) == 0
    scene = min(Path("maps").glob("*.tif"))
    scene.rename("scene.tif")
    scene.with_suffix(".geojson").rename("boxes.geojson")
    full = adapting.fine_tuning_config
    monkeypatch.setattr(
        adapting,
        "fine_tuning_config",
        lambda base, file, options, boxes: full(
            base, file, f"{DENSE} SOLVER.MAX_ITER 2".split(), boxes
        ),
    )

    names = {}
    for example in (one.text for one in examples("docs/python.md") if one.is_python):
        if "import supervision" not in example or importlib.util.find_spec("supervision"):
            exec(example, names)

    base, found = names["base"], names["found"]
    assert len(read_layer(Path("found.gpkg"), "found").ids) == len(found) > 0
    assert np.array_equal(base.predict(names["pixels"], min_score=0.05).polygons, found.polygons)
    assert names["both"].classes == (*base.classes, "airplane", "hangar")
    assert names["fresh"].classes == ("hangar",)
    assert Path("runs/report/report.html").is_file() and names["scores"].novel_ap50 is not None


def test_labels_keep_their_pixels_through_map_scenes(scenes, tmp_path):
    assert map_scenes.main([str(scenes), "--out", str(tmp_path), "--metres", "0.3"]) == 0
    record = load_dataset(scenes, "eval").records[-1]
    stem = tmp_path / record["image_id"]
    (mapped,) = load_dataset(f"{stem}.geojson", "inspect", images=f"{stem}.tif").records
    boxes = [[item["bbox"] for item in one["annotations"]] for one in (record, mapped)]
    assert np.allclose(*boxes, atol=0.01)
