"""Model files, ours and other projects'."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from detectron2.config import get_cfg
from detectron2.data.transforms import ResizeShortestEdge
from detectron2.modeling import build_model

from fsdet import Detector
from fsdet.checkpoint.importing import import_checkpoint
from fsdet.checkpoint.model_file import ModelFile, default_thresholds
from fsdet.checkpoint.tensor_files import read_tensor_file
from fsdet.data.imagery import read_image
from fsdet.errors import UserError
from fsdet.evaluation.detections import hulls
from tests.tiny import DENSE, fsdet, tiny_config
from tools.benchmark.stock import stock_model
from tools.benchmark.workload import tame


def test_a_model_explains_itself_under_weights_only(base_model):
    content = torch.load(base_model, weights_only=True)
    heads = content["config"]["MODEL"]["ROI_HEADS"]
    assert (
        heads["CLASS_NAMES"] == ["court", "ship", "tank", "vehicle"] == list(content["thresholds"])
    )
    assert (content["fsdet_format"], content["held_out"]) == (3, ["airplane"])
    assert content["history"][0] == "random weights"


def test_a_later_format_and_a_cut_file_are_refused(base_model, tmp_path):
    torch.save(torch.load(base_model) | {"fsdet_format": 99}, tmp_path / "later.pth")
    with pytest.raises(UserError, match="has format 99"):
        ModelFile.load(tmp_path / "later.pth")
    (tmp_path / "cut.pth").write_bytes(base_model.read_bytes()[:5000])
    with pytest.raises(UserError, match=r"cut\.pth is damaged"):
        ModelFile.load(tmp_path / "cut.pth")


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("name", ["model.pth", "model.pkl"])
def test_code_in_a_checkpoint_never_runs(tmp_path, name):
    with (tmp_path / name).open("wb") as stream:
        (torch.save if name.endswith("pth") else pickle.dump)(
            {"model": MakesAFolder(tmp_path / "ran")}, stream
        )
    with pytest.raises(UserError, match="holds code"):
        read_tensor_file(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_novel_threshold_undoes_the_margins_lift():
    thresholds = default_thresholds(tiny_config("small hald"))
    assert thresholds["ship"] == 0.4
    assert thresholds["airplane"] == pytest.approx(54.6 * 0.4 / (54.6 * 0.4 + 0.6), abs=1e-4)


STOCK_YAML = """
MODEL:
  META_ARCHITECTURE: GeneralizedRCNN
  DEVICE: cpu
  BACKBONE: {NAME: build_resnet_fpn_backbone}
  RESNETS:
    OUT_FEATURES: [res2, res3, res4, res5]
    STEM_OUT_CHANNELS: 8
    RES2_OUT_CHANNELS: 16
    WIDTH_PER_GROUP: 4
  FPN: {IN_FEATURES: [res2, res3, res4, res5], OUT_CHANNELS: 16}
  ANCHOR_GENERATOR: {SIZES: [[32], [64], [128], [256], [512]]}
  RPN: {IN_FEATURES: [p2, p3, p4, p5, p6], PRE_NMS_TOPK_TEST: 100, POST_NMS_TOPK_TEST: 100}
  ROI_HEADS: {NAME: StandardROIHeads, IN_FEATURES: [p2, p3, p4, p5], NUM_CLASSES: 3}
  ROI_BOX_HEAD: {NAME: FastRCNNConvFCHead, NUM_FC: 2, FC_DIM: 32, POOLER_RESOLUTION: 7}
INPUT: {MIN_SIZE_TRAIN: "(640, 800)", MIN_SIZE_TEST: 160}
"""
FSDET_YAML = """
_BASE_: stock.yaml
MODEL:
  BACKBONE: {FREEZE: true}
  ROI_HEADS: {OUTPUT_LAYER: CosineSimOutputLayers, A_FORKS_OWN_KEY: 1}
