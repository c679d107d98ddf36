"""Teach a detector new classes from a few boxes."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fsdet.cli import arguments
from fsdet.cli.data_arguments import add_data, read_data
from fsdet.errors import UserError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model", type=Path, metavar="M", help="the base model (default: a pretrained trunk alone)"
    )
    add_data(parser)
    parser.add_argument(
        "--shots", type=int, metavar="K", help="objects a class (default: every label)"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--seed", type=int, metavar="S", help="which shots are drawn (default: 0)")
    source.add_argument(
        "--shot-list", type=Path, metavar="DIR", help="published lists, or a run's shots.json"
    )
    arguments.add_scale(parser, "to suit the boxes")
    arguments.add_bands(parser)
    arguments.add_run(parser, "best (the default), hald, tfa_cos, tfa_fc")


def run(args: Namespace) -> None:
    from fsdet.api.configuring import fine_tuning_config
    from fsdet.api.training import adapt
    from fsdet.checkpoint.model_file import ModelFile
    from fsdet.data.selection import without_unlabelled
    from fsdet.data.shots import draw_shots, read_shot_list

    base = ModelFile.load(args.model) if args.model else None
    cfg = fine_tuning_config(base, args.config_file, arguments.with_bands(args), args.boxes)
    dataset = read_data(args, "train", cfg.MODEL.BOXES)
    if args.shot_list:
        dataset = read_shot_list(dataset, args.shot_list, args.shots, seed=0)
    elif args.shots is not None:
        dataset = draw_shots(without_unlabelled(dataset), args.shots, args.seed or 0)
    elif args.seed is not None:
        raise UserError("--seed draws shots, so needs --shots. The training seed is the key SEED.")
    print(adapt(cfg, base, dataset, args.out, scale=args.scale, **arguments.rerun(args)).name)
