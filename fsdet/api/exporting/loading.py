"""An exported file, ready to predict, without PyTorch or Detectron2."""

import ast
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fsdet.checkpoint.card import ModelCard
from fsdet.errors import UserError
from fsdet.inference.network import LoadedModel
from fsdet.inference.onnx_file import read_exported
from fsdet.inference.onnx_network import onnx_model
from fsdet.options import option_pairs

# The keys that act outside the graph: each one's field of `Imagery`, and its least value.
_PIXELS = {
    "INPUT.TILE.SIZE": ("tile_size", 0),
    "INPUT.TILE.OVERLAP": ("tile_overlap", 0),
    "INPUT.MIN_SIZE_TEST": ("short_side", 0),
    "INPUT.MAX_SIZE_TEST": ("max_side", 1),
}
_SCALES, _FLOOR = "INPUT.TILE.SCALES", "MODEL.ROI_HEADS.SCORE_THRESH_TEST"


def load_exported(path: Path, options: Sequence[str] = ()) -> LoadedModel:
    """`options` are KEY VALUE pairs."""
    graph, card = read_exported(path)
    for key, text in option_pairs(options):
        card = _with_option(card, key, str(text))
    for imagery in (card.imagery, *card.dense.values()):
        if imagery.tile_size and imagery.tile_overlap > 0.75 * imagery.tile_size:
            raise UserError(
                f"INPUT.TILE.OVERLAP is {imagery.tile_overlap}, and must be at most three quarters "
                "of INPUT.TILE.SIZE."
            )
    return onnx_model(graph, card)


def _with_option(card: ModelCard, key: str, text: str) -> ModelCard:
    def require(holds: bool, wanted: str) -> None:
        if not holds:
            raise UserError(f"{key} is {text}, and for {card.name} must be {wanted}.")

    if key == "MODEL.DEVICE":
        require(text in ("cpu", "auto"), "cpu; the .pth runs on a GPU")
        return card
    value = _literal(text)
    if key == _FLOOR:
        require(_is_number(value) and 0 <= value <= 1, "from 0 to 1")
        return replace(card, scoring_floor=value)
    if key == _SCALES:
        scales = tuple(value) if isinstance(value, list | tuple) else (value,)
        require(bool(scales) and all(_is_number(s) and s > 0 for s in scales), "positive numbers")
        return _with_imagery(card, "tile_scales", scales)
    if key in _PIXELS:
        field, least = _PIXELS[key]
        require(type(value) is int and value >= least, f"a whole number from {least}")
        return _with_imagery(card, field, value)
    raise UserError(
        f"{key} cannot be set for {card.name}, whose graph was fixed by `fsdet export`. "
        f"These can: {', '.join([*_PIXELS, _SCALES, _FLOOR])}."
    )


def _with_imagery(card: ModelCard, field: str, value: Any) -> ModelCard:
    """Beside an R-CNN, dense heads keep to tiles and take none of its resizing."""
    change, has_rcnn = {field: value}, card.imagery.crowd > 0
    is_rcnns = field in ("tile_scales", "short_side") or change == {"tile_size": 0}
    of_dense = {} if has_rcnn and is_rcnns else change
    dense = {name: replace(imagery, **of_dense) for name, imagery in card.dense.items()}
    return replace(card, imagery=replace(card.imagery, **change), dense=dense)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)
