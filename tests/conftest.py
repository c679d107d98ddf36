import tarfile
from pathlib import Path

import pytest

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
