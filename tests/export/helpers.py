"""Tiny models with lively outputs, and a comparison of their detections."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from fsdet.config.heads import answered_classes
from fsdet.inference.export.graph import TracedModel
from fsdet.inference.export.rcnn import trace_rcnn
from tests.tiny import tiny_model

PYTORCH = "torch torchvision detectron2 timm fvcore transformers"
_WITHOUT = """
import json, sys
sys.modules.update(dict.fromkeys(sys.argv[1].split()))
from fsdet.cli.main import main
sys.exit(max(map(main, json.loads(sys.argv[2]))))
"""


def run_without(modules, commands):
    """What the commands print in a process that cannot import those modules."""
    words = json.dumps([command.split() for command in commands])
    command, root = [sys.executable, "-c", _WITHOUT, modules, words], Path(__file__).parents[2]
    result = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def traced_rcnn(model, cfg):
    return TracedModel(
        trace_rcnn(model, cfg, "model"), None, [range(1 + max(map(max, answered_classes(cfg))))]
    )


@torch.no_grad()
def lively_model(cfg):
    """Fresh output layers are nearly constant, which would hide a wrong coder or pooling."""
    model, generator = tiny_model(cfg).eval(), torch.Generator().manual_seed(1)
    outputs = ("objectness_logits", "anchor_deltas", "cls_score", "bbox_pred", "_kernel")
    for name, tensor in model.named_parameters():
        if any(part in name for part in outputs):
            tensor.normal_(std=0.15, generator=generator)
    for _, heads in model.heads:
        if (cbc := heads.classifier.cbc) is not None:
            cbc.means.normal_(generator=generator)
            cbc.seen.fill_(True)
    return model


def texture(height, width, seed=0):
    """Blocks with noise on them, so that no two places score the same."""
    rng = np.random.default_rng(seed)
    blocks = rng.integers(200, size=(height // 12 + 1, width // 12 + 1, 3))
    pixels = blocks.repeat(12, axis=0).repeat(12, axis=1)[:height, :width]
    return (pixels + rng.integers(56, size=pixels.shape)).astype(np.uint8)


def assert_same_detections(ours, theirs):
    """Each is boxes, scores and classes. Scores that nearly tie may be in either order."""
    (boxes, scores, classes), (their_boxes, their_scores, their_classes) = ours, theirs
    assert len(scores) == len(their_scores)
    assert (np.diff(scores) <= 0).all()
    apart = np.abs(boxes[:, None] - their_boxes).sum(axis=2)
    _, match = linear_sum_assignment(apart + 1e3 * (classes[:, None] != their_classes))
    assert (classes == their_classes[match]).all()
    np.testing.assert_allclose(boxes, their_boxes[match], rtol=0, atol=0.05)  # pixels and degrees
    np.testing.assert_allclose(scores, their_scores[match], rtol=0, atol=1e-4)
