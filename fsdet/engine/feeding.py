"""Where a step's inputs come from: image files, or the feature cache."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from fsdet import workers
from fsdet.data.training_set import Sample, TrainingSet
from fsdet.data.transforms import View
from fsdet.engine.features import FeatureStore
from fsdet.modeling.example import Example
from fsdet.modeling.meta_arch import FewShotRCNN


class Feed:
    """Each worker takes its share of a step's samples."""

    def batch(self, step: int) -> Sequence[dict[str, Any] | Example]:
        raise NotImplementedError

    def close(self) -> None:
        pass


class ImageFeed(Feed):
    """Reads the next step's images on `readers` threads while this step runs."""

    def __init__(self, data: TrainingSet, batch_size: int, readers: int) -> None:
        self._data, self._batch_size = data, batch_size
        self._pool = ThreadPoolExecutor(readers) if readers else None
        self._ahead: dict[int, list[Future]] = {}

    def batch(self, step: int) -> list[dict[str, Any]]:
        if self._pool is None:
            return list(
                map(self._data.load, workers.share(self._data.draw(step, self._batch_size)))
            )
        for wanted in {step, step + 1} - self._ahead.keys():
            samples = workers.share(self._data.draw(wanted, self._batch_size))
            self._ahead[wanted] = [self._pool.submit(self._data.load, one) for one in samples]
        return [future.result() for future in self._ahead.pop(step)]

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)


class FeatureCache(Feed):
    """Runs a model's frozen stages once for each tile and view.

    What follows from the labels ends with the run. With `shared`, later runs want the pyramids.
    """

    def __init__(
        self,
        data: TrainingSet,
        batch_size: int,
        model: FewShotRCNN,
        store: FeatureStore,
        shared: bool,
    ) -> None:
        self._data, self._batch_size, self._model, self._store = data, batch_size, model, store
        self._keeps_pyramids = shared or not {"rpn", "box_head"} <= model.frozen
        # Each example without its one large tensor, and that tensor's key.
        self._stubs: dict[tuple[int, View], tuple[Example, Hashable]] = {}

    def batch(self, step: int) -> list[Example]:
        return list(map(self.example, workers.share(self._data.draw(step, self._batch_size))))

    def example(self, sample: Sample) -> Example:
        if kept := self._stubs.get((sample.tile, sample.view)):
            return replace(_with_bulk(kept[0], self._store.tensors.get(kept[1])), seed=sample.seed)
        key, example = self._store.extract(self._data.load(sample), self._keeps_pyramids)
        self._model.precompute(example)
        if example.candidate_features is not None:
            key = object()
            self._store.tensors.put(key, example.candidate_features)
        if key in self._store.tensors:
            self._stubs[sample.tile, sample.view] = _with_bulk(example, torch.empty(0)), key
        return example

    def close(self) -> None:
        self._stubs.clear()


def _with_bulk(example: Example, bulk: Tensor) -> Example:
    if example.pyramid is None:
        return replace(example, candidate_features=bulk)
    return replace(example, pyramid=replace(example.pyramid, table=bulk))
