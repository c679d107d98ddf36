"""An evaluation as one HTML file, which runs no script and loads nothing."""

from pathlib import Path

import numpy as np

from fsdet.evaluation.mistakes import Mistake, Mistakes
from fsdet.evaluation.outcome import Outcome
from fsdet.report import tables
from fsdet.report.charts import Chart, precision_by_recall, recall_by_threshold
from fsdet.report.crops import Crop, WindowReader, crop
from fsdet.report.paths import without_absolute_paths

_CROPS = 24  # of misses, and of false alarms


def evaluation_page(outcome: Outcome, read_window: WindowReader) -> str:
    import jinja2

    scores, verdicts = outcome.scores, outcome.verdicts
    mistakes = Mistakes(verdicts, scores.thresholds)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fsdet.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": tables.percent,
        "rate": tables.rate,
        "threshold": tables.threshold,
        "count": "{:,}".format,
        "points": lambda points: " ".join(f"{x:.1f},{y:.1f}" for x, y in points),
        "centre": lambda box: "{:.0f}, {:.0f}".format(*np.mean(box, axis=0)),
        "file_name": lambda path: Path(path).name,
        "shareable": without_absolute_paths,
    }
    return environment.get_template("evaluation.html").render(
        outcome=outcome,
        scores=scores,
        dataset=verdicts.dataset,
        complete=scores.coverage == "complete",
        groups=tables.group_titles([scores]),
        charts={name: _chart(outcome, name) for name, count in scores.objects.items() if count},
        misses=_crops(mistakes.misses(_CROPS), read_window),
        false_alarms=_crops(mistakes.false_alarms(_CROPS), read_window),
    )


def _chart(outcome: Outcome, name: str) -> Chart:
    curve, threshold = outcome.verdicts.curves[name], outcome.scores.thresholds[name]
    if curve.is_fully_labelled:
        return precision_by_recall(curve, threshold, outcome.scores.best_thresholds[name])
    return recall_by_threshold(curve, threshold)


def _crops(mistakes: list[Mistake], read_window: WindowReader) -> list[Crop]:
    """Read image by image, since a JPEG or PNG is decoded whole and only a few are kept."""
    by_image = sorted(mistakes, key=lambda mistake: mistake.record["file_name"])
    crops = {mistake: crop(mistake, read_window) for mistake in by_image}
    return [crops[mistake] for mistake in mistakes]
