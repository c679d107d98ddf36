import pytest

from fsdet.data.benchmarks import BENCHMARKS, FAIR1M_UNSCORED
from fsdet.data.loading import load_dataset
from fsdet.data.selection import class_counts
from fsdet.errors import UserError
from tests.data.samples import fair1m_object, ids, objects, write, write_voc, xml

NOVEL = ("airplane", "baseball", "tenniscourt")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(tmp_path))
    scenes = {"a": BENCHMARKS["nwpu"].classes * 2, "b": ["airplane"], "c": ["Baseball Diamond"]}
    write_voc(tmp_path / "nwpu_vhr10.v2", scenes, trainval="ab", test="c")
    return tmp_path


@pytest.mark.parametrize("name", BENCHMARKS)
def test_splits_are_distinct_classes_of_their_benchmark(name):
    novel = [item for split in BENCHMARKS[name].splits for item in split]
    assert len(novel) == len(set(novel)) and set(novel) <= set(BENCHMARKS[name].classes)


def test_fair1m_scores_34_of_37_classes():
    classes = set(BENCHMARKS["fair1m"].classes)
    assert (len(classes), len(classes - set(FAIR1M_UNSCORED))) == (37, 34)


def test_a_split_chooses_classes():
    base, novel, both = (load_dataset(f"nwpu_{p}1", "train") for p in ("base", "novel", "all"))
    assert (len(base.classes), base.novel, ids(base)) == (7, (), ["a"])
    assert novel.classes == novel.novel == both.novel == NOVEL
    assert both.classes == base.classes + NOVEL


def test_every_subset_has_the_benchmarks_classes_and_spelling():
    test = load_dataset("nwpu", "eval")
    assert (test.classes, objects(test)[0][:2]) == (BENCHMARKS["nwpu"].classes, ("c", "baseball"))


def test_scoring_base_classes_keeps_every_image():
    test = load_dataset("nwpu_test_base1", "eval")
    assert (ids(test), objects(test)) == (["c"], [])


def test_shots_by_seed_or_from_the_published_lists(root):
    seeded = load_dataset("nwpu_trainval_all1_2shot_seed3", "train")
    assert set(class_counts(seeded).values()) == {2} and seeded.novel == NOVEL
    with pytest.raises(UserError, match=r"shot-lists.nwpuv2 does not exist.*1shot_seed0"):
        load_dataset("nwpu_trainval_novel1_1shot", "train")
    for name, stem in zip(NOVEL, "baa", strict=True):
        write(root / f"shot-lists/nwpuv2/benchmark_1shot/box_1shot_{name}_train.txt", stem)
    listed = objects(load_dataset("nwpu_trainval_novel1_1shot", "train"))
    assert [shot[:2] for shot in listed] == [("a", NOVEL[1]), ("a", NOVEL[2]), ("b", NOVEL[0])]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nwpu_all3", "splits 1 to 2"),
        ("nwpu_base0", "splits 1 to 2"),
        ("nwpu_trainval_base", "Names have the form"),
        ("dior_test", "DIOR does not exist"),
    ],
)
def test_a_wrong_name_is_explained(name, cause):
    with pytest.raises(UserError, match=cause):
        load_dataset(name, "train")


def test_a_class_from_outside_the_benchmark_is_refused(root):
    write_voc(root / "MAR20", {"a": ["A1", "ship"]})
    with pytest.raises(UserError, match="no class 'ship'"):
        load_dataset("mar20", "train")


def test_fair1m_1_holds_out_every_fifth_scene(root):
    for number in range(4, 11):
        write(root / f"FAIR1M1.0/train/part1/labelXml/{number}.xml", xml(fair1m_object()))
    assert ids(load_dataset("fair1m1", "eval", boxes="oriented")) == ["10", "5"]
    assert ids(load_dataset("fair1m1", "train")) == ["4", "6", "7", "8", "9"]
    assert len(load_dataset("fair1m1_trainval", "train").records) == 7
