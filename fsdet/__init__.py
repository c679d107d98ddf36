"""Few-shot object detection in satellite and aerial images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fsdet.api.detector import Detector
    from fsdet.api.labels import Labels
    from fsdet.evaluation.detections import Detections

__all__ = ["Detections", "Detector", "Labels"]
__version__ = "0.4.0"

_HOMES = {"Detections": "evaluation.detections", "Detector": "api.detector", "Labels": "api.labels"}


def __getattr__(name: str) -> Any:
    """Import NumPy and the rest only for a program that asks for them."""
    if name in _HOMES:
        return getattr(import_module(f"fsdet.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'fsdet' has no attribute {name!r}")
