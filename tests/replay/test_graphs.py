"""Replayed steps and predictions equal plain ones."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from detectron2.utils.events import EventStorage

from fsdet.engine.trainer import Trainer
from fsdet.errors import UserError
from fsdet.inference.torch_network import TorchNetwork
from fsdet.replay.graphs import is_replayable
from tests.replay.test_fixed_shapes import CASES
from tests.tiny import made_up_input, needs_cuda, tiny_config, tiny_model

pytestmark = needs_cuda

SOLVER = "MODEL.DEVICE cuda  SOLVER.WARMUP_ITERS 0  SOLVER.BASE_LR 0.001"


@pytest.fixture(autouse=True)
def opted_in(monkeypatch):
    monkeypatch.setenv("FSDET_FAST_GPU", "1")


def trainer_for(case, options=""):
    files, own = CASES[case]
    cfg = tiny_config(files, f"{own} {SOLVER} {options}")
    trainer = Trainer(cfg, model := tiny_model(cfg), data=None)

    def batch(step):
        size = (96, 128) if step % 3 else (128, 96)
        inputs = [
            made_up_input(4 * step + i, size, step % 5 + i, cfg.MODEL.BOXES) for i in range(4)
        ]
        if "backbone" not in model.frozen:
            return inputs
        examples = list(map(model.extract, inputs))
        for example in examples:
            model.precompute(example)
        return examples

    trainer.feed, trainer.storage = SimpleNamespace(batch=batch), EventStorage()
    return trainer


@pytest.mark.parametrize(
    ("case", "options", "graphs"),
    [
        ("base", "", 2),
        ("base", "SOLVER.IMS_PER_FORWARD 2", 2),
        ("hald", "", 2),
        ("tfa", "", 2),
        ("oriented", "MODEL.RGAM.ENABLED True MODEL.RGAM.POOLING average", 2),
        ("fgo2d", "", 0),  # it waits for the GPU
    ],
)
def test_each_replayed_step_is_the_plain_step_from_the_same_weights(case, options, graphs, exact):
    replayed, plain = trainer_for(case, options), trainer_for(case, options)
    plain.replay = None
    for replayed.iter in range(16):
        plain.iter = replayed.iter
        plain.model.load_state_dict(replayed.model.state_dict())
        replayed.run_step(), plain.run_step()
        found, expected = (
            {k: v for k, (v, _) in t.storage.latest().items()} for t in (replayed, plain)
        )
        assert found == pytest.approx(expected, rel=1e-3, abs=1e-6)
        for ours, theirs in zip(replayed._parameters, plain._parameters, strict=True):
            assert (ours.grad - theirs.grad).norm() <= 1e-2 * theirs.grad.norm() + 1e-7
    assert len(replayed.replay.recordings) == graphs


def test_a_replayed_step_that_diverges_says_so():
    trainer = trainer_for("base")
    for trainer.iter in range(8):
        trainer.run_step()
    assert trainer.replay.recordings
    trainer.model.backbone.fpn_output2.weight.data.fill_(torch.nan)
    with pytest.raises(UserError, match="diverged at step 7"):
        trainer.run_step()


def test_a_model_with_a_users_module_is_not_replayed():
    class Mine(torch.nn.Module):
        pass

    model = tiny_model(tiny_config(options="MODEL.DEVICE cuda"))
    assert is_replayable(model)
    model.roi_heads.classifier.further["Mine"] = Mine()
    assert not is_replayable(model)


@pytest.mark.parametrize("files", ["r50", "small", "small oriented"])
def test_replayed_predictions_from_several_threads_are_the_processors(files, exact):
    networks = []
    for device in ("cpu", "cuda"):
        cfg = tiny_config(files, f"MODEL.DEVICE {device}")
        networks.append(TorchNetwork(tiny_model(cfg), cfg.INPUT.FORMAT))
    processor, gpu = networks
    gpu.model.load_state_dict(processor.model.state_dict())
    random = np.random.default_rng(0)
    tiles = [
        random.integers(256, size=(96, 128 + i % 2 * 32, 3), dtype=np.uint8) for i in range(14)
    ]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda tile: gpu(tile, 0.05), tiles))
    assert len(gpu.replay.recordings) == 2
    for tile, found in zip(tiles, results, strict=True):
        expected = processor(tile, 0.05)
        gaps = np.abs(expected.polygons[:, None] - found.polygons).max(axis=(2, 3))
        gaps += 100 * np.abs(expected.scores[:, None] - found.scores)
        assert len(gaps) > 10 and (gaps.min(axis=1) < 0.05).mean() > 0.9  # near ties may swap
