"""The one route from pixels to detections, for `predict` and `eval` alike."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, repeat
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
from fsdet.inference.reading_ahead import read_ahead
from fsdet.inference.seams import merge_tiles


class Predictor:
    """`starts` are the first classes of each model, where the network runs several at once."""

    def __init__(self, network: Network, card: ModelCard, starts: Sequence[int] = (0,)) -> None:
        self.network, self.card = network, card
        self._search_tile = CrowdNetwork(network, card, starts)

    def __call__(self, image: Path | np.ndarray, floor: float) -> Found:
        """Detections by falling score in a file, or in a (height, width, bands) array."""
        (found,) = self.run([plan_search(self.card, image, Search())], floor)
        return found

    def run(
        self,
        plans: Sequence[Plan],
        floor: float,
        journal: Journal | None = None,
        on_tile: Callable[[], object] = lambda: None,
    ) -> Iterator[Found]:
        """Each plan's detections. `journal` keeps each tile's, and spares the tiles that it has."""
        # Faint pieces shape joined boxes, which must not depend on the floor.
        lowest = min(floor, self.card.scoring_floor)
        turns = chain.from_iterable(self._turns(plan, journal) for plan in plans)
        with closing(read_ahead(turns)) as images:

            def search(plan: Plan, tile: Tile) -> Found:
                if journal and journal.had(plan.image, tile):
                    found = journal.get(plan.image, tile)
                else:
                    found = self._detect(next(images), tile, lowest)
                    if journal:
                        journal.put(plan.image, tile, found)
                on_tile()
                return found

            for plan in plans:
                found = self._merged(plan, partial(search, plan))
                yield found.take(found.scores > floor) if floor > lowest else found

    def _merged(self, plan: Plan, search: Callable[[Tile], Found]) -> Found:
        passes = []
        for tiles, classes in plan.passes:
            is_wanted = np.zeros(len(self.card.counts), dtype=bool)
            is_wanted[classes] = True
            parts = [part.take(is_wanted[part.classes]) for part in map(search, tiles)]
            if len(tiles) > 1:
                parts = [merge_tiles(parts, tiles, self.card.boxes, self.card.nms_threshold)]
            passes += parts
        found = Found.join(passes).by_score()
        if plan.area is None:
            return found
        return found.take(shapely.intersects_xy(plan.area, found.polygons.mean(axis=1)))

    def _turns(self, plan: Plan, journal: Journal | None) -> Iterator[Iterator[np.ndarray]]:
        """For `read_ahead`: the plan's reader, once for each tile that is left to search."""
        tiles = [tile for one in plan.passes for tile in one.tiles]
        if journal:
            tiles = [tile for tile in tiles if not journal.had(plan.image, tile)]
        return repeat(self._read(plan, tiles), len(tiles))

    def _read(self, plan: Plan, tiles: list[Tile]) -> Iterator[np.ndarray]:
        imagery = self.card.imagery
        view = View(imagery.short_side, imagery.max_side)
        wanted = [(tile.window, shown_size(*tile.window[2:], view, tile.scale)) for tile in tiles]
        with open_image(plan.image, plan.bands, plan.stretch) as source:
            yield from read_windows(source, wanted)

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
