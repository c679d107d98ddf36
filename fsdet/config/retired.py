"""Keys and names of the recipe that `best` was until 0.3.0. Files that hold them still load."""

import logging
from functools import cache

log = logging.getLogger(__name__)

RETIRED_KEYS = (
    "SURVEY",
    "DATALOADER.EMPTY_SHARE",
    "INPUT.AUTO_ZOOM",
    "INPUT.TILE.TRAIN_SIZE",
    "MODEL.ROI_BOX_HEAD.DROPOUT",
)
RENAMED_CONFIGS = {"best_without_model": "best"}
UPGRADE_STEP = "Leave it out. The keys of today's `best` are under RECIPE; see docs/recipe.md."


def is_retired(key: str) -> bool:
    return any(f"{key}.".startswith(f"{retired}.") for retired in RETIRED_KEYS)


@cache
def note_retired(origin: str) -> None:
    """Once for each file, however often it is read."""
    log.info("%s holds keys of an earlier `best`, such as SURVEY. They are passed over.", origin)
