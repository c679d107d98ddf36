"""The one route from pixels to detections, for `predict` and `eval` alike."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import shapely

from fsdet.data.imagery import open_image, read_windows
from fsdet.data.sources import Window
from fsdet.data.tiling import Tile
from fsdet.data.transforms import View, shown_size
from fsdet.inference.crowds import CrowdNetwork
from fsdet.inference.journal import Journal
from fsdet.inference.network import Found, LoadedModel
from fsdet.inference.planning import Pass, Plan, Search, plan_search
from fsdet.inference.reading_ahead import read_ahead
from fsdet.inference.seams import merge_tiles


class Predictor:
    """`starts` are the first classes of each model, where the network runs several at once."""

    def __init__(self, model: LoadedModel, starts: Sequence[int] = (0,)) -> None:
        self.card, self.network, self._dense = model
        self._rcnn = CrowdNetwork(self.network, self.card, starts) if self.network else None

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

            def search(plan: Plan, one: Pass, tile: Tile) -> Found:
                subject = self._subject(plan, one)
                if journal and journal.had(subject, tile):
                    found = journal.get(subject, tile)
                else:
                    found = self._detect(next(images), one, tile, lowest)
                    if journal:
                        journal.put(subject, tile, found)
                on_tile()
                return found

            for plan in plans:
                found = self._merged(plan, partial(search, plan))
                yield found.take(found.scores > floor) if floor > lowest else found

    def _merged(self, plan: Plan, search: Callable[[Pass, Tile], Found]) -> Found:
        passes = []
        for one in plan.passes:
            tiles, is_wanted = one.tiles, np.zeros(len(self.card.counts), dtype=bool)
            is_wanted[one.classes] = True
            parts = [
                part.take(is_wanted[part.classes]) for part in map(partial(search, one), tiles)
            ]
            if len(tiles) > 1:
                parts = [merge_tiles(parts, tiles, self.card.boxes, self.card.nms_threshold)]
            passes += parts
        found = Found.join(passes).by_score()
        if plan.area is None:
            return found
        return found.take(shapely.intersects_xy(plan.area, found.polygons.mean(axis=1)))

    def _turns(self, plan: Plan, journal: Journal | None) -> Iterator[Iterator[np.ndarray]]:
        """For `read_ahead`: the plan's reader, once for each tile that is left to search."""
        wanted = []
        for one in plan.passes:
            imagery = self.card.imagery_of(self.card.classes[one.classes[0]])
            view, subject = View(imagery.short_side, imagery.max_side), self._subject(plan, one)
            wanted += [
                (tile.window, shown_size(*tile.window[2:], view, tile.scale))
                for tile in one.tiles
                if not (journal and journal.had(subject, tile))
            ]
        return repeat(self._read(plan, wanted), len(wanted))

    def _read(
        self, plan: Plan, wanted: list[tuple[Window, tuple[int, int]]]
    ) -> Iterator[np.ndarray]:
        with open_image(plan.image, plan.bands, plan.stretch) as source:
            yield from read_windows(source, wanted)

    def _detect(self, pixels: np.ndarray, one: Pass, tile: Tile, floor: float) -> Found:
        """A tile's detections in the scene's pixels."""
        if _is_blank(pixels[::16, ::16]) and _is_blank(pixels):
            return Found.join([])
        if self._is_dense(one):
            assert self._dense is not None
            found = self._dense(pixels, floor, one.classes)
        else:
            assert self._rcnn is not None
            found = self._rcnn(pixels, floor)
        x, y, width, height = tile.window
        stretch = np.array([width / pixels.shape[1], height / pixels.shape[0]])
        return found._replace(polygons=found.polygons * stretch + (x, y))

    def _is_dense(self, one: Pass) -> bool:
        return self.card.classes[one.classes[0]] in self.card.dense

    def _subject(self, plan: Plan, one: Pass) -> object:
        """What the journal files a pass's tiles under. Both parts may search the same tile."""
        return (plan.image, "dense") if self._is_dense(one) else plan.image


def _is_blank(pixels: np.ndarray) -> bool:
    """Of one colour, as nodata, transparent and undeclared borders all are once read."""
    return bool((pixels == pixels[0]).all() and (pixels[0] == pixels[0, 0]).all())
