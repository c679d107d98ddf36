"""What `eval --out` keeps."""

from pathlib import Path

from fsdet.evaluation.confusion import ConfusionTable
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.results import write_results
from fsdet.evaluation.scoring import Scores
from fsdet.files import write_json, write_text
from fsdet.report.tables import confusion_text


def save_evaluation(
    folder: Path, scores: Scores, detections: Detections, confusion: ConfusionTable
) -> None:
    write_json(folder / "scores.json", scores.to_json())
    write_results(detections, folder / "detections.json")
    write_text(folder / "confusion.txt", confusion_text(confusion) + "\n")
