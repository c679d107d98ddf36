"""`import` and `export`, of the small model and of the paper's, which is the largest shipped."""

from collections.abc import Iterator

from fsdet.data.scenes import BASE_CLASSES
from tools.benchmark.commands.bench import Bench
from tools.benchmark.commands.models import seeded
from tools.benchmark.processes import fsdet, peer
from tools.benchmark.rows import Row
from tools.benchmark.twins import save_for_detectron2


def convert(bench: Bench) -> Iterator[Row]:
    """No other tool imports a checkpoint, and the peer's exported model is built as `small`."""
    file, large = seeded("r101"), bench.new_folder()
    file.save(large / "model.pth")
    save_for_detectron2(file, large)
    out, classes = bench.out / "model.onnx", ",".join(BASE_CLASSES)
    peers = [peer("torchvision", "torchvision_model", bench.twins, out)]
    for name, folder, exporters in (("`small`", bench.twins, peers), ("`r101`", large, [])):
        words = [folder / "detectron2.pth", "--classes", classes, "--out", bench.out / "model.pth"]
        yield from bench.rows(fsdet("`import`", "import", *words), on=name)
        words = ["--model", folder / "model.pth", "--out", out]
        yield from bench.rows(fsdet("`export`", "export", *words), *exporters, on=name)
