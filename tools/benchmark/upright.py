"""Fine-tuning, base training and prediction against stock Detectron2."""

from collections.abc import Callable, Iterator

import torch
from torch import nn

from fsdet.engine.trainer import Trainer
from tools.benchmark.arithmetic import at_peak
from tools.benchmark.rows import Row
from tools.benchmark.stock import stock_model, stock_stepper
from tools.benchmark.timing import race, timed
from tools.benchmark.workload import IMAGES, Workload, workload

STOCK = "Detectron2"
_PAPER_STEPS, _SHOT_IMAGES = 10_000, 200  # DIOR at 10 shots, each on an image of its own


def fine_tuning() -> Iterator[Row]:
    # The few images here spill to disk in the proportion that a whole run's would.
    budget = f"CACHE.MEMORY_GB {4 * IMAGES / _SHOT_IMAGES}"
    for method, size, at_least in (
        ("hald", 400, 4),
        ("hald", 800, 5),
        ("tfa_cos", 400, 20),
        ("tfa_cos", 800, 20),
    ):
        with workload(f"r101 {method}", size, budget) as work:
            stock = stock_step(work)
            trainer = Trainer(work.cfg, work.model, work.data)
            fill = sum(timed(lambda: trainer.feed.batch(step)) for step in range(IMAGES // 4))  # noqa: B023
            theirs, ours = race(stock, work.stepper(trainer))
            ours += fill / IMAGES * _SHOT_IMAGES / _PAPER_STEPS
        yield Row(f"`{method}` step, ResNet-101, {size} px", STOCK, theirs, ours, at_least)


def base_training() -> Iterator[Row]:
    for model in ("r101", "small"):
        with workload(model, 400) as work:
            theirs, ours = race(stock_step(work), step := work.stepper())
            note = at_peak(step)
        yield Row(f"Base training step, `{model}`, 400 px", STOCK, theirs, ours, 1.5, note=note)


def prediction() -> Iterator[Row]:
    for model, size in (("r101", 400), ("r101", 800), ("small", 400), ("small", 1024)):
        with workload(model, size) as work:
            work.admit_detections()
            stock = stock_model(work.cfg)
            share_weights(work, stock)
            theirs, ours = race(predicting(stock, work), predicting(work.model, work))
            note = at_peak(predicting(work.model, work))
        yield Row(f"Prediction, `{model}`, {size} px", STOCK, theirs, ours, 1.4, note=note)


def stock_step(work: Workload, mixed: bool = False) -> Callable[[], object]:
    """Stock's next step from our weights, as far as they fit. Its images are already in memory."""
    stock, batches = stock_model(work.cfg), work.batches()
    share_weights(work, stock)
    step = stock_stepper(work.cfg, stock, mixed)
    return lambda: step(next(batches))


def share_weights(work: Workload, stock: nn.Module) -> None:
    theirs, ours = stock.state_dict(), work.model.state_dict()
    stock.load_state_dict(
        {k: ours[k] if ours[k].shape == v.shape else v for k, v in theirs.items()}
    )


def predicting(model: nn.Module, work: Workload) -> Callable[[], object]:
    """Prediction on one image after another."""
    batches = work.batches()

    @torch.no_grad()
    def predict() -> object:
        return model([{"image": next(batches)[0]["image"]}])

    model.eval()
    return predict
