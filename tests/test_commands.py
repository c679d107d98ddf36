"""The commands and tools, as a user runs them."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from fsdet import Detector
from fsdet.api import run_rcnn, teaching
from fsdet.checkpoint.model_file import ModelFile
from fsdet.cli import ckpt_surgery, train_net
from fsdet.data.benchmarks import BENCHMARKS
from tests.data.samples import write_image, write_voc
from tests.tiny import DENSE, TINY, fsdet, same_weights

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.parametrize("boxes", ["upright", "oriented"])
def test_train_adapt_eval_and_predict(scenes, tmp_path, capsys, boxes):
    data, model = f"--data {scenes} --boxes {boxes}", tmp_path / "new" / "model.pth"
    steps = f"{DENSE} SOLVER.MAX_ITER 4"
    assert fsdet(f"train {data} --novel Airplane --out {tmp_path}/base {TINY} {steps}") == 0
    assert "taking `small`, which suits the cpu" in capsys.readouterr().err
    assert (
        fsdet(
            f"adapt --model {tmp_path}/base/model.pth {data} --shots 2 --out {model.parent} {steps}"
        )
        == 0
    )
    printed = capsys.readouterr()
    assert "New classes: airplane" in printed.err and printed.out == f"{model}\n"
    next_command = re.search("^Next: fsdet (.*) --out found.jpg$", printed.err, re.MULTILINE)[1]
    assert fsdet(f"{next_command} --out {tmp_path}/found.jpg") == 0
    capsys.readouterr()

    assert fsdet(f"eval --model {model} {data} --json --confusion --out {tmp_path}/scored") == 0
    printed = capsys.readouterr()
    scores = json.loads(printed.out)
    assert scores["nAP50"] == scores["classes"]["airplane"] is not None
    assert {"AP50", "bAP50", "headAP50", "tailAP50", "confusion"} <= scores.keys()
    assert "trained on" not in printed.err
    assert fsdet(f"eval --model {model} {data} --subset trainval") == 0
    assert "The model trained on" in capsys.readouterr().err

    # At one threshold, predict and eval see the same boxes.
    stems = (scenes / "ImageSets" / "Main" / "test.txt").read_text().split()
    images = " ".join(f"{scenes}/JPEGImages/{stem}.jpg" for stem in stems)
    scored = json.loads((tmp_path / "scored" / "detections.json").read_text())
    middle = sum(row["score"] for row in scored) / len(scored)
    assert (
        fsdet(f"predict --model {model} {images} --min-score {middle} --out {tmp_path}/found.json")
        == 0
    )
    found = json.loads((tmp_path / "found.json").read_text())
    expected = [row for row in scored if row["score"] >= middle]
    assert 0 < len(expected) < len(scored)
    assert [row | {"image": Path(row["image"]).stem} for row in found] == expected
    counts = Counter(row["class"] for row in found)
    assert capsys.readouterr().out == "".join(f"{name}: {n}\n" for name, n in counts.most_common())

    assert fsdet(f"predict --model {model} {images} --format dota --out {tmp_path}/task1") == 0
    capsys.readouterr()
    assert fsdet(f"eval --predictions {tmp_path}/task1 {data} --json") == 0
    assert json.loads(capsys.readouterr().out)["classes"] == pytest.approx(
        scores["classes"], abs=0.5
    )


@pytest.mark.parametrize(("method", "module"), [("hald", run_rcnn), ("best", teaching)])
def test_only_the_shots_reach_fine_tuning_and_their_list_repeats_the_run(
    scenes, base_model, tmp_path, monkeypatch, method, module
):
    seen, check = [], module.check_images
    monkeypatch.setattr(module, "check_images", lambda *args: seen.append(args[0]) or check(*args))
    command = f"adapt --model {base_model} --data {scenes} --config-file {method}"
    command += f" {DENSE} SOLVER.MAX_ITER 3"
    assert fsdet(f"{command} --shots 2 --seed 3 --out {tmp_path}/drawn") == 0
    names = Counter(item["name"] for record in seen[0].records for item in record["annotations"])
    assert list(names.values()) == [2] * 5
    assert fsdet(f"{command} --shot-list {tmp_path}/drawn/shots.json --out {tmp_path}/listed") == 0
    assert same_weights(tmp_path / "drawn" / "model.pth", tmp_path / "listed" / "model.pth")


def test_predict_writes_pictures_and_replaces_nothing_unasked(scenes, base_model, tmp_path, capsys):
    image, command = tmp_path / "scene.png", f"predict --model {base_model}"
    Image.open(min(scenes.glob("JPEGImages/*"))).save(image)
    assert fsdet(f"{command} {image} --min-score 0.05 --out {tmp_path}/seen.png") == 0
    assert (
        np.asarray(Image.open(tmp_path / "seen.png")).tobytes()
        != np.asarray(Image.open(image)).tobytes()
    )
    assert fsdet(f"{command} {scenes} --format pictures --out {tmp_path}/all") == 0
    assert len(list((tmp_path / "all").iterdir())) == 30
    for words, message in [
        (f"{image} --out {tmp_path}/seen.png", "exists"),
        (f"{image} --out {image} --overwrite", "would replace the input"),
        (f"{scenes} --out {tmp_path}/one.png", "--format pictures"),
        (f"{image} --out {tmp_path}/found.xyz", "should end in"),
        (f"{image} --out {tmp_path}/found.csv --classes zeppelin", "no class 'zeppelin'"),
        (f"{base_model} --out {tmp_path}/found.csv", "not a readable image"),
    ]:
        assert fsdet(f"{command} {words}") == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize("boxes", ["upright", "oriented"])
def test_the_demo_leaves_a_model_scores_and_pictures(scenes, tmp_path, capsys, boxes):
    command = f"demo --data {scenes} --boxes {boxes} --out {tmp_path} --shots 2 --novel airplane"
    assert fsdet(f"{command} {DENSE} SOLVER.MAX_ITER 3") == 0
    assert re.search(r"\nairplane.* \d", capsys.readouterr().out)
    card = ModelFile.load(tmp_path / "adapted" / "model.pth").card()
    assert (card.counts, card.boxes) == ({"airplane": 2}, boxes)
    assert list(json.loads((tmp_path / "scores.json").read_text())["classes"]) == ["airplane"]
    assert Image.open(tmp_path / "pictures" / "01.jpg").width > 2 * 128


def test_help_and_inspect_do_not_wait_for_pytorch(scenes):
    code = (
        "import sys, fsdet.cli.main as m; m.main(sys.argv[1:]); assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", code, "inspect", str(scenes), "--json"]
    assert json.loads(subprocess.check_output(command))["images"] == 30


def documented(heading):
    """The command lines in the first block under a heading of docs/configs.md."""
    text = (ROOT / "docs" / "configs.md").read_text().partition(f"# {heading}\n")[2]
    return [shlex.split(line) for line in text.split("```")[1].replace("\\\n", "").splitlines()[1:]]


def test_the_researchers_sequence_as_documented(tmp_path, monkeypatch, capsys):
    names = BENCHMARKS["nwpu"].classes
    labels = {f"{number:06}": [*names, *names[:3]] for number in range(11)}
    write_voc(
        tmp_path / "datasets" / "NWPU VHR-10.v2", labels, trainval=list(labels)[1:], test=["000000"]
    )
    for stem in labels:
        write_image(tmp_path / "datasets" / "NWPU VHR-10.v2" / "JPEGImages" / f"{stem}.jpg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DETECTRON2_DATASETS", raising=False)
    tiny = (
        TINY.replace("MODEL.WEIGHTS random", "") + " SOLVER.MAX_ITER 2 MODEL.PIXEL_STD [60,60,60]"
    )
    tiny += " INPUT.MIN_SIZE_TRAIN [64] INPUT.MIN_SIZE_TEST 64 MODEL.RESNETS.DEPTH 50"
    for _, script, *words in [
        *documented("The paper's protocol"),
        *documented("Training the novel rows apart"),
    ]:
        words = [str(ROOT / word) if word.startswith("configs/") else word for word in words]
        assert (ROOT / script).is_file()
        if "surgery" in script:
            assert ckpt_surgery.main(words) == 0
        else:
            weights = ["MODEL.WEIGHTS", "random"] if "base.yaml" in words[1] else []
            assert train_net.main([*words, *tiny.split(), *weights]) == 0
    assert re.search(r"\nnovel +\d", capsys.readouterr().out)

    runs = tmp_path / "runs" / "nwpu"
    base, tuned, combined = (
        ModelFile.load(runs / name / "model.pth") for name in ("base", "hald", "combined")
    )
    assert (
        tuned.classes == combined.classes == (*base.classes, "airplane", "baseball", "tenniscourt")
    )
    assert tuned.novel == combined.novel == base.held_out
    changed = {
        k.split(".")[0]
        for k, v in base.weights.items()
        if k in tuned.weights and not torch.equal(v, tuned.weights[k])
    }
    assert changed == {"proposal_generator", "roi_heads"}


@pytest.mark.parametrize("script", ["train_net.py", "ckpt_surgery.py"])
def test_the_scripts_start(script):
    assert b"usage:" in subprocess.check_output([sys.executable, ROOT / "tools" / script, "--help"])


def test_a_program_written_for_the_first_release(scenes, base_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(base_model.parent, "runs/base")
    shutil.copytree(scenes, "data")
    shutil.copy(min(scenes.glob("JPEGImages/*")), "scene.jpg")
    base = Detector.load("runs/base/model.pth")
    detector = base.adapt(
        "data", "runs/planes", shots=1, options=f"{DENSE} SOLVER.MAX_ITER 2".split()
    )
    detector.save("planes.pth")
    assert detector.classes[-1] == "airplane"
    assert detector.predict("scene.jpg").polygons.shape[1:] == (4, 2)
    assert detector.evaluate("data").novel_ap50 is not None
    assert same_weights("runs/planes/model.pth", "planes.pth")
