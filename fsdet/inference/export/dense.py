"""Dense heads and their encoder as parts of the graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn

from fsdet.dense.detector import DenseDetector, EncodedImage, find_objects
from fsdet.dense.encoder import Encoder, divide_up
from fsdet.dense.head import DenseHead, Maps
from fsdet.dense.sam import Masks, Sam, window_sides
from fsdet.errors import UserError
from fsdet.geometry import oriented
from fsdet.inference.export.nms import oriented_nms
from fsdet.inference.export.parts import COLUMNS, Part, checked_trace, no_detections, noise, refusal
from fsdet.inference.export.tracing import join_each, trace

_TRACED_SIZE = (64, 96)
_CHECKED_SIZES = ((600, 30), (50, 250))  # the first takes two of a transformer's windows
_CELLS_AT_ONCE = 2048  # of SAM's windows, which bounds the memory that a crowded tile takes


class HeadParts(NamedTuple):
    """The first is cheap, and tells whether SAM and the second are worth running."""

    proposing: Part  # from the image and the features to the proposals' scores
    finding: Part  # from the image, the floor, the features and SAM's embedding to detections


class DenseParts(NamedTuple):
    trunks: Part  # from the image to the features
    sam: Part | None  # from the image to its embedding
    heads: Sequence[HeadParts]


@torch.no_grad()
def trace_dense(model: DenseDetector, cfg: CfgNode, name: str) -> DenseParts:
    """In float32. `model` is of no use afterwards."""
    encoder, image = model.float().requires_grad_(False).encoder, noise(_TRACED_SIZE)
    trunks = f"the encoder {' with '.join(cfg.MODEL.DENSE.TRUNKS)}"
    features, of_trunks = _encoding(_Encoding(encoder, encoder), partial(refusal, name, trunks))
    embedding, of_sam = list[Tensor](), None
    if encoder.sam is not None:
        embedding, of_sam = _encoding(
            _Encoding(encoder, encoder.sam), partial(refusal, name, "SAM")
        )

    def parts(head: Any) -> HeadParts:
        head.register_forward_hook(_plant_peak)
        example = {"image": image} | _named("features", features)
        proposing = trace(partial(_propose, head), example, ["scores"])
        example = {"floor": torch.tensor(0.0)} | example | _named("embedding", embedding)
        finding = trace(partial(_find, head, encoder), example, COLUMNS)
        return HeadParts(
            Part(proposing, [np.zeros(0, np.float32)]),
            Part(finding, no_detections(cfg.MODEL.BOXES)),
        )

    return DenseParts(of_trunks, of_sam, [parts(head) for head in model.heads])


class _Encoding(nn.Module):
    """A module, so that the exporter takes the weights for weights, and folds batch norm in."""

    def __init__(self, encoder: Encoder, network: nn.Module) -> None:
        super().__init__()
        self.prepare, self.encode = encoder.prepare, network.forward
        # Not the encoder itself, whose `state_dict` gives bfloat16.
        self.layers = encoder.trunks if network is encoder else network

    def forward(self, image: Tensor) -> list[Tensor]:
        return self.encode(self.prepare(image[None]))


def _encoding(encode: _Encoding, refuse: Callable[[str], UserError]) -> tuple[list[Tensor], Part]:
    """Its outputs for the traced tile, and the part."""
    maps = encode(image := noise(_TRACED_SIZE))
    cases = [({"image": tile}, _named("map", encode(tile))) for tile in map(noise, _CHECKED_SIZES)]
    proto = checked_trace(encode, {"image": image}, list(_named("map", maps)), cases, refuse)
    return maps, Part(proto, [level[:0].numpy() for level in maps])


def _named(name: str, tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    return {f"{name}{number}": tensor for number, tensor in enumerate(tensors)}


def _plant_peak(head: nn.Module, inputs: Any, maps: Maps) -> None:
    """Make the trace take the path of a tile with proposals. It records nothing done in NumPy."""
    maps.centres.numpy()[0, 3, 3, 0] = 20


def _propose(head: DenseHead, image: Tensor, *features: Tensor) -> Tensor:
    return head.propose(head(features), _GraphImage(image, features).size).scores


def _find(
    head: DenseHead, encoder: Encoder, floor: Any, image: Tensor, *maps: Tensor
) -> tuple[Tensor, ...]:
    levels = len(encoder.strides)
    encoded = _GraphImage(image, maps[:levels], encoder.sam, maps[levels:])
    found = find_objects(head, encoded, floor, oriented_nms)
    corners = found.polygons
    if head.oriented:
        boxes = oriented.from_polygons(corners)
    else:
        boxes = torch.cat([corners[:, 0], corners[:, 2]], dim=1)
    return boxes, corners, found.scores, found.classes


class _GraphImage(EncodedImage):
    """Other parts have encoded it, and SAM has seen all of it as one region."""

    def __init__(
        self,
        image: Tensor,
        features: Sequence[Tensor],
        sam: Sam | None = None,
        embedding: Sequence[Tensor] = (),
    ) -> None:
        self.features, self.sam, self._embedding = features, sam, embedding
        self.size = features[0].new_tensor(image.shape[1::-1])

    def _masks(self, boxes: Tensor, maps: Tensor, layers: Tensor) -> Masks:
        """As `Sam.masks`, in a loop over the sizes of window and another over their batches."""
        sides = window_sides(boxes)
        distinct = sides.unique()
        arguments = distinct, sides, boxes, maps, layers, *self._embedding
        count = torch.as_tensor(distinct.size(0))
        columns = join_each(count, partial(_decode_side, self.sam), *arguments)
        back = sides.argsort(stable=True).argsort()
        return Masks(*(column[back] for column in columns))


def _decode_side(
    sam: Any, number: Tensor, distinct: Tensor, sides: Tensor, *rest: Tensor
) -> tuple[Tensor, ...]:
    side = distinct[number]
    rows, step = (sides == side).nonzero()[:, 0], divide_up(_CELLS_AT_ONCE, side * side)
    count = divide_up(rows.size(0), step)
    return join_each(count, partial(_decode_batch, sam), step, side, rows, *rest)


def _decode_batch(
    sam: Sam,
    number: Tensor,
    step: Tensor,
    side: Any,
    rows: Tensor,
    boxes: Tensor,
    maps: Tensor,
    layers: Tensor,
    *embedding: Tensor,
) -> tuple[Tensor, ...]:
    rows = rows[number * step : number * step + step]
    return tuple(sam.decode(list(embedding), boxes[rows], maps, layers[rows], side))
