"""From XML files to elements, without entities."""

from pathlib import Path

from lxml import etree

from fsdet.data.formats.faults import FileFault
from fsdet.data.formats.parsing import MAX_FILE_BYTES, read_bytes

_XML_PARSER = etree.XMLParser(
    resolve_entities=False, remove_comments=True, remove_pis=True, remove_blank_text=True
)


def read_xml(path: Path, tag: str = "annotation", limit: int = MAX_FILE_BYTES) -> etree._Element:
    """The file's outermost element, which must be `tag`."""
    root = parse_xml(read_bytes(path, limit))
    if root.tag != tag:
        raise FileFault(f"starts with <{root.tag}>, where a label file has <{tag}>")
    return root


def parse_xml(content: bytes) -> etree._Element:
    try:
        root = etree.fromstring(content.lstrip(), _XML_PARSER)
    except etree.XMLSyntaxError as error:
        raise FileFault(f"not valid XML ({error.msg})") from error
    if root.getroottree().docinfo.internalDTD is not None:
        raise FileFault("XML with a DOCTYPE or entities is refused; remove the DOCTYPE")
    return root
