"""The figures of the real datasets, as their own files give them."""

from pathlib import Path

import numpy as np
import pytest
import shapely

from fsdet.data.benchmarks import BENCHMARKS
from fsdet.data.inspection import inspect_dataset
from fsdet.data.loading import load_dataset
from fsdet.data.polygons import object_polygons
from fsdet.data.selection import class_counts
from fsdet.errors import UserError
from tests.data.samples import ids, objects


@pytest.fixture
def benchmarks(real_data, unpacked, tmp_path, monkeypatch):
    (tmp_path / "DIOR").symlink_to(unpacked("dior-labels") / "DIOR")
    (tmp_path / "MAR20").symlink_to(unpacked("mar20-labels") / "MAR20")
    (tmp_path / "shot-lists").symlink_to(real_data / "shot-lists")
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))


def test_dior_and_its_six_degenerate_boxes(benchmarks):
    inspection = inspect_dataset(load_dataset("dior", "inspect"))
    assert (inspection.images, inspection.objects) == (23_463, 192_518)
    degenerate = [Path(p.file).stem for p in inspection.problems if "no area" in p.message]
    assert degenerate == ["04137", "07007", "08325", "15504", "15906", "16734"]


def test_dior_r_is_read_as_polygons(benchmarks):
    dataset = load_dataset("diorr_val", "eval", boxes="oriented")
    assert len(dataset.records) == 5_863
    assert all(len(a["polygon"]) == 8 for r in dataset.records for a in r["annotations"])


def test_diors_published_lists_fall_short_on_harbors(benchmarks):
    shots = load_dataset("dior_trainval_all1_20shot", "train")
    counts = class_counts(shots)
    assert (counts["harbor"], max(counts.values()), len(shots.novel)) == (4, 20, 5)
    assert "gives 4 objects of harbor, not 20" in [problem.message for problem in shots.problems]


@pytest.mark.parametrize("boxes", ["upright", "oriented"])
def test_mar20(benchmarks, boxes):
    train, test = (load_dataset("mar20", purpose, boxes=boxes) for purpose in ("train", "eval"))
    assert (len(train.records), len(test.records)) == (1_331, 2_511)
    assert len(objects(train)) + len(objects(test)) == 22_341


def test_mar20s_splits_go_from_rare_to_common(benchmarks):
    counts = class_counts(load_dataset("mar20", "train"))
    assert sum(BENCHMARKS["mar20"].splits, ()) == tuple(sorted(counts, key=counts.get))


@pytest.mark.parametrize(
    ("folder", "purpose", "boxes", "images"),
    [
        ("nwpu-chips", "train", "upright", 801),
        ("nwpu-chips", "eval", "oriented", 279),
        ("nwpu-scenes", "eval", "upright", 130),
        ("hrsc-ships", "train", "oriented", 576),
        ("hrsc-ships", "eval", "oriented", 135),
    ],
)
def test_folders_with_images(real_data, folder, purpose, boxes, images):
    inspection = inspect_dataset(load_dataset(real_data / folder, purpose, boxes=boxes))
    assert (inspection.images, inspection.problems) == (images, [])


@pytest.mark.parametrize(("folder", "count"), [("coco", 794), ("dota", 600), ("fair1m", 9)])
def test_format_samples(real_data, folder, count):
    assert len(objects(load_dataset(real_data / "formats" / folder, "eval"))) == count


def test_coco_masks_give_oriented_boxes_that_are_tighter_than_the_upright_ones(real_data):
    dataset = load_dataset(real_data / "formats" / "coco", "eval", boxes="oriented")
    items = [item for record in dataset.records for item in record["annotations"]]
    turned, upright = (
        shapely.area(shapely.polygons(object_polygons(items, boxes)))
        for boxes in ("oriented", "upright")
    )
    assert len(items) == 794 and 0.5 < np.median(turned / upright) < 0.9


def test_rolabelimgs_own_examples(real_data):
    dataset = load_dataset(real_data / "formats" / "rolabelimg", "eval", boxes="oriented")
    inspection = inspect_dataset(dataset)
    assert (inspection.objects, inspection.hull_only) == (11, 4)
    assert inspection.box_sizes["ship"].max == 783.2


def test_a_real_layer_among_real_rasters(real_data):
    layer = real_data / "formats" / "geotiff" / "geotiff_labels.geojson"
    with pytest.raises(UserError, match=r"'name' is empty for 20 of 43 .* building \(yes\)"):
        load_dataset(layer, "train")
    dataset = load_dataset(layer, "train", class_name="building")
    assert (ids(dataset), len(objects(dataset)), dataset.problems) == (["sample_geotiff"], 43, [])
