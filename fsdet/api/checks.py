"""Mistakes in the choices that predicting and scoring share."""

from pathlib import Path

from fsdet.errors import UserError


def check_min_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise UserError(f"A score threshold is from 0 to 1, not {min_score}.")


def check_area_layer(area: object, area_layer: str | None) -> None:
    if area_layer and not isinstance(area, str | Path):
        raise UserError("--area-layer names a layer of the file that --area gives.")
