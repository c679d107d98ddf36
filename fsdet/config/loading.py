"""Read yaml files and KEY VALUE pairs into a config. Nothing in either is ever run."""

import ast
import difflib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml
from fvcore.common.config import CfgNode

from fsdet.config.retired import RENAMED_CONFIGS, UPGRADE_STEP, is_retired, note_retired
from fsdet.errors import UserError
from fsdet.options import option_pairs

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, beside it in a checkout.
SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_MAX_DEPTH, _MAX_VALUES = 20, 100_000


class UnknownKeyError(UserError):
    pass


def shipped_configs() -> dict[str, Path]:
    """Models and methods go by their stems, a benchmark's files by `dior/base`."""
    names = {}
    for path in sorted(SHIPPED.glob("*/*.yaml")):
        folder = path.parent.name
        names[path.stem if folder in ("models", "methods") else f"{folder}/{path.stem}"] = path
    return names


def find_config(name: str | Path, folder: Path = Path()) -> Path:
    """The file `name` in `folder`, else the shipped config of that name."""
    if (folder / name).is_file():
        return folder / name
    shipped, name = shipped_configs(), RENAMED_CONFIGS.get(str(name), name)
    if str(name) not in shipped:
        raise UserError(f"No config {folder / name}. Give a path, or one of: {', '.join(shipped)}.")
    return shipped[str(name)]


def read_layers(path: Path, depth: int = 0) -> list[tuple[Path, dict[str, Any]]]:
    """A file's settings, after those of each file that its `_BASE_` names."""
    if depth > _MAX_DEPTH:
        raise UserError(f"{path}: its _BASE_ files include each other.")
    try:
        settings = _read_yaml(path) or {}
    except (yaml.YAMLError, OSError, ValueError, RecursionError) as error:
        raise UserError(f"{path} cannot be read as plain YAML: {error}") from error
    if not isinstance(settings, dict):
        raise UserError(f"{path} is not a config: it should map keys such as MODEL to values.")
    bases = settings.pop("_BASE_", [])
    layers = []
    for base in bases if isinstance(bases, list) else [bases]:
        layers += read_layers(find_config(str(base), path.parent), depth + 1)
    return [*layers, (path, settings)]


def _read_yaml(path: Path) -> Any:
    """As `yaml.safe_load`, where aliases of aliases could fill the memory from a few lines."""
    loader = yaml.SafeLoader(path.read_bytes())
    if (root := loader.get_single_node()) is None:
        return None
    nodes = [root]
    for node in nodes:
        if isinstance(node, yaml.CollectionNode):
            nodes += (part[1] if isinstance(part, tuple) else part for part in node.value)
        if len(nodes) > _MAX_VALUES:
            raise UserError(f"{path} expands to more than {_MAX_VALUES:,} values.")
    return loader.construct_document(root)


def merge_file(cfg: CfgNode, name: str | Path) -> None:
    merge_layers(cfg, read_layers(find_config(name)))


def merge_layers(cfg: CfgNode, layers: Sequence[tuple[Path, Mapping[str, Any]]]) -> None:
    for path, settings in layers:
        if any(map(is_retired, stated_keys(settings))):
            note_retired(str(path))
        merge(cfg, settings, str(path))
        _note_solver_keys(cfg, settings, "PASSES" in settings.get("SOLVER", {}).get("SCALE", ()))


def merge_options(cfg: CfgNode, options: Sequence[str]) -> None:
    """Apply `KEY VALUE ...` from a command line."""
    for key, value in option_pairs(options):
        if is_retired(key):
            raise UserError(f"{key} belonged to an earlier `best`, and is gone. {UPGRADE_STEP}")
        settings: Any = value
        for part in reversed(key.split(".")):
            settings = {part: settings}
        merge(cfg, settings, "The command line")
        _note_solver_keys(cfg, settings, is_recipe=False)


def stated_keys(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """The dotted name of each value in nested `settings`."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from stated_keys(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}"


def stated_value(key: str, name: str | Path | None, options: Sequence[str], default: Any) -> Any:
    """What a file, and then `options`, set one key to, before there is a config to hold it."""
    found = default
    for path, settings in read_layers(find_config(name)) if name else ():
        if key in stated_keys(settings):
            value = reduce(getitem, key.split("."), settings)
            found = _checked(key, default, value, str(path))
    for _, text in filter(lambda pair: pair[0] == key, option_pairs(options)):
        found = _checked(key, default, text, "The command line")
    return found


def _note_solver_keys(cfg: CfgNode, settings: Mapping[str, Any], is_recipe: bool) -> None:
    """Tell `fit_schedule` what it may scale: only the values of a file that sets `PASSES`."""
    solver, keys = cfg.SOLVER, set(settings.get("SOLVER", ()))
    kept = set(solver.SCALE.KEEP)
    solver.SCALE.KEEP = sorted(kept - keys if is_recipe else kept | keys)
    if is_recipe and "STEPS" in keys:
        solver.EPOCHS = solver.EPOCHS if "EPOCHS" in keys else 0.0
        solver.SCALE.FULL_ITER, solver.SCALE.FULL_EPOCHS = solver.MAX_ITER, solver.EPOCHS
    if solver.EPOCHS and {"EPOCHS", "MAX_ITER"} <= set(solver.SCALE.KEEP):
        raise UserError("SOLVER.EPOCHS and SOLVER.MAX_ITER both set the length. Give one of them.")


def merge(
    node: CfgNode,
    settings: Mapping[str, Any],
    origin: str,
    skip_unknown: bool = False,
    prefix: str = "",
) -> None:
    """Set nested `settings` in `node`. `origin` names their source in messages."""
    for key, value in settings.items():
        if key not in node:
            if skip_unknown or is_retired(f"{prefix}{key}"):
                continue
            close = difflib.get_close_matches(str(key).upper(), list(node), n=1)
            hint = f" Did you mean {prefix}{close[0]}?" if close else ""
            raise UnknownKeyError(f"{origin} sets an unknown key, {prefix}{key}.{hint}")
        if isinstance(node[key], CfgNode) and isinstance(value, Mapping):
            merge(node[key], value, origin, skip_unknown, f"{prefix}{key}.")
            continue
        node[key] = _checked(f"{prefix}{key}", node[key], value, origin)


def _checked(key: str, default: Any, value: Any, origin: str) -> Any:
    try:
        return _like(default, value)
    except (TypeError, OverflowError):
        wanted = "keys" if isinstance(default, CfgNode) else f"a value like {default!r}"
        raise UserError(f"{origin} sets {key} to {value!r}; it takes {wanted}.") from None


def _like(default: Any, value: Any) -> Any:
    """`value` in the type of `default`. Text such as "(800,)" or "1e-3" is read as a literal."""
    if value in ("''", '""'):  # some shells cannot pass an empty word
        value = ""
    if isinstance(value, str) and not isinstance(default, str):
        with suppress(ValueError, SyntaxError):
            value = ast.literal_eval(value.title() if isinstance(default, bool) else value)
    if isinstance(default, list | tuple):
        if isinstance(value, str):  # names, whose quotes a shell has taken
            value = [name.strip() for name in value.strip("[]()").split(",") if name.strip()]
        items = value if isinstance(value, list | tuple) else [value]
        if default and type(default[0]) in (int, float):
            return type(default)(_number(item) for item in items)
        return type(default)(items)
    if type(default) is float:
        return float(_number(value))
    if default is None or type(value) is type(default):
        return value
    raise TypeError


def _number(value: Any) -> float:
    if type(value) not in (int, float):
        raise TypeError
    return value
