"""Statistics against SciPy's tests, and text that stays text."""

import csv
import random
from dataclasses import replace

import pytest
from scipy import stats

from fsdet.report.markup import Table
from fsdet.report.sweep_files import save_sweep
from fsdet.report.sweep_results import ALL_SPLITS, CellResult, SweepResults, ap_of
from fsdet.report.sweep_tables import sweep_tables

NOVEL = ap_of("novel")


def made_up(seeds, rows=("a", "b")):
    rng = random.Random(seeds)
    cells = [
        CellResult(
            row, split, 5, seed, ap={group: 100 * rng.random() for group in ("novel", "all")}
        )
        for split in "12"
        for seed in range(seeds)
        for row in rows
    ]
    return SweepResults(cells, {"1": ["x"], "2": ["y"]}, "voc07", "drawn", [], "")


def values(results, row, split):
    return [cell.ap["novel"] for cell in results.cells if (cell.row, cell.split) == (row, split)]


@pytest.mark.parametrize("seeds", [2, 3, 5, 30])
def test_intervals_are_students_and_differences_are_paired(seeds):
    results = made_up(seeds)
    a, b = values(results, "a", "1"), values(results, "b", "1")
    both = [(x + y) / 2 for x, y in zip(a, values(results, "a", "2"), strict=True)]
    shuffled = replace(results, cells=random.Random(0).sample(results.cells, len(results.cells)))
    for ours, theirs in (
        (shuffled.spread("a", "1", 5, NOVEL), stats.ttest_1samp(a, 0)),
        (shuffled.difference("b", "a", "1", 5, NOVEL), stats.ttest_rel(b, a)),
        (shuffled.spread("a", ALL_SPLITS, 5, NOVEL), stats.ttest_1samp(both, 0)),
    ):
        interval = (ours.mean - ours.margin, ours.mean + ours.margin)
        assert interval == pytest.approx(tuple(theirs.confidence_interval(0.95)))
    assert results.spread("a", "1", 5, NOVEL).deviation == pytest.approx(stats.tstd(a))


def test_a_failed_cell_takes_every_mean_that_it_is_part_of():
    results = made_up(5)
    results.cells[1] = CellResult("b", "1", 5, 0, failure="It diverged.")
    lost = [results.spread("b", split, 5, NOVEL) for split in ("1", ALL_SPLITS)]
    lost.append(results.difference("b", "a", "1", 5, NOVEL))
    assert {(spread.mean, spread.failed, spread.runs) for spread in lost} == {(None, 1, 5)}
    assert results.spread("b", "2", 5, NOVEL).mean and results.spread("a", "1", 5, NOVEL).mean
    *tables, failures = sweep_tables(results)
    assert all("Shots were drawn" in table.latex() for table in tables)
    assert "failed (1 of 5)" in tables[0].rows[1] and failures.rows[0][-1] == "It diverged."


def test_names_stay_text(tmp_path):
    name = r"=1+1 | \input{x} <b>$\bad$ [a](b) tfa_fc _"
    save_sweep(made_up(2, [name, "b"]), tmp_path)
    with (tmp_path / "cells.csv").open(encoding="utf-8-sig") as stream:
        assert next(csv.DictReader(stream))["method"] == f"'{name}"
    table = Table("T", ["h"], [[name]])
    assert r"=1+1 \| \\input{x} \<b\>\$\\bad\$ [a]\(b) tfa_fc \_" in table.markdown()
    assert r"\textbackslash{}input\{x\} \textless{}b\textgreater{}\$" in table.latex()
