"""Mistakes in the choices that predicting and scoring share."""

import os
from pathlib import Path

from fsdet.errors import UserError


def check_min_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise UserError(f"A score threshold is from 0 to 1, not {min_score}.")


def check_area_layer(area: object, area_layer: str | None) -> None:
    if area_layer and not isinstance(area, str | Path):
        raise UserError("--area-layer names a layer of the file that --area gives.")


def check_writable(folder: Path) -> None:
    """Try a file in `folder`, or where it would be made, before any long work."""
    try:
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        # Not `tempfile`, which on Windows answers a refusal by trying one name after another.
        (trial := nearest / f".fsdet-{os.getpid()}").touch()
        trial.unlink()
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Choose another folder."
        ) from error
