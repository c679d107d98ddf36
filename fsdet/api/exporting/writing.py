"""A model file in; an ONNX file out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import onnx

from fsdet.api.configuring import prediction_config
from fsdet.api.detector import Detector
from fsdet.api.exporting.calibration import Split, calibration_tiles
from fsdet.api.exporting.judging import Comparison, Judge
from fsdet.checkpoint.dense_weights import restore_dense
from fsdet.checkpoint.model_file import ModelFile
from fsdet.config.defaults import has_rcnn
from fsdet.config.heads import answered_by_dense_heads, answered_classes
from fsdet.errors import UserError
from fsdet.evaluation.metrics import MetricName, metric_named
from fsdet.files import refuse_existing
from fsdet.inference.export.dense import trace_dense
from fsdet.inference.export.graph import TracedModel, build_graph
from fsdet.inference.export.parts import check_size
from fsdet.inference.export.quantising import choices, quantise
from fsdet.inference.onnx_file import write_exported
from fsdet.inference.onnx_network import onnx_model
from fsdet.progress import progress_bar

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Int8:
    """How to quantise."""

    split: Split
    metric: MetricName = "voc07"
    max_loss: float = 1.0  # points of AP

    def __post_init__(self) -> None:
        metric_named(self.metric)
        if not self.max_loss >= 0:
            raise UserError(f"--max-loss is in points of AP, from 0, not {self.max_loss}.")


def check_path(out: Path, overwrite: bool) -> None:
    if out.suffix.lower() != ".onnx" or out.is_dir():
        raise UserError(f"{out} should be a file whose name ends in .onnx.")
    refuse_existing(out, overwrite)


def export(detector: Detector, out: Path, int8: Int8 | None = None) -> Comparison | None:
    """Write `detector`, under its own options. With `int8`, returns what quantising cost."""
    file, card = detector.file, detector.card
    model, comparison = trace_model(file, detector.options), None
    if int8:
        proto, layers, comparison = _quantised(model, detector, int8)
        step = f"exported to ONNX with int8 in its {', '.join(layers)}"
    else:
        proto = build_graph(model, card.boxes, card.scoring_floor)
        step = "exported to ONNX in float32"
    write_exported(proto, replace(card, history=(*card.history, step)), out)
    return comparison


def trace_model(file: ModelFile, options: Sequence[str] = ()) -> TracedModel:
    check_size(file.weights, file.name)
    cfg = prediction_config(file, [*options, "MODEL.DEVICE", "cpu"])
    rcnn, dense, places = None, None, answered_by_dense_heads(cfg)
    if has_rcnn(cfg):  # these import Detectron2
        from fsdet.checkpoint.building import restore_model
        from fsdet.inference.export.rcnn import trace_rcnn

        rcnn = trace_rcnn(restore_model(file, cfg), cfg, file.name)
        taken = {place for own in places for place in own}
        count = 1 + max(map(max, answered_classes(cfg)))
        places = [[-1 if place in taken else place for place in range(count)], *places]
    if cfg.MODEL.DENSE.HEADS:
        dense = trace_dense(restore_dense(file, cfg), cfg, file.name)
    return TracedModel(rcnn, dense, places)


def _quantised(
    model: TracedModel, detector: Detector, int8: Int8
) -> tuple[onnx.ModelProto, Sequence[str], Comparison]:
    """The fastest version that loses little enough, its layers in int8, and its figures."""
    card, (calibration, judging) = detector.card, int8.split
    if not (tries := choices(model)):
        raise UserError(f"{card.name} has no layers that suit int8. Leave --int8 out.")
    judging.log_problems()
    tiles = calibration_tiles(calibration, card)
    log.info("Calibrating on %d tiles of %s.", len(tiles), calibration.source)
    if calibration.records == judging.records:
        log.warning("There is one image, so the figures are for the one that calibrates.")
    else:
        log.info("Judging on %d other images of %s.", len(judging.records), judging.source)
    build = partial(build_graph, boxes=card.boxes, floor=card.scoring_floor)
    if card.dense:  # PyTorch may compute in bfloat16, which would blur what int8 costs
        detector = Detector(onnx_model(build(model).SerializeToString(), card))
    judge, losses = Judge(detector, judging, int8.metric), []
    shown = partial(progress_bar, tiles, desc="Calibrating", unit="tile")
    for layers in tries:
        quantised = build(quantise(model, shown, layers))
        loaded = onnx_model(
            quantised.SerializeToString(), replace(card, name=f"{card.name} in int8")
        )
        comparison = judge.compare(Detector(loaded))
        if comparison.loss <= int8.max_loss:
            return quantised, layers, comparison
        log.info("With int8 in the %s, it loses %.1f points.", ", ".join(layers), comparison.loss)
        losses.append(comparison.loss)
    raise UserError(
        f"{card.name} loses at least {min(losses):.1f} points of AP in int8 on {judging.source}, "
        f"and the limit is {int8.max_loss:g}. On few objects that may be chance. Pass more "
        "images, raise --max-loss, or leave --int8 out."
    )
