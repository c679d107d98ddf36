"""Scores as plain-text tables."""

from collections.abc import Iterable, Mapping, Sequence

from tabulate import SEPARATING_LINE, tabulate

from fsdet.evaluation.confusion import ConfusionTable
from fsdet.evaluation.scoring import Scores

_GROUP_TITLES = {"named": "without other-*"}


def scores_table(scores: Scores) -> str:
    """A row for each class, then the means, then any notes."""
    class_rows = [
        [_class_title(name, [scores]), f"{count:,}"]
        + [_percent(values[name]) for values in scores.measures.values()]
        for name, count in scores.objects.items()
    ]
    mean_rows = [
        [_GROUP_TITLES.get(group, group), f"{sum(scores.objects[name] for name in members):,}"]
        + [_percent(scores.mean(group, measure)) for measure in scores.measures]
        for group, members in scores.groups.items()
        if group in _groups_to_show([scores])
    ]
    header = [f"class ({scores.metric})", "objects", *scores.measures]
    return _table(header, class_rows, mean_rows, scores.notes)


def comparison_table(columns: Mapping[str, Scores]) -> str:
    """AP50 of several runs side by side, such as before and after fine-tuning."""
    runs = list(columns.values())
    class_rows = [
        [_class_title(name, runs), *(_percent(run.measures["AP50"].get(name)) for run in runs)]
        for name in dict.fromkeys(name for run in runs for name in run.objects)
    ]
    mean_rows = [
        [_GROUP_TITLES.get(group, group), *(_percent(run.mean(group)) for run in runs)]
        for group in _groups_to_show(runs)
    ]
    notes = [f"{title}: {note}" for title, run in columns.items() for note in run.notes]
    return _table(["AP50", *columns], class_rows, mean_rows, notes)


def confusion_text(table: ConfusionTable) -> str:
    """Columns carry their rows' numbers, since dozens of names would not fit across a screen."""
    numbers = [str(number) for number in range(1, len(table.classes) + 1)]
    titles = [f"{number} {name}" for number, name in zip(numbers, table.classes, strict=True)]
    rows = [
        [title, *(str(count or ".") for count in counts)]
        for title, counts in zip([*titles, "background"], table.counts, strict=True)
    ]
    note = "Rows are true classes, and columns detected ones."
    return _table(["", *numbers, "missed"], rows[:-1], rows[-1:], [note])


def _groups_to_show(runs: Sequence[Scores]) -> list[str]:
    groups = dict.fromkeys(group for run in runs for group in run.groups if group != "all")
    if not any(run.groups["novel"] for run in runs):
        del groups["base"], groups["novel"]  # "base" would only repeat "all"
    if "tail" in groups and not any(run.groups.get("tail") for run in runs):
        del groups["head"], groups["tail"]
    return [*groups, "all"]


def _class_title(name: str, runs: Sequence[Scores]) -> str:
    return f"{name} (novel)" if any(name in run.groups["novel"] for run in runs) else name


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _table(
    header: list[str], body: list[list[str]], footer: list[list[str]], notes: Iterable[str]
) -> str:
    text = tabulate(
        [*body, SEPARATING_LINE, *footer] if body else footer,
        header,
        colalign=["left"] + ["right"] * (len(header) - 1),
        disable_numparse=True,  # a class may be called 007 or 1e3
    )
    return "\n".join([text, *notes])
