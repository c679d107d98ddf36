"""Tiny files for those that the docs take a reader to have."""

import json

import torch
from detectron2.config import get_cfg
from detectron2.modeling import build_model
from PIL import Image

from fsdet.data.benchmarks import BENCHMARKS
from tests.checkpoint.test_files import STOCK_YAML
from tests.checkpoint.test_oriented_imports import DOTA, expanded_config, mmrotate_weights
from tests.data.samples import DIAMOND, voc_object, write, write_voc, xml
from tests.rasters import ground, noise, write_geojson, write_raster
from tests.tiny import TINY, fsdet

SIDE = 160
# Other names that the docs have for the files of `write_stand_ins`.
_ALIASES = dict.fromkeys(["DATA", "CHIPS", "SCENES", "SHIPS", "my-labels", "scenes"], "data")
_ALIASES |= {"M": "runs/base/model.pth", "base.pth": "runs/base/model.pth"}
_ALIASES |= {"model.pth": "run/model.pth", "geotiff_labels.geojson": "boxes.geojson"}
_ALIASES |= dict.fromkeys(["OSBS_029.tif", "sample_geotiff.tif"], "scene.tif")


def provide(stand_ins, names, folder):
    """Link into `folder` those of `names` that have a stand-in and are not there yet."""
    for name in (name.rstrip("/") for name in names):
        source, link = stand_ins / _ALIASES.get(name, name), folder / name
        if source.exists() and not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)


def write_stand_ins(folder):
    write_benchmark(folder / "data", BENCHMARKS["nwpu"].classes)
    _write_dior(folder / "datasets")
    _write_scene(folder)
    _write_others_checkpoints(folder)
    polygon = list(zip(DIAMOND[::2], DIAMOND[1::2], strict=True))
    found = {"image": "00.jpg", "class": "airplane", "score": 0.9, "polygon": polygon}
    write(folder / "found.json", json.dumps([found]))

    data, base = f"--data {folder}/data SOLVER.MAX_ITER 1", folder / "runs" / "base"
    assert fsdet(f"train {data} --novel airplane --out {base} {TINY}") == 0
    hald = f"adapt {data} --model {base}/model.pth --shots 1 --config-file hald"
    assert fsdet(f"{hald} --out {folder}/run") == 0
    return folder


def write_benchmark(folder, classes):
    """VOC and DOTA labels, with one object of every class in each image. Returns `trainval`."""
    stems = [f"{number:02}" for number in range(13)]
    write_voc(folder, {}, trainval=stems[2:], test=stems[:2])
    (folder / "JPEGImages").mkdir()
    for seed, stem in enumerate(stems):
        Image.fromarray(noise(SIDE, SIDE, seed=seed)).save(folder / "JPEGImages" / f"{stem}.jpg")
        elements, lines = [f"<source><image>{stem}</image></source>"], ""
        for place, name in enumerate(classes):
            x, y = (32 * cell for cell in divmod(place, 5))
            elements.append(voc_object(name, (x + 1, y + 1, x + 32, y + 32)))
            lines += f"{x + 4} {y} {x + 32} {y + 4} {x + 28} {y + 32} {x} {y + 28} {name} 0\n"
        write(folder / "Annotations" / f"{stem}.xml", xml(*elements, size=(SIDE, SIDE)))
        write(folder / "labelTxt" / f"{stem}.txt", lines)
    return stems[2:]


def _write_dior(datasets):
    classes = BENCHMARKS["dior"].classes
    stems = write_benchmark(datasets / "DIOR", classes)
    for name in classes:
        lists = datasets / "shot-lists" / "dior" / "benchmark_3shot"
        write(lists / f"box_3shot_{name}_train.txt", "\n".join(stems[:3]))


def _write_scene(folder):
    write_raster(folder / "scene.tif", noise(SIDE, SIDE))
    Image.fromarray(noise(SIDE, SIDE)).save(folder / "scene.jpg")
    planes = [ground(10, 10, 42, 42), ground(80, 90, 112, 122)]
    write_geojson(folder / "boxes.geojson", planes, **{"class": "airplane"})
    write(folder / "OSBS_029.xml", xml(voc_object("Tree", (11, 11, 42, 42)), size=(SIDE, SIDE)))
    write_geojson(folder / "checked.geojson", [ground(0, 0, SIDE, SIDE)])


def _write_others_checkpoints(folder):
    (cfg := get_cfg()).merge_from_file(str(write(folder / "config.yaml", STOCK_YAML)))
    torch.save({"model": build_model(cfg).state_dict()}, folder / "model_final.pth")
    meta = {"config": expanded_config(), "CLASSES": tuple(DOTA.split())}
    mmrotate = {"meta": meta, "state_dict": mmrotate_weights()}
    torch.save(mmrotate, folder / "oriented_rcnn_r50_fpn_1x_dota_le90.pth")
