"""Detections for images of any size."""
