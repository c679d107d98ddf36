"""The papers' tables as sweeps, and whether a sweep's data and protocol are the paper's."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import yaml

from fsdet.api.sweep.request import Recipe, Sweep
from fsdet.config.extensions import imported_modules
from fsdet.config.loading import SHIPPED
from fsdet.data.benchmarks import BENCHMARKS, FAIR1M_UNSCORED
from fsdet.data.registered import datasets_root
from fsdet.errors import UserError
from fsdet.report.paper_tables import Column, Figures

# Keys that change where and how fast a run goes, and not its result.
_HARMLESS = ("MODEL.DEVICE", "CACHE.", "DATALOADER.NUM_WORKERS", "SOLVER.CHECKPOINT_")


class _Protocol(NamedTuple):
    base_config: str
    images: int | None  # for training and test together; None where the paper's cannot be had


_PROTOCOLS = {
    "dior": _Protocol("dior/base", 23_463),
    "nwpu": _Protocol("nwpu/base", 1_172),
    "mar20": _Protocol("mar20/baseline", 3_842),
    "fair1m": _Protocol("fair1m/baseline", None),
}


@dataclass(frozen=True)
class Paper:
    """One table or figure, as its file in configs/papers gives it."""

    title: str
    benchmarks: list[str]
    rows: dict[str, str]  # the rows that are run: a config file, KEY VALUE pairs, or both
    splits: list[int] = field(default_factory=list)
    shots: list[int] = field(default_factory=list)
    vary: dict[str, list[float]] = field(default_factory=dict)
    measures: list[str] = field(default_factory=lambda: ["base", "novel", "all"])
    published: dict[str, dict[int, dict[str, list[float]]]] = field(default_factory=dict)

    @classmethod
    def load(cls, name: str) -> Self:
        if name not in (files := paper_files()):
            raise UserError(f"There is no table {name!r}. Choose from: {', '.join(files)}.")
        return cls(**yaml.safe_load(files[name].read_bytes()))

    @property
    def needs_training(self) -> bool:
        return self.measures != ["parameters"]

    def sweep(self, benchmark: str, asked: Sweep) -> Sweep:
        """The paper's sweep on a benchmark, but for what the user has `asked` otherwise."""
        data, lists = asked.data or benchmark, BENCHMARKS[benchmark].shot_lists
        is_papers_base = not (asked.models or asked.base)
        sweep = replace(
            asked,
            data=data,
            methods=[_recipe(name, text.split()) for name, text in self.rows.items()],
            splits=asked.splits or self.splits,
            shots=asked.shots or self.shots,
            vary={key: list(map(str, values)) for key, values in self.vary.items()},
            base=Recipe(_PROTOCOLS[benchmark].base_config) if is_papers_base else asked.base,
        )
        if self.shots and is_papers_base:  # the whole schedule, as in dior/hald
            sweep = replace(sweep, options=("SOLVER.SCALE.PASSES", "0", *asked.options))
        if self.shots and lists and data == benchmark and not asked.shot_list:
            folder = datasets_root() / "shot-lists" / lists
            if not folder.is_dir():
                raise UserError(
                    f"{self.title} takes the published shot lists. Put them in {folder}."
                )
            sweep = replace(sweep, shot_list=folder)
        return sweep

    def columns(self, benchmark: str, shots: list[int]) -> list[Column]:
        scored = [name for name in BENCHMARKS[benchmark].classes if name not in FAIR1M_UNSCORED]
        counts: list[int | None] = [*shots] or [None]
        return [
            Column(count, measure, name)
            for count in counts
            for measure in self.measures
            for name in (scored if measure == "classes" else [""])
        ]

    def figures(self, benchmark: str) -> dict[str, Figures]:
        """What the paper prints, by split."""
        columns = self.columns(benchmark, self.shots)
        return {
            str(split): {
                row: dict(zip(columns, values, strict=False)) for row, values in rows.items()
            }
            for split, rows in self.published.get(benchmark, {}).items()
        }


def _recipe(name: str, words: list[str]) -> Recipe:
    has_file = len(words) % 2
    return Recipe(words[0] if has_file else None, tuple(words[has_file:]), name)


def paper_files() -> dict[str, Path]:
    files = sorted((SHIPPED / "papers").glob("*/*.yaml"))
    return {f"{path.parent.name}-{path.stem}": path for path in files}


def departures(benchmark: str, asked: Sweep, images: int | None) -> list[str]:
    """How a sweep on that many images differs from the paper. `asked` is the user's part."""
    expected, found = _PROTOCOLS[benchmark].images, []
    if expected is None:
        found.append("the paper scores on test labels that are not public")
    elif images not in (None, expected):
        found.append(f"the data has {images:,} images, and the paper's {expected:,}")
    chosen = {
        "--data": asked.data not in ("", benchmark),
        "--model": asked.models,
        "--base-config": asked.base,
        "--splits": asked.splits and benchmark in ("mar20", "fair1m"),
        "--shot-list": asked.shot_list,
        "--subset": asked.subset,
        "--test-subset": asked.test_subset,
        "--test-data": asked.test_data,
        "how the labels are read": any(asked.reading.values()),
        "--boxes": asked.boxes not in (None, BENCHMARKS[benchmark].boxes),
        "--metric": asked.metric != "voc07",
        "--import": imported_modules(),
    }
    changed = [flag for flag, is_chosen in chosen.items() if is_chosen]
    changed += [key for key in asked.options[::2] if not key.startswith(_HARMLESS)]
    if changed:
        more = f" and {len(changed) - 4} more" if len(changed) > 4 else ""
        found.append(f"the command sets {', '.join(changed[:4])}{more}")
    return found
