"""Count a COCO file's objects by class: LIBRARY LABELS."""

import sys
from collections import Counter
from importlib import import_module

if __name__ == "__main__":
    library, path = sys.argv[1:]
    labels = import_module(library).COCO(path)
    counts = Counter(labels.cats[item["category_id"]]["name"] for item in labels.anns.values())
    print(counts, counts.total())
