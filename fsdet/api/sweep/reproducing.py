"""Run one of the papers' tables, and print it in the paper's shape."""

from dataclasses import replace
from pathlib import Path

from fsdet.api.complexity import complexity
from fsdet.api.sweep.configs import base_config, row_config
from fsdet.api.sweep.folder import check_folder, claim
from fsdet.api.sweep.papers import Paper, departures
from fsdet.api.sweep.planning import Plan
from fsdet.api.sweep.request import Sweep
from fsdet.api.sweep.running import run_plan
from fsdet.api.sweep.splits import benchmark_of
from fsdet.api.sweep.workers import Workers
from fsdet.checkpoint.model_file import set_classes
from fsdet.data.benchmarks import BENCHMARKS
from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from fsdet.report.markup import Table
from fsdet.report.paper_tables import Column, Figures, PaperTable
from fsdet.report.sweep_files import save_tables
from fsdet.report.sweep_results import SweepResults


def reproduce(
    name: str,
    asked: Sweep,
    out: Path,
    workers: Workers | None = None,
    *,
    keep_models: bool = False,
    overwrite: bool = False,
) -> list[SweepResults]:
    """Write the table to `out / name`. Tables in one `out` share base models and cells.

    `asked` holds what is to differ from the paper. Its `data` may be empty.
    """
    paper, workers = Paper.load(name), workers or Workers()
    if asked.methods or asked.vary or asked.novel:
        raise UserError("--paper chooses the rows and splits: drop --config-file, --vary, --novel.")
    if asked.shots and not paper.shots:
        raise UserError(f"{paper.title} has no shots. Leave --shots out.")
    workers.check()
    sweeps = {one: paper.sweep(one, asked) for one in _benchmarks(paper, asked)}
    check_folder(out, overwrite)
    plans = {one: Plan(sweep, out) for one, sweep in sweeps.items() if paper.needs_training}
    with claim(out):
        ours: list[Table] = []
        quoted: list[Table] = []
        everything = []
        for benchmark, sweep in sweeps.items():
            results = images = None
            if plan := plans.get(benchmark):
                results = run_plan(plan, out / name / benchmark, workers, keep_models, overwrite)
                images = len(plan.training.records) + len(plan.test.records)
                everything.append(results)
            table = PaperTable(
                f"{paper.title}: {sweep.data}",
                paper.columns(benchmark, list(sweep.shots)),
                [row.name for row in sweep.rows],
                results,
                _costs(paper, benchmark, sweep),
                paper.figures(benchmark),
                departures(benchmark, asked, images),
            )
            ours += table.ours()
            quoted += replace(table, title=f"{paper.title}: {benchmark}").quoted()
        save_tables(ours, out / name / "tables")
        if quoted:
            save_tables(quoted, out / name / "published")
    return everything


def _benchmarks(paper: Paper, asked: Sweep) -> list[str]:
    """All of the paper's, or the one whose classes the user's data has."""
    if not asked.data:
        if len(paper.benchmarks) > 1 and (
            asked.models or asked.shot_list or any(asked.reading.values())
        ):
            raise UserError(
                f"Say which benchmark that is for: --data {' or '.join(paper.benchmarks)}."
            )
        return paper.benchmarks
    name = asked.data
    if name not in paper.benchmarks:
        name = benchmark_of(load_dataset(asked.data, "inspect", **asked.reading))
    if name not in paper.benchmarks:
        raise UserError(f"{paper.title} is on {' and '.join(paper.benchmarks)}, not on {name}.")
    return [name]


def _costs(paper: Paper, benchmark: str, sweep: Sweep) -> Figures:
    """Each row's parameters and FLOPs, where the table has them."""
    if "parameters" not in paper.measures:
        return {}
    base, costs = base_config(sweep), {}
    is_fine_tuning = sweep.is_fine_tuning or not paper.needs_training
    for row in sweep.rows:
        cfg = row_config(sweep, base, row, is_fine_tuning)
        # Unequal counts, so that there is a tail for CBC to work on.
        classes = BENCHMARKS[benchmark].classes
        set_classes(cfg, {name: 1 + index for index, name in enumerate(classes)}, ())
        if "gflops" in paper.measures:
            measured = complexity(cfg)._asdict()
        else:
            measured = {"parameters": complexity(cfg, side=64, proposals=1).parameters}
        costs[row.name] = {Column(None, measure): value for measure, value in measured.items()}
    return costs
