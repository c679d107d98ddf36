"""Another project's config, as nested values that name their file when they cannot be used."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fsdet.data.formats.faults import parse_file
from fsdet.data.formats.parsing import read_bytes
from fsdet.errors import UserError

MAX_CONFIG_BYTES = 2**20
_MAX_FILES = 50
_REQUIRED = object()

Parser = Callable[[bytes | str, str], dict[str, Any]]  # from a file's content and its name


@dataclass(frozen=True)
class Computed:
    """A value that only running the config would give."""

    line: int


@dataclass(frozen=True)
class Settings:
    """Keys are dotted paths, as in `model.backbone.depth`. A None counts as not set."""

    values: dict[str, Any]
    origin: str

    def get(self, key: str, default: Any = _REQUIRED) -> Any:
        value: Any = self.values
        for part in key.split("."):
            if isinstance(value, dict):
                value = value.get(part)
            elif not isinstance(value, Computed):
                value = None
        if isinstance(value, Computed):
            raise UserError(
                f"{self.origin} computes {key} on line {value.line}, and fsdet does not run "
                "configs. Give the expanded copy that training saved, or write the value out."
            )
        if value is None and default is _REQUIRED:
            raise UserError(f"{self.origin} does not set {key}. Give the checkpoint's own config.")
        return default if value is None else value

    def numbers(self, key: str, default: Any = _REQUIRED, count: int = 0) -> list[float]:
        """`count` finite numbers, or any count but none."""
        value = self.get(key, default)
        items = list(value) if isinstance(value, list | tuple) else [value]
        if not (items and len(items) == (count or len(items))) or not all(
            type(item) in (int, float) and abs(item) < math.inf for item in items
        ):
            wanted = "a number" if count == 1 else f"{count or 'some'} numbers"
            raise UserError(f"{self.origin} sets {key} to {value!r}; it takes {wanted}.")
        return items

    def number(self, key: str, default: Any = _REQUIRED) -> float:
        return self.numbers(key, default, count=1)[0]

    def require(self, key: str, *allowed: Any, default: Any = _REQUIRED) -> None:
        """Stop at a value that fsdet's detector has no counterpart for."""
        value = self.get(key, default)
        if key.endswith(".type"):
            value = str(value).rpartition(".")[2]  # without a scope such as `mmdet.`
        if (list(value) if isinstance(value, tuple) else value) not in allowed:
            raise UserError(
                f"{self.origin} sets {key} to {value!r}. fsdet can convert only "
                f"{' or '.join(map(repr, allowed))}."
            )


def read_settings(path: Path, parse: Parser) -> Settings:
    """A file on top of those that its `_base_` names, as MMRotate and oriented-det merge them."""
    allowance = iter(range(_MAX_FILES))

    def read(file: Path) -> dict[str, Any]:
        if next(allowance, None) is None:
            raise UserError(f"{path}: its _base_ files include each other.")
        values = parse(parse_file(file, lambda f: read_bytes(f, MAX_CONFIG_BYTES)), str(file))
        bases = Settings(values, str(file)).get("_base_", [])
        merged: dict[str, Any] = {}
        for base in bases if isinstance(bases, list | tuple) else [bases]:
            if not (file.parent / str(base)).is_file():
                raise UserError(
                    f"{file} builds on {base}, which is not there. Leave it in its project's "
                    "folder, or give the expanded copy that training saved."
                )
            merged = _merged(merged, read(file.parent / str(base)))
        return _merged(merged, values)

    return Settings(read(path), str(path))


def nested_values(value: Any) -> Iterator[Any]:
    """`value`, and everything in it at any depth."""
    yield value
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from nested_values(item)


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)) or changes.get("_delete_"):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
