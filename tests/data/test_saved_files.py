"""Every reader, on files as people save them."""

import re

import numpy as np
import pytest
from PIL import ExifTags, Image

from fsdet.data.imagery import read_image
from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from tests.data.one_ship import ORIENTED, UPRIGHT, YOLO_LINE
from tests.data.samples import objects, only_object, write, write_image

EVERY = UPRIGHT | ORIENTED
XML = [format for format, (name, _) in EVERY.items() if name.endswith(".xml")]
NAMED = [format for format, (_, text) in EVERY.items() if "ship" in text]


def assert_clean(dataset, format, name="ship"):
    ship = only_object(dataset)
    assert (ship["name"], dataset.problems) == (name, [])
    assert ship["bbox"] == pytest.approx(
        [10, 10 if format in ORIENTED else 20, 50, 50 if format in ORIENTED else 60]
    )


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
@pytest.mark.parametrize("format", XML)
def test_xml_in_its_declared_encoding(load, format, encoding):
    name, text = EVERY[format]
    text = f'<?xml version="1.0" encoding="{encoding}"?>{text.replace("ship", "船")}'
    assert_clean(load(name, text.encode(encoding)), format, "船")


@pytest.mark.parametrize("format", XML)
def test_xml_entities_are_refused_and_never_opened(load, tmp_path, format):
    name, text = EVERY[format]
    secret = write(tmp_path / "secret", "hidden")
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    for entities in (f'<!ENTITY e9 SYSTEM "{secret.as_uri()}">', f'<!ENTITY e0 "ha">{laughs}'):
        with pytest.raises(UserError, match=r"DOCTYPE|not valid XML") as error:
            load(name, f"<!DOCTYPE a [{entities}]>{text.replace('ship', '&e9;')}")
        assert "hidden" not in str(error.value)


@pytest.mark.parametrize(
    ("format", "number", "typed"),
    [
        ("VOC", r">(\d+)<", r">\1,0<"),
        ("oriented VOC", r">(\d+)<", r">\1,0<"),
        ("roLabelImg", r"(\d)\.(\d)", r"\1,\2"),
        ("CVAT", r'="(\d+)"', r'="\1,00"'),
        ("YOLO", r"\.", ","),
        ("YOLO-OBB", r"\.", ","),
        ("DOTA", r"(\d) ", r"\1,0 "),
        ("CSV", r"(\d+)\.(\d)", r'"\1,\2"'),
    ],
)
def test_decimal_commas(load, format, number, typed):
    name, text = EVERY[format]
    text, count = re.subn(number, typed, text)
    assert count
    assert_clean(load(name, text), format)


@pytest.mark.parametrize("format", EVERY)
def test_spaces_and_accents_in_paths_and_names(tmp_path, format):
    folder, (name, text) = tmp_path / "mes données (1)", EVERY[format]
    write_image(folder / "co\u0302te 1.JPG", format="JPEG")  # as macOS spells it
    write(folder / "classes.txt", "tank\nbateau à voile\n")
    text = text.replace("a.jpg", "côte 1.jpg").replace("ship", "bateau à voile")
    write(folder / re.sub(r"^a\.", "côte 1.", name), text)
    dataset = load_dataset(folder, "train")
    assert_clean(dataset, format, "ship" if format == "NWPU VHR-10" else "bateau à voile")
    assert dataset.records[0]["file_name"] == str(folder / "co\u0302te 1.JPG")


def test_a_name_loses_what_cannot_be_seen(load):
    name, text = EVERY["CSV"]
    assert load(name, text.replace("ship", "cafe\u0301  boat\0")).classes == ("café boat",)


@pytest.mark.parametrize("format", NAMED)
def test_two_spellings_are_never_two_classes_in_silence(tmp_path, format):
    name, text = EVERY[format]
    for spelling in ("ship", "Ship"):
        write(tmp_path / f"{spelling == 'ship'}" / name, text.replace("ship", spelling))
    dataset = load_dataset(tmp_path, "train")
    assert len(objects(dataset)) == 2 and len({name for _, name, _ in objects(dataset)}) == 1
    assert "read as one class" in dataset.problems[0].message


@pytest.mark.parametrize(
    ("name", "mode", "orientation"),
    [
        *(("a.jpg", "RGB", orientation) for orientation in (3, 6, 8)),
        ("a.tif", "RGB", 6),
        ("a.jpg", "L", 1),
        ("a.jpg", "CMYK", 1),
        ("a.tif", "CMYK", 1),
        ("a.png", "P", 1),
    ],
)
def test_images_of_any_kind_line_up_with_their_labels(tmp_path, name, mode, orientation):
    shown = np.zeros((100, 200, 3), np.uint8)
    shown[20:60, 10:50] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = np.rot90(shown, {1: 0, 3: 2, 6: 1, 8: 3}[orientation])
    Image.fromarray(stored).convert(mode).save(tmp_path / name, exif=exif)
    labels = write(tmp_path / "a.txt", YOLO_LINE)
    dataset = load_dataset(labels, "train", class_name="ship")
    y, x = np.nonzero(read_image(tmp_path / name).min(axis=2) > 128)
    assert only_object(dataset)["bbox"] == pytest.approx(
        [x.min(), y.min(), x.max() + 1, y.max() + 1]
    )
