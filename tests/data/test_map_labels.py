import json
import zipfile

import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from rasterio import Affine, warp

from fsdet.data.formats import base, map_layer
from fsdet.data.loading import load_dataset
from fsdet.data.polygons import object_polygons
from fsdet.errors import UserError
from fsdet.evaluation import map_layers
from fsdet.evaluation.detections import Detections
from tests.data.samples import DIAMOND, ids, objects, only_object, write, write_image

UTM = "EPSG:32633"
# Far from the zone's meridian, so that its north is 2 degrees off the north of other CRSs.
GRID = Affine(0.5, 0, 700_000, 0, -0.5, 6_000_000)
SHIP = shapely.Polygon(np.reshape(DIAMOND, (4, 2)))
BOX = shapely.box(100, 20, 180, 60)


def write_raster(path, grid=GRID, bands=1, crs=UTM):
    profile = {"width": 200, "height": 100, "count": bands, "dtype": "uint16"}
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=grid, **profile):
        return path


def write_layer(path, shapes, crs=UTM, grid=GRID, layer=None, options=None, **columns):
    """`shapes` are in the pixels of `grid`. GDAL reprojects them, where the reader uses pyproj."""

    def to_map(points):
        return np.transpose(warp.transform(UTM, crs or UTM, *(grid @ points.T)))

    placed = shapely.to_wkb(shapely.transform(np.array(shapes, dtype=object), to_map))
    columns = columns or {"class": ["ship"] * len(shapes)}
    values = [
        np.array(cells, dtype=object if cells[0] == str(cells[0]) else None)
        for cells in columns.values()
    ]
    kind = "Polygon" if path.suffix == ".shp" else "Unknown"
    pyogrio.raw.write(
        str(path),
        placed,
        values,
        list(columns),
        layer=layer,
        geometry_type=kind,
        crs=crs,
        **options or {},
    )
    return path


def placemark(shape, name="ship", more=""):
    lon, lat = warp.transform(UTM, "EPSG:4326", *(GRID @ shapely.get_coordinates(shape).T))
    points = " ".join(f"{x},{y},0" for x, y in zip(lon, lat, strict=True))
    ring = f"<LinearRing><coordinates>\n\t{points}\n</coordinates></LinearRing>"
    polygon = f"<Polygon><outerBoundaryIs>{ring}</outerBoundaryIs></Polygon>"
    return f"<Placemark><name>{name}</name>{more}{polygon}</Placemark>"


def kml(*parts):
    document = f"<Document><name>My Places</name>{''.join(parts)}</Document>"
    return f'<kml xmlns="http://www.opengis.net/kml/2.2">{document}</kml>'


def messages(dataset):
    return [problem.message for problem in dataset.problems]


@pytest.fixture
def scene(tmp_path):
    return write_raster(tmp_path / "scene.tif", bands=5)


@pytest.mark.parametrize("grid", [GRID, GRID @ Affine.rotation(25)])
@pytest.mark.parametrize(
    ("name", "crs", "options"),
    [
        ("boxes.geojson", "EPSG:4326", {"RFC7946": "YES"}),
        ("boxes.json", UTM, {"driver": "GeoJSON"}),
        ("côte 1.gpkg", "EPSG:3857", {}),
        ("boxes.shp", "EPSG:4326", {}),
        ("boxes.shp", "EPSG:3035", {}),
        ("boxes.kml", "EPSG:4326", {"driver": "KML"}),
    ],
)
def test_any_crs_gives_the_same_pixels(tmp_path, name, crs, options, grid):
    scene = write_raster(tmp_path / "scene.tif", grid)
    write_layer(tmp_path / name, [SHIP, BOX], crs, grid, options=options, label=["échelle"] * 2)
    dataset = load_dataset(tmp_path, "train", boxes="oriented")
    (record,) = dataset.records
    assert (record["file_name"], record["width"], record["height"]) == (str(scene), 200, 100)
    assert (dataset.classes, dataset.coverage, dataset.problems) == (("échelle",), "partial", [])
    found = shapely.polygons(object_polygons(record["annotations"], "oriented"))
    assert shapely.hausdorff_distance(found, [SHIP, BOX]).max() < 0.05
    assert ["hull_only" in item for item in record["annotations"]] == [False, True]


