"""What a sweep is asked to run, as plain values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from fsdet.data.records import BoxKindName
from fsdet.errors import UserError
from fsdet.evaluation.metrics import MetricName, metric_named
from fsdet.report.sweep_results import BASE_ROW

MAX_CELLS = 10_000


@dataclass(frozen=True)
class Recipe:
    """A config file, if any, and KEY VALUE pairs over it."""

    config_file: str | None
    options: tuple[str, ...] = ()
    name: str = ""

    @property
    def title(self) -> str:
        file = (self.config_file or "").removesuffix(".yaml")
        file = Path(file).name if file != self.config_file else file
        return self.name or " ".join(filter(None, [file, *_settings(self.options)]))


@dataclass(frozen=True)
class Sweep:
    data: str
    methods: Sequence[Recipe]
    models: Sequence[Path] = ()  # a base model for each split
    base: Recipe | None = None  # or how to train them; without shots, what each cell starts from
    splits: Sequence[int] = ()  # a benchmark's
    novel: Sequence[Sequence[str]] = ()  # or the novel classes of each split
    shots: Sequence[int] = ()  # without any, a cell trains on every label
    shot_list: Path | None = None
    seeds: int = 5
    vary: Mapping[str, Sequence[str]] = field(default_factory=dict)  # values by config key
    options: Sequence[str] = ()  # for every training, also the base model's
    subset: str | None = None
    test_subset: str | None = None
    test_data: str | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)  # more keywords of `load_dataset`
    boxes: BoxKindName | None = None
    metric: MetricName = "voc07"

    @property
    def has_base(self) -> bool:
        """Without one, every row is of `best`, which needs none."""
        return bool(self.models or self.base)

    @property
    def is_fine_tuning(self) -> bool:
        return self.has_base and bool(self.shots or self.models)

    @property
    def rows(self) -> list[Recipe]:
        """Each method at each point of the grid."""
        rows = []
        for method, values in product(self.methods, product(*self.vary.values())):
            point = [word for pair in zip(self.vary, values, strict=True) for word in pair]
            name = " ".join(filter(None, [method.title, *_settings(point)]))
            rows.append(Recipe(method.config_file, (*method.options, *point), name))
        return rows

    def check(self) -> None:
        metric_named(self.metric)
        if not self.data:
            raise UserError("Name the labels with --data, or a paper's table with --paper.")
        if self.models and self.base:
            raise UserError("Give either a base model with --model, or --base-config.")
        if not self.has_base and (self.splits or self.novel):
            raise UserError(
                "--splits and --novel say what a base model leaves out. Give one with --model or "
                "--base-config, or leave them out to teach every class."
            )
        if not self.methods:
            raise UserError("Name the methods with --config-file.")
        if self.splits and self.novel:
            raise UserError("Give the novel classes with --splits or with --novel, not both.")
        if self.seeds < 1:
            raise UserError(f"--seeds counts the runs of each row: at least 1, not {self.seeds}.")
        if self.shot_list and not self.shots:
            raise UserError("--shot-list needs --shots, to say which of the lists to take.")
        for flag, values in (("--shots", self.shots), ("--splits", self.splits)):
            if len(set(values)) < len(values):
                raise UserError(f"{flag} has a number twice.")
        splits = len(self.splits or self.novel or self.models) or 1
        if self.models and len(self.models) != splits:
            raise UserError(f"{splits} splits need a --model each, not {len(self.models)} in all.")
        count = len(self.methods) * splits * max(1, len(self.shots)) * self.seeds
        for choices in self.vary.values():
            count *= len(choices)
        if not 0 < count <= MAX_CELLS:
            raise UserError(f"That makes {count:,} cells. A sweep has from 1 to {MAX_CELLS:,}.")
        names = [BASE_ROW, "", *(row.name for row in self.rows)]
        for name in names:
            if names.count(name) > 1:
                raise UserError(f"{name!r} does not tell a row apart. Name it, as in NAME=CONFIG.")


def _settings(options: Sequence[str]) -> list[str]:
    return [
        f"{re.sub(r'^(MODEL|SOLVER|INPUT)[.]', '', key)}={value}"
        for key, value in zip(options[::2], options[1::2], strict=False)
    ]
