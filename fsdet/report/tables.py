"""Scores as plain-text tables."""

from collections.abc import Iterable, Sequence

from tabulate import SEPARATING_LINE, tabulate

from fsdet.evaluation.confusion import ConfusionTable
from fsdet.evaluation.scores import Scores
from fsdet.evaluation.tallies import Tally

_GROUP_TITLES = {"named": "without other-*"}


def scores_table(scores: Scores) -> str:
    """A row for each class, then for each group, then any notes."""
    is_complete = scores.coverage == "complete"
    measures = list(scores.measures) if is_complete else []
    header = [f"class ({scores.metric})" if is_complete else "class", "objects", *measures]
    class_rows = {
        name: [_class_title(name, scores), f"{count:,}"]
        + [percent(scores.measures[measure][name]) for measure in measures]
        for name, count in scores.objects.items()
    }
    group_rows = {
        group: [title, f"{sum(scores.objects[name] for name in scores.groups[group]):,}"]
        + [percent(scores.mean(group, measure)) for measure in measures]
        for group, title in group_titles([scores]).items()
    }
    if scores.tallies:
        header += ["threshold", "recall", *["precision", "false/image"] * is_complete]
        for name, row in class_rows.items():
            row += [threshold(scores.threshold(name)), *_rates(scores.tallies[name], is_complete)]
        for group, row in group_rows.items():
            row += ["", *_rates(scores.tally(group), is_complete)]
    notes = [scores.compared, *scores.notes]
    return _table(header, [*class_rows.values()], [*group_rows.values()], notes)


def confusion_text(table: ConfusionTable) -> str:
    """Columns carry their rows' numbers, since dozens of names would not fit across a screen."""
    numbers = [str(number) for number in range(1, len(table.classes) + 1)]
    titles = [f"{number} {name}" for number, name in zip(numbers, table.classes, strict=True)]
    rows = [
        [title, *(str(count or ".") for count in counts)]
        for title, counts in zip([*titles, "background"], table.counts, strict=True)
    ]
    note = "Rows are true classes, and columns detected ones."
    return _table(["", *numbers, "missed"], rows[:-1], rows[-1:] * table.has_background, [note])


def group_titles(runs: Sequence[Scores]) -> dict[str, str]:
    """The groups of classes that are worth a row."""
    groups = dict.fromkeys(group for run in runs for group in run.groups if group != "all")
    if not any(run.groups["novel"] for run in runs):
        del groups["base"], groups["novel"]  # "base" would only repeat "all"
    if "tail" in groups and not any(run.groups.get("tail") for run in runs):
        del groups["head"], groups["tail"]
    return {group: _GROUP_TITLES.get(group, group) for group in (*groups, "all")}


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def rate(value: float | None) -> str:
    return "-" if value is None else f"{value:,.2f}"


def threshold(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _rates(tally: Tally, is_complete: bool) -> list[str]:
    cells = [percent(tally.recall), percent(tally.precision), rate(tally.false_alarms_per_image)]
    return cells if is_complete else cells[:1]


def _class_title(name: str, scores: Scores) -> str:
    return f"{name} (novel)" if name in scores.groups["novel"] else name


def _table(
    header: list[str], body: list[list[str]], footer: list[list[str]], notes: Iterable[str]
) -> str:
    text = tabulate(
        [*body, SEPARATING_LINE, *footer] if body and footer else body or footer,
        header,
        colalign=["left"] + ["right"] * (len(header) - 1),
        disable_numparse=True,  # a class may be called 007 or 1e3
    )
    return "\n".join([text, *notes])