"""


@pytest.mark.parametrize(
    ("project", "suffix"), [("stock", "pth"), ("stock", "pkl"), ("fsdet", "pth")]
)
def test_an_imported_checkpoint_detects_the_same_and_adapts(scenes, tmp_path, project, suffix):
    (tmp_path / "stock.yaml").write_text(STOCK_YAML)
    (tmp_path / "fsdet.yaml").write_text(FSDET_YAML)
    cfg = get_cfg() if project == "stock" else tiny_config("r50 tfa_cos")
    cfg.merge_from_file(str(tmp_path / "stock.yaml"))
    cfg.TEST.DETECTIONS_PER_IMAGE = 100
    torch.manual_seed(0)
    stock = (build_model if project == "stock" else stock_model)(cfg).eval()
    tame(stock)
    checkpoint = tmp_path / f"theirs.{suffix}"
    if suffix == "pkl":
        arrays = {name: tensor.numpy() for name, tensor in stock.state_dict().items()}
        checkpoint.write_bytes(pickle.dumps({"model": arrays, "__author__": "Model Zoo"}))
    else:
        torch.save({"model": stock.state_dict(), "scheduler": {"lr": np.float64(0.1)}}, checkpoint)

    command = (
        f"import {checkpoint} --config-file {tmp_path}/{project}.yaml --out {tmp_path}/ours.pth"
    )
    assert fsdet(f"{command} --classes ship,tank") == 2
    assert fsdet(f"{command} --classes ship,tank,court") == 0

    path = min(Path(scenes).glob("JPEGImages/*"))
    bgr = read_image(path)[:, :, ::-1].copy()
    resized = ResizeShortestEdge(160, 1333).get_transform(bgr).apply_image(bgr)
    with torch.no_grad():
        inputs = {"image": torch.tensor(resized).permute(2, 0, 1), "height": 128, "width": 128}
        expected = stock([inputs])[0]["instances"]
    found = Detector.load(tmp_path / "ours.pth").predict(path, min_score=0.05)
    assert len(expected) > 10 and (project != "stock" or len(found) > len(expected) == 100)
    found = found[:100]  # Detectron2's cap, which prediction does not keep
    assert found.classes.tolist() == [["ship", "tank", "court"][c] for c in expected.pred_classes]
    assert found.scores == pytest.approx(expected.scores.numpy(), abs=1e-5)
    assert hulls(found.polygons) == pytest.approx(expected.pred_boxes.tensor.numpy(), abs=1e-3)
    adapt = f"adapt --model {tmp_path}/ours.pth --data {scenes} --shots 1 --out {tmp_path}/run"
    assert fsdet(f"{adapt} {DENSE} SOLVER.MAX_ITER 2") == 0


def test_a_detectron2_model_of_dotas_classes_does_not_shrink_a_scene(tmp_path):
    (tmp_path / "config.yaml").write_text(STOCK_YAML)
    cfg, keys = get_cfg(), ["MODEL.ROI_HEADS.NUM_CLASSES", "5"]
    cfg.merge_from_file(str(tmp_path / "config.yaml"))
    cfg.merge_from_list(keys)
    torch.save({"model": build_model(cfg).state_dict()}, path := tmp_path / "theirs.pth")
    dota = ["plane", "small-vehicle", "large-vehicle", "roundabout", "soccer-ball-field"]
    for classes, expected in ((dota, (160, 0)), (list("abcde"), (0, 160))):
        imagery = import_checkpoint(path, classes=classes).card().imagery
        assert (imagery.tile_size, imagery.short_side) == expected


@pytest.mark.parametrize("name", ["m.onnx", "m.PKL", "m.safetensors"])
def test_a_model_is_not_saved_under_another_formats_name(base_model, tmp_path, name):
    with pytest.raises(UserError, match=r"End it in \.pth"):
        ModelFile.load(base_model).save(tmp_path / name)
    assert not list(tmp_path.iterdir())
