"""A sweep's tables: means over seeds, and paired differences."""

from itertools import combinations

from fsdet.report.markup import Table
from fsdet.report.sweep_results import ALL_SPLITS, Measure, Spread, SweepResults, ap_of

SHOTS_NOTES = {
    "drawn": "Shots were drawn, anew for each seed; they are not the published lists.",
    "published lists": "Shots are the published lists; the seeds vary only the training.",
    "saved list": "Shots are one saved list, not the published ones; the seeds vary the training.",
    "every label": "No shots were drawn: every label trains, and the seeds vary the training.",
}
COSTS: dict[str, Measure] = {
    "False alarms, novel": lambda cell: cell.false_alarms.get("novel"),
    "False alarms, all": lambda cell: cell.false_alarms.get("all"),
    "Training, s": lambda cell: cell.seconds,
}
_MOST_FOR_ALL_PAIRS = 4  # methods; more are each held against the first


def sweep_tables(results: SweepResults) -> list[Table]:
    tables = []
    for split in results.split_names:
        tables.append(_means(results, split))
        if len(results.methods) > 1:
            tables.append(_differences(results, split))
    if results.failed:
        rows = [
            [cell.row, cell.split, str(cell.shots or ""), str(cell.seed), cell.failure or ""]
            for cell in results.failed
        ]
        tables.append(Table("Failed cells", ["Method", "Split", "Shots", "Seed", "Cause"], rows))
    return tables


def split_title(results: SweepResults, split: str) -> str:
    if split == ALL_SPLITS:
        return "Mean of the splits"
    return f"Split {split}" if results.splits[split] else "All classes"


def group_title(group: str) -> str:
    return "Without other-*" if group == "named" else group.title()


def spread_text(spread: Spread, sign: str = "", interval: bool = True) -> str:
    if spread.failed:
        return f"failed ({spread.failed} of {spread.runs})"
    if spread.mean is None:
        return "-"
    if spread.margin is None:
        return f"{spread.mean:{sign}.1f}"
    text = f"{spread.mean:{sign}.1f} ± {spread.deviation:.1f}"
    low, high = spread.mean - spread.margin, spread.mean + spread.margin
    return f"{text} [{low:{sign}.1f}, {high:{sign}.1f}]" if interval else text


def _means(results: SweepResults, split: str) -> Table:
    costs = {
        title: measure
        for title, measure in COSTS.items()
        if "novel" in results.groups or "novel" not in title
    }
    rows = []
    for row, shots in results.lines:
        spreads = [results.spread(row, split, shots, ap_of(group)) for group in results.groups]
        means = [results.spread(row, split, shots, measure).mean for measure in costs.values()]
        rows.append(
            [row, str(shots or ""), str(spreads[0].runs), *map(spread_text, spreads)]
            + ["-" if mean is None else f"{mean:.{2 if mean < 10 else 1}f}" for mean in means]
        )
    novel = results.splits.get(split)
    notes = [
        "Mean ± standard deviation [95% interval of the mean] over the runs. "
        "False alarms are for an image, at each model's thresholds.",
        SHOTS_NOTES[results.shots_from],
        *([f"Novel classes: {', '.join(novel)}."] if novel else []),
        *results.notes,
    ]
    header = ["Method", "Shots", "Runs", *map(group_title, results.groups), *costs]
    title = f"{split_title(results, split)}: {results.measure_name} ({results.metric})"
    return Table(title, header, rows, notes)


def _differences(results: SweepResults, split: str) -> Table:
    pairs = list(combinations(results.methods, 2))
    if len(results.methods) > _MOST_FOR_ALL_PAIRS:
        pairs = pairs[: len(results.methods) - 1]
    rows = [
        [row, other, str(shots or "")]
        + [
            spread_text(results.difference(row, other, split, shots, ap_of(group)), "+")
            for group in results.groups
        ]
        for shots in results.shot_counts
        for other, row in pairs
    ]
    header = ["Method", "Against", "Shots", *map(group_title, results.groups)]
    notes = ["Each pair of runs has the same shots and seed.", SHOTS_NOTES[results.shots_from]]
    return Table(f"{split_title(results, split)}: paired differences", header, rows, notes)
