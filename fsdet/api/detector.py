"""A trained model, ready to predict, to be scored and to learn more.

What needs PyTorch is imported where it is used, so that an exported model runs without it.
"""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from fsdet.api.evaluating import Evaluation, score_as_model
from fsdet.api.finder import Finder
from fsdet.api.labels import AdaptOptions, Data, LabelOptions, Labels, to_dataset
from fsdet.api.model_loading import read_model, restore
from fsdet.data.records import BoxKindName, Dataset
from fsdet.data.stretch import asked_stretch
from fsdet.errors import UserError
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.metrics import MetricName
from fsdet.evaluation.scores import Scores
from fsdet.inference.network import LoadedModel
from fsdet.startup import quick_imports

if TYPE_CHECKING:
    from fsdet.api.exporting.judging import Comparison
    from fsdet.api.teaching import Memory
    from fsdet.checkpoint.model_file import ModelFile

_KEPT_CHOICES = ("scale", "relearn", "bands", "stretch", "config_file", "options", "coverage")


class Detector(Finder):
    """`options` are KEY VALUE pairs, such as `["MODEL.DEVICE", "cpu"]`."""

    def __init__(self, model: "ModelFile | LoadedModel", options: Sequence[str] = ()) -> None:
        self._model, self.options = model, tuple(options)
        self._taught: tuple[ModelFile | None, AdaptOptions, Memory] | None = None
        super().__init__(model if isinstance(model, LoadedModel) else restore(model, options))

    @classmethod
    def load(cls, path: str | Path, options: Sequence[str] = ()) -> Self:
        with quick_imports():
            return cls(read_model(Path(path).expanduser(), options), options)

    def save(self, path: str | Path) -> None:
        self.file.save(Path(path).expanduser())

    @property
    def file(self) -> "ModelFile":
        if isinstance(self._model, LoadedModel):
            raise UserError(f"{self.card.name} can only predict. Use the .pth that it came from.")
        return self._model

    @property
    def report(self) -> str:
        """How well it learnt, in plain words, if the default recipe has just taught it."""
        return self._taught[2].report if self._taught else ""

    def adapt(self, data: Data, out: str | Path, **choices: Unpack[AdaptOptions]) -> Self:
        """A new detector that also knows `data`'s classes, as `fsdet adapt` makes it in `out`."""
        return self._adapted(self.file, data, out, None, choices)

    @classmethod
    def learn(
        cls,
        data: Data,
        out: str | Path,
        *,
        boxes: BoxKindName | None = None,
        **choices: Unpack[AdaptOptions],
    ) -> Self:
        """A detector of `data`'s classes alone, as `fsdet adapt` makes it without `--model`."""
        return cls._adapted(None, data, out, boxes, choices)

    @classmethod
    def _adapted(
        cls,
        base: "ModelFile | None",
        data: Data,
        out: str | Path,
        boxes: str | None,
        choices: AdaptOptions,
        memory: "Memory | None" = None,
    ) -> Self:
        from fsdet.api.adapting import adapt_to
        from fsdet.api.teaching import Memory

        memory = memory or Memory(images=Path(out).expanduser() / "images")
        model = adapt_to(base, data, Path(out).expanduser(), boxes, memory=memory, **choices)
        detector = cls(model, ["MODEL.DEVICE", model.config.MODEL.DEVICE])
        if memory.teacher:
            kept: Any = {key: value for key, value in choices.items() if key in _KEPT_CHOICES}
            detector._taught = base, kept, memory
        return detector

    def teach_again(
        self,
        data: Data,
        out: str | Path,
        *,
        overwrite: bool = False,
        **labels: Unpack[LabelOptions],
    ) -> Self:
        """A new detector from changed labels of the classes that this one was just taught.

        `data` holds all of the labels, old and new. Teaching goes on from the features and head
        that this process still has, so it takes a few seconds.
        """
        if self._taught is None:
            raise UserError(
                "Only a detector that `learn` or `adapt` has just taught with the default recipe "
                "can be taught again. Use `adapt`."
            )
        base, choices, memory = self._taught
        asked: Any = {**choices, **labels, "overwrite": overwrite}
        if memory.teacher and memory.teacher.lessons != len(memory.runs):
            raise UserError("This detector has been taught again. Go on from the newest one.")
        return self._adapted(base, data, out, self.boxes, asked, replace(memory))

    def evaluate(
        self,
        data: Data,
        metric: MetricName = "voc07",
        *,
        min_score: float | None = None,
        scale: float | None = None,
        bands: Sequence[int] = (),
        stretch: Sequence[float] = (),
        area: str | Path | None = None,
        area_layer: str | None = None,
        out: str | Path | None = None,
        overwrite: bool = False,
        **labels: Unpack[LabelOptions],
    ) -> Scores:
        """AP on labels, or on the test images of a folder, label file or registered name.

        `area` is a map layer of fully labelled ground, and `out` a folder for `report.html`.
        """
        area, out = (Path(path).expanduser() if path else None for path in (area, out))
        evaluation = Evaluation(
            metric, (), min_score, area, area_layer, out, overwrite, scale, bands, stretch
        )
        card = self.card
        if not isinstance(data, str | Path | Dataset) and _has_only_arrays(data):
            imagery = replace(card.imagery, stretch=asked_stretch(stretch) or card.imagery.stretch)
            if bands:
                imagery = replace(imagery, bands=tuple(bands), bands_of=0)
            card = replace(card, imagery=imagery)
            evaluation = replace(evaluation, bands=(), stretch=())  # arrays are saved as they look
        with tempfile.TemporaryDirectory() as folder:
            dataset = to_dataset(data, "eval", card, Path(folder), labels)
            return evaluation.of_model(self, dataset).scores

    def export(
        self,
        path: str | Path,
        *,
        int8: Data | None = None,
        metric: MetricName = "voc07",
        max_loss: float = 1.0,
        overwrite: bool = False,
        **labels: Unpack[LabelOptions],
    ) -> "Comparison | None":
        """Write ONNX, as `fsdet export` does. `int8` is the data to calibrate and judge on."""
        from fsdet.api.exporting.calibration import split_labels
        from fsdet.api.exporting.writing import Int8, check_path, export

        check_path(path := Path(path).expanduser(), overwrite)
        if int8 is None:
            return export(self, path)
        with tempfile.TemporaryDirectory() as folder:
            split = split_labels(int8, self.card, Path(folder), labels)
            return export(self, path, Int8(split, metric, max_loss))

    def score(
        self,
        detections: Detections,
        dataset: Dataset,
        metric: MetricName = "voc07",
        novel: Sequence[str] = (),
    ) -> Scores:
        """AP by this model's classes. Those that it was taught, or has yet to be, are novel."""
        return score_as_model(self.card, detections, dataset, metric, novel).scores


def _has_only_arrays(data: Labels | Sequence[Labels]) -> bool:
    given = [data] if isinstance(data, Labels) else data
    return all(isinstance(labels.image, np.ndarray) for labels in given)
