"""The limits that the docs state, in a process whose memory is capped.

`data/test_fuzz.py` tries each label format on a file past its limit.
"""

import json
import os
import struct
import subprocess
import sys
import zlib

import pytest
import rasterio
from PIL import PngImagePlugin
from rasterio.windows import Window

from fsdet.data import layout, photos, raster_files
from fsdet.data.formats import base, parsing
from tests.data.samples import coco, voc_object, write, xml
from tests.documented.pages import ROOT
from tests.rasters import GRID, UTM, ground, noise, write_geojson

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA")

EXPORTED = ROOT / "tests" / "fixtures" / "onnx1" / "model.onnx"
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (int(sys.argv[1]),) * 2)
from fsdet.cli.main import main
sys.exit(main(sys.argv[2:]))
"""


def capped(command, seconds):
    """A command, with 1 GB of memory and so many seconds of CPU."""
    words = [sys.executable, "-c", CAPPED, str(seconds), *command.split()]
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each reserves memory
    return subprocess.run(words, cwd=ROOT, env=os.environ | threads, capture_output=True, text=True)


def write_sparse_scene(path, width, height):
    """Only its last corner has pixels."""
    shape = {"width": width, "height": height, "count": 3, "dtype": "uint8"}
    blocks = {"tiled": True, "blockxsize": 512, "blockysize": 512, "sparse_ok": True}
    with rasterio.open(path, "w", "GTiff", crs=UTM, transform=GRID, **shape, **blocks) as scene:
        scene.write(noise(256, 256).T, window=Window(width - 256, height - 256, 256, 256))


def write_blank_png(path, side, is_whole=True):
    """Of one bit a pixel, and so never read by window. Pillow would need a byte for each."""
    rows = bytes(side * (1 + (side + 7) // 8) if is_whole else 1)
    with path.open("wb") as stream:
        stream.write(b"\x89PNG\r\n\x1a\n")
        PngImagePlugin.putchunk(stream, b"IHDR", struct.pack(">IIB4x", side, side, 1))
        PngImagePlugin.putchunk(stream, b"IDAT", zlib.compress(rows, 1))
        PngImagePlugin.putchunk(stream, b"IEND")


def test_the_docs_state_the_limits_of_the_code():
    labels, scenes = ((ROOT / "docs" / name).read_text() for name in ("labels.md", "scenes.md"))
    sizes = [f"{size >> 20} MB" for size in (parsing.MAX_FILE_BYTES, parsing.MAX_SET_BYTES)]
    counts = [f"{n:,.0f}" for n in (base.MAX_OBJECTS, layout.MAX_FILES, parsing.MAX_COORDINATE)]
    assert all(f" {n} " in labels for n in [*sizes, f"{parsing.MAX_JSON_BYTES >> 30} GB", *counts])
    assert f"{raster_files.MAX_SIDE:,} pixels a side" in scenes
    assert f"{photos.MAX_PIXELS // 10**6} million pixels" in scenes


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.tif", lambda path: write_sparse_scene(path, 200_001, 300), "200,000 pixels a side"),
        ("a.png", lambda path: write_blank_png(path, 30_001, False), "900,000,000 pixels"),
        ("a.png", lambda path: write_blank_png(path, 2**31 - 1, False), "200,000 pixels a side"),
    ],
    ids=["scene", "photo", "absurd"],
)
def test_an_image_past_its_limit_is_refused_unread(tmp_path, name, make, message):
    make(tmp_path / name)
    done = capped(f"predict --model {EXPORTED} {tmp_path / name} --out {tmp_path}/a.json", 5)
    assert done.returncode == 2 and message in done.stderr, done.stderr


def test_results_past_their_limit_are_refused_unread(tmp_path):
    with write(tmp_path / "found.json", "[").open("ab") as stream:
        stream.truncate(parsing.MAX_JSON_BYTES + 1)
    labels = write(tmp_path / "a.json", coco())
    done = capped(f"eval --predictions {stream.name} --data {labels}", 5)
    assert done.returncode == 2 and "larger than the limit" in done.stderr, done.stderr


def test_the_largest_scene_is_drawn_and_searched_by_window(tmp_path):
    side, scene = raster_files.MAX_SIDE, tmp_path / "scene.tif"
    write_sparse_scene(scene, side, side)  # 120 GB of pixels
    corner = write_geojson(tmp_path / "a.geojson", [ground(side - 200, side - 200, side, side)])
    search = f"--area {corner} --min-score 0.01 --out {tmp_path}/a.json"
    for command in (
        f"inspect {corner} --images {scene} --class ship --out {tmp_path}/look",
        f"predict --model {EXPORTED} {scene} {search}",
    ):
        assert (done := capped(command, 30)).returncode == 0, done.stderr
    found = json.loads((tmp_path / "a.json").read_bytes())
    assert list((tmp_path / "look").iterdir()) and min(found[0]["polygon"][0]) > side - 1000


@pytest.mark.parametrize(("side", "status"), [(7000, 0), (30_000, 2)])
def test_a_photo_that_is_held_whole_fits_or_is_one_message(tmp_path, side, status):
    write_blank_png(tmp_path / "a.png", side)
    labels = write(tmp_path / "a.txt", "10 10 50 10 50 50 10 50 ship 0\n")
    done = capped(f"inspect {labels} --out {tmp_path}/look", 30)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    assert "Out of memory" in done.stderr if status else list((tmp_path / "look").iterdir())


def test_the_most_objects_of_an_image_are_counted_and_scored(tmp_path):
    cells = (divmod(number, 500) for number in range(base.MAX_OBJECTS))
    boxes = [f"{x}0 {y}0 {x}8 {y}0 {x}8 {y}8 {x}0 {y}8" for x, y in cells]
    labels = write(tmp_path / "a.txt", "".join(f"{box} ship 0\n" for box in boxes))
    write(tmp_path / "found" / "Task1_ship.txt", "".join(f"a 0.5 {box}\n" for box in boxes))
    assert (done := capped(f"inspect {labels} --json", 30)).returncode == 0, done.stderr
    assert json.loads(done.stdout)["objects"] == base.MAX_OBJECTS
    done = capped(f"eval --predictions {tmp_path}/found --data {labels} --json", 30)
    assert done.returncode == 0 and json.loads(done.stdout)["AP50"] == 100, done.stderr


def test_a_label_file_at_its_limit_fits(tmp_path):
    one = voc_object(extra="<pose>Unspecified</pose><difficult>0</difficult>").ljust(335)
    labels = write(tmp_path / "a.xml", xml(one * base.MAX_OBJECTS).ljust(parsing.MAX_FILE_BYTES))
    assert labels.stat().st_size == parsing.MAX_FILE_BYTES
    assert (done := capped(f"inspect {labels} --json", 30)).returncode == 0, done.stderr
    assert json.loads(done.stdout)["objects"] == base.MAX_OBJECTS
