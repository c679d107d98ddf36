"""`train_net.py` scores the model that it names, under the settings and split that it names."""

import json
import shutil
from pathlib import Path

import pytest

from fsdet.api.detector import Detector
from fsdet.api.experiment import run_experiment
from fsdet.checkpoint.model_file import ModelFile
from fsdet.checkpoint.surgery import randinit, remove
from fsdet.data.benchmarks import BENCHMARKS
from fsdet.errors import UserError
from tests.data.samples import write_image, write_voc
from tests.tiny import TINY, fsdet

BASE1, ALL1 = "nwpu_test_base1", "nwpu_test_all1"


def run(words="", **flags):
    options = f"{TINY.replace('MODEL.WEIGHTS random', '')} SOLVER.MAX_ITER 1 {words}"
    return dict(run_experiment("run.yaml", options.split(), **flags))


def saved():
    return json.loads(Path("out/scores.json").read_text())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root, names = tmp_path_factory.mktemp("experiment"), BENCHMARKS["nwpu"].classes
    write_voc(root / "datasets" / "NWPU", {"a": names, "b": names}, trainval="a", test="b")
    for stem in "ab":
        write_image(root / "datasets" / "NWPU" / "JPEGImages" / f"{stem}.jpg")
    (root / "run.yaml").write_text(
        "_BASE_: small\nMODEL: {WEIGHTS: random}\nOUTPUT_DIR: out\n"
        f"DATASETS: {{TRAIN: [nwpu_trainval_base1], TEST: [{BASE1}]}}"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.delenv("DETECTRON2_DATASETS", raising=False)
        run("MODEL.RPN.NMS_THRESH 0.6 SOLVER.IMS_PER_BATCH 1")
    return root


@pytest.fixture(autouse=True)
def in_a_copy(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(trained, tmp_path / "copy"))
    monkeypatch.delenv("DETECTRON2_DATASETS", raising=False)


@pytest.mark.parametrize("source", ["neither", "command", "file"])
def test_stated_keys_reach_the_network_and_others_stay_the_models(monkeypatch, source):
    seen, detect = [], Detector.detect_dataset
    monkeypatch.setattr(Detector, "detect_dataset", lambda *a: seen.append(a[0]) or detect(*a))
    if source == "file":
        Path("run.yaml").rename("first.yaml")
        Path("run.yaml").write_text(
            "_BASE_: first.yaml\nMODEL: {RPN: {NMS_THRESH: 0.1}}\nTEST: {MIN_SCORE: 0.25}"
        )
    words = "MODEL.RPN.NMS_THRESH 0.1 TEST.MIN_SCORE 0.25" if source == "command" else ""
    scores = run(words, eval_only=True)[BASE1]
    nms = seen[0]._predictor.network.model.proposal_generator.nms_threshold
    assert (nms, scores.thresholds["ship"]) == ((0.6, 0.4) if source == "neither" else (0.1, 0.25))
    assert saved()[BASE1]["settings"].get("TEST.MIN_SCORE") == (None if nms == 0.6 else 0.25)


def test_a_key_that_scoring_cannot_change_is_refused():
    with pytest.raises(UserError, match=r"trained with MODEL.ROI_HEADS.COSINE_SCALE 20.0"):
        run("MODEL.ROI_HEADS.COSINE_SCALE 5", eval_only=True)


def test_scores_of_other_datasets_stay_for_as_long_as_their_model():
    before = saved()
    run(f"DATASETS.TEST {ALL1}", eval_only=True)
    assert saved().keys() == {BASE1, ALL1} and saved()[BASE1] == before[BASE1]
    run("DATASETS.TEST []", overwrite=True)
    assert not Path("out/scores.json").exists()
    Path("out/scores.json").write_text(json.dumps(before))
    run(f"DATASETS.TEST {ALL1}", eval_only=True)
    assert saved().keys() == {ALL1}


def test_the_model_before_a_diverged_run_is_scored_only_by_name():
    before = saved()
    with pytest.raises(UserError, match="diverge"):
        run("SOLVER.MAX_ITER 3 SOLVER.BASE_LR 1e30", overwrite=True)
    with pytest.raises(UserError, match=r"did not finish.*MODEL.WEIGHTS out/model.pth"):
        run(eval_only=True)
    assert run(f"MODEL.WEIGHTS out/model.pth DATASETS.TEST {ALL1}", eval_only=True).keys() == {ALL1}
    assert saved() == before


@pytest.mark.parametrize(
    "words",
    [
        "DATASETS.TEST nwpu_test_base2",
        "MODEL.WEIGHTS all.pth DATASETS.TRAIN nwpu_trainval_all2 DATASETS.TEST []",
        "MODEL.WEIGHTS all.pth DATASETS.TRAIN nwpu_trainval_all1 DATASETS.TEST nwpu_test_all2",
        "MODEL.WEIGHTS none.pth DATASETS.TRAIN nwpu_trainval_novel2 DATASETS.TEST []",
    ],
)
def test_two_splits_are_refused_before_training(words):
    base = ModelFile.load(Path("out/model.pth"))
    randinit(base, base.held_out).save(Path("all.pth"))
    remove(base).save(Path("none.pth"))
    with pytest.raises(UserError, match=r"basketball, ground.* are .*airplane.*tenniscourt\. Use"):
        run(f"{words} OUTPUT_DIR tuned")
    assert not Path("tuned").exists()


@pytest.mark.parametrize(
    "command",
    ["adapt --model all.pth --config-file tfa_fc", "adapt --model all.pth", "train"],
)
def test_the_commands_refuse_another_split_too(command, capsys):
    base = ModelFile.load(Path("out/model.pth"))
    randinit(base, base.held_out).save(Path("all.pth"))
    options = f"{TINY} MODEL.WEIGHTS all.pth" if command == "train" else ""
    assert fsdet(f"{command} --data nwpu_trainval_all2 --out tuned {options}") == 2
    assert "Use one split" in capsys.readouterr().err and not Path("tuned").exists()
