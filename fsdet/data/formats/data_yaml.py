"""Ultralytics' data.yaml, and the other files that name the classes of YOLO labels."""

from pathlib import Path
from typing import Any

from fsdet.data.formats.faults import FileFault, parse_file
from fsdet.data.formats.parsing import read_bytes, read_lines
from fsdet.errors import UserError


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's keys. `names` is always a list, and is empty where the file has no classes."""
    return parse_file(path, _parse)


def dataset_yaml(folder: Path) -> Path | None:
    """The yaml that names the classes in `folder`: data.yaml, or else any if they all agree."""
    paths = sorted(filter(is_yaml, folder.glob("[!.]*")))
    usual = [path for path in paths if path.stem.lower() == "data"]
    for candidates in (usual, paths):
        names = {path: found for path in candidates if (found := read_yaml(path)["names"])}
        if len(set(map(tuple, names.values()))) > 1:
            either = " and ".join(map(str, names))
            raise UserError(f"{either} name different classes. Pass the right one as the data.")
        if names:
            return next(iter(names))
    return None


def find_class_names(folder: Path, given: Path | None) -> tuple[list[str], bool]:
    """The names in `given` or else in the nearest file, and whether rows end in keypoints."""
    for place in (folder, *folder.absolute().parents[:2]):  # labels/train is two levels down
        if path := given or dataset_yaml(place):
            content = read_yaml(path)
            return content["names"], "kpt_shape" in content
        for path in sorted(place.glob("[!.]*")):
            if path.name.lower() == "classes.txt" or path.suffix.lower() == ".names":
                return parse_file(path, read_lines), False
    return [], False


def _parse(path: Path) -> dict[str, Any]:
    import yaml

    try:
        # BaseLoader makes only strings, so a class called `no` or `737` keeps its name.
        content = yaml.load(read_bytes(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise FileFault(f"not valid YAML ({' '.join(str(error).split())})") from error
    content = content if isinstance(content, dict) else {}
    names, count = content.get("names") or [], str(content.get("nc", ""))
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise FileFault("`names` must list the classes, or number them from 0 without gaps")
    if names and count.isdecimal() and count.lstrip("0") != str(len(names)):
        raise FileFault(f"`nc` is {count}, but `names` has {len(names)} classes; correct one")
    return content | {"names": [name.strip() for name in names]}
