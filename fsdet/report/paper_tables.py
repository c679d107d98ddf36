"""A sweep in the shape of a paper's table, with the paper's figures where they are comparable."""

from dataclasses import dataclass
from typing import NamedTuple

from fsdet.data.names import class_key
from fsdet.report.markup import Table
from fsdet.report.sweep_results import CellResult, Measure, SweepResults, ap_of
from fsdet.report.sweep_tables import SHOTS_NOTES, spread_text

_TITLES = {"gflops": "GFLOPs", "parameters": "Parameters, M", "step_ms": "Step, ms"}


class Column(NamedTuple):
    shots: int | None
    measure: str  # base, novel, all, classes, gain, gflops, parameters or step_ms
    name: str = ""  # of the class

    @property
    def title(self) -> str:
        if self.shots:
            return f"{self.shots}-shot {self.measure}"
        return self.name or {**_TITLES, "all": "mAP"}.get(self.measure, self.measure.title())


Figures = dict[str, dict[Column, float]]  # by row


@dataclass(frozen=True)
class PaperTable:
    title: str
    columns: list[Column]
    rows: list[str]  # those that were run
    results: SweepResults | None
    costs: Figures
    published: dict[str, Figures]  # by split
    departures: list[str]  # from the paper's data and protocol

    def ours(self) -> list[Table]:
        tables = []
        for split in self.results.splits if self.results else ["1"]:
            quoted = {} if self.departures else self.published.get(split, {})
            lines = []
            for row in dict.fromkeys([*quoted, *self.rows]):
                if row in quoted:
                    lines.append([f"{row} (paper)", *_texts(quoted[row], self.columns)])
                if row in self.rows:
                    title = f"{row} (ours)" if quoted else row
                    lines.append([title, *(self._text(row, split, one) for one in self.columns)])
            tables.append(self._table(split, self.columns, lines, self._notes(bool(quoted))))
        return tables

    def quoted(self) -> list[Table]:
        """The paper's figures alone."""
        tables = []
        for split, figures in self.published.items():
            columns = list(next(iter(figures.values())))
            lines = [[row, *_texts(values, columns)] for row, values in figures.items()]
            tables.append(self._table(split, columns, lines, ["Quoted from the paper, not run."]))
        return tables

    def _table(
        self, split: str, columns: list[Column], lines: list[list[str]], notes: list[str]
    ) -> Table:
        grid = [["Method", *(column.title for column in columns)], *lines]
        if columns[0].name:  # dozens of classes fit only as rows
            grid[0][0] = "Class"
            grid = list(map(list, zip(*grid, strict=True)))
        title = f"{self.title}, split {split}" if columns[0].shots else self.title
        return Table(title, grid[0], grid[1:], notes)

    def _text(self, row: str, split: str, column: Column) -> str:
        if column in self.costs.get(row, ()):
            return f"{self.costs[row][column]:.2f}"
        assert self.results is not None
        if column.measure == "gain":
            gain = self.results.difference(row, self.rows[0], split, column.shots, _papers_mean)
            return "" if row == self.rows[0] else spread_text(gain, "+", interval=False)
        spread = self.results.spread(row, split, column.shots, _measure(column))
        return spread_text(spread, interval=False)

    def _notes(self, has_quotes: bool) -> list[str]:
        notes = []
        if results := self.results:
            runs = len({cell.seed for cell in results.cells})
            about = f"{results.measure_name} ({results.metric}), as mean ± standard deviation"
            notes += [f"{about}. Runs: {runs}.", SHOTS_NOTES[results.shots_from], *results.notes]
            if "named" in results.groups:
                notes.append("The mean is without the other-* classes, as in the paper.")
        if any(column.measure == "gflops" for column in self.columns):
            notes.append("GFLOPs are multiply-adds of a prediction at 800 px with 1,000 proposals.")
        if has_quotes:
            notes.append("What is marked (paper) is quoted, not run.")
        if self.departures:
            notes.append(f"Not comparable with the paper: {'; '.join(self.departures)}.")
        return notes


def _texts(figures: dict[Column, float], columns: list[Column]) -> list[str]:
    return [f"{figures[column]:.2f}" if column in figures else "" for column in columns]


def _papers_mean(cell: CellResult) -> float | None:
    return cell.ap.get("named", cell.ap.get("all"))


def _step_ms(cell: CellResult) -> float | None:
    return 1000 * cell.seconds / cell.steps if cell.seconds and cell.steps else None


def _measure(column: Column) -> Measure:
    if column.name:
        key = class_key(column.name)
        return lambda cell: next((v for k, v in cell.classes.items() if class_key(k) == key), None)
    return {"all": _papers_mean, "step_ms": _step_ms}.get(column.measure) or ap_of(column.measure)
