import pytest
import torch
from detectron2.structures import Boxes, Instances, RotatedBoxes

from fsdet.evaluation.evaluator import FewShotEvaluator
from tests.evaluation.helpers import BOX, FAR, dataset_of, thing


@pytest.mark.parametrize(
    ("kind", "shape", "boxes"),
    [
        ("upright", BOX, Boxes(torch.tensor([BOX]))),
        # Counter-clockwise on screen, so the box rises to the right.
        (
            "oriented",
            [0, 18, 18, 0, 20, 2, 2, 20],
            RotatedBoxes(torch.tensor([[10, 10, 25, 3, 45]])),
        ),
    ],
)
def test_evaluator_scores_instances_by_class_name(kind, shape, boxes):
    dataset = dataset_of({"a": [thing("plane", shape)], "b": [thing("ship", FAR)]}, boxes=kind)
    found = Instances(
        (99, 99), pred_boxes=boxes, scores=torch.tensor([0.9]), pred_classes=torch.tensor([1])
    )
    evaluator = FewShotEvaluator(dataset, ["ship", "plane", "tank"], ["ship"], "voc07")
    evaluator.process(dataset.records, [{"instances": found}, {"instances": found[:0]}])
    assert evaluator.evaluate() == {
        "bbox": {"AP50": 50, "bAP50": 100, "nAP50": 0, "AP50-plane": 100, "AP50-ship": 0}
    }
    evaluator.reset()
    assert evaluator.evaluate()["bbox"]["AP50"] == 0


def test_another_loaders_image_id_is_not_taken_for_a_stem():
    evaluator = FewShotEvaluator(dataset_of({"1": [], "2": [thing("ship", BOX)]}), ["ship"])
    one = {"pred_boxes": Boxes(torch.tensor([BOX])), "pred_classes": torch.tensor([0])}
    found = Instances((99, 99), scores=torch.ones(1), **one)
    evaluator.process([{"image_id": 1, "file_name": "/data/2.jpg"}], [{"instances": found}])
    assert evaluator.evaluate()["bbox"]["AP50"] == pytest.approx(100)
