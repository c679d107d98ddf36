"""Reports get mailed and printed, so the paths in them must not show the author's folders."""

import os
import re
from pathlib import Path

_ROOT = re.compile(r"""(?<![^\s('"=])(?:/|[A-Za-z]:[\\/])(?![\\/])""")
_SEPARATOR = re.compile(r"[\\/]")


def without_absolute_paths(text: str) -> str:
    """Each path from the working folder if it lies within that, and else as its name alone."""
    for root in reversed(list(_ROOT.finditer(text))):
        # A name may hold spaces, so only the disk can tell where a path's folders end.
        ends = [separator.end() for separator in _SEPARATOR.finditer(text, root.end())]
        # `Path.is_dir` raises for text that is too long to be a name.
        folders = [end for end in ends if os.path.isdir(text[root.start() : end])]  # noqa: PTH112
        if end := max(folders, default=0):
            text = text[: root.start()] + _from_here(Path(text[root.start() : end])) + text[end:]
    return text


def _from_here(folder: Path) -> str:
    here = Path.cwd()
    if here == here.parent or here not in folder.parents:
        return ""
    return f"{folder.relative_to(here).as_posix()}/"
