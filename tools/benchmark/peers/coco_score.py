"""COCO's AP of a file of results: LIBRARY LABELS RESULTS."""

import sys
from typing import Any


def average_precision(library: str, labels: str, results: str | list[dict[str, Any]]) -> float:
    """In points. Like `fsdet eval`, it leaves out the figures by area and for fewer detections."""
    if library == "pycocotools":
        from pycocotools.coco import COCO
        from pycocotools.cocoeval import COCOeval
    else:
        from faster_coco_eval import COCO
        from faster_coco_eval import COCOeval_faster as COCOeval

    truth = COCO(labels)
    scoring = COCOeval(truth, truth.loadRes(results), "bbox")
    params = scoring.params
    params.areaRng, params.areaRngLbl, params.maxDets = params.areaRng[:1], ["all"], [100]
    scoring.evaluate()
    scoring.accumulate()
    precision = scoring.eval["precision"]
    return 100 * float(precision[precision >= 0].mean())


if __name__ == "__main__":
    print(average_precision(*sys.argv[1:]))
