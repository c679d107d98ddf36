"""Vet a GDAL virtual raster, which could otherwise hold Python or name a server."""

from pathlib import Path

from lxml import etree

from fsdet.errors import UserError

# What gdalbuildvrt, gdal_translate and gdalwarp write. GDAL ignores case, and takes an attribute
# for an element of the same name.
_ELEMENTS = """VRTDataset SRS GeoTransform Metadata MDI VRTRasterBand MaskBand OverviewList
    ColorInterp ColorTable Entry NoDataValue HideNoDataValue Description UnitType Offset Scale
    CategoryNames Category Histograms HistItem HistMin HistMax BucketCount IncludeOutOfRange
    Approximate HistCounts SimpleSource ComplexSource AveragedSource NoDataFromMaskSource
    SourceFilename SourceBand SourceProperties SrcRect DstRect NODATA UseMaskBand ScaleOffset
    ScaleRatio Exponent SrcMin SrcMax DstMin DstMax Clip LUT ColorTableComponent MaskValueThreshold
    RemappedValue GCPList GCP BlockXSize BlockYSize GDALWarpOptions WarpMemoryLimit ResampleAlg
    WorkingDataType Option SourceDataset Transformer ApproxTransformer MaxError BaseTransformer
    GenImgProjTransformer SrcGeoTransform SrcInvGeoTransform DstGeoTransform DstInvGeoTransform
    ReprojectTransformer ReprojectionTransformer SourceSRS TargetSRS Options BandList BandMapping
    SrcNoDataReal SrcNoDataImag DstNoDataReal DstNoDataImag SrcAlphaBand DstAlphaBand Cutline
    CutlineBlendDist SrcGCPTransformer GCPTransformer Order Reversed Refine MinimumGcps Tolerance
    SrcTPSTransformer TPSTransformer SrcApproxErrorInPixel SrcHomographyTransformer Homography
    HomographyTransformer SrcRPCTransformer RPCTransformer HeightOffset HeightScale PixErrThreshold
    DEMPath DEMInterpolation DEMMissingValue DEMApplyVDatumShift DEMSRS"""
_ATTRIBUTES = """rasterXSize rasterYSize dataAxisToSRSAxisMapping coordinateEpoch domain format key
    dataType band blockXSize blockYSize subClass resampling relativeToVRT shared name xOff yOff
    xSize ySize c1 c2 c3 c4 src dst Projection Id Info Pixel Line X Y Z"""
_SUBCLASSES = ("vrtsourcedrasterband", "vrtwarpeddataset", "vrtwarpedrasterband")


def vrt_sources(path: Path) -> list[Path]:
    """The local files that a plain mosaic, band stack or warp reads. Any other VRT is refused."""
    tree = _parsed(path)
    if tree.docinfo.doctype or tree.xpath("//processing-instruction()"):
        raise _refusal(path, "a DOCTYPE or a processing instruction")
    elements, attributes = set(_ELEMENTS.lower().split()), set(_ATTRIBUTES.lower().split())
    sources = []
    for element in tree.iter(etree.Element):
        tag, text = element.tag.lower(), "".join(element.itertext())
        given = {key.lower(): value for key, value in element.items()}
        if tag not in elements or len(given) < len(element.attrib):
            raise _refusal(path, f"<{element.tag}>")
        if unknown := given.keys() - attributes:
            raise _refusal(path, f"the attribute {min(unknown)}")
        if given.get("subclass", _SUBCLASSES[0]).lower() not in _SUBCLASSES:
            raise _refusal(path, given["subclass"])
        if given.get("key", "").upper() == "OVERVIEW_FILE":
            raise _refusal(path, "OVERVIEW_FILE")
        if tag.endswith("srs") and text.strip().lower().startswith(("http", "/")):
            raise _refusal(path, f"the address {text}")
        if tag in ("sourcefilename", "sourcedataset"):
            sources.append(_source(path, text, given.get("relativetovrt", "0")))
        if tag == "dempath":  # GDAL takes it as it stands, whatever its attributes
            sources.append(_source(path, text, "0"))
    return list(dict.fromkeys(sources))


def changes_values(path: Path) -> bool:
    """Whether a VRT rescales its sources' values, or looks them up in a table."""
    tags = {element.tag.lower() for element in _parsed(path).iter(etree.Element)}
    return bool(tags & {"scaleratio", "exponent", "lut", "colortablecomponent"})


def _parsed(path: Path) -> etree._ElementTree:
    try:
        return etree.parse(path, etree.XMLParser(resolve_entities=False, strip_cdata=False))
    except etree.XMLSyntaxError as error:
        raise UserError(f"{path} is not a readable image ({error.msg}).") from error


def _source(path: Path, name: str, relative: str) -> Path:
    source = path.resolve().parent / name if relative == "1" else Path(name)
    # A colon or a bracket would make it a connection string or an inline dataset to GDAL.
    is_plain = not set(name.removeprefix(Path(name).drive)) & set(":<{") and name == name.strip()
    if not is_plain or name.startswith("/vsi") or relative not in ("0", "1"):
        raise _refusal(path, f"the source {name}")
    if not source.is_file():
        raise UserError(f"{path} needs {source}, which does not exist.")
    return source.absolute()


def _refusal(path: Path, what: str) -> UserError:
    return UserError(
        f"{path} has {what}. fsdet reads only mosaics, band stacks and warps of local files. "
        "If you trust this one, make a GeoTIFF of it with gdal_translate."
    )
