"""Score a trained cell once, and put the seeds of each row together."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from tabulate import tabulate

from fsdet.api.detector import Detector
from fsdet.checkpoint.model_file import ModelFile
from fsdet.data.records import Dataset
from fsdet.engine.run_folder import fingerprint
from fsdet.files import write_json

Result = dict[str, Any]


def scores_of(model: ModelFile, dataset: Dataset) -> Result:
    """`eval --json` for the model, kept beside it under a digest of the weights and the labels."""
    labels = [(record["image_id"], record["annotations"]) for record in dataset.records]
    path = Path(model.name).with_name(f"scores_{fingerprint([model.weights, labels])}.json")
    if not path.is_file():
        write_json(path, Detector(model).evaluate(dataset).to_json())
    return json.loads(path.read_bytes())


def table(rows: Mapping[str, Sequence[Result]], columns: Mapping[str, str]) -> str:
    """Markdown: mean and standard deviation over each row's seeds, of each column's measure."""

    def spread(values: list[float]) -> str:
        return f"{fmean(values):.1f}" + (f" ± {stdev(values):.1f}" if len(values) > 1 else "")

    body = [
        [row, *(spread([seed[measure] for seed in seeds]) for measure in columns.values())]
        for row, seeds in rows.items()
    ]
    return tabulate(body, ["AP50", *columns], tablefmt="github", disable_numparse=True)
