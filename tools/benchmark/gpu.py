"""The paper's model, ResNet-101 at 800 px, against stock Detectron2 in mixed precision."""

import itertools
from collections.abc import Callable, Iterator

import torch

from fsdet.engine.trainer import Trainer
from fsdet.inference.torch_network import TorchNetwork
from tools.benchmark.commands.bench import Bench
from tools.benchmark.commands.models import seeded
from tools.benchmark.processes import fsdet
from tools.benchmark.rows import Row
from tools.benchmark.stock import stock_model
from tools.benchmark.timing import race
from tools.benchmark.upright import share_weights, stock_step
from tools.benchmark.workload import workload

STOCK = "Detectron2, mixed"
_WARM_UP = 12  # calls, after which ours are replayed and cuDNN has chosen its kernels


def gpu_steps() -> Iterator[Row]:
    for name, files, is_mixed, at_least in (
        ("`hald` step, mixed", "r101 hald", True, 5),
        ("`hald` step, fp32", "r101 hald", False, None),
        ("`tfa_cos` step, mixed", "r101 tfa_cos", True, 5),
        ("Base training step, mixed", "r101", True, 2),
    ):
        with workload(files, 800, f"SOLVER.AMP.ENABLED {is_mixed}") as work:
            stock = stock_step(work, mixed=True)
            trainer = Trainer(work.cfg, work.model, work.data)
            theirs, ours = race(*map(_warmed, (stock, work.stepper(trainer))))
        yield Row(name, STOCK, theirs, ours, at_least)


def gpu_prediction() -> Iterator[Row]:
    """From pixels in the host's memory to detections there."""
    with workload("r101", 800) as work:
        work.admit_detections()
        stock, network = stock_model(work.cfg).eval(), TorchNetwork(work.model, "BGR")
        share_weights(work, stock)
        images = [inputs["image"] for inputs in next(work.batches())]
        tensors = itertools.cycle([image.contiguous() for image in images])
        arrays = itertools.cycle(
            [image.flip(0).permute(1, 2, 0).numpy().copy() for image in images]
        )
        floor = work.model.roi_heads.score_threshold

        @torch.no_grad()
        def with_stock(is_mixed: bool) -> object:
            with torch.autocast("cuda", enabled=is_mixed):
                return stock([{"image": next(tensors)}])[0]["instances"].to("cpu")

        rivals = (
            lambda: with_stock(True),
            lambda: with_stock(False),
            lambda: network(next(arrays), floor),
        )
        mixed, plain, ours = race(*map(_warmed, rivals))
    yield Row("Prediction, fp32", STOCK, mixed, ours, 2)
    yield Row("Prediction, fp32", "Detectron2, fp32", plain, ours, 2)


def gpu_adapt(bench: Bench) -> Iterator[Row]:
    """Whole commands on as many images as DIOR has at ten shots."""
    seeded("r101").save(model := bench.new_folder() / "model.pth")
    words = [
        "adapt",
        "--model",
        model,
        "--data",
        bench.paths[0].parents[1],
        "--out",
        bench.out / "run",
    ]
    paper = f"""--config-file hald  SOLVER.MAX_ITER {(steps := bench.scaled(10_000))}
        SOLVER.BASE_LR 0.0001  SOLVER.AMP.ENABLED False  INPUT.MIN_SIZE_TRAIN 800"""
    on = f"{steps:,} steps on {len(bench.paths)} images"
    yield from bench.rows(
        fsdet("`adapt` with `hald`, fp32", *words, *paper.split()), on=on, limit=120
    )


def _warmed(work: Callable[[], object]) -> Callable[[], object]:
    for _ in range(_WARM_UP):
        work()
    return work
