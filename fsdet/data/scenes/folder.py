"""Saving generated scenes as a VOC folder, with their oriented boxes in DOTA's format."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from fsdet.data.scenes.painting import Label
from fsdet.files import atomic_write, write_text

Scene = tuple[np.ndarray, list[Label]]  # RGB (H, W, 3) and what is in it


def write_subset(folder: Path, subset: str, scenes: Iterable[Scene]) -> None:
    stems = []
    for number, (image, labels) in enumerate(scenes):
        stem = f"{subset}_{number:04d}"
        with atomic_write(folder / "JPEGImages" / f"{stem}.jpg") as stream:
            Image.fromarray(image).save(stream, "JPEG", quality=92)
        write_text(folder / "Annotations" / f"{stem}.xml", _voc_file(stem, image, labels))
        write_text(folder / "labelTxt" / f"{stem}.txt", "".join(map(_dota_line, labels)))
        stems.append(stem)
    write_text(folder / "ImageSets" / "Main" / f"{subset}.txt", "".join(f"{s}\n" for s in stems))


def _voc_file(stem: str, image: np.ndarray, labels: list[Label]) -> str:
    height, width = image.shape[:2]
    return (
        "<annotation>\n"
        f"  <filename>{stem}.jpg</filename>\n"
        f"  <size><width>{width}</width><height>{height}</height><depth>3</depth></size>\n"
        f"{''.join(map(_voc_object, labels))}"
        "</annotation>\n"
    )


def _voc_object(label: Label) -> str:
    x1, y1, x2, y2 = label.box.round().astype(int)
    # VOC counts pixels from 1 and includes both ends.
    sides = f"<xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
    return (
        "  <object>\n"
        f"    <name>{label.name}</name>\n"
        "    <difficult>0</difficult>\n"
        f"    <bndbox>{sides}</bndbox>\n"
        "  </object>\n"
    )


def _dota_line(label: Label) -> str:
    return f"{' '.join(f'{value:.1f}' for value in label.polygon.flat)} {label.name} 0\n"
