"""A sweep's results as JSON, CSV, Markdown, LaTeX and a plot."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import combinations, product
from pathlib import Path
from typing import Any

from fsdet.evaluation.spreadsheet import protect, spreadsheet_text
from fsdet.files import write_json, write_text
from fsdet.report.markup import Table
from fsdet.report.sweep_plot import plot_against_shots, plot_against_values
from fsdet.report.sweep_results import FORMAT_VERSION, Spread, SweepResults, ap_of
from fsdet.report.sweep_tables import sweep_tables

Line = dict[str, Any]


def save_sweep(results: SweepResults, out: Path) -> None:
    write_json(out / "results.json", {"format": FORMAT_VERSION, **asdict(results)})
    for name, lines in (("cells", _cells), ("summary", _summary), ("differences", _differences)):
        marked = [line | {"shots_from": results.shots_from} for line in lines(results)]
        write_text(out / f"{name}.csv", _csv_text(marked))
    save_tables(sweep_tables(results), out / "tables")
    plot_against_shots(results, out / "ap.png")
    if len(results.vary) == 1:
        plot_against_values(results, out / "ap_by_value.png")
    else:
        (out / "ap_by_value.png").unlink(missing_ok=True)  # an earlier sweep's


def save_tables(tables: list[Table], stem: Path) -> None:
    write_text(stem.with_suffix(".md"), "\n\n".join(table.markdown() for table in tables) + "\n")
    write_text(stem.with_suffix(".tex"), "\n\n".join(table.latex() for table in tables) + "\n")


def _cells(results: SweepResults) -> Iterator[Line]:
    classes = dict.fromkeys(name for cell in results.cells for name in cell.classes)
    for cell in results.cells:
        yield {
            **_place(cell.row, cell.split, cell.shots),
            "seed": cell.seed,
            "status": "done" if cell.failure is None else "failed",
            **{group: cell.ap.get(group) for group in results.groups},
            **{f"false_alarms_{group}": cell.false_alarms.get(group) for group in ("novel", "all")},
            "steps": cell.steps,
            "seconds": cell.seconds,
            "cpu_seconds": cell.cpu_seconds,
            **{f"AP {name}": cell.classes.get(name) for name in classes},
            "folder": cell.folder,
            "failure": cell.failure,
        }


def _summary(results: SweepResults) -> Iterator[Line]:
    for split, (row, shots), group in product(results.split_names, results.lines, results.groups):
        spread = results.spread(row, split, shots, ap_of(group))
        yield {**_place(row, split, shots), "classes": group, **_columns(spread)}


def _differences(results: SweepResults) -> Iterator[Line]:
    for split, shots, (other, row), group in product(
        results.split_names, results.shot_counts, combinations(results.methods, 2), results.groups
    ):
        spread = results.difference(row, other, split, shots, ap_of(group))
        yield {**_place(row, split, shots), "against": other, "classes": group, **_columns(spread)}


def _place(row: str, split: str, shots: int | None) -> Line:
    return {"method": row, "split": int(split) if split.isdecimal() else split, "shots": shots}


def _columns(spread: Spread) -> Line:
    runs, failed, mean, deviation, margin = spread
    low, high = (None, None) if mean is None or margin is None else (mean - margin, mean + margin)
    figures = {"mean": mean, "std": deviation, "low95": low, "high95": high}
    return {"runs": runs, "failed": failed, **figures}


def _csv_text(lines: list[Line]) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return round(value, 4)
        return protect(value) if isinstance(value, str) else value

    header = [list(lines[0])] if lines else []
    return spreadsheet_text(header + [list(map(cell, line.values())) for line in lines])
