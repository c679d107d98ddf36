"""AP against shots, or against the rows where a sweep has one shot count."""

from pathlib import Path
from typing import Any

from fsdet.files import atomic_write
from fsdet.report.sweep_results import BASE_ROW, Spread, SweepResults, ap_of
from fsdet.report.sweep_tables import SHOTS_NOTES, group_title, split_title

_MARKERS = "osD^vP*X"


def plot_sweep(results: SweepResults, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    splits, groups = list(results.splits), results.groups
    size = (max(7.5, 3.6 * len(groups)), 2.9 * len(splits) + 1 + 0.07 * len(results.methods))
    with rc_context({"text.parse_math": False, "font.size": 9}):  # a row may be called $x$
        figure = Figure(figsize=size, layout="constrained")
        grid = figure.subplots(len(splits), len(groups), squeeze=False)
        legend = {}
        for split, line in zip(splits, grid, strict=True):
            for group, axes in zip(groups, line, strict=True):
                legend |= _panel(axes, results, split, group)
        figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=3)
        note = f"Bars are 95% intervals. {SHOTS_NOTES[results.shots_from]}"
        figure.suptitle(note + " Points with a failed run are left out." * bool(results.failed))
        with atomic_write(path) as stream:
            figure.savefig(stream, format="png", dpi=130)


def _panel(axes: Any, results: SweepResults, split: str, group: str) -> dict[str, Any]:
    counts, methods, drawn = results.shot_counts, results.methods, {}
    for index, row in enumerate(methods):
        spreads = [results.spread(row, split, shots, ap_of(group)) for shots in counts]
        # Side by side, so that the bars do not hide each other.
        shift = (index - (len(methods) - 1) / 2) / len(methods) * (0.2 if len(counts) > 1 else 1)
        drawn[row] = axes.errorbar(
            [place + shift for place in range(len(counts))],
            [_height(spread) for spread in spreads],
            [spread.margin or 0 for spread in spreads],
            marker=_MARKERS[index % len(_MARKERS)],
            markersize=4,
            capsize=2,
            elinewidth=0.8,
        )
    untuned = results.spread(BASE_ROW, split, None, ap_of(group)).mean
    if untuned is not None and group == "base":
        drawn[BASE_ROW] = axes.axhline(untuned, color="grey", linestyle="--", linewidth=1)
    axes.set_xticks(range(len(counts)), [str(shots or "all") for shots in counts])
    title = f"{split_title(results, split)}: {group_title(group).lower()}"
    axes.set(title=title, xlabel="Shots", ylabel=results.measure_name)
    axes.grid(axis="y", alpha=0.3)
    return drawn


def _height(spread: Spread) -> float:
    return float("nan") if spread.mean is None else spread.mean
