"""Quantising: what calibrates, what judges, and what happens when too much is lost."""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from fsdet import Detector, Labels
from fsdet.api.exporting import writing
from fsdet.api.exporting.calibration import calibration_tiles, split_data
from fsdet.api.exporting.judging import Judge
from fsdet.api.labels import to_dataset
from fsdet.data.in_memory import dataset_from_boxes
from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from fsdet.inference.export.graph import build_graph
from fsdet.inference.export.quantising import choices, quantise
from fsdet.inference.network import Found, LoadedModel
from fsdet.inference.onnx_network import OnnxNetwork
from fsdet.report.pictures import save_picture
from tests.export.helpers import lively_model, texture, traced_rcnn
from tests.tiny import fsdet, tiny_config


@pytest.fixture(scope="module")
def card(base_model):
    return Detector.load(base_model).card


def files(dataset):
    return {record["file_name"] for record in dataset.records}


def test_int8_stays_near_float_with_weights_that_no_cpu_overflows(caplog):
    cfg, tiles = tiny_config(), [texture(96, 128, seed) for seed in range(4)]
    model = traced_rcnn(lively_model(cfg), cfg)
    models = model, quantise(model, lambda: tiles[1:], choices(model)[0])
    proto, quantised = (build_graph(one, "upright", 0.05) for one in models)
    onnx.checker.check_model(quantised, full_check=True)
    assert "WARNING" not in caplog.text

    constants = {
        tensor.name: numpy_helper.to_array(tensor) for tensor in quantised.graph.initializer
    }
    sources = {node.output[0]: node.input[0] for node in quantised.graph.node if node.input}
    layers = [n for n in quantised.graph.node if n.op_type == "Conv" or "box_head/Gemm" in n.name]
    weights = [constants[sources[n.input[1]]] for n in layers if n.op_type in ("Conv", "Gemm")]
    assert {weight.dtype.name for weight in weights} == {"int8"}
    assert 2 * 255 * max(np.abs(weight.astype(int)).max() for weight in weights) < 2**15

    before, after = (
        OnnxNetwork(graph.SerializeToString(), "")(tiles[0], 0.05) for graph in (proto, quantised)
    )
    apart = np.abs(before.polygons[:, None] - after.polygons).max(axis=(2, 3))
    nearest = (apart + 1e3 * (before.classes[:, None] != after.classes)).argmin(axis=1)
    assert 0 < np.median(apart[np.arange(len(nearest)), nearest]) < 1
    assert np.median(np.abs(before.scores - after.scores[nearest])) < 0.02


def test_the_command_prints_the_aps_that_eval_gives(base_model, scenes, tmp_path, capsys):
    out = tmp_path / "int8.onnx"
    assert (
        fsdet(f"export --model {base_model} --out {out} --int8 --data {scenes} --max-loss 99") == 0
    )
    printed = capsys.readouterr()
    assert "Calibrating on 24 tiles" in printed.err and "Judging on 6 other images" in printed.err
    detectors = [Detector.load(path) for path in (base_model, out)]
    before, after = (detector.evaluate(scenes).base_ap50 for detector in detectors)
    assert f"AP50 (voc07): {before:.1f} in float32, {after:.1f} in int8" in printed.out
    assert "int8 in its trunk, pyramid, RPN, box head" in detectors[1].card.history[-1]


def test_parts_go_back_to_float_until_the_loss_is_small(base_model, tmp_path, monkeypatch):
    tried, out = [], tmp_path / "m.onnx"
    monkeypatch.setattr(writing, "quantise", lambda proto, _, parts: tried.append(parts) or proto)
    losses = iter([3, 0.5, 4, 2, 3])
    monkeypatch.setattr(
        Judge, "compare", lambda *_: writing.Comparison({"AP": (50, 50 - next(losses))})
    )
    detector = Detector.load(base_model)
    labels = Labels(texture(64, 64), [[5, 5, 30, 30]], detector.classes[0])
    assert detector.export(out, int8=labels).loss == 0.5
    assert tried == [["trunk", "pyramid", "RPN", "box head"], ["trunk", "pyramid", "RPN"]]
    with pytest.raises(UserError, match=r"loses at least 2\.0 points"):
        detector.export(tmp_path / "other.onnx", int8=labels)
    assert list(tmp_path.iterdir()) == [out]


def test_no_image_both_calibrates_and_judges(scenes, tmp_path):
    for subset, counts in ((None, (24, 6)), ("test", (1, 5)), ("all", (7, 23))):
        split = split_data(None, partial(load_dataset, scenes, subset=subset))
        assert tuple(len(files(part)) for part in split) == counts
        assert not files(split.calibration) & files(split.judging)

    for path in sorted(files(split.judging))[:8]:
        shutil.copy(path, tmp_path)
    calibration, judging = split_data(tmp_path, partial(load_dataset, tmp_path))
    assert len(files(calibration)) == 2 and len(files(calibration) | files(judging)) == 8
    assert judging.coverage == "partial"


def test_faulty_labels_are_not_taken_for_none(scenes, tmp_path):
    folder = shutil.copytree(scenes, tmp_path / "copy")
    for path in sorted(folder.rglob("*.xml"))[-2:]:
        path.write_text(path.read_text()[:-30])
    with pytest.raises(UserError, match=r"\.xml"):
        split_data(folder, partial(load_dataset, folder))


def test_calibration_sees_the_labelled_tile_of_a_large_scene_and_no_blank_one(card, tmp_path):
    scene = texture(768, 768)
    scene[:128] = 0
    card = replace(card, imagery=replace(card.imagery, tile_size=32, tile_overlap=0))
    dataset = to_dataset(Labels(scene, [[650, 330, 660, 340]], "x"), "eval", card, tmp_path, {})
    tiles = calibration_tiles(dataset, card)
    assert len(tiles) == 64 and all(tile.any() for tile in tiles)
    assert (tiles[0] == scene[320:352, 640:672]).all()


@pytest.mark.parametrize(
    ("coverage", "figures"),
    [("complete", [(100, 50)]), ("partial", [(100, 75), (100, 50)])],
)
def test_figures_for_a_model_that_loses_one_object(coverage, figures, card, tmp_path):
    """Of four sure finds and a faint one, two have labels. One of those two is lost."""
    squares = np.array([[0, 0], [9, 0], [9, 9], [0, 9]]) + 12.0 * np.arange(5)[:, None, None]
    found = Found(squares, np.array([0.9, 0.8, 0.7, 0.6, 0.1]), np.zeros(5, int))
    save_picture(texture(64, 64), image := tmp_path / "a.png")
    dataset = dataset_from_boxes(image, squares[:2], card.classes[0], coverage=coverage)
    before, after = (
        Detector(LoadedModel(card, lambda *_, rows=rows: found.take(rows)))
        for rows in ([0, 1, 2, 3, 4], [0, 2, 3])
    )
    assert list(Judge(before, dataset, "voc12").compare(after).figures.values()) == figures
