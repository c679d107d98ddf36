import tarfile
from pathlib import Path

import pytest

from fsdet.data.scenes import generate_scenes
from tests.tiny import TINY, fsdet

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def real_data():
    """The folder of real samples, which are other people's and so not in the repository."""
    if not REAL_DATA.is_dir():
        pytest.skip("needs the real samples in ../shared/data")
    return REAL_DATA


@pytest.fixture(scope="session")
def unpacked(real_data, tmp_path_factory):
    """A function from an archive's name to the folder that it was unpacked into, once."""
    root = tmp_path_factory.mktemp("archives")

    def unpack(name):
        if not (root / name).exists():
            with tarfile.open(real_data / f"{name}.tar.xz") as archive:
                archive.extractall(root / name, filter="data")
        return root / name

    return unpack


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A small generated VOC and DOTA folder."""
    return generate_scenes(tmp_path_factory.mktemp("scenes"), train=24, test=6, size=128)


@pytest.fixture(scope="session")
def base_model(scenes, tmp_path_factory):
    """The path of a tiny, barely trained model that has yet to learn `airplane`."""
    out = tmp_path_factory.mktemp("base")
    assert (
        fsdet(f"train --data {scenes} --out {out} --novel airplane {TINY} SOLVER.MAX_ITER 6") == 0
    )
    return out / "model.pth"
