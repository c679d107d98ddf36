"""The real labels of DIOR or MAR20 with generated images, for trying `--paper` without theirs.

The images hold no objects, so the figures mean nothing.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from fsdet.cli import console
from fsdet.data.image_files import image_stem
from fsdet.data.scenes.painting import paint_apron
from fsdet.files import refuse_existing, write_text

_SIDE = 800
_PICTURES = 4  # for each list; its images are links to them


def stand_in(labels: Path, out: Path, most: int | None, shot_lists: Path | None = None) -> None:
    """Keep the first `most` images of each list, and every one that the shot lists name."""
    lists = shot_lists.rglob("*.txt") if shot_lists else ()
    shots = {image_stem(line) for path in lists for line in path.read_text().split()}
    for name in ("JPEGImages", "Pictures"):
        (out / name).mkdir(parents=True)
    (out / "Annotations").symlink_to((labels / "Annotations").resolve())
    folders = [labels / "Annotations", *labels.glob("Annotations/*/")]
    for seed, path in enumerate(sorted(labels.glob("ImageSets/Main/*.txt"))):
        stems = path.read_text().split()
        stems = sorted({*stems[:most], *shots.intersection(stems)})
        write_text(out / path.relative_to(labels), "".join(f"{stem}\n" for stem in stems))
        pictures = [out / "Pictures" / f"{path.stem}{index}.jpg" for index in range(_PICTURES)]
        rng = np.random.default_rng(seed)
        for picture in pictures:
            Image.fromarray(paint_apron(rng, _SIDE)).save(picture)
        for index, stem in enumerate(stems):
            image, picture = out / "JPEGImages" / f"{stem}.jpg", pictures[index % _PICTURES]
            if (size := _stated_size(folders, stem)) == (_SIDE, _SIDE):
                image.hardlink_to(picture)
            else:
                Image.open(picture).resize(size).save(image)


def _stated_size(folders: list[Path], stem: str) -> tuple[int, int]:
    """An image of another size than its labels say would be refused."""
    text = next(path for one in folders if (path := one / f"{stem}.xml").is_file()).read_text()
    width, height = (re.search(rf"<{side}>\s*(\d+)", text) for side in ("width", "height"))
    return int(width[1] if width else 0) or _SIDE, int(height[1] if height else 0) or _SIDE


def run(args: argparse.Namespace) -> None:
    refuse_existing(args.out, overwrite=False)
    stand_in(args.labels, args.out, args.most, args.shot_lists)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path, help="the folder with Annotations and ImageSets")
    parser.add_argument("out", type=Path)
    parser.add_argument("--most", type=int, help="images of each list (default: all)")
    parser.add_argument("--shot-lists", type=Path, help="published lists, whose images are kept")
    sys.exit(console.run(lambda: run(parser.parse_args()), "stand_ins"))
