"""Import a peer's seeded checkpoint, and compare fsdet's detections with the peer's own."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

from fsdet.api.detector import Detector
from fsdet.checkpoint.importing import import_checkpoint
from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.imagery import image_size
from fsdet.geometry.oriented import to_polygons
from tools.peers import run_peer

PIXELS, SCORE = 0.05, 1e-4  # twins are this close


def run(peer: str, config: Path, image: Path, folder: Path, python: str) -> tuple[Path, Path]:
    """Have the peer write its checkpoint and its detections into `folder`."""
    checkpoint, detections = folder / "theirs.pth", folder / "theirs.txt"
    paths = [path.absolute() for path in (config, checkpoint, image, detections)]
    subprocess.run([python, run_peer.__file__, peer, *paths], check=True, stdout=subprocess.DEVNULL)
    return checkpoint, detections


def compare(model: ModelFile, detections: Path, image: Path) -> dict[str, float]:
    """Both sides take `image` at its own size, so its sides should be multiples of 64."""
    theirs = np.loadtxt(detections)
    boxes = torch.tensor(theirs[:, :5] * (1, 1, 1, 1, -180 / np.pi))

    detector = Detector(model, ["INPUT.MIN_SIZE_TEST", "0"])
    ours = detector.predict(image, min_score=detector.card.scoring_floor)
    ours = ours[: detector.card.max_detections]  # the peer's cap, which prediction does not keep
    corners = to_polygons(boxes).numpy()[:, None]
    turns = [np.roll(ours.polygons, turn, axis=1) for turn in range(4)]
    pixels = np.min([np.abs(corners - turned).max(axis=(2, 3)) for turned in turns], axis=0)
    scores = np.abs(theirs[:, 5, None] - ours.scores)
    names = np.array(run_peer.CLASSES)[theirs[:, 6].astype(int)]
    twins = (names[:, None] == ours.classes) & (pixels < PIXELS) & (scores < SCORE)
    # MMRotate moves a centre that lies outside the image onto its edge.
    size = np.array(image_size(image))
    at_edge = ((theirs[:, :2] == 0) | (theirs[:, :2] == size - 1)).any(axis=1)
    return {
        "theirs": len(theirs),
        "ours": len(ours),
        "twins": int(twins.any(axis=1).sum()),
        "others centred on the edge": int((at_edge & ~twins.any(axis=1)).sum()),
        "most pixels apart": float(pixels[twins].max(initial=0)),
        "most score apart": float(scores[twins].max(initial=0)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tools.peers", description=__doc__)
    parser.add_argument("peer", choices=list(run_peer.PEERS))
    parser.add_argument("config", type=Path, help="the peer's own, for DOTA")
    parser.add_argument("image", type=Path, help="a PNG whose sides are multiples of 64")
    parser.add_argument("--python", default=sys.executable, help="of the peer's environment")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        checkpoint, detections = run(args.peer, args.config, args.image, Path(folder), args.python)
        print(json.dumps(compare(import_checkpoint(checkpoint), detections, args.image)))
