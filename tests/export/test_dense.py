"""Exports with dense heads, against the PyTorch models that they came from."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from transformers import Sam2Config, Sam2HieraDetConfig, Sam2Model

from fsdet import Detector
from fsdet.api.configuring import prediction_config
from fsdet.api.exporting import loading
from fsdet.api.exporting.writing import trace_model
from fsdet.api.model_loading import restore
from fsdet.checkpoint.model_file import DENSE, ModelFile
from fsdet.config.defaults import plain_config
from fsdet.data.imagery import read_image
from fsdet.dense.detector import DenseDetector
from fsdet.dense.encoder import Trunk
from fsdet.dense.weights import initial_encoder
from fsdet.errors import UserError
from fsdet.geometry import oriented
from fsdet.inference.export.graph import build_graph
from fsdet.inference.export.quantising import choices, quantise
from fsdet.inference.export.tracing import trace
from fsdet.inference.onnx_network import OnnxNetwork, open_session
from tests.export.helpers import PYTORCH, assert_same_detections, run_without, texture

CPU = ["MODEL.DEVICE", "cpu"]
FIXTURES = Path(__file__).parents[1] / "fixtures"
MIXED = FIXTURES / "format3" / "model.pth"  # an R-CNN of five classes, and a head for a sixth


@pytest.fixture(scope="module", autouse=True)
def small_sam():
    """With each kind of block that the real one has. It sees whole tiles, as in a graph."""
    backbone = Sam2HieraDetConfig(
        hidden_size=8,
        embed_dim_per_stage=[8, 16, 32, 64],
        blocks_per_stage=[1, 1, 2, 1],
        global_attention_blocks=[3],
    )
    config = partial(
        Sam2Config,
        vision_config={"backbone_config": backbone, "backbone_channel_list": [64, 32, 16, 8]},
        mask_decoder_config={"mlp_dim": 32, "num_hidden_layers": 1},
    )
    with pytest.MonkeyPatch.context() as patch:
        build = Sam2Model.__init__
        patch.setattr(Sam2Model, "__init__", lambda model, _: build(model, config()))
        patch.setattr(
            "fsdet.dense.detector.regions",
            lambda boxes, *size: [((0, 0, *size), torch.arange(len(boxes)))],
        )
        yield


@torch.no_grad()
def lively_file(trunks, heads, boxes="upright", sam=False):
    """Random heads that propose boxes of many sizes."""
    cfg = plain_config()
    cfg.SEED, cfg.MODEL.BOXES, cfg.INPUT.MIN_SIZE_TEST = 0, boxes, 0
    entry = {"NOVEL_CLASSES": [], "WIDTH": 8, "AMP": False}
    entries = [entry | {"CLASS_NAMES": own, "CLASS_COUNTS": [1] * len(own)} for own in heads]
    cfg.MODEL.DENSE.update(TRUNKS=trunks, WEIGHTS="random", HEADS=entries)
    cfg.MODEL.DENSE.SAM = cfg.MODEL.DENSE.SAM if sam else ""
    cfg.SOLVER.AMP.ENABLED = False
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = DenseDetector(cfg, initial_encoder(cfg)[0])
        for head in model.heads:
            head.output.weight.normal_(std=0.5)
            head.output.bias.zero_()
    thresholds = {name: 0.5 for own in heads for name in own}
    return ModelFile(cfg, model.state_dict(prefix=DENSE), thresholds)


def assert_same_found(ours, theirs):
    assert_same_detections(
        *((f.polygons.reshape(-1, 8), f.scores, f.classes) for f in (ours, theirs))
    )


def nodes_run(path, folder, *questions):
    """For each list of classes, the names of the nodes that run on a tile."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "profile")
    session = onnxruntime.InferenceSession(path, options)
    for classes in questions:
        session.run(None, {"image": texture(32, 32), "wanted_classes": np.array(classes)})
    runs = [[]]
    for event in json.loads(Path(session.end_profiling()).read_text()):
        if event["name"] == "model_run":
            runs.append([])
        elif event["name"].endswith("_kernel_time"):
            runs[-1].append(event["name"])
    return runs[:-1]


