"""Where a step's inputs come from: image files, or the feature cache."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, Protocol

import torch
from torch import Tensor

from fsdet.data.training_set import Sample, TrainingSet
from fsdet.data.transforms import View
from fsdet.engine.store import TensorStore
from fsdet.modeling.example import Example
from fsdet.modeling.meta_arch import FewShotRCNN


class Feed(Protocol):
    def batch(self, step: int) -> Sequence[dict[str, Any] | Example]: ...

    def close(self) -> None: ...


class ImageFeed:
    """Reads the next step's images on `workers` threads while this step runs."""

    def __init__(self, data: TrainingSet, batch_size: int, workers: int) -> None:
        self._data, self._batch_size = data, batch_size
        self._pool = ThreadPoolExecutor(workers) if workers else None
        self._ahead: dict[int, list[Future]] = {}

    def batch(self, step: int) -> list[dict[str, Any]]:
        if self._pool is None:
            return list(map(self._data.load, self._data.draw(step, self._batch_size)))
        for wanted in {step, step + 1} - self._ahead.keys():
            samples = self._data.draw(wanted, self._batch_size)
            self._ahead[wanted] = [self._pool.submit(self._data.load, one) for one in samples]
        return [future.result() for future in self._ahead.pop(step)]

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)


class FeatureCache:
    """Runs a model's frozen stages once for each tile and view.

    It belongs to one model and one set of labels and ends with the run, so it cannot go stale.
    Each image is computed alone, so what is kept and what is recomputed agree to the last bit.
    """

    def __init__(
        self, data: TrainingSet, batch_size: int, model: FewShotRCNN, store: TensorStore
    ) -> None:
        self._data, self._batch_size, self._model, self._store = data, batch_size, model, store
        self._stubs: dict[tuple[int, View], Example] = {}  # each without its one large tensor

    def batch(self, step: int) -> list[Example]:
        return list(map(self.example, self._data.draw(step, self._batch_size)))

    def example(self, sample: Sample) -> Example:
        key = sample.tile, sample.view
        if key in self._stubs:
            return replace(_with_bulk(self._stubs[key], self._store.get(key)), seed=sample.seed)
        example = self._model.precompute(self._data.load(sample))
        bulk = example.pyramid.table if example.pyramid else example.candidate_features
        if bulk is not None and self._store.put(key, bulk):
            self._stubs[key] = _with_bulk(example, torch.empty(0))
        return example

    def close(self) -> None:
        self._stubs.clear()
        self._store.close()


def _with_bulk(example: Example, bulk: Tensor) -> Example:
    if example.pyramid is None:
        return replace(example, candidate_features=bulk)
    return replace(example, pyramid=replace(example.pyramid, table=bulk))
