"""The folder that `predict --format` fills: which files are a run's own, and so may be replaced.

Labels name their classes by number, so one that is left from another run would change class.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fsdet.data.image_files import is_image
from fsdet.data.photos import is_drawn_on
from fsdet.errors import UserError
from fsdet.evaluation.label_files import LABEL_FORMATS
from fsdet.files import write_json

_RECORD = ".fsdet-files"
_RESULTS = {
    "pictures": [],  # drawn one by one, among whatever else the folder holds
    "coco": ["annotations.json"],
    "yolo": ["data.yaml", "labels/**/*.txt"],
    "dota-labels": ["labelTxt/**/*.txt"],
    "dota": ["Task1_*.txt"],
    "fair1m": ["*.xml"],
}


class ResultFolder:
    """Pictures and submissions show what they are. Labels get corrected, and so need a record.

    That has each label file's digest, and "" for each link to an image.
    """

    def __init__(self, path: Path, result_format: str) -> None:
        self._path, self._format = path, result_format

    def refuse_others_work(self) -> None:
        """Stop if a run would replace, or be mixed with, what a person may have made."""
        written = self._written()
        for file in sorted({*self._results(self._format), *written}):
            if file not in written:
                fault = "is not known to be from an earlier prediction"
            elif written[file] and written[file] != _digest(file):
                fault = "has been edited since it was predicted"
            else:
                continue
            raise UserError(
                f"{file} {fault}, so even --overwrite keeps it. Choose another --out, "
                "or delete the labels there yourself."
            )

    @contextmanager
    def replacing(self, images: Collection[Path], pictures: Collection[Path]) -> Iterator[None]:
        """Delete what earlier runs wrote, and record what the block writes.

        This run's `images` and `pictures` stay, as do the pictures in folders where it drew none.
        """
        self.refuse_others_work()  # a long run leaves time for edits
        spared, own = {_located(path) for path in (*images, *pictures)}, {}
        folders = {picture.parent for picture in pictures}
        beside = (file for folder in folders for file in folder.glob("*.jpg"))
        drawn = [file for file in beside if is_image(file.stem) and is_drawn_on(file)]
        for file in {*self._written(), *drawn}:
            if _located(file) in spared:
                own[file] = ""
            else:
                file.unlink()
                with suppress(OSError):  # up to the first folder that still holds something
                    os.removedirs(file.parent)
        if self._format not in LABEL_FORMATS:
            (self._path / _RECORD).unlink(missing_ok=True)
            yield
            return
        others = self._links() - own.keys()
        self._save(own, writing=self._format)
        yield
        own |= dict.fromkeys(self._links() - others, "")
        self._save(own | {file: _digest(file) for file in self._results(self._format)})

    def _results(self, result_format: str) -> list[Path]:
        files = (file for pattern in _RESULTS[result_format] for file in self._path.glob(pattern))
        return [file for file in files if not file.name.endswith(".aux.xml")]

    def _links(self) -> set[Path]:
        return {file for file in self._path.glob("images/**/*") if file.is_symlink()}

    def _written(self) -> dict[Path, str]:
        own = []
        if self._format == "dota":
            own = self._results("dota")
        elif self._format == "fair1m":  # the dataset's own labels have the same names
            own = [f for f in self._results("fair1m") if b"<provider>fsdet<" in f.read_bytes()]
        return dict.fromkeys(own, "") | self._recorded()

    def _recorded(self) -> dict[Path, str]:
        try:
            record = json.loads((self._path / _RECORD).read_bytes())
            written = {self._path / name: digest for name, digest in record["files"].items()}
            if record["writing"]:  # a run was stopped before it could list these
                written |= dict.fromkeys(self._results(record["writing"]), "")
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return {}
        folder = self._path.resolve()  # a record may have come with someone else's folder
        return {
            file: digest
            for file, digest in written.items()
            if (file.is_file() or file.is_symlink()) and folder in _located(file).parents
        }

    def _save(self, files: dict[Path, str], writing: str | None = None) -> None:
        names = {file.relative_to(self._path).as_posix(): files[file] for file in sorted(files)}
        write_json(self._path / _RECORD, {"files": names, "writing": writing})


def _located(path: Path) -> Path:
    """The file's own place, which for a link is not that of its target."""
    return path.parent.resolve() / path.name


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
