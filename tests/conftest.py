import socket
import tarfile
from pathlib import Path

import pytest
import torch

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


@pytest.fixture
def exact(monkeypatch):
    """Convolutions in full fp32, where a GPU would round to TensorFloat-32."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


@pytest.fixture
def eager(monkeypatch):
    """Dense heads look at every peak, so that one of a few steps finds something."""
    monkeypatch.setattr("fsdet.dense.head._LEAST_CENTRE", 0)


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


@pytest.fixture
def offline(tmp_path_factory, monkeypatch):
    """No network and empty model caches in this process. Gives what it tried to reach."""
    attempts, caches = [], tmp_path_factory.mktemp("caches")

    def look_up(host, *_, **__):
        attempts.append(host)
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")

    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
        monkeypatch.setattr(socket, name, look_up)
    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, lambda _, address: look_up(address))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(caches / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    for variable in ("FVCORE_CACHE", "TORCH_HOME"):
        monkeypatch.setenv(variable, str(caches))
    return attempts
