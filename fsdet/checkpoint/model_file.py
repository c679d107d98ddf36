"""`model.pth`: one file with a detector's weights and all that is needed to use them."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import torch
from fvcore.common.config import CfgNode
from torch import Tensor

from fsdet import __version__
from fsdet.checkpoint.card import Imagery, ModelCard
from fsdet.checkpoint.tensor_files import read_tensor_file
from fsdet.config.defaults import get_config, has_rcnn, plain_config
from fsdet.config.detectron import require_detectron2
from fsdet.config.heads import DENSE_TILE, class_lists
from fsdet.config.loading import merge
from fsdet.config.retired import note_retired
from fsdet.data.names import class_key, index_by_key
from fsdet.data.zooms import Zoom
from fsdet.errors import UserError
from fsdet.files import atomic_write

FORMAT_VERSION = 3
# How the names of weights start.
PREDICTOR, CLASSIFIER = "roi_heads.box_predictor.", "roi_heads.classifier."
DENSE, ENCODER = "dense.", "dense.encoder."
_ADDED_IN_2 = {"zooms": {}, "licence": ""}
_VERSION_KEY = "fsdet_format"


@dataclass(frozen=True)
class ModelFile:
    """An R-CNN, dense heads on their encoder, or both. The last head to know a class answers."""

    config: CfgNode  # with the class names, the novel classes and the counts
    weights: dict[str, Tensor]  # the R-CNN's under Detectron2's names; the rest under `DENSE`
    thresholds: dict[str, float] = field(default_factory=dict)  # `predict`'s, by class
    held_out: tuple[str, ...] = ()  # classes that base training left out, to be taught later
    history: tuple[str, ...] = ()  # where the weights came from, first step first
    trained_on: tuple[str, ...] = ()  # digests of the images
    name: str = "The model"  # for messages
    zooms: dict[str, Zoom] = field(default_factory=dict)  # by class; the rest are not zoomed
    licence: str = ""  # of the weights that it started from, where known

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.counts)

    @property
    def novel(self) -> tuple[str, ...]:
        novel = {name for head in class_lists(self.config) for name in head["NOVEL_CLASSES"]}
        return tuple(name for name in self.classes if name in novel)

    @property
    def counts(self) -> dict[str, int]:
        """Training objects by class; 0 where that is not known."""
        return {
            name: count
            for head in class_lists(self.config)
            for name, count in zip(head["CLASS_NAMES"], head["CLASS_COUNTS"], strict=True)
        }

    def card(self, cfg: CfgNode | None = None) -> ModelCard:
        """The model's description, under its own config or one changed for prediction."""
        cfg = cfg or self.config
        images, heads = cfg.INPUT, cfg.MODEL.ROI_HEADS
        imagery = dense_imagery = Imagery(
            tile_size=images.TILE.SIZE,
            tile_overlap=images.TILE.OVERLAP,
            tile_scales=tuple(images.TILE.SCALES),
            short_side=images.MIN_SIZE_TEST,
            max_side=images.MAX_SIZE_TEST,
            bands=tuple(images.BANDS),
            bands_of=images.BANDS_OF,
            stretch=tuple(images.STRETCH),
        )
        if has_rcnn(cfg):  # its resizing is its own: a dense head sees each class at its zoom
            size = imagery.tile_size or DENSE_TILE
            dense_imagery = replace(imagery, tile_size=size, tile_scales=(1.0,), short_side=0)
            imagery = replace(imagery, crowd=max(100, cfg.MODEL.RPN.POST_NMS_TOPK_TEST // 5))
        dense = {name for head in self.config.MODEL.DENSE.HEADS for name in head["CLASS_NAMES"]}
        return ModelCard(
            name=self.name,
            boxes=cfg.MODEL.BOXES,
            counts=self.counts,
            novel=self.novel,
            held_out=self.held_out,
            thresholds=self.thresholds,
            zooms={name: self.zooms.get(name, Zoom()) for name in self.classes},
            imagery=imagery,
            scoring_floor=heads.SCORE_THRESH_TEST,
            nms_threshold=heads.NMS_THRESH_TEST,
            history=self.history,
            licence=self.licence,
            trained_on=self.trained_on,
            max_detections=cfg.TEST.DETECTIONS_PER_IMAGE,
            dense={name: dense_imagery for name in self.classes if name in dense},
        )

    def save(self, path: Path, **extra: Any) -> None:
        """Write atomically. `extra` is for a checkpoint's solver state."""
        if path.suffix.lower() in (".onnx", ".pkl", ".safetensors"):  # it would be read as one
            raise UserError(f"{path} would not load under that name. End it in .pth.")
        config = self.config.clone()
        config.MODEL.DEVICE, config.OUTPUT_DIR = "auto", ""
        config.MODEL.WEIGHTS = Path(config.MODEL.WEIGHTS).name  # models get shared; folders stay
        config.MODEL.DENSE.WEIGHTS = Path(config.MODEL.DENSE.WEIGHTS).name
        content = {
            _VERSION_KEY: FORMAT_VERSION,
            "fsdet_version": __version__,
            "config": json.loads(json.dumps(config)),  # plain containers only
            "model": {name: tensor.cpu().contiguous() for name, tensor in self.weights.items()},
            "thresholds": dict(self.thresholds),
            "held_out": list(self.held_out),
            "history": list(self.history),
            "trained_on": list(self.trained_on),
            "zooms": {name: list(zoom) for name, zoom in self.zooms.items()},
            "licence": self.licence,
        }
        with atomic_write(path) as stream:
            try:
                torch.save(content | extra, stream)
            except RuntimeError as error:  # closing its archive fails too, and hides a full disk
                if isinstance(error.__context__, OSError):
                    raise error.__context__ from None
                raise

    @classmethod
    def load(cls, path: Path) -> Self:
        if path.suffix.lower() == ".onnx":
            raise UserError(f"{path} can only predict. Use the .pth that it came from.")
        return cls.from_content(read_tensor_file(path), path)

    @classmethod
    def from_content(cls, content: dict[str, Any], path: Path) -> Self:
        if not is_model_file(content):
            raise UserError(
                f"{path} is not an fsdet model. `fsdet import` converts a checkpoint of "
                "Detectron2, FsDet, MMRotate or oriented-det."
            )
        if content[_VERSION_KEY] == 1:
            content = _ADDED_IN_2 | content
        elif content[_VERSION_KEY] not in (2, FORMAT_VERSION):
            raise UserError(
                f"{path} has format {content[_VERSION_KEY]}, and this version of fsdet reads "
                f"formats up to {FORMAT_VERSION}. Upgrade fsdet."
            )
        try:
            if is_rcnn := has_rcnn(content["config"]):
                require_detectron2()
            config = get_config() if is_rcnn else plain_config()
            # Another build of Detectron2 has other keys, none of which this project reads.
            merge(config, content["config"], str(path), skip_unknown=True)
            if content[_VERSION_KEY] < 3 and (config.MODEL.ADD_HEAD or config.MODEL.ADDED_HEADS):
                note_retired(str(path))
            return cls(
                config,
                weights=dict(content["model"]),
                thresholds=dict(content["thresholds"]),
                held_out=tuple(content["held_out"]),
                history=tuple(content["history"]),
                trained_on=tuple(content["trained_on"]),
                name=str(path),
                zooms={name: Zoom(*zoom) for name, zoom in content["zooms"].items()},
                licence=content["licence"],
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"{path} is damaged: parts of the model are missing.") from error


def is_model_file(content: dict[str, Any]) -> bool:
    return _VERSION_KEY in content


def new_classes(model: ModelFile, names: Sequence[str]) -> tuple[str, ...]:
    """Those of `names` that the model does not have, once each."""
    known = index_by_key(model.classes)
    return tuple({class_key(n): n for n in names if class_key(n) not in known}.values())


def set_classes(cfg: CfgNode, counts: dict[str, int], novel: tuple[str, ...]) -> None:
    """Give `cfg` the classes that key `counts`, in that order."""
    heads = cfg.MODEL.ROI_HEADS
    heads.CLASS_NAMES, heads.CLASS_COUNTS = list(counts), list(counts.values())
    heads.NOVEL_CLASSES, heads.NUM_CLASSES = [name for name in counts if name in novel], len(counts)


def default_thresholds(cfg: CfgNode) -> dict[str, float]:
    """`TEST.MIN_SCORE` for each class, as its scores stood in training.

    AMECC's margin is absent at test, which multiplies a novel class's odds by exp(margin x scale).
    """
    heads, amecc, score = cfg.MODEL.ROI_HEADS, cfg.MODEL.AMECC, cfg.TEST.MIN_SCORE
    lift = math.exp(amecc.MARGIN * heads.COSINE_SCALE) if amecc.ENABLED else 1.0
    lifted = score * lift / (score * lift + 1 - score)
    return {name: lifted if name in heads.NOVEL_CLASSES else score for name in heads.CLASS_NAMES}
