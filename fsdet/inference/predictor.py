"""The one route from pixels to detections, for `predict` and `eval` alike."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import shapely

from fsdet.checkpoint.card import ModelCard
from fsdet.data.imagery import open_image, read_windows
from fsdet.data.tiling import Tile
from fsdet.data.transforms import View, shown_size
from fsdet.inference.crowds import CrowdNetwork
from fsdet.inference.journal import Journal
from fsdet.inference.network import Found, Network
from fsdet.inference.planning import Plan, Search, plan_search
from fsdet.inference.seams import merge_tiles


class Predictor:
    """`starts` are the first classes of each model, where the network runs several at once."""

    def __init__(self, network: Network, card: ModelCard, starts: Sequence[int] = (0,)) -> None:
        self.network, self.card = network, card
        self._search_tile = CrowdNetwork(network, card, starts)

    def __call__(self, image: Path | np.ndarray, floor: float) -> Found:
        """Detections by falling score in a file, or in a (height, width, bands) array."""
        return self.run(plan_search(self.card, image, Search()), floor)

    def run(
        self,
        plan: Plan,
        floor: float,
        journal: Journal | None = None,
        on_tile: Callable[[], object] = lambda: None,
    ) -> Found:
        """`journal` keeps each tile's detections, and spares the tiles that it already has."""
        # Faint pieces shape joined boxes, which must not depend on the floor.
        lowest = min(floor, self.card.scoring_floor)
        passes = []
        for tiles, classes in plan.passes:
            parts = []
            for part in self._tile_results(plan, tiles, lowest, journal):
                parts.append(part.take(np.isin(part.classes, classes)))
                on_tile()
            if len(tiles) > 1:
                parts = [merge_tiles(parts, tiles, self.card.boxes, self.card.nms_threshold)]
            passes += parts
        found = Found.join(passes).by_score()
        if plan.area is not None:
            found = found.take(shapely.intersects_xy(plan.area, found.polygons.mean(axis=1)))
        return found.take(found.scores > floor) if floor > lowest else found

    def _tile_results(
        self, plan: Plan, tiles: list[Tile], floor: float, journal: Journal | None
    ) -> Iterator[Found]:
        done = 0
        while journal and done < len(tiles) and (found := journal.get(plan.image, tiles[done])):
            yield found
            done += 1
        if not (tiles := tiles[done:]):
            return
        imagery = self.card.imagery
        view = View(imagery.short_side, imagery.max_side)
        wanted = [(tile.window, shown_size(*tile.window[2:], view, tile.scale)) for tile in tiles]
        with open_image(plan.image, plan.bands, imagery.stretch) as source:
            for tile, pixels in zip(tiles, read_windows(source, wanted), strict=True):
                found = self._detect(pixels, tile, floor)
                if journal:
                    journal.put(plan.image, tile, found)
                yield found

    def _detect(self, pixels: np.ndarray, tile: Tile, floor: float) -> Found:
        """A tile's detections in the scene's pixels."""
        if _is_blank(pixels[::16, ::16]) and _is_blank(pixels):
            return Found.join([])
        found, (x, y, width, height) = self._search_tile(pixels, floor), tile.window
        stretch = np.array([width / pixels.shape[1], height / pixels.shape[0]])
        return found._replace(polygons=found.polygons * stretch + (x, y))


def _is_blank(pixels: np.ndarray) -> bool:
    """Of one colour, as nodata, transparent and undeclared borders all are once read."""
    return bool((pixels == pixels[0]).all() and (pixels[0] == pixels[0, 0]).all())
