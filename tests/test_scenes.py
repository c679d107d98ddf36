from collections import Counter
from itertools import combinations

import numpy as np
import pytest
import shapely

from fsdet.data import scenes
from fsdet.data.loading import load_dataset
from fsdet.data.scenes import sprites
from fsdet.data.scenes.painting import Spot, paint_object


def contents(folder, pattern):
    return {path.name: path.read_bytes() for path in folder.rglob(pattern)}


def class_counts(folder, subset):
    records = load_dataset(folder, "inspect", subset=subset).records
    return Counter(item["name"] for record in records for item in record["annotations"])


def test_scenes_load_with_either_kind_of_box(tmp_path):
    folder = scenes.generate_scenes(tmp_path, train=20, test=3, size=160)
    upright = load_dataset(folder, "train")
    oriented = load_dataset(folder, "train", boxes="oriented")
    assert (len(upright.records), len(load_dataset(folder, "eval").records)) == (20, 3)
    assert set(upright.classes) == {*scenes.BASE_CLASSES, *scenes.NOVEL_CLASSES}
    assert upright.problems == oriented.problems == []

    for boxed, turned in zip(upright.records, oriented.records, strict=True):
        shapes = [shapely.Polygon(np.reshape(a["polygon"], (4, 2))) for a in turned["annotations"]]
        assert not any(a.intersects(b) for a, b in combinations(shapes, 2))
        for item, shape in zip(boxed["annotations"], shapes, strict=True):
            assert shapely.box(0, 0, 160, 160).covers(shape)
            assert shape.envelope.buffer(1).covers(shapely.box(*item["bbox"]))


@pytest.mark.parametrize("sprite", [sprites.airplane, sprites.court, sprites.ship])
def test_labels_fit_the_painted_pixels(sprite):
    image = np.zeros((100, 100, 3), np.uint8)
    spot = Spot(np.array([45.0, 55.0]), 60, 30)
    label = paint_object(image, "x", sprite(np.random.default_rng(0)), spot)
    y, x = np.nonzero(image.max(axis=2) > 110)
    np.testing.assert_allclose(label.box, [x.min(), y.min(), x.max() + 1, y.max() + 1], atol=1.5)
    assert shapely.contains_xy(shapely.Polygon(label.polygon).buffer(1.5), x + 0.5, y + 0.5).all()


def test_the_seed_alone_decides_the_test_scenes(tmp_path):
    first, longer, reseeded = (
        contents(scenes.generate_scenes(tmp_path / name, train=train, test=2, seed=seed), "test_*")
        for name, train, seed in [("a", 1, 0), ("b", 2, 0), ("c", 1, 1)]
    )
    assert first == longer != reseeded


def test_fine_grained_scenes_have_a_long_tail_only_in_training(tmp_path):
    folder = scenes.generate_fine_grained_scenes(tmp_path, train=70, val=8, test=8)
    train = class_counts(folder, "train")
    assert set(train) == set(scenes.AIRCRAFT_CLASSES)
    assert max(train.values()) >= 8 * min(train.values())
    for subset in ("val", "test"):
        counts = [class_counts(folder, subset)[name] for name in scenes.AIRCRAFT_CLASSES]
        assert 0 < max(counts) <= min(counts) + 1
