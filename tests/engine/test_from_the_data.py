"""What a model takes from its data: the ground resolution, a stretch and the kind of box."""

import shutil

import pytest
from affine import Affine

from fsdet import Detector
from fsdet.api import run_rcnn
from fsdet.checkpoint.model_file import ModelFile
from fsdet.engine.trainer import Trainer
from tests.rasters import ground, noise, write_geojson, write_raster
from tests.tiny import TINY, fsdet

STEP = f"{TINY} SOLVER.MAX_ITER 1"


@pytest.fixture
def mapped(tmp_path):
    """Arguments for a box on a 16-bit raster of 0.5 m a pixel."""
    scene = write_raster(tmp_path / "scene.tif", noise(96, 96, dtype="uint16"))
    boxes = write_geojson(tmp_path / "a.geojson", [ground(9, 9, 40, 40)])
    return f"--data {boxes} --images {scene} --class tank"


def scale_on(model, path):
    ((tiles, _),) = Detector.load(model).plan(path).passes
    return tiles[0].scale[0]


@pytest.mark.parametrize("command", ["train", "hald"])
def test_the_same_ground_at_another_resolution_is_resampled(mapped, base_model, tmp_path, command):
    words = f"train {STEP}"
    if command == "hald":
        words = f"adapt --model {base_model} --config-file hald SOLVER.MAX_ITER 1"
    assert fsdet(f"{words} {mapped} --out {tmp_path}/run") == 0
    coarse = write_raster(
        tmp_path / "coarse.tif", noise(20, 20), transform=Affine(2.5, 0, 5e5, 0, -2.5, 4e6)
    )
    scales = [scale_on(tmp_path / "run/model.pth", one) for one in (tmp_path / "scene.tif", coarse)]
    assert scales == pytest.approx([1, 5])


def test_a_run_that_began_without_a_resolution_resumes_without(mapped, tmp_path, monkeypatch):
    command = f"train {mapped} {STEP} --out {tmp_path}/run"
    with monkeypatch.context() as patch:
        patch.setattr(run_rcnn, "_with_resolution", lambda zoom, *_: zoom)
        patch.setattr(Trainer, "before_step", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
        assert fsdet(command) == 130
    assert fsdet(f"{command} --resume") == 0
    assert ModelFile.load(tmp_path / "run" / "model.pth").zooms["tank"].metres == 0


@pytest.mark.parametrize("command", ["train", "adapt"])
def test_a_model_keeps_its_stretch(mapped, tmp_path, command):
    assert fsdet(f"{command} {mapped} --stretch 0,4000 --out {tmp_path}/run {STEP}") == 0
    plan = Detector.load(tmp_path / "run" / "model.pth").plan(tmp_path / "scene.tif")
    assert plan.stretch == (0, 4000, True)


@pytest.mark.parametrize(
    ("words", "boxes"),
    [
        ("train", "oriented"),
        ("adapt --shots 1", "oriented"),
        ("adapt --shots 1 --boxes upright", "upright"),
        ("train MODEL.BOXES upright", "upright"),
    ],
)
def test_turned_boxes_alone_train_an_oriented_model(scenes, tmp_path, words, boxes):
    shutil.copytree(scenes / "labelTxt", tmp_path / "data" / "labelTxt")
    shutil.copytree(scenes / "JPEGImages", tmp_path / "data" / "images")
    assert fsdet(f"{words} --data {tmp_path}/data --out {tmp_path}/run {STEP}") == 0
    assert boxes == ModelFile.load(tmp_path / "run" / "model.pth").config.MODEL.BOXES


@pytest.mark.parametrize("start", ["train MODEL.WEIGHTS", "adapt --model"])
def test_a_run_never_replaces_the_model_that_it_starts_from(
    scenes, base_model, tmp_path, capsys, start
):
    model = shutil.copytree(base_model.parent, tmp_path / "run") / "model.pth"
    command, _, flag = start.partition(" ")
    assert (
        fsdet(f"{command} {STEP} {flag} {model} --data {scenes} --out {model.parent} --overwrite")
        == 2
    )
    assert "would replace the input" in capsys.readouterr().err
    assert model.read_bytes() == base_model.read_bytes()
