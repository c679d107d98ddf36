"""Tiny files in the real formats."""

import json
import math
from pathlib import Path

from PIL import Image

from fsdet.data.formats.base import ImageLabels
from fsdet.data.records import Dataset

BOX = (11, 21, 50, 60)
DIAMOND = [30, 10, 50, 30, 30, 50, 10, 30]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def write_image(path, size=(200, 100), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size).save(path, **options)
    return path


def elements(tags, values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in zip(tags, values, strict=True))


def voc_object(name="ship", box=BOX, extra=""):
    sides = elements(("xmin", "ymin", "xmax", "ymax"), box)
    return f"<object><name>{name}</name>{extra}<bndbox>{sides}</bndbox></object>"


def oriented_object(name="ship", polygon=DIAMOND):
    corners = ("left_top", "right_top", "right_bottom", "left_bottom")
    values = elements([f"{axis}_{corner}" for corner in corners for axis in "xy"], polygon)
    return f"<object><name>{name}</name><robndbox>{values}</robndbox></object>"


def fair1m_object(name="Small Car", polygon=DIAMOND):
    ring = [f"{x},{y}" for x, y in zip(polygon[0::2], polygon[1::2], strict=True)]
    points = elements(["point"] * 5, [*ring, ring[0]])
    return (
        f"<objects><object><possibleresult><name>{name}</name></possibleresult>"
        f"<points>{points}</points></object></objects>"
    )


def xml(*objects, size=(200, 100), filename=""):
    header = f"<filename>{filename}</filename><size>{elements(('width', 'height'), size)}</size>"
    return f"<annotation>\n{header}\n{''.join(objects)}\n</annotation>\n"


def write_voc(root, names_by_stem, **lists):
    """A VOC folder without images. Each object has a box of its own."""
    for stem, names in names_by_stem.items():
        objects = [voc_object(name, (11 + at, 21, 50 + at, 60)) for at, name in enumerate(names)]
        write(root / "Annotations" / f"{stem}.xml", xml(*objects))
    for name, stems in lists.items():
        write(root / "ImageSets" / "Main" / f"{name}.txt", "".join(f"{stem}\n" for stem in stems))
    return root


def coco(**changes):
    content = {
        "images": [{"id": 0, "file_name": "a.jpg", "width": 200, "height": 100}],
        "categories": [{"id": 7, "name": "ship"}, {"id": 3, "name": "tank"}],
        "annotations": [{"id": 1, "image_id": 0, "category_id": 7, "bbox": [10, 20, 40, 40]}],
    }
    return json.dumps(content | changes)


def label_studio(*values, image="/data/upload/3/0a1b2c3d-a.jpg"):
    size = {"original_width": 200, "original_height": 100, "image_rotation": 0}
    results = [{"id": f"r{at}", **size, "value": value} for at, value in enumerate(values)]
    task = {"id": 1, "annotations": [{"id": 1, "result": results, "was_cancelled": False}]}
    return json.dumps([task | {"data": {"image": image}}])


def rolabelimg_object(name="ship", box=(30, 30, 800**0.5, 800**0.5, math.pi / 4)):
    values = elements(("cx", "cy", "w", "h", "angle"), box)
    return f"<object><type>robndbox</type><name>{name}</name><robndbox>{values}</robndbox></object>"


def labelme_shape(kind, points, label="ship", **more):
    pairs = list(zip(points[0::2], points[1::2], strict=True))
    return {"label": label, "points": pairs, "group_id": None, "shape_type": kind} | more


def labelme(*shapes):
    image = {"imagePath": "..\\a.jpg", "imageData": None, "imageHeight": 100, "imageWidth": 200}
    return json.dumps({"version": "5.5.0", "flags": {}, "shapes": shapes} | image, indent=2)


def cvat_shape(tag="box", label="ship", **attributes):
    attributes = attributes or {"xtl": 10, "ytl": 20, "xbr": 50, "ybr": 60}
    pairs = " ".join(f'{key}="{value}"' for key, value in attributes.items())
    return f'<{tag} label="{label}" {pairs}></{tag}>\n'


def cvat(*shapes):
    image = f'<image id="0" name="a.jpg" width="200" height="100">\n{"".join(shapes)}</image>'
    return f"<annotations>\n<version>1.1</version>\n<meta></meta>\n{image}\n</annotations>\n"


def only_object(dataset):
    (record,) = dataset.records
    (annotation,) = record["annotations"]
    return annotation


def dataset_of(objects_by_image):
    """A dataset in memory, from {image id: [(name, bbox), ...]}."""
    records = []
    for image_id, objects in objects_by_image.items():
        labels = ImageLabels(width=200, height=100)
        for name, bbox in objects:
            labels.add_box(name, list(bbox))
        records.append(labels.to_record(Path(f"{image_id}.jpg")))
    names = sorted({name for objects in objects_by_image.values() for name, _ in objects})
    return Dataset("test data", records, tuple(names))


def ids(dataset):
    return [record["image_id"] for record in dataset.records]


def objects(dataset):
    """Every object, as (image id, class, upright box)."""
    return [
        (record["image_id"], annotation["name"], tuple(annotation["bbox"]))
        for record in dataset.records
        for annotation in record["annotations"]
    ]
