"""AP against shots, and against the values of a config key."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fsdet.files import atomic_write
from fsdet.report.sweep_results import BASE_ROW, SweepResults, ap_of
from fsdet.report.sweep_tables import SHOTS_NOTES, group_title, split_title

_MARKERS = "osD^vP*X"


class _Curves(NamedTuple):
    axis: str
    ticks: Sequence[str]
    points: dict[str, list[tuple[str, int | None]]]  # by curve, the row and shots at each tick


def plot_against_shots(results: SweepResults, path: Path) -> None:
    counts = results.shot_counts
    points = {row: [(row, shots) for shots in counts] for row in results.methods}
    _plot(results, _Curves("Shots", [str(shots or "all") for shots in counts], points), path)


def plot_against_values(results: SweepResults, path: Path) -> None:
    """For a sweep that varies one key. Its rows are each method at each value in turn."""
    ((key, values),), points = results.vary.items(), {}
    for start in range(0, len(results.methods), len(values)):
        rows = results.methods[start : start + len(values)]
        method = rows[0].removesuffix(values[0]).rpartition(" ")[0]
        for shots in results.shot_counts:
            points[f"{method}, {shots}-shot" if shots else method] = [(row, shots) for row in rows]
    _plot(results, _Curves(key, values, points), path)


def _plot(results: SweepResults, curves: _Curves, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    splits, groups = list(results.splits), results.groups
    size = (max(7.5, 3.6 * len(groups)), 2.9 * len(splits) + 1 + 0.07 * len(curves.points))
    with rc_context({"text.parse_math": False, "font.size": 9}):  # a row may be called $x$
        figure = Figure(figsize=size, layout="constrained")
        grid = figure.subplots(len(splits), len(groups), squeeze=False)
        legend: dict[str, Any] = {}
        for split, line in zip(splits, grid, strict=True):
            for group, axes in zip(groups, line, strict=True):
                legend |= _panel(axes, results, curves, split, group)
        figure.legend(list(legend.values()), list(legend), loc="outside lower center", ncols=3)
        gaps = " Points with a failed run are left out." if results.failed else ""
        figure.suptitle(f"{SHOTS_NOTES[results.shots_from]}\nBars are 95% intervals.{gaps}")
        with atomic_write(path) as stream:
            figure.savefig(stream, format="png", dpi=130)


def _panel(
    axes: Any, results: SweepResults, curves: _Curves, split: str, group: str
) -> dict[str, Any]:
    drawn, count = {}, len(curves.points)
    for index, (name, points) in enumerate(curves.points.items()):
        spreads = [results.spread(row, split, shots, ap_of(group)) for row, shots in points]
        shift = 0.2 * (index - (count - 1) / 2) / count  # so that no bar hides another
        drawn[name] = axes.errorbar(
            [place + shift for place in range(len(points))],
            [float("nan") if spread.mean is None else spread.mean for spread in spreads],
            [spread.margin or 0 for spread in spreads],
            marker=_MARKERS[index % len(_MARKERS)],
            markersize=4,
            capsize=2,
            elinewidth=0.8,
        )
    untuned = results.spread(BASE_ROW, split, None, ap_of(group)).mean
    if untuned is not None and group == "base":
        drawn[BASE_ROW] = axes.axhline(untuned, color="grey", linestyle="--", linewidth=1)
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, -2), min(high, 102))  # the interval of two seeds can reach far past
    axes.set_xticks(range(len(curves.ticks)), curves.ticks)
    title = f"{split_title(results, split)}: {group_title(group).lower()}"
    axes.set(title=title, xlabel=curves.axis, ylabel=results.measure_name)
    axes.grid(axis="y", alpha=0.3)
    return drawn
