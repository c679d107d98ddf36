"""Count a VOC folder's objects by class with Detectron2's loader: FOLDER SUBSET CLASS..."""

import sys
from collections import Counter

import numpy as np
from detectron2.data.datasets import load_voc_instances

if __name__ == "__main__":
    vars(np)["str"] = str  # Detectron2 0.6 uses this alias, which NumPy has dropped
    folder, subset, *classes = sys.argv[1:]
    records = load_voc_instances(folder, subset, classes)
    counts = Counter(classes[item["category_id"]] for one in records for item in one["annotations"])
    print(counts, counts.total())
