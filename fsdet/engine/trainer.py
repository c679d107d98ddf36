"""The training step, on Detectron2's loop and hooks."""

import math
from pathlib import Path

import torch
from detectron2.engine import TrainerBase
from fvcore.common.config import CfgNode
from torch import Tensor

from fsdet import workers
from fsdet.data.training_set import TrainingSet
from fsdet.engine.features import FeatureStore
from fsdet.engine.feeding import FeatureCache, Feed, ImageFeed
from fsdet.engine.padding import padded
from fsdet.engine.solver import build_optimizer, learning_rate
from fsdet.errors import UserError
from fsdet.modeling.example import Example
from fsdet.modeling.meta_arch import FewShotRCNN
from fsdet.replay.graphs import Replay, is_replayable
from fsdet.runtime import has_bfloat16


class Trainer(TrainerBase):
    """Nothing random outlives a step: a resume needs the weights and optimiser alone."""

    def __init__(
        self,
        cfg: CfgNode,
        model: FewShotRCNN,
        data: TrainingSet,
        features: FeatureStore | None = None,
    ) -> None:
        """`features` is a store that other runs use too."""
        super().__init__()
        if cfg.SOLVER.IMS_PER_BATCH % workers.count():
            raise UserError(
                f"SOLVER.IMS_PER_BATCH is {cfg.SOLVER.IMS_PER_BATCH}, which {workers.count()} "
                "workers cannot share evenly."
            )
        self.model, self.solver, self._seed = model.train(), cfg.SOLVER, cfg.SEED
        self.optimizer = build_optimizer(cfg, model)
        self._parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        self.mixed_precision = cfg.SOLVER.AMP.ENABLED and has_bfloat16(model.device)
        self._own_features = FeatureStore(cfg, Path(cfg.OUTPUT_DIR))
        self.feed = _build_feed(cfg, model, data, features or self._own_features, bool(features))
        is_alone = workers.count() == 1  # workers could not agree on when to record
        self.replay = (
            Replay(self._learn, model.device) if is_replayable(model) and is_alone else None
        )

    def run_step(self) -> None:
        rate = learning_rate(self.solver, self.iter)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["multiplier"]
        try:
            on_device = self._accumulate_gradients()
        except FloatingPointError as error:
            raise self.divergence(self.iter, str(error)) from error
        workers.average_gradients(self._parameters)
        if self.solver.CLIP_GRADIENTS.ENABLED:
            clip = self.solver.CLIP_GRADIENTS
            torch.nn.utils.clip_grad_norm_(
                self._parameters, clip.CLIP_VALUE, clip.NORM_TYPE, foreach=True
            )
        self.optimizer.step()
        # Read only now, so that the GPU has the whole step queued.
        values = workers.total(torch.stack(list(on_device.values()))) / workers.count()
        losses = dict(zip(on_device, values.tolist(), strict=True))
        for name, value in losses.items():
            if not math.isfinite(value):
                raise self.divergence(self.iter, f"{name} is {value}")
        self.storage.put_scalars(total_loss=sum(losses.values()), **losses)
        self.storage.put_scalar("lr", rate, smoothing_hint=False)

    def divergence(self, step: int, sign: str) -> UserError:
        rate = learning_rate(self.solver, step)
        return UserError(
            f"Training diverged at step {step}, at a rate of {rate:.3g}: {sign}. "
            "Lower SOLVER.BASE_LR, or raise SOLVER.WARMUP_ITERS."
        )

    def _accumulate_gradients(self) -> dict[str, Tensor]:
        if "backbone" not in self.model.frozen:  # some trunks have dropout
            torch.manual_seed((self._seed * 1_000_003 + self.iter) % 2**64)
        with self._autocast():
            batch = self.feed.batch(self.iter)
        self.optimizer.zero_grad(set_to_none=not self.replay)  # a replay adds to the same tensors
        size = self.solver.IMS_PER_FORWARD or len(batch)
        totals: dict[str, Tensor] = {}
        for start in range(0, len(batch), size):
            piece = self.model.examples(batch[start : start + size])
            share = len(piece) / len(batch)
            if self.replay:
                losses = self.replay((padded(piece, self.model.device), share))
            else:
                losses = self._learn((piece, share))
            totals = {name: value + totals.get(name, 0) for name, value in losses.items()}
        return totals

    def _learn(self, work: tuple[list[Example], float]) -> dict[str, Tensor]:
        """From examples and their share of the batch, add to the gradients and give the losses."""
        examples, share = work
        with self._autocast():
            losses = self.model(examples)
        values = torch.stack(list(losses.values())) * share
        values.sum().backward()
        return dict(zip(losses, values.detach(), strict=True))

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.model.device.type, torch.bfloat16, self.mixed_precision)

    def after_train(self) -> None:
        self.replay = None  # its memory, for a sweep's next run
        self.feed.close()
        self._own_features.tensors.close()
        super().after_train()


def _build_feed(
    cfg: CfgNode, model: FewShotRCNN, data: TrainingSet, store: FeatureStore, shared: bool
) -> Feed:
    if "backbone" in model.frozen:
        store.start_run(cfg, model)
        return FeatureCache(data, cfg.SOLVER.IMS_PER_BATCH, model, store, shared)
    # On a CPU the model already has every core, and a reader thread only stalls it.
    readers = cfg.DATALOADER.NUM_WORKERS if model.device.type == "cuda" else 0
    return ImageFeed(data, cfg.SOLVER.IMS_PER_BATCH, readers)
