"""What a GPU replays is the plain arithmetic. These run on any device."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fsdet.engine.padding import padded
from fsdet.modeling import rpn
from fsdet.replay.fixed import fixed_shapes
from tests.tiny import DEVICES, made_up_input, tiny_config, tiny_model

# More RoIs and anchors are wanted than these small images have, so padding is drawn.
ROOMY = """MODEL.RPN.POST_NMS_TOPK_TRAIN 400  MODEL.RPN.POST_NMS_TOPK_TEST 400
    MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE 350  MODEL.RPN.BATCH_SIZE_PER_IMAGE 4000"""
CASES = {
    "base": ("r50", ""),
    "hald": ("r50 hald", ""),
    "tfa": ("small tfa_cos", ""),
    "oriented": ("small oriented", "MODEL.INVERSE_FREQUENCY.ENABLED True"),
    "fgo2d": ("small oriented fgo2d_modules", ""),
    "hulls": ("small oriented", ""),
}


def examples_for(model, case):
    boxes = "oriented" if "oriented" in CASES[case][0] else "upright"
    batch = [made_up_input(i, objects=2 * i, boxes=boxes) for i in range(3)]
    batch[1]["ignored"] = torch.tensor([[0.0, 0, 60, 50]])
    if case == "hulls":
        batch[2]["hull_only"] = torch.tensor([True, False, True, False])
    if "backbone" not in model.frozen:
        return model.examples(batch)
    examples = list(map(model.extract, batch))
    for example in examples:
        model.precompute(example)
    return examples


def losses_and_gradients(model, examples):
    losses = model(examples)
    sum(losses.values()).backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    return {**losses, **gradients, **dict(model.roi_heads.named_buffers())}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("room", ["", ROOMY], ids=["full", "padded"])
@pytest.mark.parametrize("case", CASES)
def test_padding_changes_no_loss_gradient_or_statistic(case, room, device, exact):
    files, options = CASES[case]
    cfg = tiny_config(files, f"{options} {room} MODEL.DEVICE {device}")
    plain, fixed = tiny_model(cfg), tiny_model(cfg)
    expected = losses_and_gradients(plain, examples_for(plain, case))
    examples = padded(examples_for(fixed, case), fixed.device)
    with fixed_shapes():
        found = losses_and_gradients(fixed, examples)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("files", "passes"), [("small", 1), ("small oriented", 1), ("small", 2)])
def test_padded_proposals_give_no_detections_of_their_own(files, passes, device, exact):
    options = f"{ROOMY} MODEL.DEVICE {device} MODEL.ROI_HEADS.PASSES {passes}"
    model = tiny_model(tiny_config(files, options)).eval()
    example = model.extract(made_up_input(0))
    expected = model.detect(example, floor=0.01)
    (proposals,) = model.propose(example)
    example.proposals = [torch.nn.functional.pad(proposals, (0, 0, 0, 9))]
    assert len(expected[0]) > 10
    torch.testing.assert_close(model.detect(example, floor=0.01), expected, atol=1e-3, rtol=1e-4)


class Waits(TorchDispatchMode):
    """Lists the operators that would wait for a GPU, or copy to it."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.__name__.partition(".")[0]
        if name.startswith("index") and isinstance(args[1], list):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        elif name == "repeat_interleave":
            waits = "output_size" not in (kwargs or {})
        else:
            tags = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
            waits = bool(tags & set(operator.tags)) or name == "lift_fresh"
        self.found |= {name} if waits else set()
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("case", ["hald", "tfa", "oriented", "fgo2d"])
def test_a_step_never_waits_for_its_device_unless_it_is_fgo2ds(case, monkeypatch):
    def first(hulls, scores, counts, threshold, most):  # a GPU has a kernel for this
        return torch.arange(most), torch.ones(most, dtype=torch.bool)

    monkeypatch.setattr(rpn, "best_survivors", first)
    files, options = CASES[case]
    model = tiny_model(tiny_config(files, f"{options} MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO 2"))
    examples = padded(examples_for(model, case), model.device)
    with fixed_shapes():
        model(examples)
        with Waits() as waits:
            sum(model(examples).values()).backward()
    assert bool(waits.found) == (case == "fgo2d"), waits.found
