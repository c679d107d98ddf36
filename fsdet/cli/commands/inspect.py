"""Show a dataset's counts, sizes and problems, and draw its labels."""

import json
import logging
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from fsdet.cli import arguments
from fsdet.cli.data_arguments import add_data, read_data
from fsdet.files import refuse_existing

if TYPE_CHECKING:
    from fsdet.data.records import Dataset

log = logging.getLogger(__name__)


def add_arguments(parser: ArgumentParser) -> None:
    add_data(parser, positional=True)
    parser.add_argument("--json", action="store_true", help="print JSON")
    arguments.add_output(parser, "a folder for the images with their labels drawn", metavar="DIR")
    arguments.add_bands(parser)


def run(args: Namespace) -> None:
    from fsdet.data.inspection import inspect_dataset

    if args.out:
        refuse_existing(args.out, args.overwrite)
    dataset = read_data(args, "inspect", args.boxes)
    inspection = inspect_dataset(dataset)
    print(json.dumps(inspection.to_json()) if args.json else inspection.to_text())
    if args.out:
        from fsdet.report.label_pictures import draw_labels

        broken = {problem.file for problem in inspection.problems if problem.fatal}
        pictures = draw_labels(_as_drawn(args, dataset), args.out, args.bands, skip=broken)
        log.info("Pictures in %s: %d", args.out, len(pictures))


def _as_drawn(args: Namespace, dataset: "Dataset") -> "Dataset":
    """Without --boxes, the same files are drawn with whatever angles they hold."""
    if args.boxes:
        return dataset
    oriented = read_data(args, "inspect", "oriented")
    same = (oriented.source, len(oriented.records)) == (dataset.source, len(dataset.records))
    return oriented if same else dataset
