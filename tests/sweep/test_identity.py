"""Whatever can change a result changes its cell's folder, and nothing else does."""

import shutil
import sys
from dataclasses import replace

import pytest
from PIL import Image

import fsdet
from fsdet.api.sweep.identity import source_digest
from fsdet.api.sweep.planning import Plan
from fsdet.api.sweep.request import Recipe, Sweep
from fsdet.api.sweep.workers import _work
from fsdet.checkpoint.model_file import ModelFile
from fsdet.config import extensions


@pytest.fixture
def sweep(base_model, scenes, tmp_path):
    data, model = shutil.copytree(scenes, tmp_path / "data"), tmp_path / "base.pth"
    shutil.copy(base_model, model)
    return Sweep(str(data), [Recipe("hald")], [model], shots=[1], seeds=1)


@pytest.fixture
def no_imports(monkeypatch):
    monkeypatch.setattr(extensions, "_imported", {})
    monkeypatch.setattr(sys, "path", list(sys.path))


def last_run(sweep, out):
    return Plan(sweep, out).cells()[-1].run


def test_config_shots_and_seed_name_a_cell(sweep, tmp_path):
    others = [{}, {"options": ["MODEL.AMECC.MARGIN", "0.3"]}, {"shots": [2]}, {"seeds": 2}]
    folders = [last_run(replace(sweep, **other), tmp_path).folder for other in others]
    assert len({folder.name.rpartition("_")[2] for folder in folders}) == 4


def test_names_places_and_budgets_do_not(sweep, scenes, base_model, tmp_path):
    method = Recipe("hald", ("MODEL.AMECC.MARGIN", "0.2", "CACHE.MEMORY_GB", "1"), "mine")
    same = replace(sweep, data=str(scenes), models=[base_model], methods=[method])
    assert last_run(same, tmp_path).folder == last_run(sweep, tmp_path).folder


def test_labels_pixels_and_base_model_name_a_cell(sweep, tmp_path):
    runs = [last_run(sweep, tmp_path)]
    stem = runs[0].data.records[0]["image_id"]
    labels = tmp_path / "data" / "Annotations" / f"{stem}.xml"
    labels.write_text(labels.read_text().replace("</xmax>", ".5</xmax>"))
    runs.append(last_run(sweep, tmp_path))
    Image.new("RGB", (128, 128)).save(tmp_path / "data" / "JPEGImages" / f"{stem}.jpg")
    runs.append(last_run(sweep, tmp_path))
    model = ModelFile.load(sweep.models[0])
    model.weights["roi_heads.box_head.fc1.bias"][0] += 1e-3
    model.save(sweep.models[0])
    runs.append(last_run(sweep, tmp_path))
    assert len({run.folder for run in runs}) == 4


def test_an_uncommitted_edit_names_a_cell(sweep, tmp_path, monkeypatch):
    (package := tmp_path / "package" / "deep").mkdir(parents=True)
    monkeypatch.setattr(fsdet, "__file__", str(package.parent / "__init__.py"))
    folders = set()
    for text in ("x = 1", "x = 2"):
        (package / "loss.py").write_text(text)
        folders.add(last_run(sweep, tmp_path).folder)
    assert len(folders) == 2


def test_a_users_module_counts_with_what_it_imports(tmp_path, no_imports):
    files = {"swept_idea": "import swept_help", "swept_help": "x = 1", "bystander": "x = 1"}
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    digests = [source_digest()]
    extensions.import_modules([str(tmp_path / "swept_idea.py")])
    digests.append(source_digest())
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(f"{text}\ny = 2")
        digests.append(source_digest())
    assert len(set(digests[:4])) == 4 and digests[4] == digests[3]


def test_a_worker_refuses_other_code(no_imports, monkeypatch):
    monkeypatch.setattr("logging.Logger.addHandler", lambda *_: None)
    done = []
    assert "source code" in _work("another", [], None, lambda: done.append(1), None)
    assert _work(source_digest(), [], None, lambda: done.append(2), None) is None
    assert done == [2]
