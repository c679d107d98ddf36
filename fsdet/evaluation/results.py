"""Result files: ours (.json, .csv), COCO's, map layers, and folders of VOC's or DOTA's."""

from functools import partial
from pathlib import Path

from fsdet.collector import collector_paused
from fsdet.data.formats.faults import parse_file
from fsdet.data.records import Dataset
from fsdet.errors import UserError
from fsdet.evaluation.class_files import read_class_files
from fsdet.evaluation.detections import Detections
from fsdet.evaluation.json_results import json_text, read_json_results
from fsdet.evaluation.spreadsheet import csv_text, read_csv
from fsdet.files import write_text

RESULT_SUFFIXES = (".json", ".csv")


def write_results(detections: Detections, path: Path) -> None:
    """Write a .json or a .csv, with corners to a hundredth of a pixel."""
    suffix = path.suffix.lower()
    if suffix not in RESULT_SUFFIXES:
        raise UserError(f"{path} is not a result file's name. End it in .json or .csv.")
    write_text(path, csv_text(detections) if suffix == ".csv" else json_text(detections))


@collector_paused()
def read_results(path: Path, dataset: Dataset, layer: str | None = None) -> Detections:
    """The detections in a file or folder. `dataset` explains COCO's ids and map coordinates."""
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    if path.is_dir():
        return read_class_files(path)
    match path.suffix.lower():
        case ".json":
            return parse_file(path, partial(read_json_results, dataset=dataset))
        case ".csv":
            return parse_file(path, read_csv)
        case ".geojson" | ".gpkg" | ".shp":
            from fsdet.evaluation.layer_results import read_layer_results

            return parse_file(path, partial(read_layer_results, dataset=dataset, layer_name=layer))
    raise UserError(
        f"{path} is not a result file. Give a .json, a .csv, a map layer, or the folder that "
        "holds VOC or DOTA result files."
    )
