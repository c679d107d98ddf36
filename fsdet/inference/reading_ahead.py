"""Read tiles in other threads, so that the network does not wait for a decoder."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")

_THREADS, AHEAD = 4, 8


def read_ahead(turns: Iterable[Iterator[Item]]) -> Generator[Item, None, None]:
    """`next` of each iterator in `turns`, in order, and at most `AHEAD` before it is asked for.

    An iterator comes as many times in a row as it has items. Different ones advance side by side.
    An error is raised in its turn.
    """
    pool = ThreadPoolExecutor(_THREADS)
    try:
        futures = _submitted(pool, turns)
        waiting = deque(islice(futures, AHEAD))
        while waiting:
            item = waiting.popleft().result()
            waiting.extend(islice(futures, 1))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def _submitted(pool: ThreadPoolExecutor, turns: Iterable[Iterator[Item]]) -> Iterator[Future[Item]]:
    last, future = None, None
    for items in turns:
        future, last = pool.submit(_next, items, future if items is last else None), items
        yield future


def _next(items: Iterator[Item], after: Future[Item] | None) -> Item:
    if after:
        after.result()  # the pool starts tasks in order, so that one is not waiting for a thread
    return next(items)
