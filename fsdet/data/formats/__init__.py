"""Label formats. A new one is a file here and an entry in `FORMATS`."""

from fsdet.data.formats.base import LabelFormat
from fsdet.data.formats.coco import Coco
from fsdet.data.formats.csv_boxes import CsvBoxes
from fsdet.data.formats.cvat import Cvat
from fsdet.data.formats.dota import Dota
from fsdet.data.formats.fair1m import Fair1m
from fsdet.data.formats.kitti import Kitti
from fsdet.data.formats.label_studio import LabelStudio
from fsdet.data.formats.labelme import LabelMe
from fsdet.data.formats.map_layer import MapLayer
from fsdet.data.formats.nwpu import Nwpu
from fsdet.data.formats.oriented_voc import OrientedVoc
from fsdet.data.formats.predictions import Predictions
from fsdet.data.formats.visdrone import VisDrone
from fsdet.data.formats.voc import RoLabelImg, Voc
from fsdet.data.formats.yolo import Yolo, YoloObb

# The earlier one wins where a file fits two, and where a folder holds two of one kind of box.
FORMATS: tuple[type[LabelFormat], ...] = (
    RoLabelImg,
    OrientedVoc,
    Cvat,
    LabelMe,
    Voc,
    Fair1m,
    LabelStudio,
    Coco,
    Nwpu,
    YoloObb,
    Yolo,
    Dota,
    VisDrone,
    Kitti,
    # These often lie beside a dataset's real labels, as an index, an outline or results.
    MapLayer,
    CsvBoxes,
    Predictions,
)
