"""One ship in each format, in a 200 x 100 image called a.jpg: a file's name and its text."""

import json

from tests.data.samples import (
    DIAMOND,
    coco,
    cvat,
    cvat_shape,
    fair1m_object,
    label_studio,
    labelme,
    labelme_shape,
    oriented_object,
    rolabelimg_object,
    voc_object,
    xml,
)

DOTA_LINE = "30 10 50 30 30 50 10 30 ship 0\n"
YOLO_LINE = "1 0.15 0.4 0.2 0.4\n"
_COCO_DIAMOND = {
    "image_id": 0,
    "category_id": 7,
    "bbox": [10, 10, 40, 40],
    "segmentation": [DIAMOND],
}
_PERCENT = {"x": 5, "y": 20, "width": 20, "height": 40, "rotation": 0}
_DETECTION = {
    "image": "a.jpg",
    "class": "ship",
    "polygon": [[30, 10], [50, 30], [30, 50], [10, 30]],
}

UPRIGHT = {
    "VOC": ("a.xml", xml(voc_object())),
    "COCO": ("labels.json", coco()),
    "NWPU VHR-10": ("a.txt", "( 11, 21),(50,60),2 \n"),
    "YOLO": ("a.txt", YOLO_LINE),
    "LabelMe": ("a.json", labelme(labelme_shape("rectangle", [50, 20, 10, 60]))),
    "CVAT": ("annotations.xml", cvat(cvat_shape())),
    "Label Studio": ("project-3.json", label_studio(_PERCENT | {"rectanglelabels": ["ship"]})),
    "KITTI": (
        "a.txt",
        "ship 0.00 0 -1.57 10.00 20.00 50.00 60.00 1.6 1.5 3.7 -0.6 1.7 46.7 -1.5\n",
    ),
    "YOLO: confidence": ("a.txt", "1 0.15 0.4 0.2 0.4 0.81\n"),
    "CSV: WKT": ("a.csv", 'label,geometry\nship,"POLYGON ((10 20, 50 20, 50 60, 10 60, 10 20))"\n'),
    "CSV": ("boxes.csv", "image_path,xmin,ymin,xmax,ymax,label\na.jpg,10.0,20.0,50.0,60.0,ship\n"),
}
ORIENTED = {
    "oriented VOC": ("a.xml", xml(oriented_object())),
    "FAIR1M": ("a.xml", xml(fair1m_object("ship"))),
    "DOTA": ("a.txt", f"imagesource:GoogleEarth\ngsd:null\n{DOTA_LINE}"),
    "YOLO-OBB": ("a.txt", "1 0.15 0.1 0.25 0.3 0.15 0.5 0.05 0.3\n"),
    "roLabelImg": ("a.xml", xml(rolabelimg_object())),
    "LabelMe: polygon": ("a.json", labelme(labelme_shape("polygon", DIAMOND))),
    "CVAT: polygon": ("set.xml", cvat(cvat_shape("polygon", points="30,10;50,30;30,50;10,30"))),
    "COCO: polygon": ("labels.json", coco(annotations=[_COCO_DIAMOND])),
    "CSV: corners": ("a.csv", "class,x1,y1,x2,y2,x3,y3,x4,y4\nship,30,10,50,30,30,50,10,30\n"),
    "fsdet detections": ("found.json", json.dumps([_DETECTION])),
}
