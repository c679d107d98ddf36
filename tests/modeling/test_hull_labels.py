"""An oriented R-CNN that is given upright labels."""

from dataclasses import replace

import torch

from fsdet.geometry.kinds import UPRIGHT
from fsdet.geometry.oriented import fit_to_hulls, hull
from tests.tiny import made_up_input, tiny_config, tiny_model


def test_a_box_fitted_to_a_hull_keeps_its_angle():
    generator = torch.Generator().manual_seed(0)
    truth = torch.rand(200, 5, generator=generator) * torch.tensor([99, 99, 40, 40, 180]) + 20
    guessed = truth * torch.tensor([1.1, 0.9, 1.3, 1.1, 1])
    fitted = fit_to_hulls(guessed, hull(truth))
    assert torch.equal(fitted[:, 4], truth[:, 4])
    assert UPRIGHT.overlap(hull(fitted), hull(truth)).diagonal().min() > 0.97


def test_an_upright_label_puts_no_gradient_on_an_oriented_models_angles():
    model = tiny_model(tiny_config("small oriented"))
    inputs = made_up_input(0, boxes="oriented")
    drawn = inputs["instances"].gt_boxes.tensor
    drawn[:, 4] = 0

    def angle_gradients(hull_only):
        example = replace(model.example(inputs), hull_only=hull_only)
        model.roi_heads.set_candidates(example, drawn + torch.tensor([1, 1, 0, 0, 4]))
        model.zero_grad()
        sum(model([example]).values()).backward()
        offsets = model.proposal_generator.rpn_head.anchor_deltas.bias.grad.view(-1, 6)
        deltas = model.roi_heads.box_predictor.bbox_pred.bias.grad
        assert offsets[:, :4].any() and deltas[:4].any()
        return bool(offsets[:, 4:].any()), bool(deltas[4])

    assert angle_gradients(None) == (True, True)
    assert angle_gradients(torch.ones(4, dtype=torch.bool)) == (False, False)
