"""The papers' tables: their protocol, their quoted figures, and a few steps on the real labels."""

import json

import pytest
import torch
from fvcore.nn import FlopCountAnalysis

from fsdet.api.complexity import complexity
from fsdet.api.configuring import training_config
from fsdet.api.run_identity import deciding_options
from fsdet.api.sweep.configs import base_config, row_config
from fsdet.api.sweep.papers import Paper, departures, paper_files
from fsdet.api.sweep.request import Sweep
from fsdet.engine.solver import fit_schedule
from fsdet.report.paper_tables import Column, PaperTable
from fsdet.report.sweep_results import CellResult, SweepResults
from tests.tiny import TINY, fsdet, tiny_config
from tools.accuracy.stand_ins import stand_in
from tools.benchmark.stock import stock_model

AS_PUBLISHED = Sweep("", [])
FEW_STEPS = f"""--seeds 1 {TINY} MODEL.RESNETS.DEPTH 50 SOLVER.MAX_ITER 1 SOLVER.IMS_PER_BATCH 2
    INPUT.MIN_SIZE_TRAIN 64 INPUT.MIN_SIZE_TEST 64"""


@pytest.fixture
def empty_lists(tmp_path, monkeypatch):
    for name in ("dior", "nwpuv2"):
        (tmp_path / "shot-lists" / name).mkdir(parents=True)
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))


@pytest.mark.parametrize("name", paper_files())
def test_rows_differ_and_quoted_figures_fill_their_columns(name, empty_lists):
    paper = Paper.load(name)
    for benchmark in paper.benchmarks:
        sweep = paper.sweep(benchmark, AS_PUBLISHED)
        sweep.check()
        base, is_fine_tuning = base_config(sweep), name.startswith("hald")
        configs = {row_config(sweep, base, row, is_fine_tuning).dump() for row in sweep.rows}
        assert len(configs) == len(sweep.rows)
        columns = [c for c in paper.columns(benchmark, paper.shots) if c.measure != "step_ms"]
        for rows in paper.published.get(benchmark, {}).values():
            assert {row.name for row in sweep.rows} <= rows.keys()
            assert {len(values) for values in rows.values()} == {len(columns)}


@pytest.mark.parametrize(
    ("name", "benchmark", "shipped"),
    [
        ("hald-table2", "dior", "dior/hald"),
        ("hald-table3", "nwpu", "nwpu/hald"),
        ("fgo2d-table2", "mar20", "mar20/fgo2d"),
    ],
)
def test_the_papers_own_row_is_the_benchmarks_config(name, benchmark, shipped, empty_lists):
    sweep = Paper.load(name).sweep(benchmark, AS_PUBLISHED)
    ours = row_config(sweep, base_config(sweep), sweep.rows[-1], sweep.is_fine_tuning)
    configs = [ours, training_config(shipped)]
    for cfg in configs:
        fit_schedule(cfg, images=200, parameters=60_000_000)
        del cfg.DATALOADER["FILTER_EMPTY_ANNOTATIONS"]  # no image of shots is empty
        del cfg.SOLVER.CLIP_GRADIENTS["CLIP_VALUE"]  # clipping is off
    assert deciding_options(configs[0]) == deciding_options(configs[1])


@pytest.mark.parametrize(
    ("benchmark", "asked", "images", "is_the_papers"),
    [
        ("dior", {}, 23_463, True),
        ("dior", {"data": "dior", "options": ["MODEL.DEVICE", "cpu"], "splits": [1]}, 23_463, True),
        ("dior", {}, 23_000, False),
        ("dior", {"options": ["SOLVER.MAX_ITER", "2"]}, 23_463, False),
        ("dior", {"models": ["mine.pth"]}, 23_463, False),
        ("dior", {"test_subset": "val"}, 23_463, False),
        ("nwpu", {"data": "chips"}, 1_172, False),
        ("fair1m", {}, 24_625, False),
    ],
)
def test_the_papers_figure_stands_beside_ours_only_under_its_protocol(
    benchmark, asked, images, is_the_papers
):
    paper = Paper.load("hald-table2")
    ap = {"base": 1.0, "novel": 2.0, "all": 3.0}
    cells = [CellResult("HALD-FSOD", "1", 10, 0, ap=ap)]
    results = SweepResults(cells, {"1": ["ship"]}, "voc07", "published lists", [], "")
    differs = departures(benchmark, Sweep(**{"data": "", "methods": []} | asked), images)
    (table,) = PaperTable(
        "T", paper.columns("dior", [10]), ["HALD-FSOD"], results, {}, paper.figures("dior"), differs
    ).ours()
    assert table.rows[-1][1:] == ["1.0", "2.0", "3.0"]
    assert (["HALD-FSOD (paper)", "70.30", "35.40", "61.56"] in table.rows) == is_the_papers
    assert len(table.rows) == (9 if is_the_papers else 1)
    assert any("Not comparable" in note for note in table.notes) != is_the_papers


def test_quoted_classes_are_in_the_benchmarks_order():
    fair1m = Paper.load("fgo2d-table1").figures("fair1m")["1"]["FGO²D"]
    assert fair1m[Column(None, "classes", "Truck Tractor")] == 1.48
    assert fair1m[Column(None, "all")] == 46.44


def test_flops_are_fvcores_count_of_stock_detectron2():
    cfg = tiny_config("r50", "MODEL.RPN.POST_NMS_TOPK_TEST 10")
    stock = stock_model(cfg).eval()
    image = torch.zeros(1, 3, 64, 64)
    counts = [FlopCountAnalysis(stock.backbone, image)]
    counts += [
        FlopCountAnalysis(stock.proposal_generator.rpn_head, ([*stock.backbone(image).values()],))
    ]
    counts += [FlopCountAnalysis(stock.roi_heads.box_head, torch.zeros(10, 16, 7, 7))]
    theirs = sum(c.by_operator()["conv"] + c.by_operator()["linear"] for c in counts)
    ours = complexity(cfg, side=64, proposals=10)
    assert ours.gflops * 1e9 == pytest.approx(theirs, rel=0.01)
    assert ours.parameters * 1e6 == pytest.approx(sum(p.numel() for p in stock.parameters()))


def test_halds_table_on_diors_labels_and_published_lists(
    real_data, unpacked, tmp_path, monkeypatch, capsys
):
    (tmp_path / "shot-lists").symlink_to(real_data / "shot-lists")
    lists = real_data / "shot-lists" / "dior" / "benchmark_3shot"
    stand_in(unpacked("dior-labels") / "DIOR", tmp_path / "DIOR", 4, lists)
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    out = tmp_path / "out"
    assert fsdet(f"sweep --paper hald-table2 --splits 2 --shots 3 --out {out} {FEW_STEPS}") == 0
    printed = capsys.readouterr().out
    assert "split 2" in printed and "are the published lists" in printed
    assert "69.50" not in printed and "69.50" in (out / "hald-table2/published.md").read_text()
    (shots,) = out.glob("cells/*/shots.json")
    assert len({shot["class"] for shot in json.loads(shots.read_bytes())["shots"]}) == 20


def test_fgo2ds_table_on_mar20s_labels(unpacked, tmp_path, monkeypatch, capsys):
    stand_in(unpacked("mar20-labels") / "MAR20", tmp_path / "MAR20", 6)
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    assert fsdet(f"sweep --paper fgo2d-table2 --out {tmp_path / 'out'} {FEW_STEPS}") == 0
    printed = capsys.readouterr().out
    assert "| A20 " in printed and "| mAP " in printed and "85.05" not in printed
