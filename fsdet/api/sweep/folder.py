"""A sweep's output folder, which one sweep holds at a time."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fsdet.errors import UserError
from fsdet.files import partial_path, refuse_existing, write_json
from fsdet.report.sweep_results import FORMAT_VERSION

_MARKER, _LOCK = "sweep.json", ".lock"


def check_folder(out: Path, overwrite: bool) -> None:
    """Take an empty folder, or one that a sweep of this format has used."""
    if out.is_file():
        raise UserError(f"{out} is a file; the output must be a folder.")
    if overwrite or not (out / _MARKER).is_file():
        # A sweep that stopped before its marker was whole has left only these.
        if {path.name for path in out.glob("*")} - {_LOCK, partial_path(out / _MARKER).name}:
            refuse_existing(out, overwrite)
        return
    try:
        version = json.loads((out / _MARKER).read_bytes())["format"]
    except (ValueError, TypeError, KeyError):
        raise UserError(f"{out / _MARKER} is damaged. Start again with --overwrite.") from None
    if version != FORMAT_VERSION:
        raise UserError(
            f"{out} holds a sweep of format {version}, and this version of fsdet reads "
            f"format {FORMAT_VERSION}. Upgrade fsdet, or choose another folder."
        )


@contextmanager
def claim(out: Path) -> Iterator[None]:
    with locked(out, wait=False):
        write_json(out / _MARKER, {"format": FORMAT_VERSION})
        yield


@contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / _LOCK, timeout=-1 if wait else 0))
        except Timeout:
            raise UserError(f"Another sweep is writing to {folder}.") from None
        yield
