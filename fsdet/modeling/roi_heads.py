"""The second stage, for either kind of box."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from torch import Tensor, nn

from fsdet.geometry.kinds import BOX_KINDS, BoxKind, Coder
from fsdet.geometry.pooling import pool
from fsdet.modeling.box_head import ChannelsLastBoxHead
from fsdet.modeling.classifier import PADDING, Classifier, mean_count
from fsdet.modeling.example import Example
from fsdet.modeling.hull_labels import deltas_to_hulls, overlap_or_of_hulls
from fsdet.modeling.matching import NEUTRAL, Overlap, match, of_matches, spare_ignored
from fsdet.modeling.output_layers import OUTPUT_LAYER_REGISTRY, FastRCNNOutputLayers
from fsdet.modeling.sampling import sample
from fsdet.modeling.thinning import best_shown, is_nested
from fsdet.replay.fixed import constant, needed, side_by_side

SECOND_LOOK = 0.02  # the least score from the first pass that earns a second


@ROI_HEADS_REGISTRY.register()
class FewShotROIHeads(nn.Module):
    """Detectron2's `StandardROIHeads` in weights, loss and detections."""

    answers: Tensor  # the model's number for each class; -1 if another head answers for it

    @configurable
    def __init__(
        self,
        *,
        box_head: nn.Module,
        box_predictor: FastRCNNOutputLayers,
        classifier: Classifier,
        kind: BoxKind,
        coder: Coder,
        pooling: dict[str, Any],
        num_classes: int,
        iou_threshold: float,
        samples: int,
        positive_share: float,
        smooth_l1_beta: float,
        box_loss_weight: float,
        score_threshold: float,
        nms_threshold: float,
        max_detections: int,
        top_class_only: bool,
        passes: int,
    ) -> None:
        """`pooling` holds the `levels`, `bins`, `samples` and `edge_to_edge` of `pool`."""
        super().__init__()
        self.box_head, self.box_predictor, self.classifier = box_head, box_predictor, classifier
        self.kind, self.coder, self.pooling = kind, coder, pooling
        self.num_classes, self.iou_threshold = num_classes, iou_threshold
        self.samples, self.positive_share = samples, positive_share
        self.smooth_l1_beta, self.box_loss_weight = smooth_l1_beta, box_loss_weight
        self.score_threshold, self.nms_threshold = score_threshold, nms_threshold
        self.max_detections, self.top_class_only = max_detections, top_class_only
        self.passes = passes
        self.register_buffer("answers", torch.arange(num_classes), persistent=False)

    @classmethod
    def from_config(cls, cfg: CfgNode, input_shape: dict[str, ShapeSpec]) -> dict[str, Any]:
        heads, head, kind = cfg.MODEL.ROI_HEADS, cfg.MODEL.ROI_BOX_HEAD, BOX_KINDS[cfg.MODEL.BOXES]
        bins, channels = head.POOLER_RESOLUTION, input_shape[heads.IN_FEATURES[0]].channels
        return {
            "box_head": ChannelsLastBoxHead(cfg, ShapeSpec(channels, height=bins, width=bins)),
            "box_predictor": OUTPUT_LAYER_REGISTRY.get(heads.OUTPUT_LAYER)(cfg, head.FC_DIM),
            "classifier": Classifier(cfg),
            "kind": kind,
            "coder": kind.box_coder(tuple(head.BBOX_REG_WEIGHTS)),
            "pooling": {
                "levels": len(heads.IN_FEATURES),
                "bins": bins,
                "samples": head.POOLER_SAMPLING_RATIO,
                "edge_to_edge": head.POOLER_TYPE == "EdgeToEdge",
            },
            "num_classes": heads.NUM_CLASSES,
            "iou_threshold": heads.IOU_THRESHOLDS[0],
            "samples": heads.BATCH_SIZE_PER_IMAGE,
            "positive_share": heads.POSITIVE_FRACTION,
            "smooth_l1_beta": head.SMOOTH_L1_BETA,
            "box_loss_weight": head.BBOX_REG_LOSS_WEIGHT,
            "score_threshold": heads.SCORE_THRESH_TEST,
            "nms_threshold": heads.NMS_THRESH_TEST,
            "max_detections": cfg.TEST.DETECTIONS_PER_IMAGE,
            "top_class_only": heads.TOP_CLASS_ONLY,
            "passes": heads.PASSES,
        }

    def set_candidates(self, example: Example, proposals: Tensor) -> None:
        """Make the proposals, and the objects themselves, the RoIs that training draws from."""
        objects = known = example.boxes
        overlap: Overlap = self.kind.overlap
        if example.hull_only is not None:
            # Such an object's own box would suggest an angle of 0.
            overlap, known = partial(overlap_or_of_hulls, self.kind), objects[~example.hull_only]
            objects = torch.cat([objects, example.hull_only[:, None]], dim=1)
        example.candidates = candidates = torch.cat([proposals, known])
        matches = match(objects, candidates, overlap, (self.iou_threshold, self.iou_threshold))
        matches = spare_ignored(matches, self.kind.hull(candidates), example.ignored)
        example.candidate_matches = matches.where(candidates.any(dim=1), NEUTRAL)  # not padding

    def describe(self, examples: list[Example], boxes: list[Tensor]) -> Tensor:
        """The box head's (N, features) for each example's boxes in turn."""

        def pooled(number: int) -> Tensor:
            return pool(examples[number].features, boxes[number], self.kind, **self.pooling)

        parts = side_by_side(pooled, range(len(examples)), boxes[0].device)
        return self.box_head(torch.cat(parts) if len(parts) > 1 else parts[0])

    def losses(self, examples: list[Example]) -> dict[str, Tensor]:
        drawn = side_by_side(self._sample, examples, examples[0].boxes.device)
        indices, boxes, labels, objects, hull_only = zip(*drawn, strict=True)
        kept = [
            example.candidate_features[rows]
            for example, rows in zip(examples, indices, strict=True)
            if example.candidate_features is not None
        ]
        if len(kept) == len(examples):
            features = torch.cat(kept)
        else:
            features = self.describe(examples, list(boxes))
        with torch.autocast(features.device.type, enabled=False):
            features, classes = features.float(), torch.cat(labels)
            is_object = (classes != PADDING) & (classes < self.num_classes)
            rows = needed(is_object)
            deltas = self.box_predictor.regress(features[rows], (classes * is_object)[rows])
            rois, targets = torch.cat(boxes)[rows], torch.cat(objects)[rows]
            wanted = self.coder.get_deltas(rois, targets)
            if any(example.hull_only is not None for example in examples):
                flagged = torch.cat(hull_only)[rows]
                parts = rois[flagged], deltas.detach()[flagged], targets[flagged]
                wanted[flagged] = deltas_to_hulls(self.coder, *parts)
            wanted = wanted.where(is_object[rows, None], deltas.detach())
            box_loss = F.smooth_l1_loss(deltas, wanted, beta=self.smooth_l1_beta, reduction="sum")
            return {
                **self.classifier.losses(self.box_predictor, features, classes),
                "loss_box_reg": box_loss * self.box_loss_weight / mean_count(classes),
            }

    def _sample(self, example: Example) -> tuple[Tensor, ...]:
        """Sampled candidates' indices, boxes, labels and objects, and those objects' flags."""
        candidates, matches = example.candidates, example.candidate_matches
        assert candidates is not None and matches is not None, "the RPN has not run"
        drawn, matches = sample(matches, self.samples, self.positive_share, example.seed + 1)
        no_object = constant((PADDING, self.num_classes), drawn.device, torch.long)
        labels = torch.cat([example.classes, no_object])[matches]  # NEUTRAL and BACKGROUND index it
        flags = example.hull_only
        flags = torch.zeros_like(drawn).bool() if flags is None else of_matches(flags, matches)
        return drawn, candidates[drawn], labels, of_matches(example.boxes, matches), flags

    def judge(self, example: Example, rois: Tensor, floor: float) -> tuple[Tensor, Tensor, Tensor]:
        """For each RoI and class with a score above `floor`: the refined box, score and class."""
        features, scores = self._score(example, rois)
        if self.top_class_only:
            scores = scores * (scores == scores.amax(dim=1, keepdim=True))
        wanted = (self.answers >= 0) & (rois != 0).any(dim=1, keepdim=True)  # not padding
        rows, classes = ((scores > floor) & wanted).nonzero(as_tuple=True)
        return (
            self._refine(example, rois[rows], features[rows], classes),
            scores[rows, classes],
            classes,
        )

    def judge_as(self, example: Example, rois: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
        """Each RoI's refined box and score as an object of its given class."""
        features, scores = self._score(example, rois)
        own = scores.take_along_dim(classes[:, None], dim=1)[:, 0]
        return self._refine(example, rois, features, classes), own

    def _score(self, example: Example, rois: Tensor) -> tuple[Tensor, Tensor]:
        features = self.describe([example], [rois]).float()
        with torch.autocast(features.device.type, enabled=False):
            return features, self.classifier(self.box_predictor, features).softmax(dim=1)[:, :-1]

    def _refine(self, example: Example, rois: Tensor, features: Tensor, classes: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            deltas = self.box_predictor.regress(features, classes)
        return self.kind.clip(self.coder.apply_deltas(deltas, rois), example.size)

    def detect(
        self, example: Example, proposals: Tensor, floor: float | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes (N, B), scores and the model's classes, by falling score.

        A second pass refines the first one's boxes, and the score is the two's geometric mean.
        It also drops nested boxes, which a head trained on few objects gives often.

        With a `floor`, all above it are kept. Without, Detectron2's threshold and cap hold.
        """
        most = self.max_detections if floor is None else None
        floor = self.score_threshold if floor is None else floor
        if self.passes == 1:
            boxes, scores, classes = self.judge(example, proposals, floor)
        else:
            boxes, first, classes = self.judge(example, proposals, SECOND_LOOK)
            boxes, second = self.judge_as(example, boxes, classes)
            scores = (first * second).sqrt()
            boxes, scores, classes = (column[scores > floor] for column in (boxes, scores, classes))
        kept = best_shown(self.kind, boxes, scores, classes, example.size, self.nms_threshold)
        kept = kept[:most]
        kept = kept[(self.kind.sides(boxes[kept]) > 0).all(dim=1)]
        if self.passes == 2:
            kept = kept[~is_nested(self.kind, boxes[kept], classes[kept])]
        return boxes[kept], scores[kept], self.answers[classes[kept]]
