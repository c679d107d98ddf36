"""Many models on one backbone and encoder as one, so that an image goes through each once."""

import gc
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from fvcore.common.config import CfgNode

from fsdet.api.sweep.encoders import encoder_key
from fsdet.checkpoint.card import Imagery, ModelCard
from fsdet.checkpoint.model_file import ModelFile
from fsdet.config.checks import lookup
from fsdet.config.defaults import has_rcnn
from fsdet.config.heads import added_configs, answered_by_dense_heads
from fsdet.data.tiling import Tile
from fsdet.data.zooms import Zoom
from fsdet.engine.run_folder import fingerprint
from fsdet.inference.caps import as_scored
from fsdet.inference.network import Found, LoadedModel
from fsdet.inference.planning import Pass, Plan, Search, plan_search

if TYPE_CHECKING:
    from fsdet.inference.dense_network import TorchDenseNetwork
    from fsdet.inference.torch_network import TorchNetwork


class _Stage(NamedTuple):
    """What decides a stage's output, given its input."""

    weights: tuple[str, ...]  # how their names start
    keys: str
    made_by: dict[str, tuple[str, ...]]  # any other implementation may read any key

    def key(self, file: ModelFile, cfg: CfgNode, owner: str = "") -> str:
        """`owner` is how the names start in an added head."""
        starts = tuple(owner + start for start in self.weights)
        weights = {k[len(owner) :]: v for k, v in file.weights.items() if k.startswith(starts)}
        if any(lookup(cfg, key) not in names for key, names in self.made_by.items()):
            return fingerprint([weights, cfg])
        return fingerprint([weights, [lookup(cfg, key) for key in self.keys.split()]])


_BACKBONE = _Stage(
    ("backbone.", "attention."),
    """MODEL.BACKBONE.NAME MODEL.RESNETS MODEL.TIMM MODEL.FPN MODEL.RGAM MODEL.PIXEL_MEAN
    MODEL.PIXEL_STD MODEL.RPN.IN_FEATURES INPUT.FORMAT""",
    {
        "MODEL.META_ARCHITECTURE": ("FewShotRCNN",),
        "MODEL.BACKBONE.NAME": ("build_resnet_fpn_backbone", "build_timm_fpn_backbone"),
    },
)
_PROPOSALS = _Stage(
    ("proposal_generator.",),
    "MODEL.PROPOSAL_GENERATOR MODEL.ANCHOR_GENERATOR MODEL.RPN",
    {
        "MODEL.PROPOSAL_GENERATOR.NAME": ("SparseRPN",),
        "MODEL.ANCHOR_GENERATOR.NAME": ("DefaultAnchorGenerator",),
    },
)
_BOX_FEATURES = _Stage(
    ("roi_heads.box_head.",),
    "MODEL.ROI_BOX_HEAD MODEL.ROI_HEADS.IN_FEATURES",
    {"MODEL.ROI_HEADS.NAME": ("FewShotROIHeads",)},
)


def sharing_key(file: ModelFile, cfg: CfgNode, longest_side: float = math.inf) -> str:
    """Models with one key have the same encoder, and R-CNNs that see the same tiles alike."""
    card = file.card(cfg)
    of_rcnn = (zoom for name, zoom in card.zooms.items() if name not in card.dense)
    zooms = sorted({_as_tiled(zoom, card.imagery, longest_side) for zoom in of_rcnn})
    tiles = [repr(card.imagery), zooms, card.boxes, card.nms_threshold]
    backbone = _BACKBONE.key(file, cfg) if has_rcnn(cfg) else ""
    return fingerprint([backbone, encoder_key(file), tiles, card.scoring_floor])


def _as_tiled(zoom: Zoom, imagery: Imagery, longest_side: float) -> Zoom:
    """Each draw of shots asks for an overlap of its own, which seldom changes the tiles."""
    shown = longest_side * zoom.scale * max(imagery.tile_scales)
    is_whole = not imagery.tile_size or (not zoom.metres and shown <= imagery.tile_size)
    return zoom._replace(overlap=0) if is_whole or zoom.overlap <= imagery.tile_overlap else zoom


