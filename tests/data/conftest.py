import pytest

from fsdet.data.loading import load_dataset
from tests.data.samples import write, write_image


@pytest.fixture
def load(tmp_path):
    """Loads one label file beside its image."""

    def load(name, text, **options):
        write_image(tmp_path / "a.jpg")
        write(tmp_path / "classes.txt", "tank\nship\n")
        write(tmp_path / f"._{name}", b"\x00\x05\x16\x07")
        write(tmp_path / name, text)
        return load_dataset(tmp_path, "train", **options)

    return load
