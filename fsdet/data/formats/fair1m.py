"""FAIR1M 1.0 and 2.0: VOC's outline, with each object a closed ring of `x,y` points."""

import re

from fsdet.data.formats.base import ImageLabels
from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import numbers
from fsdet.data.formats.voc import Children, Voc


class Fair1m(Voc):
    name = "FAIR1M"
    signature = re.compile(r"<possibleresult")
    boxes = "oriented"

    def add_object(self, labels: ImageLabels, children: Children) -> None:
        if "possibleresult" not in children or "points" not in children:
            raise FileFault("<possibleresult> or <points> is missing")
        ring = [numbers((point.text or "").split(",")) for point in children["points"]]
        if len(ring) == 5 and ring[0] == ring[4]:
            ring.pop()
        if [len(point) for point in ring] != [2, 2, 2, 2]:
            raise FileFault("<points> must hold four corners, each as x,y")
        name = children["possibleresult"].findtext("name", "").strip()
        labels.add_polygon(name, [value for point in ring for value in point])
