"""A model file in; an ONNX file out."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from fsdet.api.configuring import prediction_config
from fsdet.api.detector import Detector
from fsdet.api.exporting.calibration import Split, calibration_tiles
from fsdet.api.exporting.judging import Comparison, Judge
from fsdet.checkpoint.building import restore_model
from fsdet.errors import UserError
from fsdet.evaluation.metrics import MetricName, metric_named
from fsdet.files import refuse_existing
from fsdet.inference.export.graph import build_graph
from fsdet.inference.export.quantising import PARTS, quantise
from fsdet.inference.network import LoadedModel
from fsdet.inference.onnx_file import write_exported
from fsdet.inference.onnx_network import OnnxNetwork
from fsdet.progress import progress_bar

log = logging.getLogger(__name__)

# The parts that stay in float32, from the fastest choice to the most careful.
_SPARED = ((), ("box head",), ("box head", "trunk"))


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
    if card.dense:
        raise UserError(f"{card.name} has dense heads, which cannot be exported. Use the .pth.")
    cfg = prediction_config(file, [*detector.options, "MODEL.DEVICE", "cpu"])
    proto, comparison = build_graph(restore_model(file, cfg), cfg, card.name), None
    step = "exported to ONNX in float32"
    if int8:
        proto, parts, comparison = _quantised(proto, detector, int8)
        step = f"exported to ONNX with int8 in its {', '.join(parts)}"
    write_exported(proto, replace(card, history=(*card.history, step)), out)
    return comparison


def _quantised(
    proto: onnx.ModelProto, detector: Detector, int8: Int8
) -> tuple[onnx.ModelProto, Sequence[str], Comparison]:
    """The fastest version that loses little enough, its parts in int8, and its figures."""
    card, (calibration, judging) = detector.card, int8.split
    judging.log_problems()
    tiles = calibration_tiles(calibration, card)
    log.info("Calibrating on %d tiles of %s.", len(tiles), calibration.source)
    if calibration.records == judging.records:
        log.warning("There is one image, so the figures are for the one that calibrates.")
    else:
        log.info("Judging on %d other images of %s.", len(judging.records), judging.source)
    judge, losses = Judge(detector, judging, int8.metric), []
    for spared in _SPARED:
        parts = [part for part in PARTS if part not in spared]
        quantised = quantise(proto, progress_bar(tiles, desc="Calibrating", unit="tile"), parts)
        network = OnnxNetwork(quantised.SerializeToString(), f"{card.name} in int8")
        comparison = judge.compare(Detector(LoadedModel(card, network)))
        if comparison.loss <= int8.max_loss:
            return quantised, parts, comparison
        log.info("With int8 in the %s, it loses %.1f points.", ", ".join(parts), comparison.loss)
        losses.append(comparison.loss)
    raise UserError(
        f"{card.name} loses at least {min(losses):.1f} points of AP in int8 on {judging.source}, "
        f"and the limit is {int8.max_loss:g}. On few objects that may be chance. Pass more "
        "images, raise --max-loss, or leave --int8 out."
    )
