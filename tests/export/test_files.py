"""The commands, and what loading does with files that `export` did not write."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from fsdet import Detector
from fsdet.errors import UserError
from tests.export.helpers import PYTORCH, assert_same_detections, run_without, texture
from tests.rasters import write_raster
from tests.tiny import fsdet

TILES = ["INPUT.TILE.SIZE", "128", "INPUT.TILE.OVERLAP", "32"]


@pytest.fixture(scope="module")
def exported(base_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "model.onnx"
    assert fsdet(f"export --model {base_model} --out {path}") == 0
    assert list(path.parent.iterdir()) == [path]
    return path


@pytest.mark.parametrize(
    "options", [[], ["INPUT.TILE.SIZE", "0"], [*TILES, "INPUT.TILE.SCALES", "(1.0,2.0)"]]
)
def test_the_card_comes_back(base_model, exported, options):
    original, loaded = (Detector.load(path, options).card for path in (base_model, exported))
    assert loaded.history == (*original.history, "exported to ONNX in float32")
    assert replace(loaded, name=original.name, history=original.history) == original
    assert str(base_model.parent).encode() not in exported.read_bytes()


def test_an_export_keeps_the_bands_asked_for(base_model, tmp_path):
    path = tmp_path / "model.onnx"
    assert fsdet(f"export --model {base_model} --out {path} --bands 4,2,1") == 0
    assert Detector.load(path).card.imagery.bands == (4, 2, 1)


def test_a_tiled_scene_gives_the_same_detections(base_model, exported):
    found = [
        Detector.load(path, TILES).predict(texture(128, 200), min_score=0.05)
        for path in (exported, base_model)
    ]
    assert len(found[0]) > 10
    assert_same_detections(*((f.polygons.reshape(-1, 8), f.scores, f.classes) for f in found))


def test_predict_and_eval_need_no_pytorch(base_model, exported, scenes, tmp_path, capsys):
    scene = tmp_path / "scene.tif"
    write_raster(scene, texture(100, 150))
    commands = [
        f"predict --model {exported} {scene} --out {tmp_path}/found.gpkg --min-score 0.05",
        f"predict --model {exported} {scene} --out {tmp_path}/found.jpg",
        f"eval --model {exported} --data {scenes} --json --out {tmp_path}/report",
    ]
    printed = run_without(PYTORCH, commands)
    assert (tmp_path / "found.gpkg").is_file() and (tmp_path / "report/report.html").is_file()
    assert fsdet(f"eval --model {base_model} --data {scenes} --json") == 0
    ours, theirs = (json.loads(out.splitlines()[-1]) for out in (printed, capsys.readouterr().out))
    assert ours["classes"] == pytest.approx(theirs["classes"], abs=0.1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("export --model {pth} --out {onnx}", "--overwrite"),
        ("export --model {pth} --out {tmp}/m.pth", "ends in .onnx"),
        ("export --model {pth} --out {tmp}/m.onnx --int8", "go together"),
        ("export --model {pth} --out {tmp}/m.onnx --int8 --data {tmp}", "holds no images"),
        ("export --model {pth} --out {tmp}/m.onnx --int8 --data {data} --subset x", "subset 'x'"),
        ("export --model {onnx} --out {tmp}/m.onnx", "can only predict"),
        ("adapt --model {onnx} --data {data} --out {tmp}/run", "can only predict"),
        ("eval --model {tmp}/none.onnx --data {data}", "Cannot read"),
        ("eval --model {onnx} --data {data} MODEL.ROI_HEADS.NMS_THRESH_TEST 0.3", "was fixed"),
        ("eval --model {onnx} --data {data} MODEL.DEVICE cuda", "must be cpu"),
        ("eval --model {onnx} --data {data} INPUT.TILE.SIZE big", "a whole number"),
        ("eval --model {onnx} --data {data} INPUT.TILE.SIZE 100", "three quarters"),
    ],
)
def test_mistakes_are_one_message(command, message, base_model, exported, scenes, tmp_path, capsys):
    assert fsdet(command.format(pth=base_model, onnx=exported, data=scenes, tmp=tmp_path)) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def set_metadata(proto, **entries):
    helper.set_model_props(proto, {e.key: e.value for e in proto.metadata_props} | entries)


def outside_tensor():
    tensor = TensorProto(name="x", data_type=TensorProto.UINT8, dims=[1])
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="weights.bin")
    return tensor


def loop_body(proto):
    return next(node for node in proto.graph.node if node.op_type == "Loop").attribute[0].g


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.ClearField("metadata_props"), "lacks fsdet's metadata"),
        (lambda m: set_metadata(m, fsdet_format="99"), "Upgrade fsdet"),
        (lambda m: set_metadata(m, fsdet_card='{"boxes": "upright"}'), "damaged metadata"),
        (lambda m: m.graph.node.pop(3), "cannot run"),
        (lambda m: m.graph.initializer.append(outside_tensor()), "in another file"),
        (
            lambda m: loop_body(m).node.append(
                helper.make_node("Constant", [], ["x"], value=outside_tensor())
            ),
            "in another file",
        ),
        (lambda m: loop_body(m).node.add(op_type="Op", domain="my.ops"), "my.ops.Op"),
    ],
)
def test_an_altered_file_is_refused(change, message, exported, tmp_path):
    proto = onnx.load(exported)
    change(proto)
    (path := tmp_path / "altered.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(UserError, match=message):
        Detector.load(path)


def test_a_cut_file_is_refused(exported, tmp_path):
    (path := tmp_path / "cut.onnx").write_bytes(exported.read_bytes()[:50_000])
    with pytest.raises(UserError, match=r"cut\.onnx is damaged"):
        Detector.load(path)


def test_the_documented_example_runs(exported, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/export.md").read_text()
    example = next(part for part in page.split("```python\n") if part.startswith("import json"))
    monkeypatch.chdir(exported.parent)
    names = {"pixels": texture(90, 120)}
    exec(example.split("```")[0], names)
    found = Detector.load(exported).predict(names["pixels"], min_score=0.05)
    assert names["names"] == found.classes.tolist() != []
    np.testing.assert_allclose(names["polygons"], found.polygons)
