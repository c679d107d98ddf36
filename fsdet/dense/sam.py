"""SAM 2.1 (Ravi et al., 2024), asked for the outlines of many small objects.

SAM's decoder is meant to see a whole image for each prompt. Here it sees a window around the
object, placed in the middle of SAM's usual 1024 px frame, which is about ten times as fast.
"""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fsdet.dense import shapes

CELL = 16  # pixels, the stride of SAM's image embedding
WINDOWS = (8, 12, 16, 24, 40)  # the sides, in cells, from which a window's is chosen
MASKS = 3  # for each prompt: SAM's guesses at a whole, a part and a smaller part
_FRAME = 1024
_MASK_STRIDE = 4
_CELLS_AT_ONCE = 2048  # of all windows in a batch, so that it stays in the processor's cache
_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LEAST_REGION = 224  # the encoder pads its attention windows to this anyway


class Masks(NamedTuple):
    """For each of N objects, three masks from its centre and then three from its box."""

    shapes: Tensor  # (N, 6, DIRECTIONS), in the image's pixels
    quality: Tensor  # (N, 6): SAM's own prediction of the IoU, or 0 for an empty mask
    inside: Tensor  # (N, 6): the mean of a given map within the mask
    around: Tensor  # (N, 6): and in a ring around it


class Sam(nn.Module):
    def __init__(self) -> None:
        from transformers import Sam2Config, Sam2Model

        super().__init__()
        self.model: Any = Sam2Model(Sam2Config())  # the default is the tiny model

    def forward(self, images: Tensor) -> list[Tensor]:
        """The embedding of a (1, 3, H, W) image in 0 to 1: (H / s, W / s, C) for s of 4, 8, 16."""
        model = self.model
        mean, std = (images.new_tensor(values).view(3, 1, 1) for values in (_MEAN, _STD))
        pixels = ((images - mean) / std).to(model.dtype)
        fine, middle, coarse = model.vision_encoder(pixels).fpn_hidden_states
        coarse = coarse + model.no_memory_embedding.view(1, -1, 1, 1)
        maps = model.mask_decoder.conv_s0(fine), model.mask_decoder.conv_s1(middle), coarse
        return [level[0].permute(1, 2, 0).contiguous() for level in maps]

    def masks(self, embedding: list[Tensor], boxes: Tensor, maps: Tensor, layers: Tensor) -> Masks:
        """The masks of one or more objects.

        Args:
            embedding: What `forward` gave.
            boxes: (N, 4) upright guesses at the objects, in pixels.
            maps: (H / 4, W / 4, C) values to average in and around the masks.
            layers: (N,) which of the C maps goes with each object.
        """
        sides, parts, order = window_sides(boxes), [], []
        for side in sides.unique().tolist():
            for rows in (sides == side).nonzero()[:, 0].split(max(1, _CELLS_AT_ONCE // side**2)):
                parts.append(self.decode(embedding, boxes[rows], maps, layers[rows], side))
                order.append(rows)
        back = torch.cat(order).argsort()
        return Masks(*(torch.cat(column)[back] for column in zip(*parts, strict=True)))

    def decode(
        self, embedding: list[Tensor], boxes: Tensor, maps: Tensor, layers: Tensor, side: int
    ) -> Masks:
        """As `masks`, with windows of `side` cells, or the whole image where that is smaller."""
        model, (height, width) = self.model, embedding[2].shape[:2]
        # As tensors, since a trace would keep one choice of Python's `min`.
        rows, columns = (torch.as_tensor(n).clamp(max=side) for n in (height, width))
        size, centres = boxes.new_tensor([columns, rows]), (boxes[:, :2] + boxes[:, 2:]) / 2
        last = boxes.new_tensor([width, height]) - size
        starts = (centres / CELL - size / 2).round().clamp(min=0).minimum(last)

        def count_to(end: Any) -> Tensor:
            return torch.arange(end, device=boxes.device)

        def places(per_cell: int) -> tuple[Tensor, Tensor]:
            x, y = (starts.long() * per_cell).unbind(dim=1)
            down, across = (count_to(n * per_cell) for n in (rows, columns))
            return (y[:, None] + down)[:, :, None], (x[:, None] + across)[:, None]

        def encoded(points: Tensor) -> Tensor:
            """SAM's Fourier features of points in a window's pixels."""
            centred = (2 * points - size * CELL) / _FRAME
            waves = model.shared_image_embedding.positional_embedding.float()
            phases = 2 * math.pi * centred @ waves
            return torch.cat([phases.sin(), phases.cos()], dim=-1)

        prompts, origins = model.prompt_encoder, starts * CELL
        _, positive, first_corner, last_corner = prompts.point_embed.weight
        padding = prompts.not_a_point_embed.weight.expand(boxes.shape[0], -1)
        by_centre = [encoded(centres - origins) + positive, padding]
        by_box = [
            encoded(boxes[:, :2] - origins) + first_corner,
            encoded(boxes[:, 2:] - origins) + last_corner,
            padding,
        ]
        cells = count_to(columns), count_to(rows)
        grid = encoded((torch.stack(torch.meshgrid(*cells, indexing="xy"), dim=2) + 0.5) * CELL)
        fine, middle, coarse = (
            level[places(per_cell)].permute(0, 3, 1, 2)
            for level, per_cell in zip(embedding, (4, 2, 1), strict=True)
        )
        answers = [
            model.mask_decoder(
                image_embeddings=coarse,
                image_positional_embeddings=grid.permute(2, 0, 1).to(coarse).expand_as(coarse),
                sparse_prompt_embeddings=torch.stack(tokens, dim=1)[:, None].to(coarse),
                dense_prompt_embeddings=prompts.no_mask_embed.weight.view(1, -1, 1, 1),
                multimask_output=True,
                high_resolution_features=[fine, middle],
            )
            for tokens in (by_centre, by_box)
        ]
        logits, quality = (torch.cat([one[i][:, 0] for one in answers], 1).float() for i in (0, 1))

        values = maps[(*places(4), layers[:, None, None])][:, None]
        mask = (logits > 0).float()
        near = _grown(mask)
        ring = _grown(near) - near
        inside, around = ((values * m).sum((2, 3)) / (m.sum((2, 3)) + 1e-3) for m in (mask, ring))
        outlines = _shapes_of(logits) + (origins @ shapes.unit_vectors(boxes))[:, None]
        return Masks(outlines, quality * mask.amax(dim=(2, 3)), inside, around)


def _grown(masks: Tensor) -> Tensor:
    """By one cell. Pooling does the same, several times as slowly."""
    wide = F.pad(masks, (1, 1, 1, 1))
    wide = wide[..., :-2].maximum(wide[..., 1:-1]).maximum(wide[..., 2:])
    return wide[..., :-2, :].maximum(wide[..., 1:-1, :]).maximum(wide[..., 2:, :])


def _shapes_of(logits: Tensor) -> Tensor:
    """The convex hull of the main piece of each of (N, M, rows, columns) masks, in pixels."""
    mask = (F.interpolate(logits, scale_factor=2, mode="bilinear") > 0).float()
    mask = mask * _main_run(mask.sum(dim=2))[:, :, None]
    is_row = _main_run(mask.sum(dim=3))
    # A hull depends only on each row's two ends. Other rows repeat the fullest one.
    y, x = (torch.arange(1, n + 1, device=mask.device).float() for n in mask.shape[2:])
    right, left = (mask * x).amax(dim=3), x[-1] - (mask * x.flip(0)).amax(dim=3)
    ends = [
        torch.stack([side, (y - up).expand_as(side)], -1) for side in (left, right) for up in (0, 1)
    ]
    reach = torch.cat(ends, dim=2) @ shapes.unit_vectors(mask)
    reach = (reach + (is_row.repeat(1, 1, 4)[..., None] - 1) * 1e4).amax(dim=2)
    return reach.where(is_row.amax(dim=2, keepdim=True) > 0, 0) * (_MASK_STRIDE / 2)


def _main_run(counts: Tensor) -> Tensor:
    """1 along the unbroken run of positive (..., L) `counts` that holds the largest."""
    runs = (counts == 0).float().cumsum(dim=-1)
    main = runs.gather(-1, counts.argmax(dim=-1, keepdim=True))
    return ((runs == main) & (counts > 0)).float()


def window_sides(boxes: Tensor) -> Tensor:
    """In cells: the least of `WINDOWS` that leaves each of (N, 4) boxes half its size around it."""
    needed = 2 * (boxes[:, 2:] - boxes[:, :2]).amax(dim=1, keepdim=True) / CELL
    choices = torch.tensor(WINDOWS, device=boxes.device)
    return choices[(needed > choices[:-1]).sum(dim=1)]


Region = tuple[int, int, int, int]  # x1, y1, x2, y2 in pixels, all multiples of 32


def regions(boxes: Tensor, width: int, height: int) -> list[tuple[Region, Tensor]]:
    """The parts of an image that are worth embedding, each with the rows of its `boxes`.

    Most ground holds no object. Boxes are parted into groups wherever that saves work.
    """
    boxes = boxes.cpu()
    centres, reach = (boxes[:, :2] + boxes[:, 2:]) / 2, window_sides(boxes)[:, None] * CELL / 2
    whole = torch.tensor([width, height])

    def cheapest(rows: Tensor) -> tuple[float, list[tuple[Region, Tensor]]]:
        low = (centres[rows] - reach[rows]).amin(dim=0).clamp(min=0) // 32 * 32
        high = (centres[rows] + reach[rows]).amax(dim=0).minimum(whole)
        size = (((high - low) / 32).ceil() * 32).clamp(min=_LEAST_REGION)
        size = whole.where(size > 0.8 * whole, size)  # heads can then share it
        low = (((low + high - size) / 64).ceil() * 32).clamp(min=0).minimum(whole - size)
        x1, y1, x2, y2 = torch.cat([low, low + size]).int().tolist()
        pixels = float(size.prod())
        cost = pixels * (1 + pixels / 2e6)  # its global attention is quadratic
        if pixels >= 2 * _LEAST_REGION**2 and len(rows) > 1:
            along = centres[rows, int(size.argmax())]
            first = along < (along.min() + along.max()) / 2
            if first.any():
                (cost_a, a), (cost_b, b) = cheapest(rows[first]), cheapest(rows[~first])
                if cost_a + cost_b < cost:
                    return cost_a + cost_b, a + b
        return cost, [((x1, y1, x2, y2), rows)]

    return cheapest(torch.arange(len(boxes)))[1]
