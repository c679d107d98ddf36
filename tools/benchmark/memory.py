"""Peak memory of a whole process: `python -m tools.benchmark.memory cache` or `dense`."""

import argparse
import resource
import sys

import numpy as np
import torch

from fsdet.cli import console
from fsdet.geometry.oriented import to_polygons
from tools.benchmark.workload import workload


def cache() -> None:
    """HALD at 800 px on as many images as DIOR's 20-shot lists: 14 GB of features."""
    images = 256
    with workload("r101 hald", 800, images=images) as work:
        step = work.stepper()
        for _ in range(images // 4 + 2):
            step()


def dense() -> None:
    """FGO²D's modules on Oriented R-CNN, on a 1024 px tile with 3,000 objects."""
    with workload("oriented_rcnn fgo2d_modules", 1024, "SOLVER.IMS_PER_BATCH 1", images=1) as work:
        generator = torch.Generator().manual_seed(0)
        spread, least = torch.tensor([[1000, 1000, 20, 6, 180], [12, 12, 10, 5, -90]])
        polygons = to_polygons(least + spread * torch.rand(3000, 5, generator=generator)).numpy()
        classes = np.arange(3000) % 20
        work.data.tiles[0] = work.data.tiles[0]._replace(polygons=polygons, classes=classes)
        print(f"Objects that train: {len(work.data.load(work.data.draw(0, 1)[0])['instances'])}")
        step = work.stepper()
        for _ in range(2):
            step()


if __name__ == "__main__":
    jobs = {"cache": cache, "dense": dense}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=list(jobs))
    status = console.run(jobs[parser.parse_args().job], "memory")
    unit = 1 if sys.platform == "darwin" else 1024
    print(f"Peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9:.2f} GB")
    sys.exit(status)
