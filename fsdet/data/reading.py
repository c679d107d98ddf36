"""From a folder or a label file to a `Dataset`, whatever the format."""

from pathlib import Path

from fsdet.data.formats.base import Choices
from fsdet.data.gathering import Gatherer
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
from fsdet.data.records import Dataset
from fsdet.data.spelling import unify_spellings
from fsdet.data.subsets import (
    Purpose,
    Subset,
    choose_subsets,
    folder_subsets,
    listed_subsets,
)
from fsdet.errors import UserError


def read_labels(
    data: Path, purpose: Purpose, subset: str | None, images: Path | None, choices: Choices
) -> Dataset:
    """Read what `purpose` and `subset` select. Faults in single files become problems."""
    if data.suffix.lower() in (".yaml", ".yml"):  # YOLO's users name a dataset by its yaml
        data = data.parent
    root = data if data.is_dir() else data.parent
    tree = list_tree(root) if data.is_dir() else {root: [data.name]}
    labels = find_label_files(data, tree, choices.boxes)
    format = labels.format
    choices.refuse_unused(f"{data} ({format.name})", format.has_columns, format.has_layers)
    subsets = _find_subsets(root, tree, labels, subset) if data.is_dir() else {}
    names = choose_subsets(data, subsets, purpose, subset)
    taken = [subsets[name] for name in names] or [Subset(labels.paths)]

    finder = ImageFinder(_find_images(root, tree, images), format, given=images is not None)
    gatherer = Gatherer(format, choices, finder)
    wanted = {path for part in taken for path in part.label_files}
    for path in labels.paths:
        if path in wanted:
            gatherer.read(path)
    if data.is_dir() and format.file_per_image:
        gatherer.add_unlabelled_images(data, labels.paths, taken)
    for part in taken if names else subsets.values():
        gatherer.check_list(part)

    dataset = gatherer.dataset(f"{data} ({format.name}, {' + '.join(names) or 'all'})")
    if not dataset.records and not dataset.problems:
        raise UserError(f"{dataset.source} has no images.")
    return unify_spellings(dataset, str(data))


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