def count(word, names):
    return sum(word in name for name in names)


@pytest.fixture(scope="module")
def outlined(tmp_path_factory):
    """Oriented, with SAM and a transformer. `b` is taken over, and `d`'s head proposes nothing."""
    heads = [["a", "b"], ["b", "c"], ["d"]]
    file = lively_file(["test_resnet", "test_vit"], heads, "oriented", sam=True)
    file.weights[f"{DENSE}heads.2.output.bias"] -= 100
    Detector(file).export(path := tmp_path_factory.mktemp("outlined") / "model.onnx")
    return file, path


@pytest.fixture(scope="module")
def network(outlined):
    return OnnxNetwork(outlined[1].read_bytes(), "")


def test_detections_are_pytorchs_at_any_size(outlined, network):
    theirs, seen = restore(outlined[0], CPU).dense, set()
    for size, floor, classes in [
        ((150, 203), 0, [0, 1, 2, 3]),
        ((20, 600), 0, [0]),  # two of the transformer's windows
        ((5, 3), 0, [0, 1, 2]),
        ((40, 40), 1, [0, 1, 2]),
        ((40, 40), 0, [3]),
    ]:
        found, expected = (run(texture(*size), floor, classes) for run in (network, theirs))
        assert_same_found(found, expected.take(np.isin(expected.classes, classes)))
        seen.update(found.classes)
    assert {0} < seen <= {0, 1, 2}  # both of the lively heads


def test_the_graph_is_valid_and_gives_the_documented_boxes(outlined, network):
    onnx.checker.check_model(outlined[1], full_check=True)
    inputs = {"image": texture(60, 70), "min_score": np.array(0, np.float32)}
    boxes, polygons, _, _ = network._session.run(None, inputs)
    expected = oriented.from_polygons(torch.from_numpy(polygons))
    assert len(boxes) > 1
    np.testing.assert_allclose(boxes, expected, rtol=0, atol=0.01)


def test_heads_share_one_pass_of_the_encoder_and_sam_waits_for_proposals(outlined, tmp_path):
    one, both, idle = nodes_run(outlined[1], tmp_path, [0], [0, 2], [3])
    trunk, sam, decoder = "/patch_embed/proj/Conv", "/patch_embed/projection/Conv", "ConvTranspose"
    assert [count(trunk, run) for run in (one, both, idle)] == [1, 1, 1]
    assert [count(sam, run) for run in (one, both, idle)] == [1, 1, 0]
    assert count(decoder, both) > count(decoder, one) > count(decoder, idle) == 0


def test_sams_weights_are_stored_once(outlined):
    file, path = outlined
    weights = file.weights[f"{DENSE}encoder.sam.model.mask_decoder.upscale_conv1.weight"]
    assert path.read_bytes().count(weights.float().contiguous().numpy().tobytes()) == 1


