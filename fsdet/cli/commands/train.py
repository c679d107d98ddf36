"""Train a base detector."""

from argparse import ArgumentParser, Namespace

from fsdet.cli import arguments
from fsdet.cli.data_arguments import add_data, read_data
from fsdet.options import with_bands, with_stretch


def add_arguments(parser: ArgumentParser) -> None:
    add_data(parser)
    arguments.add_novel(parser, "classes to leave out")
    arguments.add_bands(parser)
    arguments.add_stretch(parser)
    arguments.add_run(
        parser, "small, medium, r50, r101, fgo2d (default: one that suits the device)"
    )


def run(args: Namespace) -> None:
    from fsdet.api.configuring import asks_for_oriented, default_model, training_config
    from fsdet.api.running import check_output
    from fsdet.api.training import train
    from fsdet.data.stretch import asked_stretch

    check_output(args.out, **arguments.rerun(args))
    options = with_stretch(with_bands(args.options, args.bands), asked_stretch(args.stretch))
    config_file = args.config_file or default_model(options)
    cfg = training_config(config_file, options, args.boxes)
    dataset = read_data(args, "train", cfg.MODEL.BOXES)
    if asks_for_oriented(dataset, args.boxes, config_file, options):
        cfg = training_config(config_file, options, "oriented")
        dataset = read_data(args, "train", "oriented")
    print(train(cfg, dataset, args.out, novel=args.novel, **arguments.rerun(args)).name)
