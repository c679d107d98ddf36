"""Which image a label file is about: by path and stem, then by the name inside the file."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

from fsdet.data.formats.base import LabelFormat
from fsdet.data.formats.faults import FileFault, listing
from fsdet.data.image_files import (
    image_exists,
    image_stem,
    is_image,
    is_image_folder,
    original_stem,
    stem_key,
)
from fsdet.data.layout import Tree
from fsdet.data.subsets import file_words, subset_of
from fsdet.errors import UserError

Closeness = dict[Path, tuple[bool, int, bool]]  # by image folder; larger is closer


class ImageFinder:
    def __init__(
        self,
        images: Tree,
        format: type[LabelFormat],
        given: bool,
        pairs: Mapping[Path, Path] | None = None,
    ) -> None:
        """`given` says that the user named these images, so that no others count.

        `pairs` has the image of each label file, where a list has settled that.
        """
        self._pairs = pairs
        self._format = format
        self._given = given
        self._images = {
            folder: names
            for folder, names in images.items()
            if folder.name.lower() != format.negative_folder
        }
        self.negatives = [
            folder / name
            for folder in images
            if folder not in self._images
            for name in images[folder]
        ]
        self._by_stem: dict[str, list[tuple[Path, str]]] = defaultdict(list)
        for folder, names in self._images.items():
            for name in names:
                self._by_stem[stem_key(image_stem(name))].append((folder, name))
        self._closeness: dict[str, Closeness] = {}
        self._paired: dict[Path, set[str]] = defaultdict(set)

    def find(self, label_file: Path, image_name: str) -> Path:
        """The image's path; where it is absent, the path that it would have."""
        if self._pairs:
            return self._pairs[label_file]
        image_name = image_name.replace("\\", "/")
        closeness = self._closeness_to(label_file)
        stems = [image_stem(label_file.stem)] if self._format.file_per_image else []
        stems.append(image_stem(image_name))
        for stem in chain(stems, map(original_stem, stems)) if closeness else ():
            ranks = {
                (folder, name): (
                    _ends_with(folder, name, image_name),
                    closeness[folder],
                    image_stem(name) == stem,
                )
                for folder, name in self._by_stem.get(stem_key(stem), ())
                if folder in closeness
            }
            if ranks:
                return self._take_best(ranks)

        folder = max(closeness, key=closeness.__getitem__) if closeness else label_file.parent
        if not self._format.file_per_image:
            is_beside = closeness and image_exists(label_file.parent / image_name)
            return (label_file.parent if is_beside else folder) / image_name
        suffix = image_name.rpartition(".")[2] if is_image(image_name) else "jpg"
        return folder / f"{stems[0]}.{suffix}"

    def at(self, label_file: Path, place: str) -> Path | None:
        """The image at a path that a label file states, from its own folder or the current one."""
        place = place.replace("\\", "/")
        if self._given or not is_image(place):
            return None
        if image_exists(beside := label_file.parent / place):
            return beside
        near = self._by_stem.get(stem_key(image_stem(place)), ())
        is_near = any(_ends_with(folder, name, place) for folder, name in near)
        return Path(place) if image_exists(place) and not is_near else None

    def named(self, label_file: Path, name: str) -> Path | None:
        """The image that a path or a name stands for, or None where it is absent."""
        image = self.at(label_file, name)
        if image is None and stem_key(image_stem(name)) in self._by_stem:
            image = self.find(label_file, name)
        return image if image and image_exists(image) else None

    def options(self, label_file: Path) -> list[Path]:
        """The images that a file which names none may be about: those of its stem, else all."""
        namesakes = self._by_stem.get(stem_key(label_file.stem), ())
        images = [folder / name for folder, name in namesakes] or [
            folder / name for folder, names in self._images.items() for name in names
        ]
        closeness = self._closeness_to(label_file)
        return [image for image in images if image.parent in closeness or len(images) == 1]

    def only(self, label_file: Path) -> Path | None:
        """The one image among `options`, if there is any."""
        if len(images := self.options(label_file)) > 1:
            raise ambiguity(label_file, images)
        return images[0] if images else None

    def unpaired(self) -> list[Path]:
        """The images that no label asked for, in the folders where others were asked for."""
        return [
            folder / name
            for folder, paired in self._paired.items()
            for name in self._images[folder]
            if name not in paired
        ]

    def _take_best(self, ranks: dict[tuple[Path, str], tuple]) -> Path:
        top = max(ranks.values())
        best = [image for image, rank in ranks.items() if rank == top]
        if len(best) > 1:
            paths = " and ".join(str(folder / name) for folder, name in best[:2])
            raise FileFault(f"fits both {paths}; move one, or pass --images")
        folder, name = best[0]
        self._paired[folder].add(name)
        return folder / name

    def _closeness_to(self, label_file: Path) -> Closeness:
        """How well each image folder suits a label file. Those of another subset are left out."""
        per_image = self._format.file_per_image
        key = folder_key(label_file) if per_image else str(label_file)
        if key not in self._closeness:
            words = () if per_image else file_words(label_file)
            label_folder = label_file.parent.absolute()
            label_parts = [*label_folder.parts, *words]
            self._closeness[key] = {
                folder: (
                    parts == label_folder.parts,
                    len(set(parts) & set(label_parts)),
                    is_image_folder(folder.name),
                )
                for folder in self._images
                if not _in_other_subsets(parts := folder.absolute().parts, label_parts)
            }
        return self._closeness[key]


def folder_key(path: Path) -> str:
    """What the files of one folder share. Building and hashing `path.parent` is far slower."""
    return str(path).removesuffix(path.name)


def ambiguity(label_file: Path, images: Sequence[Path]) -> UserError:
    return UserError(
        f"{label_file} could label several images. "
        f"Pass --images with one of: {listing(images, 10)}."
    )


def _ends_with(folder: Path, name: str, stated: str) -> bool:
    return f"/{folder.as_posix()}/{name}".endswith(f"/{stated}")


def _in_other_subsets(first: Sequence[str], second: Sequence[str]) -> bool:
    shared = len(os.path.commonprefix([list(first), list(second)]))
    subsets = {subset_of(first[shared:]), subset_of(second[shared:])}
    return len(subsets - {None, "trainval"}) == 2
