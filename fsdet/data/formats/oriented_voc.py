"""VOC XML with four corners in a <robndbox>, as in DIOR-R and MAR20."""

import re

from fsdet.data.formats.base import ImageLabels
from fsdet.data.formats.parsing import flag
from fsdet.data.formats.voc import Children, Voc, coordinates, text

_CORNERS = [
    f"{axis}_{corner}"
    for corner in ("left_top", "right_top", "right_bottom", "left_bottom")
    for axis in "xy"
]


class OrientedVoc(Voc):
    name = "oriented VOC"
    signature = re.compile(r"<robndbox")
    boxes = "oriented"

    def add_object(self, labels: ImageLabels, children: Children) -> None:
        polygon = coordinates(children, "robndbox", _CORNERS)
        labels.add_polygon(text(children, "name"), polygon, flag(text(children, "difficult")))
