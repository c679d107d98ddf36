"""What is wrong inside a file, and saying where."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from fsdet.errors import UserError

T = TypeVar("T")


class FileFault(Exception):
    """What is wrong inside a file. Whoever opened the file adds its name."""


def parse_file(path: Path, parse: Callable[[Path], T]) -> T:
    """`parse(path)`, for a file without which nothing can go on."""
    try:
        return parse(path)
    except FileFault as error:
        raise UserError(f"{path}: {error}.") from error


@contextmanager
def within(place: str) -> Iterator[None]:
    """Have a fault say where in the file it is."""
    try:
        yield
    except FileFault as error:
        raise FileFault(f"{place}: {error}") from error


def listing(items: Sequence[object], limit: int = 50) -> str:
    """Items for a message, of which a flood is cut short."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more
