"""Detections as columns, whatever made them and whichever kind of box they have."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import shapely
from numpy.typing import ArrayLike

from fsdet.errors import UserError

if TYPE_CHECKING:
    import supervision

Row = tuple[str, str, float, list[float]]  # image, class, score, and x1, y1, ... x4, y4


@dataclass(frozen=True, eq=False)
class Detections:
    """N detections on any number of images. An upright box is its four corners."""

    images: np.ndarray  # (N,) str: a record's `image_id`, or the image's path or file name
    classes: np.ndarray  # (N,) str: class names
    scores: np.ndarray  # (N,) float
    polygons: np.ndarray  # (N, 4, 2) float: x, y in pixels

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | list[int] | slice) -> Self:
        """The detections that a mask, indices or a slice select."""
        return type(self)(
            self.images[rows], self.classes[rows], self.scores[rows], self.polygons[rows]
        )

    def rows(self) -> Iterator[Row]:
        """One detection at a time, for writing: corners are rounded to a hundredth of a pixel."""
        corners = self.polygons.astype(float).reshape(-1, 8).round(2)
        columns = (self.images, self.classes, self.scores, corners)
        return zip(*(column.tolist() for column in columns), strict=True)

    def to_shapely(self, crs: Any = None) -> np.ndarray:
        """(N,) polygons in pixels, or on the map in `crs`, such as "EPSG:4326"."""
        from fsdet.evaluation.map_layers import on_map

        return shapely.polygons(self.polygons if crs is None else on_map(self, crs))

    def to_supervision(self, classes: Sequence[str] = ()) -> "supervision.Detections":
        """One image's detections. Class ids are places in `classes`, or among those found."""
        try:
            import supervision
        except ModuleNotFoundError as error:
            raise UserError(f"{error}. Install it: pip install supervision") from error
        if len(set(self.images.tolist())) > 1:
            raise UserError("supervision holds one image's detections. Select an image first.")
        names = self.classes.tolist()
        ids = {name: place for place, name in enumerate(classes or sorted(set(names)))}
        if unknown := set(names) - ids.keys():
            raise UserError(f"The classes given lack {min(unknown)!r}.")
        return supervision.Detections(
            xyxy=hulls(self.polygons),
            confidence=self.scores,
            class_id=np.array([ids[name] for name in names], dtype=int),
            data={"class_name": self.classes, "xyxyxyxy": self.polygons},
        )

    def save(self, path: str | Path, *, layer: str | None = None, overwrite: bool = False) -> None:
        """Write a .json or .csv in pixels, or a .geojson or a `layer` of a .gpkg on the map."""
        from fsdet.evaluation import map_layers, results

        map_layers.refuse_taken(path := Path(path).expanduser(), layer, overwrite)
        if path.suffix.lower() in map_layers.MAP_SUFFIXES:
            map_layers.write_layer(self, path, layer)
        elif path.suffix.lower() in results.RESULT_SUFFIXES:
            results.write_results(self, path)
        else:
            raise UserError(f"{path} should end in .json, .csv, .geojson or .gpkg.")

    @classmethod
    def from_rows(cls, rows: Iterable[Row]) -> Self:
        columns = list(zip(*rows, strict=True)) or [()] * 4
        return cls.from_columns(*columns)

    @classmethod
    def from_columns(
        cls, images: ArrayLike, classes: ArrayLike, scores: ArrayLike, polygons: ArrayLike
    ) -> Self:
        """Detections from lists, which may be empty. A polygon may be eight numbers in a row."""
        return cls(
            np.asarray(images, dtype=str),
            np.asarray(classes, dtype=str),
            np.asarray(scores, dtype=float),
            np.asarray(polygons, dtype=float).reshape(-1, 4, 2),
        )

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        parts = [cls.from_rows([]), *parts]
        return cls(
            np.concatenate([part.images for part in parts]),
            np.concatenate([part.classes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.polygons for part in parts]),
        )


def hulls(polygons: np.ndarray) -> np.ndarray:
    """The upright boxes (N, 4) around polygons (N, 4, 2)."""
    corners = polygons.T  # (2, 4, N): NumPy is slow to reduce along so short an axis
    sides = [reduce(extreme, axis) for extreme in (np.minimum, np.maximum) for axis in corners]
    return np.stack(sides, axis=1)
