"""A sweep's splits: the novel classes and the base model of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fvcore.common.config import CfgNode

from fsdet.api.configuring import asks_for_oriented
from fsdet.api.sweep.configs import base_config
from fsdet.api.sweep.request import Sweep
from fsdet.checkpoint.model_file import ModelFile, new_classes
from fsdet.data.benchmarks import BENCHMARKS
from fsdet.data.loading import load_dataset
from fsdet.data.names import class_key, resolve_names
from fsdet.data.records import Dataset
from fsdet.data.registered import parse_name
from fsdet.errors import UserError


@dataclass(frozen=True)
class Split:
    name: str
    novel: tuple[str, ...]
    config: CfgNode  # the base model's
    model: Path | None  # None where the sweep has to train it, or needs none
    trained_on: tuple[str, ...] = ()


def read_splits(sweep: Sweep) -> tuple[Dataset, Dataset, list[Split]]:
    """The training set, the scoring set and the splits."""
    models = [replace(ModelFile.load(path), weights={}) for path in sweep.models]
    config = models[0].config if models else base_config(sweep)
    for model in models:
        model.card().check_boxes(sweep.boxes or config.MODEL.BOXES)
    training, test = _read_data(sweep, config)
    if not models:
        file, options = (sweep.base.config_file, sweep.base.options) if sweep.base else (None, ())
        if asks_for_oriented(training, sweep.boxes, file, [*sweep.options, *options]):
            return read_splits(replace(sweep, boxes="oriented"))
    if not sweep.has_base:
        return training, test, [Split("1", training.classes, config, None)]

    names = list(map(str, sweep.splits or range(1, len(sweep.novel or models or [0]) + 1)))
    asked = _benchmark_splits(sweep, training) if sweep.splits else sweep.novel
    novel = [resolve_names(classes, training.classes, training.source) for classes in asked]
    if not models:
        if sweep.shots and not (novel and all(novel)):
            raise UserError("Say which classes base training leaves out: --novel or --splits.")
        pairs = zip(names, novel or [()], strict=True)
        return training, test, [Split(name, classes, config, None) for name, classes in pairs]
    splits = []
    for index, (name, model) in enumerate(zip(names, models, strict=True)):
        taught = (*model.novel, *new_classes(model, training.classes))
        if novel and _keys(novel[index]) != _keys(taught):
            raise UserError(
                f"Split {name} has the novel classes {', '.join(novel[index])}, but those of "
                f"{model.name} are {', '.join(taught) or 'none'}. Give that split's base model."
            )
        splits.append(Split(name, taught, model.config, Path(model.name), model.trained_on))
    return training, test, splits


def _read_data(sweep: Sweep, cfg: CfgNode) -> tuple[Dataset, Dataset]:
    name = None if Path(sweep.data).exists() else parse_name(sweep.data)
    if name and (name.subset or name.part or name.shots):
        raise UserError(
            f"A sweep takes the benchmark's name alone, not {sweep.data}. "
            "Choose the rest with --subset, --test-subset, --splits and --shots."
        )
    how = {**sweep.reading, "boxes": cfg.MODEL.BOXES}
    training = load_dataset(sweep.data, "train", subset=sweep.subset, **how)
    test = load_dataset(sweep.test_data or sweep.data, "eval", subset=sweep.test_subset, **how)
    if test.coverage == "partial":
        raise UserError(
            f"{test.source} counts as partly labelled, which gives no AP. "
            "If every object has a label, pass --coverage complete."
        )
    return training, test


def _benchmark_splits(sweep: Sweep, dataset: Dataset) -> list[tuple[str, ...]]:
    splits = BENCHMARKS[benchmark_of(dataset)].splits
    if wrong := [number for number in sweep.splits if not 1 <= number <= len(splits)]:
        raise UserError(f"{sweep.data} has splits 1 to {len(splits)}, and no split {wrong[0]}.")
    return [splits[number - 1] for number in sweep.splits]


def benchmark_of(dataset: Dataset) -> str:
    """The name of the first benchmark that has just these classes."""
    for name, benchmark in BENCHMARKS.items():
        if _keys(benchmark.classes) == _keys(dataset.classes):
            return name
    raise UserError(
        f"The classes of {dataset.source} are not a benchmark's, so it has no numbered splits. "
        "Pass --novel A,B once for each split."
    )


def _keys(names: Sequence[str]) -> set[str]:
    return set(map(class_key, names))
