"""The second stage, for either kind of box."""

from typing import Any

import torch
import torch.nn.functional as F
from detectron2.config import CfgNode, configurable
from detectron2.layers import ShapeSpec
from detectron2.modeling import ROI_HEADS_REGISTRY
from torch import Tensor, nn

from fsdet import workers
from fsdet.geometry.kinds import BOX_KINDS, UPRIGHT, BoxKind, Coder
from fsdet.geometry.oriented import fit_to_hulls
from fsdet.geometry.pooling import pool
from fsdet.modeling.box_head import ChannelsLastBoxHead
from fsdet.modeling.classifier import Classifier
from fsdet.modeling.example import Example
from fsdet.modeling.matching import Overlap, match, sample, spare_ignored
from fsdet.modeling.output_layers import OUTPUT_LAYER_REGISTRY, FastRCNNOutputLayers

SECOND_LOOK = 0.02  # the least score from the first pass that earns a second
NESTED = 0.8  # the share of the smaller box that lies within the other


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
        dropout: float,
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
        self.passes, self.dropout = passes, dropout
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
            "dropout": head.DROPOUT,
        }

    def set_candidates(self, example: Example, proposals: Tensor) -> None:
        """Make the proposals, and the objects themselves, the RoIs that training draws from."""
        objects = example.boxes
        overlap: Overlap = self.kind.overlap
        if example.hull_only is not None:
            # Such an object's row carries a flag, and its own box would suggest an angle of 0.
            objects = torch.cat([objects, example.hull_only[:, None]], dim=1)
            overlap, known = self._overlap_or_of_hulls, example.boxes[~example.hull_only]
        else:
            known = objects
        example.candidates = candidates = torch.cat([proposals, known])
        matches = match(objects, candidates, overlap, (self.iou_threshold, self.iou_threshold))
        hulls = self.kind.hull(candidates)
        example.candidate_matches = spare_ignored(matches, hulls, example.ignored)

    def _overlap_or_of_hulls(self, flagged: Tensor, candidates: Tensor) -> Tensor:
        objects, hull_only = flagged[:, :-1], flagged[:, -1:].bool()
        of_hulls = UPRIGHT.overlap(self.kind.hull(objects), self.kind.hull(candidates))
        return of_hulls.where(hull_only, self.kind.overlap(objects, candidates))

    def describe(self, examples: list[Example], boxes: list[Tensor], dropout: float = 0) -> Tensor:
        """The box head's (N, features) for each example's boxes in turn.

        `dropout` is the share of each RoI's channels to drop, drawn by its example's seed.
        """
        pooled = [
            pool(example.features, rois, self.kind, **self.pooling)
            for example, rois in zip(examples, boxes, strict=True)
        ]
        for number, rois in enumerate(pooled if dropout else ()):
            generator = torch.Generator().manual_seed(examples[number].seed + 2)
            kept = torch.rand(len(rois), 1, 1, rois.shape[3], generator=generator) >= dropout
            pooled[number] = rois * (kept / (1 - dropout)).to(rois)
        return self.box_head(torch.cat(pooled) if len(pooled) > 1 else pooled[0])

    def losses(self, examples: list[Example]) -> dict[str, Tensor]:
        indices, boxes, labels, objects, hull_only = zip(*map(self._sample, examples), strict=True)
        kept = [
            example.candidate_features[rows]
            for example, rows in zip(examples, indices, strict=True)
            if example.candidate_features is not None
        ]
        if len(kept) == len(examples):
            features = torch.cat(kept)
        else:
            features = self.describe(examples, list(boxes), self.dropout)
        with torch.autocast(features.device.type, enabled=False):
            features, classes = features.float(), torch.cat(labels)
            (foreground,) = (classes < self.num_classes).nonzero(as_tuple=True)
            deltas = self.box_predictor.regress(
                features.index_select(0, foreground), classes[foreground]
            )
            rois, targets = torch.cat(boxes)[foreground], torch.cat(objects)
            wanted = self.coder.get_deltas(rois, targets)
            if any(example.hull_only is not None for example in examples):
                to_hulls = self._deltas_to_hulls(rois, deltas.detach(), targets)
                wanted = to_hulls.where(torch.cat(hull_only)[:, None], wanted)
            box_loss = F.smooth_l1_loss(deltas, wanted, beta=self.smooth_l1_beta, reduction="sum")
            return {
                **self.classifier.losses(self.box_predictor, features, classes),
                "loss_box_reg": box_loss * (self.box_loss_weight / workers.mean_length(classes)),
            }

    def _deltas_to_hulls(self, rois: Tensor, deltas: Tensor, objects: Tensor) -> Tensor:
        """Targets that fit the head's own boxes to the objects' hulls, and leave their angles."""
        fitted = fit_to_hulls(self.coder.apply_deltas(deltas, rois), self.kind.hull(objects))
        return torch.cat([self.coder.get_deltas(rois, fitted)[:, :4], deltas[:, 4:]], dim=1)

    def _sample(self, example: Example) -> tuple[Tensor, ...]:
        """Sampled candidates' indices, boxes and labels; the positives' objects and their flags."""
        candidates, matches = example.candidates, example.candidate_matches
        assert candidates is not None and matches is not None, "the RPN has not run"
        chosen, negatives = sample(
            matches, len(candidates), self.samples, self.positive_share, example.seed + 1
        )
        objects = matches.objects[chosen]
        indices = torch.cat([matches.positives[chosen], negatives])
        boxes = candidates[indices]
        labels = torch.cat([example.classes[objects], torch.full_like(negatives, self.num_classes)])
        flags = example.hull_only
        hull_only = torch.zeros_like(objects, dtype=torch.bool) if flags is None else flags[objects]
        return indices, boxes, labels, example.boxes[objects], hull_only

    def judge(self, example: Example, rois: Tensor, floor: float) -> tuple[Tensor, Tensor, Tensor]:
        """For each RoI and class with a score above `floor`: the refined box, score and class."""
        features, scores = self._score(example, rois)
        if self.top_class_only:
            scores = scores * (scores == scores.amax(dim=1, keepdim=True))
        rows, classes = ((scores > floor) & (self.answers >= 0)).nonzero(as_tuple=True)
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
        """
        floor = self.score_threshold if floor is None else floor
        if self.passes == 1:
            boxes, scores, classes = self.judge(example, proposals, floor)
        else:
            boxes, first, classes = self.judge(example, proposals, SECOND_LOOK)
            boxes, second = self.judge_as(example, boxes, classes)
            scores = (first * second).sqrt()
            boxes, scores, classes = (column[scores > floor] for column in (boxes, scores, classes))
        # Oriented boxes are not clipped, and one off the image has pooled nothing but zeros.
        left, top, right, bottom = self.kind.hull(boxes).unbind(dim=1)
        shown = (right > 0) & (bottom > 0) & (left < example.size[1]) & (top < example.size[0])
        boxes, scores, classes = boxes[shown], scores[shown], classes[shown]
        kept = self.kind.nms(boxes, scores, classes, self.nms_threshold)[: self.max_detections]
        kept = kept[(self.kind.sides(boxes[kept]) > 0).all(dim=1)]
        if self.passes == 2:
            kept = kept[~self._is_nested(boxes[kept], classes[kept])]
        return boxes[kept], scores[kept], self.answers[classes[kept]]

    def _is_nested(self, boxes: Tensor, classes: Tensor) -> Tensor:
        """Whether each box lies in, or around, an earlier one of its class. NMS lets those by."""
        iou, areas = self.kind.overlap(boxes, boxes), self.kind.area(boxes)
        shared = self.kind.shared_area(boxes, boxes, iou)
        nested = shared > NESTED * torch.minimum(areas[:, None], areas)
        return (nested & (classes[:, None] == classes)).triu(1).any(dim=0)
