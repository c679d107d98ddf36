"""A cell's figures, computed once and kept in its folder."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from fsdet.api.sweep.detecting import Detection
from fsdet.api.sweep.planning import Cell, Plan
from fsdet.data.names import class_key, index_by_key
from fsdet.engine.run_folder import fingerprint
from fsdet.evaluation.scoring import score
from fsdet.files import write_json
from fsdet.inference.caps import within_cap
from fsdet.report.sweep_results import CellResult


def scores_path(plan: Plan, cell: Cell) -> Path:
    assert cell.run is not None
    return cell.run.folder / f"scores_{fingerprint([plan.test_key, cell.split.novel])}.json"


def score_cell(plan: Plan, cell: Cell, detection: Detection) -> None:
    assert cell.run is not None
    model, test = cell.run.load(), plan.test
    everything = detection.read(cell.run, model.classes)
    found = within_cap(model.card(), everything, test)
    known = index_by_key((*test.classes, *model.classes))
    novel = [name for name in cell.split.novel if class_key(name) in known]
    counts = model.counts if any(model.counts.values()) else None
    scores = score(
        found,
        test,
        metric=plan.sweep.metric,
        novel=novel,
        classes=model.classes,
        counts=counts,
        thresholds=model.thresholds,
    )
    measure = next(iter(scores.measures))
    figures = {
        "ap": {group: scores.mean(group, measure) for group in scores.groups},
        "classes": scores.classes,
        "false_alarms": {
            group: scores.tally(group).false_alarms_per_image for group in ("novel", "all")
        },
        "compared": scores.compared,
        "left_out": len(everything) - len(found) + scores.left_out,
    }
    write_json(scores_path(plan, cell), figures)


def scoring_notes(plan: Plan, cells: list[Cell]) -> list[str]:
    """What IoU was measured between, and the most that caps left out of one run."""
    paths = (scores_path(plan, cell) for cell in cells if cell.run)
    saved = [json.loads(path.read_bytes()) for path in paths if path.is_file()]
    notes = sorted({figures["compared"] for figures in saved if "compared" in figures})
    if most := max((figures.get("left_out", 0) for figures in saved), default=0):
        notes.append(f"The cap on an image's detections left out up to {most:,} in a run.")
    return notes


def result_of(plan: Plan, cell: Cell) -> CellResult:
    result = partial(CellResult, cell.row, cell.split.name, cell.shots, cell.seed)
    if cell.run is None:
        failure = plan.bases[cell.split.name].failure or "its worker stopped"
        return result(failure=f"The base model failed: {failure}")
    folder = str(cell.run.folder.relative_to(plan.out))
    if not (path := scores_path(plan, cell)).is_file():
        return result(folder=folder, failure=cell.run.failure or "Its worker stopped.")
    timing: dict[str, Any] = {
        key: cell.run.timing.get(key) for key in ("steps", "seconds", "cpu_seconds")
    }
    saved = json.loads(path.read_bytes())
    figures = {key: saved[key] for key in ("ap", "classes", "false_alarms")}
    return result(folder=folder, **timing, **figures)
