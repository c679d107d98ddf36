"""Properties of the whole model, for both kinds of box."""

import pytest
import torch
from detectron2.modeling.matcher import Matcher
from detectron2.structures import Boxes, Instances, RotatedBoxes, pairwise_iou

from fsdet.geometry.kinds import UPRIGHT
from fsdet.modeling import matching
from tests.tiny import DEVICES, made_up_input, tiny_config, tiny_model

FILES = {"upright": "small fgo2d_modules", "oriented": "small oriented fgo2d_modules"}


@pytest.mark.parametrize("boxes", FILES)
def test_an_images_detections_do_not_depend_on_its_batch(boxes):
    model = tiny_model(tiny_config(FILES[boxes])).eval()
    small, large = made_up_input(0, (70, 90)), made_up_input(1, (160, 200))
    alone, together = model([small])[0]["instances"], model([large, small])[1]["instances"]
    assert len(alone) > 0
    assert torch.equal(alone.pred_boxes.tensor, together.pred_boxes.tensor)
    assert torch.equal(alone.scores, together.scores)


def test_an_images_loss_does_not_depend_on_its_batchs_padding():
    model = tiny_model(tiny_config())
    inputs = [made_up_input(0, (70, 90)), made_up_input(1, (160, 200))]
    alone = sum(model([one])["loss_rpn_cls"] for one in inputs) / 2
    torch.testing.assert_close(model(inputs)["loss_rpn_cls"], alone)


AWKWARD = {
    "square": [[40, 40, 20, 20, 0], [80, 40, 20, 20, 45]],
    "one pixel": [[40, 40, 1, 1, 0], [80, 40, 30, 1, -90]],
    "identical": [[40, 40, 30, 10, 30]] * 2,
    "no foreground": [],
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("classes", [[0, 1], [3, 3]], ids=["no tail", "only tail"])
@pytest.mark.parametrize("case", AWKWARD)
def test_oriented_losses_and_gradients_stay_finite_in_mixed_precision(case, classes, device):
    model = tiny_model(
        tiny_config(
            f"{FILES['oriented']} hald", f"MODEL.DEVICE {device} SOLVER.MULTIPLIER.BACKBONE 1"
        )
    )
    boxes = torch.tensor(AWKWARD[case]).view(-1, 5)
    labels = torch.tensor(classes[: len(boxes)], dtype=torch.long)
    truth = Instances((96, 128), gt_boxes=RotatedBoxes(boxes), gt_classes=labels)
    for inputs in (made_up_input(0, boxes="oriented"), made_up_input(1) | {"instances": truth}):
        model.zero_grad()
        with torch.autocast(device, torch.bfloat16):
            losses = model([inputs])
        sum(losses.values()).backward()
    assert len(losses) == 6
    assert all(loss.isfinite() and loss.dtype == torch.float32 for loss in losses.values())
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)


def test_an_image_that_is_ignored_throughout_gives_no_loss():
    model = tiny_model(tiny_config(FILES["upright"]))
    inputs = made_up_input(0, objects=0) | {"ignored": torch.tensor([[-999.0, -999, 999, 999]])}
    total = sum(model([inputs]).values())
    total.backward()
    assert total == 0


def random_boxes(count):
    corners = torch.rand(count, 2) * 100
    return torch.cat([corners, corners + 5 + torch.rand(count, 2) * 30], dim=1)


def test_matching_in_pieces_equals_detectron2s(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(matching, "_PAIRS_AT_ONCE", 7000)
    objects, anchors = random_boxes(50), random_boxes(1000)
    owners, labels = Matcher([0.3, 0.7], [0, -1, 1], True)(
        pairwise_iou(Boxes(objects), Boxes(anchors))
    )
    found = matching.match(objects, anchors, UPRIGHT.overlap, (0.3, 0.7), rescue=True)
    unmatched = torch.where(labels == 0, matching.BACKGROUND, matching.NEUTRAL)
    assert found.tolist() == owners.where(labels == 1, unmatched).tolist()


def test_a_box_that_overlaps_no_anchor_makes_none_positive():
    stray = torch.tensor([[900.0, 900, 910, 910]])
    matches = matching.match(stray, random_boxes(99), UPRIGHT.overlap, (0.3, 0.7), rescue=True)
    assert (matches == matching.BACKGROUND).all()


def test_an_ignored_object_is_never_drawn_as_background():
    on_it, within, around, far = (
        [10, 10, 30, 30],
        [12, 12, 16, 16],
        [5, 5, 35, 35],
        [50, 50, 70, 70],
    )
    candidates = torch.tensor([on_it, within, around, far], dtype=torch.float)
    matches = matching.match(torch.empty(0, 4), candidates, UPRIGHT.overlap, (0.5, 0.5))
    matches = matching.spare_ignored(matches, candidates, candidates[:1])
    assert matches.tolist() == [matching.NEUTRAL] * 3 + [matching.BACKGROUND]


def test_every_one_of_thousands_of_objects_is_a_positive():
    model = tiny_model(tiny_config("small oriented tfa_fc", "SOLVER.MULTIPLIER.BOX_HEAD 1"))
    example = model.extract(made_up_input(0, (1024, 1024), objects=3000, boxes="oriented"))
    model.precompute(example)
    assert set(example.candidate_matches.tolist()) >= set(range(3000))


def test_an_oriented_box_off_the_image_is_no_detection():
    model = tiny_model(tiny_config("small oriented")).eval()
    example = model.extract(made_up_input(0, (96, 128)))
    proposals = torch.tensor([[x, 40.0, 30, 20, 10] for x in (-90, -5, 60, 300)])
    boxes, _, _ = model.roi_heads.detect(example, proposals, floor=0)
    assert sorted(set(boxes[:, 0].div(5).round().tolist())) == [-1, 12]
