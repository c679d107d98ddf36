"""From JSON files to lists of objects and points."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import MAX_JSON_BYTES, numbers, read_bytes


def read_json(
    path: Path, object_hook: Callable[[dict[str, Any]], Any] | None = None, strict: bool = True
) -> Any:
    try:
        return json.loads(read_bytes(path, MAX_JSON_BYTES), object_hook=object_hook, strict=strict)
    except (ValueError, RecursionError) as error:
        raise FileFault(f"not valid JSON ({error})") from error


def json_objects(content: Any, key: str) -> list[dict[str, Any]]:
    entries = content.get(key) if isinstance(content, dict) else None
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise FileFault(f'"{key}" must be a list of objects')
    return entries


def json_points(points: Any) -> list[float]:
    """[[x1, y1], ...] as x1, y1, ..."""
    if not isinstance(points, list) or not all(isinstance(p, list) and len(p) == 2 for p in points):
        raise FileFault("its points must be a list of [x, y]")
    return numbers([value for point in points for value in point])
