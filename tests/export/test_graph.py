"""The graph, in stock ONNX Runtime, against the PyTorch model that it came from."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from detectron2.modeling import BACKBONE_REGISTRY

from fsdet.checkpoint.model_file import set_classes
from fsdet.config.heads import head_changes
from fsdet.errors import UserError
from fsdet.geometry.kinds import BOX_KINDS
from fsdet.inference.export.graph import build_graph
from fsdet.inference.export.kinds import graph_kind
from fsdet.inference.export.rcnn import trace_rcnn
from fsdet.inference.export.tracing import trace
from fsdet.inference.torch_network import TorchNetwork
from fsdet.modeling.backbones.timm_trunk import build_timm_fpn_backbone
from fsdet.modeling.roi_heads import FewShotROIHeads
from tests.export.helpers import assert_same_detections, lively_model, texture, traced_rcnn
from tests.tiny import tiny_config, tiny_model

HEAD, HEADS = "MODEL.ROI_BOX_HEAD", "MODEL.ROI_HEADS"
ADAPTIVE = f"{HEAD}.POOLER_SAMPLING_RATIO 0"
MODELS = {
    "detectron2 trunk in BGR": ("r50 hald", f"{ADAPTIVE} TEST.DETECTIONS_PER_IMAGE 30"),
    "oriented, twice": ("small oriented", f"{ADAPTIVE} {HEADS}.PASSES 2 {HEAD}.NUM_CONV 1"),
    "oriented-det": (
        "small oriented",
        f"""MODEL.RPN.ACROSS_LEVELS True {HEADS}.TOP_CLASS_ONLY True {HEAD}.POOLER_TYPE EdgeToEdge
        {HEAD}.CLS_AGNOSTIC_BBOX_REG True MODEL.ANCHOR_GENERATOR.OFFSET 0.5""",
    ),
    "CBC and average attention": (
        "small",
        "MODEL.CBC.ENABLED True MODEL.RGAM.ENABLED True MODEL.RGAM.POOLING average",
    ),
}
SIZES = [(97, 203), (416, 300), (5, 3)]


def check_against_pytorch(cfg):
    """Returns the classes that were found."""
    model = lively_model(cfg)
    network = TorchNetwork(model, cfg.INPUT.FORMAT)
    cases = [(texture(*size), floor) for size in SIZES for floor in (None, 0.2, 1.0)]
    default = cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST
    expected = [model.detect(network.extract(tile), floor or default) for tile, floor in cases]
    assert len(expected[0][0]) >= 5

    proto = build_graph(traced_rcnn(model, cfg), cfg.MODEL.BOXES, default)
    onnx.checker.check_model(proto, full_check=True)
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    for (tile, floor), wanted in zip(cases, expected, strict=True):
        given = {} if floor is None else {"min_score": np.array(floor, np.float32)}
        boxes, polygons, scores, classes = session.run(None, {"image": tile} | given)
        assert_same_detections((boxes, scores, classes), [column.numpy() for column in wanted])
        corners = model.kind.to_polygons(torch.from_numpy(boxes))
        np.testing.assert_allclose(polygons, corners, rtol=0, atol=0.01)
    return {int(place) for *_, classes in expected for place in classes}


@pytest.mark.parametrize("name", MODELS)
def test_detections_are_pytorchs_at_any_size(name):
    check_against_pytorch(tiny_config(*MODELS[name]))


def test_an_added_head_answers_for_its_own_classes():
    cfg, head = tiny_config(), tiny_config("small tfa_cos", f"{HEADS}.PASSES 2")
    set_classes(head, {"pool": 5, "tank": 5}, ("pool",))
    cfg.MODEL.ADDED_HEADS = [head_changes(cfg, head)]
    assert check_against_pytorch(cfg) > {4}  # the pool, and some of the first head's


@pytest.mark.parametrize("kind", BOX_KINDS)
def test_nms_keeps_the_same_boxes_in_crowds_and_chains(kind):
    generator, kind = torch.Generator().manual_seed(0), BOX_KINDS[kind]

    def scatter(count, side):
        spread = torch.tensor([side, side, 40, 10, 180])
        boxes = 5 + spread * torch.rand(count, 5, generator=generator)
        scores = torch.rand(count, generator=generator).round(decimals=2)  # so that some tie
        return boxes, scores, torch.randint(3, (count,), generator=generator)

    row = torch.tensor([[8.0 * i, 0, 20, 10, 0] for i in range(300)])
    chain = row, torch.linspace(1, 0, 300), torch.zeros(300, dtype=torch.long)
    cases = [
        (kind.from_polygons(BOX_KINDS["oriented"].to_polygons(boxes)), *rest)
        for boxes, *rest in (scatter(20, 30), scatter(300, 60), scatter(900, 400), chain)
    ]
    cases += [[column[:count] for column in cases[0]] for count in (0, 1)]
    names = "boxes", "scores", "groups"
    example = dict(zip(names, cases[0], strict=True))
    proto = trace(lambda *columns: graph_kind(kind).nms(*columns, 0.3), example, ["kept"])
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    for case in cases:
        (kept,) = session.run(None, {n: x.numpy() for n, x in zip(names, case, strict=True)})
        assert sorted(kept) == sorted(kind.nms(*case, 0.3).tolist())
        assert (np.diff(case[1].numpy()[kept]) <= 0).all()


def test_relevance_pooling_is_refused_by_name():
    cfg = tiny_config(options="MODEL.RGAM.ENABLED True")
    with pytest.raises(UserError, match=r"m\.pth cannot be exported: RGAM.*SVD"):
        trace_rcnn(tiny_model(cfg), cfg, "m.pth")


def test_a_users_head_is_refused_by_name():
    cfg = tiny_config()
    model = tiny_model(cfg)
    model.roi_heads.__class__ = type("MyHeads", (FewShotROIHeads,), {})
    with pytest.raises(UserError, match="MyHeads is not one of"):
        trace_rcnn(model, cfg, "m.pth")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda x: x * float(x.shape[3]) / 100, "fixes to one size"),
        (lambda x: x + torch.zeros(int(x.shape[3])), "fails to run"),
        (lambda x: torch.fft.fft(x).real, "no ONNX form.*fft"),
    ],
)
def test_a_backbone_that_a_trace_gets_wrong_is_refused(change, reason, monkeypatch, capfd):
    def build(cfg, shape):
        backbone = build_timm_fpn_backbone(cfg, shape)
        backbone.register_forward_pre_hook(lambda _, inputs: change(inputs[0]))
        return backbone

    monkeypatch.setitem(BACKBONE_REGISTRY._obj_map, "my_backbone", build)
    cfg = tiny_config(options="MODEL.BACKBONE.NAME my_backbone")
    with pytest.raises(UserError, match=f"the backbone my_backbone .*{reason}"):
        trace_rcnn(tiny_model(cfg), cfg, "m.pth")
    assert capfd.readouterr().out == ""
