"""What commands and Python calls make of their arguments, before any work."""

from pathlib import Path

import pytest

from fsdet import Detector
from fsdet.cli.arguments import parse
from fsdet.cli.main import build_parser
from fsdet.errors import UserError
from tests.inference.blobs import Blobs, blob_detector
from tests.tiny import DENSE, fsdet, same_weights


def test_a_flags_value_is_never_taken_for_a_config_key():
    words = "adapt --class SU.27 --layer SEED --resume SEED 1 --data A.B --out o MODEL.DEVICE cpu"
    args = parse(build_parser(), words.split())
    assert (args.class_name, args.layer, args.data) == ("SU.27", "SEED", "A.B")
    assert args.options == ["SEED", "1", "MODEL.DEVICE", "cpu"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --out .", "holds a run"),
        ("adapt --out .", "holds a run"),
        ("adapt --out new --seed 1", "needs --shots"),
        ("eval --model m.pth --predictions-layer a", "that --predictions gives"),
    ],
)
def test_a_mistake_is_named_before_the_data_is_read(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    Path("run.json").write_text("{}")
    assert fsdet(f"{words} --data absent") == 2
    assert message in capsys.readouterr().err


def test_an_unknown_metric_is_refused_before_any_detection(scenes, tmp_path):
    detector = blob_detector(network := Blobs())
    with pytest.raises(UserError, match="no metric 'map'"):
        detector.evaluate(scenes, "map")
    with pytest.raises(UserError, match="no metric 'map'"):
        detector.export(tmp_path / "m.onnx", int8=scenes, metric="map")
    assert network.seen == []


@pytest.mark.parametrize("options", ["MODEL.DEVICE cpu", ["SEED", 1, 2]])
def test_options_that_are_not_pairs_are_named(base_model, options):
    with pytest.raises(UserError, match="Options"):
        Detector.load(base_model, options)


def test_pythons_paths_may_start_at_home(scenes, base_model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    base, short = Detector.load(base_model), f"{DENSE} SOLVER.MAX_ITER 1".split()
    base.adapt(scenes, "~/drawn", shots=1, seed=2, options=short).save("~/drawn.pth")
    listed = base.adapt(scenes, "~/listed", shot_list="~/drawn/shots.json", options=short)
    listed.evaluate(scenes, out="~/report")
    listed.predict(min(scenes.glob("JPEGImages/*"))).save("~/found.json")
    assert same_weights("home/drawn.pth", "home/listed/model.pth")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
