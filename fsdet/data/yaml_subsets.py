"""The images that a data.yaml lists for each subset, found as Ultralytics finds them.

Its paths were often written on another machine, so the end of a stale one is sought near the file.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from fsdet.data.formats.data_yaml import read_yaml
from fsdet.data.formats.faults import parse_file
from fsdet.data.formats.parsing import read_lines
from fsdet.data.image_files import exists, is_image
from fsdet.data.layout import list_tree, only_images
from fsdet.data.subsets import Subset, standard_subset, subset_of


def yaml_subsets(path: Path, stay_inside: bool) -> dict[str, Subset]:
    """The subsets that have a label file. `stay_inside` ignores what is outside its folder."""
    content = read_yaml(path)
    roots = [path.parent]
    if isinstance(stated := content.get("path"), str) and stated:
        root = Path(stated.replace("\\", "/"))
        roots = [path.parent / root, root, *roots, *_ends(stated, path.parent)]
    fence = path.parent if stay_inside else None
    subsets = {}
    for key, value in content.items():
        if not (name := standard_subset(key)) or value in ("", "null", "~"):
            continue
        subset = Subset(list_file=path)
        for entry in map(str, value if isinstance(value, list) else [value]):
            if (place := _find(entry, roots, path.parent, fence)) is None:
                subset.absent.append(entry)
                continue
            for image in _images(place, roots, fence):
                subset.images[_label_file(image)] = image
        subset.label_files = list(filter(exists, subset.images))
        if subset.label_files:
            subsets[name] = subset
    return subsets


def _images(place: Path, roots: Sequence[Path], fence: Path | None) -> Iterator[Path]:
    if place.is_dir():
        for folder, names in only_images(list_tree(place)).items():
            yield from (folder / name for name in names)
    elif is_image(place.name):
        yield place
    else:
        for line in filter(is_image, parse_file(place, read_lines)):
            found = _find(line, [place.parent, *roots, Path()], place.parent, fence)
            yield found or place.parent / line.replace("\\", "/")


def _find(entry: str, roots: Sequence[Path], home: Path, fence: Path | None) -> Path | None:
    entry = entry.replace("\\", "/")
    for place in (*(root / entry for root in roots), *_ends(entry, home)):
        if exists(place) and (fence is None or _is_inside(place, fence)):
            return place
    return None


def _ends(entry: str, home: Path) -> list[Path]:
    """`a/b/c` as `b/c` and `c` under `home`, which also mends Roboflow's `../train/images`."""
    parts = [part for part in entry.replace("\\", "/").split("/") if part]
    # A bare `images` would stand in for any subset's folder.
    return [
        home.joinpath(*parts[start:])
        for start in range(1, len(parts))
        if subset_of(parts[start:]) == subset_of(parts)
    ]


def _is_inside(place: Path, folder: Path) -> bool:
    """By the path as written, since a dataset's images are often links to elsewhere."""
    return _normal(place).is_relative_to(_normal(folder))


def _normal(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - `resolve` would follow links


def _label_file(image: Path) -> Path:
    """Under `labels` in place of the last folder called `images`, or else beside the image."""
    beside = image.with_suffix(".txt")
    for path in (beside, _normal(beside)):
        if "images" in path.parts:
            last = len(path.parts) - 1 - path.parts[::-1].index("images")
            apart = Path(*path.parts[:last], "labels", *path.parts[last + 1 :])
            return apart if exists(apart) or not exists(beside) else beside
    return beside
