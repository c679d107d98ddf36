"""A stand-in network that finds bright blobs exactly: red ones are ships, green ones tanks."""

import cv2
import numpy as np

from fsdet.api.detector import Detector
from fsdet.checkpoint.card import Imagery, ModelCard
from fsdet.data.polygons import box_corners
from fsdet.data.zooms import Zoom
from fsdet.inference.network import Found, LoadedModel

CLASSES = ("ship", "tank")


class Blobs:
    def __init__(self, boxes="upright", most=None):
        self.boxes, self.most, self.seen = boxes, most, []

    def __call__(self, pixels, floor):
        self.seen.append(pixels.shape[:2])
        parts = []
        for number in range(len(CLASSES)):
            mask = (pixels[..., number] > 127).astype(np.uint8)
            for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                corners = self._corners(outline)
                score = 0.6 + 0.4 / (1 + np.ptp(corners))  # pieces outscore the whole
                parts.append(Found(corners[None], np.float32([score]), np.array([number])))
        found = Found.join(parts).by_score()
        return found.take(np.flatnonzero(found.scores > floor)[: self.most])

    def _corners(self, outline):
        if self.boxes == "oriented":
            centre, (width, height), angle = cv2.minAreaRect(outline)
            return cv2.boxPoints((centre, (width + 1, height + 1), angle)).astype(float) + 0.5
        x, y, width, height = cv2.boundingRect(outline)
        return box_corners([x, y, x + width, y + height])[0]


def blob_detector(network=None, size=160, overlap=50, scales=(1,), zooms=None, **imagery):
    network = network or Blobs()
    imagery = {"bands": (), "stretch": (2, 98)} | imagery
    card = ModelCard(
        name="The blob finder",
        boxes=getattr(network, "boxes", "upright"),
        counts=dict.fromkeys(CLASSES, 0),
        novel=(),
        held_out=(),
        thresholds=dict.fromkeys(CLASSES, 0.5),
        zooms=dict.fromkeys(CLASSES, Zoom()) | (zooms or {}),
        imagery=Imagery(size, overlap, scales, 0, 0, **imagery),
        scoring_floor=0.05,
        nms_threshold=0.5,
        history=(),
        licence="",
        trained_on=(),
    )
    return Detector(LoadedModel(card, network))


def paint(width, height, ships=(), tanks=()):
    scene = np.zeros((height, width, 3), np.uint8)
    for channel, boxes in enumerate((ships, tanks)):
        for x1, y1, x2, y2 in boxes:
            scene[y1:y2, x1:x2, channel] = 255
    return scene


def boxes_of(found):
    corners = found.polygons.round().astype(int)
    return sorted(map(tuple, np.hstack([corners.min(axis=1), corners.max(axis=1)]).tolist()))
