"""Where a scene's pixels come from: an array, or a raster that is read a window at a time."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from fsdet.data.bands import choose_bands, holds_data, interleaved, is_transparency
from fsdet.data.fills import find_fills
from fsdet.data.raster_files import bit_depth, gdal_session, open_raster, refuse_pages, stamp
from fsdet.data.stretch import STRETCH, Levels, Stretch, fit_levels
from fsdet.errors import UserError

STRIP_PIXELS = 2**21  # the most that is decoded at once
_PATCHES, _PATCH_SIDE = 16, 96  # a larger scene is sampled in 16 x 16 patches for its stretch
_ENOUGH_SAMPLES = 20_000

_levels_by_file: dict[tuple, Levels] = {}


class Window(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """Its rows and its columns, as rasterio takes them."""
        return (self.y, self.y + self.height), (self.x, self.x + self.width)

    def strips(self) -> Iterator["Window"]:
        """The window from top to bottom, in parts of bounded size."""
        rows, end = max(1, STRIP_PIXELS // self.width), self.y + self.height
        for y in range(self.y, end, rows):
            yield Window(self.x, y, self.width, min(rows, end - y))


class Source(Protocol):
    width: int
    height: int
    is_striped: bool  # reading any part of a row decodes all of it

    def read(self, window: Window) -> np.ndarray:
        """(height, width, 3) RGB bytes."""

    def close(self) -> None: ...


class ArraySource:
    """(height, width) or (height, width, bands) values. Three bands of bytes are RGB already."""

    is_striped = False

    def __init__(
        self, array: np.ndarray, bands: Sequence[int] = (), stretch: Sequence[float] = STRETCH
    ) -> None:
        self.width, self.height = array_size(array)
        self._array = np.atleast_3d(array)
        count = self._array.shape[2]
        self._is_rgb = is_rgb(array)
        chosen = choose_bands(["undefined"] * count, () if self._is_rgb else bands, "The array")
        self._bands = [band - 1 for band in chosen]
        is_deep = array.dtype != np.uint8
        self._levels = _scene_levels(self, Stretch(*stretch), "The array") if is_deep else None

    def read(self, window: Window) -> np.ndarray:
        if self._is_rgb:
            return self._part(window)
        if self._levels is None:
            return interleaved(self._planes(window))
        return interleaved(self._levels.apply(*self.values(window)))

    def values(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        planes = self._planes(window)
        return planes, holds_data(planes)

    def close(self) -> None:
        pass

    def _part(self, window: Window) -> np.ndarray:
        x, y, width, height = window
        return np.ma.filled(self._array[y : y + height, x : x + width], 0)

    def _planes(self, window: Window) -> np.ndarray:
        return self._part(window).transpose(2, 0, 1)[self._bands]


class RasterSource:
    def __init__(
        self, path: Path, bands: Sequence[int] = (), stretch: Sequence[float] = STRETCH
    ) -> None:
        self._path, self._stretch = path, Stretch(*stretch)
        with gdal_session(path):
            self._raster = raster = open_raster(path)
            refuse_pages(raster, path)
            self.width, self.height = raster.width, raster.height
            self.is_striped = raster.driver == "VRT" or raster.block_shapes[0][1] >= self.width
            tags = [tag.name for tag in raster.colorinterp]
            self._bands = choose_bands(tags, bands, str(path))
            first = self._bands[0]
            if raster.dtypes[first - 1].startswith("complex"):
                raise UserError(f"{path} holds complex numbers. Save their amplitude instead.")
            self._palette = None
            if tags[first - 1] == "palette":
                self._bands, colours = (first,), np.array(list(raster.colormap(first).values()))
                self._palette = (colours[:, :3] * (colours[:, 3:] > 0)).astype(np.uint8)
            # A band that was asked for is data, whatever its tag.
            self._alpha = None if (alpha := alpha_band(path, tags)) in self._bands else alpha
            flags = [flag.name for flag in raster.mask_flag_enums[first - 1]]
            self._has_mask = flags == ["per_dataset"]
            self._nodata = [raster.nodatavals[band - 1] for band in self._bands]
            has_bytes = all(raster.dtypes[band - 1] == "uint8" for band in self._bands)
            self.is_deep = not has_bytes and self._palette is None
            self._white = 2 ** bit_depth(raster, first) - 1 if has_bytes else 255

    def read(self, window: Window) -> np.ndarray:
        if self.is_deep:
            return interleaved(self._levels().apply(*self.values(window)))
        # Bytes keep their nodata value: where that is 255, white roofs have it too.
        planes, shown = self._planes(window)
        if self._palette is not None:
            planes = self._palette.T.take(planes[0], axis=1, mode="clip")
        elif self._white < 255:
            planes = (
                np.linspace(0, 255, self._white + 1)
                .round()
                .astype(np.uint8)
                .take(planes, mode="clip")
            )
        return interleaved(planes if shown is None else planes * shown)

    def values(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        planes, shown = self._planes(window)
        valid = holds_data(planes, self._nodata)
        return planes, valid if shown is None else valid & shown

    def close(self) -> None:
        self._raster.close()

    def _planes(self, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        """The chosen bands, and which pixels the alpha band or the mask shows."""
        part = window.ranges
        with gdal_session(self._path):
            if len({self._raster.dtypes[band - 1] for band in self._bands}) == 1:
                planes = self._raster.read(self._bands, window=part)
            else:
                planes = np.vstack([self._raster.read([band], window=part) for band in self._bands])
            if self._alpha:
                return planes, self._raster.read([self._alpha], window=part)[0] > 0
            if self._has_mask:
                return planes, self._raster.read_masks(self._bands[:1], window=part)[0] > 0
        return planes, None

    def _levels(self) -> Levels:
        key = self._path.absolute(), stamp(self._path), self._bands, self._stretch
        if key not in _levels_by_file:
            declared = [value for value in self._nodata if value is not None]
            _levels_by_file[key] = _scene_levels(self, self._stretch, str(self._path), declared)
        return _levels_by_file[key]


def alpha_band(path: Path, tags: Sequence[str]) -> int | None:
    """The band, from 1, that holds a raster's transparency. `tags` has each band's colour."""
    if "alpha" not in tags:
        return None
    band = len(tags) - tags[::-1].index("alpha")
    return band if _holds_transparency(path.absolute(), stamp(path), band) else None


@lru_cache(maxsize=1024)
def _holds_transparency(path: Path, changed: tuple[int, int], band: int) -> bool:
    with gdal_session(path), open_raster(path) as raster:
        if raster.driver == "PNG":
            return True
        parts = [
            np.vstack([raster.read([one], window=patch.ranges) for one in (band, 1)]).reshape(2, -1)
            for row in _patches(raster.width, raster.height)
            for patch in row
        ]
    samples = np.hstack(parts)
    return is_transparency(samples[0], samples[1:])


def array_size(array: np.ndarray) -> tuple[int, int]:
    """The width and height of an array that can be an image."""
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uif":
        raise UserError(
            f"An image is (height, width, bands) numbers, not {array.shape} {array.dtype}."
        )
    if array.ndim == 3 and len(array) <= 16 < array.shape[2]:  # bands first, as rasterio reads
        raise UserError(f"An image is (height, width, bands), not {array.shape}. Transpose it.")
    return array.shape[1], array.shape[0]


def is_rgb(array: np.ndarray) -> bool:
    return array.dtype == np.uint8 and array.shape[2:] == (3,)


def _scene_levels(
    source: ArraySource | RasterSource, stretch: Stretch, name: str, nodata: Sequence[float] = ()
) -> Levels:
    """One stretch for the whole scene. It depends on the pixels, not on how they are stored."""
    rows = [list(map(source.values, row)) for row in _patches(source.width, source.height)]
    values, valid = (np.block([[patch[part] for patch in row] for row in rows]) for part in (0, 1))
    samples = values[:, valid]
    fills = [*nodata, *find_fills(samples)]
    step = math.ceil(source.width * source.height / (_PATCHES * _PATCH_SIDE) ** 2)
    if step > 1 and _has_little_ground(samples, fills):  # a thin flight line between the patches
        strips = map(source.values, Window(0, 0, source.width, source.height).strips())
        samples = np.hstack([part[:, shown][:, ::step].copy() for part, shown in strips])
        fills = [*nodata, *find_fills(samples)]
    rim = np.hstack([values[:, 0], values[:, -1], values[:, :, 0], values[:, :, -1]])
    return fit_levels(samples, rim, fills, stretch, name)


def _has_little_ground(samples: np.ndarray, fills: Sequence[float]) -> bool:
    ground = samples[0, ~np.isin(samples[0], fills)]
    return len(ground) < _ENOUGH_SAMPLES or ground.min() == ground.max()


def _patches(width: int, height: int) -> list[list[Window]]:
    """Rows of windows that sample a scene evenly, and cover a small one."""
    return [
        [Window(x, y, columns, rows) for x, columns in _patch_spans(width)]
        for y, rows in _patch_spans(height)
    ]


def _patch_spans(length: int) -> list[tuple[int, int]]:
    if length <= _PATCHES * _PATCH_SIDE:
        return [(0, length)]
    centres = (np.arange(_PATCHES) + 0.5) * length / _PATCHES
    return [(int(centre - _PATCH_SIDE / 2), _PATCH_SIDE) for centre in centres]
