import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.evaluation import COCOEvaluator
from detectron2.structures import Boxes, BoxMode, Instances

from fsdet.checkpoint.model_file import ModelFile
from fsdet.checkpoint.surgery import randinit
from fsdet.data.benchmarks import BENCHMARKS
from fsdet.data.catalog import register
from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from tests.data.samples import objects, voc_object, write_voc
from tests.tiny import rcnn_head


@pytest.fixture(autouse=True)
def clean_catalogs():
    before = [(catalog, set(catalog)) for catalog in (DatasetCatalog, MetadataCatalog)]
    yield
    for catalog, names in before:
        for name in set(catalog) - names:
            catalog.remove(name)


def register_own(*annotations):
    """A user's dataset that repeats its image for each object."""
    image = {"file_name": "scans/a.jpg", "image_id": 4, "width": 200, "height": 100}
    DatasetCatalog.register("own", lambda: [image | {"annotations": [a]} for a in annotations])
    MetadataCatalog.get("own").thing_classes = ["tank", "ship"]


def test_a_benchmark_is_read_when_detectron2_asks(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    name = "nwpu_trainval_base1"
    register(name)
    register(name)
    write_voc(tmp_path / "NWPU", {"a": ["airplane", "ship"]}, trainval="a")
    (ship,) = DatasetCatalog.get(name)[0]["annotations"]
    assert MetadataCatalog.get(name).thing_classes[ship["category_id"]] == "ship"
    assert (ship["bbox"], ship["bbox_mode"]) == ([11, 20, 51, 60], BoxMode.XYXY_ABS)
    assert "VOC" in load_dataset(name, "train").source


def test_only_benchmarks_can_be_registered():
    with pytest.raises(UserError, match="not the name of a benchmark"):
        register("voc_2007")


def test_a_users_dataset_is_read_and_merged_by_image():
    box = {"bbox": [10, 20, 40, 40], "bbox_mode": BoxMode.XYWH_ABS}
    register_own(box | {"category_id": 1}, box | {"category_id": 0, "iscrowd": 1})
    dataset = load_dataset("own", "train")
    (record,) = dataset.records
    assert objects(dataset) == [("a", name, (10, 20, 50, 60)) for name in ("ship", "tank")]
    assert [(a["id"], "ignore" in a) for a in record["annotations"]] == [(0, False), (1, True)]
    assert (record["coco_id"], dataset.classes) == (4, ("tank", "ship"))
    ship, _ = load_dataset("own", "train", boxes="oriented").records[0]["annotations"]
    assert (ship["polygon"], ship["hull_only"]) == ([10, 20, 50, 20, 50, 60, 10, 60], True)


def test_a_users_rotated_boxes_become_polygons():
    register_own({"bbox": [50, 50, 40, 10, 90], "bbox_mode": BoxMode.XYWHA_ABS, "category_id": 0})
    (tank,) = load_dataset("own", "train", boxes="oriented").records[0]["annotations"]
    assert tank["polygon"] == pytest.approx([45, 70, 45, 30, 55, 30, 55, 70])


def test_a_users_wrong_class_number_is_named():
    register_own({"bbox": [1, 1, 2, 2], "bbox_mode": BoxMode.XYXY_ABS, "category_id": 2})
    with pytest.raises(UserError, match="record 0: category_id 2"):
        load_dataset("own", "train")


@pytest.mark.parametrize("given", [False, True])
def test_cocos_evaluator_agrees_with_a_models_class_numbers(
    base_model, tmp_path, monkeypatch, given
):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    names = BENCHMARKS["nwpu"].classes
    write_voc(tmp_path / "NWPU", {"a": names, "b": names}, trainval="a", test="b")
    hard = voc_object("ship", (100, 10, 150, 50), "<difficult>1</difficult>")
    path = tmp_path / "NWPU" / "Annotations" / "b.xml"
    path.write_text(path.read_text().replace("</annotation>", f"{hard}</annotation>"))
    base, model = load_dataset("nwpu_trainval_base1", "train"), ModelFile.load(base_model)
    classes = randinit(rcnn_head(model, base.classes), base.held_out).classes
    register(name := "nwpu_test_all1")
    if given:
        register(name, classes := ("hangar", *classes[::-1]))
    assert given or load_dataset(name, "eval").classes == classes

    (record,) = DatasetCatalog.get(name)
    easy = [item for item in record["annotations"] if not item["difficult"]]
    found = Instances(
        (100, 200),
        pred_boxes=Boxes(torch.tensor([item["bbox"] for item in easy])),
        scores=torch.ones(len(easy)),
        pred_classes=torch.tensor([classes.index(item["name"]) for item in easy]),
    )
    evaluator = COCOEvaluator(name, output_dir=str(tmp_path / "out"), use_fast_impl=False)
    evaluator.reset()
    evaluator.process([record], [{"instances": found}])
    assert evaluator.evaluate()["bbox"]["AP"] == pytest.approx(100)
