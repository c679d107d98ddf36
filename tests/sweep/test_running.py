"""Whole sweeps of a tiny model, held to `adapt` and `eval` run one cell at a time."""

import json
import shutil

import pytest

from fsdet.api import training
from fsdet.api.detector import Detector
from fsdet.api.sweep import detecting, planning, runs
from fsdet.api.sweep.detecting import Detection
from fsdet.api.sweep.folder import check_folder, claim
from fsdet.checkpoint.model_file import ModelFile
from fsdet.cli.main import main
from fsdet.data.loading import load_dataset
from fsdet.modeling.meta_arch import FewShotRCNN
from fsdet.modeling.rpn import SparseRPN
from tests.tiny import TINY, fsdet, same_weights

SHORT = "SOLVER.MAX_ITER 2 SOLVER.IMS_PER_BATCH 2 TEST.MIN_SCORE 0.1"
METHODS = "--config-file tfa_fc tfa_cos hald"


def cells_of(out):
    return json.loads((out / "results.json").read_bytes())["cells"]


def figures(out):
    return [
        (cell["row"], cell["seed"], cell["classes"], cell["false_alarms"]) for cell in cells_of(out)
    ]


def count_calls(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


@pytest.fixture(scope="module")
def base_model(base_model, tmp_path_factory):
    """The tiny model with a flat classifier, so that it detects much and hits by chance."""
    model, path = ModelFile.load(base_model), tmp_path_factory.mktemp("eager") / "model.pth"
    for name in ("weight", "bias"):
        model.weights[f"roi_heads.box_predictor.cls_score.{name}"].mul_(0.01)
    model.config.MODEL.ROI_HEADS.SCORE_THRESH_TEST = 0.0
    model.save(path)
    return path


@pytest.fixture(scope="module")
def command(base_model, scenes):
    return f"sweep --model {base_model} --data {scenes} {METHODS} --shots 1 --seeds 2 {SHORT}"


@pytest.fixture(scope="module")
def finished(command, tmp_path_factory):
    """A sweep's folder, and each cell's detections."""
    out, found, read = tmp_path_factory.mktemp("sweep"), {}, Detection.read
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Detection, "read", lambda *a: found.setdefault(a[1].folder, read(*a)))
        assert fsdet(f"{command} --out {out} --keep-models") == 0
    return out, found


def test_a_cell_is_what_adapt_and_eval_give(finished, base_model, scenes, tmp_path):
    out, found = finished
    alone = f"adapt --model {base_model} --data {scenes} --shots 1 --seed 1 --out {tmp_path}"
    assert fsdet(f"{alone} --config-file hald {SHORT}") == 0
    cells, test = cells_of(out), load_dataset(scenes, "eval")
    assert (cells[-1]["row"], cells[-1]["seed"], len(cells)) == ("hald", 1, 7)
    assert same_weights(out / cells[-1]["folder"] / "model.pth", tmp_path / "model.pth")
    assert len({cell["ap"]["all"] for cell in cells}) > 2
    for cell in cells:
        folder = out / cell["folder"]
        detector = Detector.load(folder / "model.pth" if cell["shots"] else base_model)
        expected = detector.detect_dataset(test)
        assert len(expected) and list(found[folder].rows()) == list(expected.rows())
        scores = detector.score(expected, test)
        assert cell["classes"] == scores.classes and cell["ap"]["novel"] == scores.novel_ap50
        assert cell["false_alarms"]["all"] == scores.tally().false_alarms_per_image


def test_a_cell_names_the_model_that_it_started_from(finished, base_model):
    folder = finished[0] / cells_of(finished[0])[-1]["folder"]
    assert base_model.name == ModelFile.load(folder / "model.pth").config.MODEL.WEIGHTS
    assert f"boxes, from {base_model};" in (folder / "log.txt").read_text()


def test_a_killed_sweep_goes_on(command, finished, tmp_path, monkeypatch):
    def die_at(owner, name, call):
        function, calls = getattr(owner, name), []

        def dying(*arguments, **options):
            calls.append(name)
            if len(calls) == call:
                raise KeyboardInterrupt
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, dying)
        return calls

    monkeypatch.setattr(detecting, "BLOCK", 4)
    trainings, images = die_at(runs, "adapt", 3), die_at(detecting.Ensemble, "__call__", 5)
    assert [fsdet(f"{command} --out {tmp_path}") for _ in range(3)] == [130, 130, 0]
    assert (len(trainings), len(images)) == (6 + 1, 6 + 1)
    assert figures(tmp_path) == figures(finished[0])
    assert not [*tmp_path.rglob("model.pth"), *tmp_path.rglob("*.npz")]


def test_another_scoring_set_takes_one_pass_and_no_training(
    command, finished, tmp_path, monkeypatch
):
    out = shutil.copytree(finished[0], tmp_path / "moved")
    trainings = count_calls(monkeypatch, runs, "adapt")
    images = count_calls(monkeypatch, FewShotRCNN, "extract")
    assert fsdet(f"{command} --out {out}") == 0
    assert (len(trainings), len(images)) == (0, 0)
    assert fsdet(f"{command} --out {out} --test-subset trainval") == 0
    assert (len(trainings), len(images)) == (0, 24)
    assert "Training saw" in (out / "tables.md").read_text()


def test_workers_give_the_same_figures(command, finished, tmp_path):
    pytest.importorskip("submitit")
    shutil.copytree(finished[0], out := tmp_path / "out")
    for cell in cells_of(out)[-2:]:
        shutil.rmtree(out / cell["folder"])
    assert fsdet(f"{command} --out {out} --jobs 2") == 0
    assert len(list(out.glob("jobs/*/*log.out"))) == 2
    assert figures(out) == figures(finished[0])


