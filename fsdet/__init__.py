"""Few-shot object detection in satellite and aerial images."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fsdet.api.detector import Detector

__all__ = ["Detector"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """Import PyTorch only for a program that asks for a detector."""
    if name == "Detector":
        from fsdet.api.detector import Detector

        return Detector
    raise AttributeError(f"module 'fsdet' has no attribute {name!r}")
