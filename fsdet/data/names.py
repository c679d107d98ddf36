"""Class names as people spell them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from fsdet.errors import UserError

# The benchmarks' releases, papers and shot lists spell these classes in more than one way.
_ALIASES = {
    "baseball": "baseballdiamond",
    "baseballfield": "baseballdiamond",
    "basketball": "basketballcourt",
    "golfcourse": "golffield",
}


@lru_cache(maxsize=4096)
def class_key(name: str) -> str:
    """What two spellings of one class share: case, spaces, `_` and `-` do not count."""
    key = re.sub(r"[\s\0-\x1f_-]+", "", unicodedata.normalize("NFKC", name).casefold())
    return _ALIASES.get(key, key)


def tidy_name(name: str) -> str:
    """The name with accents composed, and with single spaces for what cannot be printed."""
    return re.sub(r"[\s\0-\x1f]+", " ", unicodedata.normalize("NFC", name)).strip() or "?"


def is_background(name: str) -> bool:
    """Whether a box of this class marks ground that holds no object."""
    return class_key(name) == "background"


def index_by_key(classes: Sequence[str]) -> dict[str, int]:
    """Each class's position, to be looked up with `class_key`."""
    return {class_key(name): index for index, name in enumerate(classes)}


def resolve_names(names: Iterable[str], classes: Sequence[str], owner: str) -> tuple[str, ...]:
    """`names` as `classes` spells and orders them. `owner` says whose classes they are."""
    known = index_by_key(classes)
    wanted = {class_key(name): name for name in names}
    if unknown := [name for key, name in wanted.items() if key not in known]:
        raise UserError(
            f"{owner} has no class {', '.join(map(repr, unknown))}. "
            f"Its classes are: {', '.join(classes)}."
        )
    return tuple(name for name in classes if class_key(name) in wanted)