def test_a_rectangle_along_the_layers_own_axes_gives_no_angle(tmp_path, scene):
    (x,), (y,) = warp.transform(UTM, "EPSG:4326", [700_020], [5_999_970])
    rectangle = shapely.geometry.mapping(shapely.box(x, y, x + 0.0006, y + 0.0001))
    feature = {"type": "Feature", "properties": {}, "geometry": rectangle}
    path = write(tmp_path / "a.geojson", "\ufeff" + json.dumps(feature))
    ship = only_object(load_dataset(path, "train", boxes="oriented", class_name="ship"))
    assert ship["hull_only"] and abs(ship["polygon"][3] - ship["polygon"][5]) > 2  # as it was drawn


def test_what_is_left_out_is_reported_by_feature_id(tmp_path, scene):
    line, far = shapely.LineString([(0, 0), (9, 0), (9, 9)]), shapely.box(300, 0, 320, 9)
    edge, pair = shapely.box(195, 0, 215, 9), shapely.MultiPolygon([SHIP, BOX])
    shapes = [shapely.Point(5, 5), edge, line, far, None, pair]
    path = write_layer(tmp_path / "a.gpkg", shapes, label=["", "ship", "", "", "", "ship"])
    dataset = load_dataset(path, "train", coverage="complete")
    assert [box for _, _, box in objects(dataset)] == [(195, 0, 215, 9), (10, 10, 180, 60)]
    assert messages(dataset) == [
        "points, lines and empty shapes are left out: feature 1, feature 3, feature 5",
        "shapes off the raster are left out: feature 4",
        "a shape of several parts is one object: feature 6",
    ]
    assert dataset.coverage == "complete"


def test_several_layers_stop_with_the_choices(tmp_path, scene):
    for layer, number in (("ships", 1.0), ("tanks", 2.0)):
        path = write_layer(tmp_path / "a.gpkg", [BOX], layer=layer, code=[number])
    with pytest.raises(UserError, match="--layer: ships, tanks"):
        load_dataset(path, "inspect")
    assert load_dataset(path, "train", layer="tanks", class_field="code").classes == ("2",)


def test_a_null_is_an_empty_class_and_background_is_kept_apart(tmp_path, scene):
    path = write_layer(tmp_path / "a.geojson", [SHIP, BOX], name=["Background", None])
    with pytest.raises(UserError, match=r"'name' is empty for 1 of 2 objects \(feature 1\)"):
        load_dataset(path, "inspect")
    dataset = load_dataset(path, "train", class_name="pier")
    assert objects(dataset) == [("scene", "pier", BOX.bounds)]
    assert dataset.records[0]["background"] == [list(SHIP.bounds)]


def test_rasters_that_overlap_stop_with_the_choices(tmp_path, scene):
    other = write_raster(tmp_path / "winter.tif")
    write_raster(tmp_path / "far.tif", GRID @ Affine.translation(900, 0))
    write_image(tmp_path / "photo.jpg")
    path = write_layer(tmp_path / "a.geojson", [SHIP])
    with pytest.raises(UserError, match=f"--images with one of: {scene}, {other}.$"):
        load_dataset(path, "train")
    assert ids(load_dataset(path, "train", images=other)) == ["winter"]
    assert ids(load_dataset(path.rename(tmp_path / "winter.geojson"), "train")) == ["winter"]


def test_the_tiles_of_a_mosaic_share_a_layer_out(tmp_path, scene):
    write_raster(tmp_path / "east.tif", GRID @ Affine.translation(200, 0))
    path = write_layer(tmp_path / "a.geojson", [BOX, shapely.box(190, 0, 230, 9)])
    expected = [("scene", "ship", BOX.bounds), ("east", "ship", (-10, 0, 30, 9))]
    assert objects(load_dataset(path, "train")) == expected


def test_a_column_of_images_settles_which_raster(tmp_path, scene):
    winter = write_raster(tmp_path / "winter.tif")
    (tmp_path / "out").mkdir()
    columns = {"class": ["ship", "pier"], "score": [0.9, 0.8], "image": [str(winter), str(scene)]}
    path = write_layer(tmp_path / "out" / "found.gpkg", [SHIP, BOX], **columns)
    expected = [("winter", "ship", SHIP.bounds), ("scene", "pier", BOX.bounds)]
    assert objects(load_dataset(path, "train")) == expected
    assert objects(load_dataset(path, "train", images=winter)) == expected[:1]


