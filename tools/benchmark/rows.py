"""What a benchmark reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tabulate import tabulate


@dataclass(frozen=True)
class Row:
    work: str
    peer: str | None  # None where no other tool does this work
    peer_seconds: float | None
    our_seconds: float
    at_least: float | None = None  # the ratio that the project holds itself to
    limit: float | None = None  # or the seconds
    note: str = ""
    # For whole processes, by program:
    slower_peers: dict[str, float] = field(default_factory=dict)
    cpu_seconds: dict[str, float] = field(default_factory=dict)
    results: dict[str, float] = field(default_factory=dict)  # a count or an AP
    disagreeing: tuple[str, ...] = ()  # the peers whose result is not ours

    @property
    def ratio(self) -> float | None:
        return None if self.peer_seconds is None else self.peer_seconds / self.our_seconds


def table(rows: Sequence[Row]) -> str:
    header = ["Work", "Against", "Theirs, s", "Ours, s", "Ratio", "At least", "Notes"]
    body = [
        [
            row.work,
            row.peer,
            _figure(row.peer_seconds, ".3g"),
            _figure(row.our_seconds, ".3g"),
            _figure(row.ratio, ".2f"),
            _figure(row.at_least, ".3g"),
            _notes(row),
        ]
        for row in rows
    ]
    return tabulate(body, header, tablefmt="github", disable_numparse=True)


def _figure(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style)


def _notes(row: Row) -> str:
    notes = [
        row.note,
        f"limit {row.limit:g} s" if row.limit else "",
        *(f"{peer} {seconds:.3g} s" for peer, seconds in row.slower_peers.items()),
        *(f"THE RESULT OF {peer} DIFFERS" for peer in row.disagreeing),
    ]
    return "; ".join(filter(None, notes))
