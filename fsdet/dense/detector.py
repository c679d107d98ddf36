"""From a tile's pixels to detections: encode, propose, outline, rank and suppress."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from fvcore.common.config import CfgNode
from torch import Tensor, nn
from torchvision.ops import nms

from fsdet.dense import shapes
from fsdet.dense.encoder import Encoder
from fsdet.dense.head import DenseHead, Proposals
from fsdet.dense.sam import Masks, Region, regions
from fsdet.geometry import oriented, oriented_nms

NMS_IOU = 0.4  # objects that are seen from above seldom overlap
TurnedNms = Callable[[Tensor, Tensor, Tensor, float], Tensor]  # an export brings its own


class Objects(NamedTuple):
    polygons: Tensor  # (N, 4, 2)
    scores: Tensor  # (N,), falling
    classes: Tensor
    shapes: Tensor  # (N, DIRECTIONS): the outlines that the polygons were drawn around


class EncodedImage:
    """What the encoder makes of one image. Heads, and rounds of teaching, share it."""

    def __init__(self, encoder: Encoder, pixels: Tensor, embed_whole: bool = False) -> None:
        """`pixels` are (H, W, 3) RGB bytes. Unless `embed_whole`, SAM skips the empty ground."""
        self.sam, self._embed_whole = encoder.sam, embed_whole
        self._images = encoder.prepare(pixels[None])
        self.size = self._images.new_tensor(pixels.shape[1::-1])
        self.features = encoder(self._images)
        self._embeddings: dict[Region, list[Tensor]] = {}
        if embed_whole and self.sam is not None:
            height, width = self._images.shape[2:]
            self._embeddings[0, 0, width, height] = self.sam(self._images)
            self._images = self._images.to("meta")  # only its size is needed from here on

    def masks(self, boxes: Tensor, maps: Tensor, layers: Tensor) -> Masks:
        """As `Sam.masks`, with `maps` of (rows, columns, C) at stride 8."""
        maps = F.interpolate(maps.permute(2, 0, 1)[None], scale_factor=2, mode="bilinear")
        return self._masks(boxes, maps[0].permute(1, 2, 0), layers)

    def _masks(self, boxes: Tensor, maps: Tensor, layers: Tensor) -> Masks:
        assert self.sam is not None
        height, width = self._images.shape[2:]
        if self._embed_whole:
            groups = [((0, 0, width, height), torch.arange(len(boxes)))]
        else:
            groups = regions(boxes, width, height)
        parts = []
        for region, rows in groups:
            x1, y1, x2, y2 = region
            if region not in self._embeddings:
                self._embeddings[region] = self.sam(self._images[:, :, y1:y2, x1:x2])
            origin, own = boxes.new_tensor([x1, y1]), maps[y1 // 4 : y2 // 4, x1 // 4 : x2 // 4]
            moved = boxes[rows] - origin.repeat(2)
            part = self.sam.masks(self._embeddings[region], moved, own, layers[rows])
            parts.append(part._replace(shapes=part.shapes + origin @ shapes.unit_vectors(boxes)))
        back = torch.cat([rows for _, rows in groups]).argsort()
        return Masks(*(torch.cat(column)[back] for column in zip(*parts, strict=True)))


@torch.no_grad()
def find_objects(
    head: DenseHead, image: EncodedImage, floor: float, turned_nms: TurnedNms = oriented_nms.nms
) -> Objects:
    """All that `head` finds in `image` with a score above `floor`."""
    maps = head(image.features)
    proposals = head.propose(maps, image.size)
    proposals = Proposals(*(c[nms(proposals.boxes, proposals.scores, 0.6)] for c in proposals))
    _, outlines, frames, scores, classes = proposals
    if image.sam is not None and len(scores):
        masks = image.masks(proposals.boxes, maps.foreground[0].sigmoid(), classes)
        heat = maps.centres[0].amax(dim=-1).sigmoid()
        evidence = head.ranking.evidence(outlines, frames, scores, classes, masks, heat)
        outlines, scores = head.ranking(evidence)
    return select(head, outlines, scores, classes, floor, turned_nms)


def select(
    head: DenseHead,
    outlines: Tensor,
    scores: Tensor,
    classes: Tensor,
    floor: float,
    turned_nms: TurnedNms = oriented_nms.nms,
) -> Objects:
    """Boxes around the outlines: one for each object, and none of an absurd size."""
    frames = shapes.tightest_frames(outlines) if head.oriented else torch.zeros_like(classes)
    boxes = shapes.boxes_in_frames(outlines[:, None], frames)[:, 0]
    sides, (least, most) = boxes[:, 2:] - boxes[:, :2], head.lengths[classes].unbind(dim=1)
    length = sides.amax(dim=1)
    is_likely = (scores > floor) & (sides.amin(dim=1) > 1) & (least <= length) & (length <= most)
    rows, polygons = is_likely.nonzero()[:, 0], shapes.corners(boxes, frames)
    if head.oriented:
        turned = oriented.from_polygons(polygons[rows])
        rows = rows[turned_nms(turned, scores[rows], 0 * rows, NMS_IOU)]
    else:
        rows = rows[nms(boxes[rows], scores[rows], NMS_IOU)]
    return Objects(polygons[rows], scores[rows], classes[rows], outlines[rows])


def build_head(encoder: Encoder, entry: dict[str, Any], boxes: str) -> DenseHead:
    """The head that an entry of `MODEL.DENSE.HEADS` describes."""
    classes, oriented = len(entry["CLASS_NAMES"]), boxes == "oriented"
    return DenseHead(encoder.channels, encoder.strides, classes, entry["WIDTH"], oriented)


class DenseDetector(nn.Module):
    """The heads of `MODEL.DENSE.HEADS` on one encoder. No head changes what another finds."""

    def __init__(self, cfg: CfgNode, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.encoder = encoder or Encoder(cfg)
        self.heads = nn.ModuleList(
            build_head(self.encoder, entry, cfg.MODEL.BOXES) for entry in cfg.MODEL.DENSE.HEADS
        )

    @torch.no_grad()
    def detect(
        self, rgb: Tensor, floor: float, heads: Sequence[int] | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """What (H, W, 3) bytes hold with a score above `floor`, for all heads or those named.

        Returns:
            Polygons (N, 4, 2), falling scores, and classes numbered through all heads in turn.
        """
        image, parts, first = EncodedImage(self.encoder, rgb), [], 0
        head: Any
        for number, head in enumerate(self.heads):
            if heads is None or number in heads:
                found = find_objects(head, image, floor)
                parts.append((found.polygons, found.scores, found.classes + first))
            first += head.classes
        polygons, scores, classes = (torch.cat(column) for column in zip(*parts, strict=True))
        order = scores.argsort(descending=True, stable=True)
        return polygons[order], scores[order], classes[order]
