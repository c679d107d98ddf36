"""`fsdet.Detector` as a user's script calls it: JOB MODEL ARGUMENTS."""

import sys
from collections.abc import Callable
from pathlib import Path

import fsdet


def predict(detector: fsdet.Detector, images: str, out: str) -> None:
    found = [detector.predict(path) for path in sorted(Path(images).iterdir())]
    fsdet.Detections.concatenate(found).save(out)


def evaluate(detector: fsdet.Detector, labels: str, images: str) -> None:
    print(detector.evaluate(labels, images=images, metric="coco").to_json()["AP"])


def adapt(detector: fsdet.Detector, data: str, shots: str, out: str, *method: str) -> None:
    detector.adapt(data, out, shots=int(shots), config_file=method[0], options=method[1:])


JOBS: dict[str, Callable[..., None]] = {
    "load": lambda detector: None,
    "predict": predict,
    "evaluate": evaluate,
    "adapt": adapt,
}

if __name__ == "__main__":
    job, model, *words = sys.argv[1:]
    JOBS[job](fsdet.Detector.load(model), *words)
