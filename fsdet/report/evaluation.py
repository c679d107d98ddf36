"""What `eval --out` keeps."""

from pathlib import Path

from fsdet.data.imagery import read_window
from fsdet.evaluation.outcome import Outcome
from fsdet.evaluation.results import write_results
from fsdet.files import write_json, write_text
from fsdet.report.crops import WindowReader
from fsdet.report.evaluation_page import evaluation_page
from fsdet.report.tables import confusion_text


def save_evaluation(folder: Path, outcome: Outcome, reader: WindowReader = read_window) -> Path:
    """Write the scores, detections, confusion table and report, and return the report's path."""
    write_json(folder / "scores.json", outcome.scores.to_json())
    # The file that was scored stays whole, with what lies outside an area.
    if (detections := folder / "detections.json").resolve() != Path(outcome.source).resolve():
        write_results(outcome.detections, detections)
    write_text(folder / "confusion.txt", confusion_text(outcome.confusion) + "\n")
    write_text(report := folder / "report.html", evaluation_page(outcome, reader))
    return report