@pytest.mark.parametrize("name", ["found.geojson", "found.gpkg"])
def test_a_layer_of_detections_reads_back_as_labels(tmp_path, scene, name):
    corners = [shapely.get_coordinates(shape)[:4] for shape in (SHIP, BOX)]
    found = Detections.from_columns([str(scene)] * 2, ["ship", "pier"], [0.9, 0.8], corners)
    map_layers.write_layer(found, tmp_path / name)
    (record,) = load_dataset(tmp_path / name, "train", boxes="oriented").records
    items = record["annotations"]
    assert [(item["name"], "hull_only" in item) for item in items] == [
        ("ship", False),
        ("pier", True),
    ]
    read = shapely.polygons(object_polygons(items, "oriented"))
    assert shapely.hausdorff_distance(read, [SHIP, BOX]).max() < 0.01


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_a_shapefile_without_its_prj_takes_the_rasters_crs(tmp_path, scene):
    dataset = load_dataset(write_layer(tmp_path / "a.shp", [BOX], crs=None), "train")
    assert objects(dataset) == [("scene", "ship", BOX.bounds)] and "no CRS" in messages(dataset)[0]


def test_a_layer_is_counted_without_its_raster_but_does_not_train(tmp_path):
    path = write_layer(tmp_path / "a.geojson", [SHIP, BOX], "EPSG:4326")
    dataset = load_dataset(path, "inspect")
    assert (len(objects(dataset)), len(dataset.problems)) == (2, 1)
    with pytest.raises(UserError, match="pass --images"):
        load_dataset(path, "train")
    with pytest.raises(UserError, match="has no map coordinates"):
        load_dataset(path, "train", images=write_image(tmp_path / "photo.png"))


def test_a_layer_that_labels_nothing_says_why(tmp_path, scene):
    path = write_layer(tmp_path / "a.geojson", [SHIP])
    content = json.loads(path.read_text())
    del content["crs"]
    with pytest.raises(UserError, match=r"no shape lies on .* \(700015, 5999995\) in WGS 84"):
        load_dataset(write(path, json.dumps(content)), "train")
    with pytest.raises(UserError, match="only points"):
        load_dataset(write_layer(tmp_path / "b.gpkg", [shapely.Point(1, 1)]), "train")


@pytest.mark.parametrize("column", ["image_path", "FileName"])
def test_any_column_of_images_parts_two_dates(tmp_path, column):
    may, _ = (write_raster(tmp_path / f"{name}.tif") for name in ("may", "june"))
    columns = {column: ["may.tif", "june.tif"], "label": ["ship"] * 2}
    path = write_layer(tmp_path / "a.geojson", [SHIP, BOX], **columns)
    expected = [("may", "ship", SHIP.bounds), ("june", "ship", BOX.bounds)]
    assert objects(load_dataset(path, "train")) == expected
    one = load_dataset(path, "train", images=may)
    assert objects(one) == expected[:1] and "not found are left out: june.tif" in messages(one)[0]
    (tmp_path / "june.tif").unlink()
    with pytest.raises(UserError, match=r"june\.tif, may\.tif, of which none is found"):
        load_dataset(path, "train", images=may.rename(tmp_path / "other.tif"))


@pytest.mark.parametrize(
    "damage",
    [
        lambda feature: feature.pop("type"),
        lambda feature: feature["geometry"].update(type="Rectangle"),
        lambda feature: feature["geometry"].update(type="MultiPolygon"),
        lambda feature: feature["geometry"]["coordinates"][0][1].pop(),
        lambda feature: feature["geometry"]["coordinates"][0].append(["700010", "5999990"]),
    ],
)
def test_a_feature_that_cannot_be_read_is_named(tmp_path, scene, damage):
    path = write_layer(tmp_path / "a.geojson", [SHIP, BOX])
    damage((content := json.loads(path.read_text()))["features"][1])
    with pytest.raises(UserError, match="cannot be read, counted from 0: 1;"):
        load_dataset(write(path, json.dumps(content)), "train")