class Ensemble:
    """A model whose classes are those of each member in turn. It is its R-CNNs' `Network`.

    Members with the same RPN, or box head, share it and its results, as TFA's all do.
    """

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.head_bytes = 0
        self._networks: list[TorchNetwork] = []
        self._dense: TorchDenseNetwork | None = None
        self._cards: list[ModelCard] = []
        self.starts = [0]  # of each member's classes
        self._rpns: dict[str, Any] = {}
        self._box_heads: dict[str, tuple[Any, Callable[..., Any]]] = {}
        gc.collect()  # a stage and its `_Once` refer to each other

    def add(self, file: ModelFile, cfg: CfgNode) -> None:
        """All members are to have one `sharing_key`."""
        if has_rcnn(cfg):
            self._add_rcnn(file, cfg)
        if cfg.MODEL.DENSE.HEADS:
            self._add_dense(file, cfg)
        self._cards.append(file.card(cfg))
        self.starts.append(self.starts[-1] + len(file.classes))

    def _add_rcnn(self, file: ModelFile, cfg: CfgNode) -> None:
        from fsdet.checkpoint.building import restore_model
        from fsdet.inference.torch_network import TorchNetwork

        model = restore_model(file, cfg)
        if self._networks:
            first = self._networks[0].model
            model.backbone.to("meta")  # frees it now: its folded layers form reference cycles
            model.backbone, model.attention = first.backbone, first.attention
        self._share_stages(model, file, cfg, "")
        for number, head_cfg in enumerate(added_configs(cfg)):
            self._share_stages(model.added_heads[number], file, head_cfg, f"added_heads.{number}.")
        self._networks.append(TorchNetwork(model, cfg.INPUT.FORMAT))

    def _add_dense(self, file: ModelFile, cfg: CfgNode) -> None:
        from fsdet.checkpoint.dense_weights import restore_dense
        from fsdet.inference.dense_network import TorchDenseNetwork

        own = restore_dense(file, cfg, self._dense.model.encoder if self._dense else None)
        if self._dense is None:
            self._dense = TorchDenseNetwork(own, [])
        else:
            self._dense.model.heads.extend(own.heads)
        self._dense.places += [
            [place + self.starts[-1] if place >= 0 else -1 for place in places]
            for places in answered_by_dense_heads(cfg)
        ]
        self.head_bytes += _size(own.heads)

    def _share_stages(self, owner: Any, file: ModelFile, cfg: CfgNode, prefix: str) -> None:
        rpn, heads = owner.proposal_generator, owner.roi_heads
        rpn_key = _PROPOSALS.key(file, cfg, prefix)
        if rpn_key not in self._rpns:
            self._rpns[rpn_key], rpn.propose = rpn, _Once(rpn.propose)
            self.head_bytes += _size(rpn)
        owner.proposal_generator = self._rpns[rpn_key]
        head_key = rpn_key + _BOX_FEATURES.key(file, cfg, prefix)
        if head_key not in self._box_heads:
            self._box_heads[head_key] = heads.box_head, _Once(heads.describe)
            self.head_bytes += _size(heads.box_head)
        self.head_bytes += _size(heads) - _size(heads.box_head)
        heads.box_head, heads.describe = self._box_heads[head_key]

    @property
    def loaded(self) -> LoadedModel:
        def merged(field: str) -> dict[str, Any]:
            return {
                f"{member}/{name}": value
                for member, card in enumerate(self._cards)
                for name, value in getattr(card, field).items()
            }

        by_class: dict[str, Any] = {
            name: merged(name) for name in ("counts", "thresholds", "zooms", "dense")
        }
        card = as_scored(replace(self._cards[0], novel=(), held_out=(), **by_class))
        return LoadedModel(card, self if self._networks else None, self._dense)

    def plan(self, image: Path) -> Plan:
        """Each member's own passes. Those of one part with the same tiles are made together."""
        passes: dict[tuple[bool, tuple[Tile, ...]], list[int]] = {}
        plans: dict[str, Plan] = {}
        for card, start in zip(self._cards, self.starts, strict=False):
            if (key := repr((card.zooms, card.dense))) not in plans:
                plans[key] = plan_search(card, image, Search())
            for tiles, classes in plans[key].passes:
                is_dense = card.classes[classes[0]] in card.dense
                passes.setdefault((is_dense, tuple(tiles)), []).extend(start + c for c in classes)
        together = [Pass(list(tiles), classes) for (_, tiles), classes in passes.items()]
        return plans[key]._replace(passes=together)

    def __call__(self, pixels: np.ndarray, floor: float) -> Found:
        example, parts = self._networks[0].extract(pixels), []
        for network, start in zip(self._networks, self.starts, strict=False):
            found = network.detect(example, floor)
            parts.append(found._replace(classes=found.classes + start))
        return Found.join(parts).by_score()

    def separate(self, found: Found) -> list[Found]:
        """What each member found, under its own class numbers."""
        parts = []
        for start, end in zip(self.starts, self.starts[1:], strict=False):
            own = found.take((start <= found.classes) & (found.classes < end))
            parts.append(own._replace(classes=own.classes - start))
        return parts


class _Once:
    """A stage that runs once for the very same arguments, until it is given another example."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._example = function, None
        # With the arguments, so that no other object takes their ids.
        self._results: dict[tuple[int, ...], tuple[list[Any], Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        given = [item for one in arguments for item in (one if type(one) is list else [one])]
        if given[0] is not self._example:
            self._example, self._results = given[0], {}
        if (key := tuple(map(id, given))) not in self._results:
            self._results[key] = given, self._function(*arguments)
        return self._results[key][1]


def _size(module: Any) -> int:
    return sum(parameter.nbytes for parameter in module.parameters())
