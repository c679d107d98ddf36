"""Progress, with time left, on stderr."""

import logging
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(items: Iterable[Any] | None = None, **options: Any) -> tqdm:
    """A bar that follows the `fsdet` logger's level, and seldom redraws in a file."""
    return tqdm(
        items,
        disable=not logging.getLogger("fsdet").isEnabledFor(logging.INFO),
        mininterval=0.2 if sys.stderr.isatty() else 20,
        maxinterval=60,
        delay=1,
        smoothing=0.05,
        **options,
    )
