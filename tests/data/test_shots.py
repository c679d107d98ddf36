import hashlib
from dataclasses import replace

import pytest

from fsdet.data.selection import class_counts, without_classes
from fsdet.data.shots import draw_shots, read_shot_list, save_shots
from fsdet.errors import UserError
from tests.data.samples import BOX, dataset_of, ids, objects, write

SCENES = {
    f"{image:02}": [(name, (x, 0, x + 5, 5)) for name in ("ship", "tank") for x in range(3)]
    for image in range(10)
}


@pytest.fixture
def dataset():
    return dataset_of(SCENES)


def test_shots_are_exact_nested_and_seeded(dataset):
    three, five = draw_shots(dataset, 3, seed=0), draw_shots(dataset, 5, seed=0)
    assert class_counts(five) == {"ship": 5, "tank": 5}
    assert len(set(objects(five))) == 10 and len(set(ids(five))) == len(five.records)
    assert set(objects(three)) < set(objects(five))
    assert objects(draw_shots(dataset, 5, seed=1)) != objects(five)


def test_the_draw_is_the_documented_hash():
    dataset = dataset_of({stem: [("Oil Tank", BOX)] for stem in SCENES})
    ranked = sorted(SCENES, key=lambda s: hashlib.sha256(f"7/oiltank/{s}/1".encode()).digest())
    assert ids(draw_shots(dataset, 3, seed=7)) == sorted(ranked[:3])


def test_order_and_other_classes_do_not_matter(dataset):
    drawn = objects(draw_shots(dataset, 4, seed=2))
    backwards = dataset_of({stem: SCENES[stem][::-1] for stem in reversed(SCENES)})
    backwards = replace(backwards, classes=("tank", "ship"))
    assert sorted(objects(draw_shots(backwards, 4, seed=2))) == sorted(drawn)
    tanks = draw_shots(without_classes(dataset, ["ship"]), 4, seed=2)
    assert objects(tanks) == [shot for shot in drawn if shot[1] == "tank"]


def test_only_distinct_plain_objects_are_shots():
    boxes = [(0, 0, 7, 7), (0, 0, 8, 8), BOX, BOX, (3, 3, 3, 9)]
    dataset = dataset_of({"a": [("ship", box) for box in boxes]})
    difficult, crowd, *_ = dataset.records[0]["annotations"]
    difficult["difficult"] = crowd["ignore"] = True
    assert objects(draw_shots(dataset, 1, seed=0)) == [("a", "ship", BOX)]
    with pytest.raises(UserError, match="too few objects for 2 shots: ship has 1"):
        draw_shots(dataset, 2, seed=0)
    with pytest.raises(UserError, match="at least 1"):
        draw_shots(dataset, 0, seed=0)


def test_saved_shots_come_back_until_the_labels_change(dataset, tmp_path):
    shots, path = draw_shots(dataset, 3, seed=0), tmp_path / "shots.json"
    save_shots(shots, path)
    assert read_shot_list(dataset, path, None, seed=9).records == shots.records
    with pytest.raises(UserError, match="holds 3 shots a class, not 5"):
        read_shot_list(dataset, path, 5, seed=0)
    shots.records[0]["annotations"][0]["bbox"][2] += 1
    with pytest.raises(UserError, match="which is not in test data"):
        read_shot_list(dataset, path, 3, seed=0)


def test_format_1_always_loads(dataset, tmp_path):
    text = '{"format": 1, "shots": [{"image": "04", "class": "Tank", "box": [1, 0, 6, 5]}]}'
    shots = read_shot_list(dataset, write(tmp_path / "shots.json", text), None, seed=0)
    assert (objects(shots), shots.classes) == ([("04", "tank", (1, 0, 6, 5))], ("tank",))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ("[]", "not a shot list"),
        ('{"format": 1, "shots": []}', "lists no shots"),
        ('{"format": 2}', "Upgrade"),
    ],
)
def test_other_files_are_refused(dataset, tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        read_shot_list(dataset, write(tmp_path / "shots.json", text), None, seed=0)


def write_lists(folder, k, **stems):
    for name, text in stems.items():
        write(folder / f"benchmark_{k}shot" / f"box_{k}shot_{name}_train.txt", text)


def test_published_lists_give_at_most_k(dataset, tmp_path):
    write_lists(tmp_path, 5, ship="01\r\n02.jpg\r\n", Tank="02\n02\n")
    write_lists(tmp_path, 3, ship="07", Tank="08")
    shots = read_shot_list(dataset, tmp_path, 5, seed=0)
    (shortfall,) = shots.problems
    assert (class_counts(shots), ids(shots)) == ({"ship": 5, "tank": 3}, ["01", "02"])
    assert shortfall.message == "gives 3 objects of tank, not 5" and not shortfall.fatal
    assert read_shot_list(dataset, tmp_path / "benchmark_5shot", None, 0).records == shots.records
    with pytest.raises(UserError, match="has lists for 3, 5 shots"):
        read_shot_list(dataset, tmp_path, None, seed=0)


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({}, "holds no shot lists"),
        ({"ship": "01"}, "no 3-shot list for tank"),
        ({"ship": "01", "tank": "99"}, "lists the image '99'"),
        ({"ship": "01", "tank": ""}, "no usable tank"),
    ],
)
def test_lists_that_do_not_fit_are_refused(dataset, tmp_path, lists, cause):
    write_lists(tmp_path, 3, **lists)
    with pytest.raises(UserError, match=cause):
        read_shot_list(dataset, tmp_path, 3, seed=0)
