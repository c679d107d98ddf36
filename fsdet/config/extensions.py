"""A researcher's own modules. Only `--import` or the user's program ever imports one."""

import importlib
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from fvcore.common.config import CfgNode

from fsdet.errors import UserError

AddKeys = Callable[[CfgNode], None]


class Extension(NamedTuple):
    name: str  # as Python knows it
    file: Path  # its source; of a package, the `__init__.py`
    given: str  # what `import_modules` takes to import it again, in another process


config_extensions: list[AddKeys] = []
_imported: dict[str, Extension] = {}


def register_config(add_keys: AddKeys) -> AddKeys:
    """Decorate a function that adds keys, with their defaults, to every config."""
    config_extensions.append(add_keys)
    return add_keys


def import_modules(names: Iterable[str]) -> None:
    """Import each `.py` file or dotted name. The current folder is searched last."""
    for given in names:
        path = Path(given).expanduser().resolve()
        is_file = path.suffix == ".py"
        name, folder = (path.stem, path.parent) if is_file else (given, Path.cwd())
        if str(folder) not in sys.path:
            sys.path.append(str(folder))
        importlib.invalidate_caches()
        try:
            file = Path(importlib.import_module(name).__file__ or folder / name).resolve()
        except (ModuleNotFoundError, TypeError, ValueError) as error:
            if (
                not f"{name}.".startswith(f"{getattr(error, 'name', None)}.")
                and name.isidentifier()
            ):
                raise  # the module is there, and its own fault deserves a traceback
            raise UserError(
                f"--import {given}: no such module. Give a .py file, or a name as in `import`."
            ) from error
        if is_file and file != path:
            raise UserError(f"--import {given}: Python takes {file} for that name. Rename yours.")
        _imported[name] = Extension(name, file, str(path) if is_file else name)


def imported_modules() -> list[Extension]:
    return list(_imported.values())
