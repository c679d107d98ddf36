"""`best`: what it keeps, what it takes for background, and what it decides from the labels."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from fsdet.api.configuring import fine_tuning_config
from fsdet.api.detector import Detector
from fsdet.api.teaching import choose_zoom, classes_to_teach
from fsdet.api.training import adapt
from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.in_memory import dataset_from_boxes
from fsdet.data.loading import load_dataset
from fsdet.data.selection import without_classes
from fsdet.data.training_set import Sample, TrainingSet
from fsdet.data.zooms import Zoom
from fsdet.engine.self_labelling import to_tile, to_view
from fsdet.engine.surveying import SurveyFeed
from fsdet.engine.trainer import Trainer
from fsdet.geometry.kinds import BOX_KINDS, UPRIGHT
from fsdet.geometry.oriented import fit_to_hulls, hull
from fsdet.modeling.matching import NEUTRAL
from fsdet.report.pictures import save_picture
from tests.tiny import TINY, fsdet, made_up_input, same_weights, tiny_config, tiny_model

SQUARES = torch.tensor([[x, y, x + 24.0, y + 24] for x in (20, 80, 140) for y in (20, 80)])


@pytest.fixture
def squares(tmp_path):
    pixels = np.zeros((128, 192, 3), np.uint8)
    for x1, y1, x2, y2 in SQUARES.int().tolist():
        pixels[y1:y2, x1:x2] = 255
    save_picture(pixels, tmp_path / "squares.png")
    return tmp_path / "squares.png"


def found(model, image, classes):
    return list(Detector(model).predict(image, min_score=0.05, classes=classes).rows())


def test_classes_added_from_their_own_boxes_leave_the_old_ones_exactly(
    scenes, base_model, squares, tmp_path
):
    model, image = ModelFile.load(base_model), min(scenes.glob("JPEGImages/*"))
    planes = without_classes(load_dataset(scenes, "train"), model.classes)
    for number, labels in enumerate([planes, dataset_from_boxes(squares, SQUARES, "square")]):
        cfg = fine_tuning_config(model, None, ["SOLVER.MAX_ITER", "2"])
        adapt(cfg, model, labels, tmp_path / str(number))
        model, before = ModelFile.load(tmp_path / str(number) / "model.pth"), model
        assert model.classes == (*before.classes, *labels.classes)
        assert found(model, image, before.classes) == found(before, image, None) != []

    # The papers' methods train the model's own head, and keep an added one that has no shots.
    cfg = fine_tuning_config(model, "hald", ["SOLVER.MAX_ITER", "2"])
    tuned = adapt(cfg, model, load_dataset(scenes, "train"), tmp_path / "hald")
    assert len(tuned.config.MODEL.ADDED_HEADS) == 1
    assert found(tuned, image, ["square"]) == found(model, image, ["square"]) != []


@pytest.mark.parametrize(
    ("labels", "taught"),
    [
        ({"crane": 1, "Ship": 10, "airplane": 9}, ("crane",)),
        ({"crane": 1, "Ship": 10, "airplane": 10}, ("airplane", "crane")),
        ({"Ship": 3}, ("Ship",)),
        ({"airplane": 21, "tank": 20}, ("airplane",)),
        ({"airplane": 8, "Ship": 5, "tank": 1}, ("Ship", "airplane")),
    ],
)
def test_a_known_class_is_learnt_anew_only_from_enough_labels_or_on_purpose(
    squares, labels, taught
):
    names = [name for name, count in labels.items() for _ in range(count)]
    shots = dataset_from_boxes(squares, [[n, 0, n + 9, 9] for n in range(len(names))], names)
    assert sorted(classes_to_teach(ModelFile(tiny_config(), {}), shots)) == list(taught)


@pytest.mark.parametrize(
    ("side", "asked", "scale"),
    [(24, None, 1), (11, None, 8**0.5), (3, None, 4), (640, None, 0.25), (24, 2, 2)],
)
def test_the_scale_suits_the_boxes(squares, side, asked, scale):
    shots = dataset_from_boxes(squares, [[0, 0, side, side]], "square")
    zoom = choose_zoom(tiny_config("small best"), shots, ["square"], Zoom(), asked)
    assert zoom.scale == pytest.approx(scale)
    assert side * scale < zoom.overlap < 1.3 * side * scale


@pytest.mark.parametrize("boxes", BOX_KINDS)
def test_a_box_of_one_view_lands_on_the_same_object_in_every_other(scenes, boxes):
    cfg, kind = tiny_config(f"small {boxes} best", "INPUT.MIN_SIZE_TRAIN (0,200)"), BOX_KINDS[boxes]
    cfg.MODEL.ROI_HEADS.CLASS_NAMES = ["ship", "tank", "court", "airplane"]
    data, model = TrainingSet(load_dataset(scenes, "train", boxes=boxes), cfg), tiny_model(cfg)
    tile = data.draw(0, 1)[0].tile
    first, *others = (model.example(data.load(Sample(tile, view, 0))) for view in data.views)
    assert len({tuple(example.frame.flatten().tolist()) for example in others}) == 15
    for other in others:
        moved = to_view(kind, to_tile(kind, first.boxes, first), other)
        assert kind.overlap(moved, other.boxes).diagonal().min() > 0.99


def survey_feed(squares, coverage, scores, monkeypatch):
    """One square is labelled and the last is marked as background. The model sees `scores`."""
    cfg = tiny_config("small best", "SOLVER.MAX_ITER 100")
    labels = dataset_from_boxes(squares, SQUARES[[0, 5]], ["ship", "background"], coverage=coverage)
    data, model = TrainingSet(labels, cfg), tiny_model(cfg)

    def in_view(example):
        return to_view(UPRIGHT, UPRIGHT.to_polygons(SQUARES), example)

    def score(example, rois):
        ship = (UPRIGHT.overlap(rois, in_view(example)) > 0.9).float() @ torch.tensor(scores)
        return rois, torch.nn.functional.pad(ship[:, None], (0, 3))

    monkeypatch.setattr(model.proposal_generator, "propose", in_view)
    monkeypatch.setattr(model.roi_heads, "_score", score)
    monkeypatch.setattr(model.roi_heads, "_refine", lambda example, rois, *_: rois)
    feed = SurveyFeed(cfg, data, model, lambda sample: model.example(data.load(sample)))

    def roles(step):
        """What each square's own proposal is trained as."""
        example = feed.batch(step)[0]
        matches, iou = (
            example.candidate_matches,
            UPRIGHT.overlap(in_view(example), example.candidates),
        )
        return [
            "unused" if best < 0.99 or matches[index] == NEUTRAL
            else "object" if matches[index] >= 0 else "background"
            for best, index in zip(*(part.tolist() for part in iou.max(dim=1)), strict=True)
        ]  # fmt: skip

    return roles


