"""The side files of ArcGIS's Export Training Data, whose labels give a class only by number."""

from pathlib import Path

from fsdet.data.formats.faults import parse_file
from fsdet.data.formats.json_files import json_objects, read_json
from fsdet.data.formats.parsing import as_text

_SIDE_FILES = ("esri_model_definition.emd", "esri_accumulated_stats.json")


def esri_classes(folder: Path) -> dict[str, str]:
    """The names by number, for a folder of labels; none if it is not such an export."""
    for place in (folder, folder.absolute().parent):
        for name in _SIDE_FILES:
            if (place / name).is_file() and (names := parse_file(place / name, _read_classes)):
                return names
    return {}


def _read_classes(path: Path) -> dict[str, str]:
    names = {}
    for entry in json_objects(read_json(path), "Classes"):
        value, name = (as_text(entry.get(k, entry.get(f"Class{k}"))) for k in ("Value", "Name"))
        if value and name:
            names[value] = name
    return names
