"""A whole sweep: base models, then cells, then one pass over the scoring images, then tables."""

import logging
import shutil
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from fsdet.api.sweep.detecting import Detection
from fsdet.api.sweep.folder import check_folder, claim
from fsdet.api.sweep.planning import Cell, Plan
from fsdet.api.sweep.request import Sweep
from fsdet.api.sweep.runs import Run, describe, train_runs
from fsdet.api.sweep.scoring import result_of, score_cell, scores_path, scoring_notes
from fsdet.api.sweep.workers import Workers
from fsdet.engine.run_folder import MODEL
from fsdet.report.sweep_files import save_sweep
from fsdet.report.sweep_results import SweepResults

log = logging.getLogger(__name__)


def run_sweep(
    sweep: Sweep,
    out: Path,
    workers: Workers | None = None,
    *,
    keep_models: bool = False,
    overwrite: bool = False,
) -> SweepResults:
    """Run the cells that `out` lacks, or all with `overwrite`, and write the tables there."""
    workers = workers or Workers()
    workers.check()
    check_folder(out, overwrite)
    plan = Plan(sweep, out)
    with claim(out):
        return run_plan(plan, out, workers, keep_models, overwrite)


def run_plan(
    plan: Plan, tables: Path, workers: Workers, keep_models: bool, overwrite: bool
) -> SweepResults:
    notes = _notes(plan)
    _train(plan, _distinct(plan.bases.values(), overwrite), workers)
    cells = plan.cells()
    runs = _distinct((cell.run for cell in cells), overwrite)
    unscored = [cell for cell in cells if cell.run and not scores_path(plan, cell).is_file()]
    log.info("%d of %d cells are left to run.", len(unscored), len(cells))
    _train(plan, runs if keep_models else _distinct(cell.run for cell in unscored), workers)
    _score(plan, unscored, workers)
    for run in runs if keep_models else ():
        if run.cfg and run.is_trained and not (run.folder / MODEL).is_file():
            run.load().save(run.folder / MODEL)
    results = SweepResults(
        cells=[result_of(plan, cell) for cell in cells],
        splits={split.name: list(split.novel) for split in plan.splits},
        metric=plan.sweep.metric,
        shots_from=_shots_from(plan.sweep),
        notes=notes + scoring_notes(plan, cells),
        source=plan.source,
        vary={key: list(values) for key, values in plan.sweep.vary.items()},
    )
    save_sweep(results, tables)
    return results


def _distinct(runs: Iterable[Run | None], overwrite: bool = False) -> list[Run]:
    """Rows that come to the same config share their runs."""
    distinct = list({run.folder: run for run in runs if run}.values())
    for run in distinct if overwrite else ():
        shutil.rmtree(run.folder, ignore_errors=True)
    return distinct


def _train(plan: Plan, runs: Sequence[Run], workers: Workers) -> None:
    for run in runs:
        run.forget_failure()
    runs = [run for run in runs if not run.is_trained]
    shares = workers.share(runs)
    tasks = [partial(train_runs, share, plan.out) for share in shares]

    def left() -> int:
        return sum(not run.is_trained and run.failure is None for run in runs)

    for share, cause in zip(shares, workers.run(tasks, plan.out, plan.source, left), strict=True):
        for run in share:
            if cause and not run.is_trained and run.failure is None:
                run.fail(cause)


def _score(plan: Plan, cells: Sequence[Cell], workers: Workers) -> None:
    runs = [run for run in _distinct(cell.run for cell in cells) if run.is_trained]
    cfg = next(iter(plan.configs.values()))
    detection = Detection(
        plan.test.records, plan.test_key, cfg.MODEL.DEVICE, cfg.CACHE.MEMORY_GB * 1e9
    )
    blocks = sorted({block for run in runs for block in detection.missing(run, detection.blocks)})
    tasks = [partial(detection.detect, runs, share) for share in workers.share(blocks)]

    def left() -> int:
        return len(detection.missing(runs[-1], blocks))

    causes = list(filter(None, workers.run(tasks, plan.out, plan.source, left)))
    for run in runs:
        if detection.missing(run, blocks):
            if causes and run.failure is None:
                run.fail(causes[0])
            continue
        try:
            for cell in cells:
                if cell.run and cell.run.folder == run.folder:
                    score_cell(plan, cell, detection)
            detection.discard(run)
        except Exception as error:
            run.fail(describe(error))


def _shots_from(sweep: Sweep) -> str:
    if not sweep.shots:
        return "every label"
    if sweep.shot_list is None:
        return "drawn"
    return "published lists" if sweep.shot_list.is_dir() else "saved list"


def _notes(plan: Plan) -> list[str]:
    notes = [
        f"Trained on {plan.training.source}. "
        f"Scored on {plan.test.source}: {len(plan.test.records):,} images."
    ]
    log.info(notes[0])
    if seen := plan.images_seen():
        notes.append(f"Training saw {seen:,} of the scoring images, so these figures are too high.")
    short = {
        f"{Path(problem.file).name} {problem.message}."
        for shots in plan.shots.values()
        for problem in shots.problems[len(plan.training.problems) :]
    }
    for note in (notes := notes + sorted(short))[1:]:
        log.warning(note)
    return notes
