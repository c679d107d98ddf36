"""As `data/test_fuzz.py`, for what else we parse: results, shot lists, configs and VRTs."""

import json
import random
import time

import numpy as np
import pytest

from fsdet.api.configuring import training_config
from fsdet.checkpoint.foreign.python_config import parse_python
from fsdet.data.imagery import read_image
from fsdet.data.loading import load_dataset
from fsdet.data.shots import read_shot_list
from fsdet.errors import UserError
from fsdet.evaluation.results import read_results
from fsdet.evaluation.scoring import score
from fsdet.report.tables import scores_table
from tests.data.samples import coco, write, write_image
from tests.data.test_fuzz import ROUNDS, damaged_json, damaged_text
from tests.rasters import noise, write_raster

_CORNERS = [[10, 20], [50, 20], [50, 60], [10, 60]]
_OURS = {"image": "a.jpg", "class": "ship", "score": 0.5, "polygon": _CORNERS}
_COCO = {"image_id": 0, "category_id": 7, "score": 0.5, "bbox": [10, 20, 40, 40]}
_SHOTS = {"format": 1, "shots": [{"image": "a", "class": "ship", "box": [10, 20, 50, 60]}]}
_TABLE = "image,class,score,x1,y1,x2,y2,x3,y3,x4,y4\na.jpg,ship,0.5,10,20,50,20,50,60,10,60\n"
_CONFIG = {
    "_BASE_": "small",
    "MODEL": {"ANCHOR_GENERATOR": {"SIZES": [[32]]}, "ROI_HEADS": {"IOU_THRESHOLDS": [0.5]}},
    "INPUT": {"TILE": {"SIZE": 512, "SCALES": [1.0]}, "RANDOM_FLIP": "none", "BANDS": [1, 2, 3]},
    "SOLVER": {"BASE_LR": 0.01, "STEPS": "(10, 20)", "SCALE": {"PASSES": 2}},
}
_PYTHON = "n = 'a' + 'b'\nmodel = dict(type=n, sizes=[1, -2.5], **{'head': dict(a=(None,))})\n"
_VRT = """<VRTDataset rasterXSize="8" rasterYSize="8"><VRTRasterBand dataType="Byte" band="1">
<SimpleSource><SourceFilename relativeToVRT="1">part.tif</SourceFilename>
<SourceBand>1</SourceBand></SimpleSource></VRTRasterBand></VRTDataset>"""


def results(path, dataset):
    found = read_results(path.parent if path.suffix == ".txt" else path, dataset)
    assert np.isfinite(found.polygons).all() and np.isfinite(found.scores).all()
    scores = score(found, dataset)
    json.dumps(scores.to_json(), allow_nan=False)
    scores_table(scores).encode()


# By input: its file, what that holds, and what reads it.
INPUTS = {
    "results": ("found.json", json.dumps([_OURS] * 2), results),
    "COCO results": ("found.json", json.dumps([_COCO] * 2), results),
    "CSV results": ("found.csv", _TABLE, results),
    "VOC results": ("comp4_det_test_ship.txt", "a 0.5 11 21 50 60\n" * 2, results),
    "DOTA results": ("Task1_ship.txt", "a 0.5 10 20 50 20 50 60 10 60\n" * 2, results),
    "shots": ("a.json", json.dumps(_SHOTS), lambda path, data: read_shot_list(data, path, None, 0)),
    "published shots": (
        "box_1shot_ship_train.txt",
        "datasets/JPEGImages/a.jpg\n",
        lambda path, data: read_shot_list(data, path.parent, 1, 0),
    ),
    "config": ("a.yaml", json.dumps(_CONFIG), lambda path, _: training_config(path).dump()),
    "Python config": ("a.py", _PYTHON, lambda path, _: parse_python(path.read_bytes(), str(path))),
    "VRT": ("a.vrt", _VRT, lambda path, _: read_image(path, max_side=64)),
}


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("kind", INPUTS)
def test_a_damaged_input_gives_a_result_or_a_named_error(tmp_path, offline, kind):
    name, text, read = INPUTS[kind]
    write_image(tmp_path / "a.jpg")
    labels = write(tmp_path / "a.json", coco(categories=[{"id": 7, "name": "ship"}]))
    dataset, path, rng = load_dataset(labels, "train"), tmp_path / "in" / name, random.Random(kind)
    write_raster(write(path, text).with_name("part.tif"), noise(8, 8))
    read(path, dataset)
    for _ in range(ROUNDS):
        is_nested = text[0] in "[{" and rng.random() < 0.7
        data = json.dumps(damaged_json(json.loads(text), rng)) if is_nested else None
        write(path, data := data or damaged_text(text, rng))
        try:
            read(path, dataset)
        except (UserError, OSError):  # a command gives either as one message
            continue
        except Exception as error:
            error.add_note(f"From {data!r:.600}")
            raise


@pytest.mark.parametrize(
    "level", ["[*{0}, *{0}, *{0}, *{0}]", "{{<<: [*{0}, *{0}, *{0}, *{0}]}}"], ids=["list", "merge"]
)
def test_a_config_whose_aliases_multiply_is_refused_quickly(tmp_path, level):
    levels = [f"&a{n + 1} {level.format(f'a{n}')}" for n in range(11)]
    path = write(tmp_path / "a.yaml", f"SEED: [&a0 {{k: 1}}, {', '.join(levels)}]")
    start = time.process_time()
    with pytest.raises(UserError, match=r"a\.yaml expands to more than"):
        training_config(path)
    assert time.process_time() - start < 1
