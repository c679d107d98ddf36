"""What a benchmark reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    peer: str | None  # None where no other tool does this work
    peer_seconds: float | None
    our_seconds: float
    at_least: float | None = None  # the ratio that the project holds itself to

    @property
    def ratio(self) -> float | None:
        return None if self.peer_seconds is None else self.peer_seconds / self.our_seconds
