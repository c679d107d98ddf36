"""Few-shot object detection in satellite and aerial images."""

__version__ = "0.1.0"
