"""Where a scene's pixels come from: an array, or a raster that is read a window at a time."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from fsdet.data.bands import (
    STRETCH,
    choose_bands,
    holds_data,
    interleaved,
    stretch_limits,
    stretched,
)
from fsdet.data.raster_files import gdal_session, open_raster, stamp
from fsdet.errors import UserError

STRIP_PIXELS = 2**21  # the most that is decoded at once
_PATCHES, _PATCH_SIDE = 16, 96  # a larger scene is sampled in 16 x 16 patches for its stretch
_ENOUGH_SAMPLES = 20_000

_limits_by_file: dict[tuple, np.ndarray] = {}


class Window(NamedTuple):
    x: int
    y: int
    width: int
    height: int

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
        self._limits = None if array.dtype == np.uint8 else _scene_limits(self, stretch)

    def read(self, window: Window) -> np.ndarray:
        if self._is_rgb:
            return self._part(window)
        if self._limits is None:
            return interleaved(self._planes(window))
        values, valid = self.values(window)
        return interleaved(stretched(values, self._limits, valid))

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
        self._path, self._stretch = path, tuple(stretch)
        with gdal_session(path):
            self._raster = raster = open_raster(path)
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
            # Near infrared is often tagged as alpha, and is data if it was asked for.
            alphas = [band for band, tag in enumerate(tags, 1) if tag == "alpha"]
            self._alpha = next((band for band in alphas if band not in self._bands), None)
            flags = [flag.name for flag in raster.mask_flag_enums[first - 1]]
            self._has_mask = flags == ["per_dataset"]
            self._nodata = [raster.nodatavals[band - 1] for band in self._bands]
            self._is_deep = any(raster.dtypes[band - 1] != "uint8" for band in self._bands)

    def read(self, window: Window) -> np.ndarray:
        if self._is_deep and self._palette is None:
            limits = self._limits()
            values, valid = self.values(window)
            return interleaved(stretched(values, limits, valid))
        # Bytes keep their nodata value: where that is 255, white roofs have it too.
        planes, shown = self._planes(window)
        if self._palette is not None:
            planes = self._palette.T.take(planes[0], axis=1, mode="clip")
        return interleaved(planes if shown is None else planes * shown)

    def values(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        planes, shown = self._planes(window)
        valid = holds_data(planes, self._nodata)
        return planes, valid if shown is None else valid & shown

    def close(self) -> None:
        self._raster.close()

    def _planes(self, window: Window) -> tuple[np.ndarray, np.ndarray | None]:
        """The chosen bands, and which pixels the alpha band or the mask shows."""
        x, y, width, height = window
        part = (y, y + height), (x, x + width)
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

    def _limits(self) -> np.ndarray:
        key = self._path.absolute(), stamp(self._path), self._bands, self._stretch
        if key not in _limits_by_file:
            _limits_by_file[key] = _scene_limits(self, self._stretch)
        return _limits_by_file[key]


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


def _scene_limits(source: ArraySource | RasterSource, stretch: Sequence[float]) -> np.ndarray:
    """One stretch for the whole scene. It depends on the pixels, not on how they are stored."""

    def sample(window: Window, step: int = 1) -> np.ndarray:
        values, valid = source.values(window)
        return values[:, valid][:, ::step].copy()

    patches = [
        Window(x, y, width, height)
        for y, height in _patch_spans(source.height)
        for x, width in _patch_spans(source.width)
    ]
    samples = np.hstack([sample(patch) for patch in patches])
    step = math.ceil(source.width * source.height / (_PATCHES * _PATCH_SIDE) ** 2)
    if samples.shape[1] < _ENOUGH_SAMPLES and step > 1:  # a thin flight line between the patches
        whole = Window(0, 0, source.width, source.height)
        samples = np.hstack([sample(strip, step) for strip in whole.strips()])
    return stretch_limits(samples, stretch)


def _patch_spans(length: int) -> list[tuple[int, int]]:
    if length <= _PATCHES * _PATCH_SIDE:
        return [(0, length)]
    centres = (np.arange(_PATCHES) + 0.5) * length / _PATCHES
    return [(int(centre - _PATCH_SIDE / 2), _PATCH_SIDE) for centre in centres]
