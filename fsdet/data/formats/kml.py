"""KML and KMZ as a map layer. Read here, since GDAL would follow their links to servers."""

import re
import zipfile
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import shapely
from lxml import etree

from fsdet.data.formats.faults import FileFault, listing, within
from fsdet.data.formats.parsing import MAX_SET_BYTES, check_size, numbers, read_bytes
from fsdet.data.formats.xml_files import parse_xml
from fsdet.data.layers import Layer

KML_SUFFIXES = (".kml", ".kmz")
_UNNAMED = re.compile(r"Untitled (Polygon|Path|Placemark)")  # Google Earth's default names
_HTML = etree.HTMLParser(encoding="utf-8")


def read_kml(path: Path, folder: str | None = None, flag: str = "--layer") -> Layer:
    """Every placemark, or those within the named folder. They are numbered from 1."""
    from pyproj import CRS

    root = parse_xml(
        _unzipped(path) if path.suffix.lower() == ".kmz" else read_bytes(path, MAX_SET_BYTES)
    )
    if root.find(".//{*}NetworkLink") is not None:
        raise FileFault("it links to another file; save the places themselves as KML")
    marks = dict(enumerate(root.iter("{*}Placemark"), 1))
    if folder is not None:
        names = sorted({name for mark in marks.values() for name in _folders(mark)})
        if folder not in names:
            raise FileFault(f"has no folder {folder!r}; choose with {flag}: {listing(names)}")
        marks = {number: mark for number, mark in marks.items() if folder in _folders(mark)}
    shapes = np.empty(len(marks), dtype=object)
    for row, (number, mark) in enumerate(marks.items()):
        with within(f"feature {number}"):
            shapes[row] = _shape(mark)
    rows = list(map(_fields, marks.values()))
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = {key: np.array([row.get(key) for row in rows], dtype=object) for key in keys}
    return Layer(folder or path.stem, shapes, np.array(list(marks)), columns, CRS("EPSG:4326"))


def _unzipped(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if member.filename.lower().endswith(".kml") and "__MACOSX" not in member.filename:
                    check_size(member.file_size, MAX_SET_BYTES)
                    with archive.open(member) as stream:
                        return stream.read(MAX_SET_BYTES)
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise FileFault(f"not a readable KMZ ({error})") from error
    raise FileFault("holds no .kml")


def _folders(mark: etree._Element) -> list[str]:
    """The names of the folders around a placemark, from the innermost."""
    return [folder.findtext("{*}name", "").strip() for folder in mark.iterancestors("{*}Folder")]


def _shape(mark: etree._Element) -> shapely.Geometry | None:
    """The polygons, and paths that end where they start. None for points and other lines."""
    shells: list[tuple[etree._Element, list]] = []
    holes = defaultdict(list)  # by the <Polygon> that has them
    for line in mark.iter("{*}LinearRing", "{*}LineString"):
        text = re.sub(r", +", ",", line.findtext("{*}coordinates", ""))
        points = [numbers(point.split(",")[:2]) for point in text.split()]
        is_ring = line.tag.endswith("LinearRing")
        if any(len(point) != 2 for point in points) or (is_ring and len(points) < 3):
            raise FileFault("<coordinates> must list three or more of longitude,latitude")
        if (boundary := line.getparent()).tag.endswith("innerBoundaryIs") and is_ring:
            holes[boundary.getparent()].append(points)
        elif is_ring or (len(points) > 3 and points[0] == points[-1]):
            shells.append((boundary.getparent(), points))
    polygons = [shapely.Polygon(points, holes[owner]) for owner, points in shells]
    return shapely.MultiPolygon(polygons) if polygons else None


def _fields(mark: etree._Element) -> dict[str, str]:
    name = mark.findtext("{*}name", "").strip()
    fields = {"name": "" if _UNNAMED.fullmatch(name) else name}
    fields["folder"] = next(iter(_folders(mark)), "")
    # ArcGIS writes a feature's attributes only as an HTML table of names and values.
    description = mark.findtext("{*}description", "")
    if "<td" in description and (page := etree.HTML(description.encode(), _HTML)) is not None:
        for row in page.iter("tr"):
            if len(row) == 2:
                key, value = ("".join(cell.itertext()).strip() for cell in row)
                fields[key] = "" if value == "<Null>" else value
    for item in mark.iter("{*}Data", "{*}SimpleData"):
        fields[item.get("name", "")] = (item.findtext("{*}value") or item.text or "").strip()
    return fields
