"""Which column of a table or a map layer holds the classes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from fsdet.data.formats.base import Choices
from fsdet.data.formats.faults import listing
from fsdet.data.names import is_background
from fsdet.errors import UserError

Columns = Mapping[str, Sequence[str]]  # each object's value as text, by column; "" where empty

# A column of the second row is taken only where the first has none.
_CLASS_COLUMNS = (
    ("class", "classname", "label", "labelname", "category", "categoryname"),
    ("name", "type", "kind", "object", "species"),
)
_MOST_SINGLES = 5  # more objects than this, each with a name of its own, are not so many classes
IMAGE_COLUMNS = (
    *("imagepath", "filepath", "path", "image", "imagename", "imagefile"),
    *("filename", "file", "img", "imageid"),
)


def column_key(name: str) -> str:
    """What `X min`, `x_min` and `xmin (px)` share."""
    return re.sub(r"\([^()]*\)|[\W_]", "", name.casefold())


def class_names(path: Path, columns: Columns, places: Sequence[str], choices: Choices) -> list[str]:
    """Each object's class. `places` says where each is in the file, as in `line 7`."""
    field = _named_column(path, columns, choices.class_field) if choices.class_field else None
    if choices.class_name:
        names = [choices.class_name] * len(places)
        for values in [columns[field]] if field else columns.values():
            names = [v if is_background(v) else name for name, v in zip(names, values, strict=True)]
        return names
    if not places:
        return []
    field = field or _likely_column(path, columns)
    if empty := [place for place, value in zip(places, columns[field], strict=True) if not value]:
        raise UserError(
            f"{path}: the column {field!r} is empty for {len(empty):,} of {len(places):,} objects "
            f"({listing(empty, 5)}). Fill it in. {_cure(columns)}"
        )
    return list(columns[field])


def _named_column(path: Path, columns: Columns, wanted: str) -> str:
    if wanted in columns:
        return wanted
    found = [name for name in columns if name.casefold() == wanted.casefold()]
    if len(found) != 1:
        raise UserError(f"{path} has no column {wanted!r}. {_cure(columns)}")
    return found[0]


def _likely_column(path: Path, columns: Columns) -> str:
    for keys in _CLASS_COLUMNS:
        found = [name for name in columns if column_key(name) in keys and any(columns[name])]
        if len({tuple(columns[name]) for name in found}) > 1:
            either = " or ".join(map(repr, found))
            raise UserError(f"{path}: the classes could be in {either}. {_cure(columns)}")
        if found:
            values = columns[found[0]]
            if column_key(found[0]) == "name" and len(set(values)) == len(values) > _MOST_SINGLES:
                raise UserError(
                    f"{path}: the column {found[0]!r} gives each object a name of its own, which "
                    f"is no class. {_cure(columns)}"
                )
            return found[0]
    raise UserError(f"{path} has no filled column called class, label or name. {_cure(columns)}")


def _cure(columns: Columns) -> str:
    filled = [
        f"{name} ({listing([value[:20] for value in dict.fromkeys(values)], 2)})"
        for name, values in columns.items()
        if values and all(values)
    ]
    cure = "Pass --class NAME to name every object"
    return f"{cure}, or --class-field with one of: {listing(filled)}." if filled else f"{cure}."