@pytest.mark.parametrize("size", [(3, 5), (37, 20), (50, 41)])
def test_a_position_embedding_is_resized_as_pytorch_does(size):
    table = torch.randn(1, 2, 37, 37, generator=torch.Generator().manual_seed(0))

    def resize(like):
        return F.interpolate(table, size=like.shape, mode="bicubic", antialias=True)

    graph = trace(resize, {"like": torch.zeros(4, 6)}, ["resized"]).SerializeToString()
    (found,) = open_session(graph).run(None, {"like": np.zeros(size, np.float32)})
    np.testing.assert_allclose(found, resize(torch.zeros(size)), rtol=0, atol=1e-4)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Its dense head takes `ship` over from its R-CNN."""
    file = ModelFile.load(MIXED)
    file.config.MODEL.DENSE.HEADS[0].update(CLASS_NAMES=["ship"], NOVEL_CLASSES=[])
    del file.thresholds["patch"], file.zooms["patch"]
    Detector(file).export(path := tmp_path_factory.mktemp("mixed") / "model.onnx")
    return file, path


def test_each_part_of_a_mixed_model_answers_for_its_own_classes(mixed):
    file, path = mixed
    image = min(FIXTURES.glob("scenes/JPEGImages/*"))
    ours, theirs = (
        d.predict(image, min_score=0.05) for d in (Detector.load(path), Detector(file, CPU))
    )
    assert set(ours.classes) > {"ship"}
    assert_same_found(ours, theirs)
    boxes, polygons, scores, _ = open_session(path.read_bytes()).run(
        None, {"image": read_image(image)}
    )
    np.testing.assert_allclose(scores, theirs.scores, rtol=0, atol=1e-4)
    np.testing.assert_allclose(boxes, np.hstack([polygons.min(axis=1), polygons.max(axis=1)]))


def test_a_part_runs_only_for_its_own_classes(mixed, tmp_path):
    runs = nodes_run(mixed[1], tmp_path, [0], [2], [0, 2])
    assert [count("/backbone/", run) > 0 for run in runs] == [True, False, True]
    assert [count("/stages.", run) > 0 for run in runs] == [False, True, True]


@pytest.mark.parametrize("model", ["mixed", "outlined"])
def test_the_card_comes_back_under_options(model, request, monkeypatch):
    monkeypatch.setattr(loading, "onnx_model", lambda _, card: card)  # a session takes seconds
    file, path = request.getfixturevalue(model)
    tiles = "INPUT.TILE.SIZE 320 INPUT.TILE.OVERLAP 32 INPUT.TILE.SCALES (1.0,2.0)"
    for options in (tiles.split(), ["INPUT.TILE.SIZE", "0", "INPUT.MIN_SIZE_TEST", "300"]):
        original = file.card(prediction_config(file, options))
        loaded = loading.load_exported(path, options)
        assert replace(loaded, name=original.name, history=original.history) == original


def test_int8_keeps_the_features_near_float(caplog):
    model = trace_model(lively_file(["test_resnet", "test_vit"], [["a"]]))
    tiles, layers = [texture(64, 96, seed) for seed in range(4)], choices(model)[0]
    quantised = quantise(model, lambda: tiles[1:], layers)
    onnx.checker.check_model(build_graph(quantised, "upright", 0.05), full_check=True)
    assert "WARNING" not in caplog.text
    graphs = [one.dense.trunks.proto for one in (model, quantised)]
    assert {"MatMulInteger", "QuantizeLinear"} <= {node.op_type for node in graphs[1].graph.node}
    runs = (open_session(one.SerializeToString()).run(None, {"image": tiles[0]}) for one in graphs)
    for before, after in zip(*runs, strict=True):
        assert 0 < np.abs(before - after).mean() < 0.1  # they are layer-normed


def test_a_trunk_that_a_trace_gets_wrong_is_refused(monkeypatch):
    features = Trunk._features
    monkeypatch.setattr(Trunk, "_features", lambda own, x: features(own, x + float(x.size(3))))
    file = replace(lively_file(["test_resnet"], [["a"]]), name="m.pth")
    with pytest.raises(UserError, match=r"m\.pth cannot .* the encoder test_resnet .* one size"):
        trace_model(file)


def test_exporting_needs_no_detectron2_and_predicting_no_pytorch(tmp_path):
    lively_file(["test_resnet"], [["a"]]).save(model := tmp_path / "model.pth")
    image = min(FIXTURES.glob("scenes/JPEGImages/*"))
    export = f"export --model {model} --out {tmp_path}"
    int8 = f"--int8 --data {image} --max-loss 99"
    printed = run_without("detectron2", [f"{export}/m.onnx", f"{export}/small.onnx {int8}"])
    assert "100.0 in float32" in printed
    predict = f"predict --model {tmp_path}/m.onnx {image} --out {tmp_path}/found.json"
    run_without(PYTORCH, [predict])
    scores = [one["score"] for one in json.loads((tmp_path / "found.json").read_text())]
    expected = Detector.load(model, CPU).predict(image).scores
    assert scores and scores == pytest.approx(expected.tolist(), abs=1e-3)
