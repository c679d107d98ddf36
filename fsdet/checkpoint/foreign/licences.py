"""What can be said of imported weights' licence, when the user does not say."""

from typing import Any

from fsdet.data.names import class_key

_DOTA_CLASSES = {"plane", "smallvehicle", "largevehicle", "roundabout", "soccerballfield"}


def is_dota(classes: Any) -> bool:
    names = classes if isinstance(classes, list | tuple) else ()
    return {class_key(str(name)) for name in names} >= _DOTA_CLASSES


def default_licence(*namings: Any) -> str:
    """From the model's classes, as the user and the checkpoint name them."""
    if any(map(is_dota, namings)):
        return "academic use only: it has DOTA's classes, and DOTA's terms forbid commercial use"
    return "unknown: see the terms of the imported checkpoint and of its training data"
