"""Head and tail classes."""

from collections.abc import Collection, Mapping


def tail_classes(counts: Mapping[str, int], novel: Collection[str] = ()) -> set[str]:
    """The novel classes, and the base classes with fewer objects than the mean base class."""
    base = [count for name, count in counts.items() if name not in novel]
    return {name for name, n in counts.items() if name in novel or n * len(base) < sum(base)}
