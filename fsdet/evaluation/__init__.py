"""Scoring detections against labels, and the files that detections travel in."""
