"""From a folder or a label file to a `Dataset`, whatever the format."""

from dataclasses import replace
from pathlib import Path

from fsdet.data.formats.base import Choices, LabelFormat
from fsdet.data.formats.data_yaml import dataset_yaml, is_yaml, read_yaml
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.yolo import Yolo
from fsdet.data.gathering import Gatherer, spread_regions
from fsdet.data.layout import (
    LabelFiles,
    Tree,
    find_label_files,
    find_lists,
    images_near,
    list_tree,
    only_images,
    recognise,
)
from fsdet.data.pairing import ImageFinder
from fsdet.data.records import Dataset, Problem
from fsdet.data.spelling import unify_spellings
from fsdet.data.subsets import (
    Purpose,
    Subset,
    choose_subsets,
    folder_subsets,
    listed_subsets,
    standard_subset,
    subset_name,
)
from fsdet.data.yaml_subsets import yaml_subsets
from fsdet.errors import UserError


def read_labels(
    data: Path, purpose: Purpose, subset: str | None, images: Path | None, choices: Choices
) -> Dataset:
    """Read what `purpose` and `subset` select. Faults in single files become problems."""
    if is_yaml(data) and data.is_file():
        choices = replace(choices, data_yaml=data if read_yaml(data)["names"] else None)
        if listed := _yaml_subsets(data, subset, stay_inside=False):
            return _read_listed(data, listed, purpose, subset, images, choices)
        data = data.parent
    root = data if data.is_dir() else data.parent
    tree = list_tree(root) if data.is_dir() else {root: [data.name]}
    labels = find_label_files(data, tree, choices.boxes)
    format = labels.format
    if data.is_dir() and issubclass(format, Yolo) and not choices.data_yaml:
        yaml = dataset_yaml(root)
        listed = _yaml_subsets(yaml, subset, stay_inside=True) if yaml else {}
        # It may be about another folder of labels than the one with this kind of box.
        if {path for part in listed.values() for path in part.label_files} & set(labels.paths):
            choices = replace(choices, data_yaml=yaml)
            return _read_listed(data, listed, purpose, subset, images, choices)
    choices.refuse_unused(f"{data} ({format.name})", format.has_columns, format.has_layers)
    subsets = _find_subsets(root, tree, labels, subset) if data.is_dir() else {}
    finder = ImageFinder(_find_images(root, tree, images), format, given=images is not None)
    gatherer = Gatherer(format, choices, finder)
    if labels.left_out:
        message = f"label files that are not {format.name} are left out: {len(labels.left_out):,}"
        cure = "this one first; name their folder to read them"
        gatherer.problems.append(Problem(str(labels.left_out[0]), f"{message}, {cure}"))
    if not format.file_per_image and len(labels.paths) == 1 and not subsets:
        gatherer.read(labels.paths[0])
        names = choose_subsets(data, gatherer.inner_subsets(), purpose, subset)
        gatherer.keep_inner_subsets(names)
        return _finish(gatherer, data, names)

    names = _choose(data, subsets, purpose, subset, format, choices)
    taken = [subsets[name] for name in names] or [Subset(labels.paths)]
    wanted = {path for part in taken for path in part.label_files}
    for path in labels.paths:
        if path in wanted:
            gatherer.read(path)
    if data.is_dir() and format.file_per_image:
        gatherer.add_unlabelled_images(data, labels.paths, taken)
    for part in taken if names else subsets.values():
        gatherer.check_list(part)
    return _finish(gatherer, data, names)


def _yaml_subsets(path: Path, wanted: str | None, stay_inside: bool) -> dict[str, Subset]:
    """Nothing where another list or subfolder is `wanted`, which is then sought as usual."""
    if wanted and not standard_subset(wanted) and subset_name(wanted) != "all":
        return {}
    return yaml_subsets(path, stay_inside)


def _read_listed(
    data: Path,
    subsets: dict[str, Subset],
    purpose: Purpose,
    subset: str | None,
    images: Path | None,
    choices: Choices,
) -> Dataset:
    """The subsets of a data.yaml, which lists images where other sources list labels."""
    found = (recognise(path) for part in subsets.values() for path in part.label_files)
    format = next(filter(None, found), Yolo)
    choices.refuse_unused(f"{data} ({format.name})")
    names = _choose(data, subsets, purpose, subset, format, choices)
    taken = [subsets[name] for name in names or subsets]
    pairs = {label: image for part in taken for label, image in part.images.items()}
    if images:
        finder = ImageFinder(_find_images(data, {}, images), format, given=True)
    else:
        finder = ImageFinder({}, format, given=False, pairs=pairs)
    gatherer = Gatherer(format, choices, finder)
    labelled = {path for part in taken for path in part.label_files}
    for path in pairs:
        gatherer.read(path, exists=path in labelled)
    for part in taken:
        gatherer.check_list(part)
    return _finish(gatherer, data, names)


def _finish(gatherer: Gatherer, data: Path, names: list[str]) -> Dataset:
    dataset = gatherer.dataset(f"{data} ({gatherer.format.name}, {' + '.join(names) or 'all'})")
    if not dataset.records and not dataset.problems:
        raise UserError(f"{dataset.source} has no images.")
    return spread_regions(unify_spellings(dataset, str(data)), gatherer.regions)


def _choose(
    data: Path,
    subsets: dict[str, Subset],
    purpose: Purpose,
    wanted: str | None,
    format: type[LabelFormat],
    choices: Choices,
) -> list[str]:
    """Where labels are withheld, tools leave empty files. Those are taken only by name."""
    if wanted or purpose == "inspect":
        return choose_subsets(data, subsets, purpose, wanted)
    held_out = {name: subsets[name].label_files for name in ("val", "test") if name in subsets}
    empty = {name for name, paths in held_out.items() if not _has_objects(paths, format, choices)}
    if purpose == "train" and set(held_out.get("val", ())) & set(held_out.get("test", ())):
        empty.add("val")  # to train on it would be to train on the test images
    return choose_subsets(data, subsets, purpose, None, empty)


def _has_objects(paths: list[Path], format: type[LabelFormat], choices: Choices) -> bool:
    try:
        reader = format(paths[0].parent, choices, ImageFinder({}, format, given=True))
        return any(labels.annotations for path in paths for labels in reader.read(path))
    except (FileFault, UserError):  # which the job that reads this subset will report
        return True


def _find_subsets(
    root: Path, tree: Tree, labels: LabelFiles, wanted: str | None
) -> dict[str, Subset]:
    subsets = folder_subsets(root, labels.paths, labels.format.file_per_image)
    if labels.format.file_per_image:
        lists = [path for path in find_lists(root, tree, wanted) if not recognise(path)]
        subsets |= listed_subsets(lists, labels.paths)
    return subsets


def _find_images(root: Path, tree: Tree, images: Path | None) -> Tree:
    if images is None:
        return only_images(tree) or images_near(root)
    found = only_images(list_tree(images) if images.is_dir() else {images.parent: [images.name]})
    if not found:
        raise UserError(f"{images} holds no images. Pass --images the folder that does.")
    return found
