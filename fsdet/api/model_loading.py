"""From a model's path to a network that is ready to predict.

PyTorch and Detectron2 are imported only where they are used: an exported model needs neither,
and one without an R-CNN needs no Detectron2.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fsdet.inference.network import LoadedModel

if TYPE_CHECKING:
    from fsdet.checkpoint.model_file import ModelFile


def read_model(path: Path, options: Sequence[str]) -> "ModelFile | LoadedModel":
    """The one place that tells kinds of model file apart. Any other gives a `LoadedModel`."""
    if path.suffix.lower() == ".onnx":
        from fsdet.api.exporting.loading import load_exported

        return load_exported(path, options)
    from fsdet.checkpoint.model_file import ModelFile

    return ModelFile.load(path)


def restore(file: "ModelFile", options: Sequence[str]) -> LoadedModel:
    from fsdet.api.configuring import prediction_config
    from fsdet.config.defaults import has_rcnn
    from fsdet.config.heads import answered_by_dense_heads

    cfg, rcnn, dense = prediction_config(file, options), None, None
    if has_rcnn(cfg):
        from fsdet.checkpoint.building import restore_model
        from fsdet.inference.torch_network import TorchNetwork

        rcnn = TorchNetwork(restore_model(file, cfg), cfg.INPUT.FORMAT)
    if cfg.MODEL.DENSE.HEADS:
        from fsdet.checkpoint.dense_weights import restore_dense
        from fsdet.inference.dense_network import TorchDenseNetwork

        dense = TorchDenseNetwork(restore_dense(file, cfg), answered_by_dense_heads(cfg))
    return LoadedModel(file.card(cfg), rcnn, dense)
