import pytest

from fsdet.data.loading import load_dataset
from fsdet.errors import UserError
from tests.data.one_ship import UPRIGHT
from tests.data.samples import ids, objects, write, write_image

HEADER = "image,class,xmin,ymin,xmax,ymax\n"


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,200,100,ship,10.5,20,50,60",
        "Harbour survey\n\nLabel;X min (px);Y min (px);X max;Y max;;\nship;10,5;20;50;60;;\n;;;\n",
        'sep=,\n"Image ID", "name", left, top, right, bottom\n"a", "ship", "10,5", 20, 50, 60',
        "\tfile\tcategory\tx1\ty1\tx2\ty2\n0\tC:\\scans\\A.JPG\t'ship\t10.5\t20\t50\t60",
        "class|x_center|y_center|w|h\nship|30.25|40|39.5|40",
        "class,xmin,ymin,width,height,note\nship,10.5,20,39.5,40\nclass,xmin,ymin,width,height,note",
    ],
)
def test_tables_as_people_save_them(load, text):
    dataset = load("boxes.csv", text)
    assert (objects(dataset), dataset.problems) == ([("a", "ship", (10.5, 20, 50, 60))], [])


def test_a_row_without_a_box_is_an_empty_image(load):
    dataset = load("boxes.csv", f"{HEADER}a.jpg,ship,1,2,3,4\nb.jpg,,,,,\n")
    assert (ids(dataset), len(objects(dataset))) == (["a", "b"], 1)


def test_files_are_subsets_and_give_way_to_other_formats(load, tmp_path):
    write(tmp_path / "test_labels.csv", f"{HEADER}b.jpg,ship,1,2,3,4")
    assert ids(load("train_labels.csv", f"{HEADER}a.jpg,ship,1,2,3,4")) == ["a"]
    assert "VOC" in load(*UPRIGHT["VOC"], boxes="oriented").source


def test_a_table_without_images_needs_one_to_be_about(tmp_path):
    table = write(tmp_path / "boxes.csv", "class,xmin,ymin,xmax,ymax\nship,1,2,3,4")
    for name in "ab":
        write_image(tmp_path / f"{name}.png")
    with pytest.raises(UserError, match=r"--images with one of: .*a\.png, .*b\.png"):
        load_dataset(table, "train")
    assert ids(load_dataset(table, "train", images=tmp_path / "b.png")) == ["b"]


def test_given_images_win_over_the_paths_in_the_table(tmp_path):
    table = write(tmp_path / "boxes.csv", f"{HEADER}old/a.png,ship,1,2,3,4")
    old, new = (write_image(tmp_path / name / "a.png") for name in ("old", "new"))
    for images, expected in ((None, old), (new.parent, new)):
        assert load_dataset(table, "train", images=images).records[0]["file_name"] == str(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.jpg,1,2,3,4,ship", "no row names the columns xmin"),
        ("image,class,x,y,w,h\na.jpg,ship,1,2,3,4", "or cx, cy, width, height"),
        (f"{HEADER}a.jpg,ship,1,5,2,3,4", "line 2: 7 cells"),
        (f"{HEADER}a.jpg,ship,1,2,3", "line 2: '' is not a number"),
        (f"{HEADER},ship,1,2,3,4", "line 2: the image's name is empty"),
        (f"{HEADER}a.jpg,ship,.1,.2,.3,.4", "not fractions"),
        (f"{HEADER}a.jpg,ship,1,2,3,4\na.jpg,,1,2,3,4", "empty for 1 of 2 objects (line 3)"),
        (HEADER.encode("utf-16"), "save it as UTF-8"),
        ("class,xmin,ymin,xmax,ymax,left\n", "two columns stand for xmin"),
        ("class,x1,y1,x2,y2,x3,y3,x4\n", "four corners need"),
        ("class,xmin,ymin,xmax,ymax,angle\n", "an angle needs"),
        ("class,cx,cy,w,h,angle\nship,9,9,4,2,1.57", "may be radians"),
    ],
)
def test_an_unclear_table_is_named_with_its_cause(tmp_path, text, cause):
    with pytest.raises(UserError) as error:
        load_dataset(write(tmp_path / "boxes.csv", text), "train")
    assert str(error.value).startswith(str(tmp_path / "boxes.csv")) and cause in str(error.value)
