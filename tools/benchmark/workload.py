"""Generated scenes and seeded weights, so that the benchmark needs no download."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.utils.events import EventStorage

from fsdet.checkpoint.building import build_model
from fsdet.checkpoint.model_file import set_classes
from fsdet.checkpoint.pretrained import adopt_pixel_statistics
from fsdet.config import get_config
from fsdet.config.loading import merge_file, merge_options
from fsdet.data.loading import load_dataset
from fsdet.data.scenes import NOVEL_CLASSES, generate_scenes
from fsdet.data.training_set import TrainingSet
from fsdet.engine.trainer import Trainer
from fsdet.modeling.meta_arch import FewShotRCNN

IMAGES = 8
CLASSES = 20  # as in DIOR and MAR20
_PLAIN_STEP = """SOLVER.OPTIMIZER SGD  SOLVER.AMP.ENABLED False  SOLVER.CLIP_GRADIENTS.ENABLED False
    SOLVER.WARMUP_ITERS 0  SOLVER.BASE_LR 0.0001  INPUT.RANDOM_FLIP none"""


@dataclass
class Workload:
    cfg: CfgNode
    model: FewShotRCNN
    data: TrainingSet

    def batches(self) -> Iterator[list[dict[str, Any]]]:
        """The trainer's batches without end, already in memory."""
        size = self.cfg.SOLVER.IMS_PER_BATCH
        steps = [self.data.draw(step, size) for step in range(IMAGES // size)]
        return itertools.cycle([list(map(self.data.load, samples)) for samples in steps])

    @torch.no_grad()
    def admit_detections(self, count: int = 200) -> None:
        """Set the score threshold that about `count` boxes pass, as with trained weights."""
        heads, logits = self.model.roi_heads, []
        with heads.classifier.register_forward_hook(lambda *call: logits.append(call[-1])):
            self.model.eval()(next(self.batches())[:1])
        threshold = logits[0].softmax(dim=1)[:, :-1].flatten().topk(count).values[-1].item()
        heads.score_threshold = self.cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = threshold

    def stepper(self, trainer: Trainer | None = None) -> Callable[[], None]:
        """A function that takes our next training step, reading its images included."""
        trainer = trainer or Trainer(self.cfg, self.model, self.data)
        trainer.storage = EventStorage()

        def step() -> None:
            trainer.run_step()
            trainer.iter += 1

        return step


@contextmanager
def workload(files: str, size: int, options: str = "", images: int = IMAGES) -> Iterator[Workload]:
    """The model that the config `files` describe in turn, in fp32, on `size` px scenes."""
    cfg = get_config()
    for name in files.split():
        merge_file(cfg, name)
    merge_options(cfg, f"{_PLAIN_STEP} {options}".split())
    adopt_pixel_statistics(cfg)
    with tempfile.TemporaryDirectory() as cfg.OUTPUT_DIR:
        folder = generate_scenes(Path(cfg.OUTPUT_DIR), train=images, test=1, size=size)
        dataset = load_dataset(folder, "train", boxes=cfg.MODEL.BOXES)
        dataset.records[:] = [r | {"height": size, "width": size} for r in dataset.records]
        names = [*dataset.classes, *map(str, range(CLASSES))][:CLASSES]
        set_classes(cfg, {name: 1000 // (1 + i) for i, name in enumerate(names)}, NOVEL_CLASSES)
        model = build_model(cfg)
        tame(model)
        yield Workload(cfg, model, TrainingSet(dataset, cfg))


@torch.no_grad()
def tame(model: FewShotRCNN) -> None:
    """Give random weights a trained model's range of features."""
    for name, tensor in model.state_dict().items():
        if name.endswith("stem.conv1.norm.weight"):
            tensor.fill_(1 / 64)
        elif name.endswith(("conv3.norm.weight", "bn3.weight", "bn2.weight")):
            tensor.fill_(0.2)
