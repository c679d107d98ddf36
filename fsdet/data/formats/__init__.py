"""Label formats. A new one is a file here and an entry in `FORMATS`."""

from fsdet.data.formats.base import LabelFormat
from fsdet.data.formats.coco import Coco
from fsdet.data.formats.dota import Dota
from fsdet.data.formats.fair1m import Fair1m
from fsdet.data.formats.nwpu import Nwpu
from fsdet.data.formats.oriented_voc import OrientedVoc
from fsdet.data.formats.voc import Voc
from fsdet.data.formats.yolo import Yolo, YoloObb

# The earlier one wins where a file fits two, and where a folder holds two of one kind of box.
FORMATS: tuple[type[LabelFormat], ...] = (OrientedVoc, Voc, Fair1m, Coco, Nwpu, YoloObb, Yolo, Dota)
