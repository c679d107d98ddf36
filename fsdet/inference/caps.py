"""The limits of a paper's protocol, which scoring keeps to and prediction does not."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fsdet.checkpoint.card import ModelCard
from fsdet.data.records import Dataset
from fsdet.evaluation.columns import places_in_groups
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.image_names import image_positions
from fsdet.inference.planning import Search, plan_search


def as_scored(card: ModelCard) -> ModelCard:
    """A model that takes images whole gets one look at each, however crowded, as in the papers."""
    if card.imagery.tile_size:
        return card
    return replace(card, imagery=replace(card.imagery, crowd=0))


def within_cap(
    card: ModelCard, detections: Detections, dataset: Dataset, search: Search | None = None
) -> Detections:
    """Each image's best `max_detections`, or that many for each tile that `search` cut it into.

    The R-CNN and the dense heads have a cap each, so that neither crowds the other out.
    """
    if not 0 < card.max_detections < len(detections):
        return detections
    images = image_positions(detections, dataset.records, dataset.source)
    groups = 2 * images + np.isin(detections.classes, list(card.dense))
    caps = np.full(2 * len(dataset.records), card.max_detections)
    for group in np.flatnonzero(np.bincount(groups) > card.max_detections):
        image, is_dense = divmod(group, 2)
        if is_dense or card.imagery.tile_size:
            path = Path(dataset.records[image]["file_name"])
            caps[group] *= sum(
                len(tiles)
                for tiles, classes in plan_search(card, path, search or Search()).passes
                if (card.classes[classes[0]] in card.dense) == is_dense
            )
    order = np.argsort(-detections.scores, kind="stable")
    return detections[np.sort(order[places_in_groups(groups[order]) < caps[groups[order]]])]
