"""Digests of all that decides a cell's result."""

import ast
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from fvcore.common.config import CfgNode

import fsdet
from fsdet.api.run_identity import deciding_options
from fsdet.config.extensions import imported_modules
from fsdet.data.image_checks import check_images
from fsdet.data.records import Dataset, Record
from fsdet.engine.run_folder import fingerprint

_LIBRARIES = ("torch", "detectron2", "timm", "transformers")


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:16]


def source_digest() -> str:
    """Our files and the user's as they are on disk, and the versions of the libraries."""
    package = Path(fsdet.__file__).parent
    code = [(package.parent, set(package.rglob("*.py")))]
    for name, file, _ in sorted(imported_modules()):
        root = file.parents[name.count(".") + (file.name == "__init__.py")]
        code.append((root, {file} | _files_reached(name, root)))
    files = [{str(path.relative_to(root)): file_digest(path) for path in own} for root, own in code]
    return fingerprint([files, list(map(_version, _LIBRARIES))])


def _version(library: str) -> str:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(library)
    return ""


def _files_reached(module: str, root: Path) -> set[Path]:
    """The module's file or whole package, and likewise whatever in `root` those import."""
    files: set[Path] = set()
    names, is_installed = [module], root.name in ("site-packages", "dist-packages")
    while names:
        top = root / names.pop().partition(".")[0]
        for path in {*top.rglob("*.py"), *root.glob(f"{top.name}.py")} - files:
            files.add(path)
            names += [] if is_installed else _imports_in(path)
    return files


def _imports_in(path: Path) -> list[str]:
    names = []
    with suppress(SyntaxError):  # then nothing has imported it
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.append(node.module)
    return names


def config_digest(cfg: CfgNode, has_base: bool) -> str:
    """Without a base model, `MODEL.WEIGHTS` counts too: a file by its bytes, else by its name."""
    weights = "" if has_base else cfg.MODEL.WEIGHTS
    if (path := Path(weights).expanduser()).is_file():
        weights = file_digest(path)
    return fingerprint([deciding_options(cfg), weights])


class DataDigests:
    """Decodes each image once, so that a bad one stops the sweep before it starts."""

    def __init__(self, bands: Sequence[int]) -> None:
        self._bands = bands
        self._images: dict[str, tuple[Record, str]] = {}

    def checked(self, dataset: Dataset) -> Dataset:
        """`dataset` with its images' true sizes."""
        new = [record for record in dataset.records if record["file_name"] not in self._images]
        sized, digests = check_images(replace(dataset, records=new), self._bands)
        for record, digest in zip(sized.records, digests, strict=True):
            self._images[record["file_name"]] = record, digest
        records = []
        for record in dataset.records:
            known, _ = self._images[record["file_name"]]
            records.append(record | {"height": known["height"], "width": known["width"]})
        return replace(dataset, records=records)

    def images(self, dataset: Dataset) -> list[str]:
        return [self._images[record["file_name"]][1] for record in self.checked(dataset).records]

    def __call__(self, dataset: Dataset) -> str:
        """Labels and pixels, wherever the files lie."""
        labels = [{**record, "file_name": ""} for record in dataset.records]
        about = [dataset.classes, dataset.held_out, dataset.boxes, dataset.coverage]
        return fingerprint([about, labels, self.images(dataset)])
