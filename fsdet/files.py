"""Writing files so that a crash never leaves half of one."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from fsdet.errors import UserError


def partial_path(path: Path) -> Path:
    """A fixed name, so that the next write takes over what a killed process left."""
    return path.with_name(f".{path.name}.partial")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a stream whose bytes replace `path` only once all of them are on disk."""
    partial = partial_path(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as stream:
        stream.write(text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Stop if `path` is a file, or a folder with something in it, unless `overwrite`."""
    if not overwrite and (path.is_file() or (path.is_dir() and any(path.iterdir()))):
        raise UserError(f"{path} exists. Choose another place, or pass --overwrite.")


def refuse_replacing_input(path: Path, inputs: Iterable[Path | None]) -> None:
    """Stop if `path` is one of the command's own `inputs`, by whatever name or link."""
    for source in filter(None, inputs) if path.exists() else ():
        if source.exists() and source.samefile(path):
            raise UserError(
                f"Writing {path} would replace the input {source}. Choose another --out."
            )


def refuse_resume_with_overwrite(resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise UserError("Pass --resume or --overwrite, not both.")


def refuse_changed(path: Path, saved: dict[str, str], identity: dict[str, str]) -> None:
    """Stop unless the work at `path` began with the same digest of each part of `identity`."""
    if changed := [part for part, digest in identity.items() if saved.get(part) != digest]:
        raise UserError(
            f"Cannot resume {path}: the {' and '.join(changed)} changed since it started. "
            "Repeat the first command, or start again with --overwrite."
        )
