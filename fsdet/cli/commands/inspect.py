"""Show a dataset's counts, sizes and problems."""

import json
from argparse import ArgumentParser, Namespace

from fsdet.cli.data_arguments import add_data, read_data


def add_arguments(parser: ArgumentParser) -> None:
    add_data(parser, positional=True)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: Namespace) -> None:
    from fsdet.data.inspection import inspect_dataset

    inspection = inspect_dataset(read_data(args, "inspect", args.boxes))
    print(json.dumps(inspection.to_json()) if args.json else inspection.to_text())
