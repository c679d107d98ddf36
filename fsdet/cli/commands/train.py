"""Train a base detector."""

from argparse import ArgumentParser, Namespace

from fsdet.cli import arguments
from fsdet.cli.data_arguments import add_data, read_data
from fsdet.options import with_bands


def add_arguments(parser: ArgumentParser) -> None:
    add_data(parser)
    arguments.add_novel(parser, "classes to leave out")
    arguments.add_bands(parser)
    arguments.add_run(
        parser, "small, medium, r50, r101, fgo2d (default: one that suits the device)"
    )


def run(args: Namespace) -> None:
    from fsdet.api.configuring import training_config
    from fsdet.api.running import check_output
    from fsdet.api.training import train

    check_output(args.out, **arguments.rerun(args))
    cfg = training_config(args.config_file, with_bands(args.options, args.bands), args.boxes)
    dataset = read_data(args, "train", cfg.MODEL.BOXES)
    print(train(cfg, dataset, args.out, novel=args.novel, **arguments.rerun(args)).name)
