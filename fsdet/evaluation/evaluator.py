"""`score` behind Detectron2's evaluator interface."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from detectron2.evaluation import DatasetEvaluator
from detectron2.structures import Instances, RotatedBoxes
from detectron2.utils import comm

from fsdet.data.polygons import box_corners
from fsdet.data.records import Dataset
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.metrics import MetricName
from fsdet.evaluation.scores import Scores
from fsdet.evaluation.scoring import score
from fsdet.geometry.oriented import to_polygons


def detections_from_instances(
    image: str, instances: Instances, classes: Sequence[str]
) -> Detections:
    """One image's predictions, upright or oriented. `pred_classes` indexes `classes`."""
    boxes = instances.pred_boxes.tensor.detach().cpu().double()
    oriented = isinstance(instances.pred_boxes, RotatedBoxes)
    return Detections.from_columns(
        images=[image] * len(boxes),
        classes=np.array(classes)[instances.pred_classes.tolist()],
        scores=instances.scores.tolist(),
        polygons=to_polygons(boxes).numpy() if oriented else box_corners(boxes.numpy()),
    )


class FewShotEvaluator(DatasetEvaluator):
    """Base, novel and overall AP on `dataset`, of a model whose classes are `classes`."""

    def __init__(
        self,
        dataset: Dataset,
        classes: Sequence[str],
        novel: Sequence[str] = (),
        metric: MetricName = "voc07",
    ) -> None:
        self._dataset = dataset
        self._classes = classes
        self._novel = novel
        self._metric = metric
        self.reset()

    def reset(self) -> None:
        self._parts: list[Detections] = []
        self.scores: Scores | None = None  # the whole result, once evaluated

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for record, output in zip(inputs, outputs, strict=True):
            # Another loader's id, such as COCO's 4, may be the stem of a different image.
            image = record.get("file_name") or record["image_id"]
            self._parts.append(detections_from_instances(image, output["instances"], self._classes))

    def evaluate(self) -> dict[str, dict[str, float]]:
        """`{"bbox": {"AP50": ..., "bAP50": ..., "AP50-ship": ...}}`, on the main process only."""
        parts = comm.gather(Detections.concatenate(self._parts))
        if not comm.is_main_process():
            return {}
        self.scores = score(
            Detections.concatenate(parts),
            self._dataset,
            metric=self._metric,
            novel=self._novel,
            classes=self._classes,
        )
        by_class = {f"AP50-{name}": ap for name, ap in self.scores.measures["AP50"].items()}
        # Detectron2's hooks and log take numbers only.
        results = self.scores.to_json() | by_class
        return {"bbox": {key: value for key, value in results.items() if isinstance(value, float)}}
