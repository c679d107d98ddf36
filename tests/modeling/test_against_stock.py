"""The fast path is stock Detectron2's arithmetic."""

import pytest
import torch
from detectron2.modeling.proposal_generator import rpn
from detectron2.modeling.roi_heads import roi_heads
from detectron2.utils.events import EventStorage

from fsdet.engine.trainer import Trainer
from fsdet.modeling.matching import BACKGROUND, NEUTRAL
from fsdet.modeling.sampling import sample
from tests.tiny import DEVICES, made_up_input, tiny_config, tiny_model
from tools.benchmark.stock import stock_model, stock_stepper


def twins(files, options=""):
    cfg = tiny_config(files, options)
    ours, stock = tiny_model(cfg), stock_model(cfg)
    weights = ours.state_dict()
    stock.load_state_dict({name: weights[name] for name in stock.state_dict()})
    return cfg, ours, stock


def seed_stock_sampling(monkeypatch, batch):
    """Stock draws from its own labels by our seeds."""
    for module, offset in ((rpn, 0), (roi_heads, 1)):
        seeds = iter([inputs["seed"] + offset for inputs in batch])

        def seeded(labels, size, share, background, seeds=seeds):
            matches = labels.masked_fill(labels < 0, NEUTRAL).where(
                labels != background, BACKGROUND
            )
            drawn, matches = sample(matches, size, share, next(seeds))
            return drawn[matches >= 0], drawn[matches < 0]

        monkeypatch.setattr(module, "subsample_labels", seeded)


def gradients(model):
    """By Detectron2's names and in its layout, which the state dict gives."""
    trained = {name for name, p in model.named_parameters() if p.grad is not None}
    saved = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    for parameter in model.parameters():
        if parameter.grad is not None:
            parameter.data.copy_(parameter.grad)
    found = {name: model.state_dict()[name].clone() for name in trained}
    model.load_state_dict(saved)
    return found


class FixedFeed:
    def __init__(self, batches):
        self.batch = batches.__getitem__


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("files", "options"),
    [
        ("r50", ""),
        ("small", ""),
        (
            "r50",
            "MODEL.ROI_BOX_HEAD.NUM_CONV 1 MODEL.RPN.SMOOTH_L1_BETA 0.1",
        ),
        ("r50 hald", ""),
        ("r50 tfa_cos", ""),
        ("small tfa_fc", "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG True"),
    ],
)
def test_losses_gradients_and_steps_equal_stock(monkeypatch, files, options, device, exact):
    solver = "SOLVER.WARMUP_ITERS 0 SOLVER.CLIP_GRADIENTS.ENABLED False SOLVER.BASE_LR 0.001"
    cfg, ours, stock = twins(files, f"{options} {solver} MODEL.DEVICE {device}")
    stock_step = stock_stepper(cfg, stock)
    batches = [[made_up_input(3 * step + i, objects=2 * i) for i in range(3)] for step in range(3)]
    trainer = Trainer(cfg, ours, data=None)
    trainer.feed, trainer.storage = FixedFeed(batches), EventStorage()
    if "backbone" in ours.frozen:
        cached = [list(map(ours.extract, batch)) for batch in batches]
        for examples in cached:
            for example in examples:
                ours.precompute(example)
        trainer.feed = FixedFeed(cached)

    for trainer.iter, batch in enumerate(batches):
        seed_stock_sampling(monkeypatch, batch)
        expected = stock_step(batch)
        trainer.run_step()
        losses = {k: v for k, (v, _) in trainer.storage.latest().items() if k.startswith("loss")}
        assert len(losses) == (2 if "tfa" in files else 4)
        assert losses == pytest.approx({name: expected[name].item() for name in losses}, rel=1e-4)

        found, wanted = gradients(ours), gradients(stock)
        assert found.keys() == wanted.keys()
        for name, gradient in wanted.items():
            assert (found[name] - gradient).norm() <= 2e-3 * gradient.norm() + 1e-8, name
    weights = ours.state_dict()
    for name, tensor in stock.state_dict().items():
        torch.testing.assert_close(weights[name], tensor, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize(
    ("files", "width"), [("r50", 16), ("small", 16), ("r50 tfa_cos", 16), ("small", 128)]
)
def test_detections_equal_stock(files, width):
    _, ours, stock = twins(files, f"TEST.DETECTIONS_PER_IMAGE 50 MODEL.FPN.OUT_CHANNELS {width}")
    inputs = made_up_input(0, size=(150, 190)) | {"height": 200, "width": 300}
    with torch.no_grad():
        found, expected = (model.eval()([inputs])[0]["instances"] for model in (ours, stock))
    assert len(expected) > 10
    assert found.pred_classes.tolist() == expected.pred_classes.tolist()
    torch.testing.assert_close(found.scores, expected.scores)
    torch.testing.assert_close(
        found.pred_boxes.tensor, expected.pred_boxes.tensor, atol=1e-3, rtol=0
    )


def test_prediction_follows_weights_that_training_or_loading_changed():
    cfg, ours, stock = twins("small", "SOLVER.WARMUP_ITERS 0 SOLVER.BASE_LR 0.05")
    inputs = made_up_input(0)
    untrained = {name: tensor.clone() for name, tensor in ours.state_dict().items()}

    def best_score(model):
        with torch.no_grad():
            return model.eval()([inputs])[0]["instances"].scores[0].item()

    before = best_score(ours)
    trainer = Trainer(cfg, ours, data=None)
    trainer.feed, trainer.storage = FixedFeed([[inputs]]), EventStorage()
    trainer.run_step()
    stock.load_state_dict(ours.state_dict())
    assert best_score(ours) == pytest.approx(best_score(stock), abs=1e-6) != before
    ours.load_state_dict(untrained)
    assert best_score(ours) == before


def test_anchors_are_the_generators_without_its_warning(monkeypatch):
    model = tiny_model(tiny_config("small", "MODEL.ANCHOR_GENERATOR.OFFSET 0.5")).eval()
    pyramid, first = model.extract(made_up_input(0)).features, model.proposal_generator
    levels = first.anchor_generator([pyramid.level(i) for i in range(len(pyramid.shapes))])
    monkeypatch.delattr(torch, "meshgrid")  # PyTorch warns only once in a process
    assert torch.equal(first.anchors(pyramid), torch.cat([boxes.tensor for boxes in levels]))
