import pytest

from fsdet.data.selection import class_counts, is_trainable, without_classes
from fsdet.errors import UserError
from tests.data.samples import BOX, dataset_of, ids, objects


def test_leaving_a_class_out_drops_only_the_images_that_it_empties():
    both = [("tank", BOX), ("ship", BOX)]
    dataset = dataset_of({"both": both, "tanks": [("tank", BOX)], "empty": []})
    ships = without_classes(dataset, ["TANK"])
    assert (ships.classes, ids(ships)) == (("ship",), ["both", "empty"])
    assert ships.records[0]["annotations"][0]["id"] == 1
    assert len(objects(dataset)) == 3
    with pytest.raises(UserError, match="no class 'boat'"):
        without_classes(dataset, ["boat"])


def test_counts_are_of_objects_that_train():
    dataset = dataset_of({"a": [("ship", BOX), ("ship", BOX), ("tank", (5, 5, 4, 9))]})
    difficult, crowd, _ = dataset.records[0]["annotations"]
    difficult["difficult"] = crowd["ignore"] = True
    assert class_counts(dataset) == {"ship": 1, "tank": 0}


@pytest.mark.parametrize(
    ("polygon", "trains"),
    [
        ([0, 0, 9, 0, 9, 9, 0, 9], True),
        ([0, 0, 9, 9, 9, 0, 0, 9], True),
        ([0, 0, 3, 3, 9, 9, 6, 6], False),
    ],
)
def test_a_polygon_needs_area_whatever_its_order(polygon, trains):
    assert is_trainable({"bbox": [0, 0, 9, 9], "polygon": polygon}) == trains
