"""Which tiles of a scene to search, and for which classes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from fsdet.checkpoint.card import Imagery, ModelCard
from fsdet.data.imagery import check_header, has_bands, is_deep
from fsdet.data.photos import check_fits
from fsdet.data.sources import array_size, is_rgb
from fsdet.data.stretch import Stretch
from fsdet.data.tiling import Tile, cut_tiles, tile_boxes
from fsdet.data.transforms import View, shown_size
from fsdet.data.zooms import Zoom, is_close, scale_for, scales_for
from fsdet.errors import UserError

MIN_SCALE, MAX_SCALE = 0.01, 16.0
_MOST_SHRINKING = 5  # of an image taken whole: a photograph of 24 megapixels at 800 px just passes
_LARGEST_CHIP = 2000  # pixels a side; a smaller image is no scene, however small a model likes it


@dataclass(frozen=True)
class Search:
    """What a user may ask for in place of the model's own choices."""

    classes: Collection[str] = ()  # as the model spells them; () takes all
    scale: float | None = None  # the model's pixels for each of the image's, for every class
    bands: tuple[int, ...] = ()
    area: shapely.Geometry | None = None  # in pixels; an object counts if its centre is within
    stretch: Stretch | None = None


class Pass(NamedTuple):
    tiles: list[Tile]
    classes: list[int]  # those to keep of what these tiles give: all dense, or all the R-CNN's


class Plan(NamedTuple):
    image: Path | np.ndarray
    bands: tuple[int, ...]
    area: shapely.Geometry | None
    passes: list[Pass]
    stretch: tuple[float, ...]

    @property
    def tile_count(self) -> int:
        return sum(len(tiles) for tiles, _ in self.passes)


def plan_search(card: ModelCard, image: Path | np.ndarray, search: Search) -> Plan:
    """One pass for each scale that a wanted class needs. All but bad pixels is refused here."""
    imagery, bands = card.imagery, search.bands or card.imagery.bands_for(image)
    if isinstance(image, Path):
        path, name, (width, height) = image, str(image), check_header(image, bands)
    else:
        path, name, (width, height) = None, "The array", array_size(image)
    if search.bands and not (has_bands(image) if isinstance(image, Path) else not is_rgb(image)):
        raise UserError(f"{name} is always read in its own colours. Leave --bands out.")
    if search.stretch and not is_deep(image, bands):
        raise UserError(f"{name} has 8-bit colours, which are not stretched. Leave --stretch out.")

    passes: list[Pass] = []
    for tiling, scale, names in _classes_by_pass(card, path, search.scale):
        if not (wanted := [one for one in names if one in search.classes or not search.classes]):
            continue
        if not MIN_SCALE <= scale <= MAX_SCALE:
            raise UserError(
                f"{name} would be resized {scale:.3g} times to find {wanted[0]}, and the limits "
                f"are {MIN_SCALE:g} and {MAX_SCALE:g}. Check its resolution, or set --scale."
            )
        scale_x, scale_y = scales_for(Zoom(scale), path)
        scales = [(scale_x * multiple, scale_y * multiple) for multiple in tiling.tile_scales]
        if not tiling.tile_size:
            if search.scale is None:
                _check_shrinking(name, width, height, tiling)
            check_fits(name, *shown_size(width, height, View(), max(scales)))
        needed = min(max(card.zooms[one].overlap for one in names), tiling.tile_size * 3 // 4)
        overlap = max(tiling.tile_overlap, needed)
        tiles = cut_tiles(width, height, tiling.tile_size, overlap, scales)
        if search.area is not None:
            tiles = _near(tiles, search.area.buffer(overlap / np.min(scales)))
        places = [i for i, one in enumerate(card.classes) if one in wanted]
        alike = (one for one in passes if card.classes[one.classes[0]] in card.dense)
        if same := next((one for one in alike if one.tiles == tiles), None):
            same.classes.extend(places)  # as in an image of one tile, whatever their overlaps
        else:
            passes.append(Pass(tiles, places))
    return Plan(image, bands, search.area, passes, search.stretch or imagery.stretch)


def _check_shrinking(name: str, width: int, height: int, imagery: Imagery) -> None:
    """A scene that is shrunk to a photograph's size has no objects left to find."""
    size = shown_size(width, height, View(imagery.short_side, imagery.max_side))
    if max(width, height) > max(_LARGEST_CHIP, _MOST_SHRINKING * max(size)):
        raise UserError(
            f"{name} is {width}x{height}, and the model takes images whole, so it would see only "
            f"{size[0]}x{size[1]} pixels. To search it in tiles, add INPUT.MIN_SIZE_TEST 0 "
            "INPUT.TILE.SIZE 1024. If its objects are large enough to be shrunk, pass --scale 1."
        )


def _classes_by_pass(
    card: ModelCard, path: Path | None, forced: float | None
) -> Iterator[tuple[Imagery, float, list[str]]]:
    """The R-CNN's classes, and then the dense ones, so that neither part changes the other's."""
    of_rcnn = [name for name in card.classes if name not in card.dense]
    groups = _classes_by_scale(card, of_rcnn, path, forced).items() if of_rcnn else ()
    for scale, names in (*groups, *_dense_groups(card, path, forced)):
        yield card.imagery_of(names[0]), scale, names


def _dense_groups(
    card: ModelCard, path: Path | None, forced: float | None
) -> list[tuple[float, list[str]]]:
    """A class joins an earlier one's pass only as it is, so that adding one changes no other."""
    groups: list[tuple[float, list[str]]] = []
    for name in card.dense:
        scale = scale_for(card.zooms[name], path) if forced is None else forced
        for shared, names in groups:
            overlap = max(card.imagery_of(name).tile_overlap, card.zooms[names[0]].overlap)
            if is_close(scale, shared) and card.zooms[name].overlap <= overlap:
                names.append(name)
                break
        else:
            groups.append((scale, [name]))
    return groups


def _classes_by_scale(
    card: ModelCard, classes: list[str], path: Path | None, forced: float | None
) -> dict[float, list[str]]:
    """Scales within a few percent share a pass, at the one nearest to the image's own."""
    if forced is not None:
        return {forced: classes}
    scales = {zoom: scale_for(zoom, path) for zoom in set(card.zooms.values())}
    groups: dict[float, list[str]] = {}
    for name in sorted(classes, key=lambda name: abs(scales[card.zooms[name]] - 1)):
        scale = scales[card.zooms[name]]
        shared = next((other for other in groups if is_close(scale, other)), scale)
        groups.setdefault(shared, []).append(name)
    return groups


def _near(tiles: list[Tile], area: shapely.Geometry) -> list[Tile]:
    shapely.prepare(area)
    touched = shapely.intersects(area, shapely.box(*tile_boxes(tiles).T))
    return [tile for tile, is_touched in zip(tiles, touched, strict=True) if is_touched]
