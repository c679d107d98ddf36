"""Which images the paths given to `predict` stand for."""

from collections.abc import Sequence
from pathlib import Path

from fsdet.data.image_files import is_image
from fsdet.data.photos import is_drawn_on
from fsdet.data.raster_files import driver_of, raster_parts
from fsdet.errors import UserError


def find_images(inputs: Sequence[Path], out: Path) -> list[Path]:
    """Each file, and the images in and below each folder, once."""
    images: dict[Path, Path] = {}
    for path in inputs:
        if not (found := _images_below(path, out) if path.is_dir() else [(path.resolve(), path)]):
            raise UserError(f"{path} holds no images.")
        for real, image in found:
            images.setdefault(real, image)
    return list(images.values())


def files_of(image: Path) -> Sequence[Path]:
    """The image's own file, and then a VRT's parts."""
    is_vrt = image.suffix.lower() == ".vrt" and driver_of(image) == "VRT"
    return raster_parts(image) if is_vrt else [image]


def _images_below(folder: Path, out: Path) -> list[tuple[Path, Path]]:
    """Each image's real path and the one that it is found by. A VRT stands for its parts."""
    paths = sorted(p for p in folder.rglob("*") if is_image(p.name) and p.is_file())
    found, out = (
        [(path.resolve(), path) for path in paths if not _is_hidden(path, folder)],
        out.resolve(),
    )
    pictures = out if folder.resolve() in out.parents else None
    # A label folder's links must not lend their names to the images that they lead to.
    files = {real for real, path in found if not path.is_symlink()}
    found = [
        (real, path)
        for real, path in found
        if not (real in files and path.is_symlink()) and not _is_picture(real, pictures)
    ]
    parts = {part.resolve() for _, path in found for part in files_of(path)[1:]}
    return [(real, path) for real, path in found if real not in parts]


def _is_hidden(path: Path, folder: Path) -> bool:
    """Such as the copies in `.ipynb_checkpoints`, or macOS's `._` files."""
    return any(part.startswith(".") for part in path.relative_to(folder).parts)


def _is_picture(path: Path, out: Path | None) -> bool:
    """Whether an earlier run drew it: it says so, or is named in `out` as a run names them."""
    is_so_named = out in path.parents and path.suffix == ".jpg" and is_image(path.stem)
    return is_so_named or is_drawn_on(path)
