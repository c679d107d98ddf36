"""Damaged label files give a result or a named error. FUZZ_ROUNDS sets how many are tried."""

import json
import math
import os
import random
import re
import subprocess
import sys
import time

import pytest

from fsdet.data.inspection import inspect_dataset
from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from tests.data.one_ship import ORIENTED, UPRIGHT
from tests.data.samples import (
    DIAMOND,
    coco,
    cvat,
    cvat_shape,
    labelme,
    labelme_shape,
    write,
    write_image,
)
from tests.data.test_map_labels import SHIP, kml, placemark, write_raster

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 120))

_ENTRY = {"image_id": 0, "category_id": 7}
_COCO_SHAPES = [
    _ENTRY | {"segmentation": {"counts": "d0370000i1", "size": [10, 10]}},
    _ENTRY | {"segmentation": {"counts": [4, 5, 6, 7], "size": [10, 10]}},
    _ENTRY | {"bbox": [9, 9, 4, 2, 30], "iscrowd": 0},
    _ENTRY | {"bbox": [9, 9, 4, 2], "attributes": {"rotation": 30}},
]
_CVAT_SHAPES = [
    cvat_shape("mask", rle="4, 5, 6, 7", left=1, top=2, width=10, height=3),
    cvat_shape("ellipse", cx=9, cy=9, rx=3, ry=2, rotation=30),
]
_LABELME_SHAPES = [
    labelme_shape("circle", [9, 9, 5, 5]),
    labelme_shape("polygon", [*DIAMOND, 5, 5], group_id=1),
]
_RING = [[700_010, 5_999_990], [700_030, 5_999_980], [700_020, 5_999_970], [700_010, 5_999_990]]
_FEATURE = {
    "type": "Feature",
    "properties": {"class": "ship", "image": "scene.tif", "difficult": 0},
    "geometry": {"type": "Polygon", "coordinates": [_RING]},
}
_CRS = {"type": "name", "properties": {"name": "EPSG:32633"}}
SAMPLES = (
    UPRIGHT
    | ORIENTED
    | {
        "COCO: shapes": ("a.json", coco(annotations=_COCO_SHAPES)),
        "CVAT: shapes": ("a.xml", cvat(*_CVAT_SHAPES)),
        "LabelMe: shapes": ("a.json", labelme(*_LABELME_SHAPES)),
        "CSV: turned": (
            "a.csv",
            "image;class;cx;cy;w;h;angle;difficult\na.jpg;ship;9;9;4;2;30;0\n",
        ),
        "VisDrone": ("a.txt", "10,20,40,40,1,4,0,1\n60,20,9,9,0,0,0,0\n"),
        "map layer: KML": ("a.kml", kml(placemark(SHIP))),
        "map layer": (
            "a.geojson",
            json.dumps({"type": "FeatureCollection", "crs": _CRS, "features": [_FEATURE] * 2}),
        ),
    }
)
TOKENS = ["", " ", "\0", "\n", '"', ",", ";", "<", "-1", "0", "1e308", "nan", "inf", "9" * 5000]
TOKENS += ["٣", "²", "é", "/", "..", ".", "a" * 300 + ".jpg", "background", "&#0;", "<a/>"]
VALUES = [None, True, -1, 0, 0.5, 1e308, math.nan, 10**400, [], [[]], [None], [[1, 2]], {}]
VALUES += [{"a": 1}, "\ud800", [1, 2, 3, 4, 5], *TOKENS]


def damaged_text(text, rng):
    pieces = re.findall(r"[\w.]+|\W", text)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(pieces))
        pieces[start : start + rng.choice([0, 1, 1, 1, 9])] = [
            rng.choice(rng.choice([TOKENS, pieces]))
        ]
    data = "".join(pieces).encode()
    return data if rng.random() < 0.9 else data[: rng.randrange(len(data) + 1)] + rng.randbytes(2)


def damaged_json(value, rng):
    """Valid JSON with one part replaced or removed, which reaches further than broken syntax."""
    if not value or not isinstance(value, dict | list):
        return rng.choice(VALUES)
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    chance = rng.random()
    if chance < 0.08:
        del value[key]
    else:
        value[key] = rng.choice(VALUES) if chance < 0.2 else damaged_json(value[key], rng)
    return value


@pytest.mark.filterwarnings("ignore::RuntimeWarning:pyogrio")
@pytest.mark.parametrize("format", SAMPLES)
def test_a_damaged_file_gives_a_result_or_a_named_error(tmp_path, format):
    name, text = SAMPLES[format]
    write_raster(tmp_path / "scene.tif") if "map layer" in format else write_image(
        tmp_path / "a.jpg"
    )
    write(tmp_path / "classes.txt", "tank\nship\n")
    assert load_dataset(write(tmp_path / name, text), "train").records[0]["annotations"]
    rng = random.Random(format)
    for _ in range(ROUNDS):
        if name.endswith("json") and rng.random() < 0.7:
            data = json.dumps(damaged_json(json.loads(text), rng))
        else:
            data = damaged_text(text, rng)
        try:
            boxes = rng.choice(["upright", "oriented"])
            dataset = load_dataset(write(tmp_path / name, data), "inspect", boxes=boxes)
        except UserError as error:
            assert str(tmp_path) in str(error)
            continue
        inspection = inspect_dataset(dataset)
        json.dumps(inspection.to_json(), allow_nan=False)
        inspection.to_text().encode()
        for item in (item for record in dataset.records for item in record["annotations"]):
            values = item["bbox"] + item.get("polygon", [])
            assert len(values) == (12 if boxes == "oriented" else 4), data
            assert item["name"] in dataset.classes and all(map(math.isfinite, values)), data


@pytest.mark.parametrize("suffix", [".txt", ".xml", ".json", ".csv"])
@pytest.mark.parametrize("unit", ["1", "1,", "1,1 ", " ", "\n", "(", "[", "<a>", '"', "[{", "top "])
def test_a_file_of_one_thing_repeated_is_refused_quickly(tmp_path, suffix, unit):
    path, start = write(tmp_path / f"a{suffix}", unit * 100_000), time.process_time()
    with pytest.raises(UserError):
        load_dataset(path, "train")
    assert time.process_time() - start < 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
def test_the_limits_hold_under_a_memory_cap(tmp_path):
    for number, (name, text) in enumerate(UPRIGHT.values()):
        with write(tmp_path / f"{number}{name}", text + "\n" * 2**16).open("ab") as stream:
            stream.truncate(2**31)
    write(tmp_path / "many.txt", "1 2 3 4 5 6 7 9 ship\n" * 200_001)
    code = f"""if True:
        import pathlib, resource
        from fsdet.data.loading import load_dataset
        resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
        for path in pathlib.Path({str(tmp_path)!r}).iterdir():
            print(load_dataset(path, "inspect", class_name="ship").problems[0].message)"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.count("larger than the limit") == len(UPRIGHT), result.stderr
    assert "over 200,000 objects" in result.stdout
