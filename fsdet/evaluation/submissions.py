"""The files that the DOTA and FAIR1M evaluation servers take."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lxml import etree
from lxml.builder import E

from fsdet.data.image_files import image_stem
from fsdet.data.names import class_key, resolve_names
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections, Row
from fsdet.files import atomic_write, write_text


def write_dota_task1(detections: Detections, classes: Sequence[str], folder: Path) -> None:
    """Write `Task1_<class>.txt` for every class, also for those with no detection."""
    resolve_names(set(detections.classes.tolist()), classes, "The submission")
    if unfit := [name for name in classes if "/" in name or "\\" in name]:
        raise UserError(f"The class {unfit[0]!r} cannot be part of a file's name. Rename it.")
    stems = _stems(detections.images.tolist())
    if unfit := [stem for stem in stems.values() if len(stem.split()) != 1]:
        raise UserError(f"DOTA's format has no room for spaces: rename the image {unfit[0]!r}.")

    lines = defaultdict(list)
    for image, name, score, corners in detections.rows():
        lines[class_key(name)].append(" ".join(map(str, [stems[image], score, *corners])) + "\n")
    for name in classes:
        write_text(folder / f"Task1_{name.replace(' ', '-')}.txt", "".join(lines[class_key(name)]))


def write_fair1m(detections: Detections, image_ids: Sequence[str], folder: Path) -> None:
    """Write `<image>.xml` for every image, also for those with no detection."""
    wanted = _stems(image_ids)
    stems = _stems(detections.images.tolist())
    if unknown := sorted(set(stems.values()) - set(wanted.values())):
        raise UserError(f"The image {unknown[0]!r} has detections but is not in the submission.")

    rows = defaultdict(list)
    for row in detections.rows():
        rows[stems[row[0]]].append(row)
    for stem in wanted.values():
        with atomic_write(folder / f"{stem}.xml") as stream:
            document = etree.ElementTree(_fair1m_file(stem, rows[stem]))
            document.write(stream, encoding="utf-8", xml_declaration=True, pretty_print=True)


def _stems(images: Iterable[str]) -> dict[str, str]:
    """What the servers call each image: its file's name without the suffix."""
    by_stem: dict[str, str] = {}
    for image in dict.fromkeys(images):
        stem = image_stem(image)
        if by_stem.setdefault(stem, image) != image:
            raise UserError(f"{by_stem[stem]} and {image} would both be submitted as {stem!r}.")
    return {image: stem for stem, image in by_stem.items()}


def _fair1m_file(stem: str, rows: list[Row]) -> etree._Element:
    return E.annotation(
        E.source(E.filename(f"{stem}.tif"), E.origin("GF2/GF3")),
        E.research(
            E.version("1.0"),
            E.provider("fsdet"),
            E.author("fsdet"),
            E.pluginname("FAIR1M"),
            E.pluginclass("object detection"),
            E.time("2021-03"),  # as in the dataset's own files
        ),
        E.objects(*(_fair1m_object(name, score, corners) for _, name, score, corners in rows)),
    )


def _fair1m_object(name: str, score: float, corners: list[float]) -> etree._Element:
    points = [f"{x},{y}" for x, y in zip(corners[::2], corners[1::2], strict=True)]
    return E.object(
        E.coordinate("pixel"),
        E.type("rectangle"),
        E.description("None"),
        E.possibleresult(E.name(name), E.probability(str(score))),
        E.points(*map(E.point, [*points, points[0]])),
    )