def test_google_earths_kmz_with_folders_for_classes(tmp_path, scene):
    pin = "<Placemark><Point><coordinates>18,54,0</coordinates></Point></Placemark>"
    folders = [
        f"<Folder><name>{name}</name>{placemark(shape, 'Untitled Polygon')}{pin}</Folder>"
        for name, shape in (("ship", SHIP), ("pier", BOX))
    ]
    with zipfile.ZipFile(path := tmp_path / "My Places.kmz", "w") as archive:
        archive.writestr("doc.kml", kml(*folders))
    with pytest.raises(UserError, match=r"--class-field with one of: folder \(ship, pier\)"):
        load_dataset(path, "train")
    dataset = load_dataset(path, "train", class_field="folder")
    assert [name for _, name, _ in objects(dataset)] == ["ship", "pier"]
    assert objects(dataset)[0][2] == pytest.approx(SHIP.bounds, abs=1e-3)
    assert messages(dataset) == [
        "points, lines and empty shapes are left out: feature 2, feature 4"
    ]
    pier = only_object(load_dataset(path, "train", layer="pier", class_name="pier"))
    assert pier["bbox"] == pytest.approx(BOX.bounds, abs=1e-3)


def test_arcgis_kml_has_its_attributes_in_a_table(tmp_path, scene):
    table = (
        "<table><tr><td>FID</td><td>0</td></tr><tr><td>Classname</td><td>Fähre</td></tr></table>"
    )
    text = kml(placemark(SHIP, "0", f"<description><![CDATA[{table}]]></description>"))
    assert load_dataset(write(tmp_path / "a.kml", text), "train").classes == ("Fähre",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (kml("<NetworkLink><Link><href>b.kml</href></Link></NetworkLink>"), "links to another"),
        (kml(*(placemark(SHIP, f"ship {n}") for n in range(6))), "a name of its own"),
        (kml(placemark(SHIP).replace(",0 ", ",0 x ", 1)), "feature 1: 'x' is not a number"),
    ],
)
def test_an_unclear_kml_is_named_with_its_cause(tmp_path, scene, text, cause):
    with pytest.raises(UserError, match=cause):
        load_dataset(write(tmp_path / "a.kml", text), "train")


def test_a_table_in_map_coordinates_is_placed_beside_one_in_pixels(tmp_path, scene):
    write_raster(tmp_path / "degrees.tif", Affine(1e-5, 0, 15, 0, -1e-5, 54), crs="EPSG:4326")
    write_raster(tmp_path / "pixels.tif")
    rows = [
        "image_path,xmin,ymin,xmax,ymax,label",
        "scene.tif,700050,5999970,700090,5999990,ship",
        "degrees.tif,15.001,53.9994,15.0018,53.9998,ship",
        "pixels.tif,100,20,180,60,ship",
    ]
    path = write(tmp_path / "a.csv", "\n".join(rows))
    assert [box for _, _, box in objects(load_dataset(path, "train"))] == [
        pytest.approx(BOX.bounds)
    ] * 3
    with pytest.raises(UserError, match=r"scene\.tif: boxes wholly outside"):
        load_dataset(write(path, path.read_text().replace("7000", "8000")), "eval")


def test_a_western_longitude_lands_on_a_raster_that_counts_past_180(tmp_path):
    write_raster(tmp_path / "a.tif", Affine(1e-5, 0, 185, 0, -1e-5, 54), crs="EPSG:4326")
    shape = shapely.geometry.mapping(shapely.box(-174.999, 53.9994, -174.9982, 53.9998))
    path = write(tmp_path / "a.geojson", json.dumps({"type": "Feature", "geometry": shape}))
    ship = only_object(load_dataset(path, "train", class_name="ship"))
    assert ship["bbox"] == pytest.approx(BOX.bounds)


def test_limits(tmp_path, scene, monkeypatch):
    path = write_layer(tmp_path / "a.geojson", [SHIP, BOX])
    monkeypatch.setattr(base, "MAX_OBJECTS", 1)
    with pytest.raises(UserError, match="feature 1: an image has over 1 objects"):
        load_dataset(path, "train")
    with path.open("ab") as stream:
        stream.truncate(map_layer.MAX_SET_BYTES + 1)
    with pytest.raises(UserError, match="limit of 256 MB"):
        load_dataset(path, "train")
