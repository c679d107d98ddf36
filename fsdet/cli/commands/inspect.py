"""Show a dataset's counts, sizes and problems, and draw its labels."""

import json
import logging
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from fsdet.cli import arguments
from fsdet.cli.data_arguments import add_data, read_data
from fsdet.errors import UserError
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
    fatal = [problem for problem in inspection.problems if problem.fatal]
    if args.out:
        from fsdet.report.label_pictures import draw_labels, drawable

        # With nothing to draw on, a fatal problem is the better explanation.
        if not fatal or drawable(dataset):
            pictures = draw_labels(_as_drawn(args, dataset), args.out, args.bands)
            log.info("Pictures in %s: %d", args.out, len(pictures))
    if fatal:
        count = f" That is the first of {len(fatal):,} fatal problems." if len(fatal) > 1 else ""
        raise UserError(f"{fatal[0].file}: {fatal[0].message}.{count}")


def _as_drawn(args: Namespace, dataset: "Dataset") -> "Dataset":
    """Without --boxes, the same files are drawn with whatever angles they hold."""
    if args.boxes:
        return dataset
    oriented = read_data(args, "inspect", "oriented")
    same = (oriented.source, len(oriented.records)) == (dataset.source, len(dataset.records))
    return oriented if same else dataset