def test_a_failed_cell_is_shown_and_spares_the_others(base_model, scenes, tmp_path, capsys):
    words = (
        f"sweep --model {base_model} --data {scenes} --shots 1 --seeds 1 --out {tmp_path} {SHORT}"
    )
    assert main([*words.split(), "--config-file", "hald", "wild=hald SOLVER.BASE_LR 1e30"]) == 2
    printed = capsys.readouterr()
    assert "failed (1 of 1)" in printed.out and "1 of 3 cells failed" in printed.err
    assert ["diverged" in (cell["failure"] or "") for cell in cells_of(tmp_path)] == [0, 0, 1]


def test_a_model_that_breaks_the_shared_pass_fails_alone(command, finished, tmp_path):
    shutil.copytree(finished[0], out := tmp_path / "out")
    for path in out.rglob("scores_*"):
        path.unlink()
    broken = ModelFile.load(path := out / cells_of(out)[3]["folder"] / "changes.pth")
    broken.weights["proposal_generator.rpn_head.conv.bias"].fill_(float("inf"))
    broken.save(path)
    assert fsdet(f"{command} --out {out}") == 2
    same = [ours == theirs for ours, theirs in zip(figures(out), figures(finished[0]), strict=True)]
    assert same == [index != 3 for index in range(7)]


def test_each_base_model_is_trained_once(scenes, base_model, tmp_path, monkeypatch):
    bases = count_calls(monkeypatch, training, "train")
    words = f"sweep --base-config small --data {scenes} --novel airplane --novel ship --shots 1"
    for methods in ("tfa_cos", "tfa_cos hald"):
        assert (
            fsdet(f"{words} --seeds 1 --out {tmp_path} --config-file {methods} {TINY} {SHORT}") == 0
        )
    held_out = {ModelFile.load(path).held_out for path in tmp_path.glob("bases/*/model.pth")}
    assert len(bases) == 2 and held_out == {("airplane",), ("ship",)}
    assert "Mean of the splits: paired differences" in (tmp_path / "tables.md").read_text()


def test_without_shots_a_cell_is_a_full_training(scenes, tmp_path):
    grid = "--config-file small --vary MODEL.CBC.ENABLED=False,True --seeds 2"
    out, options = tmp_path / "sweep", f"--data {scenes} {TINY} {SHORT}"
    assert fsdet(f"sweep --base-config small {grid} --out {out} {options}") == 0
    assert fsdet(f"train --out {tmp_path / 'alone'} {options} SEED 1 MODEL.CBC.ENABLED True") == 0
    last = cells_of(out)[-1]
    assert (last["row"], last["seed"]) == ("small CBC.ENABLED=True", 1)
    assert same_weights(out / last["folder"] / "model.pth", tmp_path / "alone" / "model.pth")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--shots 999", "too few objects"),
        ("--vary MODEL.AMEC.MARGIN=1,2", "Did you mean MODEL.AMECC"),
        ("--vary MODEL.AMECC.MARGIN=", "KEY=a,b"),
        ("--config-file hald", "does not tell a row apart"),
        ("--splits 1", "not a benchmark's"),
        ("--novel ship", "Give that split's base model"),
        ("--novel airplane --novel ship", "a --model each"),
        ("--seeds 100000", "cells"),
        ("--jobs 0", "at least 1"),
    ],
)
def test_a_mistake_stops_before_any_work(command, words, message, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(planning.Plan, "cells", None)
    assert fsdet(f"{command} {words} --out {tmp_path}") == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("tables.md", "mine", "exists"), ("sweep.json", '{"format": 2}', "Upgrade fsdet")],
)
def test_another_folder_is_refused(command, name, text, message, tmp_path, capsys):
    (tmp_path / name).write_text(text)
    assert fsdet(f"{command} --out {tmp_path}") == 2
    assert message in capsys.readouterr().err and (tmp_path / name).read_text() == text


def test_cells_share_the_features_of_their_shots(command, tmp_path, monkeypatch):
    images = count_calls(monkeypatch, FewShotRCNN, "extract")
    proposals = count_calls(monkeypatch, SparseRPN, "propose")
    assert fsdet(f"{command} --seeds 1 --out {tmp_path}") == 0
    seen = [inputs["image"].numpy().tobytes() for _, inputs in images]
    assert len(seen) == len(set(seen)) > 6
    # On each test image: once for the base model and both kinds of TFA, and once for HALD.
    assert sum(not rpn.training for rpn, _ in proposals) == 2 * 6


def test_heads_past_the_memory_budget_take_more_passes(command, finished, tmp_path, monkeypatch):
    shutil.copytree(finished[0], out := tmp_path / "out")
    for path in out.rglob("scores_*"):
        path.unlink()
    images = count_calls(monkeypatch, FewShotRCNN, "extract")
    assert fsdet(f"{command} --out {out} CACHE.MEMORY_GB 0.0002") == 0
    assert 6 < len(images) < 7 * 6 and figures(out) == figures(finished[0])


def test_a_sweep_killed_at_its_first_file_goes_on(tmp_path):
    for name in (".lock", ".sweep.json.partial"):
        (tmp_path / name).touch()
    check_folder(tmp_path, overwrite=False)
    with claim(tmp_path):
        assert {path.name for path in tmp_path.iterdir()} == {".lock", "sweep.json"}