def test_unlabelled_objects_are_background_only_if_the_labels_are_complete(squares, monkeypatch):
    scores = [0.99, 0.95, 0.95, 0.6, 0.1, 0.99]
    roles = survey_feed(squares, "partial", scores, monkeypatch)
    assert roles(0) == ["object", *["unused"] * 4, "background"]
    assert roles(25) == ["object", "object", "object", "unused", "background", "background"]
    roles = survey_feed(squares, "complete", scores, monkeypatch)
    assert roles(0) == roles(25) == ["object", *["background"] * 5]


def test_it_resumes_to_the_same_weights_with_its_finds(scenes, base_model, tmp_path, monkeypatch):
    command = f"adapt --model {base_model} --data {scenes} --shots 2 SOLVER.MAX_ITER 12"
    command += " SOLVER.CHECKPOINT_PERIOD 6 SURVEY.PERIOD 0.5 SURVEY.SURE 0.1 SURVEY.DOUBTFUL 0.05"
    assert fsdet(f"{command} --out {tmp_path}/whole") == 0

    def interrupt(trainer):
        if trainer.iter == 7:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "before_step", interrupt)
        assert fsdet(f"{command} --out {tmp_path}/cut") == 130
    surveys = torch.load(tmp_path / "cut" / "checkpoint.pth", weights_only=True)["feed"]
    assert any(len(survey["sure"]) for survey in surveys.values())
    assert fsdet(f"{command} --out {tmp_path}/cut --resume") == 0
    assert same_weights(tmp_path / "whole" / "model.pth", tmp_path / "cut" / "model.pth")


@pytest.mark.parametrize("boxes", BOX_KINDS)
def test_without_a_model_it_learns_from_upright_boxes_alone(squares, tmp_path, boxes):
    options = f"{TINY} SOLVER.OPTIMIZER AdamW SOLVER.MAX_ITER 80 SOLVER.BASE_LR 0.003"
    options = f"{options} SOLVER.MULTIPLIER.BACKBONE 1 MODEL.BACKBONE.FREEZE_AT 0".split()
    labels = dataset_from_boxes(squares, SQUARES[:3], "square", boxes=boxes, coverage="partial")
    model = adapt(fine_tuning_config(None, None, options, boxes), None, labels, tmp_path / "run")
    assert model.classes == model.novel == ("square",)
    best = torch.from_numpy(Detector(model).predict(squares, min_score=0.05).polygons[:6]).float()
    assert UPRIGHT.overlap(SQUARES, UPRIGHT.from_polygons(best)).amax(dim=1).min() > 0.5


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
